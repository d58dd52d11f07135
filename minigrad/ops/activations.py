"""The activation functions of neural networks. Each takes an array of any shape, and treats each element on its own."""

import math

import numpy as np

from minigrad.engine.arraylike import Array, Function
from minigrad.ops.define import as_float, dtypes_like, elementwise
from minigrad.ops.elementwise import sigmoid
from minigrad.ops.error_function import erfc

_softplus = elementwise(
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.fabs(x))), lambda g, x: g * sigmoid(x), name="softplus"
)


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), a smooth `relu`, for each element of an array x of any shape. It does not overflow.

    >>> mg.softplus(np.array([-1000.0, 1000.0]))
    array([   0., 1000.])
    """
    return _softplus(as_float(x))


# `silu` and `gelu` are x times a gate that rises from 0 to 1. Beyond FAR on either side the gate is flat in every
# dtype, so wherever x multiplies a 0, FAR can stand in for it. That keeps infinity times 0 from making a NaN.
FAR = 800.0

# `np.maximum`, with a quicker rule: where it raises x, the gradient is 0 already.
_at_least = elementwise(
    lambda x, low: np.maximum(x, low), lambda g: g, None, name="maximum", dtypes=dtypes_like(np.maximum)
)


def _times_gate(gate: Function, slope: Function) -> Function:
    """The function `x * gate(x)`. `slope(x, y)` is the gate's derivative at x, where its value is y."""
    product = elementwise(
        lambda x, y: x * y,
        lambda g, x, y: g * (y + (near := np.minimum(x, FAR)) * slope(near, y)),
        None,  # the first rule has the gate's share too
        name="multiply",
        dtypes=dtypes_like(np.multiply),
    )

    def gated(x: Array) -> Array:
        x = _at_least(as_float(x), -FAR)
        return product(x, gate(x))

    return gated


_silu = _times_gate(sigmoid, lambda x, y: y * (1 - y))
_gelu = _times_gate(lambda x: 0.5 * erfc(x * -math.sqrt(0.5)), lambda x, y: np.exp(-0.5 * x * x) / math.sqrt(math.tau))


def silu(x: Array) -> Array:
    """x * sigmoid(x), which is also called swish, for each element of an array x of any shape.

    >>> mg.silu(np.array([-np.inf, 0.0, 1000.0]))
    array([  -0.,    0., 1000.])
    """
    return _silu(x)


def gelu(x: Array) -> Array:
    """x times the chance that a standard normal variable is below x, for each element of an array x of any shape.

    This is the exact form, not the approximation by tanh.

    >>> mg.gelu(np.array([0.0, 1.0])).round(4)
    array([0.    , 0.8413])
    """
    return _gelu(x)
