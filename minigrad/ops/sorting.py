"""Sorting."""

import numpy as np

from minigrad.engine.arraylike import Array
from minigrad.engine.op import Kind, Op
from minigrad.engine.tensor import value_of
from minigrad.ops.define import implements, rules
from minigrad.ops.indexing import scatter
from minigrad.ops.rearranging import flat_if_none


def _unsort(g: Array, x: Array, out: Array) -> Array:
    """Send each gradient back to where its element came from. Equal elements share theirs evenly."""
    ordered = value_of(out)
    repeats = np.zeros(ordered.shape, bool)
    repeats[..., 1:] = ordered[..., 1:] == ordered[..., :-1]
    repeats, g = repeats.ravel(), g.ravel()
    (tied,) = np.nonzero(repeats | np.roll(repeats, -1))
    sources = np.arange(g.size).reshape(ordered.shape)  # where in g each sorted element's gradient is
    places = np.argsort(x) + sources[..., :1]
    if len(tied):  # each run of equal elements gets a mean, after the end of g
        run = np.cumsum(~repeats[tied]) - 1
        sources.flat[tied], sizes = g.size + run, np.bincount(run).astype(g.dtype)
        g = np.concatenate([g, scatter(g[tied], run, shape=sizes.shape) / sizes])
    picks = np.empty(ordered.size, np.intp)
    picks[places] = sources
    return g[picks].reshape(ordered.shape)


_sort: Op = Op("sort", np.sort, rules(_unsort), Kind.MOVES, batch=lambda _, x: _sort(x))


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    a, axis = flat_if_none(a, axis)
    return _sort(a.swapaxes(axis, -1)).swapaxes(axis, -1)
