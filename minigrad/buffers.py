"""Memory for large arrays, used again once its owner is gone.

The system hands out fresh memory one page at a time, which can take longer than filling it. So a large array borrows a
block from here. NumPy keeps the `Lease` alive for as long as the array or any view of it lives, and only when the lease
itself is destroyed does the block come back.
"""

from collections import deque
from math import prod
from typing import NamedTuple

import numpy as np

LINE = 64  # bytes in a cache line, and in the widest vector
SMALL = 1 << 16  # below this many bytes, NumPy's own allocator is quicker
KEPT = 1 << 29  # the most bytes that may lie idle


class Block(NamedTuple):
    memory: np.ndarray
    address: int  # of its first whole cache line
    size: int


# By size. Taking from a deque is atomic, so two threads never get the same block.
_idle: dict[int, deque[Block]] = {}


class Lease:
    """The owner of a block, for as long as an array lies in it."""

    __slots__ = ("__array_interface__", "_block", "_home")

    def __init__(self, block: Block, home: deque[Block], shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._block, self._home = block, home
        self.__array_interface__ = {"data": (block.address, False), "shape": shape, "typestr": dtype.str, "version": 3}

    def __del__(self) -> None:
        self._home.append(self._block)


def round_up(n: int, unit: int) -> int:
    return -(-n // unit) * unit


def _new_block(size: int) -> Block:
    if size + sum(other * len(blocks) for other, blocks in list(_idle.items())) > KEPT:
        _idle.clear()  # blocks that are lent out now go back to deques that nobody holds, and are freed
    memory = np.empty(size + LINE, np.uint8)
    return Block(memory, round_up(memory.ctypes.data, LINE), size)


def empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`np.empty`, from memory that has been used before if the array is large."""
    size = prod(shape) * dtype.itemsize
    if not SMALL <= size <= KEPT // 2:
        return np.empty(shape, dtype)
    size = round_up(size, 1 << size.bit_length() - 3)  # four sizes to each doubling, so that near sizes share blocks
    try:
        block = _idle[size].pop()
    except (KeyError, IndexError):
        block = _new_block(size)
    return np.asarray(Lease(block, _idle.setdefault(size, deque()), shape, dtype))


def zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    array = empty(shape, dtype)
    array.fill(0)
    return array


def copy(array: np.ndarray) -> np.ndarray:
    """`np.array(array)`, in such memory."""
    if array.nbytes < SMALL or array.dtype.kind not in "fiub":
        return np.array(array)
    if array.flags.fnc:  # a transposed matrix stays transposed, since reordering it is slow
        return copy(array.T).T
    result = empty(array.shape, array.dtype)
    np.copyto(result, array)
    return result
