"""What the statements after a loop read of the values that its steps made."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from minigrad.compiler.rolling.listing import Listing
from minigrad.compiler.rolling.parts import Part, Region, pattern, sizes, squeezed

LAST_FEW = 3  # steps, whose values the scan may well be carrying


class Leaving(NamedTuple):
    """For the statement at one place in the step."""

    samples: list[list[Part]]  # small parts that are read of it, such as `u[0]` of a whole field: one for each step
    steps: list[int]  # those whose value is needed besides


def leaving(listing: Listing, column: range, stop: int) -> Leaving:
    """`column` has the statement's position in each step, and the loop ends at the position `stop`."""
    read = [[*dict.fromkeys(region for at, region in listing.uses[k] if at >= stop)] for k in column]
    if not any(read[:-LAST_FEW]):
        return Leaving([], [step for step, regions in enumerate(read) if regions])
    values = [listing.values[position] for position in column]
    sampled = _sampled([[region for region in regions if region] for regions in read], values[0].size)
    if any(None in regions for regions in read[:-LAST_FEW]):
        sampled = []
    samples = [[Part(x, region, squeezed(sizes(region))) for x, region in zip(values, row)] for row in sampled]
    taken = [{row[step] for row in sampled} for step in range(len(read))]
    return Leaving(samples, [step for step, regions in enumerate(read) if not taken[step].issuperset(regions)])


def _sampled(read: Sequence[Sequence[Region]], size: int) -> list[list[Region]]:
    """Rows of regions, one for each step, that stay where they are or else move. None if they would save no memory."""
    staying = [*dict.fromkeys(region for regions in read for region in regions)]
    if 2 * len(staying) < len(read):
        rows = [[region] * len(read) for region in staying]
    else:
        rows = [[*row] for row in zip(*read) if len({*map(pattern, row)}) == 1]
    return rows if sum(prod(sizes(row[0])) for row in rows) < size else []
