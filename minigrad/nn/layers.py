"""The layers around a recurrent network. On large float arrays they run on the compiler's kernels and threads."""

from collections.abc import Sequence
from functools import partial
from math import prod
from operator import getitem
from typing import Any

import numpy as np

from minigrad import buffers
from minigrad.compiler.products import matmul
from minigrad.compiler.program import FLOATS
from minigrad.compiler.standins import NotCompilable
from minigrad.engine.arraylike import NUMPY, Array, StandIn
from minigrad.engine.tensor import Tensor
from minigrad.ops.define import Function, as_array, builtin
from minigrad.ops.fusion import Bundle, fuse


def worth_a_kernel(work: int, *arrays: Array) -> bool:
    """Whether compiled code can take these arrays, and so many multiply-adds are enough to be worth compiling it."""
    return work >= 1 << 18 and all(x.dtype in FLOATS and x.size and not isinstance(x, StandIn) for x in arrays)


def in_range(ids: np.ndarray, count: int) -> bool:
    """Whether all the ids are from 0 to count - 1. On a few ids, argmin and argmax are far quicker than min and max."""
    return not ids.size or 0 <= ids.item(ids.argmin()) <= ids.item(ids.argmax()) < count


def check_ids(what: str, ids: np.ndarray, count: int) -> None:
    if ids.dtype.kind not in "iu":
        raise TypeError(f"{what} must be integers, got {ids.dtype}")
    if not in_range(ids, count):
        raise IdError(f"{what} must be from 0 to {count - 1}, got {ids.min() if ids.min() < 0 else ids.max()}")


class IdError(ValueError, IndexError):
    """A token id or target outside the vocabulary."""


def embed(E: Array, ids: Any) -> Array:
    """`E[ids]`, of shape (*ids.shape, D), for a table E (V, D) and integer ids from 0 to V - 1."""
    E = as_array(E)
    if isinstance(ids, StandIn):
        return NUMPY[getitem](E, ids)
    ids = np.asarray(ids)
    check_ids("token ids", ids, len(E))
    return E[ids]


def as_rows(x: Array) -> Array:
    """x (..., H) as a matrix (M, H)."""
    return x if len(x.shape) == 2 else x.reshape(prod(x.shape[:-1]), x.shape[-1])


def affine_operands(h: Array, W: Array, b: Array) -> tuple[Array, Array, Array]:
    """h as a matrix (M, H), W (H, V) and b (V,), checked."""
    h, W = as_array(h), as_array(W)
    b = np.zeros(W.shape[-1:], W.dtype) if b is None else as_array(b)
    if len(W.shape) != 2 or h.shape[-1:] != W.shape[:1] or b.shape != W.shape[1:]:
        raise ValueError(f"expected h (..., H), W (H, V) and b (V,), got shapes {h.shape}, {W.shape} and {b.shape}")
    return as_rows(h), W, b


def affine_gradients(wanted: Sequence[bool], h: np.ndarray, W: np.ndarray, g: np.ndarray, scale: Any = None) -> Any:
    """The gradients of h, W and b, when that of `h @ W + b` is g (M, V) times `scale` (M, 1)."""
    dh = dW = db = None
    if scale is not None and g.shape[1] <= 2 * len(W):  # scale whichever is smaller: g, or h and its gradient
        g, scale = g * scale, None
    if wanted[0]:
        dh = matmul(g, W.T)
        if scale is not None:
            dh *= scale
    if wanted[1] or wanted[2]:
        weights = np.ones((len(g), 1), g.dtype) if scale is None else scale  # b is the weight of an input that is 1
        joins = scale is not None and W.flags.c_contiguous  # as a last column of h, it saves a pass over g
        if scale is not None:
            inputs = buffers.empty((len(h), len(W) + joins), g.dtype)
            np.multiply(h, scale, out=inputs[:, : len(W)])
            inputs[:, len(W) :], h = scale, inputs
        both = matmul(h.T, g) if W.flags.c_contiguous else matmul(g.T, h).T  # laid out as W is
        dW, db = both[: len(W)], both[-1].copy() if joins else matmul(weights.T, g)[0]
    return [dh, dW, db]


def _linear(constant: bool, wanted: Sequence[bool], h: np.ndarray, W: np.ndarray, b: np.ndarray) -> Bundle:
    out = matmul(h.astype(np.result_type(h, b), copy=False), W, constant and not any(wanted))
    out += b
    return Bundle([out], lambda gs: affine_gradients(wanted, h, W, gs[0]))


def linear(h: Array, W: Array, b: Array = None) -> Array:
    """`h @ W + b` for h (..., H), W (H, V) and b (V,).

    If W is a tensor and nothing needs a gradient, its packed form is kept, which makes later calls quicker.
    """
    rows, W, b = affine_operands(h, W, b)
    if worth_a_kernel(max(len(rows), 4) * W.size, rows, W, b):
        out = fuse("linear", partial(_linear, type(W) is Tensor), lambda h, W, b: [h @ W + b], rows, W, b)[0]
    else:
        out = rows @ W + b
    return out if rows is h else out.reshape((*np.shape(h)[:-1], len(b)))


def _scaled(x: np.ndarray, keep: np.ndarray, scale: float) -> np.ndarray:
    out = np.multiply(x, scale, out=buffers.empty(x.shape, np.result_type(x, scale)))
    out *= keep
    return out


_drop: Function = builtin(_scaled, lambda g, out, x, keep, scale: _drop(g, keep, scale), name="dropout", kind="linear")


def dropout(x: Array, ratio: float = 0.5, rng: Any = None) -> Array:
    """x with each element zeroed with probability `ratio`, and the rest scaled up to keep the mean.

    `rng` is a NumPy generator or a seed. With none, `np.random.seed` decides.
    """
    if not 0 <= ratio < 1:
        raise ValueError(f"the dropout ratio must be at least 0 and below 1, got {ratio}")
    x = as_array(x)
    if ratio == 0:
        return x
    if isinstance(x, StandIn):
        raise NotCompilable("it draws random numbers (make the dropout masks outside, and pass them in with xs)")
    rng = np.random.default_rng(np.random.randint(2**32, size=4, dtype=np.uint32) if rng is None else rng)
    draws = rng.integers(2**64, size=(x.size + 3) // 4, dtype=np.uint64).view(np.uint16)[: x.size]  # 16 bits each
    keep, scale = (draws >= min(round(ratio * 2**16), 2**16 - 1)).reshape(x.shape), 1 / (1 - float(ratio))
    return _drop(x, keep, scale)
