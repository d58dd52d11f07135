"""What the two kinds of clipping do to one gradient."""

from typing import Any

import numpy as np

from minigrad import clip_by_norm, clip_by_value
from minigrad.explain.measures import angle, joined, norm

FRACTIONS = 2 ** (np.arange(-24, 3) / 4)  # the limits on the slider, as fractions of the largest element


def clipping(gradients: list[np.ndarray]) -> dict[str, Any] | None:
    """For each limit: the whole gradient's turn and length, and a pair of its elements clipped as if they were all.

    None if the gradient is zero or not finite, and so has no direction.
    """
    g = joined(gradients)
    if not 0 < norm(g) < np.inf:
        return None
    largest = g[np.argmax(np.abs(g))]
    others = np.delete(g, np.argmax(np.abs(g))) if g.size > 1 else np.zeros(1)
    pair = np.array([largest, others[np.argmin(np.abs(np.abs(others) - 0.4 * abs(largest)))]])  # drawn off the axes
    limits = abs(largest) * FRACTIONS
    data: dict[str, Any] = {"limits": limits, "pair": pair, "size": g.size}
    for kind, clip in ("value", clip_by_value), ("norm", clip_by_norm):
        data[kind] = []
        for limit in limits:
            clipped, clipped_pair = g.copy(), pair.copy()
            clip([clipped], limit)
            clip([clipped_pair], limit)
            data[kind].append({"angle": angle(clipped, g), "length": norm(clipped) / norm(g), "pair": clipped_pair})
    return data
