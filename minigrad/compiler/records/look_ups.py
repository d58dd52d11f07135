"""Ops that pick rows of a table by ids: `gather` reads them, and `scatter` adds to them."""

from collections.abc import Collection, Sequence
from math import prod

import numpy as np

from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.graphs.record import Labels, Record, record
from minigrad.compiler.lowering.lower import Lowering
from minigrad.compiler.lowering.steps import Body, Statement
from minigrad.engine.levels import Options


def look_up(lowering: Lowering, body: Body, table: Value, rows: Value, ids: Sequence[Value]) -> Statement:
    """The load of an element of the table, in a loop over the elements of the rows that the ids pick."""
    rest = len(table.shape) - len(ids)
    picked, strides = rows.shape[: len(rows.shape) - rest], lowering.views[table].strides
    if prod(picked) and 0 in table.shape[: len(ids)]:
        raise IndexError("an index is out of bounds for an axis with size 0")
    views = [lowering.stretched(x, picked) for x in ids]
    picks = [body.cast(body.load(view.strided(view.strides + (0,) * rest)), np.dtype(np.int64)) for view in views]
    view = lowering.views[table].strided((0,) * len(picked) + strides[len(ids) :])
    return Statement("load", (*picks,), table.dtype, view, tuple(zip(table.shape[: len(ids)], strides)))


def _labels(table: Value, rows: Value, ids: Sequence[Value]) -> Labels:
    """Those of the table, the rows, and each of the ids."""
    rest = len(table.shape) - len(ids)
    of_ids = [range(-rest - len(x.shape), -rest) for x in ids]
    return [[*[None] * len(ids), *range(-rest, 0)], range(-len(rows.shape), 0), *of_ids]


@record("gather")
class Gather(Record):
    can_add = moves_rows = True

    def lower(self, lowering: Lowering, value: Value) -> None:
        body, (table, *ids) = Body(), value.args
        element = body.add(look_up(lowering, body, table, value, ids))
        lowering.target(value, range(len(value.shape))).store(body, element)
        lowering.scope.loop(value.shape, body)

    def ties(self, value: Value) -> Labels:
        table, rows, *ids = _labels(value.args[0], value, value.args[1:])
        return [rows, table, *ids]

    def instructions(self, value: Value) -> int:
        return value.size

    def is_cheap(self, value: Value) -> bool:
        return True

    def gains_by_hoisting(self, value: Value, varying: Collection[Value], is_tiny: bool) -> bool:
        return is_tiny and value.args[0] not in varying


@record("scatter")
class Scatter(Record):
    can_add = is_sum = moves_rows = True

    def lower(self, lowering: Lowering, value: Value) -> None:
        body, (rows, *ids) = Body(), value.args
        target = lowering.target(value, order=range(len(value.shape)))
        if not target.adds:
            lowering.scope.zero_later(target.view, value.shape)
        place = look_up(lowering, body, value, rows, ids)
        element = body.load(lowering.stretched(rows, rows.shape))
        body.add(place._replace(name="store", args=(element, *place.args), combine="add", is_first=False))
        lowering.scope.loop(rows.shape, body)

    def ties(self, value: Value) -> Labels:
        return _labels(value, value.args[0], value.args[1:])

    def is_linear(self, value: Value, shared: Sequence[bool]) -> bool:
        return not any(shared[1:])

    def instructions(self, value: Value) -> int:
        return value.args[0].size

    def over_steps(self, value: Value) -> Options | None:
        return value.options if len({ids.shape for ids in value.args[1:]}) == 1 else None

    def gains_over_steps(self, value: Value, is_tiny: bool) -> bool:
        return is_tiny
