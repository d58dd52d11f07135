"""Loads and stores of columns that lie side by side in memory, as the coordinates in a user's array of points do.

Memory is moved in whole vectors, which are shuffled in registers. `pointer` is the address of the first row's first
column, and rows are `stride` elements apart.
"""

from collections.abc import Sequence

import numpy as np

from minigrad.compiler.source import memory
from minigrad.compiler.source.builder import Builder, Vector


def pays(stride: str | int, lanes: int) -> bool:
    """Whether that is quicker than going lane by lane."""
    return isinstance(stride, int) and 2 <= stride <= lanes // 2


def load(
    builder: Builder, pointer: str, stride: int, dtype: np.dtype, column: int, width: int, is_constant: bool
) -> Vector:
    """One of `width` columns. Nothing is read beyond the last row's last column."""
    lanes = builder.lanes
    end = (lanes - 1) * stride + width
    starts = [min(start, end - lanes) for start in range(0, end, lanes)]
    vectors = [
        memory.load(builder, memory.advanced(builder, pointer, start, dtype), 1, dtype, None, is_constant)
        for start in starts
    ]
    places = range(column, end, stride)[:lanes]
    return _picked(vectors, [(place // lanes, place - starts[place // lanes]) for place in places])


def store(builder: Builder, columns: Sequence[Vector], pointer: str) -> None:
    """All the columns there are, so that there are no gaps."""
    lanes, stride = builder.lanes, len(columns)
    for start in range(0, lanes * stride, lanes):
        x = _picked(columns, [(place % stride, place // stride) for place in range(start, start + lanes)])
        memory.store(builder, x, memory.advanced(builder, pointer, start, x.dtype), 1, None)


def _picked(vectors: Sequence[Vector], picks: Sequence[tuple[int, int]]) -> Vector:
    """For each lane, `picks` says which of the vectors it comes from, and from which lane of that."""
    result, lanes = vectors[0], len(picks)
    kept = [lane if source == 0 else None for source, lane in picks]  # where each is in the result so far
    for k, vector in enumerate(vectors[1:], 1):
        chosen = [lanes + lane if source == k else place for (source, lane), place in zip(picks, kept)]
        result = result.shuffled(vector, chosen)
        kept = [None if place is None else lane for lane, place in enumerate(chosen)]
    return result
