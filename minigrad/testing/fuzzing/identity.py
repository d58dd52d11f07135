"""The name under which Hypothesis saves a check's failing examples."""

import inspect
from contextlib import suppress
from functools import partial
from typing import Any


def identity(x: Any, depth: int = 5) -> str:
    """Text that tells x from other functions and settings, and is the same in the next run.

    Two checks with the same text share their saved failures, and the one that passes deletes the other's.
    """
    if isinstance(x, (bool, int, float, str, bytes, type(None))):
        return repr(x)
    name = getattr(x, "__qualname__", None) or getattr(x, "__name__", type(x).__qualname__)
    parts: list[Any] = []
    if isinstance(x, tuple):
        parts = list(x)
    elif isinstance(x, partial):
        parts = [x.func, *x.args, *x.keywords.items()]
    elif inspect.ismethod(x):
        parts = [x.__self__]
    elif inspect.iscode(x):
        parts = [x.co_code, x.co_names, x.co_consts]
    elif inspect.isfunction(x):  # a named function keeps its saved failures while its body is being mended
        parts = [x.__module__, x.__defaults__, x.__code__ if x.__name__ == "<lambda>" else None]
        for cell in x.__closure__ or ():
            with suppress(ValueError):  # the variable has no value yet
                parts.append(cell.cell_contents)
    elif not inspect.isclass(x):
        parts = [getattr(x, "__wrapped__", None)]
    return f"{name}({', '.join(identity(part, depth - 1) for part in parts) if depth else ''})"
