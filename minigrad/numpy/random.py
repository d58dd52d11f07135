"""`numpy.random`, wrapped as the rest of `minigrad.numpy` is. Its classes, and so its generators, are NumPy's own."""

from typing import Any

import numpy.random

from minigrad.engine.writable import holds_box, to_write_into
from minigrad.numpy import _wrapping

__all__ = [*numpy.random.__all__]


def _shuffle(x: Any) -> None:
    """NumPy would swap two rows of a box by way of views, and so lose one of them."""
    if holds_box(x) and not isinstance(x, list):
        x[...] = x[numpy.random.permutation(len(x))]
    else:
        numpy.random.shuffle(to_write_into(x))


def __getattr__(name: str) -> Any:
    globals()[name] = found = _wrapping.wrapped(numpy.random, name, _shuffle if name == "shuffle" else None)
    return found


def __dir__() -> list[str]:
    return dir(numpy.random)
