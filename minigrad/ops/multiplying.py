"""`cumprod` and `prod`. They multiply in NumPy's order, and so overflow only where NumPy does.

Their gradients have no division, so every derivative is right at zeros too.
"""

import numpy as np
from numpy.typing import DTypeLike

from minigrad.engine.arraylike import Array, Axis
from minigrad.engine.op import ArrayType, Op
from minigrad.ops.define import all_batched, cast, implements, rules
from minigrad.ops.reductions import as_rows, axes_of, widened
from minigrad.ops.shapes import flat_if_none


def _times(a: Array, b: Array) -> Array:
    """a * b, where 0 times anything is 0. What lies behind a zero factor may have overflowed, but has no effect."""
    return np.where((b == 0) & ~np.isfinite(a), 0, a) * np.where((a == 0) & ~np.isfinite(b), 0, b)


def _delayed(x: Array, first: int) -> Array:
    """At each place of the last axis, the element before it."""
    return np.concatenate([np.full_like(x[..., :1], first), x[..., :-1]], -1)


@np.errstate(over="ignore", invalid="ignore")
def _recur(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Two steps are one step of the same form, so the odd elements come from a problem of half the size."""

    def times(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _times(x, y) if np.isnan(product := x * y).any() else product

    s, odd, before_odd = np.array(b), np.s_[..., 1::2], np.s_[..., :-1:2]
    if s.shape[-1] > 1:
        s[odd] = _recur(times(a[odd], a[before_odd]), times(a[odd], b[before_odd]) + b[odd])
        s[..., 2::2] += times(a[..., 2::2], s[..., 1:-1:2])
    return s


def _from_the_end(a: Array, g: Array) -> Array:
    """r[i] = g[i] + a[i + 1] * r[i + 1]."""
    return _recurrence(_delayed(a[..., ::-1], 0), g[..., ::-1])[..., ::-1]


def _prod_rule(g: Array, x: Array, out: Array) -> Array:
    """Each factor's slope is the product of those before it, times that of those after it."""
    others = _delayed(_cumprod(x), 1) * _delayed(_cumprod(x[..., ::-1]), 1)[..., ::-1]
    has_overflowed_at_zero = np.isnan(others) & ~np.isnan(out)[..., None]
    return g[..., None] * np.where(has_overflowed_at_zero, 0, others)


# s[i] = a[i] * s[i - 1] + b[i], along the last axis, from s[0] = b[0]. The product is that of `_times`.
_recurrence: Op = Op(
    "recurrence",
    _recur,
    rules(lambda g, x, out: _times(_from_the_end(x, g), _delayed(out, 0)), lambda g, x: _from_the_end(x, g)),
    infer=lambda a, b: b,
    batch=lambda batched, a, b: _recurrence(*all_batched(batched, [a, b])),
)
_cumprod: Op = Op(  # along the last axis
    "cumprod",
    lambda x: np.cumprod(x, -1),
    rules(lambda g, x, out: _times(_from_the_end(x, g), _delayed(out, 1))),
    infer=lambda x: ArrayType(x.shape, np.cumprod(np.zeros(1, x.dtype)).dtype),
    batch=lambda _, x: _cumprod(x),
)
_prod: Op = Op(  # along the last axis, which is not empty
    "prod",
    lambda x: np.prod(x, -1, x.dtype),
    rules(_prod_rule),
    infer=lambda x: ArrayType(x.shape[:-1], x.dtype),
    batch=lambda _, x: _prod(x),
)


@implements(np.cumprod)
def cumprod(a: Array, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    a, axis = flat_if_none(widened(a, dtype), axis)
    return cast(_cumprod(a.swapaxes(axis, -1)).swapaxes(axis, -1), dtype)


@implements(np.prod)
def prod(a: Array, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
    factors = as_rows(widened(a, dtype), axes_of(a, axis), keepdims)
    if not factors.shape[-1]:
        return cast(factors.sum(-1) + 1, factors.dtype)
    return _prod(factors)
