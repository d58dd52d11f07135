"""Large arrays, reused. A fresh one costs a page fault every few kilobytes, which can take longer than filling it."""

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from ctypes import c_size_t
from math import prod
from typing import Any

import numpy as np

LINE = 64  # bytes in a cache line, and in the widest vector
SMALL = 1 << 16  # below this many bytes, NumPy's own allocator is quicker
DATA = object.__basicsize__  # the data pointer is the first field of NumPy's array object, this far in
KEPT = 1 << 29  # bytes that the pool may track
COPIERS: dict[Any, Callable[[np.ndarray, np.ndarray], None]] = {}  # by dtype: the compiler adds threaded ones
_pool: defaultdict[int, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=16))  # blocks by size, idle or not

# NumPy's own temporaries are beyond the pool's reach. But glibc keeps freed memory up to twice the largest block that
# it has seen freed, so show it one. The block is never touched, and this does nothing on other systems.
np.empty(31 << 20, np.uint8)


def address(array: np.ndarray) -> int:
    """`array.ctypes.data`, ten times as quick."""
    return c_size_t.from_address(id(array) + DATA).value


def _holders(blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, int]]:
    """Each block with its reference count. Every array that lies in a block, and every view of one, refers to it."""
    for block in tuple(blocks):  # two threads that look at once both hold it, so neither takes it for idle
        yield block, sys.getrefcount(block)


_PROBE = [np.empty(0)]
_IDLE = next(holders for _, holders in _holders(_PROBE))


def _idle(size: int) -> np.ndarray | None:
    return next((block for block, holders in _holders(_pool[size]) if holders == _IDLE), None)


def _find_or_make(size: int) -> np.ndarray:
    """A somewhat larger idle block, or a new one that takes the place of those a little smaller."""
    known = sorted(_pool)
    for other in known:
        if size < other <= 1.5 * size and (block := _idle(other)) is not None:
            return block
    for other in known:
        if size / 1.5 <= other < size and _idle(other) is not None:
            _pool.pop(other, None)
    if size + sum(other * len(_pool[other]) for other in known) > KEPT:
        _pool.clear()
    _pool[size].append(block := np.empty(size, np.uint8))
    return block


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """`np.empty`, from memory that has been used before if the array is large."""
    size = prod(shape) * dtype.itemsize
    if not SMALL <= size <= KEPT // 2:
        return np.empty(shape, dtype)
    size += LINE
    size += -size % (1 << size.bit_length() - 4)  # eight sizes to an octave
    block = _idle(size)
    if block is None:
        block = _find_or_make(size)
    return np.ndarray(shape, dtype, block, -address(block) % LINE)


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
    copy_into(out, array)
    return out


def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """`target[...] = source`, on several threads if the arrays allow it and the compiler has started some."""
    alike = source.nbytes >= SMALL and source.shape == target.shape and source.dtype == target.dtype
    direct = alike and source.flags.c_contiguous and target.flags.carray and not np.may_share_memory(source, target)
    COPIERS.get(source.dtype if direct else None, np.copyto)(target, source)
