"""The common ufuncs of `scipy.special`. SciPy is no dependency: these run only once the user has called one of them."""

import math
from functools import partial
from importlib import import_module

import numpy as np

from minigrad.engine.arraylike import NUMPY, Array, Function, as_array
from minigrad.ops.activations import softplus
from minigrad.ops.define import as_float, cast, dtypes_like, elementwise
from minigrad.ops.elementwise import sigmoid
from minigrad.ops.error_function import SLOPE_AT_0, erf, erfc


def _scipys(name: str, *args: Array) -> Array:
    return getattr(import_module("scipy.special"), name)(*args)


def _from_scipy(name: str, rule: Function) -> Function:
    """An op whose values SciPy computes."""
    op = NUMPY[f"scipy.special.{name}"] = elementwise(partial(_scipys, name), rule, name=name)
    return op


def _normal_log_density(x: Array) -> Array:
    return -0.5 * x * x - 0.5 * math.log(2 * math.pi)


_polygamma: Function = elementwise(  # the n-th derivative of psi
    lambda x, n: _scipys("polygamma", n, x).astype(x.dtype),
    lambda g, x, n: g * _polygamma(x, n=n + 1),
    name="polygamma",
)
_psi = _from_scipy("psi", lambda g, x: g * _polygamma(x, n=1))
_from_scipy("gammaln", lambda g, x: g * _psi(x))
_from_scipy("gamma", lambda g, x, out: g * out * _psi(x))
_from_scipy("logit", lambda g, x: g / (x * (1 - x)))
_from_scipy("erfinv", lambda g, out: g / SLOPE_AT_0 * np.exp(out * out))
_from_scipy("erfcinv", lambda g, out: -g / SLOPE_AT_0 * np.exp(out * out))
_from_scipy("ndtri", lambda g, out: g * np.exp(-_normal_log_density(out)))


def _symmetric(name: str, rule: Function) -> None:
    """The same, for two operands that may change places. `rule(g, x, y, out)` is for the first."""
    op = elementwise(
        partial(_scipys, name), rule, lambda g, x, y, out: rule(g, y, x, out), name=name, dtypes=dtypes_like(np.hypot)
    )

    def call(*operands: Array) -> Array:
        """SciPy has its own rules for dtypes, by which a Python number may widen float32. So it is asked."""
        stand_ins = [x if type(x) in (int, float) else np.ones(0, as_array(x).dtype) for x in operands]
        dtype = _scipys(name, *stand_ins).dtype
        return op(*[cast(as_array(x), dtype) for x in operands])

    NUMPY[f"scipy.special.{name}"] = call


_symmetric("betaln", lambda g, x, y, out: g * (_psi(x) - _psi(x + y)))
_symmetric("beta", lambda g, x, y, out: g * out * (_psi(x) - _psi(x + y)))


def _ndtr(x: Array) -> Array:
    return 0.5 * erfc(as_float(x) * -math.sqrt(0.5))


def _log_ndtr(x: Array) -> Array:
    """Far to the left, where `ndtr` would underflow, it is the density over -x, times a series in 1/x²."""
    x = as_float(x)
    wide = cast(x, np.float64)
    is_far, is_left = wide < -20, wide < 0
    far, near = np.where(is_far, wide, -20), np.where(is_far, -20, wide)
    series = np.polyval([-135135, 10395, -945, 105, -15, 3, -1, 1], np.square(1 / far))
    tail = _ndtr(np.where(is_left, near, -near))  # the smaller side, which has all its digits
    nearer = np.where(is_left, np.log(np.where(is_left, tail, 1)), np.log1p(-tail))
    return cast(np.where(is_far, _normal_log_density(far) + np.log(series) - np.log(-far), nearer), x.dtype)[()]


COMPOSED: dict[str, Function] = {  # these need nothing of SciPy, and compile
    "expit": sigmoid,
    "log_expit": lambda x: -softplus(-as_float(x)),
    "erf": erf,
    "erfc": lambda x: erfc(as_float(x)),
    "ndtr": _ndtr,
    "log_ndtr": _log_ndtr,
    "xlogy": lambda x, y: x * np.log(_unless_zero_times_infinity(x, y, pole=0)),
    "xlog1py": lambda x, y: x * np.log1p(_unless_zero_times_infinity(x, y, pole=-1)),
}
NUMPY.update({f"scipy.special.{name}": function for name, function in COMPOSED.items()})


def _unless_zero_times_infinity(x: Array, y: Array, pole: int) -> Array:
    """y, moved to where its logarithm is 0 if x is 0 and that logarithm is not finite. SciPy's product is 0 there."""
    y = as_array(y).astype(np.result_type(x, y, 1.0))
    return np.where((x == 0) & ((y <= pole) | (y == np.inf)), pole + 1, y)
