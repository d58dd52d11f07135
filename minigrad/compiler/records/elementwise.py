"""Ops that treat each element on its own. Their instructions are in `source/elementwise.py`."""

from collections.abc import Collection, Sequence

import numpy as np

from minigrad.compiler.graphs.graph import Value, apply_op, is_one_number
from minigrad.compiler.graphs.record import RECORDS, Labels, Record, Users, record, record_of
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.lowering.lower import Lowering
from minigrad.compiler.lowering.routes import Routes
from minigrad.compiler.lowering.scope import Target
from minigrad.compiler.lowering.steps import Body
from minigrad.compiler.lowering.views import order_of
from minigrad.compiler.records.common import args_of, from_the_end, others_are_zero, stretched
from minigrad.compiler.source.elementwise import OPS, can_alarm, can_compute, cost
from minigrad.engine.arraylike import Array
from minigrad.engine.op import ArrayType, Op

# Each multiplication rounds, so only these powers stay within a few units in the last place.
LOWEST_EXPONENT, HIGHEST_EXPONENT = -4, 8
FOLDED = {"greater", "negative", "multiply", "add", "astype"}  # on constants, NumPy does these while the graph is made
SLOW = {"divide", "sqrt"}  # one instruction, which takes as long as many


class Elementwise(Record):
    can_add = True

    def refusal(self, op: Op, args: Sequence[ArrayType]) -> str | None:
        if can_compute(op.name, tuple([arg.dtype for arg in args])):
            return None
        return f"it uses {op.name} on {' and '.join(str(arg.dtype) for arg in args)}, which has no compiled form"

    def lower(self, lowering: Lowering, value: Value) -> None:
        """The result lies as a whole argument does, so that the two loops can fuse."""
        scope, body, views = lowering.scope, Body(), [lowering.stretched(x, value.shape) for x in value.args]
        whole = (view for view in views if view.is_whole(value.shape))
        target = lowering.target(value, next((order_of(view) for view in whole if not scope.is_steady(view)), None))
        target.store(body, self.element(body, value, [*map(body.load, views)]))
        scope.loop(value.shape, body)

    def element(self, body: Body, value: Value, args: Sequence[int]) -> int:
        """The statement for one element of the value."""
        return body.apply(value.op.name, value.dtype, *args)

    def simplify(self, value: Value, args: list[Symbol], users: Users) -> Array:
        """The op on its arguments as they were before any broadcast, so that nothing is computed many times over."""
        args = [args_of(x)[0] if x.value.op.name == "broadcast_to" else x for x in args]
        numbers = [x.value.options["array"].array if is_one_number(x.value) else None for x in args]
        if (position := self.unchanged(value, numbers)) is not None:
            return stretched(args[position], value.shape)
        if value.op.name in FOLDED and all(number is not None for number in numbers):
            with np.errstate(all="ignore"):
                return stretched(args[0].level.symbol(apply_op(value, numbers)), value.shape)
        return stretched(apply_op(value, args), value.shape)

    def unchanged(self, value: Value, numbers: Sequence[np.ndarray | None]) -> int | None:
        """The position of an argument that the op only passes on, given those that are constant numbers."""
        return None

    def ties(self, value: Value) -> Labels:
        return from_the_end(value)

    def instructions(self, value: Value) -> int:
        return value.size * cost(value.op.name)

    def is_cheap(self, value: Value) -> bool:
        return True

    def can_fail(self, value: Value) -> bool:
        return can_alarm(value.op.name, value.dtype)

    def gains_by_hoisting(self, value: Value, varying: Collection[Value], is_tiny: bool) -> bool:
        return is_tiny and (cost(value.op.name) >= 10 or value.op.name in SLOW)


@record("subtract", "negative")
class Linear(Elementwise):
    def is_linear(self, value: Value, shared: Sequence[bool]) -> bool:
        return others_are_zero(value, shared)


@record("add")
class Add(Linear):
    def passes_sums(self, value: Value) -> bool:
        return all(x.shape == value.shape for x in value.args)

    def route(self, routes: Routes, value: Value, target: Target | None) -> bool:
        if target and target.adds and self.passes_sums(value) and any(_is_a_sum(x, routes) for x in value.args):
            routes.pass_on(value, target, [target, target])
            return True
        return super().route(routes, value, target)


def _is_a_sum(value: Value, routes: Routes) -> bool:
    """Whether some op that the value is the sum of would rather add its terms to a target than make a result."""
    while value not in routes.inputs and record_of(value).passes_sums(value):
        value, *others = value.args
        if any(record_of(x).is_sum or (not record_of(x).computes and record_of(x).passes_sums(x)) for x in others):
            return True
    return value not in routes.inputs and record_of(value).is_sum


@record("multiply")
class Multiply(Elementwise):
    def unchanged(self, value: Value, numbers: Sequence[np.ndarray | None]) -> int | None:
        return 1 if numbers[0] == 1 else 0 if numbers[1] == 1 else None

    def is_linear(self, value: Value, shared: Sequence[bool]) -> bool:
        return sum(shared) == 1


@record("divide")
class Divide(Elementwise):
    def is_linear(self, value: Value, shared: Sequence[bool]) -> bool:
        return not shared[1]


@record("where")
class Choosing(Elementwise):
    def unchanged(self, value: Value, numbers: Sequence[np.ndarray | None]) -> int | None:
        return None if numbers[0] is None else 1 if numbers[0] else 2


@record("astype", "positive", "stop_gradient")
class Copying(Elementwise):
    def unchanged(self, value: Value, numbers: Sequence[np.ndarray | None]) -> int | None:
        return 0 if value.dtype == value.args[0].dtype else None

    def is_linear(self, value: Value, shared: Sequence[bool]) -> bool:
        return value.dtype.kind == "f"


@record("fragile")
class Fragile(Record):
    """Only its gradient does anything."""

    def expand(self, value: Value, *args: Symbol) -> Array:
        return args[0]


@record("checked_ids")
class CheckedIds(Elementwise):
    def element(self, body: Body, value: Value, args: Sequence[int]) -> int:
        wide = np.dtype(np.int64)
        checked = body.apply("checked_ids", wide, body.cast(args[0], wide), body.number(value.options["count"], wide))
        return body.cast(checked, value.dtype)


@record("power")
class Power(Elementwise):
    def expand(self, value: Value, *args: Symbol) -> Array | None:
        return _fixed_power(args[0], value.options["exponent"]) if "exponent" in value.options else None


def _fixed_power(x: Array, exponent: float) -> Array:
    if exponent == 0:
        return np.ones(x.shape, x.dtype)
    if x.dtype.kind != "f" and exponent > 0:
        return _multiplied(x, int(exponent))
    if x.dtype == np.float16:  # NumPy rounds to float16 only once
        return _fixed_power(x.astype(np.float32), float(np.float16(exponent))).astype(x.dtype)
    if x.dtype.kind != "f" or not LOWEST_EXPONENT <= exponent <= HIGHEST_EXPONENT or exponent % 0.5:
        return np.power(x, np.array(exponent, x.dtype))
    if exponent == 0.5:
        return np.sqrt(x)
    whole = int(abs(exponent))
    if exponent % 1 == 0:
        return _multiplied(x if exponent > 0 else 1 / x, whole)
    root = np.where(x == -np.inf, np.inf, abs(np.sqrt(x)))  # unlike sqrt, a power ignores the sign of -0 and -inf
    if exponent > 0:
        return _multiplied(abs(x), whole) * root
    return (_multiplied(1 / abs(x), whole) if whole else 1) / root


def _multiplied(x: Array, times: int) -> Array:
    """x ** times, for times >= 1, by repeated squaring."""
    if times == 1:
        return x
    half = _multiplied(x, times // 2)
    return half * half * x if times % 2 else half * half


record(*OPS - RECORDS.keys())(Elementwise)
