"""`matmul`, the one op for every product of two arrays. It has a letter for each axis, as in `np.einsum`."""

from collections.abc import Collection, Sequence
from math import prod
from string import ascii_letters

from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.graphs.record import Labels, Record, record
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.lowering.lower import Lowering
from minigrad.compiler.lowering.products import letter_sizes, lower_product
from minigrad.compiler.records.common import summed_wider
from minigrad.engine.arraylike import Array
from minigrad.engine.levels import Options


def _letters(value: Value) -> list[set[str]]:
    return [set(value.options[role]) for role in ("left", "right", "result")]


@record("matmul")
class Matmul(Record):
    can_add = is_sum = True
    work_per_instruction = 2

    def lower(self, lowering: Lowering, value: Value) -> None:
        operands = [lowering.views[x] for x in value.args]
        lowering.views[value] = lower_product(lowering.scope, value, operands, lowering.routes.targets.get(value))

    def expand(self, value: Value, *args: Symbol) -> Array | None:
        return summed_wider(value, args)

    def ties(self, value: Value) -> Labels:
        return [value.options[role] for role in ("result", "left", "right")]

    def is_linear(self, value: Value, shared: Sequence[bool]) -> bool:
        return sum(shared) == 1

    def instructions(self, value: Value) -> int:
        return prod(letter_sizes(value).values())

    def is_cheap(self, value: Value) -> bool:
        """An outer product is."""
        left, _, result = _letters(value)
        return left <= result

    def weight(self, value: Value, varying: Collection[Value]) -> Value | None:
        left, right, result = _letters(value)
        sides = zip(value.args, (left - right, right - left))
        return next((x for x, columns in sides if x not in varying and columns and left & right - result), None)

    def gains_by_hoisting(self, value: Value, varying: Collection[Value], is_tiny: bool) -> bool:
        return not is_tiny and self.weight(value, varying) is not None

    def over_steps(self, value: Value) -> Options:
        t = next(letter for letter in ascii_letters if letter not in letter_sizes(value))
        return value.options | {"left": t + value.options["left"], "right": t + value.options["right"]}

    def gains_over_steps(self, value: Value, is_tiny: bool) -> bool:
        """Unless a product has both rows and columns, stacking its arguments takes as long as the product."""
        left, right, _ = _letters(value)
        return not is_tiny and bool(left - right and right - left)
