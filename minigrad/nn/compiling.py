"""From a call of `scan` to a compiled program, with as little tracing as is safe."""

from functools import partial
from types import FunctionType
from typing import Any
from weakref import WeakSet

import numpy as np

from minigrad.compiler.program import Program
from minigrad.compiler.standins import NeedsNumbers, NotCompilable
from minigrad.compiler.trace import Space, Trace, same, space_for, trace
from minigrad.engine.arraylike import Array
from minigrad.engine.memory import is_basic
from minigrad.engine.tensor import Tensor, value_of
from minigrad.nn.cells import gru_cell, lstm_cell, rnn_cell
from minigrad.nn.unroll import Cell, masked_cell, step
from minigrad.tree import NESTS, leaves

PURE = WeakSet[Cell]([rnn_cell, lstm_cell, gru_cell])
Job = tuple[Cell, Any, Any, tuple[Any, ...]]  # the cell, state, xs and params


def pure(cell: Cell) -> Cell:
    """A decorator that promises that the cell reads nothing but its arguments, as the built-in cells do.

    `scan` then traces it once for each set of shapes, not at every call, which saves some tens of microseconds a call.
    So the cell must not look at its params' values, and any function among them must keep the same promise.
    """
    PURE.add(cell)
    return cell


def program_for(job: Job, parts: list[Array], sequences: list[Array]) -> tuple[Program, Trace]:
    """The program for this call, and the values that it takes. `parts` and `sequences` are state and xs, flat."""
    space = space_for(
        tuple([(h.shape, h.dtype) for h in map(value_of, parts)]),
        tuple([(x.shape[:1] + x.shape[2:], x.dtype) for x in map(value_of, sequences)]),
    )
    cell, state, xs, params = job
    users_cell = params[0] if cell is masked_cell else cell
    shortcut = _signature(job) if type(users_cell) is FunctionType and users_cell in PURE else None
    if shortcut in space.shortcuts:
        program, (outputs, y, positions, scalars) = space.shortcuts[shortcut]
        return program, Trace(outputs, y, [params[i] for i in positions], scalars)

    given = {id(p): i for i, p in enumerate(leaves(params))}
    trace_once = partial(trace, space, lambda state, x: step(cell, state, x, params), state, xs, given)
    try:
        traced = trace_once()
    except NeedsNumbers:  # perhaps for `E[ids]`: a tensor can be indexed by a stand-in, but an array cannot
        tensors = tuple([Tensor(p) if type(p) is np.ndarray and p.dtype.kind == "f" else p for p in params])
        if list(map(id, tensors)) == list(map(id, params)):
            raise
        program, traced = program_for((cell, state, xs, tensors), parts, sequences)
        return program, traced._replace(captured=[x if id(x) in given else _plain(x) for x in traced.captured])

    dtypes = [np.promote_types(h.dtype, new.dtype) for h, new in zip(parts, traced.outputs)]
    if dtypes != [h.dtype for h in parts]:  # the first step would widen the state
        return program_for(job, [h.astype(dtype) for h, dtype in zip(parts, dtypes)], sequences)

    origins = [_origin(x, given) for x in traced.captured]
    program = _confirmed(space, traced, trace_once, getattr(users_cell, "__code__", type(users_cell)), origins)
    if shortcut and len(given) == len(params) and all(type(origin) is int for origin in origins):
        space.shortcuts[shortcut] = program, traced._replace(captured=origins)
    return program, traced


def _confirmed(space: Space, traced: Trace, trace_again: Any, code: Any, origins: list[Any]) -> Program:
    """Two traces must agree. The last call's will do for one, if it was of the same code and took the same values."""
    program, last = space.programs.get(traced.outputs, (None, None))
    this = code, traced.scalars, origins
    if (this != last or None in origins) and not same(traced, trace_again()):
        raise NotCompilable("two traces of it differ, as when it draws random numbers or counts its calls")
    program = program or Program(space, traced.outputs)
    space.programs[traced.outputs] = program, this
    return program


def _origin(x: Any, given: dict[int, int], depth: int = 3) -> Any:
    """Which param x is, or how a few ops made it from params and numbers, as `W.T` or `p[0]` are. Else None."""
    if id(x) in given:
        return given[id(x)]
    if type(x) is not Tensor or not x.op or not depth:
        return None
    parts = [
        _origin(t, given, depth - 1) if type(t) is Tensor else (arg,) if type(arg) is float or is_basic(arg) else None
        for t, arg in zip(x.inputs, x._args)
    ]
    return None if None in parts else (x.op, *parts)


def _plain(x: Array) -> Array:
    return x._value if type(x) is Tensor and not x.requires_grad else x


def _signature(job: Job) -> Any:
    """Everything but the shapes of the state and input that decides a pure cell's trace; None for unusual params."""
    cell, state, xs, params = job
    specs = [
        (p.shape, p.dtype) if type(p) is np.ndarray else p if type(p) is FunctionType else None
        for p in map(value_of, params)
    ]
    return None if None in specs else (cell, _nesting(state), _nesting(xs), *specs)


def _nesting(tree: Any) -> Any:
    if not isinstance(tree, NESTS):
        return tree is None
    return (type(tree), *(zip(tree, map(_nesting, tree.values())) if isinstance(tree, dict) else map(_nesting, tree)))
