"""When `scan` and `jit` run without the compiler, and how they say so."""

import warnings
from inspect import currentframe
from traceback import walk_stack
from types import CodeType

from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.engine.mode import Mode
from minigrad.errors import PACKAGE, NotCompiledWarning, users_line
from minigrad.transforms.reach import codes_of


def needs_each_op(now: Mode) -> bool:
    """Whether a watcher, such as that of `detect_anomaly`, has to see the ops one by one."""
    return any(watcher.needs_each_op for watcher in now.watchers)


def warn(transform: str, f: object, refusal: NotCompilable) -> None:
    """Say why f was not compiled. Python shows the warning once for each line of the user's that leads to it."""
    name, line = getattr(f, "__name__", type(f).__name__), refusal.line
    if code := _users_code(f):
        name, line = code.co_name, line if line[0] else (code.co_filename, code.co_firstlineno)
    where = " See {}, line {}.".format(*line) if line[0] else ""
    message = f"{transform} runs {name} uncompiled, and so more slowly, because {refusal.reason}.{where}"
    file, _ = users_line()
    frames = enumerate(walk_stack(currentframe()), 1)
    level = next(level for level, (frame, _) in frames if frame.f_code.co_filename == file)
    warnings.warn(message, NotCompiledWarning, stacklevel=level)


def _users_code(f: object) -> CodeType | None:
    """That of f, or of the function that it wraps, as what `grad` gives does."""
    codes = (code for code in codes_of(f) if isinstance(code, CodeType))
    return next((code for code in codes if not code.co_filename.startswith(PACKAGE)), None)
