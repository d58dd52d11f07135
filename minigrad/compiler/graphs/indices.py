"""What a basic index, made of integers and slices, selects."""

from minigrad.engine.arraylike import Shape
from minigrad.ops.indexing import Index


def expanded(index: Index, shape: Shape) -> list[tuple[int, int | range | None]]:
    """Each part of an index with the axis that it applies to. Slices become ranges, and none is left out."""
    parts = list(index) if ... in index else [*index, ...]
    missing = len(shape) - sum(part is not None and part is not ... for part in parts)
    parts[parts.index(...) : parts.index(...) + 1] = [slice(None)] * missing
    result: list[tuple[int, int | range | None]] = []
    axis = 0
    for part in parts:
        result.append((axis, range(shape[axis])[part] if isinstance(part, (int, slice)) else None))
        axis += part is not None
    return result


def ranges_of(index: Index, shape: Shape) -> list[range]:
    """The elements that an index selects of each axis."""
    return [
        range(part, part + 1) if isinstance(part, int) else part
        for _, part in expanded(index, shape)
        if part is not None
    ]


def taken_whole(index: Index, shape: Shape) -> list[int | None]:
    """For each axis of `x[index]`, which axis of x it is the whole of, if any."""
    axes = [(axis, part) for axis, part in expanded(index, shape) if not isinstance(part, int)]
    return [axis if part is not None and part == range(shape[axis]) else None for axis, part in axes]
