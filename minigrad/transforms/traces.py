"""The trace of a user's function: its arguments are inputs, and so is whatever it is supplied with."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import count

import numpy as np

from minigrad.compiler.graphs.graph import INPUT, Graph, Value, needed_for, type_of
from minigrad.compiler.graphs.origins import Origin
from minigrad.compiler.graphs.symbols import NeedsNumbers, Symbol
from minigrad.compiler.rolling.tracing import RollingTrace
from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Function, Shape, as_array
from minigrad.engine.levels import Box, Options
from minigrad.engine.op import ArrayType, Op
from minigrad.engine.tensor import Tensor, Weight
from minigrad.transforms.inputs import Extras, Maker, Supply
from minigrad.transforms.signatures import is_in_c_order, is_number, with_operands
from minigrad.transforms.trust.reach import Reach
from minigrad.tree import Nest


class FunctionTrace(RollingTrace):
    may_not_run = False  # whether it is not yet known that Python would call the function, as for a branch

    def __init__(self, lifts: bool) -> None:
        super().__init__(lifts)
        self.inputs: list[Value] = []  # one for each operand
        self._supplies: dict[Value, Supply] = {}
        self._numbers: dict[Value, int] = {}  # the inputs that stand for plain numbers, and their positions
        self._arrays: dict[int, int] = {}  # the positions of the caller's arrays, by the births of their symbols
        self._weights: set[int] = set()  # the births of those that stand for weights
        self._errors = np.geterr()  # the caller's, which compiled code does not heed

    @property
    def draws_masks(self) -> bool:
        return any(supply.random for supply in self._supplies.values())

    def argument(self, x: Array) -> Symbol:
        symbol = self.input(type_of(as_array(x)), weak=is_number(x))
        symbol.is_array = not x.is_scalar() if isinstance(x, Box) else isinstance(x, np.ndarray)
        self.origins.note(symbol.value, x)
        self.inputs.append(symbol.value)
        return symbol

    def arguments(self, nest: Nest, fixed: Collection[int] = ()) -> Nest:
        """The nest with symbols for its operands, except at the `fixed` positions. One object is one symbol."""
        positions, symbols = count(), dict[int, Symbol]()

        def symbol_for(x: Array) -> Array:
            position, symbol = next(positions), self.argument(x)
            if position in fixed:
                return x
            if isinstance(x, (float, np.generic)):
                self._numbers[symbol.value] = position
                return symbol
            if symbols.setdefault(id(x), symbol) is symbol:
                self._arrays[symbol.birth] = len(self.inputs) - 1
                if type(x) is Tensor and type(x.node) is Weight:
                    self._weights.add(symbol.birth)
            return symbols[id(x)]

        return with_operands(nest, symbol_for)

    def apply(self, op: Op, operands: Sequence[Array], options: Options) -> Array:
        """A function that asks NumPy to raise an error at an overflow or the like may depend on getting it."""
        if "raise" in dict(np.geterr().items() - self._errors.items()).values():
            self.refuse("it asks np.errstate to raise errors, which compiled code cannot (test with np.isfinite)")
        return super().apply(op, operands, options)

    def changes_in_place(self, target: Box) -> bool:
        return target.birth in self._weights or super().changes_in_place(target)

    def check_write(self, root: Box) -> None:
        if root.birth in self._weights:
            self.refuse("it changes a weight in place (return the new value instead)")
        super().check_write(root)

    def numbers_needed(self) -> list[int]:
        """If the trace failed only for want of the values of some numbers among the arguments: their positions."""
        if not isinstance(self.refused, NeedsNumbers):
            return []
        inputs = [x for x in needed_for([self.refused.value]) if x.op is INPUT]
        inputs = [x for x in inputs if x in self._supplies or not isinstance(self.captured.get(x), np.ndarray)]
        return [self._numbers[x] for x in inputs] if all(x in self._numbers for x in inputs) else []

    def call(self, f: Function, *args: Nest, **options: Nest) -> Nest:
        """f's result. The trace also takes the ops on tensors that f closes over, so those are inputs too."""
        with mode.using(mode.current()._replace(watchers=(), jit=self)):
            return self.run(partial(f, *args, **options))

    def supply(self, make: Callable[[Shape], Array], shape: Shape, random: bool) -> Array:
        assert isinstance(make, Maker)
        symbol = self.input(ArrayType(shape, make.dtype))
        self.captured[symbol.value] = None if random else super().supply(make, shape, random)  # masks are drawn later
        self._supplies[symbol.value] = Supply(make, shape, random)
        return symbol

    def numbers(self, value: Value) -> np.ndarray | None:
        return None if value in self._supplies else super().numbers(value)

    def finished(self, outputs: Sequence[Array], reach: Reach) -> tuple[Graph, Extras]:
        """The graph, whose inputs are the operands and then the extras. An unused mask is still drawn."""
        masks = [value for value, supply in self._supplies.items() if supply.random]
        graph, captured = self.closed(self.inputs, outputs, keep=masks)
        return graph, Extras(dict(zip(graph.inputs[len(self.inputs) :], captured)), self._supplies, reach)


class CallTrace(FunctionTrace):
    """The trace of a whole call."""

    largest_constant = 1024  # the program then does not hold the array, and serves an equal call with other numbers

    def __init__(self, lifts: bool) -> None:
        super().__init__(lifts)
        self.written: dict[int, Symbol] = {}  # the arguments that the function writes to, by position
        self.unshared: set[int] = set()  # those that must share no memory with anything else, for the trace to hold

    def argument(self, x: Array) -> Symbol:
        symbol = super().argument(x)
        self.origins.note_order(symbol.value, is_in_c_order(x))
        return symbol

    def check_write(self, root: Box) -> None:
        super().check_write(root)
        if (position := self._arrays.get(root.birth)) is not None:
            assert type(root) is Symbol
            self.written[position] = root
            self.unshared.add(position)

    def check_is_alone(self, root: Box) -> None:
        if (position := self._arrays.get(root.birth)) is not None:
            self.unshared.add(position)

    def stands_for(self, symbol: Symbol) -> type:
        return Tensor if self.is_boxed(symbol.value) else super().stands_for(symbol)

    def is_boxed(self, value: Value) -> bool:
        """Whether this would be a tensor without `jit`, and not an array. Comparisons and the like give arrays."""
        return (value.dtype.kind == "f" or value.op is INPUT) and self.origins.origin(value) is not Origin.PLAIN


class StepTrace(FunctionTrace):
    """The trace of one step of a loop, or of a branch."""

    def __init__(self, may_not_run: bool = False) -> None:
        super().__init__(lifts=True)
        self.may_not_run = may_not_run

    def slice_of(self, kind: ArrayType, sequence: Array) -> Symbol:
        """An input for one step of a sequence."""
        symbol = self.input(kind)
        self.inputs.append(symbol.value)
        self.origins.note(symbol.value, sequence)
        return symbol

    def check_write(self, root: Box) -> None:
        if root.birth in self._arrays:  # NumPy would change the caller's array
            self.check_outer_write(root, ())
        super().check_write(root)

    def supply(self, make: Callable[[Shape], Array], shape: Shape, random: bool) -> Array:
        if random:
            self.refuse("it draws random numbers (make the dropout masks outside, and pass them in with xs)")
        return super().supply(make, shape, random)
