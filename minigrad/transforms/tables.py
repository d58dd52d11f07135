"""`E[ids]`, where E is a plain array and the ids are traced.

NumPy gives an index no say in the matter, and asks it for its numbers. A function that fails so is traced once more,
with a `TableView` in place of each array that it is given or refers to by name.
"""

from operator import getitem
from types import CellType, FunctionType
from typing import TypeVar

import numpy as np

from minigrad.engine.arraylike import NUMPY, Array
from minigrad.engine.levels import Box
from minigrad.transforms.trust.guards import field
from minigrad.transforms.trust.names import names_in
from minigrad.tree import Nest, leaves, tree_map

T = TypeVar("T")


class TableView(np.ndarray):
    """A view of an array, which a symbol can index."""

    def __getitem__(self, index: Array) -> Array:
        if any(isinstance(part, Box) for part in (index if isinstance(index, tuple) else [index])):
            return NUMPY[getitem](self.view(np.ndarray), index)
        return super().__getitem__(index)

    def __array_wrap__(self, array: np.ndarray, context: object = None, return_scalar: bool = False) -> Array:
        return array[()] if return_scalar else array.view(TableView)


def as_tables(nest: Nest) -> Nest:
    return tree_map(_as_table, nest) if np.ndarray in map(type, leaves(nest)) else nest


def _as_table(x: Array) -> Array:
    return x.view(TableView) if type(x) is np.ndarray and x.ndim else x


def with_tables(f: T, copies: dict[int, Array] | None = None) -> T:
    """A copy of the function whose variables hold tables, as do those of the functions that it names.

    The original is left alone. So the copy is no good if any of these functions rebinds an outer variable.
    """
    if not isinstance(f, FunctionType):
        return _as_table(f)
    copies = {} if copies is None else copies
    if id(f) not in copies:
        copies[id(f)] = f  # for a function that names itself
        cells = tuple(_cell_with_tables(cell, copies) for cell in f.__closure__ or ())
        chains = names_in(f.__code__, f.__code__.co_filename).chains
        named = {name: f.__globals__.get(name) for is_global, name, *_ in chains if is_global}
        variables = {name: with_tables(x, copies) for name, x in named.items() if _is_followed(x, f)}
        if any(new is not f.__globals__[name] for name, new in variables.items()):
            copies[id(f)] = _copy(f, f.__globals__ | variables, cells)
        elif any(new is not old for new, old in zip(cells, f.__closure__ or ())):
            copies[id(f)] = _copy(f, f.__globals__, cells)
    return copies[id(f)]


def _is_followed(x: object, f: FunctionType) -> bool:
    """Whether this global of f is an array, or a function of the same module. Libraries are left as they are."""
    return type(x) is np.ndarray or (isinstance(x, FunctionType) and x.__globals__ is f.__globals__)


def _cell_with_tables(cell: CellType, copies: dict[int, Array]) -> CellType:
    old = field(cell, "cell_contents")
    new = with_tables(old, copies)
    return cell if new is old else CellType(new)


def _copy(f: FunctionType, variables: dict[str, object], cells: tuple[CellType, ...]) -> FunctionType:
    copy = FunctionType(f.__code__, variables, f.__name__, f.__defaults__, cells)
    copy.__kwdefaults__ = f.__kwdefaults__
    return copy
