"""The kinds of thing that the walk in `reach.py` tells apart."""

import logging
import os
import random
import sys
from array import array
from enum import Enum
from functools import partial
from types import (
    BuiltinMethodType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from minigrad.engine.levels import Box
from minigrad.transforms.trust.guards import field, is_value
from minigrad.transforms.trust.trusted import is_ours, is_pure, is_trusted
from minigrad.transforms.wrapper import Wrapper
from minigrad.tree import is_nest

# Trusted classes whose objects hold nothing but what the walk follows.
_READABLE = set(
    """Counter Namespace OrderedDict SimpleNamespace cached_property classmethod defaultdict deque dict errstate finfo
    frozenset iinfo list mappingproxy object partial property set staticmethod tuple vectorize""".split()
)
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def is_array(x: Any) -> bool:
    """Whether x is all in its bytes. Other libraries' subclasses of ndarray may hold more, or lie in a file."""
    if isinstance(x, np.ndarray):
        return not x.dtype.hasobject and (type(x) is np.ndarray or is_ours(type(x).__module__))
    return type(x) in (array, bytearray)


def is_never_traced(kind: object) -> bool:
    """Whether this is a class whose objects no symbol stands for."""
    return isinstance(kind, type) and not issubclass(kind, (float, np.generic, np.ndarray, Box))


def is_generator(x: object) -> bool:
    loaded = sys.modules.get("numpy.random")
    return type(x) is random.Random or (loaded is not None and type(x) in (loaded.Generator, loaded.RandomState))


def prints(x: object) -> bool:
    """Printing and logging are allowed, though they act only during a trace."""
    return isinstance(x, (logging.Logger, logging.LoggerAdapter)) or x is sys.stdout or x is sys.stderr


def is_field(x: object) -> bool:
    """Whether x is what a class has for one of its slots, or for a field of a named tuple."""
    return isinstance(x, (MemberDescriptorType, GetSetDescriptorType)) or type(x).__name__ == "_tuplegetter"


def is_fixed_function_of_ours(x: object) -> bool:
    return type(x) is FunctionType and not x.__closure__ and is_ours(x.__globals__.get("__name__"))


def is_written_by_dataclass(x: object) -> bool:
    if isinstance(x, FunctionType) and x.__name__ == "__repr__":  # it is wrapped, for an object that holds itself
        x = getattr(x, "__wrapped__", x)
    return (
        isinstance(x, FunctionType)
        and x.__code__.co_filename == "<string>"
        and "__create_fn__" in x.__code__.co_qualname
    )


def is_data(x: object) -> bool:
    return is_value(x) or isinstance(x, Enum) or is_array(x) or is_nest(x)


def in_class(x: object, name: str) -> object:
    """What the class of x has under this name, or None. Unlike `getattr`, this runs none of the user's code."""
    return next((vars(base)[name] for base in type(x).__mro__ if name in vars(base)), None)


def is_fixed_module(x: object) -> bool:
    return type(x) is ModuleType and (
        x.__name__.partition(".")[0] in ("numpy", "math") or x.__name__ == "minigrad" or is_ours(x.__name__)
    )


def is_native(kind: type) -> bool:
    """Whether this class has methods of its own that are not written in Python."""
    methods = [x for x in vars(kind).values() if isinstance(x, (WrapperDescriptorType, MethodDescriptorType))]
    return any(x.__objclass__ is kind for x in methods) or isinstance(vars(kind).get("__new__"), BuiltinMethodType)


def is_sealed(x: Any) -> bool:
    """Whether this object has a native part that the walk cannot enter, or is one of ours that never changes."""
    kind = type(x)
    if isinstance(x, (FunctionType, MethodType, Wrapper)) or is_generator(x):
        return False
    if isinstance(x, (BuiltinMethodType, MethodWrapperType)):
        return x.__self__ is None or isinstance(x.__self__, ModuleType)
    if isinstance(x, np.ndarray):
        return kind is not np.ndarray or x.dtype != object
    if is_ours(kind.__module__):
        return not getattr(kind, "supplies_settings", False)
    if is_trusted(kind):  # to make an iterator is transparent, for example, but one that is there already is not
        return kind.__name__ not in _READABLE
    return any(not is_trusted(base) and is_native(base) for base in kind.__mro__)


def described(x: object) -> str:
    if hasattr(type(x), "__next__"):
        return "a file" if hasattr(type(x), "fileno") else "an iterator"
    if hasattr(type(x), "cache_info"):
        return "an lru_cache"
    return "a native function" if "function" in type(x).__name__ else f"an object of the class {type(x).__name__}"


def _module_of(x: Any) -> str:
    if isinstance(x, ModuleType):
        return x.__name__
    return str(x.__globals__.get("__name__") if type(x) is FunctionType else getattr(x, "__module__", ""))


def package_of(x: object) -> str:
    return _module_of(x).partition(".")[0]


def is_installed(x: Any) -> bool:
    """Whether this function, class or module belongs to the standard library, or to another package than ours."""
    name = _module_of(x)
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    is_standard = name in sys.builtin_module_names or file.startswith(_STANDARD_LIBRARY)
    return not is_ours(name) and (is_standard or "-packages" in file)


def wrapped_by(f: Any) -> Any:
    """The function that f only passes its call on to, as a method and what `grad` gives do; or None."""
    if isinstance(f, MethodType):
        return f.__func__
    if isinstance(f, partial):
        return f.func
    if isinstance(f, Wrapper):
        return f.__wrapped__
    if not isinstance(f, FunctionType):
        return call if isinstance(call := type(f).__call__, FunctionType) else None
    cells = f.__closure__ if is_ours(_module_of(f)) else None
    inner = [g for cell in cells or () if callable(g := field(cell, "cell_contents")) and g is not f]
    return inner[0] if len(inner) == 1 else None


def promise_in(f: Any) -> Any:
    """f if it is pure, or the pure function that it wraps, or None."""
    while f is not None and not is_pure(f):
        f = wrapped_by(f)
    return f


def innermost(f: Any) -> Any:
    """The function that f passes its call on to in the end."""
    return f if (inner := wrapped_by(f)) is None else innermost(inner)
