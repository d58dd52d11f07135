"""Ops that go along one axis, and make each element from the one before."""

import numpy as np

from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.graphs.record import Labels, Record, record
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.lowering.lower import Lowering
from minigrad.compiler.lowering.steps import Body
from minigrad.compiler.records.common import all_but
from minigrad.engine.arraylike import Array


class Running(Record):
    can_add = True
    first: float  # what stands before the first element

    def following(self, body: Body, dtype: np.dtype, before: int, *elements: int) -> int:
        """The statement for an element of the value, from the one before and those of the arguments."""
        raise NotImplementedError

    def lower(self, lowering: Lowering, value: Value) -> None:
        body, dtype = Body(), value.dtype
        elements = [body.cast(body.load(lowering.stretched(x, value.shape)), dtype) for x in value.args]
        before = body.carry(body.number(self.first, dtype))
        element = self.following(body, dtype, before, *elements)
        body.set_next(before, element)
        lowering.target(value).store(body, element)
        lowering.scope.loop(value.shape, body, sequential=_axis(value))

    def ties(self, value: Value) -> Labels:
        return all_but(value, _axis(value))


def _axis(value: Value) -> int:
    return value.options.get("axis", len(value.shape) - 1)


@record("cumsum")
class RunningSum(Running):
    first = -0.0  # which, unlike 0, leaves every number as it is

    def following(self, body: Body, dtype: np.dtype, before: int, *elements: int) -> int:
        return body.apply("add", dtype, before, *elements)


@record("cumprod")
class RunningProduct(Running):
    first = 1

    def following(self, body: Body, dtype: np.dtype, before: int, *elements: int) -> int:
        return body.apply("multiply", dtype, before, *elements)


@record("prod")
class LastRunningProduct(Record):
    def expand(self, value: Value, *args: Symbol) -> Array:
        """As in NumPy, only the whole product of float16 is rounded."""
        factors = args[0].astype(np.float32) if value.dtype == np.float16 else args[0]
        return np.cumprod(factors, -1)[..., -1].astype(value.dtype)


@record("recurrence")
class Recurrence(Running):
    first = 0

    def following(self, body: Body, dtype: np.dtype, before: int, *elements: int) -> int:
        (a, b), zero, boolean = elements, body.number(0, dtype), np.dtype(bool)
        has_zero = body.apply("logical_or", boolean, *[body.apply("equal", boolean, x, zero) for x in (a, before)])
        return body.apply(
            "where", dtype, has_zero, b, body.apply("add", dtype, body.apply("multiply", dtype, a, before), b)
        )
