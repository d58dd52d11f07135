"""The layers around a recurrent network."""

from typing import Any

import numpy as np

from minigrad.engine.arraylike import Array
from minigrad.ops.define import as_array


def embed(E: Array, ids: Any) -> Array:
    """`E[ids]`: rows of E (V, D) for integer ids of any shape, each from 0 to V - 1."""
    E, ids = as_array(E), as_array(ids)
    return E[ids]


def linear(h: Array, W: Array, b: Array = None) -> Array:
    """`h @ W + b` for h (..., H), W (H, V) and b (V,)."""
    return h @ W if b is None else h @ W + b


def dropout(x: Array, ratio: float = 0.5, rng: Any = None) -> Array:
    """x with each element zeroed with probability `ratio`, and the rest scaled up to keep the mean.

    `rng` is a NumPy generator or a seed. With none, `np.random.seed` decides.
    """
    if not 0 <= ratio < 1:
        raise ValueError(f"the dropout ratio must be at least 0 and below 1, got {ratio}")
    x = as_array(x)
    if ratio == 0:
        return x
    rng = np.random.default_rng(np.random.randint(2**32, size=4, dtype=np.uint32) if rng is None else rng)
    draws = rng.integers(2**64, size=(x.size + 1) // 2, dtype=np.uint64).view(np.uint32)[: x.size]
    scale = np.result_type(x.dtype, 0.0).type(1 / (1 - ratio))
    return x * ((draws >= int(ratio * 2**32)) * scale).reshape(x.shape)
