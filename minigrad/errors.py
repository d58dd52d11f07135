"""The errors and warnings that several packages share."""

import os
from collections.abc import Iterable
from inspect import currentframe
from pathlib import Path

import numpy as np

PACKAGE = f"{Path(__file__).parent}{os.sep}"  # how the names of our own files begin
_LIBRARIES = (PACKAGE, f"{Path(np.__file__).parent}{os.sep}")


class InputError(ValueError):
    """A file or other input that cannot be used. The message is one line that names the cause and the way out.

    >>> issubclass(mg.InputError, ValueError)
    True
    """


class IdError(ValueError, IndexError):
    """A token id or target outside the vocabulary."""


class NotCompiledWarning(UserWarning):
    """`scan` or `jit` ran a function uncompiled. The results are the same, but they come more slowly.

    The message gives the reason, and your line that caused it. To make it an error:

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=mg.NotCompiledWarning):
    ...     pass  # call your function here
    """


def users_line(frames: Iterable[tuple[str, int]] | None = None) -> tuple[str, int]:
    """The file and line from which the user's code called minigrad or NumPy. `frames` is a stack, innermost first."""
    if frames is None:  # a trace asks at every op, so this looks up no line number but the one that it gives
        frame = currentframe()
        while frame and frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
            frame = frame.f_back
        return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)
    line = ("", 0)
    for line in frames:
        if not line[0].startswith(_LIBRARIES):
            break
    return line
