"""Where values lie. A view is a buffer, an offset and a stride for each axis, so rearranging one costs nothing."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from minigrad.compiler.graphs.indices import expanded
from minigrad.engine.arraylike import Shape
from minigrad.ops.indexing import Index


@dataclass(eq=False)
class Buffer:
    """Memory for `size` elements: one of the call's arrays, a constant, or else a part of the arena."""

    size: int
    dtype: np.dtype
    depth: int = 0  # how many repeats lie around the steps that own it
    argument: int | None = None  # its position among the call's inputs and outputs
    data: np.ndarray | None = None
    shares: "Buffer | None" = None  # another buffer, whose memory it takes over
    is_range: bool = False  # whether each element is its own index. Such a buffer needs no memory.

    @property
    def is_in_arena(self) -> bool:
        return self.argument is None and self.data is None and not self.is_range

    @property
    def memory(self) -> "Buffer":
        """The buffer that has the memory."""
        buffer = self
        while buffer.shares:
            buffer = buffer.shares
        return buffer


@dataclass(eq=False)
class Content:
    """One thing that is written to memory. Steps depend on each other by the contents that they write and read."""

    depth: int  # it changes with each round of the repeat at this depth, and not further in


@dataclass(eq=False)
class Counter:
    """The round of a repeat, or the number of a task."""

    count: int


class View(NamedTuple):
    """Offsets and strides count elements. It has no shape: that is the value's, or the loop's."""

    buffer: Buffer
    offset: int
    strides: tuple[int, ...]
    holds: frozenset[Content]
    moves: tuple[tuple[Counter, int], ...] = ()  # how far it goes on with each round of some repeats

    @property
    def dtype(self) -> np.dtype:
        return self.buffer.dtype

    @property
    def depth(self) -> int:
        return max([content.depth for content in self.holds], default=0)

    @property
    def place(self) -> Hashable:
        """All but what it holds."""
        return self.buffer, self.offset, self.strides, self.moves

    def extent(self, sizes: Shape) -> int:
        """How many different elements a loop of these sizes finds here."""
        return prod([size for size, stride in zip(sizes, self.strides) if stride])

    def is_whole(self, sizes: Shape) -> bool:
        """Whether it moves along every axis of a loop of these sizes, so that it is neither broadcast nor reduced."""
        return all(stride or size == 1 for stride, size in zip(self.strides, sizes))

    def is_apart_from(self, other: "View", sizes: Shape) -> bool:
        """Whether, in a loop of these sizes, the two are known to share no element."""
        if (self.buffer, self.strides, self.moves) != (other.buffer, other.strides, other.moves):
            return False
        distance = abs(self.offset - other.offset)
        reach = sum([(size - 1) * abs(stride) for size, stride in zip(sizes, self.strides)])
        return distance > reach or distance % (gcd(*self.strides) or 1) != 0

    def strided(self, strides: Iterable[int], skip: int = 0) -> "View":
        return View(self.buffer, self.offset + skip, tuple(strides), self.holds, self.moves)

    def transposed(self, axes: Iterable[int]) -> "View":
        return self.strided([self.strides[i] for i in axes])

    def broadcast(self, shape: Shape, to: Shape) -> "View":
        return self.strided([0] * (len(to) - len(shape)) + [0 if n == 1 else s for n, s in zip(shape, self.strides)])

    def indexed(self, shape: Shape, index: Index) -> "View":
        skip, strides = 0, []
        for axis, part in expanded(index, shape):
            if part is None:
                strides.append(0)
            elif isinstance(part, int):
                skip += part * self.strides[axis]
            else:
                skip += part.start * self.strides[axis] if part else 0
                strides.append(part.step * self.strides[axis])
        return self.strided(strides, skip)

    def reshaped(self, shape: Shape, to: Shape) -> "View | None":
        """The same elements in another shape, or None if strides cannot express that."""
        if not prod(shape):
            return self.strided([0] * len(to))
        runs: list[list[int]] = []  # evenly spaced elements, from the innermost out: [size, stride]
        for size, stride in zip(shape[::-1], self.strides[::-1]):
            if size != 1 and runs and stride == prod(runs[-1]):
                runs[-1][0] *= size
            elif size != 1:
                runs.append([size, stride])
        strides = []
        for size in to[::-1]:
            if size != 1 and runs[0][0] % size:
                return None
            strides.append(0 if size == 1 else runs[0][1])
            if size != 1:
                runs[0] = [runs[0][0] // size, runs[0][1] * size]
                runs = runs[runs[0][0] == 1 :]
        return self.strided(strides[::-1])

    def at_round(self, counter: Counter, reverse: bool) -> "View":
        """One element of the first axis: the one that the counter has reached."""
        first, *strides = self.strides
        skip, step = ((counter.count - 1) * first, -first) if reverse else (0, first)
        return self.strided(strides, skip)._replace(moves=(*self.moves, (counter, step)))


def dense_strides(shape: Shape, order: Sequence[int]) -> tuple[int, ...]:
    """The strides of an array with no gaps, whose axes lie in this order, from the outermost in."""
    strides, size = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], size = size, size * shape[axis]
    return tuple(strides)


def order_of(view: View) -> list[int]:
    """The axes, from the one with the longest stride to that with the shortest."""
    return sorted(range(len(view.strides)), key=lambda axis: -abs(view.strides[axis]))
