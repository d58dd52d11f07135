"""Once a gradient has been found right, it is the witness for other ways to run the same backward pass."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from minigrad.testing.adapters.backward_passes import Linearize
from minigrad.testing.arguments import ArraySlot, is_float
from minigrad.testing.differences.flat_function import FlatFunction
from minigrad.testing.differences.probes import signed
from minigrad.testing.verdicts import GradientMismatch
from minigrad.tree import tree_map


class Wording(NamedTuple):
    """How a message tells of two gradients that differ. `expected` and `found` label the two values."""

    fault: str
    expected: str
    found: str
    advice: str


class Trial:
    """Runs of the backward pass for one upstream gradient g. `inputs` are f's arguments, followed by g."""

    def __init__(self, function: FlatFunction, g: np.ndarray) -> None:
        self.function, self.g = function, g
        self.usual = self.run(self.inputs())
        self._share = max(1e-6, 1e3 * function.claim_eps)

    def inputs(self) -> list[Any]:
        arguments = self.function.arguments
        return [*arguments.build(arguments.x), self.function.upstream(self.g)]

    def run(self, inputs: list[Any], linearize: Linearize | None = None) -> tuple[np.ndarray, np.ndarray]:
        """f's output and the gradient, both flat. Only a failure of the backward pass is a `GradientMismatch`."""
        out, pullback = (linearize or self.function.linearize)(*inputs[:-1])
        return self.function.flat_output(out), self.function.run_backward(pullback, inputs[-1])

    def is_same_output(self, found: np.ndarray, expected: np.ndarray) -> bool:
        return bool(np.all(np.abs(found - expected) <= self._share * np.abs(expected).max(initial=0)))

    def require_same(
        self,
        found: np.ndarray,
        expected: np.ndarray,
        slots: Iterable[ArraySlot],
        inputs: Callable[[], list[Any]],
        wording: Wording,
    ) -> None:
        """Require two gradients to differ by no more than rounding. `inputs` makes those that gave `expected`."""
        for slot in slots:
            gap = np.nan_to_num(np.abs(found - expected)[slot.span], nan=np.inf)
            size = max(np.abs(claim[slot.span]).max(initial=0) for claim in (expected, self.usual[1]))
            if gap.max(initial=0) > self._share * size and gap.max() > 10 * self._noise(inputs, slot.span):
                i = slot.span.start + int(gap.argmax())
                rows = f"  {wording.expected:19} {expected[i]:.9g}\n  {wording.found:19} {found[i]:.9g}"
                message = (
                    f"The gradient of {slot.name} {wording.fault}, at {slot.element(i)}:\n{rows}\n{wording.advice}"
                )
                raise GradientMismatch(message, slot.name, slot.index(i))

    def _noise(self, inputs: Callable[[], list[Any]], span: slice) -> float:
        """How far rounding moves the gradient. Another run may add in another order, and so break a tie anew."""
        rng, reach, rows = np.random.default_rng(0), 4 * self.function.claim_eps, []

        def jiggled(x: Any) -> Any:
            if not isinstance(x, np.ndarray) or not is_float(x):
                return x
            return np.array(x * (1 + reach * signed(rng, x.size).reshape(x.shape)), x.dtype)

        for _ in range(12):
            with suppress(Exception):  # the inputs may have left f's domain
                rows.append(self.run(tree_map(jiggled, inputs()))[1][span])
        return float(np.nan_to_num(np.ptp(rows, axis=0), nan=np.inf).max()) if rows else np.inf
