"""The public softmax functions. Along the last axis of a large array, their definitions in `ops` are compiled."""

from typing import Any

from minigrad.engine.arraylike import Array
from minigrad.nn.compiling import pure
from minigrad.nn.layers import worth_a_kernel
from minigrad.nn.purity import TRUSTED
from minigrad.nn.scan import scan
from minigrad.ops import reductions
from minigrad.ops.define import Function, as_array


@pure
def _of_rows(state: Any, x: Array, f: Function) -> tuple[Any, Array]:
    return state, f(x, -1)


def _along(f: Function, x: Array, axis: Any) -> Array:
    x = as_array(x)
    if axis not in (-1, x.ndim - 1) or not worth_a_kernel(x.size * 8, x) or not 8 <= x.shape[-1] <= 2**14:
        return f(x, axis)
    return scan(_of_rows, (), x.reshape(-1, 1, x.shape[-1]), f)[1].reshape(x.shape)


def softmax(x: Array, axis: Any = -1) -> Array:
    """exp(x), scaled to sum to 1 along `axis`, without overflow. The shape is x's."""
    return _along(reductions.softmax, x, axis)


def log_softmax(x: Array, axis: Any = -1) -> Array:
    """log(softmax(x)), accurate for very unlikely entries too. The shape is x's."""
    return _along(reductions.log_softmax, x, axis)


TRUSTED.extend([softmax, log_softmax])
