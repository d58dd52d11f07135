"""Each way in which NumPy changes an array: `t[i] = v`, `t += v`, `out=`, `np.add.at` and the rest.

They all bring the value to the shape and dtype of the elements that it replaces, and then `_store` it.
"""

import operator
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Literal

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arraylike import NUMPY, Array, Function, Shape, as_array
from minigrad.engine.copies import snapshot
from minigrad.engine.layouts import locate
from minigrad.engine.levels import Box, innermost
from minigrad.engine.memory import ViewOf, announce_write, current, is_far, latest, memory_of, probe_of, root_of
from minigrad.engine.refusals import IntoPlainArray, Unsupported
from minigrad.engine.tensor import is_weight, value_of
from minigrad.engine.writable import check_takes_tensors, holds_box, outdate_exports, to_write_into
from minigrad.ops.define import blank, cast, implements
from minigrad.ops.indexing import Index, Picks, gather, getitem, in_each_row, in_range, is_basic, parts_of, scatter
from minigrad.ops.masked import Selection
from minigrad.ops.writing import last_repeats, replaced, updated

WHOLE = Index()
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


def assign(target: Array, index: object, value: Array) -> None:
    """`target[index] = value`, for any index that NumPy takes."""
    parts = parts_of(index)
    if not holds_box([target, value, *parts]):
        to_write_into(target)[tuple(parts)] = current(value)
    elif not isinstance(target, Box):
        raise IntoPlainArray
    elif is_basic(parts):
        index = Index(parts)
        if not (isinstance(value, Box) and _index_in(target, value) == index):  # as at the end of `t[i] += v`
            _store(target, _fitted(value, np.shape(blank(target.shape)[index]), target.dtype), index)
    elif (selection := Selection.of(target, parts)) is not None and (spread := selection.spread(value)) is not None:
        whole = selection.whole
        _store(
            whole,
            selection.chosen(_fitted(spread, whole.shape if type(value) is Selection else selection.rest, whole.dtype)),
        )
    else:
        picks = Picks(target, parts)
        _store(picks.table, picks.undo(_fitted(value, picks.shape, target.dtype)), ids=picks.ids)


def _index_in(base: Box, x: Box) -> Index | None:
    """The index for which x is the view `base[index]`, if there is one."""
    if type(x.place) is ViewOf and x.place.base is base and getattr(x.place.take, "func", None) is getitem:
        return x.place.take.keywords["index"]  # type: ignore[attr-defined]
    return None


def _fitted(value: Array, shape: Shape, dtype: np.dtype) -> Array:
    """The current value in this shape and dtype, as NumPy converts what is assigned."""
    value = cast(current(as_array(value)), dtype) if holds_box(value) else np.asarray(current(value), dtype)
    if value.shape == shape:
        return value
    blank(shape)[...] = blank(value.shape)  # for NumPy's error, if it does not fit
    extra = value.ndim - len(shape)
    return np.broadcast_to(value.reshape(value.shape[extra:]) if extra > 0 else value, shape)


def _store(target: Box, value: Array, index: Index = WHOLE, ids: Sequence[Array] = ()) -> None:
    """`target[index] = value`, or `target[ids] = value`, as a write to the target's root."""
    announce_write(target, [value, *ids])
    check_takes_tensors(target)
    root = root_of(target)
    if target is not root and not probe_of(target).flags.writeable:
        raise ValueError("assignment destination is read-only")
    if not value.size:
        return
    if target is root:
        return _store_in_root(root, value, index, ids)
    if ids and (innermost(ids) or not is_far(target, value.size, through_x=True)):
        value, ids = replaced(current(target), value, *ids), ()
    if not index and not ids and (direct := _index_in(root, target)) is not None:
        return _store_in_root(root, value, direct, ())
    place = locate(probe_of(target)[index if ... in index else (*index, ...)], probe_of(root), ids)
    if is_basic(place.at):
        return _store_in_root(root, place.arranged(value), Index(place.at), ())
    return _store_in_root(root, place.arranged(value), WHOLE, place.at)


def _store_in_root(root: Box, value: Array, index: Index, ids: Sequence[Array]) -> None:
    def written(old: Array) -> Array:
        return replaced(old, value, *ids) if ids else updated(old, value, index=index)

    if is_weight(root):
        value = value_of(value)
        return root.assign(written(value_of(root)))  # type: ignore[attr-defined]
    memory, old, now = memory_of(root), latest(root), mode.current()
    if now.paused_below and isinstance(value, Box):  # under `no_grad`, what is written is a constant
        value = value.astype(value.dtype)
    if isinstance(value, Box) and not ids and _is_everything(index, value.shape, root.shape):
        memory.replace(snapshot(value))
    else:
        with mode.using(now._replace(paused_below=0)) if now.paused_below else nullcontext():  # the rest is as it was
            memory.update(lambda: written(old))
    return outdate_exports(root, tuple(ids or index))


def _is_everything(index: Index, selected: Shape, shape: Shape) -> bool:
    """Whether the index gives each element where it is."""
    return selected == shape and all(part is ... or (type(part) is slice and (part.step or 1) > 0) for part in index)


def operate_in_place(target: Box, other: Array, operate: Function, ufunc: np.ufunc) -> Array:
    """`target += other`, and its like."""
    if not holds_box([target, other]):
        ufunc(array := to_write_into(target), current(other), out=array)
        return target
    result = operate(target, other)
    if not root_of(target).level.changes_in_place(target):
        return result
    return into(target, result)


def into(out: Array, result: Array, where: Array = True, casting: Casting = "same_kind") -> Array:
    """What `out=` does with the result of a function."""
    if not isinstance(out, Box):
        raise IntoPlainArray
    result = as_array(result)
    if result.dtype != out.dtype and not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"cannot write a result of {result.dtype} into an array of {out.dtype}. Write a = a + b for +=")
    if result.shape != out.shape and np.broadcast_shapes(result.shape, out.shape) != out.shape:
        raise ValueError(f"cannot write a result of shape {result.shape} into an array of shape {out.shape}")
    result = _fitted(result, out.shape, out.dtype)
    if where is not True:
        result = NUMPY[np.where](np.broadcast_to(where, out.shape), result, out)
    if holds_box(result):
        _store(out, current(result))
    else:
        assign(out, ..., result)
    return out


NUMPY.update({operator.setitem: assign, "in place": operate_in_place, "out": into})


@implements(np.copyto)
def copyto(dst: Array, src: Array, casting: Casting = "same_kind", where: Array = True) -> None:
    if not isinstance(dst, Box):  # which is also how NumPy's own `full` ends
        raise IntoPlainArray
    src = np.asarray(src, np.result_type(dst.dtype, src)) if type(src) in (int, float) else as_array(src)
    into(dst, _fitted(src, dst.shape, src.dtype), where, casting)


def at(ufunc: np.ufunc, target: Array, index: object, values: Array = None) -> None:
    """`np.add.at`, where each of some repeated indices counts."""
    if ufunc not in (np.add, np.subtract):
        raise Unsupported(f"numpy.{ufunc.__name__}.at", "Only np.add.at and np.subtract.at can be differentiated")
    if not isinstance(target, Box):
        raise IntoPlainArray
    parts, values = parts_of(index), as_array(values)
    if is_basic(parts):
        return assign(target, index, ufunc(target[index], values))
    picks = Picks(target, parts)
    table, ids = picks.table, picks.ids
    values = picks.undo(_fitted(values, picks.shape, np.result_type(values.dtype, target.dtype)))
    if 2 * values.size > table.size:
        return assign(table, ..., ufunc(table, scatter(values, *ids, shape=table.shape)))
    last, own = last_repeats(ids, table.shape[: len(ids)])  # so that few values take little time
    if last is not own:
        values = gather(scatter(values, last, shape=(own.size, *table.shape[len(ids) :])), last)
    return assign(table, tuple(ids), ufunc(table[tuple(ids)], values))


NUMPY[np.ufunc.at] = at


def _cycled(values: Array, size: int) -> Array:
    """The values in a row, repeated or cut to this size."""
    values = as_array(values).ravel()
    return values if values.size in (1, size) else values[np.arange(size) % values.size]


@implements(np.put)
def put(a: Array, ind: Array, v: Array, mode: str = "raise") -> None:
    ids, index = in_range(as_array(ind).ravel(), a.size, mode), []
    for n in a.shape[:0:-1]:
        ids, last = divmod(ids, n)
        index.append(last)
    assign(a if a.ndim else a[None], (ids, *index[::-1]), _cycled(v, ids.size))


@implements(np.putmask)
def putmask(a: Array, mask: Array, values: Array) -> None:
    values = _cycled(values, a.size)
    into(a, values.reshape(() if values.size == 1 else a.shape), as_array(mask).reshape(a.shape) != 0, "unsafe")


@implements(np.place)
def place(arr: Array, mask: Array, vals: Array) -> None:
    put(arr, np.flatnonzero(mask), vals)


@implements(np.put_along_axis)
def put_along_axis(arr: Array, indices: Array, values: Array, axis: int | None) -> None:
    if axis is None:
        return put(arr, indices, values)
    return assign(arr, in_each_row(arr.shape, range(arr.ndim)[axis], indices), values)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: Array, wrap: bool = False) -> None:
    np.fill_diagonal(marks := np.zeros(a.shape, bool), True, wrap)
    ids = np.nonzero(marks)
    assign(a, ids, _cycled(val, len(ids[0])))
