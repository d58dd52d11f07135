"""The softmax functions of `minigrad.ops`, compiled for large arrays."""

import operator

from minigrad.engine.arraylike import Array, Axis
from minigrad.nn.compiling import jit_if_large, size_of_first
from minigrad.ops import reductions
from minigrad.ops.define import as_float
from minigrad.tree import tree_map

_softmax = jit_if_large(size_of_first)(reductions.softmax)
_log_softmax = jit_if_large(size_of_first)(reductions.log_softmax)


def softmax(x: Array, axis: Axis = -1) -> Array:
    """exp(x), scaled to sum to 1 along `axis`, without overflow. The shape is x's.

    `axis` is one axis, a tuple of them, or None for all. An entry of -inf gets 0, unless all are -inf.

    >>> mg.softmax(np.log([1.0, 3.0]))
    array([0.25, 0.75])
    """
    return _softmax(as_float(x), _as_setting(axis))


def log_softmax(x: Array, axis: Axis = -1) -> Array:
    """log(softmax(x, axis)), accurate for very unlikely entries too. The shape is x's.

    >>> mg.log_softmax(np.array([0.0, -1000.0]))
    array([    0., -1000.])
    """
    return _log_softmax(as_float(x), _as_setting(axis))


def _as_setting(axis: Axis) -> Axis:
    """With Python's integers for NumPy's, which `jit` would take for run-time values."""
    return axis if type(axis) is int else tree_map(operator.index, axis)
