"""`a += b` changes an array, so every other name for it and every view of it changes too. A tensor cannot do that.

    def decay(S):
        S *= 0.5

On an array this halves the caller's S. On a tensor it only makes a new one, and the caller would go on with the old
numbers, so `grad` would differentiate another function than f. We therefore note which elements such an operator would
have overwritten, and reading one of them by another name is an error. `h += x` alone, with no other name, just works.
"""

from collections.abc import Callable, Sequence

import numpy as np

from minigrad.engine.arraylike import Shape

View = Callable[[np.ndarray], np.ndarray]  # a slice, a reshape or a transpose


class Memory:
    """What an array and its views would share."""

    __slots__ = ("overwritten", "shape")

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.overwritten: np.ndarray | None = None  # for each element, once any has been


class Place:
    """Where the elements of a value would lie if it were an array: in this memory, seen through these views."""

    __slots__ = ("memory", "views")

    def __init__(self, memory: Memory, views: Sequence[View] = ()) -> None:
        self.memory, self.views = memory, views

    def through(self, view: View) -> "Place":
        return Place(self.memory, (*self.views, view))

    def overwrite(self) -> None:
        if self.memory.overwritten is None:
            self.memory.overwritten = np.zeros(self.memory.shape, bool)
        if (part := self._part_of(self.memory.overwritten)).flags.writeable:  # a broadcast array is not
            part[...] = True

    def is_overwritten(self) -> bool:
        return self.memory.overwritten is not None and bool(self._part_of(self.memory.overwritten).any())

    def _part_of(self, whole: np.ndarray) -> np.ndarray:
        for view in self.views:
            whole = view(whole)
        return whole
