"""The same numbers, laid out differently in memory, must give the same gradient.

Transposes, slices and sums hand a backward pass arrays that are not contiguous. Code that walks through their memory
in order, as a C kernel does, is right in every simple test and wrong inside a model.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minigrad.testing.arguments import is_float
from minigrad.testing.differences.trials import Trial, Wording
from minigrad.testing.verdicts import GradientMismatch
from minigrad.tree import leaves, tree_map


def _transposed(x: np.ndarray) -> np.ndarray:
    return x.copy("F" if x.flags.c_contiguous else "C")


def _strided(x: np.ndarray) -> np.ndarray:
    return np.stack([x, np.flip(x)], axis=-1)[..., 0]  # the gaps hold other values that are valid, even as indices


def _broadcast(x: np.ndarray) -> np.ndarray:
    """The first slice along the first long axis, repeated. All of x lies behind it, for code that reads on."""
    if not is_float(x):
        return x
    whole, axis = x.copy("C"), np.flatnonzero(np.array(x.shape) > 1)[0]
    return as_strided(whole, x.shape, [0 if k == axis else stride for k, stride in enumerate(whole.strides)])


class Layout(NamedTuple):
    name: str
    source: str  # what gives such an array
    of_array: Callable[[np.ndarray], np.ndarray]
    keeps_values: bool = True

    def of(self, nest: Any) -> Any:
        return tree_map(lambda x: self.of_array(x) if _has_layout(x) else x, nest)

    def values_of(self, nest: Any) -> Any:
        """The values of `self.of(nest)`, in the layout of `nest`."""

        def refilled(x: np.ndarray) -> np.ndarray:
            copy = np.empty_like(x)
            copy[...] = self.of_array(x)
            return copy

        return tree_map(lambda x: refilled(x) if _has_layout(x) else x, nest)

    def changes(self, nest: Any) -> bool:
        arrays = [x for x in leaves(nest) if _has_layout(x)]
        return any(self.of_array(x).squeeze().strides != x.squeeze().strides for x in arrays)


LAYOUTS = (
    Layout("transposed", "a transpose", _transposed),
    Layout("strided", "a slice such as a[..., ::2]", _strided),
    Layout("broadcast", "a sum or np.broadcast_to", _broadcast, keeps_values=False),
)


def _has_layout(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.size > 1


class Variation(NamedTuple):
    """One input of the backward pass in another layout. A `position` of -1 is the upstream gradient."""

    position: int
    name: str
    layout: Layout

    def __str__(self) -> str:
        return f"{self.name} is {self.layout.name} in memory, as it is after {self.layout.source}"

    def applied(self, change: Callable[[Any], Any], inputs: list[Any]) -> list[Any]:
        inputs = list(inputs)
        inputs[self.position] = change(inputs[self.position])
        return inputs


def variations(trial: Trial, count: int) -> Iterator[Variation]:
    """Each layout of the upstream gradient, and of each of the first `count` arguments."""
    inputs, names = trial.inputs(), [*trial.function.arguments.names, "the upstream gradient"]
    for position in (-1, *range(count)):
        for layout in LAYOUTS:
            breaks_symmetry = not layout.keeps_values and (position,) in trial.function.arguments.symmetric
            if layout.changes(inputs[position]) and not breaks_symmetry:
                yield Variation(position, names[position], layout)


def compare(trial: Trial, variation: Variation) -> bool:
    """Require the usual gradient in this layout. False if f's output changes too, so that there is no usual one.

    Whatever f raises in this layout passes through.
    """
    layout = variation.layout

    def same_values() -> list[Any]:
        return variation.applied(layout.values_of, trial.inputs())

    y, expected = trial.usual
    if not layout.keeps_values:
        try:
            y, expected = trial.run(same_values())
        except Exception:  # repeated rows may lie outside f's domain, as a singular matrix does
            return True
    try:
        other_y, found = trial.run(variation.applied(layout.of, trial.inputs()))
    except GradientMismatch as error:
        error.args = (f"{error}\n{_advice(variation)}",)
        raise
    if not np.isfinite(y).all() or not np.isfinite(expected).all():
        return True
    if not trial.is_same_output(other_y, y):
        return not layout.keeps_values  # an f that works in place cannot be given repeated rows
    wording = Wording("depends on the memory layout", "usual layout", layout.name, _advice(variation))
    trial.require_same(found, expected, trial.function.arguments.slots, same_values, wording)
    return True


def _advice(variation: Variation) -> str:
    return (
        f"This happens when {variation}. Make it contiguous before reading its memory in order, with "
        "np.ascontiguousarray or .contiguous(). If no caller can give such an array, pass layouts=False."
    )
