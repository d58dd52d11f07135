"""minigrad, through the calls that a user would make."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import minigrad as mg
import minigrad.numpy
from benchmarks.cells import BUILT_IN, CELLS
from benchmarks.contenders.base import Library, Namespace, varies
from benchmarks.draws import Draws
from benchmarks.problems import Array, Dino, Generate, Job, Layer, Loop, Model, Module, Nest, Plain, Step


def _numpy_and_ours() -> Module:
    """Plain names, as a module has them: that is how a user's cell reaches NumPy, minigrad and its own helpers."""
    ours = "sigmoid", "softmax", "embed", "linear_cross_entropy"
    xp = SimpleNamespace(**vars(np) | {name: getattr(mg, name) for name in ours})
    xp.normalize = partial(Namespace.normalize, xp)
    return xp


class Minigrad(Library):
    scan = staticmethod(mg.scan)
    xp = _numpy_and_ours()

    def wrap(self, f: Callable[..., Nest]) -> Callable[..., Nest]:
        return f

    def differentiate(self, f: Callable[..., Array], arrays: list[Nest], g: np.ndarray, phase: str = "both") -> Job:
        recorded = mg.vjp(f, *arrays) if phase == "backward" else ()

        def both(g: Array, *arrays: Nest) -> list[Nest]:
            out, pullback = recorded or mg.vjp(f, *arrays)
            return [out, *pullback(g)]

        parts = {"forward": lambda g, *arrays: [mg.vjp(f, *arrays)[0]], "no_grad": lambda g, *arrays: [f(*arrays)]}
        run = partial(self.wrap(parts.get(phase, both)), g, *arrays)
        return Job(run, run)

    def layer(self, p: Layer) -> Job:
        cell = getattr(mg, f"{p.cell}_cell") if p.cell in BUILT_IN else partial(CELLS[p.cell].step, self.xp)
        scan, state = self.scan, p.state()
        return self.differentiate(lambda *arrays: scan(cell, state, *arrays)[1], p.arrays(), p.upstream(), p.phase)

    def loop(self, p: Loop) -> Job:
        cell, state, xs, params, axis, reverse, length = p.make(np, mg, *p.sizes)
        scan = self.scan

        def f(params: list[Nest], xs: Nest = xs) -> Array:
            return scan(cell, state, xs, *params, axis=axis, reverse=reverse, length=length)[1]

        ys = f(params)
        return self.differentiate(f, [params, xs] if varies(xs) else [params], Draws(ys.dtype).normal(*ys.shape))

    def step(self, p: Step) -> Job:
        f, args = p.make(np, mg, *p.sizes)
        run = partial(mg.jit(f), *args)
        return Job(run, run)

    def plain(self, p: Plain) -> Job:
        loss, args = p.make(minigrad.numpy, *p.sizes)
        run = partial(mg.jit(mg.value_and_grad(loss)), *args)
        return Job(run, run)

    def model(self, p: Model) -> Job:
        model, (xs, ts) = _built(p, p.name), p.batch()

        def step() -> list[Array]:
            loss = model.forward(xs, ts)
            model.backward()
            return [loss, *model.grads]

        return Job(step, step)

    def generate(self, p: Generate) -> Job:
        if p.answer:
            model, (xs, _) = _built(p, p.name), p.batch()
            answer = partial(model.generate if p.N == 1 else model.generate_batch, xs, 0, p.answer)
            return Job(answer, lambda: np.array(answer()))
        model = _built(p, f"{p.name}Gen")
        sample = partial(model.generate, 0, sample_size=p.T)
        return Job(sample, lambda: np.array(sample(temperature=0)))

    def dino(self, p: Dino) -> Job:
        from minigrad_models import dino

        letters = dict(enumerate("\nabcdefghijklmnopqrstuvwxyz"))
        train = partial(dino.model, p.names(), letters, {c: i for i, c in letters.items()}, p.steps, dino_names=0)
        return Job(train, lambda: train()[0])


class Jit(Minigrad):
    wrap = staticmethod(mg.jit)


class Unroll(Minigrad):
    scan = staticmethod(mg.unroll)


def _built(p: Model, name: str) -> Any:
    import minigrad_models

    options = {"dropout_ratio": 0.0} if p.name == "BetterRnnlm" else {}
    model = getattr(minigrad_models, name)(p.V, p.D, p.H, dtype=np.dtype(p.dtype), **options)
    model.set_params(p.arrays())
    return model
