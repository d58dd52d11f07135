"""Checks that are ops, so that compiled code makes them too."""

import numpy as np

from minigrad.engine.arraylike import Array
from minigrad.errors import IdError
from minigrad.ops.define import elementwise


def _checked_ids(ids: np.ndarray, count: int, what: str) -> np.ndarray:
    # On a few ids, argmin and argmax are far quicker than min and max.
    if ids.size and not 0 <= ids.item(ids.argmin()) <= ids.item(ids.argmax()) < count:
        raise IdError(f"{what} must be from 0 to {count - 1}, got {ids.min() if ids.min() < 0 else ids.max()}")
    return ids


# Gives the ids back, if all are from 0 to count - 1.
checked_ids = elementwise(_checked_ids, dtypes=lambda ids, count, what: (np.dtype(ids), np.dtype(ids)))


def unless(is_bad: Array, x: Array, what: str) -> Array:
    """x, or an `IndexError` about `what` if `is_bad` is true anywhere."""
    return np.where(checked_ids(is_bad.astype(int), count=1, what=f"the count of {what}") == 0, x, x.dtype.type(0))
