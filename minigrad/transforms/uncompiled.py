"""When `scan` and `jit` run without the compiler, and how they say so."""

import warnings

from minigrad.compiler.graph import NotCompilable
from minigrad.engine.mode import Mode
from minigrad.errors import NotCompiledWarning, users_line


def needs_each_op(now: Mode) -> bool:
    """Whether a watcher, such as that of `detect_anomaly`, has to see the ops one by one."""
    return any(watcher.needs_each_op for watcher in now.watchers)


def warn_once(transform: str, f: object, refusal: NotCompilable, warned: set[str]) -> None:
    """Say why f was not compiled, unless that reason is among those that were given for it before."""
    if refusal.reason in warned:
        return
    name = getattr(f, "__name__", type(f).__name__)
    where = " See {}, line {}.".format(*refusal.line) if refusal.line[0] else ""
    message = f"{transform} runs {name} uncompiled, and so more slowly, because {refusal.reason}.{where}"
    warnings.warn_explicit(message, NotCompiledWarning, *users_line())
    warned.add(refusal.reason)
