"""Large arrays, reused. A fresh one costs a page fault every few kilobytes, which can take longer than filling it."""

from ctypes import c_size_t
from math import prod
from typing import Any

import numpy as np

LINE = 64  # bytes in a cache line, and in the widest vector
SMALL = 1 << 16  # below this many bytes, NumPy's own allocator is quicker
KEPT = 1 << 29  # at most this many bytes lie idle
_idle: dict[int, np.ndarray] = {}  # by id, oldest first. Each use of it is a single step, so threads need no lock.


def address(array: np.ndarray) -> int:
    """`array.ctypes.data`, ten times as quick: the pointer is the first field of NumPy's array object."""
    return c_size_t.from_address(id(array) + object.__basicsize__).value


class _Lease:
    """The base of an array and of all its views. When the last of them goes, the memory is free for reuse."""

    __slots__ = ("__array_interface__", "block")

    def __init__(self, block: np.ndarray, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        start = -(-address(block) // LINE) * LINE
        self.block = block
        self.__array_interface__ = {"data": (start, False), "shape": shape, "typestr": dtype.str, "version": 3}

    def __del__(self, idle: dict[int, np.ndarray] = _idle, kept: int = KEPT) -> None:  # globals may be gone at exit
        idle[id(self.block)] = self.block
        total = 0
        for key, block in reversed(idle.copy().items()):
            total += len(block)
            if total > kept:
                idle.pop(key, None)


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """`np.empty`, from memory that has been used before if the array is large."""
    size = prod(shape) * dtype.itemsize + LINE
    if size < SMALL:
        return np.empty(shape, dtype)
    blocks = _idle.copy().values()
    for block in sorted([b for b in reversed(blocks) if size <= len(b) < size * 1.5], key=len):
        if _idle.pop(id(block), None) is not None:
            return np.asarray(_Lease(block, shape, dtype))
    for block in blocks:  # the new block will serve in place of those a little smaller
        if size / 1.5 < len(block) < size:
            _idle.pop(id(block), None)
    return np.asarray(_Lease(np.empty(size, np.uint8), shape, dtype))


def zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    array = empty(shape, dtype)
    array.fill(0)
    return array


def copy(array: Any) -> np.ndarray:
    """`np.array(array)`, in such memory."""
    if type(array) is not np.ndarray or array.nbytes < SMALL or array.dtype.kind != "f":
        return np.array(array)
    if array.flags.fnc:  # keep a transposed matrix transposed: reordering it is slow
        return copy(array.T).T
    out = empty(array.shape, array.dtype)
    out[...] = array
    return out
