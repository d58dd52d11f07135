"""One call of a function, traced to a program that serves every call with the same signature."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple, NoReturn

import numpy as np

from minigrad.compiler.graphs.graph import Graph, NotCompilable, Value, needed_for, type_of
from minigrad.compiler.graphs.symbols import Number, Symbol
from minigrad.compiler.graphs.tracing import Trace
from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Function, Shape, as_array
from minigrad.engine.copies import snapshot
from minigrad.engine.levels import Box, Options, place_of
from minigrad.engine.tensor import Tensor, Weight, outside, value_of
from minigrad.transforms.guards import Guards
from minigrad.transforms.impurity import Draws, same_values
from minigrad.transforms.program import Program
from minigrad.transforms.signatures import PLAIN_VALUES, Builder, as_tensors, builder, is_run_time, result_at
from minigrad.tree import Nest, leaves, tree_map

SIGNATURES = 256  # kept for each function
_program: Callable[[str, Graph], Program] = lru_cache(256)(Program)


def changed_in_place(what: str) -> TypeError:
    return TypeError(
        f"a function under jit must not change {what} in place. Return the new value: write w = w - g for w -= g, "
        "params, state = optimizer.step(params, grads, state) for update, and mg.clipped for clip_by_norm"
    )


class Supply(NamedTuple):
    """An operand that is made afresh at each call: see `mode.supply`."""

    make: Callable[[Shape], Array]
    shape: Shape
    random: bool
    value: Value

    def made(self) -> Array:
        x = as_array(mode.supply(self.make, self.shape, self.random))
        return x if x.dtype == self.value.dtype else x.astype(self.value.dtype)


class CallTrace(Trace):
    """The trace of a whole function. It has inputs for what is supplied, and follows NumPy in `a += b`."""

    largest_constant = 1024  # the program then does not hold the array, and serves an equal call with other numbers

    def __init__(self, lifts: bool, generators: Sequence[object]) -> None:
        super().__init__(lifts)
        self.supplies: list[Supply] = []
        self.has_drawn = False  # whether the function has used a generator, other than through `supply`
        self._generators, self._draws = generators, Draws(generators)
        self._arguments: list[Symbol] = []  # those that must not be changed
        self._boxed: dict[Value, bool] = {}

    def argument(self, x: Array) -> Symbol:
        symbol = self.input(type_of(as_array(x)), weak=type(x) in (float, Number))
        symbol.is_array = isinstance(x, np.ndarray)
        self._boxed[symbol.value] = isinstance(x, Box)
        if symbol.is_array or (type(x) is Tensor and type(x.node) is Weight):
            self._arguments.append(symbol)
        return symbol

    def call(self, f: Function, args: Sequence[Nest], options: Options) -> Nest:
        try:
            with mode.using(mode.current()._replace(watchers=(), jit=self)):
                return self.run(partial(f, *args, **options))
        finally:
            self.has_drawn |= self._draws.were_made()

    def supply(self, make: Callable[[Shape], Array], shape: Shape, random: bool) -> Array:
        self.has_drawn |= random and self._draws.were_made()
        first = make(shape) if self.outer is None else self.outer.supply(make, shape, random)
        if random:
            self._draws = Draws(self._generators)
        symbol = self.input(type_of(as_array(first)), weak=type(first) is float)
        self.captured[symbol.value] = as_array(first)
        self.supplies.append(Supply(make, shape, random, symbol.value))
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

    def write(self, target: Array) -> NoReturn:
        if any(target is x for x in self._arguments):
            raise changed_in_place("an argument")
        super().write(target)

    def stands_for(self, symbol: Symbol) -> type:
        return Tensor if self.is_boxed(symbol.value) else super().stands_for(symbol)

    def is_boxed(self, value: Value) -> bool:
        """Whether this would be a tensor without `jit`, and not an array. Comparisons and the like give arrays."""
        for new in needed_for([value], self._boxed):
            follows = new.dtype.kind not in "iub" and any(self._boxed[arg] for arg in new.args)
            self._boxed[new] = follows or isinstance(self.captured.get(new), Box)
        return self._boxed[value]


class Traced:
    """Call it with the operands that `describe` finds among the arguments, for the function's result."""

    guards: Guards | None = None  # what must still hold for it to be the function's

    def __init__(
        self, name: str, f: Function, args: Sequence[Nest], options: Options, trace: CallTrace | None = None
    ) -> None:
        trace = trace or CallTrace(False, ())
        given = tree_map(lambda x: trace.argument(x) if is_run_time(x) else x, (tuple(args), options))
        before = leaves(given)
        inputs = [x.value for x in before if isinstance(x, Symbol)]
        result = trace.call(f, *given)
        if [*map(id, leaves(given))] != [*map(id, before)]:
            raise changed_in_place("a list or dict among its arguments")

        outputs: list[Symbol] = []
        self._build = builder(result, lambda y: _output(y, trace, outputs))
        graph, self.captured = trace.closed(inputs, outputs, keep=[s.value for s in trace.supplies if s.random])
        places = {value: k for k, value in enumerate(graph.inputs[len(inputs) :])}
        self.supplies = {places[s.value]: s for s in trace.supplies if s.value in places}  # by place in `captured`
        self.program, self._gives_tensors = _program(name, graph), trace.met_tensor
        # A program gives only tensors if it is given one. So does `scan`, but a function may give arrays beside them.
        is_mixed = name == "jit" and not trace.met_tensor and any(map(trace.is_boxed, graph.inputs))
        self._plain = [k for k, y in enumerate(graph.outputs) if is_mixed and not trace.is_boxed(y)]

    def __call__(self, operands: list[Array], supplied: bool = False) -> Nest:
        """With `supplied`, the values that were made during the trace are used, as they must be exactly once."""
        captured = self.captured
        if self.supplies and not supplied:
            captured = captured.copy()
            for place, supply in self.supplies.items():
                captured[place] = supply.made()
        results = self.program(*operands, *captured)
        for k in self._plain:
            results[k] = snapshot(value_of(results[k]))
        return self._build(as_tensors(results) if self._gives_tensors else results)

    def is_same_as(self, other: "Traced") -> bool:
        if self.program.graph != other.program.graph:
            return False
        fixed = [k for k in range(len(self.captured)) if k not in self.supplies]
        return same_values([self.captured[k] for k in fixed], [other.captured[k] for k in fixed])


def _output(y: Array, trace: Trace, outputs: list[Symbol]) -> Builder:
    """The way from the program's results to this leaf of the function's. Arrays are added to `outputs`."""
    if isinstance(y, str) and trace.was_formatted:
        raise NotCompilable("it returns a string, into which it may have written a traced value")
    if type(y) is float or isinstance(y, (*PLAIN_VALUES, np.generic)):
        return lambda _: y
    if not is_run_time(y):
        raise NotCompilable(
            f"it returns an object of type {type(y).__name__} (return arrays in lists, tuples or dicts)"
        )
    symbol = trace.symbol(y)
    symbol.is_array = True
    outputs.append(symbol)
    return result_at(len(outputs) - 1, y if isinstance(y := outside(y), Symbol) else symbol)


class Slot:
    """What is known of the calls with one signature."""

    traced: Traced | None = None
    refusal: NotCompilable | None = None

    def current(self) -> Traced | None:
        """The trace, unless it is out of date."""
        traced = self.traced
        return traced if traced is None or traced.guards is None or traced.guards.hold() else None


class Calls:
    """The slots of a function's latest signatures."""

    def __init__(self) -> None:
        self.slot: Callable[[Hashable], Slot] = lru_cache(SIGNATURES)(lambda signature: Slot())
