"""A region that moves from step to step, such as that of `x[:, t]`, and reading or writing it for all steps at once."""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from minigrad.compiler.rolling.parts import Region, along, read, shaped, sizes, spaced, squeezed, written
from minigrad.engine.arraylike import Array, Shape
from minigrad.ops.indexing import gather
from minigrad.ops.writing import replaced


class MovingRegion(NamedTuple):
    first: Region
    shifts: np.ndarray  # (steps, axes): how far each step's region lies from the first

    @classmethod
    def of(cls, regions: Sequence[Region]) -> "MovingRegion":
        """The regions must have one `pattern`."""
        starts = np.array([[r.start for r in region] for region in regions], np.intp)
        return cls(regions[0], starts - starts[0])

    @property
    def moves(self) -> bool:
        return bool(self.shifts.any())

    @property
    def motion(self) -> tuple[int, int] | None:
        """The axis and the distance, if it moves along one axis and by the same distance at each step."""
        distances = np.diff(self.shifts, axis=0)
        if np.count_nonzero(distances[0]) != 1 or (distances != distances[0]).any():
            return None
        axis = int(np.flatnonzero(distances[0])[0])
        return axis, int(distances[0, axis])

    def may_meet(self, other: "MovingRegion") -> bool:
        """False if no step's region overlaps any of the other's."""
        (low, high), (other_low, other_high) = self._corners(), other._corners()
        return bool(((low <= other_high) & (other_low <= high)).all())

    def _corners(self) -> tuple[np.ndarray, np.ndarray]:
        ends = np.array([(r[0], r[-1]) for r in self.first])
        return ends.min(1) + self.shifts.min(0), ends.max(1) + self.shifts.max(0)

    def read(self, x: Array, shape: Shape) -> Array:
        """Each step's region of x, in this shape, stacked."""
        stacked = (len(self.shifts), *shape)
        if not self.moves:
            return np.broadcast_to(read(x, self.first, shape), stacked)
        if (block := self._block()) is None:
            return shaped(gather(x, *self.ids(x.shape)), stacked)
        region, split, time = block
        steps = read(x, region, split)
        return shaped(np.moveaxis(steps, time, 0) if time else steps, stacked)

    def written(self, x: Array, stack: Array) -> Array:
        """x, after each row of the stack has been written to its step's region."""
        if (block := self._block()) is None:
            return replaced(x, shaped(stack, (len(stack), *sizes(self.first))), *self.ids(x.shape))
        region, _, time = block
        steps = shaped(stack, (len(stack), *squeezed(sizes(self.first))))
        return written(x, region, np.moveaxis(steps, 0, time) if time else steps)

    def _block(self) -> tuple[Region, Shape, int] | None:
        """If one slice holds every step's region: that slice, its shape with an axis for the steps, and which."""
        if (motion := self.motion) is None:
            return None
        (axis, distance), steps, shape = motion, len(self.shifts), sizes(self.first)
        taken = self.first[axis]
        if len(taken) > 1 and distance != len(taken) * taken.step:
            return None
        span = spaced(taken.start, steps * len(taken), distance // len(taken))
        before = squeezed(shape[:axis])
        return along(self.first, axis, span), (*before, steps, *squeezed(shape[axis:])), len(before)

    def ids(self, shape: Shape, each_step: Callable[[np.ndarray], Array] | None = None) -> list[Array]:
        """What `gather` picks the regions by: for all the steps, or for one, if `each_step` picks its row."""
        count = 1 + max(i for i, r in enumerate(self.first) if r != range(shape[i]) or self.shifts[:, i].any())
        ids: list[Array] = []
        for axis, taken in enumerate(self.first[:count]):
            shifts = self.shifts[:, axis].reshape(-1, *[1] * count)
            places = np.array(taken).reshape(-1, *[1] * (count - axis - 1))
            if not shifts.any():
                ids.append(places)
            elif each_step is None:
                ids.append(shifts + places)
            else:
                ids.append(each_step(shifts) + places)
        return ids

    @property
    def size(self) -> int:
        """That of one step's region."""
        return prod(sizes(self.first))
