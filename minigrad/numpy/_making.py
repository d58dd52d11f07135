"""The functions that make arrays, for tensors. NumPy's own turn their arguments into plain arrays without asking."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Ints, as_array, as_operand
from minigrad.engine.levels import Box
from minigrad.engine.writable import holds_box, made_writable, writable
from minigrad.numpy._wrapping import Wrapped
from minigrad.ops.define import cast
from minigrad.ops.shapes import with_ndim


def array(
    object: Array,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Array:
    if not holds_box(object) and dtype is not None and np.dtype(dtype).kind not in "fiub":
        return np.asarray(object, dtype)
    x = cast(as_array(object), dtype)
    is_in_order = order not in ("C", "F") or x.ndim < 2 or (x if order == "C" else x.T).is_in_c_order()
    if (copy and x is object) or not is_in_order:
        x = np.copy(x, order or "K")  # type: ignore[call-overload]
    return with_ndim(x.as_array() if x.is_scalar() else x, ndmin)


def asarray(a: Array, dtype: DTypeLike | None = None, order: str | None = None, *, copy: bool | None = None) -> Array:
    return array(a, dtype, copy=copy, order=order)


def full(shape: Ints, fill_value: Array, dtype: DTypeLike | None = None, order: str = "C") -> Array:
    return array(np.broadcast_to(as_array(fill_value), shape), dtype, order=order)


def full_like(a: Array, fill_value: Array, dtype: DTypeLike | None = None, *, shape: Ints | None = None) -> Array:
    filled = np.zeros_like(as_array(a), dtype, shape=shape)
    if not holds_box(fill_value):
        filled[...] = fill_value
        return filled
    return full(filled.shape, fill_value, filled.dtype)


class Joiner:
    """`np.r_` or `np.c_`."""

    def __init__(self, numpys: Any) -> None:
        self._numpys = numpys

    def __getitem__(self, key: Array) -> Array:
        if not holds_box(key):
            joined = self._numpys[key]
            return made_writable(joined, ()) if mode.in_transform() else joined
        items = list(key) if type(key) is tuple else [key]
        directive = [items.pop(0)] if isinstance(items[0], str) else []
        operands = [np.r_[x] if type(x) is slice else as_operand(x) for x in items]
        dtype = np.result_type(*[getattr(x, "dtype", x) for x in operands])
        parts = [cast(as_array(x), dtype) for x in operands]
        if not directive and self._numpys is np.r_:
            return np.concatenate([with_ndim(x, 1) for x in parts])
        if not directive and all(x.ndim <= 2 for x in parts):
            return np.column_stack(parts)
        # NumPy joins the elements' numbers, which shows where each element goes.
        starts = np.cumsum([0, *[x.size for x in parts]])
        numbers = [start + np.arange(x.size).reshape(x.shape) for start, x in zip(starts, parts)]
        return np.concatenate(parts, None)[np.asarray(self._numpys[(*directive, *numbers)])]


class _StandsForArrays(type):
    def __instancecheck__(cls, x: object) -> bool:
        return not x.is_scalar() if isinstance(x, Box) else isinstance(x, np.ndarray)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, np.ndarray)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is np.ndarray

    def __hash__(cls) -> int:
        return hash(np.ndarray)


class ndarray(np.ndarray, metaclass=_StandsForArrays):
    """`np.ndarray` inside a transform. A tensor counts as one, and calling it makes an array that takes tensors."""

    def __new__(cls, shape: Ints, dtype: DTypeLike = float, *args: Any, **options: Any) -> Array:
        return np.ndarray(shape, dtype, *args, **options) if args or options else writable(np.zeros(shape, dtype))


# These stand in for NumPy's own where an argument has a box in it.
OURS: dict[str, Any] = {
    "array": array,
    "asarray": asarray,
    "asanyarray": asarray,
    "ascontiguousarray": lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1),
    "asfortranarray": lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1),
    "row_stack": Wrapped(np.vstack),
    "full": full,
    "full_like": full_like,
    "r_": Joiner(np.r_),
    "c_": Joiner(np.c_),
}
