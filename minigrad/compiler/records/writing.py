"""Writes. Each is a copy of the old array and then a store. If nothing else needs the old one, no copy is made."""

from math import prod

import numpy as np

from minigrad.compiler.graphs.graph import Value, apply_op
from minigrad.compiler.graphs.indices import taken_whole
from minigrad.compiler.graphs.record import Labels, Record, record
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.lowering.lower import Lowering
from minigrad.compiler.lowering.scope import Target
from minigrad.compiler.lowering.steps import Body
from minigrad.compiler.lowering.views import View, order_of
from minigrad.compiler.records.look_ups import look_up
from minigrad.engine.arraylike import Array


class Writing(Record):
    overwrites_operand = True

    def copy_old(self, lowering: Lowering, value: Value) -> View:
        old = lowering.views[value.args[0]]
        target, body = lowering.target(value, order_of(old) if old.is_whole(value.shape) else None), Body()
        target.store(body, body.load(old))
        lowering.scope.loop(value.shape, body, takes_over=True)
        return target.view

    def instructions(self, value: Value) -> int:
        return value.size


@record("updated")
class Updated(Writing):
    def lower(self, lowering: Lowering, value: Value) -> None:
        part, place = value.args[1], self.copy_old(lowering, value).indexed(value.shape, value.options["index"])
        lowering.scope.copy(lowering.views[part], part.shape, Target(place))

    def ties(self, value: Value) -> Labels:
        part = taken_whole(value.options["index"], value.shape)
        whole = [axis if axis in part else None for axis in range(len(value.shape))]
        return [whole, whole, part]


@record("replaced")
class Replaced(Writing):
    def expand(self, value: Value, *args: Symbol) -> Array | None:
        """The ids in one row. A loop may take its axes in any order, but the last of some repeats must come last."""
        old, rows, *ids = args
        rest = old.shape[len(ids) :]
        picked = rows.shape[: rows.ndim - len(rest)]
        if len(picked) < 2:
            return None
        in_a_row: list[Array] = [np.broadcast_to(i, picked).reshape(prod(picked)) for i in ids]
        return apply_op(value, [old, rows.reshape(prod(picked), *rest), *in_a_row])

    def lower(self, lowering: Lowering, value: Value) -> None:
        body, (_, rows, *ids) = Body(), value.args
        self.copy_old(lowering, value)
        place = look_up(lowering, body, value, rows, ids)
        element = body.load(lowering.stretched(rows, rows.shape))
        body.add(place._replace(name="store", args=(element, *place.args)))
        lowering.scope.loop(rows.shape, body)
