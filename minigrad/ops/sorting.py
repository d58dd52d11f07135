"""Sorting. The ops work on the last axis, and the functions move the axis that they are given there."""

import numpy as np

from minigrad.engine.arraylike import Array, Ints
from minigrad.engine.op import Kind, Op
from minigrad.ops.define import implements, rules
from minigrad.ops.indexing import gather, scatter
from minigrad.ops.shapes import flat_if_none


def _unsort(g: Array, x: Array, out: Array) -> Array:
    """Send each gradient back to where its element came from. Equal elements share theirs evenly."""
    rows = np.indices((*x.shape[:-1], 1), sparse=True)[:-1]
    starts = np.concatenate([np.zeros(out[..., :1].shape, bool), out[..., 1:] != out[..., :-1]], -1)
    run = (*rows, np.cumsum(starts, -1))  # the same index for all the elements of a run of equal ones
    totals, sizes = (gather(scatter(values, *run, shape=x.shape), *run) for values in (g, np.ones(g.shape, g.dtype)))
    return scatter(totals / sizes, *rows, np.argsort(x), shape=x.shape)


def _unpartition(g: Array, x: Array, out: Array) -> Array:
    return _unsort(np.take_along_axis(g, np.argsort(out), -1), x, np.sort(out))


def _on_last_axis(op: Op, a: Array, axis: int | None, **options: object) -> Array:
    a, axis = flat_if_none(a, axis)
    return op(a.swapaxes(axis, -1), **options).swapaxes(axis, -1)


_sort: Op = Op("sort", np.sort, rules(_unsort), Kind.MOVES, batch=lambda _, x: _sort(x))
_argsort: Op = Op("argsort", np.argsort, batch=lambda _, x, **options: _argsort(x, **options))
_partition: Op = Op(
    "partition", np.partition, rules(_unpartition), Kind.MOVES, batch=lambda _, x, kth: _partition(x, kth=kth)
)
_argpartition: Op = Op("argpartition", np.argpartition, batch=lambda _, x, kth: _argpartition(x, kth=kth))


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    return _on_last_axis(_sort, a, axis)


@implements(np.argsort)
def argsort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    return _on_last_axis(_argsort, a, axis, kind=kind, stable=stable)


@implements(np.partition)
def partition(a: Array, kth: Ints, axis: int | None = -1) -> Array:
    return _on_last_axis(_partition, a, axis, kth=kth)


@implements(np.argpartition)
def argpartition(a: Array, kth: Ints, axis: int | None = -1) -> Array:
    return _on_last_axis(_argpartition, a, axis, kth=kth)
