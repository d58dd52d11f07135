"""The layers around a recurrent network."""

from math import prod

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Shape, as_array
from minigrad.engine.levels import Box
from minigrad.nn.compiling import jit_if_large
from minigrad.ops.checks import checked_ids
from minigrad.ops.indexing import gather
from minigrad.transforms.inputs import Maker
from minigrad.transforms.signatures import is_number

LEVELS = 2**16  # the values that one of dropout's random numbers can take


def as_ids(ids: Array, what: str) -> Array:
    ids = as_array(ids)
    if ids.dtype.kind not in "iu":
        raise TypeError(f"{what} must be integers, got {ids.dtype}")
    return ids


def embed(E: Array, ids: Array) -> Array:
    """`E[ids]`, of shape (*ids.shape, D), for a table E (V, D) and integer ids from 0 to V - 1.

    Unlike indexing, it refuses negative ids, and it works on a plain table when `jit` or `vmap` supplies the ids.

    >>> mg.embed(np.eye(3), [2, 0])
    array([[0., 0., 1.],
           [1., 0., 0.]])
    """
    E = as_array(E)
    return gather(E, checked_ids(as_ids(ids, "token ids"), count=len(E), what="token ids"))


def affine_operands(h: Array, W: Array, b: Array | None) -> tuple[Array, Array, Array | None]:
    """h (..., H), W (H, V) and b (V,) as arrays, checked."""
    h, W, b = as_array(h), as_array(W), None if b is None else as_array(b)
    if len(W.shape) != 2 or h.shape[-1:] != W.shape[:1] or (b is not None and b.shape != W.shape[1:]):
        shapes = f"{h.shape}, {W.shape} and {None if b is None else b.shape}"
        raise ValueError(f"expected h (..., H), W (H, V) and b (V,), got shapes {shapes}")
    return h, W, b


@jit_if_large(lambda h, W, b: prod(h.shape[:-1]) * W.shape[1])
def affine(h: Array, W: Array, b: Array | None) -> Array:
    # NumPy multiplies one tall matrix more quickly than a stack of short ones.
    rows = h if h.ndim == 2 else h.reshape(prod(h.shape[:-1]), h.shape[-1])
    out = rows @ W if b is None else rows @ W + b
    return out if h.ndim == 2 else out.reshape(*h.shape[:-1], W.shape[1])


def linear(h: Array, W: Array, b: Array | None = None) -> Array:
    """`h @ W + b`, of shape (..., V), for h (..., H), W (H, V) and b (V,). With no b, nothing is added.

    >>> mg.linear(np.ones((4, 7, 3)), np.ones((3, 2)), np.zeros(2)).shape
    (4, 7, 2)
    """
    return affine(*affine_operands(h, W, b))


def dropout(x: Array, ratio: float = 0.5, rng: np.random.Generator | int | None = None) -> Array:
    """x, of any shape, with each element zeroed with probability `ratio`, and the rest scaled up to keep the mean.

    `ratio` is at least 0 and below 1. `rng` is a NumPy generator or a seed. With none, `np.random.seed` decides. Under
    `jit` the mask is drawn again at each call, and under `vmap` for each example.

    >>> np.unique(mg.dropout(np.ones(100), 0.2, rng=0))
    array([0.  , 1.25])
    """
    x = as_array(x)
    ratio = float(ratio) if is_number(ratio) else ratio  # at 0 nothing is drawn, so its value chooses the program
    if isinstance(ratio, Box):  # an argument of `jit` or `vmap`, which only an op can check
        level = ratio * LEVELS
        checked = checked_ids(np.floor(level).astype(int), count=LEVELS, what=f"{LEVELS} times the dropout ratio")
        threshold = np.clip(np.rint(level), checked, LEVELS - 1).astype(np.uint16)  # `jit` would drop an unused check
        scale = (1 / (1 - ratio)).astype(np.result_type(x.dtype, 1.0))
    elif not 0 <= ratio < 1:
        raise ValueError(f"the dropout ratio must be at least 0 and below 1, got {ratio}")
    elif ratio == 0:
        return x
    else:
        threshold, scale = min(round(ratio * LEVELS), LEVELS - 1), 1 / (1 - float(ratio))
    return x * scale * (mode.supply(Maker(_draws, rng, np.dtype(np.uint16)), x.shape, random=True) >= threshold)


def _draws(rng: np.random.Generator | int | None, shape: Shape) -> np.ndarray:
    """Random 16-bit integers. Cutting each 64-bit draw in four is far quicker than drawing floats."""
    generator = np.random.default_rng(np.random.randint(2**32, size=4, dtype=np.uint32) if rng is None else rng)
    size = prod(shape)
    return generator.integers(2**64, size=(size + 3) // 4, dtype=np.uint64).view(np.uint16)[:size].reshape(shape)
