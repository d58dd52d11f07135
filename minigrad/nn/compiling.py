"""From a call of `scan` to a compiled program, with as little tracing as is safe."""

from collections.abc import Container
from functools import partial
from itertools import count, repeat
from types import FunctionType
from typing import Any
from weakref import WeakSet

import numpy as np

from minigrad.compiler.program import Program
from minigrad.compiler.standins import NeedsNumbers, NotCompilable, Symbol
from minigrad.compiler.trace import Space, Trace, same, space_for, trace
from minigrad.engine.arraylike import Array
from minigrad.engine.tensor import Tensor
from minigrad.nn.cells import gru_cell, lstm_cell, rnn_cell
from minigrad.nn.origins import again, can_repeat, origin_of
from minigrad.nn.purity import Reads
from minigrad.nn.unroll import Cell, masked_cell, prepare, step
from minigrad.tree import NESTS, leaves, refill

PURE = WeakSet[Cell]([rnn_cell, lstm_cell, gru_cell])
ARRAYS, FUNCTIONS = {np.ndarray, Tensor, Symbol}, {FunctionType, partial}
Job = tuple[Cell, Any, Any, tuple[Any, ...]]  # the cell, state, xs and params


def pure(cell: Cell) -> Cell:
    """A decorator that promises that the cell reads nothing but its arguments, as the built-in cells do.

    `scan` then traces it once for each set of shapes, even if it cannot prove that this is safe. So the cell must not
    look at its params' values, and any function among them must keep the same promise.
    """
    PURE.add(cell)
    return cell


class Form:
    """What calls have in common whose state and xs have the same nesting, shapes and dtypes."""

    def __init__(self, job: Job, parts: list[Array], sequences: list[Array]) -> None:
        self.T, self.is_empty = sequences[0].shape[1], any(0 in x.shape for x in parts + sequences)
        inputs = tuple((x.shape[:1] + x.shape[2:], x.dtype) for x in sequences)
        self.space = space_for(tuple((h.shape, h.dtype) for h in parts), inputs)
        self.shortcuts = self.space.shortcuts.setdefault(_describe((job[1], refill(job[2], self.space.inputs)), []), {})


_forms: dict[Any, Form] = {}


def checked(job: Job, mask: Any) -> tuple[Job, Form, list[Array], list[Array]]:
    """The job as `prepare` gives it, its form, and its state and xs, flat. A known form needs no checks."""
    parts: list[Array] = []
    sequences: list[Array] = []
    form = _forms.get((_describe(job[1], parts), _describe(job[2], sequences))) if mask is None else None
    if form is None:
        job, parts, sequences = prepare(*job, mask), [], []
        key = _describe(job[1], parts), _describe(job[2], sequences)
        if len(_forms) > 512:
            _forms.clear()
        form = _forms.get(key) or _forms.setdefault(key, Form(job, parts, sequences))
    return job, form, parts, sequences


def _describe(tree: Any, found: list[Array]) -> Any:
    """The nesting, shapes and dtypes of a tree, as a key. Its arrays are added to `found`."""
    if type(tree) in ARRAYS:
        found.append(tree)
        return tree.shape, tree.dtype
    if isinstance(tree, dict):
        return dict, *tree, _describe([*tree.values()], found)
    return (type(tree), *map(_describe, tree, repeat(found))) if isinstance(tree, NESTS) else type(tree)


def program_for(job: Job, form: Form, parts: list[Array]) -> tuple[Program, Trace]:
    """The program for this call, and the values that it takes. `parts` is the state, flat."""
    cell, state, xs, params = job
    users_cell = params[0] if cell is masked_cell else cell
    if type(users_cell) in FUNCTIONS and (by_params := form.shortcuts.get(users_cell)):
        program, known, reads = by_params.get(_signature(cell, params), (None, None, None))
        if program and (reads is None or reads.unchanged()):
            return program, Trace(known.outputs, known.y, [*map(again, known.captured, repeat(params))], known.scalars)

    space, given = form.space, dict(zip(map(id, leaves(params)), count()))
    try:
        traced = trace(space, step, job, given)
    except NeedsNumbers:  # perhaps for `E[ids]`: a tensor can be indexed by a stand-in, but an array cannot
        tensors = tuple([Tensor(p) if type(p) is np.ndarray and p.dtype.kind == "f" else p for p in params])
        if list(map(id, tensors)) == list(map(id, params)):
            raise
        program, traced = program_for((cell, state, xs, tensors), form, parts)
        return program, traced._replace(captured=[x if id(x) in given else _plain(x) for x in traced.captured])

    program, last = space.programs.get(traced.outputs, (None, None))
    if program is None:
        dtypes = [np.promote_types(h.dtype, new.dtype) for h, new in zip(parts, traced.outputs)]
        if dtypes != [h.dtype for h in parts]:  # the first step would widen the state
            wider = refill(state, [h.astype(dtype) for h, dtype in zip(parts, dtypes)])
            return program_for(*checked((cell, wider, xs, params), None)[:3])

    # Two traces must agree. The last call's will do for one, if it was of the same code and took the same values.
    origins: list[Any] = [*map(given.get, map(id, traced.captured))]
    if None in origins:
        origins = [origin_of(x, given) for x in traced.captured]
    this = getattr(users_cell, "__code__", type(users_cell)), traced.scalars, origins
    if this != last or None in origins:
        if not same(traced, trace(space, step, job, given)):
            raise NotCompilable("two traces of it differ, as when it draws random numbers or counts its calls")
        program = program or Program(space, traced.outputs)
        space.programs[traced.outputs] = program, this

    program.traces += 1
    promised = type(users_cell) is FunctionType and users_cell in PURE and partial not in map(type, params)
    worth_a_proof = program.traces >= 4 and program.traces.bit_count() == 1  # a failed one is tried ever more rarely
    if not (promised or worth_a_proof) or type(users_cell) not in FUNCTIONS:
        return program, traced
    signature = _signature(cell, params)
    if None not in signature and len(given) == len(params) and all(map(can_repeat, origins)):
        reads = None if promised else _prove(space, job, given, traced)
        if promised or reads:
            form.shortcuts.setdefault(users_cell, {})[signature] = program, traced._replace(captured=origins), reads
    return program, traced


def _signature(cell: Cell, params: tuple[Any, ...]) -> tuple[Any, ...]:
    return cell, *[(p.shape, p.dtype) if type(p) in ARRAYS else p if type(p) in FUNCTIONS else None for p in params]


def _prove(space: Space, job: Job, given: Container[int], traced: Trace) -> Reads | None:
    """What must stay unchanged for the trace to stay the same, whatever the params hold. None if that is unknown."""
    cell, state, xs, params = job
    blanks = [p if type(p) in FUNCTIONS else Symbol("captured", (-1,), p.shape, p.dtype) for p in params]
    try:
        reads = Reads(cell, *[p for p in params if type(p) in FUNCTIONS])
        trace(space, step, (cell, state, xs, blanks), ())  # which fails if the cell looks at its params' values
    except Exception:
        return None
    return reads if same(traced, trace(space, step, job, given)) else None  # another thread may have changed something


def _plain(x: Array) -> Array:
    return x._value if type(x) is Tensor and not x.requires_grad else x
