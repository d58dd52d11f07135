"""Runs a learner's code without letting it disturb the caller, and says where it failed."""

import linecache
import os
import re
import sys
import sysconfig
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from contextvars import ContextVar
from pathlib import Path
from types import CodeType, TracebackType
from typing import IO
from unittest.mock import patch

import numpy as np

from minigrad.testing.learners.file_guard import read_only
from minigrad.testing.learners.stand_ins import NUMPY_1

LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(np.__file__).parents[1]), str(Path(__file__).parents[1]), "<frozen")

_deadline = ContextVar("deadline", default=float("inf"))


class TooSlow(BaseException):
    """Stops a loop. It is no Exception, so that the loop's own `except Exception` lets it through."""


class Unwritten(Exception):
    """A function is missing, or is still a stub."""


class Crash(Exception):
    """The learner's code raised `error`. The message shows the line of theirs that was running."""

    def __init__(self, error: BaseException) -> None:
        self.error = error
        theirs = [entry for entry in entries(error.__traceback__) if is_theirs(entry.tb_frame.f_code)]
        self.where = theirs[-1] if theirs else None  # the innermost call of theirs
        self.first_number = theirs[0].tb_lineno if theirs else 0  # the line of the outermost one
        code = self.where.tb_frame.f_code if self.where else None
        self.lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 : self.number] if code else []

    @property
    def number(self) -> int:
        """The line that failed."""
        return self.where.tb_lineno if self.where else 0

    @property
    def is_placeholder(self) -> bool:
        """Whether the code failed on a blank that an exercise leaves to be filled in, such as `gradients = None`."""
        if "NoneType" not in str(self.error) or not self.lines:
            return isinstance(self.error, NotImplementedError)
        blanks = re.findall(r"^\s*(\w+)\s*=\s*None\b", "".join(self.lines), re.MULTILINE)
        variables = self.where.tb_frame.f_locals if self.where else {}
        read = [name for name in re.findall(r"\w+", self.lines[-1]) if name in blanks and variables.get(name) is None]
        return bool(read or re.search(r"(=|range\()\s*None\b", self.lines[-1]))

    def __str__(self) -> str:
        if isinstance(self.error, TooSlow):
            what = "this loop was still running, and was stopped"
        else:
            what = f"{type(self.error).__name__}: {self.error}".strip().removesuffix(":")
        if self.where:
            file, line = Path(source_name(self.where.tb_frame.f_code)).name, "".join(self.lines[-1:]).strip()
            what = f"{file}, line {self.number}: {what}\n    {line}"
        return what.rstrip()


def entries(traceback: TracebackType | None) -> Iterator[TracebackType]:
    """The calls in a traceback, from the outermost inwards."""
    while traceback:
        yield traceback
        traceback = traceback.tb_next


def is_theirs(code: CodeType) -> bool:
    """Whether this code is the learner's, and not a library's or the checker's."""
    is_compiled = code.co_filename.endswith(".pyx")  # NumPy's own, which has no full path
    return not code.co_filename.startswith(LIBRARIES) and not is_compiled


def cells_run() -> list[str]:
    """The cells that this process has run, by the n of their `In [n]`, if it is a notebook's."""
    cells = getattr(sys.modules["__main__"], "In", None)
    return cells if isinstance(cells, list) else []


def source_name(code: CodeType) -> str:
    """The code's file, or its cell in a running notebook, to which Jupyter gives a file name of mere digits."""
    text = "".join(linecache.getlines(code.co_filename)).strip()
    numbers = [number for number, cell in enumerate(cells_run()) if text and cell.strip() == text]
    return f"cell In [{numbers[-1]}]" if numbers else code.co_filename


def tick() -> None:
    """Called at the top of every loop in a loaded file."""
    if time.monotonic() > _deadline.get():
        raise TooSlow


@contextmanager
def guarded(seconds: float = 5) -> Iterator[None]:
    """Turns whatever the block raises, `sys.exit` included, into a Crash, and stops its loops after `seconds`."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise Crash(error) from error
    finally:
        _deadline.reset(token)


@contextmanager
def isolated() -> Iterator[None]:
    """Runs the block with no terminal, windows or writing.

    Afterwards the global settings that scripts like to change are as they were.
    """
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        _disconnect_terminal(stack)
        stack.enter_context(patch.object(sys, "path", list(sys.path)))
        stack.enter_context(patch.dict(os.environ, MPLBACKEND="agg"))
        stack.enter_context(np.errstate(all="ignore"))
        stack.enter_context(np.printoptions())
        for name in NUMPY_1.keys() - vars(np).keys():
            setattr(np, name, NUMPY_1[name])
            stack.callback(delattr, np, name)
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(read_only())
        yield


def _close(stream: IO[str]) -> None:
    with suppress(ValueError):  # scripts detach sys.stdout, to change its encoding
        stream.close()


def _disconnect_terminal(stack: ExitStack) -> None:
    def null(mode: str) -> IO[str]:
        stream = open(os.devnull, mode, encoding="utf-8", errors="replace")  # noqa: SIM115
        stack.callback(_close, stream)
        return stream

    def flush() -> None:
        for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
            stream.flush()

    flush()
    for descriptor, mode in enumerate("rww"):  # for child processes and C code
        saved = os.dup(descriptor)
        stack.callback(os.close, saved)
        stack.callback(os.dup2, saved, descriptor)
        os.dup2(null(mode).fileno(), descriptor)
    stack.callback(flush)
    stack.enter_context(patch.object(sys, "stdin", null("r")))
    stack.enter_context(redirect_stdout(null("w")))
    stack.enter_context(redirect_stderr(null("w")))
