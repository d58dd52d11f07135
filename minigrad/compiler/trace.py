"""Step 1: run a cell once on stand-ins, to learn what one step computes."""

from collections.abc import Callable, Container
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.standins import NotCompilable, Symbol, thawed
from minigrad.compiler.tracer import Tracer
from minigrad.engine.arraylike import Array
from minigrad.engine.tensor import value_of
from minigrad.tree import leaves, pairs, refill

Spec = tuple[tuple[int, ...], np.dtype[Any]]


class Space:
    """All that is known about cells whose state and input have these shapes and dtypes."""

    def __init__(self, state: tuple[Spec, ...], inputs: tuple[Spec, ...]) -> None:
        self.N = inputs[0][0][0]
        self.state = [Symbol("state", (i,), *spec) for i, spec in enumerate(state)]
        self.inputs = [Symbol("input", (i,), *spec) for i, spec in enumerate(inputs)]
        self.known: dict[Any, Any] = {}  # stand-ins, by how they were made
        self.programs: dict[Any, Any] = {}  # by a trace's outputs
        self.shortcuts: dict[Any, Any] = {}  # by nesting, then by cell and params: for cells that need no tracing


space_for = lru_cache(256)(Space)


class Trace(NamedTuple):
    """One step of a cell: the stand-ins for its new state and its y, and what it took from outside."""

    outputs: tuple[Symbol, ...]  # the state's leaves, then y's
    y: Any  # y as the cell nested it
    captured: list[Array]
    scalars: list[float]


def trace(space: Space, step: Callable[..., Any], job: tuple[Any, ...], given: Container[int]) -> Trace:
    """Trace `step(cell, state, x, params)`. The params are not stand-ins: what needs only them is simply computed."""
    cell, state, xs, params = job
    with Tracer(space.known, space.N, given) as tracer:
        new, y = step(cell, refill(state, space.state), refill(xs, space.inputs), params)
        outputs = [*map(itemgetter(1), pairs(state, new)), *leaves(y)]
        if set(map(type, outputs)) != {Symbol}:
            outputs = [x if type(x) is Symbol else _constant_output(tracer, x) for x in outputs]
    return Trace(tuple(outputs), y, tracer.captured, tracer.scalars)


def _constant_output(tracer: Tracer, x: Array) -> Array:
    if np.shape(x)[:1] != (tracer.N,):
        raise NotCompilable("a part of its new state or of y has no row for each sequence")
    return np.positive(tracer.operand(x))


def same(a: Trace, b: Trace) -> bool:
    """Whether two traces do the same ops on the same values."""

    def equal(x: Any, y: Any) -> bool:
        x, y = value_of(x), value_of(y)
        return x is y or np.array_equal(x, y) or np.array_equal(x, y, equal_nan=True)

    return (
        list(map(id, a.outputs)) == list(map(id, b.outputs))
        and (a.scalars == b.scalars or equal(a.scalars, b.scalars))
        and len(a.captured) == len(b.captured)
        and all(map(equal, a.captured, b.captured))
    )


def replay(outputs: tuple[Symbol, ...], leaf: Callable[[Symbol], Array]) -> list[Array]:
    """Do a traced step again through the engine. `leaf` gives the value of each leaf."""
    values: dict[Symbol, Array] = {}

    def value(x: Any) -> Array:
        if type(x) is not Symbol:
            return thawed(x)
        if x not in values:
            values[x] = x.op.apply(*map(value, x.args[:-1] if x.kind == "user" else x.args)) if x.op else leaf(x)
        return values[x]

    return [value(x) for x in outputs]
