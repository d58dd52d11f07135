"""What the two kinds of clipping do to one gradient."""

import numpy as np

import minigrad as mg
from minigrad.explain.measures import angle, joined, norm

SHARES = 2 ** (np.arange(-18, 2) / 3)  # the limits, as shares of the least limit that would clip nothing


def clipping(gradients: list[np.ndarray]) -> dict[str, object] | None:
    """For each limit and each kind of clipping: the gradient's turn, its length, and two of its elements.

    A limit by value is a share of the largest element, and a limit by norm is the same share of the norm. A gradient
    that is zero or not finite has no direction, and gives None.
    """
    g = joined(gradients)
    length = norm(g)
    if not 0 < length < np.inf:
        return None
    g /= length  # so that no square overflows
    sizes = np.abs(g)
    first = np.argmax(sizes)
    second = np.argmin(np.abs(sizes - 0.5 * sizes[first]) + (np.arange(g.size) == first))  # drawn off the axes
    results: dict[str, list[object]] = {"value": [], "norm": []}
    for kind, clip, most in ("value", mg.clip_by_value, sizes[first]), ("norm", mg.clip_by_norm, 1.0):
        for limit in most * SHARES:
            clip([clipped := g.copy()], limit)
            effect = {"angle": angle(clipped, g), "length": norm(clipped), "pair": length * clipped[[first, second]]}
            results[kind].append({"limit": length * limit} | effect)
    return {"shares": SHARES, "pair": length * g[[first, second]], "size": g.size, "length": length, **results}
