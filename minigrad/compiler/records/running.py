"""Ops that go along one axis, and make each element from the one before."""

from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.graphs.record import Labels, Record, record
from minigrad.compiler.lowering.lower import Lowering
from minigrad.compiler.lowering.steps import Body
from minigrad.compiler.records.common import all_but


@record("cumsum")
class RunningSum(Record):
    can_add = True

    def lower(self, lowering: Lowering, value: Value) -> None:
        body = Body()
        term = body.cast(body.load(lowering.stretched(value.args[0], value.shape)), value.dtype)
        before = body.carry(body.number(0, value.dtype))
        total = body.apply("add", value.dtype, before, term)
        body.set_next(before, total)
        lowering.target(value).store(body, total)
        lowering.scope.loop(value.shape, body, sequential=value.options["axis"])

    def ties(self, value: Value) -> Labels:
        return all_but(value, value.options["axis"])
