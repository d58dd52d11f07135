"""`unroll`, compiled."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from minigrad.compiler.program import Program
from minigrad.compiler.run import run
from minigrad.compiler.standins import TRACER, NotCompilable, Symbol
from minigrad.compiler.trace import Trace, replay
from minigrad.engine.arraylike import Array
from minigrad.engine.mode import MODE
from minigrad.engine.tensor import Tensor, value_of
from minigrad.nn.compiling import program_for
from minigrad.nn.unroll import Cell, loop, prepare
from minigrad.ops.fusion import fuse
from minigrad.tree import leaves, refill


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
        program, traced = program_for(job, parts, sequences)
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


def scan_source(cell: Cell, state: Any, xs: Any, *params: Any, mask: Any = None) -> str:
    """The Python source that `scan` hands to Numba for these arguments: the forward pass, then the backward pass."""
    job = prepare(cell, state, xs, params, mask)
    return program_for(job, leaves(job[1]), leaves(job[2]))[0].source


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
