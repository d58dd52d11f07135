"""Keeps a learner's script from creating, changing or removing any file while it is being checked.

Python announces each call that touches a file or starts a program as an audit event, and a hook may refuse it. This
guards against accidents, such as an `np.save` below a training loop. It is no defence against hostile code.
Compiled code can write with no event, which is why a file is also run in the folder of `throwaway.py`.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from multiprocessing.process import BaseProcess
from pathlib import Path
from threading import Thread
from typing import IO, Any
from unittest.mock import patch

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
REFUSED = {
    "change files": "os.remove os.rename os.mkdir os.rmdir os.link os.symlink os.truncate os.chmod os.chown os.chflags "
    "os.utime os.setxattr os.removexattr shutil.copyfile shutil.move shutil.rmtree _winapi.CopyFile2",
    # Another program or thread would be out of the hook's sight, or outlive it.
    "start programs or threads": "os.system os.exec os.fork os.forkpty os.spawn os.posix_spawn os.startfile "
    "subprocess.Popen _winapi.CreateProcess _thread.start_new_thread _thread.start_joinable_thread",
    "use the network": "socket.connect socket.getaddrinfo socket.bind",
}
ACTIONS = {event: action for action, events in REFUSED.items() for event in events.split()}
# Packages with compiled code, whose usual ways to save a file go through Python.
AUDITED = {"numpy", "scipy", "pandas", "sklearn", "numba", "PIL", "yaml"}
# What `shelve` and pandas's `to_hdf` would load by themselves to save a file with no event.
UNAUDITED_STORES = {"_dbm", "_gdbm", "tables"}

_guarding = ContextVar("guarding", default=False)


class Refused(PermissionError):
    """The guard stopped a call."""


@contextmanager
def read_only() -> Iterator[None]:
    """Within the block, a call in this thread that would change a file raises PermissionError."""
    _install_hook()
    token = _guarding.set(True)
    try:
        with _refusing_start(Thread), _refusing_start(BaseProcess):
            yield
    finally:
        _guarding.reset(token)


@contextmanager
def unguarded() -> Iterator[None]:
    """Lifts `read_only` within the block, for the checker's own files."""
    token = _guarding.set(False)
    try:
        yield
    finally:
        _guarding.reset(token)


def open_without_writing(file: Any, mode: str = "r", *args: Any, **options: Any) -> IO[Any]:
    """`open`, with all that is written thrown away, so that code which keeps a log can still run."""
    return open(os.devnull if set(mode) & set("wax") else file, mode.replace("x", "w"), *args, **options)


def can_write_unseen(package: ModuleSpec) -> bool:
    """Whether an installed package has compiled code that could save a file with no audit event, as torch does."""
    if package.name in AUDITED:
        return False
    files = (path for folder in package.submodule_search_locations or () for path in Path(folder).rglob("*"))
    return package.name == "keras" or any(path.name.endswith(tuple(EXTENSION_SUFFIXES)) for path in files)


def _refusing_start(kind: type[Thread | BaseProcess]) -> AbstractContextManager[object]:
    """Not every Python raises an event of its own for each way to start one of these."""
    start: Callable[[Any], None] = kind.start

    def announced_start(self: object) -> None:
        _audit("os.spawn", ())
        start(self)

    return patch.object(kind, "start", announced_start)


@cache
def _install_hook() -> None:
    sys.addaudithook(_audit)  # a hook cannot be removed, so it is idle outside `read_only`


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if not _guarding.get():
        return
    if event == "import" and (package := args[0].partition(".")[0]) in UNAUDITED_STORES:
        raise ImportError(f"{package} is not loaded, because it could change files unseen")
    if event == "open":
        path, _, flags = args
        action = "change files" if flags & WRITING and not isinstance(path, int) and path != os.devnull else None
    elif event == "sqlite3.connect":
        action = None if args[0] == ":memory:" else "change files"
    else:
        action = ACTIONS.get(event)
    if action:
        raise Refused(f"a script may not {action} while it is checked")
