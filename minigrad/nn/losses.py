"""Cross-entropy."""

from typing import Any

import numpy as np

from minigrad.engine.arraylike import Array
from minigrad.ops.define import as_array
from minigrad.ops.reductions import log_softmax


def cross_entropy(logits: Array, targets: Any, ignore_index: int = -1, reduction: str = "mean") -> Array:
    logits, targets = as_array(logits), np.asarray(targets)
    rows = np.flatnonzero(targets != ignore_index)
    losses = -log_softmax(logits.reshape(-1, logits.shape[-1])[rows])[np.arange(len(rows)), targets.ravel()[rows]]
    if reduction == "none":
        from minigrad.engine.sums import scatter

        return scatter((targets.size,), losses.dtype, (rows,), losses).reshape(targets.shape)
    return losses.sum() / (max(len(rows), 1) if reduction == "mean" else 1)


def linear_cross_entropy(
    h: Array, W: Array, b: Array, targets: Any, ignore_index: int = -1, reduction: str = "mean"
) -> Array:
    return cross_entropy(h @ W + b, targets, ignore_index, reduction)
