"""An op is a function of arrays, together with a rule for the gradient of each operand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from inspect import signature
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Shape
from minigrad.engine.levels import Option
from minigrad.engine.memory import to_apply

if TYPE_CHECKING:
    from minigrad.engine.node import Node


class Rule:
    """One operand's share of the gradient, as a function of `g`, the gradient of the op's result.

    The function's other parameters say what it reads, and the graph keeps only that. For `x * y` the rules are
    `lambda g, y: g * y` and `lambda g, x: g * x`. These names can be asked for:

        x, y, z    the first, second and third operand, whichever operand the rule is for
        operands   all the operands
        ids        those that have no rule, which for `x[rows, columns]` are the indices
        out        the result
        x_shape    the shape of the operand that the rule is for, which need not be the first
        position   that operand's place among the operands, from 0

    Any other name is one of the op's options, such as `axis`.
    """

    def __init__(self, function: Callable[..., Array], reads: Sequence[str] = ()) -> None:
        self.function = function
        self.reads = reads or tuple(signature(function).parameters)[1:]


class Kind(Enum):
    """How the elements of an op's result depend on those of its operands. `masks.py` needs to know."""

    ELEMENTWISE = auto()  # each on the elements at the same place
    WHERE = auto()  # likewise, but on only one of two operands
    FRAGILE = auto()  # likewise, and its slope may be NaN for elements that indexing then leaves out
    MOVES = auto()  # elements are only moved about, repeated or added
    OTHER = auto()  # in any other way. This is always safe, but a mask stops here.


class ArrayType(NamedTuple):
    """All that is known of an array, short of its values."""

    shape: Shape
    dtype: np.dtype


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    """Call it as `op(*operands, **options)`. Operands are arrays or numbers. Options are settings, like `axis`."""

    name: str
    forward: Callable[..., Array]  # the op on plain arrays
    rules: Sequence[Rule | None] = ()  # None for an operand with no gradient. With no rules, results are plain arrays.
    kind: Kind = Kind.OTHER
    variadic: bool = False  # whether the last rule serves all further operands too

    # For `jit` and `scan`: (*operands' types, **options) -> the result's type.
    infer: Callable[..., ArrayType] | None = None
    # For `vmap`: (which operands are batched, *operands, **options) -> the results. A batch is always the first axis.
    batch: Callable[..., Array] | None = None
    # For an elementwise op: (*operands' dtypes, **options) -> those in which NumPy computes it, and then the result's.
    # A Python number is given as its type, `float` or `int`.
    dtypes: Callable[..., Sequence[np.dtype]] | None = None
    node: "type[Node] | None" = None  # the class of its nodes, if they do more than call each rule

    def __call__(self, *operands: Array, **options: Option) -> Array:
        level, current = to_apply(operands)
        if level is None:
            return self.forward(*operands, **options)
        now = mode.current()
        if now.jit or now.watchers:
            return level.divert(now, self, current, options)
        return level.apply(self, current, options)

    def rule(self, position: int) -> Rule | None:
        if position < len(self.rules):
            return self.rules[position]
        return self.rules[-1] if self.variadic else None
