"""Listing everything that a cell can read from outside. While all of it stays the same, so does the cell's trace.

The list is made from the bytecode, and errs on the safe side: a cell that can reach anything mutable has none.
"""

import dis
import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import call, is_
from types import BuiltinFunctionType, CodeType, EllipsisType, FunctionType, ModuleType, NoneType, SimpleNamespace
from typing import Any

import numpy as np

from minigrad.engine.arraylike import NUMPY
from minigrad.nn.layers import embed, linear
from minigrad.nn.unroll import masked_cell
from minigrad.ops.elementwise import relu, sigmoid
from minigrad.ops.reductions import logsumexp

CONSTANTS = {NoneType, EllipsisType, bool, int, float, str}
# Functions whose results depend on their arguments alone.
TRUSTED: list[Any] = [
    *(abs, enumerate, float, int, len, list, max, min, range, reversed, slice, sum, tuple, zip, ValueError),
    *(np.dtype, np.float32, np.float64, *NUMPY, *[f for f in vars(math).values() if type(f) is BuiltinFunctionType]),
    *(embed, linear, logsumexp, masked_cell, relu, sigmoid),  # `nn/softmax.py`, which needs `scan`, adds its own
]


class Unlisted(Exception):
    """The cell can reach something that might change unseen."""


class Reads:
    """Each variable and attribute that these functions can read, with its value now."""

    def __init__(self, *functions: Any) -> None:
        self._getters: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._reached: dict[int, Any] = {}
        self._names: set[str] = set()  # of attributes. Any of them may be looked up on any object.
        for function in functions:
            self._reach(function)
        done: set[tuple[int, str]] = set()
        while todo := {(i, name) for i in self._reached for name in self._names} - done:
            for i, name in todo:
                if name in (attributes := getattr(self._reached[i], "__dict__", {})):
                    self._watch(attributes.get, name)
            done |= todo

    def unchanged(self) -> bool:
        return all(map(is_, map(call, self._getters), self._values))

    def _watch(self, get: Callable[..., Any], *args: Any, follow: bool = True) -> Any:
        self._getters.append(partial(get, *args))
        self._values.append(value := self._getters[-1]())
        if follow:
            self._reach(value)
        return value

    def _watch_all(self, options: dict[str, Any]) -> None:
        self._watch(len, options)
        for name in options:
            self._watch(options.get, name)

    def _reach(self, x: Any) -> None:
        if type(x) in CONSTANTS or id(x) in self._reached:
            return
        self._reached[id(x)] = None if isinstance(x, type) else x  # a trusted class cannot be changed
        if id(x) in map(id, TRUSTED) or type(x) is SimpleNamespace:
            return
        if type(x) is tuple:
            for part in x:
                self._reach(part)
        elif type(x) is partial:
            self._watch(getattr, x, "func")
            self._watch(getattr, x, "args")
            self._watch_all(x.keywords)
        elif type(x) is FunctionType and type(x.__globals__) is dict:
            self._reach_function(x)
        elif type(x) is not ModuleType or (hasattr(x, "__getattr__") and x is not np):
            raise Unlisted

    def _reach_function(self, f: Any) -> None:
        self._watch(getattr, f, "__defaults__")
        self._watch_all(self._watch(getattr, f, "__kwdefaults__", follow=False) or {})
        for variable in f.__closure__ or ():
            self._watch(getattr, variable, "cell_contents")
        for operation, name in dict.fromkeys(_uses_of_names(self._watch(getattr, f, "__code__", follow=False))):
            if operation != "LOAD_GLOBAL":
                self._names.add(name)
            elif self._watch(f.__globals__.get, name, ...) is ...:
                self._watch(f.__builtins__.get, name)


def _uses_of_names(code: CodeType) -> Iterator[tuple[str, str]]:
    """Refuses code that imports, assigns outside itself, catches exceptions, or can tell equal objects apart."""
    outer = code.co_freevars
    for step in dis.get_instructions(code):
        if step.opcode in dis.hasname:
            if step.opname not in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD") or step.argval.startswith("__"):
                raise Unlisted
            yield step.opname, step.argval
        elif step.opname in ("PUSH_EXC_INFO", "IS_OP") or (step.opname == "STORE_DEREF" and step.argval in outer):
            raise Unlisted
    for inner in code.co_consts:
        if type(inner) is CodeType:
            yield from _uses_of_names(inner)
