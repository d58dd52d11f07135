"""Optimizers and clipping. All of them change their arrays in place."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from minigrad.compiler.pointwise import update
from minigrad.engine.arraylike import Array
from minigrad.engine.tensor import Tensor
from minigrad.nn.compiling import pure
from minigrad.nn.layers import worth_a_kernel
from minigrad.nn.scan import scan
from minigrad.tree import leaves, pairs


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


def _descend(p: Array, g: Array, lr: Array) -> tuple[Array]:
    return (p - lr * g,)


def _scale(g: Array, factor: Array) -> tuple[Array]:
    return (g * factor,)


def _adam(p: Array, m: Array, v: Array, g: Array, *scalars: Array) -> tuple[Array, Array, Array]:
    rate1, rate2, decay, step, eps = scalars
    m = m + rate1 * (g - m)
    v = v + rate2 * (g * g - v)
    return p * decay - step * m / (np.sqrt(v) + eps), m, v


class SGD:
    """Plain gradient descent: `p -= lr * g`."""

    def __init__(self, lr: float = 0.01) -> None:
        self.lr = lr

    def update(self, params: Any, grads: Any) -> None:
        """Take one step. `params` and `grads` are matching lists or dicts of arrays."""
        for p, g in _pairs(params, grads):
            update(_descend, [p, g], [float(self.lr)])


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
        if any(
            [(x.shape, x.dtype) for x in xs] != [(p.shape, p.dtype) for p in leaves(params)] for xs in (self.m, self.v)
        ):
            raise ValueError(
                "this Adam has been used on weights of other shapes or dtypes. Make a new one for each model"
            )
        t = int(self.iter) + 1
        root = math.sqrt(1 - self.beta2**t)  # this and the line below undo the averages' bias towards their start at 0
        step = self.lr * root / (1 - self.beta1**t)
        scalars = [1 - self.beta1, 1 - self.beta2, 1 - self.lr * self.weight_decay, step, self.eps * root]
        for (p, g), m, v in zip(_pairs(params, grads), self.m, self.v, strict=True):
            update(_adam, [p, m, v, g], [float(x) for x in scalars])
        self.iter = t


@pure
def _row_squares(state: Any, row: Array) -> tuple[Any, Array]:
    return state, np.sum(row * row, axis=1)


def _sum_of_squares(g: np.ndarray) -> float:
    """In short rows, for accuracy; and on the threads that will update a large array, so that it stays with them."""
    flat, cut = np.ravel(g, "K"), g.size // 1024 * 1024
    rows, rest = flat[:cut].reshape(-1, 1024), flat[cut:]
    sums = scan(_row_squares, (), rows[:, None])[1] if worth_a_kernel(cut, rows) else np.vecdot(rows, rows)
    return float(sums.sum(dtype=float) + rest @ rest)


def _check_arrays(grads: Any) -> None:
    for g in leaves(grads):
        if not isinstance(g, np.ndarray) or g.dtype.kind != "f":
            raise TypeError(
                f"clipping works in place, on floating-point arrays; got {getattr(g, 'dtype', type(g).__name__)}"
            )


def clip_by_norm(grads: Any, max_norm: float) -> float:
    """Scale the arrays in `grads` so that their joint norm is at most `max_norm`. Returns the norm before."""
    if not max_norm > 0:
        raise ValueError(f"max_norm must be positive, got {max_norm}")
    _check_arrays(grads)
    with np.errstate(over="ignore"):
        norm = math.sqrt(sum(map(_sum_of_squares, leaves(grads))))
        if not 1e-10 < norm < math.inf:  # the squares may have left float32's range
            norm = math.sqrt(sum(np.square(g, dtype=float).sum() for g in leaves(grads)))
    if max_norm < norm < math.inf:
        for g in leaves(grads):
            update(_scale, [g], [float(max_norm) / norm])
    return norm


def clip_by_value(grads: Any, limit: float) -> None:
    """Clip each element of the arrays in `grads` to the range from `-limit` to `limit`."""
    if not limit >= 0:
        raise ValueError(f"the limit must not be negative, got {limit}")
    _check_arrays(grads)
    for g in leaves(grads):
        np.maximum(np.minimum(g, limit, out=g), -limit, out=g)
