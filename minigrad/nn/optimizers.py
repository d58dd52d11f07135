"""Optimizers and clipping. All of them change their arrays in place."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from minigrad.engine.tensor import Tensor
from minigrad.engine.tree import leaves, pairs


def _pairs(params: Any, grads: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each weight with its gradient, all checked before the first is given. A tensor is assigned afterwards."""
    both = pairs(params, grads)
    for i, (p, g) in enumerate(both):
        if not isinstance(p, np.ndarray | Tensor) or p.dtype.kind != "f":
            raise TypeError(f"params[{i}] must be a floating-point array, got {getattr(p, 'dtype', type(p).__name__)}")
        if g is None or np.shape(g) != p.shape:
            raise ValueError(f"grads[{i}] must have shape {p.shape}, got {None if g is None else np.shape(g)}")
    for p, g in both:
        array = np.array(p.data) if isinstance(p, Tensor) else p
        yield array, np.asarray(g, p.dtype)
        if isinstance(p, Tensor):
            p.assign(array)


class SGD:
    """Plain gradient descent: `p -= lr * g`."""

    def __init__(self, lr: float = 0.01) -> None:
        self.lr = lr

    def update(self, params: Any, grads: Any) -> None:
        """Take one step. `params` and `grads` are matching lists or dicts of arrays."""
        for p, g in _pairs(params, grads):
            p -= float(self.lr) * g


class Adam:
    """Adam (Kingma and Ba), with decoupled weight decay. Its state is `iter`, and `m` and `v`, one array per weight."""

    def __init__(
        self, lr: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8, weight_decay: float = 0.0
    ) -> None:
        self.lr, self.beta1, self.beta2, self.eps, self.weight_decay = lr, beta1, beta2, eps, weight_decay
        self.iter = 0
        self.m: list[np.ndarray] = []
        self.v: list[np.ndarray] = []

    def update(self, params: Any, grads: Any) -> None:
        """Take one step. `params` and `grads` are matching lists or dicts of arrays, the same at each step."""
        if not self.m:
            self.m, self.v = ([np.zeros_like(p) for p in leaves(params)] for _ in range(2))
        if [m.shape for m in self.m] != [p.shape for p in leaves(params)]:
            raise ValueError("this Adam has been used on weights of other shapes. Make a new one for each model")
        t = int(self.iter) + 1
        lr, b1, b2 = float(self.lr), float(self.beta1), float(self.beta2)
        for (p, g), m, v in zip(_pairs(params, grads), self.m, self.v, strict=True):
            m[...] = b1 * m + (1 - b1) * g
            v[...] = b2 * v + (1 - b2) * g * g
            p[...] = p * (1 - lr * self.weight_decay) - lr / (1 - b1**t) * m / (np.sqrt(v / (1 - b2**t)) + self.eps)
        self.iter = t


def clip_by_norm(grads: Any, max_norm: float) -> float:
    """Scale the arrays in `grads` so that their joint norm is at most `max_norm`. Returns the norm before."""
    if not max_norm > 0:
        raise ValueError(f"max_norm must be positive, got {max_norm}")
    norm = math.sqrt(sum(float(np.square(g, dtype=np.float64).sum()) for g in leaves(grads)))
    if max_norm < norm < math.inf:
        for g in leaves(grads):
            g *= float(max_norm) / norm
    return norm


def clip_by_value(grads: Any, limit: float) -> None:
    """Clip each element of the arrays in `grads` to the range from `-limit` to `limit`."""
    if not limit >= 0:
        raise ValueError(f"the limit must not be negative, got {limit}")
    for g in leaves(grads):
        np.maximum(np.minimum(g, limit, out=g), -limit, out=g)
