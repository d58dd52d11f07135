"""Where a list of statements repeats itself: first by the kinds of its statements, and then by their wiring."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from minigrad.compiler.rolling.listing import Listing
from minigrad.compiler.rolling.parts import Region, pattern

FEWEST_STEPS = 6
FARTHEST_BACK = 64  # steps. What a step reads from further back is not carried.


class Run(NamedTuple):
    """`steps` times the same `period` statements, from the position `start` on."""

    start: int
    period: int
    steps: int

    @property
    def size(self) -> int:
        return self.period * self.steps

    @property
    def stop(self) -> int:
        return self.start + self.size

    def between(self, first: int, stop: int) -> "Run":
        return Run(self.start + first * self.period, self.period, stop - first)

    def column(self, place: int) -> range:
        """The positions of the statement at this place in each step."""
        return range(self.start + place, self.stop, self.period)


def ending_at(stop: int, period: int, size: int) -> Run:
    """A loop's first step often lacks some ops, since NumPy did them on plain numbers. So steps count from the end."""
    return Run(stop - size // period * period, period, size // period)


def runs_in(items: Iterable[Hashable]) -> Iterator[Run]:
    """Every longest run of enough steps. That of an inner loop lies inside that of its outer one.

    A piece that is at least one period long next appears exactly one period later. So the pieces of 1, 2, 4, ... items
    are numbered, each length from the last, and each length shows the periods that the last was too short for.
    """
    numbers: dict[Hashable, int] = {}
    pieces, length = np.array([numbers.setdefault(item, len(numbers)) for item in items], np.int64), 1
    count = len(pieces)
    while (length // 2 + 1) * FEWEST_STEPS <= count:
        order = np.argsort(pieces, kind="stable")
        is_same = pieces[order[1:]] == pieces[order[:-1]]
        gaps = np.zeros(len(pieces), np.int64)
        gaps[order[:-1]] = np.diff(order) * is_same
        starts = np.flatnonzero(np.diff(gaps, prepend=-1))
        periods, stops = gaps[starts], np.append(starts[1:], len(gaps)) + gaps[starts] + length - 1
        is_run = (length // 2 < periods) & (periods <= length) & (stops - starts >= FEWEST_STEPS * periods)
        for start, period, stop in np.stack([starts, periods, stops], 1)[is_run].tolist():
            yield ending_at(stop, period, stop - start)
        pieces[order] = np.append(0, np.cumsum(~is_same))
        pieces, length = pieces[:-length] * count + pieces[length:], 2 * length


def stretches(listing: Listing, run: Run, evenly: bool) -> Iterator[Run]:
    """The run, cut into stretches whose steps are wired alike, from the last to the first.

    In a stretch, an operand is either always from outside it, or from a fixed number of statements back wherever that
    is inside it. If it is to go `evenly`, writes, and reads of what was written, move by a fixed distance at each step.
    """
    stop = run.steps
    while stop:
        first, last = 0, run.between(stop - 1, stop).start
        slots = [(j, a, source) for j in range(run.period) for a, source in enumerate(listing.sources[last + j])]
        for _, _, source in slots:
            if (back := (last - source - 1) // run.period + 1) > FARTHEST_BACK and source >= run.start:
                first = max(first, stop - back)
        parted = [(j, a, s) for j, a, s in slots if s >= run.start and listing.operands[last + j][a].region]
        moving = [(j, a) for j, a, s in parted if listing.values[s] in listing.targets and last - s <= run.period]
        writes = [j for j in range(run.period) if listing.values[last + j] in listing.targets]
        step, distances = stop - 2, dict[Hashable, list[int]]()
        while step >= first:
            here = run.start + step * run.period
            for j, a, source in slots:
                actual, expected = listing.sources[here + j][a], source - (last - here)
                if actual != expected or (actual >= run.start and not _is_cut_alike(listing, here + j, last + j, a)):
                    first = max(first, (max(actual, expected) - run.start) // run.period + 1)
            for j in writes:
                now, then = (listing.targets[listing.values[at + j]] for at in (here, here + run.period))
                if pattern(now) != pattern(then) or (evenly and _is_uneven(distances, j, now, then)):
                    first = step + 1
            for j, a in moving if evenly else ():
                regions = [listing.operands[at + j][a].extent for at in (here, here + run.period)]
                if (source := listing.sources[here + j][a]) >= run.start and _is_uneven(distances, (j, a), *regions):
                    first = max(first, (source - run.start) // run.period + 1)
            step -= 1
        first = min(first, stop - 1)
        yield run.between(first, stop)
        stop = first


def _is_cut_alike(listing: Listing, position: int, other: int, operand: int) -> bool:
    a, b = listing.operands[position][operand].region, listing.operands[other][operand].region
    return a == b or pattern(a) == pattern(b)


def _is_uneven(distances: dict[Hashable, list[int]], key: Hashable, now: Region, then: Region) -> bool:
    distance = [b.start - a.start for a, b in zip(now, then)]
    return distances.setdefault(key, distance) != distance
