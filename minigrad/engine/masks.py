"""What `where` discards contributes exactly 0, even if the ops that made it have an infinite slope there.

At x = 0, `np.where(x > 0, np.sqrt(x), 0)` sends a gradient of 0 to the square root, whose slope is infinite, and 0
times infinity is NaN. So `where` sends a mask, `keep`, along with its gradient. The mask goes back through the graph
for as long as it is clear which element came from which, and each elementwise op on the way zeroes what was discarded.

What a write overwrites is discarded in the same way.

What indexing leaves out is discarded too. It costs time to say so, so only the ops after a `FRAGILE` one start a mask.
"""

from collections.abc import Callable, Sequence

import numpy as np

from minigrad.engine.arraylike import Array
from minigrad.engine.op import Kind
from minigrad.engine.sums import Gradient, Masked, Share, all_kept


def through(kind: Kind, rule: Callable[..., Share], gradient: Gradient, saved: Sequence[Array]) -> Share:
    """One operand's share of a gradient that has a mask, or that is about to get one from `where`."""
    g, keep = gradient if type(gradient) is Masked else (gradient, all_kept(gradient))
    share: Array = rule(g, *saved)
    if kind in (Kind.ELEMENTWISE, Kind.FRAGILE):
        return Masked(share if share is g else np.where(keep > 0, share, 0), keep)
    if kind is Kind.OTHER:  # such as a matrix product, where each element of an operand reaches many of the result
        return share
    return Masked(share, rule(keep, *saved))  # the op only moves or picks elements, so the mask goes the same way
