"""An array that a loop fills as it goes, as in `y[t + 1] = f(y[t], y[t - 1])`.

If the whole array were carried, no work on it could leave the scan or stay in registers. But a step touches only a
*window* of it, which moves along one axis.

The window is cut into *cells*, here y[t - 1], y[t] and y[t + 1], such that each moves onto another. The cell in front,
which no step has written yet, comes from the array as it was before the loop. Those behind it are carried. The hindmost
one that is written never changes again, so the scan stacks it, and one write puts the stack in the array.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.rolling.copying import Copy
from minigrad.compiler.rolling.draft import Draft
from minigrad.compiler.rolling.parts import (
    Part,
    Region,
    along,
    everything,
    read,
    shaped,
    shifted,
    sizes,
    squeezed,
    written,
)
from minigrad.compiler.rolling.sweeps import MovingRegion
from minigrad.engine.arraylike import Array, Shape
from minigrad.engine.op import ArrayType

FEW_CELLS, MOST_CELLS = 8, 256  # Each step hands on every cell. It may have few that it does not read.
Cells = dict[range, Symbol]  # what each cell holds at some point of the step, by its place in the first step


def can_slide(writes: Sequence[MovingRegion], reads: Sequence[MovingRegion]) -> bool:
    """Whether these all move together, and keep near each other."""
    motions = {sweep.motion for sweep in (*writes, *reads)}
    if len(motions) > 1 or (motion := motions.pop()) is None:
        return False
    axis, distance = motion
    touched = [sweep.first[axis] for sweep in (*writes, *reads)]
    longest = min(FEW_CELLS * abs(distance) + 2 * sum(map(len, touched)), MOST_CELLS * abs(distance))
    return all(sweep.first[axis].step == 1 for sweep in writes) and len(_hull(touched)) <= longest


class Window:
    """`at_start` has the cells as a step finds them. Regions are given as they are in the first step."""

    def __init__(
        self, draft: Draft, before: Part, writes: Sequence[MovingRegion], reads: Sequence[MovingRegion]
    ) -> None:
        """`before` is the array as the loop finds it."""
        assert writes[0].motion is not None
        self._draft, self._before, self._shifts = draft, before, writes[0].shifts
        self._axis, self._distance = writes[0].motion
        self._frame = tuple(map(_hull, zip(*[sweep.first for sweep in (*writes, *reads)])))
        self._carried: list[tuple[range, range]] = []  # each such cell, and the one in front of it
        self._written: list[list[range]] = []  # of each row, the cells from the hindmost write to the foremost
        self.at_start: Cells = {}
        touched = [_hull([sweep.first[self._axis]]) for sweep in (*writes, *reads)]
        for row in self._rows(touched):
            self._enter(row, touched, touched[: len(writes)])

    def _rows(self, touched: Sequence[range]) -> list[list[range]]:
        """The cells, in rows from back to front in which each moves onto the next."""
        span, pace = self._frame[self._axis], abs(self._distance)
        edges = {edge % pace for taken in touched for edge in (taken.start, taken.stop)}
        rows = defaultdict[int, list[range]](list)
        for start, stop in pairwise(i for i in range(span.start, span.stop + 1) if i % pace in edges):
            rows[start % pace].append(range(start, stop))
        return [row if self._distance > 0 else row[::-1] for row in rows.values()]

    def _enter(self, row: list[range], touched: Sequence[range], changed: Sequence[range]) -> None:
        used, writes = ([k for k, c in enumerate(row) if any(c.start in r for r in rs)] for rs in (touched, changed))
        carried = range(used[0], writes[-1]) if writes else range(0)
        for k in sorted({*used, *carried}):
            first = self._part_before(row[k], 0)
            if k in carried:
                self.at_start[row[k]] = self._draft.carry(ArrayType(first.shape, first.base.dtype), first)
                self._carried.append((row[k], row[k + 1]))
            else:
                self.at_start[row[k]] = self._draft.given(
                    [self._part_before(row[k], t) for t in range(len(self._shifts))]
                )
        if writes:
            self._written.append(row[writes[0] : writes[-1] + 1])

    def _region(self, cell: range, step: int) -> Region:
        return along(self._frame, self._axis, shifted(cell, step * self._distance))

    def _part_before(self, cell: range, step: int) -> Part:
        region = self._region(cell, step)
        return self._before.narrowed(region, squeezed(sizes(region)))

    def _pieces(self, region: Region) -> list[tuple[range, Region]]:
        """The cells that a region lies in, in their order in the array, each with the region's place in it."""
        span = _hull([region[self._axis]])
        return [
            (cell, _within(along(region, self._axis, cell), self._region(cell, 0)))
            for cell in sorted(self.at_start, key=lambda cell: cell.start)
            if cell.start in span
        ]

    def read(self, cells: Cells, region: Region, shape: Shape) -> Array:
        axis, pieces = self._axis, self._pieces(region)
        if len(pieces) == 1 and region[axis].step == 1:
            return read(cells[pieces[0][0]], pieces[0][1], shape)
        parts = [read(cells[cell], place, sizes(along(region, axis, cell))) for cell, place in pieces]
        joined = np.concatenate(parts, axis)
        return read(joined, along(everything(joined.shape), axis, shifted(region[axis], -min(region[axis]))), shape)

    def written(self, cells: Cells, region: Region, value: Array) -> Cells:
        axis, pieces, cells = self._axis, self._pieces(region), dict(cells)
        for cell, place in pieces:
            share = along(everything(sizes(region)), axis, shifted(cell, -region[axis].start))
            piece = value if len(pieces) == 1 else read(shaped(value, sizes(region)), share, sizes(share))
            cells[cell] = written(cells[cell], place, piece)
        return cells

    def leave(self, at_end: Cells) -> None:
        """The step ends with the cells like this."""
        self._at_end = at_end
        for cell, in_front in self._carried:
            self._draft.pass_on(self.at_start[cell], at_end[in_front])
        for row in self._written:
            self._draft.keep(at_end[row[0]])

    def after(self, copy: Copy) -> Array:
        """The array after the loop, once the scan is in the new trace."""
        array, draft = copy.read(self._before), self._draft
        for row in self._written:
            array = MovingRegion(self._region(row[0], 0), self._shifts).written(
                array, draft.stacks[self._at_end[row[0]].value]
            )
            for cell in row[:-1]:
                array = written(array, self._region(cell, draft.length), draft.lasts[self.at_start[cell].value])
        return array


def _hull(ranges: Sequence[range]) -> range:
    ends = [end for taken in ranges for end in (taken[0], taken[-1])]
    return range(min(ends), max(ends) + 1)


def _within(region: Region, frame: Region) -> Region:
    """The region's place in an array that holds the frame, without its axes of size 1."""
    return tuple([shifted(taken, -outer.start) for taken, outer in zip(region, frame) if len(outer) > 1])
