"""Running a cell over time as a plain Python loop. This defines what `scan` must compute."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from minigrad.engine.arraylike import Array, as_array
from minigrad.engine.tensor import value_of
from minigrad.tree import leaves, tree_map

Cell = Callable[..., tuple[Any, Any]]


def unroll(cell: Cell, state: Any, xs: Any, *params: Any, mask: Any = None) -> tuple[Any, Any]:
    """`(final_state, ys)` from `state, y = cell(state, xs[:, t], *params)` for each step t.

    xs is (N, T, ...), each part of the state is (N, ...), and ys is (N, T, ...). Any of them may be a tuple of arrays.
    Where `mask[n, t]` is false, the state passes through, y is 0, and the input is never looked at.
    """
    return loop(*prepare(cell, state, xs, params, mask))


def prepare(cell: Cell, state: Any, xs: Any, params: tuple[Any, ...], mask: Any) -> tuple[Cell, Any, Any, Any]:
    """Check the shapes, and turn a masked run into an unmasked run of another cell."""
    state, xs = _arrays(state), _arrays(xs)
    shapes = [x.shape for x in leaves(xs)]
    if not shapes or len(shapes[0]) < 2 or len({shape[:2] for shape in shapes}) > 1:
        raise ValueError(f"xs must have shape (N, T, ...), batch first; got {' and '.join(map(str, shapes)) or None}")
    N, T = shapes[0][:2]
    for h in leaves(state):
        if len(h.shape) > 1 and h.shape[0] not in (N, 1) and h.shape[0] == T:
            raise ValueError(
                f"the state has {T} rows, but xs of shape {shapes[0]} has {N}. "
                "Sequences are batch-first, (N, T, ...): if xs is time-major, pass np.swapaxes(xs, 0, 1)"
            )
    if mask is None:
        return cell, state, xs, params
    mask = np.asarray(value_of(mask))
    if mask.shape != (N, T):
        raise ValueError(f"mask must have shape (N, T) = {(N, T)}, got {mask.shape}")
    mask = mask.astype(bool)
    # Masked-out inputs are replaced by a real one: the cell might turn zeros into NaN, which would reach the weights.
    n, t = divmod(int(mask.argmax()), T) if mask.size else (0, 0)
    fill = tree_map(lambda x: value_of(x)[n, t] if mask.any() else np.ones(x.shape[2:], x.dtype), xs)
    xs = tree_map(lambda x, fill: x if x.dtype.kind == "f" else _select(mask, x, fill), xs, fill)
    return masked_cell, state, (xs, mask), (cell, fill, *params)


def _arrays(tree: Any) -> Any:
    """`tree` with arrays for leaves. Nested lists of numbers are one array."""
    if type(tree) is list and tree and all(type(x) in (int, float) for x in leaves(tree)):
        return np.asarray(tree)
    return tree_map(as_array, tree)


def masked_cell(state: Any, inputs: tuple[Any, Array], cell: Cell, fill: Any, *params: Any) -> tuple[Any, Any]:
    """`cell` for the rows where `keep` (N,) is true; the others keep their state and give 0."""
    x, keep = inputs
    x = tree_map(lambda x, fill: _select(keep, x, fill) if x.dtype.kind == "f" else x, x, fill)
    new, y = step(cell, state, x, params)
    return tree_map(lambda new, old: _select(keep, new, old), new, state), tree_map(lambda y: _select(keep, y, 0), y)


def _select(keep: Array, a: Array, b: Array) -> Array:
    if a.shape[: keep.ndim] != keep.shape:
        raise ValueError(f"with a mask, the state and y must have one row per sequence; got shape {a.shape}")
    return np.where(keep.reshape(keep.shape + (1,) * (a.ndim - keep.ndim)), a, b)


def step(cell: Cell, state: Any, x: Any, params: Any) -> tuple[Any, Any]:
    result = cell(state, x, *params)
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise TypeError(f"a cell must return a pair (state, y), got {type(result).__name__}")
    return result


def loop(cell: Cell, state: Any, xs: Any, params: Any) -> tuple[Any, Any]:
    N, T = leaves(xs)[0].shape[:2]
    if T == 0:  # a step on zeros tells the shape of y
        with np.errstate(all="ignore"):
            _, y = step(cell, state, tree_map(lambda x: np.zeros((N, *x.shape[2:]), x.dtype), xs), params)
        return state, tree_map(lambda y: as_array(y)[:, None][:, :0], y)
    ys = []
    for t in range(T):
        try:
            state, y = step(cell, state, tree_map(itemgetter((slice(None), t)), xs), params)
        except ValueError as error:
            shapes = tree_map(lambda x: getattr(x, "shape", ...), (state, xs, list(params)))
            error.add_note("in step {} of a cell with state {}, xs {} and params {}".format(t, *shapes))
            raise
        ys.append(y)
    return state, tree_map(lambda *y: np.stack(y, axis=min(1, np.ndim(y[0]))), *ys)
