"""Running a cell over time as a plain Python loop. This defines what `scan` must compute."""

from collections.abc import Callable, Sequence
from operator import getitem, index
from typing import NamedTuple

import numpy as np

from minigrad.compiler.graphs.symbols import Number, Symbol
from minigrad.engine.arraylike import NUMPY, Array, Shape, as_array, as_operand
from minigrad.engine.levels import Box
from minigrad.engine.writable import writable
from minigrad.hiding import check_are_arrays
from minigrad.ops.elementwise import stop_gradient
from minigrad.tree import Nest, leaves, tree_map

Cell = Callable[..., tuple[Nest, Nest]]
_AXIS_HINT = "If xs is time-major or has no batch axis, pass axis=0"


def unroll(
    cell: Cell,
    state: Nest,
    xs: Nest,
    *params: Nest,
    mask: Array = None,
    axis: int = 1,
    reverse: bool = False,
    length: int | None = None,
) -> tuple[Nest, Nest]:
    """`(final_state, ys)` from `state, y = cell(state, xs[:, t], *params)` for each step t, in a Python loop.

    By default xs is (N, T, ...), each part of the state is (N, ...), and ys is (N, T, ...). Any of them may be a nest.

    `axis` is the time axis of xs and ys. With `axis=0` nothing needs a batch axis. `reverse` runs from the last step to
    the first, and ys stays in the order of xs. With `xs=None` there are `length` steps, and each gets None.

    `mask` has the leading axes of xs, at least up to time. Where it is false, the state passes through, y is 0, and the
    input is never looked at.

    >>> mg.unroll(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]), axis=0)
    (np.float64(6.0), array([0., 1., 3.]))
    """
    return checked_loop(cell, params, state, xs, mask, axis, reverse, length).run()


class CellLoop(NamedTuple):
    """The steps that are still to be run, and the results of those before."""

    cell: Cell
    state: Nest
    xs: Nest
    params: Sequence[Nest]
    axis: int  # the time axis of xs, counted from 0
    ys_axis: int  # as the caller gave it: a y may have too few axes for it
    steps: range  # in the order in which they run
    reverse: bool
    first_state: Nest
    filler: Nest  # with a mask, what stands in for the inputs that it skips. xs is then the pair (xs, mask).
    is_masked: bool
    ys: tuple[Nest, ...] = ()

    def input_at(self, t: int) -> Nest:
        at = (slice(None),) * self.axis + (t,)
        return tree_map(lambda x: x[at], self.xs)

    def call(self, state: Nest, x: Nest, t: int) -> tuple[Nest, Nest]:
        """The cell's result for step t."""
        try:
            if self.is_masked:
                return _masked_cell(state, x, self.cell, self.filler, *self.params)
            return checked_pair(self.cell(state, x, *self.params))
        except (ValueError, IndexError) as error:
            error.add_note(self._whereabouts(state, t))
            raise

    def _whereabouts(self, state: Nest, t: int) -> str:
        """For an error in the cell: the shapes that it was given, and what may be wrong with them."""
        now, first, xs, params = tree_map(_shape_or_type, (state, self.first_state, self.xs, list(self.params)))
        note = f"in step {t} of a cell with state {now}, xs {xs} and params {params}"
        if now != first:
            return f"{note}. The first state was {first}. A cell returns (state, y), and y may be None"
        if self.axis and self.xs is not None and not _is_plainly_batch_first(state, self.xs):
            return f"{note}. Time is taken to be axis {self.axis} of xs. {_AXIS_HINT}"
        return note

    def after(self, state: Nest, y: Nest) -> "CellLoop":
        """What is left once the next step has given this result."""
        return self._replace(state=state, steps=self.steps[1:], ys=(*self.ys, y))

    def run(self) -> tuple[Nest, Nest]:
        if not self.steps and not self.ys:
            return self._without_steps()
        state, ys = self.state, [*self.ys]
        for t in self.steps:  # the cell gets copies, so that `h += x` changes neither an earlier y nor the caller's h
            state, y = self.call(tree_map(own_state, state), tree_map(own, self.input_at(t)), t)
            ys.append(tree_map(own, y))
        return state, self.stacked(ys)

    def stacked(self, ys: Sequence[Nest]) -> Nest:
        """The results of steps, which are given in the order in which they ran, along their time axis."""
        in_order = ys[::-1] if self.reverse else ys
        return tree_map(lambda *y: np.stack(y, axis=time_axis(self.ys_axis, np.ndim(y[0]) + 1)), *in_order)

    def _without_steps(self) -> tuple[Nest, Nest]:
        """A step on zeros tells the shape of y."""
        x = tree_map(lambda x: np.zeros(without_axis(x.shape, self.axis), x.dtype), self.xs)
        with np.errstate(all="ignore"):
            _, y = self.call(tree_map(own_state, self.state), x, 0)
        ys = tree_map(lambda y: np.moveaxis(as_array(y)[None][:0], 0, time_axis(self.ys_axis, np.ndim(y) + 1)), y)
        return tree_map(own, self.state), ys


def time_axis(axis: int, ndim: int) -> int:
    """The axis of `ndim` that is nearest to `axis`, counted from 0."""
    return min(axis, ndim - 1) if axis >= 0 else max(axis + ndim, 0)


def without_axis(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def _shape_or_type(x: Array) -> Shape | str:
    return np.shape(x) if isinstance(x, (float, int, np.ndarray, np.generic, Box)) else type(x).__name__


def _is_plainly_batch_first(state: Nest, xs: Nest) -> bool:
    """Whether each part of the state is a table with a row for each sequence, and could not have one for each step."""
    N, T = leaves(xs)[0].shape[:2]
    return N != T and all(np.ndim(h) > 1 and len(h) == N for h in leaves(state))


def own(x: Array) -> Array:
    if isinstance(x, np.ndarray):
        return x.copy("K")
    if not isinstance(x, Box):
        return x
    return x if isinstance(x, Symbol) and x.is_scalar() else x.frozen()


def own_state(x: Array) -> Array:
    """Inside a transform, the cell may write tensors into a state that began as a plain array."""
    return writable(x.copy("K")) if type(x) is np.ndarray and x.dtype.kind == "f" else own(x)


def checked_pair(result: Nest) -> tuple[Nest, Nest]:
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        got = f"{len(result)} values" if isinstance(result, (tuple, list)) else "a single value"
        raise TypeError(f"a cell must return a pair (state, y), got {got}. Either may be a tuple, and y may be None")
    return result[0], result[1]


def checked_loop(
    cell: Cell, params: Sequence[Nest], state: Nest, xs: Nest, mask: Array, axis: int, reverse: bool, length: int | None
) -> CellLoop:
    """The loop, once its shapes have been checked."""
    check_are_arrays((state, xs), "carried through a loop", lambda x: isinstance(x, Box))
    state, xs = tree_map(as_operand, joined(state)), tree_map(as_array, joined(xs))
    for param in leaves(params):
        if isinstance(param, np.ndarray):
            as_array(param)  # refuses a masked array
    mask = None if mask is None else as_array(joined(mask))
    shapes = [x.shape for x in leaves(xs)]
    if shapes:
        time, T = _time_axis_and_length(shapes, axis)
        if length is not None and length != T:
            raise ValueError(f"length is {length}, but xs has {T} steps along axis {axis}")
        if axis == 1:
            _check_batch_first(state, shapes[0])
    elif length is None or index(length) < 0:
        raise ValueError(f"with no xs, give the number of steps as length=, which is 0 or more; got length={length}")
    else:
        time, T = axis if mask is None else time_axis(axis, max(mask.ndim, axis + 1)), length
    filler = None
    if mask is not None:
        _check_mask(mask.shape, shapes, time, T)
        mask = mask if mask.dtype == bool else mask != 0
        xs, filler = (xs, mask), tree_map(lambda x: _filler(x, mask), xs)
    steps = range(T)[::-1] if reverse else range(T)
    return CellLoop(cell, state, xs, params, time, axis, steps, bool(reverse), state, filler, mask is not None)


def joined(nest: Nest) -> Nest:
    """Nested lists of numbers as one array, and any other nest as it is."""
    if type(nest) is not list or not nest:
        return nest
    kinds = set(map(type, leaves(nest)))
    if not kinds or not kinds <= {int, float, bool, Number}:
        return nest
    return np.stack([*map(joined, nest)]) if Number in kinds else np.asarray(nest)


def _time_axis_and_length(shapes: Sequence[Shape], axis: int) -> tuple[int, int]:
    """All parts of xs must agree on the sizes up to that of time."""
    found = {shape[: axis % len(shape) + 1] if -len(shape) <= axis < len(shape) else () for shape in shapes}
    if len(found) == 1 and () not in found:
        return axis % len(shapes[0]), shapes[0][axis]
    got = " and ".join(map(str, shapes))
    hint = f". {_AXIS_HINT}" if axis == 1 and len({shape[:1] for shape in shapes}) == 1 else ""
    if () not in found:
        raise ValueError(f"the parts of xs must have the same sizes up to their time axis, {axis}; got {got}{hint}")
    if axis == 1:
        raise ValueError(f"xs must have shape (N, T, ...), batch first; got {got}{hint}")
    raise ValueError(f"each part of xs must have the time axis {axis}; got {got}")


def _check_batch_first(state: Nest, shape: Shape) -> None:
    N, T = shape[:2]
    for h in leaves(state):
        rows: Shape = getattr(h, "shape", ())
        if len(rows) > 1 and rows[0] == T and T not in (N, 1):
            raise ValueError(
                f"the state has {T} rows, but xs of shape {shape} has {N}. "
                f"Sequences are batch-first, (N, T, ...). {_AXIS_HINT}"
            )


def _check_mask(mask: Shape, shapes: Sequence[Shape], time: int, T: int) -> None:
    if mask[time : time + 1] != (T,) or any(shape[: len(mask)] != mask for shape in shapes):
        names = {0: "(T,)", 1: "(N, T)"}.get(time, "(..., T)")
        expected = f"{names} = {shapes[0][: time + 1]}" if shapes else f"{names} with T = {T}"
        raise ValueError(f"mask must have shape {expected}, or more of the leading axes of xs; got {mask}")


def _filler(x: Array, mask: Array) -> Array:
    """What stands in for masked-out inputs. It is a real one, since a cell might turn zeros into NaN."""
    rest = x.shape[mask.ndim :]
    if not mask.size:
        return np.ones(rest, x.dtype)
    first = NUMPY[getitem](stop_gradient(x).reshape(mask.size, *rest), np.argmax(mask))
    return np.where(np.any(mask), first, x.dtype.type(x.dtype.kind == "f"))


def _masked_cell(state: Nest, inputs: tuple[Nest, Array], cell: Cell, filler: Nest, *params: Nest) -> tuple[Nest, Nest]:
    """`cell` where `keep` is true. Elsewhere the state stays, and y is 0."""
    x, keep = inputs
    x = tree_map(lambda x, filler: _select(keep, x, filler), x, filler)
    new, y = checked_pair(cell(tree_map(own, state), x, *params))
    new = tree_map(lambda new, old: _select(keep, new, old), new, state)
    return new, tree_map(lambda y: _select(keep, y, False), y)


def _select(keep: Array, a: Array, b: Array) -> Array:
    shape = np.shape(a)
    if shape[: keep.ndim] != keep.shape:
        raise ValueError(f"with a mask, the state and y must have one row per sequence; got shape {shape}")
    return np.where(keep.reshape(keep.shape + (1,) * (len(shape) - keep.ndim)), a, b)
