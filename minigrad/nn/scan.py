"""`unroll`, compiled."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from minigrad.compiler.program import Program
from minigrad.compiler.run import run
from minigrad.compiler.standins import TRACER, NotCompilable, Symbol
from minigrad.compiler.trace import replay
from minigrad.engine.arraylike import Array
from minigrad.engine.mode import MODE
from minigrad.engine.tensor import Tensor, value_of
from minigrad.nn.compiling import checked, program_for
from minigrad.nn.layers import in_range
from minigrad.nn.unroll import Cell, loop
from minigrad.ops.fusion import fuse
from minigrad.tree import refill


class NotCompiledWarning(UserWarning):
    """`scan` ran a cell through `unroll`. The results are the same, but they come more slowly."""


def scan(cell: Cell, state: Any, xs: Any, *params: Any, mask: Any = None) -> tuple[Any, Any]:
    """`(final_state, ys)`, as `unroll` gives them, from compiled code.

    xs is (N, T, ...), each part of the state is (N, ...), and ys is (N, T, ...). The cell must be pure: it is called
    on stand-ins, and not once per step. One that cannot be compiled runs through `unroll`, with a warning.
    """
    job, form, parts, sequences = checked((cell, state, xs, params), mask)
    watchers = MODE.get().watchers
    if form.is_empty or TRACER.get() or (watchers and any(hasattr(w, "wants_each_op") for w in watchers)):
        return loop(*job)
    try:
        program, traced = program_for(job, form, parts)
        for x, limit in program.limits:
            if not in_range(value_of((parts if x.kind == "state" else sequences)[x.args[0]]), limit):
                raise NotCompilable(f"its token ids are not all from 0 to {limit - 1}")
    except Exception as error:  # if it is the cell's own fault, unroll raises it again, from real arrays
        reason = str(error) if isinstance(error, NotCompilable) else f"tracing it raised {error!r}"
    else:
        operands = (
            *parts,
            *map(sequences.__getitem__, program.sequence_slots),
            *map(traced.captured.__getitem__, program.weight_slots),
        )
        compiled = partial(run, program, form.T, traced.scalars, tuple(map(type, operands)))
        outputs = fuse("scan", compiled, partial(_unrolled, program, form.T, traced.scalars), *operands)
        if program.mixes_dtypes:
            outputs = [y if type(y) is not Tensor or y.dtype.kind == "f" else y._value.copy() for y in outputs]
        rest = iter(outputs)
        return refill(job[1], rest), refill(traced.y, rest)
    result = loop(*job)
    name = getattr(cell, "__name__", type(cell).__name__)
    warnings.warn(f"scan cannot compile {name}, so it ran through unroll: {reason}", NotCompiledWarning, stacklevel=2)
    return result


def scan_source(cell: Cell, state: Any, xs: Any, *params: Any, mask: Any = None) -> str:
    """The Python source that `scan` hands to Numba for these arguments: the forward pass, then the backward pass."""
    return program_for(*checked((cell, state, xs, params), mask)[:3])[0].source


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
