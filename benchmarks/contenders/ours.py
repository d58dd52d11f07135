"""minigrad, through the calls that a user would make."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import minigrad as mg
from benchmarks.cells import BUILT_IN, CELLS
from benchmarks.contenders.base import Array, Library, Namespace
from benchmarks.problems import Dino, Fuzz, Generate, Gradcheck, Job, Layer, Model, Peak, Update, made_up_names


def _numpy_and_ours() -> Any:
    """Plain names, as a module has them: that is how a user's cell reaches NumPy, minigrad and its own helpers."""
    ours = "sigmoid", "softmax", "embed", "cross_entropy", "linear_cross_entropy"
    xp = SimpleNamespace(**vars(np) | {"linalg": np.linalg} | {name: getattr(mg, name) for name in ours})
    xp.normalize, xp.attention = partial(Namespace.normalize, xp), partial(Namespace.attention, xp)
    return xp


class Minigrad(Library):
    scan = staticmethod(mg.scan)
    xp = _numpy_and_ours()

    def differentiate(
        self, f: Callable[..., Array], arrays: list[np.ndarray], g: np.ndarray, phase: str = "both"
    ) -> Job:
        recorded = mg.vjp(f, *arrays) if phase == "backward" else ()

        def both() -> list[Any]:
            out, pullback = recorded or mg.vjp(f, *arrays)
            return [out, *pullback(g)]

        run = {"forward": lambda: [mg.vjp(f, *arrays)[0]], "no_grad": lambda: [f(*arrays)]}.get(phase, both)
        return Job(run, run)

    def layer(self, p: Layer) -> Job:
        cell = getattr(mg, f"{p.cell}_cell") if p.cell in BUILT_IN else partial(CELLS[p.cell].step, self.xp)
        state, mask = p.state(), p.mask() if p.masked else None

        def f(xs: Array, *weights: Array) -> Array:
            state_after, ys = self.scan(cell, state, xs, *weights, mask=mask)
            if p.last_only:
                return state_after[0] if isinstance(state_after, tuple) else state_after
            return ys

        return self.differentiate(f, p.arrays(), p.upstream(), p.phase)

    def model(self, p: Model) -> Job:
        model, (xs, ts) = _built(p, p.name), p.batch()

        def step() -> list[Any]:
            loss = model.forward(xs, ts)
            model.backward()
            return [loss, *model.grads]

        return Job(step, step)

    def generate(self, p: Generate) -> Job:
        if p.answer:
            model, (xs, _) = _built(p, p.name), p.batch()
            answer = partial(model.generate if p.N == 1 else model.generate_batch, xs, 0, p.answer)
            return Job(answer, lambda: [answer()])
        model = _built(p, f"{p.name}Gen")
        sample = partial(model.generate, 0, sample_size=p.T)
        return Job(sample, lambda: [sample(temperature=0)])

    def update(self, p: Update) -> Job:
        params, grads, adam = p.arrays(), p.gradients(), mg.Adam(0.01)

        def step() -> list[Any]:
            grads[-1] += 1  # or nothing would be left to clip after the first step
            mg.clip_by_norm(grads, 1.0)
            adam.update(params, grads)
            return params

        return Job(step, step)

    def dino(self, p: Dino) -> Job:
        from minigrad_models import dino

        names, letters = made_up_names(1000, 7, 17), dict(enumerate("\nabcdefghijklmnopqrstuvwxyz"))
        train = partial(dino.model, names, letters, {c: i for i, c in letters.items()}, p.steps, dino_names=0)
        return Job(train, lambda: [weight for _, weight in sorted(train()[0].items())])

    def gradcheck(self, p: Gradcheck) -> Job:
        from minigrad.testing import gradcheck

        cell, state = getattr(mg, f"{p.cell}_cell"), p.state()
        return Job(partial(gradcheck, lambda *arrays: mg.unroll(cell, state, *arrays)[1], *p.arrays()), rounds=3)

    def fuzz(self, p: Fuzz) -> Job:
        from hypothesis import settings

        from minigrad.testing import fuzz

        def rnn(h: Array, xs: Array, Wx: Array, Wh: Array, b: Array) -> Array:
            return mg.unroll(mg.rnn_cell, h, xs, Wx, Wh, b)[1]

        settings.register_profile("timed", max_examples=p.examples, derandomize=True, database=None)
        settings.load_profile("timed")
        return Job(partial(fuzz, rnn, "h: N H, xs: N T D, Wx: D H, Wh: H H, b: H"), rounds=1)

    def peak(self, p: Peak) -> Job:
        from minigrad.compiler.peak import fma_peak

        rates = {"flops": 0.0}
        return Job(lambda: rates.update(flops=max(rates["flops"], fma_peak(np.dtype(p.dtype)))), rounds=3, notes=rates)


class Unroll(Minigrad):
    scan = staticmethod(mg.unroll)


def _built(p: Model, name: str) -> Any:
    import minigrad_models

    options = {"dropout_ratio": 0.0} if p.name == "BetterRnnlm" else {}
    model = getattr(minigrad_models, name)(p.V, p.D, p.H, dtype=np.dtype(p.dtype), **options)
    model.set_params(p.arrays())
    return model
