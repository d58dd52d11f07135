"""`numpy.linalg`, wrapped as the rest of `minigrad.numpy` is."""

from typing import Any

import numpy.linalg

from minigrad.numpy import _wrapping

__all__ = [*numpy.linalg.__all__]


def __getattr__(name: str) -> Any:
    globals()[name] = found = _wrapping.wrapped(numpy.linalg, name)
    return found


def __dir__() -> list[str]:
    return dir(numpy.linalg)
