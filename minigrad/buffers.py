"""Large arrays, reused. A fresh one costs a page fault every few kilobytes, which can take longer than filling it."""

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from ctypes import c_size_t
from functools import lru_cache, partial
from math import prod
from typing import Any

import numpy as np

LINE = 64  # bytes in a cache line, and in the widest vector
SMALL = 1 << 16  # below this many bytes, NumPy's own allocator is quicker
DATA = object.__basicsize__  # the data pointer is the first field of NumPy's array object, this far in
KEPT = 1 << 29  # bytes that the pool may track
COPIERS: dict[Any, Callable[[np.ndarray, np.ndarray], None]] = {}  # by dtype: the compiler adds threaded ones
ADDERS: dict[Any, Callable[[np.ndarray, np.ndarray, np.ndarray], None]] = {}  # likewise, for `add_rows`
_pool: defaultdict[int, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=16))  # blocks by size, idle or not

# NumPy's own temporaries are beyond the pool's reach. But glibc keeps freed memory up to twice the largest block that
# it has seen freed, so show it one. The block is never touched, and this does nothing on other systems.
np.empty(31 << 20, np.uint8)


def round_up(n: int, unit: int) -> int:
    return -(-n // unit) * unit


def address(array: np.ndarray) -> int:
    """`array.ctypes.data`, ten times as quick."""
    return c_size_t.from_address(id(array) + DATA).value


def _held(blocks: Iterable[np.ndarray], times: int) -> np.ndarray | None:
    """A block with this reference count. Every array that lies in a block, and every view of one, refers to it."""
    for block in tuple(blocks):  # two threads that look at once both hold it, so neither takes it for idle
        if sys.getrefcount(block) == times:
            return block
    return None


_IDLE = next(times for times in range(9) if _held([np.empty(0)], times) is not None)


def _find_or_make(size: int) -> np.ndarray:
    """A somewhat larger idle block, or a new one that takes the place of those a little smaller."""
    known = sorted(_pool)
    for other in known:
        if size < other <= 1.5 * size and (block := _held(_pool[other], _IDLE)) is not None:
            return block
    for other in known:
        if size / 1.5 <= other < size and _held(_pool[other], _IDLE) is not None:
            _pool.pop(other, None)
    if size + sum(other * len(_pool[other]) for other in known) > KEPT:
        _pool.clear()
    _pool[size].append(block := np.empty(size, np.uint8))
    return block


def _from_pool(size: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    block = _held(_pool[size], _IDLE)
    if block is None:
        block = _find_or_make(size)
    return np.ndarray(shape, dtype, block, -address(block) % LINE)


@lru_cache(1024)
def maker(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], np.ndarray]:
    """A function that does `empty(shape, dtype)`."""
    size = prod(shape) * dtype.itemsize
    if not SMALL <= size <= KEPT // 2:
        return partial(np.empty, shape, dtype)
    size += LINE
    return partial(_from_pool, round_up(size, 1 << size.bit_length() - 4), shape, dtype)  # eight sizes to an octave


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """`np.empty`, from memory that has been used before if the array is large."""
    return maker(shape, dtype)()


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
    out = maker(array.shape, array.dtype)()
    COPIERS.get(array.dtype if array.flags.c_contiguous else None, np.copyto)(out, array)
    return out


def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """`target[...] = source`, on several threads if the arrays allow it and the compiler has started some."""
    alike = source.nbytes >= SMALL and source.shape == target.shape and source.dtype == target.dtype
    direct = alike and source.flags.c_contiguous and target.flags.carray and not np.may_share_memory(source, target)
    COPIERS.get(source.dtype if direct else None, np.copyto)(target, source)


def add_rows(table: np.ndarray, ids: np.ndarray, rows: np.ndarray) -> None:
    """`np.add.at(table, ids, rows)`, which is quick on one axis only. The table is contiguous, and has the ids."""
    if np.size(rows) >= 1 << 13 and table[0].size >= 8 and table.dtype in ADDERS:
        ADDERS[table.dtype](table, ids, rows)
    else:
        row = np.arange(table[0].size)
        np.add.at(table.ravel(), np.add.outer(ids.astype(np.intp) * len(row), row).ravel(), np.ravel(rows))
