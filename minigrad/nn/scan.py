"""`unroll`, compiled."""

import warnings
from functools import partial
from types import FunctionType
from typing import Any
from weakref import WeakSet

import numpy as np

from minigrad.compiler.program import Program
from minigrad.compiler.run import run
from minigrad.compiler.standins import TRACER, NeedsNumbers, NotCompilable, Symbol
from minigrad.compiler.trace import Trace, replay, same, space_for, trace
from minigrad.engine.arraylike import Array
from minigrad.engine.mode import MODE
from minigrad.engine.tensor import Tensor, value_of
from minigrad.nn.cells import gru_cell, lstm_cell, rnn_cell
from minigrad.nn.unroll import Cell, loop, masked_cell, prepare, step
from minigrad.ops.fusion import fuse
from minigrad.tree import NESTS, leaves, refill

PURE = WeakSet[Cell]([rnn_cell, lstm_cell, gru_cell])


class NotCompiledWarning(UserWarning):
    """`scan` ran a cell through `unroll`. The results are the same, but they come more slowly."""


def scan(cell: Cell, state: Any, xs: Any, *params: Any, mask: Any = None) -> tuple[Any, Any]:
    """`(final_state, ys)`, as `unroll` gives them, from compiled code.

    xs is (N, T, ...), each part of the state is (N, ...), and ys is (N, T, ...). The cell must be pure: it is called
    on stand-ins, and not once per step. One that cannot be compiled runs through `unroll`, with a warning.
    """
    job = prepare(cell, state, xs, params, mask)
    parts, sequences, watchers = leaves(job[1]), leaves(job[2]), MODE.get().watchers
    empty_or_nested = TRACER.get(None) or [x for x in parts + sequences if 0 in x.shape]
    if empty_or_nested or (watchers and any(hasattr(watcher, "wants_each_op") for watcher in watchers)):
        return loop(*job)
    try:
        program, traced = _compile(*job, parts, sequences)
        operands = _operands(program, traced, parts, sequences)
    except Exception as error:  # if it is the cell's own fault, unroll raises it again, from real arrays
        reason = str(error) if isinstance(error, NotCompilable) else f"tracing it raised {error!r}"
    else:
        T, constant = sequences[0].shape[1], [id(x._value) for x in operands if type(x) is Tensor]
        compiled, unrolled = (
            partial(run, program, T, traced.scalars, constant),
            partial(_unrolled, program, T, traced.scalars),
        )
        outputs = fuse("scan", compiled, unrolled, *operands)
        if program.mixes_dtypes:
            outputs = [y if y.dtype.kind == "f" else value_of(y).copy() for y in outputs]
        return refill(state, outputs), refill(traced.y, outputs[len(parts) :])
    result = loop(*job)
    name = getattr(cell, "__name__", type(cell).__name__)
    warnings.warn(f"scan cannot compile {name}, so it ran through unroll: {reason}", NotCompiledWarning, stacklevel=2)
    return result


def pure(cell: Cell) -> Cell:
    """A decorator that promises that the cell reads nothing but its arguments, as the built-in cells do.

    `scan` then traces it once for each set of shapes, not at every call, which saves some 30 µs a call. So the cell
    must not look at its params' values, and any function among them must keep the same promise.
    """
    PURE.add(cell)
    return cell


def scan_source(cell: Cell, state: Any, xs: Any, *params: Any, mask: Any = None) -> str:
    """The Python source that `scan` hands to Numba for these arguments: the forward pass, then the backward pass."""
    job = prepare(cell, state, xs, params, mask)
    return _compile(*job, leaves(job[1]), leaves(job[2]))[0].source


def _compile(
    cell: Cell, state: Any, xs: Any, params: tuple[Any, ...], parts: list[Array], sequences: list[Array]
) -> tuple[Program, Trace]:
    """The program for this call, from a trace of the cell. `parts` and `sequences` are the leaves of state and xs."""
    space = space_for(
        tuple([(h.shape, h.dtype) for h in map(value_of, parts)]),
        tuple([(x.shape[:1] + x.shape[2:], x.dtype) for x in map(value_of, sequences)]),
    )
    shortcut = _shortcut(cell, state, xs, params)
    if shortcut in space.shortcuts:
        program, (outputs, y, positions, scalars) = space.shortcuts[shortcut]
        return program, Trace(outputs, y, [params[i] for i in positions], scalars)

    given = set(map(id, leaves(params)))
    trace_once = partial(trace, space, lambda state, x: step(cell, state, x, params), state, xs, given)
    try:
        traced = trace_once()
    except NeedsNumbers:  # perhaps for `E[ids]`: a tensor can be indexed by a stand-in, but an array cannot
        tensors = tuple([Tensor(p) if type(p) is np.ndarray and p.dtype.kind == "f" else p for p in params])
        if list(map(id, tensors)) == list(map(id, params)):
            raise
        program, traced = _compile(cell, state, xs, tensors, parts, sequences)
        return program, traced._replace(captured=[x if id(x) in given else _plain(x) for x in traced.captured])
    if [h.dtype for h in parts] != (
        dtypes := [np.promote_types(h.dtype, y.dtype) for h, y in zip(parts, traced.outputs)]
    ):
        wider = [h.astype(dtype) for h, dtype in zip(parts, dtypes)]  # as the first step would make them
        return _compile(cell, state, xs, params, wider, sequences)

    # Two traces must agree. The last call's will do for one of them, unless the cell brought in arrays of its own.
    program, scalars = space.programs.get(traced.outputs, (None, None))
    if (scalars != traced.scalars or not given.issuperset(map(id, traced.captured))) and not same(traced, trace_once()):
        raise NotCompilable("two traces of it differ, as when it draws random numbers or counts its calls")
    program = program or Program(space, traced.outputs)
    space.programs[traced.outputs] = program, traced.scalars
    if shortcut:
        positions = {id(p): i for i, p in enumerate(params)}
        if len(positions) == len(params) and all(id(x) in positions for x in traced.captured):
            space.shortcuts[shortcut] = program, traced._replace(captured=[positions[id(x)] for x in traced.captured])
    return program, traced


def _plain(x: Array) -> Array:
    return x._value if type(x) is Tensor and not x.requires_grad else x


def _shortcut(cell: Cell, state: Any, xs: Any, params: tuple[Any, ...]) -> Any:
    """For a `pure` cell, masked or not, everything but the shapes of the state and input that decides its trace."""
    inner = params[0] if cell is masked_cell else cell
    if type(inner) is not FunctionType or inner not in PURE:
        return None
    specs = [
        (p.shape, p.dtype) if type(p) is np.ndarray else p if type(p) is FunctionType else None
        for p in map(value_of, params)
    ]
    return None if None in specs else (cell, _nesting(state), _nesting(xs), *specs)


def _nesting(tree: Any) -> Any:
    if not isinstance(tree, NESTS):
        return tree is None
    return (type(tree), *(zip(tree, map(_nesting, tree.values())) if isinstance(tree, dict) else map(_nesting, tree)))


def _operands(program: Program, traced: Trace, parts: list[Array], sequences: list[Array]) -> list[Array]:
    """An array or tensor for each of the program's operands, with the token ids checked."""
    for x, limit in program.limits:
        ids = value_of((parts if x.kind == "state" else sequences)[x.args[0]])
        if not 0 <= ids.min() <= ids.max() < limit:
            raise NotCompilable(f"its token ids are not all from 0 to {limit - 1}")
    operands = parts + [sequences[x.args[0]] for x in program.sequences]
    operands += [traced.captured[x.args[0].args[0]] for x in program.weights]
    return operands


def _unrolled(program: Program, T: int, scalars: list[float], *arrays: Array) -> list[Array]:
    """What the compiled code computes, through the engine. It replays the trace: the cell may have changed since."""
    first, count = len(program.state), len(program.state) + len(program.sequences)
    weights = {
        x: np.broadcast_to(w, x.shape) if x.kind == "rows" else w for x, w in zip(program.weights, arrays[count:])
    }

    def cell(state: list[Array], x: list[Array]) -> tuple[list[Array], list[Array]]:
        values: dict[Symbol, Array] = dict(zip(program.operands[:count], [*state, *x])) | weights
        outputs = replay(program.outputs, lambda leaf: scalars[leaf.args[0]] if leaf.kind == "scalar" else values[leaf])
        return outputs[:first], outputs[first:]

    clock = np.empty((program.N, T))  # a cell may ignore all of its inputs
    state, ys = loop(cell, list(arrays[:first]), [*arrays[first:count], clock], ())
    return [*state, *ys]
