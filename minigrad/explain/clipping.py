"""What the two kinds of clipping do to one gradient."""

import numpy as np

import minigrad as mg
from minigrad.explain.measures import angle, joined, norm

STOPS_PER_HALVING = 3


def clipping(gradients: list[np.ndarray]) -> dict[str, object] | None:
    """For each limit and each kind of clipping: the gradient's turn, its length, and two of its elements.

    The limits run from far below the largest element to above the norm. A gradient that is zero or not finite has no
    direction, and gives None.
    """
    g = joined(gradients)
    length = norm(g)
    if not 0 < length < np.inf:
        return None
    g /= length  # so that no square overflows
    sizes = np.abs(g)
    first = np.argmax(sizes)
    second = np.argmin(np.abs(sizes - 0.4 * sizes[first]) + (np.arange(g.size) == first))  # drawn off the axes
    lowest = round(STOPS_PER_HALVING * np.log2(sizes[first] / 32))
    limits = 2 ** (np.arange(lowest, 3) / STOPS_PER_HALVING)
    results: dict[str, list[object]] = {"value": [], "norm": []}
    for kind, clip in ("value", mg.clip_by_value), ("norm", mg.clip_by_norm):
        for limit in limits:
            clip([clipped := g.copy()], limit)
            pair = length * clipped[[first, second]]
            results[kind].append({"angle": angle(clipped, g), "length": norm(clipped), "pair": pair})
    return {"limits": length * limits, "pair": length * g[[first, second]], "size": g.size, "length": length, **results}
