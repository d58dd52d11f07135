"""Cross-entropy, alone and fused with the output layer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad import buffers
from minigrad.compiler.products import matmul
from minigrad.compiler.rows import softmax_loss
from minigrad.engine.arraylike import Array
from minigrad.engine.sums import scatter
from minigrad.nn.layers import affine_gradients, affine_operands, as_rows, check_ids, embed, worth_a_kernel
from minigrad.ops.define import as_array, builtin
from minigrad.ops.fusion import Bundle, fuse
from minigrad.ops.reductions import log_softmax, softmax


def cross_entropy(logits: Array, targets: Any, ignore_index: int = -1, reduction: str = "mean") -> Array:
    """-log softmax(logits)[target], for logits (..., V) and integer targets (...).

    `reduction` is "mean" or "sum" over the targets that are not `ignore_index` (0 if there are none), or "none" for
    a loss at each position.
    """
    logits = as_array(logits)
    if not logits.shape:
        raise ValueError("logits must have shape (..., V), got a scalar")
    return _over_targets(_of_logits, logits, logits.shape, targets, ignore_index, reduction)


def linear_cross_entropy(
    h: Array, W: Array, b: Array, targets: Any, ignore_index: int = -1, reduction: str = "mean"
) -> Array:
    """`cross_entropy(h @ W + b, targets, ...)` in one op, for h (..., H), W (H, V), b (V,) and targets (...)."""
    rows, W, b = affine_operands(h, W, b)

    def losses(h: Array, targets: np.ndarray) -> Array:
        if not worth_a_kernel(len(h) * W.size, h, W, b):
            return _plain(h @ W + b, targets)
        return fuse("linear_cross_entropy", _fused, lambda h, W, b, t: [_plain(h @ W + b, t)], h, W, b, targets)[0]

    return _over_targets(losses, rows, (*np.shape(h)[:-1], len(b)), targets, ignore_index, reduction)


def _over_targets(
    losses: Callable[..., Array], rows: Array, shape: tuple[int, ...], targets: Any, ignore_index: int, reduction: str
) -> Array:
    """Reduce `losses(rows, targets)`. Ignored rows are left out first, so not even NaN in them matters."""
    targets = np.asarray(targets)
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', got {reduction!r}")
    if targets.shape != shape[:-1]:
        raise ValueError(
            f"scores of shape {shape} need targets of shape {shape[:-1]}, one id each; got {targets.shape}"
        )
    flat = targets.ravel()
    (kept,) = (flat != ignore_index).nonzero()
    if len(kept) < len(flat):
        rows, flat = embed(as_rows(rows), kept), flat[kept]
    check_ids("targets", flat, shape[-1])
    each = losses(rows, flat)
    if reduction == "none":
        return scatter((targets.size,), each.dtype, (kept,), each).reshape(targets.shape)
    return each.sum() if reduction == "sum" else (each / float(max(len(kept), 1))).sum()


def _slopes(g: Array, out: Array, logits: Array, targets: np.ndarray) -> Array:
    return (softmax(logits) - (np.arange(logits.shape[1]) == targets[:, None])) * g[:, None]


_plain = builtin(lambda x, targets: -log_softmax(x)[np.arange(len(x)), targets], _slopes, name="cross_entropy")


def _of_logits(logits: Array, targets: np.ndarray) -> Array:
    if not worth_a_kernel(logits.size * 8, logits):
        return _plain(as_rows(logits), targets)

    def run(wanted: Sequence[bool], logits: np.ndarray, targets: np.ndarray) -> Bundle:
        rows = as_rows(np.ascontiguousarray(logits)), np.zeros(logits.shape[-1]), targets

        def pullback(gs: list[np.ndarray]) -> list[Any]:  # a second softmax costs less than keeping the first
            softmax_loss(*rows, slopes := buffers.empty(logits.shape, logits.dtype), gs[0])
            return [slopes, None]

        return Bundle([softmax_loss(*rows)[0]], pullback, rows[:1])

    return fuse("cross_entropy", run, lambda x, targets: [_plain(as_rows(x), targets)], logits, targets)[0]


def _fused(wanted: Sequence[bool], h: np.ndarray, W: np.ndarray, b: np.ndarray, targets: np.ndarray) -> Bundle:
    scores = matmul(h.astype(np.result_type(h, b), copy=False), W)
    losses, totals = softmax_loss(scores, b, targets, slopes=scores)
    return Bundle(
        [losses], lambda gs: [*affine_gradients(wanted, h, W, scores, (gs[0] / totals)[:, None]), None], [scores]
    )
