"""The function under test and its backward pass, as maps between flat vectors, with every guard on their conduct."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from minigrad.testing.adapters.backward_passes import Linearize, copies, require_unchanged
from minigrad.testing.adapters.libraries import Pullback
from minigrad.testing.arguments import FlatArguments, Function, Path, path_name, plain, rounding_unit
from minigrad.testing.verdicts import GradientMismatch, Inconclusive, without_our_frames
from minigrad.tree import leaves, paths, refill, tree_map


def _arrays(out: Any) -> list[np.ndarray]:
    return [plain(y) for y in leaves(out)]


def first_true(flags: np.ndarray) -> int | None:
    return int(flags.argmax()) if flags.any() else None


class FlatFunction:
    """`value(x)` is f's floating-point output as one vector, and `claims(x, G)` is what the backward pass says.

    An output of minus infinity is taken to be masked out. The vector holds 0 for it, and its upstream gradient is 0.
    `ignored` has the paths of the outputs that are to be treated like integers. An argument with more elements than
    `sample_above` is checked by random projections, and at a sample of its elements.
    """

    def __init__(
        self,
        f: Function,
        linearize: Linearize,
        arguments: FlatArguments,
        sample_above: int,
        ignored: Collection[Path] = (),
    ) -> None:
        self.f, self.linearize, self.arguments, self.sample_above = f, linearize, arguments, sample_above
        x = arguments.x
        if (i := first_true(~(np.abs(x) < 1e300))) is not None:
            raise Inconclusive(
                f"{arguments.place(i, x)}, but slopes need finite inputs, with room for a step before overflow. "
                "If that argument needs no gradient, name it in constant=."
            )
        self.out = linearize(*arguments.build(x))[0]
        self.outputs = [y.copy() for y in _arrays(self.out)]
        self._counts = [y.dtype.kind == "f" and path not in ignored for path, y in zip(paths(self.out), self.outputs)]
        floats = list(compress(self.outputs, self._counts))
        if not floats or any(y.dtype.kind == "c" for y in self.outputs):
            found = ", ".join(str(y.dtype) for y in self.outputs) or "None"
            raise Inconclusive(
                f"f must return real floating-point numbers to have a gradient, but it returned {found}."
            )
        dtypes = [a.dtype for a in floats + [slot.array for slot in arguments.slots]]
        self.dtype = min(*dtypes, np.dtype(float), key=lambda dtype: dtype.itemsize)  # the coarsest in play
        self.claim_eps = rounding_unit(self.dtype)
        masked = np.concatenate([y.ravel() for y in floats]) == -np.inf
        self.size, self.masked = masked.size, np.flatnonzero(masked & ~masked.all())
        self._own_y = self.flat_output(self.outputs)
        self._choose_how_to_call()
        self.y = self.value(x)
        for y in (self._own_y, self.y):
            if (j := first_true(~np.isfinite(y))) is not None:
                raise Inconclusive(
                    f"f's output is not finite here (element {j} is {y[j]}), so it has no slope. "
                    "Check it at inputs inside its domain."
                )
        self.require_repeatable(2)
        # How much of the output the arguments' own dtypes lose, as a share of it.
        self.lost = self._share_lost(self.y)

    def _share_lost(self, y: np.ndarray) -> float:
        return np.abs(self._own_y - y).max(initial=0) / np.abs(y).max(initial=1e-300)

    def _choose_how_to_call(self) -> None:
        """Slopes are measured in float64 if f accepts it, and on plain arrays unless f needs a tensor's methods."""
        f, x = self.f, self.arguments.x
        ways: list[tuple[Function, Any]] = [(f, np.float64), (f, None), (lambda *args: self.linearize(*args)[0], float)]
        for call, wide in ways:
            self._call, self._wide = call, wide
            with suppress(Exception):
                outputs = _arrays(self._call(*self.arguments.build(x, self._wide)))
                # In float64 f may be another function altogether: a seeded generator draws other numbers.
                is_coarse = self.claim_eps > 1e-10
                if not (is_coarse and self._share_lost(self.flat_output(outputs)) > 30 * self.claim_eps**0.5):
                    break
        else:
            self._wide, outputs = None, self.outputs
        self.eps = rounding_unit(*[y.dtype for y in outputs], np.dtype(self._wide or self.dtype))
        # float(loss) hides a float32 result, but its last 29 bits give it away. Round numbers prove nothing.
        step = 1e-3 * np.cos(np.arange(x.size) + 1) * (np.abs(x) + 0.1)
        up, down = self.value(x + step), self.value(x - step)
        y = np.concatenate([up[up != down], down[up != down]])
        y = y[np.isfinite(y)]
        if np.array_equal(y, y.astype(np.float32)) and not np.array_equal(y, y.astype(np.float16)):
            self.eps = max(self.eps, rounding_unit(np.dtype(np.float32)))
        self.claim_eps = max(self.claim_eps, self.eps)

    def flat_output(self, out: Any) -> np.ndarray:
        """The floating-point parts of an output as one vector. A masked element that has come to life is NaN."""
        floats = [y.ravel() for y, counts in zip(_arrays(out), self._counts, strict=True) if counts]
        y = np.concatenate(floats, dtype=np.float64, casting="same_kind").reshape(self.size)
        if self.masked.size:
            y[self.masked] = np.where(y[self.masked] == -np.inf, 0, np.nan)
        return y

    def output_spans(self) -> Iterator[tuple[str, slice]]:
        """The name of each floating-point output, and its place in the vector."""
        end = 0
        for path, y in compress(zip(paths(self.out), self.outputs), self._counts):
            yield path_name("output", self.out, path), slice(end, end := end + y.size)

    def value(self, x: np.ndarray) -> np.ndarray:
        """f at x. All NaN where f fails or changes its shape: a step may well have left its domain."""
        try:
            return self.flat_output(self._call(*self.arguments.build(x, self._wide)))
        except Exception:
            return np.full(self.size, np.nan)

    def _differ(self, a: np.ndarray, b: np.ndarray, eps: float) -> bool:
        """By more than a threaded sum may from one run to the next."""
        return not np.all(np.abs(a - b) <= 16 * eps * np.abs(a).max(initial=0))

    def require_repeatable(self, times: int) -> None:
        first = self.value(self.arguments.x)
        if any(self._differ(first, self.value(self.arguments.x), self.eps) for _ in range(times)):
            raise Inconclusive(
                "f is random, or keeps state between calls: the same input gave different outputs. "
                "Make its generator from a fixed seed inside f, or pass the noise in as an argument."
            )

    def upstream(self, g: np.ndarray) -> Any:
        """The vector g, shaped like f's output."""
        parts, end, g = [], 0, g.copy()
        g[self.masked] = 0
        for y, counts in zip(self.outputs, self._counts):
            if counts:
                parts.append(g[end : (end := end + y.size)].reshape(y.shape).astype(y.dtype))
            else:
                parts.append(np.zeros(y.shape))
        return refill(self.out, parts)

    def claims(self, x: np.ndarray, G: Iterable[np.ndarray], dtype: Any = None) -> np.ndarray:
        """The backward pass's gradient at x for each upstream gradient in G, one per row."""
        rows = []
        for g in G:
            args = self.arguments.build(x, dtype)
            rows.append(self._backward(self.linearize(*args)[1], args, g))
        return np.array(rows)

    def run_backward(self, pullback: Pullback, upstream: Any) -> np.ndarray:
        """The gradient as a vector like x. A backward pass that raises is a wrong one."""
        try:
            grads = pullback(upstream)
        except (GradientMismatch, Inconclusive):
            raise
        except Exception as error:
            raise GradientMismatch(f"The backward pass raised {type(error).__name__}: {error}") from without_our_frames(
                error
            )
        flat, eps = self.arguments.flatten(grads)
        self.claim_eps = max(self.claim_eps, eps)
        return flat

    def _backward(self, pullback: Pullback, args: Any, g: np.ndarray) -> np.ndarray:
        """`run_backward`, which must leave its inputs as they were."""
        upstream = self.upstream(g)
        # Callers give a scalar as a Python number, which `g *= 2` does not change for them.
        inputs = [*args, tree_map(lambda part: part if part.ndim else None, upstream)]
        before = copies(inputs)
        flat = self.run_backward(pullback, upstream)
        require_unchanged([*self.arguments.names, "the upstream gradient"], inputs, before)
        return flat

    def require_no_side_effects(self, g: np.ndarray) -> None:
        """A backward pass must leave alone what the forward pass saved, and what f reads."""
        x = self.arguments.x
        args = self.arguments.build(x)
        pullback = self.linearize(*args)[1]
        first = self._backward(pullback, args, g)
        try:
            second = self._backward(pullback, args, g)
        except GradientMismatch:  # refusing to run twice is loud, and so does no harm
            second = first
        if self._differ(self.y, self.value(x), self.eps):
            raise GradientMismatch("The backward pass changed something that f reads: f gives another output after it.")
        if np.isfinite(first).all() and self._differ(first, second, 16 * self.claim_eps):
            raise GradientMismatch(
                "A second backward pass gave another gradient than the first. It changes what the forward pass "
                "saved in place, adds to an old gradient where it should overwrite it, or is random."
            )
