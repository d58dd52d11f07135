"""Keeping the graph's arrays apart from the caller's, so that changing an array later cannot change a gradient."""

import numpy as np

from minigrad import buffers
from minigrad.engine.arraylike import Array, Function, as_array
from minigrad.engine.levels import Box


def snapshot(x: Array) -> Array:
    """An operand as it is now. Numbers cannot change, so they are given back as they are."""
    if type(x) is np.ndarray:
        return buffers.copy(x)
    return x.frozen() if isinstance(x, Box) else x


def own_array(data: Array, kinds: str, dtype: np.dtype | None = None) -> np.ndarray:
    """A copy of `data` as an array, whose dtype must be of one of these kinds, such as "f" for floats."""
    array = buffers.copy(np.asarray(as_array(data), dtype))
    check_kind(array, kinds)
    return array


def check_kind(x: Array, kinds: str) -> None:
    if x.dtype.kind not in kinds:
        raise TypeError(f"expected floating-point data, got {x.dtype}. Write 1.0 for 1, or use .astype(float)")


def read_only(x: Array) -> Array:
    """A view that cannot be written to. The flags of the array itself stay as they are."""
    if isinstance(x, np.ndarray):
        x = x.view()
        x.flags.writeable = False
    return x


def _explaining(method: str) -> Function:
    def write(data: np.ndarray, *args: Array) -> np.ndarray:
        if not data.flags.writeable:
            raise ValueError("a tensor's .data is read-only. Give it a new value with w.assign(w.data - lr * w.grad)")
        return getattr(np.ndarray, method)(data, *args)

    return write


class Data(np.ndarray):
    """What `Tensor.data` gives: an ndarray that, when written to, says what to do instead."""

    __iadd__ = _explaining("__iadd__")
    __isub__ = _explaining("__isub__")
    __imul__ = _explaining("__imul__")
    __setitem__ = _explaining("__setitem__")

    def __array_wrap__(self, array: np.ndarray, context: object = None, return_scalar: bool = False) -> Array:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))
