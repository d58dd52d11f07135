"""The worker threads. They share out a kernel's tasks in native code; see `kernels/sharing.py`."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue

import numpy as np

from minigrad.errors import InputError
from minigrad.runtime import job_layout
from minigrad.runtime.cache import library

Kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)  # calling one releases the GIL

_count = 0
_board = np.zeros(job_layout.BOARD_SIZE, np.int64)
_doorbells: list[SimpleQueue[None]] = []


def get_threads() -> int:
    """How many threads compiled code uses: `set_threads`, else MINIGRAD_THREADS, else the CPUs open to this process.

    >>> mg.get_threads() >= 1
    True
    """
    if not _count:
        from loky import cpu_count  # it heeds the process's affinity, and a container's quota

        setting = os.environ.get("MINIGRAD_THREADS") or str(cpu_count())
        if not setting.strip().isdecimal() or not int(setting):
            raise InputError(f"MINIGRAD_THREADS must be a whole number of at least 1, got {setting!r}")
        set_threads(int(setting))
    return _count


def set_threads(count: int) -> None:
    """From now on, run compiled code on `count` threads, the caller's included. NumPy's own are not affected.

    >>> before = mg.get_threads()
    >>> mg.set_threads(1)  # as in each process of a pool
    >>> mg.set_threads(before)
    """
    global _count
    if not isinstance(count, (int, np.integer)) or count < 1:
        raise ValueError(f"the thread count must be a whole number of at least 1, got {count!r}")
    _count = int(count)


def board() -> int:
    """The address of the board, on which kernels post tasks for the workers."""
    if not _board[job_layout.NAP]:
        if sys.platform == "win32":
            give_way, nap, nap_time = ctypes.windll.kernel32.SwitchToThread, ctypes.windll.kernel32.Sleep, 0
        else:
            give_way, nap, nap_time = ctypes.CDLL(None).sched_yield, ctypes.CDLL(None).usleep, 20
        _board[job_layout.NAP_TIME] = nap_time
        _board[job_layout.YIELD] = ctypes.cast(give_way, ctypes.c_void_p).value or 0
        _board[job_layout.NAP] = ctypes.cast(nap, ctypes.c_void_p).value or 0
    return _board.ctypes.data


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


def _work(doorbell: SimpleQueue[None], board: np.ndarray, serve: Callable[[int, int], None]) -> None:
    while True:
        doorbell.get()
        serve(board.ctypes.data, 0)


def _forget_workers() -> None:
    """A forked child has none of its parent's threads."""
    _doorbells.clear()
    _board[job_layout.TAKEN :] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
