"""Finding what a function can reach besides its arguments: its globals, what it closes over, and so on from there."""

import dis
import os
import random
import sys
from array import array
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine.levels import Box
from minigrad.engine.tensor import Tensor
from minigrad.errors import PACKAGE

MISSING = object()
CONTAINERS = (list, dict, set, deque, bytearray, MappingProxyType)
_NUMPY, _STANDARD = (f"{Path(str(module.__file__)).parent}{os.sep}" for module in (np, os))
_REFLECTION = {"getattr", "hasattr", "vars", "__dict__", "asdict", "astuple"}
_CONSTRUCTORS = "__new__", "__init__", "__post_init__"
_NEVER_CALLED_BY_SYNTAX = {*_CONSTRUCTORS, "__repr__", "__getstate__", "__setstate__"}


class Names(NamedTuple):
    variables: frozenset[str]  # globals, and modules that are imported
    attributes: frozenset[str]  # with the strings in the code, which may be meant for `getattr`
    rebinds: bool  # whether it assigns to a global or nonlocal variable


@lru_cache(1024)
def names_in(code: CodeType) -> Names:
    """The names that this code uses, with those of the functions that are defined in it."""
    named = [step for step in dis.get_instructions(code) if step.opcode in dis.hasname]
    variables = {step.argval for step in named if "ATTR" not in step.opname and "METHOD" not in step.opname}
    attributes = {step.argval for step in named if "GLOBAL" not in step.opname}
    stores = [step for step in dis.get_instructions(code) if step.opname.startswith("STORE")]
    rebinds = any("GLOBAL" in step.opname or step.argval in code.co_freevars for step in stores)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            rebinds |= names_in(constant).rebinds
            variables |= names_in(constant).variables
            attributes |= names_in(constant).attributes
        else:
            attributes |= {s for s in (constant if type(constant) is tuple else [constant]) if type(s) is str}
    return Names(frozenset(variables), frozenset(attributes), rebinds)


class Reach:
    """All that can be reached from some roots, by kind.

    Of an object or a module, only the attributes that some reached code names are followed. Of a library's function,
    only what it closes over is, since that is where a wrapper such as `grad` keeps the function that it wraps.

    A class of minigrad's whose settings are read only through `mode.supply` says so with `supplies_settings = True`.
    """

    def __init__(self, *roots: object) -> None:
        self.entries: list[tuple[Mapping[str, object], str, object]] = []  # a namespace, a name and its value
        self.fields: list[tuple[object, str, object]] = []  # the same for `getattr`: slots, and the cells of closures
        self.containers: list[Any] = []
        self.arrays: list[Any] = []  # with other libraries' kinds of array
        self.boxes: list[Box] = []
        self.generators: list[object] = []
        self.variables: set[str] = set()
        self.attributes: set[str] = set()
        self.rebinds = False  # whether any of the functions assigns to a global or nonlocal variable
        self._home: str | None = None  # the package of the first function that is not a wrapper of ours
        self._seen: dict[int, object] = {}
        self._owners: list[tuple[object, set[str]]] = []  # each with the attributes that have been looked up on it
        self._waiting = deque(roots)
        while self._waiting:
            while self._waiting:
                self._visit(self._waiting.popleft())
            for owner, done in self._owners:
                for name in self.attributes - done:
                    self._attribute(owner, name)
                done |= self.attributes
                if not (_REFLECTION.isdisjoint(self.variables) and _REFLECTION.isdisjoint(self.attributes)):
                    self._all_attributes(owner)

    def _visit(self, x: Any) -> None:
        if x is None or x is MISSING or type(x) in (int, float, str, bool, bytes) or id(x) in self._seen:
            return
        self._seen[id(x)] = x
        if isinstance(x, np.ndarray):
            self.arrays.append(x)
            self._waiting += x.flat if x.dtype == object else ()
        elif isinstance(x, Box):
            self.boxes.append(x)
            self._owners.append((x, set()))
        elif _is_generator(x):
            self.generators.append(x)
        elif isinstance(x, FunctionType):
            self._function(x)
        elif isinstance(x, MethodType):
            self._waiting += x.__func__, x.__self__
        elif isinstance(x, BuiltinMethodType | MethodWrapperType):
            self._waiting.append(x.__self__)
        elif isinstance(x, partial):
            self._waiting += x.func, x.args, x.keywords
        elif isinstance(x, property):
            self._waiting.append(x.fget)
        elif isinstance(x, cached_property):
            self._waiting.append(x.func)
        elif isinstance(x, staticmethod | classmethod):
            self._waiting.append(x.__func__)
        elif isinstance(x, ModuleType):
            self._module(x)
        elif isinstance(x, type):
            self._class(x)
        elif not isinstance(x, np.generic | np.ufunc | np.dtype):
            self._instance(x)

    def _function(self, f: FunctionType) -> None:
        file, package = f.__code__.co_filename, str(f.__globals__.get("__name__")).partition(".")[0]
        if self._home is None and not self._is_library(file, None):
            self._home = package
        cells: tuple[CellType, ...] = f.__closure__ or ()
        if self._is_library(file, package):
            self._waiting += [field_of(cell, "cell_contents") for cell in cells]
            return
        for name, cell in zip(f.__code__.co_freevars, cells):
            self._field(cell, "cell_contents")
            if name != "__class__":  # which is there for `super()`
                self._constructors(field_of(cell, "cell_contents"))
        for name in "__code__", "__defaults__", "__kwdefaults__":  # a notebook that reloads a module replaces these
            if getattr(f, name):
                self._field(f, name)
        self._owners.append((f, set()))
        names = names_in(f.__code__)
        self.variables |= names.variables
        self.attributes |= names.attributes
        self.rebinds |= names.rebinds
        for name in names.variables:
            self._entry(f.__globals__, name)
            if name not in f.__globals__ and name in names.attributes:  # as the name in an `import` is
                self._waiting.append(sys.modules.get(name))

    def _module(self, module: ModuleType) -> None:
        if module is random or module is sys.modules.get("numpy.random"):
            self._waiting.append(module.random.__self__)  # its functions are the methods of one generator
        elif module is np or not self._is_library_module(module.__name__):
            self._owners.append((module, set()))
            self._waiting.append(None if module is np else vars(module).get("__getattr__"))

    def _class(self, kind: type) -> None:
        if not self._is_library_module(kind.__module__):
            self._owners.append((kind, set()))
            self._waiting += kind.__bases__
            special = [name for name in vars(kind) if name.startswith("__") and name not in _NEVER_CALLED_BY_SYNTAX]
            self._waiting += [vars(kind)[name] for name in special if callable(vars(kind)[name])]

    def _instance(self, x: Any) -> None:
        kind, own = type(x), getattr(x, "__dict__", {})
        is_used_by_syntax = bool(own) and "__wrapped__" not in own and (callable(x) or hasattr(kind, "__getitem__"))
        if isinstance(x, CONTAINERS):
            self.containers.append(x)
        if isinstance(x, (*CONTAINERS, tuple, frozenset)):
            self._waiting += x.values() if isinstance(x, Mapping) else x
        elif hasattr(kind, "__array__") or kind is array:
            self.arrays.append(x)
        elif is_used_by_syntax and self._is_library_module(kind.__module__):
            self._waiting.append(own)  # we do not read a library's code, which may use anything that x holds
        if "__wrapped__" in own:
            self._waiting.append(own["__wrapped__"])
        elif kind.__module__.startswith("minigrad.") and not getattr(kind, "supplies_settings", False):
            self.attributes |= own.keys()  # we do not read our own code, which may use any of them
        if kind.__module__ != "builtins":
            self._waiting.append(kind)
            self._owners.append((x, set()))

    def _attribute(self, owner: object, name: str) -> None:
        if owner is np:
            self._waiting += [np.random] if name == "random" else []
        elif isinstance(owner, Box):
            if name == "grad" and type(owner) is Tensor:
                self._field(owner, name)
        elif name in (own := getattr(owner, "__dict__", {})):
            self._entry(own, name)
        elif isinstance(inherited := getattr(type(owner), name, MISSING), MemberDescriptorType):
            self._field(owner, name)
        elif inherited is not MISSING and hasattr(owner, "__dict__") and not isinstance(owner, type):
            self._entry(vars(owner), name)  # it may yet get a value of its own

    def _all_attributes(self, owner: object) -> None:
        """For code that may compute the names that it looks up."""
        module, own = type(owner).__module__, getattr(owner, "__dict__", None)
        is_record = module in ("types", "argparse") or not self._is_library_module(module)
        if is_record and isinstance(own, dict) and id(own) not in self._seen:
            self._waiting.append(own)

    def _entry(self, namespace: Mapping[str, object], name: str) -> None:
        self.entries.append((namespace, name, value := namespace.get(name, MISSING)))
        self._waiting.append(value)
        self._constructors(value)

    def _constructors(self, x: object) -> None:
        """A class that the code names may be called. One that is only the class of some object will not be."""
        if isinstance(x, type) and not self._is_library_module(x.__module__):
            self._waiting += [vars(kind).get(name) for kind in x.__mro__ for name in _CONSTRUCTORS]

    def _field(self, owner: object, name: str) -> None:
        if (value := field_of(owner, name)) is not MISSING:
            self.fields.append((owner, name, value))
            self._waiting.append(value)

    def _is_library_module(self, name: str) -> bool:
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        return name in sys.builtin_module_names or self._is_library(file, name.partition(".")[0])

    def _is_library(self, file: str, package: str | None) -> bool:
        """An installed package is a library, unless the function that we began with lies in it."""
        if file.startswith((PACKAGE, _NUMPY, "<frozen")):
            return True
        if "site-packages" in file or "dist-packages" in file:
            return package is not None and self._home is not None and package != self._home
        return file.startswith(_STANDARD)


def field_of(owner: object, name: str) -> object:
    with suppress(AttributeError, ValueError):  # an empty slot, or an empty cell
        return getattr(owner, name)
    return MISSING


def _is_generator(x: object) -> bool:
    if isinstance(x, random.Random):
        return not isinstance(x, random.SystemRandom)  # which has no state
    loaded = sys.modules.get("numpy.random")
    return loaded is not None and isinstance(x, loaded.Generator | loaded.RandomState | loaded.BitGenerator)


def codes_of(f: object, depth: int = 3) -> Iterator[object]:
    """The code of a function, and of those that it closes over: what all the closures that one `def` makes share."""
    inner: list[object] = []
    if type(f) is FunctionType:
        yield f.__code__
        inner = [*[field_of(cell, "cell_contents") for cell in f.__closure__ or ()], *(f.__defaults__ or ())]
    elif type(f) is MethodType:
        inner = [f.__func__, type(f.__self__)]
    elif isinstance(f, partial):
        inner = [f.func, *f.args, *f.keywords.values()]
    else:
        yield f if isinstance(f, type | np.ufunc) else type(f)
        inner = [getattr(f, "__wrapped__", None)]
    for g in inner:
        if depth and callable(g):
            yield from codes_of(g, depth - 1)
