"""When `scan` and `jit` run without the compiler, and how they say so."""

import warnings
from inspect import currentframe
from traceback import walk_stack
from types import CodeType

from minigrad.compiler.graph import NotCompilable
from minigrad.engine.mode import Mode
from minigrad.errors import PACKAGE, NotCompiledWarning, users_line
from minigrad.transforms.reach import codes_of


def needs_each_op(now: Mode) -> bool:
    """Whether a watcher, such as that of `detect_anomaly`, has to see the ops one by one."""
    return any(watcher.needs_each_op for watcher in now.watchers)


def warn(transform: str, f: object, refusal: NotCompilable) -> None:
    """Say why f was not compiled. Python shows the warning once for each line of the user's that leads to it."""
    where = " See {}, line {}.".format(*refusal.line) if refusal.line[0] else ""
    message = f"{transform} runs {_name_of(f)} uncompiled, and so more slowly, because {refusal.reason}.{where}"
    file, _ = users_line()
    frames = enumerate(walk_stack(currentframe()), 1)
    level = next(level for level, (frame, _) in frames if frame.f_code.co_filename == file)
    warnings.warn(message, NotCompiledWarning, stacklevel=level)


def _name_of(f: object) -> str:
    """The user's name for f. What `grad` and its like give has that of the function that they were given."""
    if not hasattr(f, "__code__") or f.__code__.co_filename.startswith(PACKAGE):
        for code in codes_of(f):
            if isinstance(code, CodeType) and not code.co_filename.startswith(PACKAGE):
                return code.co_name
    return getattr(f, "__name__", type(f).__name__)
