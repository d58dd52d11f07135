"""When a transform runs without the compiler, and how it says so."""

import warnings
from collections.abc import Sequence
from functools import partial
from inspect import currentframe
from traceback import walk_stack
from types import CodeType, FunctionType, MethodType

import numpy as np

from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.compiler.graphs.lines import NO_LINE, Line, citing
from minigrad.engine.mode import Mode
from minigrad.errors import PACKAGE, NotCompiledWarning, users_line
from minigrad.transforms.trust.kinds import wrapped_by
from minigrad.transforms.wrapper import Wrapper

# Compiled code raises an error for the call as a whole. The function may handle it, so it then runs uncompiled.
FAILURES = (NotCompilable, IndexError, np.linalg.LinAlgError)


def as_refusal(error: BaseException) -> NotCompilable:
    """With no traceback, which would hold the arguments."""
    if isinstance(error, NotCompilable):
        return NotCompilable(error.reason, error.line)
    return NotCompilable(f"compiled code met what only Python can handle: {error}".rstrip("."))


def runs_plainly(now: Mode) -> bool:
    """Whether compiling is turned off, as it is when `detect_anomaly` has to see the ops one by one."""
    return not now.compiles or any(watcher.needs_each_op for watcher in now.watchers)


def warn(transform: str, f: object, refusal: NotCompilable) -> None:
    """Say why f was not compiled."""
    message = f"{transform} runs {name_of(f)} uncompiled, and so more slowly, because {refusal.reason}"
    warn_at(message, f, refusal.line)


def warn_at(message: str, f: object, line: Line = NO_LINE) -> None:
    """Python shows the warning once for each line of the user's that leads to it."""
    if not line[0] and (code := users_code(f)):
        line = code.co_filename, code.co_firstlineno
    file, _ = users_line()
    frames = enumerate(walk_stack(currentframe()), 1)
    level = next(level for level, (frame, _) in frames if frame.f_code.co_filename == file)
    warnings.warn(citing(message, line), NotCompiledWarning, stacklevel=level)


def name_of(f: object) -> str:
    return code.co_name if (code := users_code(f)) else getattr(f, "__name__", type(f).__name__)


def users_code(f: object) -> CodeType | None:
    """That of f, or of the function that it wraps, as what `grad` gives does."""
    while f is not None and not (isinstance(f, FunctionType) and not f.__code__.co_filename.startswith(PACKAGE)):
        f = wrapped_by(f)
    return f.__code__ if f else None


def parameters_of(f: object, count: int) -> Sequence[str]:
    """What f calls its first so many positional arguments."""
    names, is_bound = (), False
    while f is not None and not names and not isinstance(f, partial):  # a partial has taken some of them
        if isinstance(f, FunctionType) and not f.__code__.co_filename.startswith(PACKAGE):
            names = f.__code__.co_varnames[is_bound : f.__code__.co_argcount]  # type: ignore[assignment]
        is_bound |= isinstance(f, MethodType) or not isinstance(f, (FunctionType, Wrapper))
        f = wrapped_by(f)
    return [*names, *[f"argument {k}" for k in range(len(names), count)]][:count]
