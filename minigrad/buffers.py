"""Memory for large arrays, used again once its owner is gone.

The system hands out fresh memory one page at a time, which can take longer than filling it. So a large array borrows a
block from here. NumPy keeps the `Lease` alive for as long as the array or any view of it lives, and only when the lease
itself is destroyed does the block come back.
"""

from collections import deque
from functools import lru_cache
from itertools import count
from math import prod
from typing import NamedTuple

import numpy as np

LINE = 64  # bytes in a cache line, and in the widest vector
PAGE = 4096
SMALL = 1 << 16  # below this many bytes, NumPy's own allocator is quicker
KEPT = 1 << 29  # the most bytes that may lie idle


class Block(NamedTuple):
    memory: np.ndarray
    address: int  # where the part that is used begins: at the start of a cache line


# By size. Taking from a deque is atomic, so two threads never get the same block.
_idle: dict[int, deque[Block]] = {}
_made = count()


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


@lru_cache(1024)
def _block_size(size: int) -> int:
    """There are four sizes to each doubling, so near sizes share blocks."""
    return round_up(size, 1 << max(6, size.bit_length() - 3))


def borrow(size: int) -> tuple[Block, deque[Block]]:
    """A block of at least this many bytes, and the deque to append it to when nothing uses it any more."""
    size = _block_size(size)
    try:
        home = _idle[size]
        return home.pop(), home
    except (KeyError, IndexError):
        pass
    if size + sum(other * len(blocks) for other, blocks in list(_idle.items())) > KEPT:
        release()
    memory = np.empty(size + PAGE, np.uint8)
    # Blocks that all began a page would crowd the same sets of a cache.
    stagger = next(_made) * 5 * LINE % (PAGE - LINE)
    block = Block(memory, round_up(memory.ctypes.data + stagger, LINE))
    return block, _idle.setdefault(size, deque()) if size <= KEPT // 2 else deque()


def release() -> None:
    """Free the idle blocks. Those that are lent out now go back to deques that nobody holds, and are freed then."""
    _idle.clear()


def empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`np.empty`, from memory that has been used before if the array is large."""
    size = prod(shape) * dtype.itemsize
    return np.empty(shape, dtype) if size < SMALL else np.asarray(Lease(*borrow(size), shape, dtype))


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
