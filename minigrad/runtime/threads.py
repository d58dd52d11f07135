"""The worker threads. They share out a kernel's tasks in native code; see `kernels/sharing.py`."""

import ctypes
import os
import sys
import threading
from queue import SimpleQueue
from typing import Any

import numpy as np

from minigrad.errors import InputError
from minigrad.runtime import fields
from minigrad.runtime.cache import library

Kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)  # calling one releases the GIL
WORTH_A_THREAD = 1 << 21  # floating-point operations, or their equal in time: some 10 µs

_count = 0
_board = np.zeros(fields.BOARD_SIZE, np.int64)
_doorbells: list[SimpleQueue[None]] = []


def get_threads() -> int:
    """How many threads compiled code uses: `set_threads`, else MINIGRAD_THREADS, else the CPUs open to this process."""
    if not _count:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        setting = os.environ.get("MINIGRAD_THREADS") or str(usable)
        if not setting.strip().isdecimal() or not int(setting):
            raise InputError(f"MINIGRAD_THREADS must be a whole number of at least 1, got {setting!r}")
        set_threads(int(setting))
    return _count


def set_threads(count: int) -> None:
    """Use this many threads, the caller's included, from now on."""
    global _count
    if not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"the thread count must be a whole number of at least 1, got {count!r}")
    _count = int(count)


def parts(work: float, threads: int) -> int:
    """How many of the threads this much work can keep busy."""
    return max(1, min(threads, int(work // WORTH_A_THREAD)))


def board() -> int:
    """The address of the board, on which kernels post tasks for the workers."""
    if not _board[fields.SHARE]:
        if sys.platform == "win32":
            calls, _board[fields.NAP_TIME] = (ctypes.windll.kernel32.SwitchToThread, ctypes.windll.kernel32.Sleep), 0
        else:
            calls, _board[fields.NAP_TIME] = (ctypes.CDLL(None).sched_yield, ctypes.CDLL(None).usleep), 20
        _board[fields.YIELD], _board[fields.NAP] = (ctypes.cast(call, ctypes.c_void_p).value or 0 for call in calls)
        _board[fields.SHARE] = library("sharing", "share")
    return address(_board)


def has_workers() -> bool:
    return bool(_doorbells)


def wake(count: int) -> None:
    """Have `count` workers watch the board for a while."""
    while len(_doorbells) < count:
        board()  # a worker needs it filled in
        serve = Kernel(library("sharing", "serve"))
        _doorbells.append(SimpleQueue())
        threading.Thread(target=_work, args=(_doorbells[-1], _board, serve), name="minigrad", daemon=True).start()
    for doorbell in _doorbells[:count]:
        if doorbell.empty():
            doorbell.put(None)


def _work(doorbell: SimpleQueue[None], board: np.ndarray, serve: Any) -> None:
    while True:
        doorbell.get()
        serve(address(board), 0)


def _forget_workers() -> None:
    """A forked child has none of its parent's threads."""
    _doorbells.clear()
    _board[fields.TAKEN :] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
