"""Keeping the graph's arrays apart from the caller's."""

from typing import Any

import numpy as np

from minigrad.buffers import copy
from minigrad.tree import NESTS, tree_map

WHOLE = {int, type(None), np.intp}


class Part(tuple[Any, ...]):
    """An index known to be basic. If it is one of those that cut up an axis, `siblings` has them all, last first."""

    siblings: tuple["Part", ...] = ()


def is_basic(index: Any) -> bool:
    """Whether this is only integers, slices of them, None and `...`: it cannot change, or name anything twice."""
    for part in index if type(index) is tuple else (index,):
        if type(part) is slice:
            if type(part.start) not in WHOLE or type(part.stop) not in WHOLE or type(part.step) not in WHOLE:
                return False
        elif type(part) not in WHOLE and part is not ...:
            return False
    return True


def snapshot(value: Any) -> Any:
    """A copy that later changes to `value` cannot reach."""
    if type(value) is np.ndarray and value.dtype.kind != "c":
        return copy(value)
    if isinstance(value, NESTS):
        return tree_map(snapshot, value)
    if isinstance(value, slice):
        return slice(*snapshot((value.start, value.stop, value.step)))
    if not isinstance(value, (complex, np.complexfloating)) and (
        isinstance(value, (np.generic, type)) or not hasattr(value, "__array__")
    ):
        return value
    if np.asarray(value).dtype.kind == "c" or isinstance(value, np.ma.MaskedArray):
        raise TypeError("minigrad does not support complex numbers or masked arrays. Use plain real arrays")
    return np.array(value)


def read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _guarded(name: str) -> Any:
    def write(data: np.ndarray, *args: Any) -> Any:
        if not data.flags.writeable:
            raise ValueError("a tensor's .data is read-only. Give it a new value with w.assign(w.data - lr * w.grad)")
        return getattr(np.ndarray, name)(data, *args)

    return write


class Data(np.ndarray):
    """What `Tensor.data` gives: an ndarray that, when written to, says what to do instead."""

    __iadd__, __isub__, __imul__, __setitem__ = map(_guarded, ("__iadd__", "__isub__", "__imul__", "__setitem__"))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))
