"""Runs a learner's code without letting it disturb the caller, and says where it failed."""

import os
import sys
import sysconfig
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO
from unittest.mock import patch

import numpy as np

from minigrad.testing.learners.file_guard import read_only

LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(np.__file__).parents[1]), str(Path(__file__).parent), "<frozen")

_deadline = ContextVar("deadline", default=float("inf"))


class TooSlow(BaseException):
    """Stops a loop. It is no Exception, so that the loop's own `except Exception` lets it through."""


class Crash(Exception):
    """The learner's code raised `error`. The message shows the line of theirs that was running."""

    def __init__(self, error: BaseException) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith(LIBRARIES)]
        self.error = error
        self.line = (theirs[-1].line or "") if theirs else ""
        if isinstance(error, TooSlow):
            what = "this loop was still running, and was stopped"
        else:
            what = f"{type(error).__name__}: {error}".strip().removesuffix(":")
        if theirs:
            what = f"{Path(theirs[-1].filename).name}, line {theirs[-1].lineno}: {what}\n    {self.line}"
        super().__init__(what.rstrip())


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
def isolated(path: Path | None) -> Iterator[None]:
    """Runs the block as `python path` in that file's folder would, but with no terminal, windows or writing.

    Afterwards the global settings that scripts like to change are as they were.
    """
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        _disconnect_terminal(stack)
        if path:
            stack.enter_context(chdir(path.parent))
            stack.enter_context(patch.object(sys, "argv", [path.name]))
        stack.enter_context(patch.object(sys, "path", list(sys.path)))
        stack.enter_context(patch.dict(os.environ, MPLBACKEND="agg"))
        stack.enter_context(np.errstate(all="ignore"))
        stack.enter_context(np.printoptions())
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
