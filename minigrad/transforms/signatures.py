"""Between a function's nests and a program's flat lists of arrays.

A call's *signature* is all that decides which program it needs: the nesting of its arguments, their shapes and dtypes,
and whatever among them is not an array or a float.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from operator import itemgetter
from types import EllipsisType, MethodType, NoneType

import numpy as np

from minigrad.compiler.graphs.symbols import Number, Symbol
from minigrad.engine.arraylike import Array, as_array
from minigrad.engine.batching import Example
from minigrad.engine.levels import Box
from minigrad.engine.tensor import WEIGHTS, Tensor, box
from minigrad.tree import NESTS, Nest, rebuilt

PLAIN_VALUES = (NoneType, int, str, bytes, complex, range, EllipsisType, np.dtype, type, Enum)  # equal means the same
Builder = Callable[[Sequence[Array]], Nest]


class Same:
    """Stands for an object in a key, and equals only what stands for that very object."""

    __slots__ = ("target",)

    def __init__(self, target: object) -> None:
        self.target = target

    def __hash__(self) -> int:
        return id(self.target)

    def __eq__(self, other: object) -> bool:
        return type(other) is Same and other.target is self.target


def is_run_time(x: object) -> bool:
    """Whether this leaf is an operand of the program, and not a part of the signature."""
    if isinstance(x, np.ndarray | np.generic):
        return not isinstance(x, np.matrix | str | bytes)  # for a matrix, `*` means something else
    return type(x) is float or isinstance(x, Box)


def describe(parts: Iterable[Nest], signature: list[object], operands: list[Array]) -> None:
    """Add to a signature and to a list of operands. This runs at every call, so the usual cases come first."""
    for x in parts:
        kind = type(x)
        if kind is np.ndarray:
            signature += x.shape, x.dtype
            operands.append(x)
        elif kind is Tensor:
            signature += type(x.node), x.value.shape, x.value.dtype
            operands.append(x)
        elif kind is tuple or kind is list:
            signature += kind, len(x)
            describe(x, signature, operands)
        elif kind is float:
            signature.append(float)
            operands.append(np.array(x))
        elif isinstance(x, PLAIN_VALUES):
            signature += kind, x
        elif isinstance(x, dict):
            signature += kind, tuple(x)
            describe(x.values(), signature, operands)
        elif isinstance(x, NESTS):
            signature += kind, len(x)
            describe(x, signature, operands)
        elif is_run_time(x):
            signature += (x.shape, x.dtype) if isinstance(x, np.generic) else (kind, x.shape, x.dtype)
            operands.append(as_array(x))
        elif kind is slice:
            signature += kind, repr(x)
        else:
            signature.append(x if kind is MethodType else Same(x))


def builder(nest: Nest, build_leaf: Callable[[Array], Builder]) -> Builder:
    """A function from a program's results to a nest like this one. It keeps none of the leaves."""
    if nest is None:
        return lambda _: None
    if not isinstance(nest, NESTS):
        return build_leaf(nest)
    parts = [builder(part, build_leaf) for part in (nest.values() if isinstance(nest, dict) else nest)]
    if isinstance(nest, dict):
        named, make = [*zip(nest, parts)], lambda items: rebuilt(nest, items.values())
        return lambda results: make({key: part(results) for key, part in named})
    kind = getattr(type(nest), "_make", type(nest))  # a named tuple is made by `_make`
    return lambda results: kind([part(results) for part in parts])


def result_at(position: int, like: Symbol) -> Builder:
    """A function that picks one result, as the kind of thing that the symbol stood for."""
    if type(like) is Number:
        return lambda results: as_number(results[position])
    if not like.shape and not like.is_array:
        return lambda results: as_scalar(results[position])
    return itemgetter(position)


def is_number(x: Array) -> bool:
    """Whether x is a Python number, or stands for one."""
    return type(x) in (float, int, bool, Number)


def as_number(y: Array) -> Array:
    """A 0-d result that was computed from Python numbers alone, as one of them."""
    while isinstance(y, Tensor | Example):
        y = y.value if isinstance(y, Tensor) else y.batch[0]
    return Number(y.value, y.level) if isinstance(y, Symbol) else y.item()


def as_scalar(y: Array) -> Array:
    """NumPy's ops give a scalar where a program gives a 0-d array."""
    return y[()] if type(y) is np.ndarray and not y.ndim else y


def as_tensors(results: Sequence[Array]) -> list[Array]:
    """The results, with a constant tensor for each plain array of floats."""
    return [box(y, WEIGHTS, None) if type(y) is np.ndarray and y.dtype.kind == "f" else y for y in results]
