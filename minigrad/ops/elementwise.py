"""The basic ops that treat each element on its own: arithmetic, the common functions, and changes of dtype."""

import numpy as np
from numpy.typing import DTypeLike

from minigrad.engine.arraylike import NUMPY, Array, as_array, as_operand
from minigrad.engine.levels import is_box
from minigrad.engine.refusals import Unsupported
from minigrad.hiding import check_are_arrays
from minigrad.ops.define import as_new, elementwise, implements
from minigrad.tree import Nest, tree_map

elementwise(np.add, lambda g: g, lambda g: g)
elementwise(np.subtract, lambda g: g, lambda g: -g)
elementwise(np.multiply, lambda g, y: g * y, lambda g, x: g * x)
elementwise(np.divide, lambda g, y: g / y, lambda g, y, out: -(g / y) * out)
elementwise(np.positive, lambda g: g)
elementwise(np.negative, lambda g: -g)
elementwise(np.absolute, lambda g, x: g * np.sign(x))
elementwise(np.fabs, lambda g, x: g * np.sign(x))
elementwise(np.square, lambda g, x: g * 2 * x)
elementwise(np.sqrt, lambda g, out: g * 0.5 / out)
elementwise(np.reciprocal, lambda g, out: -g * out * out)
elementwise(np.exp, lambda g, out: g * out)
elementwise(np.expm1, lambda g, x: g * np.exp(x))
elementwise(np.log, lambda g, x: g / x)
elementwise(np.log1p, lambda g, x: g / (1.0 + x))
elementwise(np.sin, lambda g, x: g * np.cos(x))
elementwise(np.cos, lambda g, x: -g * np.sin(x))
elementwise(np.tanh, lambda g, out: g * (1.0 - out * out))


def _as_precise(x: Array, out: Array) -> Array:
    """x in the result's dtype. Left alone, NumPy would take the logarithm of an int8 in float16."""
    return x if isinstance(x, (int, float)) else x.astype(out.dtype)


def _power_by_base(g: Array, x: Array, y: Array) -> Array:
    x, y = _as_precise(x, g), _as_precise(y, g)
    return g * y * x ** np.where((x == 0) & (y == 0), 1, y - 1.0)


def _power_by_exponent(g: Array, x: Array, out: Array) -> Array:
    return g * out * np.log(np.where(x == 0, 1, _as_precise(x, out)))


_power = elementwise(np.power, _power_by_base, _power_by_exponent)
_fixed_power = elementwise(
    lambda x, exponent: np.power(x, exponent),
    lambda g, x, exponent: g * exponent * (x if exponent == 2 else x ** (exponent - 1)) if exponent else g * 0,
    name="power",
    dtypes=lambda x, exponent: np.power.resolve_dtypes((x, type(exponent), None))[::2],
)


@implements(np.power)
def power(x: Array, y: Array) -> Array:
    """An exponent that is a Python number is an option of the op, so that `x**2` compiles to a multiplication."""
    return _fixed_power(x, exponent=y) if type(y) in (int, float) else _power(x, y)


@implements(np.float_power)
def float_power(x: Array, y: Array) -> Array:
    return as_array(x).astype(np.float64) ** y


def _logaddexp_by_first(g: Array, x: Array, y: Array) -> Array:
    return g * sigmoid(np.where((x == y) & np.isinf(x), 0, x - y))  # equal infinities tie


elementwise(np.logaddexp, _logaddexp_by_first, lambda g, x, y: _logaddexp_by_first(g, y, x))


def _sigmoid(x: Array) -> Array:
    x = np.asarray(x)
    limit = 11.0 if x.dtype == np.float16 else 80.0  # here exp is still finite, but the result already rounds to 1
    e = np.exp(np.minimum(x, limit))
    return e / (e + 1)


_logistic = elementwise(_sigmoid, lambda g, out: g * out * (1.0 - out), dtypes=lambda x: (np.result_type(x, 1.0),) * 2)


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)), for each element of an array x of any shape. It does not overflow.

    >>> mg.sigmoid(np.array([-1000.0, 0.0, 1000.0]))
    array([0. , 0.5, 1. ])
    """
    return _logistic(as_operand(x))


def relu(x: Array) -> Array:
    """max(x, 0), for each element of an array x of any shape. At 0 the two sides tie, so the slope is 1/2.

    >>> mg.relu(np.array([-1.0, 2.0]))
    array([0., 2.])
    """
    return np.maximum(x, 0)


def _unchanged(x: np.dtype | type, **_: object) -> tuple[np.dtype, np.dtype]:
    return np.dtype(x), np.dtype(x)


def _astype(x: Array, dtype: np.dtype) -> Array:
    return (x if isinstance(x, (np.ndarray, np.generic)) else np.asarray(x)).astype(dtype)


to_float = elementwise(_astype, lambda g: g, dtypes=lambda x, dtype: (np.dtype(x), dtype))
to_whole = elementwise(_astype, dtypes=to_float.dtypes)  # integers and booleans have no gradient


def copied_in_c_order(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return x.astype(dtype, "C")


_floats_in_c_order = elementwise(copied_in_c_order, lambda g: g, name="astype", dtypes=to_float.dtypes)
_whole_in_c_order = elementwise(copied_in_c_order, name="astype", dtypes=to_float.dtypes)


@implements(np.astype)
def astype(x: Array, dtype: DTypeLike, *, copy: bool = True) -> Array:
    dtype = np.dtype(dtype)
    if dtype.kind not in "fiub":
        raise Unsupported(f"astype({dtype})", "Tensors hold real numbers")
    if not copy and dtype == x.dtype:
        return x
    return (to_float if dtype.kind == "f" else to_whole)(x, dtype=dtype)


@implements(np.copy)
def copy(a: Array, order: str = "K") -> Array:
    """The order matters only to whether a `reshape` of the copy is a view."""
    if order == "F":
        return as_new(copy(a.T, "C").T, ())
    if order != "C" or a.ndim < 2:
        return astype(a, a.dtype)
    return (_floats_in_c_order if a.dtype.kind == "f" else _whole_in_c_order)(a, dtype=a.dtype)


@implements(np.real, np.real_if_close)
def real(val: Array) -> Array:
    return val  # a tensor is always real


@implements(np.conjugate)
def conjugate(x: Array) -> Array:
    return x.astype(np.int8) if x.dtype == bool else x


@implements(np.imag)
def imag(val: Array) -> Array:
    return np.zeros(val.shape, val.dtype)


NUMPY["stop_gradient"] = held_constant = elementwise(lambda x: x, None, name="stop_gradient", dtypes=_unchanged)


def stop_gradient(x: Nest) -> Nest:
    """x with no gradient: the same values, as constants. x may be an array, a tensor, or a nest of them.

    >>> mg.grad(lambda x: x * mg.stop_gradient(x))(3.0)
    array(3.)
    """
    check_are_arrays(x, "stopped", is_box)
    return tree_map(held_constant, x)
