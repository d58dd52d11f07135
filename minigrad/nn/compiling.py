"""How this package gets its speed: on large arrays it calls `jit`, as a user would."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

import numpy as np

from minigrad.engine.arraylike import Array
from minigrad.ops.define import is_float
from minigrad.transforms.jit import jit
from minigrad.tree import Nest, leaves

Result = TypeVar("Result")
LARGE = 1 << 17  # elements. On fewer, NumPy takes so little time that compiling would seldom be repaid.
_COMPILED_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


def jit_if_large(elements: Callable[..., int]) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """A decorator. The function is compiled for calls in which `elements(*args)`, the amount of work, is large."""

    def decorate(f: Callable[..., Result]) -> Callable[..., Result]:
        compiled = jit(f)

        @wraps(f)
        def either(*args: Nest) -> Result:
            compiles = elements(*args) >= LARGE and all(map(_is_usual, leaves(args)))
            return compiled(*args) if compiles else f(*args)

        return either

    return decorate


def size_of_first(x: Array, *_: Nest) -> int:
    return x.size


def _is_usual(x: Array) -> bool:
    return isinstance(x, float) or not is_float(x) or x.dtype in _COMPILED_FLOATS
