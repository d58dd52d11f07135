"""What the compiler asks about an op. An op compiles if it has a record, and `compiler/records/` has them all."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import TYPE_CHECKING, TypeVar

from minigrad.compiler.graphs.graph import Value
from minigrad.engine.arraylike import Array
from minigrad.engine.levels import Options
from minigrad.engine.op import ArrayType, Op

if TYPE_CHECKING:
    from minigrad.compiler.graphs.symbols import Symbol
    from minigrad.compiler.lowering.lower import Lowering
    from minigrad.compiler.lowering.routes import Routes
    from minigrad.compiler.lowering.scope import Target

Labels = Sequence[Sequence[Hashable | None]]  # for a value and then each of its arguments, a label for each axis
Users = dict[Value, list[Value | None]]  # as `Graph.users` gives them


class Record:
    """A subclass must have `lower` or `expand`. The other defaults are right for any op, and overriding gains speed."""

    # Whether it compiles

    def refusal(self, op: Op, args: Sequence[ArrayType]) -> str | None:
        """Why the op does not compile on these arguments, in words that can follow "because". None if it does."""
        return None

    # How it is computed

    def lower(self, lowering: "Lowering", value: Value) -> None:
        """Add the steps that compute the value at `lowering.target(value)`."""
        raise NotImplementedError(f"the record of {value.op.name} has no `lower`, and its `expand` gave None")

    def expand(self, value: Value, *args: "Symbol") -> Array | None:
        """The value, computed from `args` by other ops. None if it is to be lowered as it is."""
        return None

    def simplify(self, value: Value, args: list["Symbol"], users: Users) -> Array | None:
        """The value in a cheaper form, if there is one. Unlike what `expand` gives, that is not looked at again."""
        return None

    # Which axes it ties together

    def ties(self, value: Value) -> Labels:
        """A label for each axis of the value, and of each argument, as in `np.einsum`.

        Axes with one label are the same axis: a range of it in the value needs only that range in the arguments.
        A label that the value lacks is summed over. An axis along which the op does anything else has None.
        """
        return [[None] * len(x.shape) for x in (value, *value.args)]

    def is_linear(self, value: Value, shared: Sequence[bool]) -> bool:
        """Whether the op may be done on each share of the arguments marked as `shared`, and the results added."""
        return False

    moves_rows = False  # whether it picks whole rows by ids, and so wants each row to lie together

    # What it costs

    computes = True  # a slice, for one, does not
    work_per_instruction = 4  # in the unit of `machine.work`

    def instructions(self, value: Value) -> int:
        """About how many scalar instructions the value takes."""
        return max(x.size for x in (value, *value.args)) if self.computes else 0

    def is_cheap(self, value: Value) -> bool:
        """Whether computing the value again takes about as long as reading it from a tape."""
        return False

    def can_fail(self, value: Value) -> bool:
        """Whether some numbers make it sound the alarm or run for ever. If not, it may run where it is not needed."""
        return True

    keeps_operand = False  # whether its gradient needs the very operand, and not one that might be rounded otherwise

    # Where its result goes

    can_add = False  # whether `lower` can be given a target that `adds`
    overwrites_operand = False  # whether it may take the memory of its first argument, once that has been read
    is_sum = False  # whether it adds up terms, which may as well go into such a target one by one

    def passes_sums(self, value: Value) -> bool:
        """Whether a sum of such values is this op on the sums of their arguments."""
        return False

    def route(self, routes: "Routes", value: Value, target: "Target | None") -> bool:
        """Arrange for the value to come into being in the target, if it has one. False if it must be copied there."""
        if target is not None and self.computes:
            routes.targets[value] = target
        return self.computes

    # How it leaves a scan. `varying` has the values that differ from step to step.

    def weight(self, value: Value, varying: Collection[Value]) -> Value | None:
        """The matrix, the same at every step, by which the op multiplies the step's data."""
        return None

    def gains_by_hoisting(self, value: Value, varying: Collection[Value], is_tiny: bool) -> bool:
        """Whether it is quicker for many steps at once. Inside a scan that `is_tiny`, it would have no vectors."""
        return False

    def over_steps(self, value: Value) -> Options | None:
        """The options with which the op, given its arguments for all the steps, gives the sum of its values."""
        return None

    def gains_over_steps(self, value: Value, is_tiny: bool) -> bool:
        """Whether that is worth stacking its arguments for."""
        return False


RECORDS: dict[str, Record] = {}
R = TypeVar("R", bound=type[Record])


def record(*names: str) -> Callable[[R], R]:
    """Make the decorated class the record of the ops with these names."""

    def register(kind: R) -> R:
        assert RECORDS.keys().isdisjoint(names), f"an op has one record, but {RECORDS.keys() & names} would have two"
        RECORDS.update(dict.fromkeys(names, kind()))
        return kind

    return register


def record_of(value: Value) -> Record:
    return RECORDS[value.op.name]


def refusal(op: Op, args: Sequence[ArrayType]) -> str | None:
    """Why this op cannot be compiled on these arguments, or None if it can."""
    if op.name not in RECORDS:
        return f"it uses {op.name}, which has no compiled form"
    return RECORDS[op.name].refusal(op, args)
