"""The trace of a user's function: its arguments are inputs, and so is whatever it is supplied with."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import count

import numpy as np

from minigrad.compiler.graphs.graph import INPUT, Graph, Value, needed_for, type_of
from minigrad.compiler.graphs.symbols import NeedsNumbers, Number, Symbol
from minigrad.compiler.graphs.tracing import Trace
from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Function, Shape, as_array
from minigrad.engine.levels import Box, place_of
from minigrad.engine.op import ArrayType, Op
from minigrad.engine.tensor import Tensor, Weight
from minigrad.transforms.inputs import Extras, Maker, Supply
from minigrad.transforms.signatures import is_number, with_operands
from minigrad.transforms.trust.reach import Reach
from minigrad.tree import Nest


class FunctionTrace(Trace):
    def __init__(self, lifts: bool, is_inner: bool = False) -> None:
        super().__init__(lifts, is_inner=is_inner)
        self.inputs: list[Value] = []  # one for each operand
        self._supplies: dict[Value, Supply] = {}
        self._numbers: dict[Value, int] = {}  # the inputs that stand for plain numbers, and their positions

    @property
    def draws_masks(self) -> bool:
        return any(supply.random for supply in self._supplies.values())

    def argument(self, x: Array) -> Symbol:
        symbol = self.input(type_of(as_array(x)), weak=is_number(x))
        symbol.is_array = isinstance(x, np.ndarray)
        self.inputs.append(symbol.value)
        return symbol

    def arguments(self, nest: Nest, fixed: Collection[int] = ()) -> Nest:
        """The nest with symbols for its operands, except at the `fixed` positions. One object is one symbol."""
        positions, symbols = count(), dict[int, Symbol]()

        def symbol_for(x: Array) -> Array:
            position, symbol = next(positions), self.argument(x)
            if not isinstance(x, float | np.generic):
                return symbols.setdefault(id(x), symbol)
            self._numbers[symbol.value] = position
            return x if position in fixed else symbol

        return with_operands(nest, symbol_for)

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

    def finished(self, outputs: Sequence[Array], reach: Reach) -> tuple[Graph, Extras]:
        """The graph, whose inputs are the operands and then the extras. An unused mask is still drawn."""
        masks = [value for value, supply in self._supplies.items() if supply.random]
        graph, captured = self.closed(self.inputs, outputs, keep=masks)
        return graph, Extras(dict(zip(graph.inputs[len(self.inputs) :], captured)), self._supplies, reach)


class CallTrace(FunctionTrace):
    """The trace of a whole call. It follows NumPy in `a += b`."""

    largest_constant = 1024  # the program then does not hold the array, and serves an equal call with other numbers

    def __init__(self, lifts: bool) -> None:
        super().__init__(lifts)
        self._arguments: list[Symbol] = []  # those that must not be changed
        self._boxed: dict[Value, bool] = {}

    def argument(self, x: Array) -> Symbol:
        symbol = super().argument(x)
        self._boxed[symbol.value] = isinstance(x, Box)
        if symbol.is_array or (type(x) is Tensor and type(x.node) is Weight):
            self._arguments.append(symbol)
        return symbol

    def update(self, target: Box, result: Array) -> Array:
        """A symbol that stands for an array takes the new value, so that every name for it sees the change."""
        assert isinstance(target, Symbol)
        if place_of(target).memory in [place_of(x).memory for x in self._arguments]:
            self.write(target)
        if not (target.shape or target.is_array) or not isinstance(result, Symbol) or self.is_boxed(result.value):
            return super().update(target, result)
        if result.level is not self:
            self.write(target)
        if result.shape != target.shape or not np.can_cast(result.dtype, target.dtype, "same_kind"):
            self.refuse("the result of an operator such as += does not fit its array")  # NumPy will say why
        super().update(target, result)  # its views do not follow
        target.value = (result if result.dtype == target.dtype else result.astype(target.dtype)).value
        target.place = None
        return target

    def stands_for(self, symbol: Symbol) -> type:
        return Tensor if self.is_boxed(symbol.value) else super().stands_for(symbol)

    def is_boxed(self, value: Value) -> bool:
        """Whether this would be a tensor without `jit`, and not an array. Comparisons and the like give arrays."""
        for new in needed_for([value], self._boxed):
            follows = new.dtype.kind not in "iub" and any(self._boxed[arg] for arg in new.args)
            self._boxed[new] = follows or isinstance(self.captured.get(new), Box)
        return self._boxed[value]


class StepTrace(FunctionTrace):
    """The trace of one step of a loop, or of a branch."""

    def __init__(self) -> None:
        super().__init__(lifts=True, is_inner=True)
        self._params: set[Value] = set()

    def arguments(self, nest: Nest, fixed: Collection[int] = ()) -> Nest:
        start = len(self.inputs)
        given = super().arguments(nest, fixed)
        self._params.update(self.inputs[start:])
        return given

    def slice_of(self, kind: ArrayType) -> Symbol:
        """An input for one step of a sequence."""
        symbol = self.input(kind)
        self.inputs.append(symbol.value)
        return symbol

    def supply(self, make: Callable[[Shape], Array], shape: Shape, random: bool) -> Array:
        if random:
            self.refuse("it draws random numbers (make the dropout masks outside, and pass them in with xs)")
        return super().supply(make, shape, random)

    def update(self, target: Box, result: Array) -> Array:
        """A step may be given arrays or tensors, so `h += x` compiles only where it means the same for both."""
        assert isinstance(target, Symbol)
        whole = target.value
        while isinstance(whole.op, Op) and whole.op.is_view:
            whole = whole.args[0]
        if type(target) is not Number and (whole in self.captured or whole in self._params):
            self.write(target)  # NumPy would change the caller's array
        if target.shape and type_of(result) != target.value.type:
            self.refuse("an operator such as += would change the shape or dtype of its array (write a = a + b)")
        return super().update(target, result)
