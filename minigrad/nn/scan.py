"""`unroll`, compiled."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from minigrad.compiler.program import Program
from minigrad.compiler.run import run
from minigrad.compiler.standins import NotCompilable, Symbol
from minigrad.compiler.trace import Trace, replay, same, space_for, trace
from minigrad.engine.arraylike import Array, StandIn
from minigrad.engine.fusion import fuse
from minigrad.engine.mode import MODE
from minigrad.engine.tensor import Tensor
from minigrad.engine.tree import leaves, refill
from minigrad.nn.cells import gru_cell, lstm_cell, rnn_cell
from minigrad.nn.layers import embed
from minigrad.nn.unroll import Cell, loop, masked_cell, prepare, step

PURE = (rnn_cell, lstm_cell, gru_cell)  # these need not be traced again for the same shapes


class NotCompiledWarning(UserWarning):
    """`scan` ran a cell through `unroll`. The results are the same, but they come more slowly."""


def scan(cell: Cell, state: Any, xs: Any, *params: Any, mask: Any = None) -> tuple[Any, Any]:
    """`(final_state, ys)`, as `unroll` gives them, from compiled code.

    xs is (N, T, ...), each part of the state is (N, ...), and ys is (N, T, ...). The cell must be pure: it is called
    on stand-ins, and not once per step. One that cannot be compiled runs through `unroll`, with a warning.
    """
    job = prepare(cell, state, xs, params, mask)
    sequences = leaves(job[2])
    if any(not x.size or isinstance(x, StandIn) for x in (*sequences, *leaves(job[1]))) or any(
        getattr(watcher, "wants_each_op", False) for watcher in MODE.get().watchers
    ):
        return loop(*job)
    try:
        program, traced, state = _compile(*job)
    except Exception as error:  # if it is the cell's own fault, unroll raises it again, from real arrays
        reason = str(error) if isinstance(error, NotCompilable) else f"tracing it raised {error!r}"
    else:
        return _run(program, traced, state, sequences)
    result = loop(*job)
    name = getattr(cell, "__name__", type(cell).__name__)
    warnings.warn(f"scan cannot compile {name}, so it ran through unroll: {reason}", NotCompiledWarning, stacklevel=2)
    return result


def scan_source(cell: Cell, state: Any, xs: Any, *params: Any, mask: Any = None) -> str:
    """The Python source that `scan` hands to Numba for these arguments: the forward pass, then the backward pass."""
    return _compile(*prepare(cell, state, xs, params, mask))[0].source


def _compile(cell: Cell, state: Any, xs: Any, params: tuple[Any, ...]) -> tuple[Program, Trace, Any]:
    parts, sequences = leaves(state), leaves(xs)
    space = space_for(
        tuple([(h.shape, h.dtype) for h in parts]), tuple([((x.shape[0], *x.shape[2:]), x.dtype) for x in sequences])
    )
    shortcut = _shortcut(cell, state, params)
    if shortcut in space.shortcuts:
        program, traced, positions = space.shortcuts[shortcut]
        return program, traced._replace(captured=[params[i] for i in positions]), state

    if any(x.dtype.kind in "iu" for x in sequences):  # only a tensor can be indexed by a stand-in
        params = tuple([Tensor(p) if type(p) is np.ndarray and p.dtype.kind == "f" else p for p in params])
    given = leaves(params)
    trace_once = partial(trace, space, lambda state, x: step(cell, state, x, params), state, xs, given)
    traced = trace_once()
    wider = [np.promote_types(h.dtype, new.dtype) for h, new in zip(parts, traced.outputs)]
    if wider != [h.dtype for h in parts]:  # the first step would widen the state
        return _compile(cell, refill(state, [h.astype(dtype) for h, dtype in zip(parts, wider)]), xs, params)

    # Two traces must agree. The last call's will do for one of them, unless the cell brought in values of its own.
    program, scalars = space.programs.get(traced.outputs, (None, None))
    ids = list(map(id, given))
    if (scalars != traced.scalars or not set(map(id, traced.captured)) <= set(ids)) and not same(traced, trace_once()):
        raise NotCompilable("two traces of it differ, as when it draws random numbers or counts its calls")
    program = program or Program(space, traced.outputs)
    space.programs[traced.outputs] = program, traced.scalars
    if shortcut and len(set(map(id, params))) == len(params) and set(map(id, traced.captured)) <= set(map(id, params)):
        positions = [list(map(id, params)).index(id(x)) for x in traced.captured]
        space.shortcuts[shortcut] = program, traced._replace(captured=[]), positions
    return program, traced, state


def _shortcut(cell: Cell, state: Any, params: tuple[Any, ...]) -> Any:
    """For a built-in cell, masked or not, everything but the shapes of the state and input that decides its trace."""
    inner, arrays = (params[0], params[1:]) if cell is masked_cell else (cell, params)
    if inner in PURE and all(type(p) in (Tensor, np.ndarray) for p in arrays):
        return cell, inner, type(state), *[(p.shape, p.dtype) for p in arrays]
    return None


def _run(program: Program, traced: Trace, state: Any, sequences: list[Array]) -> tuple[Any, Any]:
    captured, scalars, T = traced.captured, traced.scalars, sequences[0].shape[1]
    operands = leaves(state)
    for x in program.sequences:
        if x.kind == "lookup":
            table, ids = captured[x.args[0]], np.asarray(sequences[x.args[1].args[0]], np.intp)
            operands.append(embed(table, np.where((-len(table) <= ids) & (ids < 0), ids + len(table), ids)))
        else:
            operands.append(sequences[x.args[0]])
    operands += [captured[x.args[0].args[0]] for x in program.weights]
    constant = {id(x._value) for x in operands if type(x) is Tensor}
    outputs = fuse(
        "scan", partial(run, program, T, scalars, constant), partial(_unrolled, program, T, scalars), *operands
    )
    return refill(state, outputs), refill(traced.y, outputs[len(program.state) :])


def _unrolled(program: Program, T: int, scalars: list[float], *arrays: Array) -> list[Array]:
    """What the compiled code computes, through the engine. It replays the trace: the cell may have changed since."""
    first, count = len(program.state), len(program.state) + len(program.sequences)
    weights = {
        x: w if x.kind == "matrix" else np.broadcast_to(w, x.shape) for x, w in zip(program.weights, arrays[count:])
    }

    def cell(state: list[Array], x: list[Array]) -> tuple[list[Array], list[Array]]:
        values: dict[Symbol, Array] = dict(zip(program.operands[:count], [*state, *x])) | weights
        outputs = replay(program.outputs, lambda leaf: scalars[leaf.args[0]] if leaf.kind == "scalar" else values[leaf])
        return outputs[:first], outputs[first:]

    clock = np.empty((program.N, T))  # a cell may ignore all of its inputs
    state, ys = loop(cell, list(arrays[:first]), [*arrays[first:count], clock], ())
    return [*state, *ys]
