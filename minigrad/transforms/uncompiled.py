"""When `scan` and `jit` run without the compiler, and how they say so."""

import warnings
from inspect import currentframe
from traceback import walk_stack

from minigrad.compiler.graph import NotCompilable
from minigrad.engine.mode import Mode
from minigrad.errors import NotCompiledWarning, users_line


def needs_each_op(now: Mode) -> bool:
    """Whether a watcher, such as that of `detect_anomaly`, has to see the ops one by one."""
    return any(watcher.needs_each_op for watcher in now.watchers)


def warn(transform: str, f: object, refusal: NotCompilable) -> None:
    """Say why f was not compiled. Python shows the warning once for each line of the user's that leads to it."""
    name = getattr(f, "__name__", type(f).__name__)
    where = " See {}, line {}.".format(*refusal.line) if refusal.line[0] else ""
    message = f"{transform} runs {name} uncompiled, and so more slowly, because {refusal.reason}.{where}"
    file, _ = users_line()
    frames = enumerate(walk_stack(currentframe()), 1)
    level = next(level for level, (frame, _) in frames if frame.f_code.co_filename == file)
    warnings.warn(message, NotCompiledWarning, stacklevel=level)
