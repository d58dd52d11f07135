"""Functions with no gradient. On tensors they give plain results."""

from typing import Any

import numpy as np

from minigrad.engine.arraylike import NUMPY, Array, StandIn
from minigrad.engine.tensor import Op, Tensor, value_of
from minigrad.ops.define import Function, builtin
from minigrad.tree import tree_map


def _of_values(function: Function) -> Function:
    return lambda *args, **options: function(*_plain(args), **_plain(options))


def _plain(tree: Any) -> Any:
    return tree_map(lambda x: np.asarray(x) if isinstance(x, StandIn) else value_of(x), tree)


def _of_shape(function: Function) -> Function:
    """These need no values, so a stand-in can answer them too."""

    def blank(x: Any) -> Any:
        return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Tensor | StandIn) else x

    return lambda *args, **options: function(*map(blank, args), **options)


for ufunc in (
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
    *(np.logical_and, np.logical_or, np.logical_not, np.bitwise_and, np.bitwise_or, np.invert),
    *(np.isnan, np.isinf, np.isfinite, np.sign),
):
    builtin(ufunc, kind="elementwise")

OF_VALUES: list[Any] = [np.argmax, np.argmin, np.argsort, np.nonzero, np.count_nonzero, np.any, np.all]
OF_VALUES += [np.allclose, np.isclose, np.array_equal]
OF_SHAPE: list[Any] = [np.zeros_like, np.ones_like, np.empty_like, np.result_type, np.size]
NUMPY.update({f: _of_values(f) for f in OF_VALUES} | {f: _of_shape(f) for f in OF_SHAPE})
NUMPY[np.shape], NUMPY[np.ndim] = (lambda a: a.shape), (lambda a: a.ndim)
NUMPY[np.full_like] = lambda a, *args, **options: np.full_like(np.empty_like(a), *args, **options)

DETACH = Op("detach", lambda x: x, kind="elementwise")


def detach(x: Array) -> Array:
    """x as a constant, whether it is an array, a tensor or a stand-in."""
    return x.detach() if hasattr(x, "detach") else x
