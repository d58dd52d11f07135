"""The activation functions of neural networks. Each takes an array of any shape, and treats each element on its own."""

import math

import numpy as np

from minigrad.engine.arraylike import Array, as_operand
from minigrad.ops.define import as_float, elementwise
from minigrad.ops.elementwise import sigmoid
from minigrad.ops.error_function import erfc

_softplus = elementwise(
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.fabs(x))), lambda g, x: g * sigmoid(x), name="softplus"
)


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), a smooth `relu`, without overflow.

    >>> mg.softplus(np.array([-1000.0, 1000.0]))
    array([   0., 1000.])
    """
    return _softplus(as_float(x))


def silu(x: Array) -> Array:
    """x * sigmoid(x), which is also called swish.

    >>> mg.silu(np.array([0.0, 1000.0]))
    array([   0., 1000.])
    """
    x = as_operand(x)
    return x * sigmoid(x)


def gelu(x: Array) -> Array:
    """x times the chance that a standard normal variable is below x. This is the exact form, not the one with tanh.

    >>> mg.gelu(np.array([0.0, 1.0])).round(4)
    array([0.    , 0.8413])
    """
    x = as_operand(x)
    return 0.5 * x * erfc(x * -math.sqrt(0.5))
