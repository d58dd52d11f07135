"""What the autograd libraries share: the problems, written once on top of each one's `xp` and `differentiate`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.cells import CELLS
from benchmarks.problems import Array, Function, Job, Layer, Model, Nest


class Namespace:
    """A NumPy-like module, plus what it lacks or spells differently. The methods give way to a library's fused form."""

    def __init__(self, module: Any, **others: Any) -> None:
        self._module = module
        vars(self).update(others)

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, getattr(self._module, name))  # so that only the first look-up costs time
        return vars(self)[name]

    def normalize(self, a: Array) -> Array:
        centred = a - self.mean(a, axis=-1, keepdims=True)
        return centred / self.sqrt(self.mean(centred * centred, axis=-1, keepdims=True) + 1e-5)


class AlreadyApplied:
    """Stands in for Wx once the inputs of all steps have been multiplied by it."""

    def __rmatmul__(self, x: Array) -> Array:
        return x


class Library:
    """Peers get their sequences time-major, (T, N, ...), which is their faster layout."""

    xp: Namespace

    def __init__(self, hoist: bool = True) -> None:
        self.hoist = hoist  # whether the inputs' product is taken out of the loop

    def constant(self, array: np.ndarray) -> Array:
        return array

    def differentiate(
        self, f: Callable[..., Array], arrays: list[np.ndarray], g: np.ndarray, phase: str = "both"
    ) -> Job:
        """Time `f(*arrays)` and its pullback of g. The results are the output, then any gradients."""
        raise NotImplementedError

    def function(self, p: Function) -> Job:
        return self.differentiate(lambda *arrays: p.f(self.xp, *arrays), p.arrays(), p.upstream())

    def layer(self, p: Layer) -> Job:
        state = p.state(self.constant)

        def f(xs: Array, *weights: Array) -> Array:
            return self.recur(p.cell, state, xs, weights)[1]

        xs, *weights = p.arrays()
        job = self.differentiate(f, [_swap(xs), *self.to_own(p.cell, weights)], _swap(p.upstream()), p.phase)

        def results() -> list[Any]:
            found = job.results()
            return [*map(_swap, found[:2]), *self.from_own(p.cell, found[2:])]

        return Job(job.run, results)

    def to_own(self, cell: str, weights: list[np.ndarray]) -> list[np.ndarray]:
        """A cell's weights as this library keeps them."""
        return weights

    def from_own(self, cell: str, weights: list[np.ndarray]) -> list[np.ndarray]:
        return weights

    def recur(self, cell: str, state: Any, xs: Array, weights: Any) -> tuple[Any, Array]:
        """The last state and ys (T, N, H)."""
        step = CELLS[cell].step
        if self.hoist and CELLS[cell].hoist:
            xs, weights = xs @ weights[0], (AlreadyApplied(), *weights[1:])
        return self.repeat(lambda state, x: step(self.xp, state, x, *weights), state, xs)

    def repeat(self, step: Callable[[Any, Array], Any], state: Any, xs: Array) -> tuple[Any, Array]:
        ys = []
        for x in xs:
            state, y = step(state, x)
            ys.append(y)
        return state, self.xp.stack(ys)

    def model(self, p: Model) -> Job:
        return self.differentiate(self.loss(p), p.arrays(), np.ones((), p.dtype))

    def loss(self, p: Model) -> Callable[..., Array]:
        """The model's loss as a function of its weights."""
        xp, zeros = self.xp, self.constant(np.zeros((p.N, p.H), p.dtype))
        xs, ts = (self.constant(ids.T.copy()) for ids in p.batch())

        def loss(*params: Array) -> Array:
            (h, _), hs = self.recur("lstm", (zeros, zeros), xp.embed(params[0], xs), params[1:4])
            if p.name == "BetterRnnlm":
                _, hs = self.recur("lstm", (zeros, zeros), hs, params[4:7])
                return xp.linear_cross_entropy(hs, params[0].T, params[-1], ts)
            if not p.answer:
                return xp.linear_cross_entropy(hs, *params[-2:], ts)
            _, ys = self.recur("lstm", (h, zeros), xp.embed(params[4], ts[:-1]), params[5:8])
            return xp.linear_cross_entropy(ys, *params[-2:], ts[1:])

        return loss


def _swap(array: np.ndarray) -> np.ndarray:
    """Batch-first to time-major, or back."""
    return np.ascontiguousarray(np.swapaxes(array, 0, 1)) if array.ndim == 3 else array


def varies(xs: Nest) -> bool:
    """Whether a loop's inputs have a gradient. Some loops have no inputs, and some have integers."""
    first = xs[0] if isinstance(xs, tuple) else xs
    return first is not None and first.dtype.kind == "f"
