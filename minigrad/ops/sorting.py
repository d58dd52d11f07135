"""Sorting. The ops work on the last axis, and the functions move the axis that they are given there."""

from math import prod

import numpy as np

from minigrad.engine.arraylike import Array, Function, Ints
from minigrad.engine.levels import Option
from minigrad.engine.op import ArrayType, Kind, Op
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


def _along_rows(function: Function, gradient: Function | None = None) -> Op:
    """One with no gradient gives positions."""

    def infer(x: ArrayType, **options: Option) -> ArrayType:
        function(np.zeros((min(1, prod(x.shape)), x.shape[-1]), bool), **options)  # for NumPy's error, if there is one
        return x if gradient else ArrayType(x.shape, np.dtype(np.intp))

    gradients, kind = (rules(gradient), Kind.MOVES) if gradient else ((), Kind.OTHER)
    op: Op = Op(function.__name__, function, gradients, kind, infer=infer, batch=lambda _, x, **given: op(x, **given))
    return op


_sort, _argsort = _along_rows(np.sort, _unsort), _along_rows(np.argsort)
_partition, _argpartition = _along_rows(np.partition, _unpartition), _along_rows(np.argpartition)


def _hashable(kth: Ints) -> Ints:
    return tuple(np.ravel(kth).tolist())


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    return _on_last_axis(_sort, a, axis)


@implements(np.argsort)
def argsort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    return _on_last_axis(_argsort, a, axis, kind=kind, stable=stable)


@implements(np.partition)
def partition(a: Array, kth: Ints, axis: int | None = -1) -> Array:
    return _on_last_axis(_partition, a, axis, kth=_hashable(kth))


@implements(np.argpartition)
def argpartition(a: Array, kth: Ints, axis: int | None = -1) -> Array:
    return _on_last_axis(_argpartition, a, axis, kth=_hashable(kth))
