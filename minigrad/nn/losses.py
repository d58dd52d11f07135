"""Cross-entropy, alone and together with the output layer."""

from typing import Literal

import numpy as np

from minigrad.engine.arraylike import Array, Shape, as_array
from minigrad.engine.op import Kind
from minigrad.nn.compiling import jit_if_large, size_of_first
from minigrad.nn.layers import affine, affine_operands, as_ids
from minigrad.ops.checks import checked_ids
from minigrad.ops.define import as_float, elementwise
from minigrad.ops.elementwise import stop_gradient

Reduction = Literal["mean", "sum", "none"]


def cross_entropy(logits: Array, targets: Array, ignore_index: int = -1, reduction: Reduction = "mean") -> Array:
    """-log softmax(logits)[target], for logits (..., V) and integer targets (...).

    The logits are scores for V classes, and each target is the right class, from 0 to V - 1, or `ignore_index`.
    `reduction` is "mean" or "sum" over the targets that are not `ignore_index` (0 if there are none), or "none" for
    a loss at each position. The logits of an ignored position do not matter, even if they are NaN.

    >>> float(mg.cross_entropy(np.zeros((3, 2)), [0, 1, -1]))  # log 2
    0.6931471805599453
    """
    logits = as_float(logits)
    if not logits.shape:
        raise ValueError("logits must have shape (..., V), got a scalar")
    return _of_logits(logits, _as_targets(targets, logits.shape, reduction), ignore_index, reduction)


def linear_cross_entropy(
    h: Array, W: Array, b: Array | None, targets: Array, ignore_index: int = -1, reduction: Reduction = "mean"
) -> Array:
    """`cross_entropy(h @ W + b, targets, ...)`, for h (..., H), W (H, V), b (V,) and targets (...).

    b may be None. `ignore_index` and `reduction` are as for `cross_entropy`. The h of an ignored position does not
    matter, even if it is NaN.

    >>> float(mg.linear_cross_entropy(np.ones((3, 5)), np.zeros((5, 2)), np.zeros(2), [0, 1, 1]))  # log 2
    0.6931471805599453
    """
    h, W, b = affine_operands(h, W, b)
    return _of_layer(h, W, b, _as_targets(targets, (*h.shape[:-1], W.shape[1]), reduction), ignore_index, reduction)


def _as_targets(targets: Array, shape: Shape, reduction: Reduction) -> Array:
    """The targets for logits of this shape, as signed integers."""
    targets = as_array(targets)
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', got {reduction!r}")
    if targets.shape != shape[:-1]:
        raise ValueError(
            f"scores of shape {shape} need targets of shape {shape[:-1]}, one id each; got {targets.shape}"
        )
    return as_ids(targets, "targets").astype(np.intp)


@jit_if_large(size_of_first)
def _of_logits(logits: Array, targets: Array, ignore_index: int, reduction: Reduction) -> Array:
    is_counted = targets != ignore_index
    return _loss(_zeroed_unless(is_counted, logits), targets, is_counted, reduction)


@jit_if_large(lambda h, W, b, targets, *_: targets.size * W.shape[1])
def _of_layer(h: Array, W: Array, b: Array | None, targets: Array, ignore_index: int, reduction: Reduction) -> Array:
    is_counted = targets != ignore_index
    return _loss(as_float(affine(_zeroed_unless(is_counted, h), W, b)), targets, is_counted, reduction)


# `np.where` on floats, but its gradient comes without a mask, which would be one more array as large as the logits.
_where = elementwise(
    np.where, None, lambda g, x: np.where(x, g, 0), dtypes=lambda keep, x, zero: (keep, x, x, x), kind=Kind.OTHER
)


def _zeroed_unless(is_counted: Array, rows: Array) -> Array:
    return _where(is_counted[..., None], as_float(rows), 0)


def _loss(logits: Array, targets: Array, is_counted: Array, reduction: Reduction) -> Array:
    dtype, classes = logits.dtype, logits.shape[-1]
    if dtype == np.float16:  # its sums overflow at 65,504
        return _loss(logits.astype(np.float32), targets, is_counted, reduction).astype(dtype)
    ids = checked_ids(np.where(is_counted, targets, 0), count=classes, what="targets")
    is_target = np.arange(classes, dtype=np.int32) == np.where(is_counted, ids, -1).astype(np.int32)[..., None]

    shifted = logits - stop_gradient(logits).max(-1, keepdims=True)  # so that `exp` cannot overflow
    # Choosing by `where`, and not by an index, makes the whole gradient of the logits one elementwise formula.
    each = (np.log(np.exp(shifted).sum(-1)) - _where(is_target, shifted, 0).sum(-1)) * is_counted
    if reduction == "none":
        return each
    return (each if reduction == "sum" else each / np.maximum(is_counted.sum(), 1).astype(dtype)).sum()
