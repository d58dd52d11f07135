"""What `minigrad.numpy` does around each of NumPy's functions: join lists of tensors before, and mark arrays after."""

from functools import update_wrapper
from types import ModuleType
from typing import Any

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arraylike import NUMPY, Array, Function, as_array
from minigrad.engine.levels import is_box
from minigrad.engine.writable import holds_box, made_writable

# These take a list of arrays, which need not have one shape.
_TAKE_LISTS = {
    *(np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.block),
    *(np.select, np.linalg.multi_dot),
}
# What these leave in memory would differ from trace to trace, and might be a NaN that spoils a gradient.
_ZEROED: dict[Function, Function] = {np.empty: np.zeros, np.empty_like: np.zeros_like}


class Wrapped:
    """One of NumPy's functions or ufuncs. `ours`, if given, stands in for it when an argument has a box in it."""

    __wrapped__: Function

    def __init__(self, function: Function, ours: Function | None = None) -> None:
        update_wrapper(self, function, updated=())
        self._ours = ours

    def __call__(self, /, *args: Array, **options: Array) -> Array:
        function, given = self.__wrapped__, [*args, *options.values()]
        if self._ours and (holds_box(given) or any(map(is_box, given))):
            return self._ours(*args, **options)
        if any(map(_is_list_of_tensors, given)):
            if function in _TAKE_LISTS:
                out = options.pop("out", None)
                result = NUMPY[function](*args, **options)
                return result if out is None else NUMPY["out"](out, result)
            if function.__name__ == "at":  # its second argument is an index
                return function(*args[:2], *map(_joined, args[2:]))
            args, options = (*map(_joined, args),), {k: x if k == "out" else _joined(x) for k, x in options.items()}
        if not mode.in_transform():
            return function(*args, **options)
        return made_writable(_ZEROED.get(function, function)(*args, **options), given)

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":
            raise AttributeError(name)
        found = getattr(self.__wrapped__, name)
        return Wrapped(found) if name in ("reduce", "accumulate", "reduceat", "outer", "at") else found

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(np.add, np.ufunc)`."""
        return np.ufunc if isinstance(self.__wrapped__, np.ufunc) else Wrapped

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ == (other.__wrapped__ if type(other) is Wrapped else other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[type, tuple[Function, Function | None]]:
        return Wrapped, (self.__wrapped__, self._ours)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def _is_list_of_tensors(x: object) -> bool:
    return (type(x) is list or type(x) is tuple) and holds_box(x)


def _joined(x: Array) -> Array:
    return as_array(x) if _is_list_of_tensors(x) else x


def wrapped(module: ModuleType, name: str, ours: Any = None) -> Any:
    """What `minigrad.numpy` has for this name of NumPy's. Constants, classes and modules are NumPy's own."""
    if name.startswith("__") and name not in module.__all__:
        raise AttributeError(f"module 'minigrad.{module.__name__}' has no attribute {name!r}")
    found = getattr(module, name)
    if callable(found) and not isinstance(found, type) and hasattr(found, "__name__"):
        return Wrapped(found, ours)
    return ours or found
