"""Ops that treat each element on its own."""

from functools import partial
from typing import Any

import numpy as np

from minigrad.engine.arraylike import Array
from minigrad.engine.tensor import Tensor, value_of
from minigrad.ops.define import Function, as_array, builtin, implements

elementwise = partial(builtin, kind="elementwise")
# Where exp is still finite but the sigmoid rounds to 1; and 1. NumPy takes arrays faster than Python numbers.
_CAP_AND_ONE = {np.dtype(t): (np.array(11 if t == "e" else 80, t), np.array(1, t)) for t in "efd"}


def _sigmoid(x: Any) -> Any:
    cap, one = _CAP_AND_ONE.get(getattr(x, "dtype", None), (80.0, 1.0))  # type: ignore[arg-type]
    large = type(x) is np.ndarray and x.size > 4096  # `clip` is slower to start, and then three times as quick
    e = np.exp(x.clip(-np.inf, cap) if large else np.minimum(x, cap))
    return e / (e + one)


def _select(condition: Any, x: Any, y: Any) -> Any:
    """np.where. That branches on each element, which is slow on a large irregular mask; this picks bits instead."""
    if type(condition) is not np.ndarray or condition.size < 4096 or condition.dtype != bool:
        return np.where(condition, x, y)
    x, y = (a if isinstance(a, (int, float)) else np.asarray(a) for a in (x, y))
    dtype = np.result_type(x, y)
    if dtype not in (np.float32, np.float64):
        return np.where(condition, x, y)
    x, y = (np.asarray(a, dtype).view(f"i{dtype.itemsize}") for a in (x, y))
    if not y.ndim and not y:
        return (x * condition).view(dtype)
    if not x.ndim and not x:
        return (y * ~condition).view(dtype)
    bits = (x ^ y) * condition
    bits ^= y
    return bits.view(dtype)


def _as_precise(x: Array, out: Array) -> Array:
    """x in the result's dtype. Left alone, NumPy would take the logarithm of an int8 in float16."""
    return x.astype(out.dtype) if hasattr(x, "dtype") and x.dtype != out.dtype else x


def _power_by_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    if isinstance(y, (int, float)):
        return g * y * (x if y == 2 else x ** (y - 1)) if y else g * 0
    x, y = _as_precise(x, out), _as_precise(y, out)
    return g * y * x ** np.where((x == 0) & (y == 0), 1, y - 1.0)


def _power_by_exponent(g: Array, out: Array, x: Array, y: Array) -> Array:
    return g * out * np.log(np.where(x == 0, 1, _as_precise(x, out)))


def _share(g: Array, loses: Array, ties: Array) -> Array:
    return _where(loses, 0, np.where(ties, g * 0.5, g))


def _logaddexp_by_first(g: Array, x: Array, y: Array) -> Array:
    return g * sigmoid(np.where((x == y) & np.isinf(x), 0, x - y))  # equal infinities tie


elementwise(np.add, lambda g, out, x, y: g, lambda g, out, x, y: g)
elementwise(np.subtract, lambda g, out, x, y: g, lambda g, out, x, y: -g)
elementwise(np.multiply, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
elementwise(np.divide, lambda g, out, x, y: g / y, lambda g, out, x, y: -(g / y) * out)
elementwise(np.power, _power_by_base, _power_by_exponent)
elementwise(np.positive, lambda g, out, x: g)
elementwise(np.negative, lambda g, out, x: -g)
elementwise(np.absolute, lambda g, out, x: g * np.sign(x))
elementwise(np.square, lambda g, out, x: g * 2 * x)
elementwise(np.sqrt, lambda g, out, x: g * 0.5 / out)
elementwise(np.reciprocal, lambda g, out, x: -g * out * out)
elementwise(np.exp, lambda g, out, x: g * out)
elementwise(np.expm1, lambda g, out, x: g * np.exp(x))
elementwise(np.log, lambda g, out, x: g / x)
elementwise(np.log1p, lambda g, out, x: g / (1.0 + x))
elementwise(np.sin, lambda g, out, x: g * np.cos(x))
elementwise(np.cos, lambda g, out, x: -g * np.sin(x))
elementwise(np.tanh, lambda g, out, x: g * (1.0 - out * out))
elementwise(np.maximum, lambda g, out, x, y: _share(g, x < y, x == y), lambda g, out, x, y: _share(g, y < x, x == y))
elementwise(np.minimum, lambda g, out, x, y: _share(g, x > y, x == y), lambda g, out, x, y: _share(g, y > x, x == y))
elementwise(
    np.logaddexp, lambda g, out, x, y: _logaddexp_by_first(g, x, y), lambda g, out, x, y: _logaddexp_by_first(g, y, x)
)
_logistic = elementwise(_sigmoid, lambda g, out, x: g * out * (1.0 - out))
_astype = elementwise(lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g, name="astype")
_where: Function = builtin(
    _select,
    None,
    lambda g, out, condition, x, y: _where(condition, g, 0),
    lambda g, out, condition, x, y: _where(condition, 0, g),
    name="where",
    kind="where",
)


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)), for each element, without overflow."""
    return _logistic(x)


def relu(x: Array) -> Array:
    """max(x, 0), for each element. At 0 the two sides tie, so the slope is 1/2."""
    return np.maximum(x, 0)


@implements(np.where)
def where(condition: Array, *branches: Array) -> Array:
    condition = value_of(condition)
    return _where(condition, *branches) if branches else np.nonzero(condition)


@implements(np.clip)
def clip(a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None) -> Array:
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("numpy.clip was given a bound twice. Use a_min and a_max, or min and max")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = as_array(a) if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@implements(np.astype)
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    dtype = np.dtype(dtype)
    if dtype.kind != "f" and type(x) is Tensor:
        if dtype.kind not in "iub":
            raise TypeError(f"minigrad does not support astype({dtype}). Tensors hold real numbers")
        return value_of(x).astype(dtype)  # whole numbers have no gradient
    return _astype(x, dtype)


@implements(np.copy)
def copy(a: Array, order: str = "K") -> Array:
    return _astype(a, a.dtype)
