"""From a function to a graph: call it on symbols, and note each op."""

from collections.abc import Callable, Hashable, Sequence
from contextvars import copy_context
from functools import lru_cache
from math import inf
from traceback import walk_tb
from typing import NoReturn

import numpy as np

from minigrad import buffers
from minigrad.compiler.graphs.custom_ops import as_custom
from minigrad.compiler.graphs.graph import (
    CONSTANT,
    RESULT,
    SEVERAL,
    Constant,
    Graph,
    NotCompilable,
    Typed,
    Value,
    new_input,
    type_of,
)
from minigrad.compiler.graphs.lines import LINE, NO_LINE, Line, LineKeeper, current_line
from minigrad.compiler.graphs.origins import Origins
from minigrad.compiler.graphs.record import refusal
from minigrad.compiler.graphs.symbols import NeedsNumbers, Number, Symbol
from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Function, Shape, Unsupported, as_array
from minigrad.engine.batching import Batch
from minigrad.engine.compound import Compound
from minigrad.engine.levels import Box, Level, Option, Options
from minigrad.engine.memory import current, root_of
from minigrad.engine.op import ArrayType, Op
from minigrad.engine.refusals import IntoPlainArray
from minigrad.engine.tensor import WEIGHTS, outside
from minigrad.errors import users_line
from minigrad.ops.elementwise import held_constant, to_float, to_whole
from minigrad.ops.primitive import UserOp


class Trace(Level):
    """The level that builds a graph.

    Boxes of outer levels that the function reaches become further inputs, and are listed in `captured`. If the trace
    `lifts`, so do arrays and floats; the graph then serves whatever numbers they hold. Otherwise those are constants.
    """

    largest_constant = inf  # elements. A larger array is captured, even if the trace does not lift.

    def __init__(self, lifts: bool = False) -> None:
        super().__init__()
        self.lifts = lifts
        self.outer = mode.current().enclosing
        self.met_tensor = False  # whether the function used a tensor of the caller's, even a constant one
        self.captured: dict[Value, Array] = {}
        self.refused: NotCompilable | None = None  # kept, in case NumPy or the function itself swallows the error
        self.narrowed = False  # whether a Number was computed in another dtype than its own
        self.was_formatted = False  # whether a symbol has been written into a string
        self.has_returned = False
        self.origins = Origins()
        self._by_id: dict[int, tuple[Array, Value]] = {}
        self._made: dict[Hashable, Value] = {}

    def input(self, kind: ArrayType, weak: bool = False) -> Symbol:
        self._check(kind.dtype)
        if weak and kind.dtype.kind == "u":
            self.refuse("it is given an integer that does not fit in 64 bits")
        return (Number if weak else Symbol)(new_input(kind), self)

    def graph(self, inputs: Sequence[Symbol | Value], outputs: Sequence[Array]) -> Graph:
        """The graph from these inputs, followed by the captured ones, to these outputs."""
        values = [self.value(y) for y in outputs]
        return Graph([*[x.value if isinstance(x, Symbol) else x for x in inputs], *self.captured], values)

    def closed(
        self, inputs: Sequence[Symbol | Value], outputs: Sequence[Array], keep: Sequence[Value] = ()
    ) -> tuple[Graph, list[Array]]:
        """That graph with only the captured inputs that it reads or is to `keep`, and what was captured for them."""
        graph = self.graph(inputs, outputs)
        read = {*graph.outputs, *keep}.union(*[value.args for value in graph.values])
        captured = {value: x for value, x in self.captured.items() if value in read}
        if len(captured) < len(self.captured):
            graph = Graph([*graph.inputs[: len(inputs)], *captured], graph.outputs)
        return graph, [*captured.values()]

    def inline(self, graph: Graph, *args: Array) -> list[Array]:
        """Run another graph as part of this one."""
        return graph(*args, constant=self.symbol)

    def check_is_running(self) -> None:
        if self.has_returned:
            raise TypeError("this value has no numbers, since a traced function stored it. Return it instead")

    def refuse(self, reason: str, needs: Value | None = None) -> NoReturn:
        """Give up. `needs` is the value whose numbers the function asked for, if that is the reason."""
        line = current_line()
        self.refused = NotCompilable(reason, line) if needs is None else NeedsNumbers(reason, line, needs)
        raise self.refused

    def stands_for(self, symbol: Symbol) -> type:
        if type(symbol) is Number:
            return type(symbol.dtype.type().item())
        return np.ndarray if symbol.shape or symbol.is_array else symbol.dtype.type

    def changes_in_place(self, target: Box) -> bool:
        return not target.is_scalar() and not self.origins.is_on_weights(root_of(target).content)

    def check_write(self, root: Box) -> None:
        self.check_is_running()

    def check_outer_write(self, root: Box, operands: Sequence[Array]) -> NoReturn:
        self.refuse("it writes into an array that was made outside it (write into a copy, and return that)")

    def apply(self, op: Op, operands: Sequence[Array], options: Options) -> Array:
        if type(op) is UserOp:
            return as_custom(op, operands, self)
        kinds = [x.value.type if type(x) is Symbol else _kind_of(x) for x in operands]
        dtypes, kind, reason = _signature(op, *kinds, **options)
        if reason:
            self.refuse(reason)
        args = [
            x.value if type(x) is Symbol and x.level is self and x.value.dtype is dtype else self._cast(x, dtype)
            for x, dtype in zip(operands, dtypes)
        ]
        value = self._emit(op, args, options, kind)
        if self.depth < mode.current().paused_below and value.dtype.kind == "f":  # it is under `no_grad`
            value = self._emit(held_constant, [value], {}, kind)
        return Symbol(value, self)

    def apply_compound(self, op: Compound, operands: Sequence[Array]) -> list[Array]:
        if not isinstance(op, Typed):
            return op.expand(*map(self.symbol, operands))
        whole = Value(op, [self.value(x) for x in operands], {}, SEVERAL, current_line())
        results = [Value(RESULT, [whole], {"position": k}, kind, whole.line) for k, kind in enumerate(op.result_types)]
        symbols = [Symbol(value, self) for value in results]
        return [*map(held_constant, symbols)] if self.depth < mode.current().paused_below else symbols

    def supply(self, make: Callable[[Shape], Array], shape: Shape, random: bool) -> Array:
        if random:
            self.refuse("it draws random numbers in a primitive (make the dropout masks outside, and pass them in)")
        return make(shape) if self.outer is None else self.outer.supply(make, shape, random)

    def symbol(self, x: Array) -> Symbol:
        return Symbol(self.value(x), self)

    def value(self, x: Array) -> Value:
        """The graph's value for an operand of any kind."""
        given = x = current(x)
        if isinstance(x, Symbol) and x.level is self:
            return x.value
        if isinstance(x, Box):
            self.met_tensor |= x.level is WEIGHTS
            x = outside(x)
        if isinstance(x, Symbol) and x.level is self:
            return x.value
        value = self._capture(x) if isinstance(x, Box) else self._plain_value(x)
        self.origins.note(value, given)
        return value

    def _plain_value(self, x: Array) -> Value:
        array = as_array(x)
        self._check(array.dtype)
        if self.lifts and (array.ndim or array.dtype.kind == "f"):
            return self._capture(array)
        if array.ndim and array.size and (array.size == 1 or _is_uniform(array)):
            return np.broadcast_to(Symbol(self._constant(np.array(array.flat[0])), self), array.shape).value  # type: ignore[attr-defined]
        return (
            self._capture(array) if array.size > self.largest_constant else self._constant(np.array(array, order="C"))
        )

    def _check(self, dtype: np.dtype) -> None:
        if dtype.kind not in "fiub" or dtype.itemsize > 8 or not dtype.isnative:
            self.refuse(f"it computes with {dtype}, and only the usual real numbers and booleans compile")

    def _constant(self, array: np.ndarray) -> Value:
        constant = Constant(array)
        if constant not in self._made:
            self._made[constant] = Value(CONSTANT, (), {"array": constant}, type_of(array))
        return self._made[constant]

    def _capture(self, x: Array) -> Value:
        if isinstance(x, Symbol):
            x.level.check_is_running()
        is_steady = isinstance(x, Box)
        _, value = self._by_id.get(id(x), (None, None))
        if value is None or not (is_steady or np.array_equal(self.captured[value], x)):
            value = new_input(type_of(x))
            self._by_id[id(x)] = x, value  # holding x keeps its id from being used again
            self.captured[value] = x if is_steady else buffers.copy(x)
        return value

    def _cast(self, x: Array, dtype: np.dtype) -> Value:
        if type(x) in (float, int, bool):
            try:
                number = np.array(x, dtype)
            except OverflowError:
                self.refuse(f"the integer {x} does not fit in {dtype}")
            if not self.lifts or type(x) is not float:
                return self._constant(number)
            self.captured[value := new_input(ArrayType((), dtype))] = number
            return value
        value = self.value(x)
        if value.dtype == dtype:
            return value
        self.narrowed |= type(x) is Number
        return self._emit(
            to_float if dtype.kind == "f" else to_whole, [value], {"dtype": dtype}, ArrayType(value.shape, dtype)
        )

    def _emit(self, op: Op, args: Sequence[Value], options: Options, kind: ArrayType) -> Value:
        key = (op, *args, *options.values())
        if (value := self._made.get(key)) is None:
            value = self._made[key] = Value(op, args, options, kind, current_line())
        return value

    def run(self, f: Function, *args: Array) -> Array:
        """`f(*args)`. Whatever it could not do with a symbol comes out as `NotCompilable`."""
        try:
            result = mode.run_inside(self, _keeping_lines(f), *args)
        except IntoPlainArray as error:
            reason = "it writes into a plain array (make the array inside it, with minigrad.numpy)"
            raise NotCompilable(reason, line_of(error)) from error
        except Unsupported as error:
            raise NotCompilable(f"it uses {error.call}", line_of(error)) from error
        except Exception:
            if self.refused is None:
                raise
        finally:
            self.has_returned = True
        if self.refused is not None:
            raise self.refused
        return result

    def subtrace(self) -> "Trace":
        return Trace(self.lifts)


def _keeping_lines(f: Function) -> Function:
    def run(*args: Array) -> Array:
        with mode.watched_by(LineKeeper()):
            return f(*args)

    return run


def is_tracing(now: mode.Mode) -> bool:
    """Whether a function that `scan` or `jit` traces is running."""
    level = now.enclosing
    while isinstance(level, Batch):
        level = level.outer
    return level is not None


Kind = ArrayType | type  # of an operand: a Python number is `float` or `int`, and takes the dtype of what it meets


def _kind_of(x: Array) -> Kind:
    if type(x) is float or type(x) is int:
        return type(x)
    if type(x) is Number and x.dtype != bool:
        return float if x.dtype.kind == "f" else int
    return type_of(as_array(x))


@lru_cache(4096, typed=True)
def _signature(op: Op, *kinds: Kind, **options: Option) -> tuple[list[np.dtype], ArrayType, str | None]:
    """The dtypes that the op's operands are to have and the type of its result, or why it does not compile."""
    if op.dtypes and len(kinds) > 1 and all(kind is int for kind in kinds):  # NumPy would compare them as objects
        kinds = (ArrayType((), np.dtype(int)), *kinds[1:])
    types = [kind if isinstance(kind, ArrayType) else ArrayType((), np.dtype(kind)) for kind in kinds]
    if op.dtypes:
        dtypes = op.dtypes(*[kind.dtype if isinstance(kind, ArrayType) else kind for kind in kinds], **options)
        types = [ArrayType(kind.shape, dtype) for kind, dtype in zip(types, dtypes)]
    if reason := refusal(op, types):
        return [], SEVERAL, reason
    assert op.infer is not None
    return [kind.dtype for kind in types], op.infer(*types, **options), None


def _is_uniform(array: np.ndarray) -> bool:
    bits = array.view(f"u{array.itemsize}")  # so that -0.0 differs from 0.0, and NaN equals itself
    return bool(bits.flat[0] == bits.flat[-1] and (bits == bits.flat[0]).all())


def line_of(error: Exception) -> Line:
    return users_line([(frame.f_code.co_filename, number) for frame, number in walk_tb(error.__traceback__)][::-1])


def retrace(f: Callable[..., Sequence[Array]], types: Sequence[ArrayType]) -> Graph:
    """The graph of `f(trace, *symbols)`, for a function of the compiler's own. The caller's mode has no say in it."""

    def run() -> Graph:
        LINE.set(LINE.get() or NO_LINE)
        with mode.using(mode.DEFAULT):
            trace = Trace()
            inputs = [trace.input(kind) for kind in types]
            return trace.graph(inputs, f(trace, *inputs))

    return copy_context().run(run)
