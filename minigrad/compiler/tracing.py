"""From a function to a graph: call it on *symbols*, which have a shape and a dtype but no numbers, and note each op."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import NoReturn

import numpy as np

from minigrad import buffers
from minigrad.compiler.custom_ops import as_custom
from minigrad.compiler.graph import (
    CONSTANT,
    LINE,
    NO_LINE,
    RESULT,
    SEVERAL,
    Constant,
    Graph,
    Line,
    NotCompilable,
    Typed,
    Value,
    new_input,
    type_of,
)
from minigrad.compiler.supported import refusal
from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Function, Shape, Unsupported, as_array
from minigrad.engine.compound import Compound
from minigrad.engine.levels import Box, Level, Options
from minigrad.engine.op import ArrayType, Op
from minigrad.engine.tensor import outside
from minigrad.errors import users_line
from minigrad.ops.elementwise import held_constant, to_float, to_whole
from minigrad.ops.primitive import UserOp


class NeedsNumbers(NotCompilable):
    """The function asked a symbol for its numbers."""


class Symbol(Box):
    """What a traced function sees in place of an array."""

    __slots__ = ("value",)

    def __init__(self, value: Value, trace: "Trace") -> None:
        self.value, self.level = value, trace

    level: "Trace"

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype

    def frozen(self) -> "Symbol":
        return type(self)(self.value, self.level)

    def __bool__(self) -> NoReturn:
        self.level.refuse("it branches on a value (choose between values with np.where)", NeedsNumbers)

    def _needs_numbers(self, *args: object, **options: object) -> NoReturn:
        self.level.refuse("it turns a traced value into a plain array or number", NeedsNumbers)

    __array__ = __float__ = __int__ = __index__ = item = tolist = _needs_numbers

    def __repr__(self) -> str:
        return f"traced {self.dtype} array of shape {self.shape}"


def _staying_weak(name: str) -> Function:
    def operate(self: "Number", *other: Array) -> Array:
        result = getattr(Symbol, name)(self, *other)
        stays = type(result) is Symbol and all(type(x) in (Number, float, int, bool) for x in other)
        return Number(result.value, result.level) if stays else result

    return operate


class Number(Symbol):
    """A symbol for a Python number. As in NumPy, it takes the dtype of the arrays that it meets."""

    __slots__ = ()


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow":
    for _method in f"__{_name}__", f"__r{_name}__":
        setattr(Number, _method, _staying_weak(_method))
for _method in "__neg__", "__pos__", "__abs__":
    setattr(Number, _method, _staying_weak(_method))


class Trace(Level):
    """The level that builds a graph.

    Boxes of outer levels that the function reaches become further inputs, and are listed in `captured`. If the trace
    `lifts`, so do arrays and floats; the graph then serves whatever numbers they hold. Otherwise those are constants.
    `steady` has the ids of arrays that will not change while the function runs, and so need no copy.
    """

    def __init__(self, lifts: bool = False, notes_lines: bool = True, steady: Sequence[int] = ()) -> None:
        super().__init__()
        self.lifts, self.notes_lines, self.steady = lifts, notes_lines, steady
        self.captured: dict[Value, Array] = {}
        self.refused: NotCompilable | None = None  # kept, in case NumPy or the function itself swallows the error
        self.narrowed = False  # whether a Number was computed in another dtype than its own
        self._by_id: dict[int, tuple[Array, Value]] = {}
        self._made: dict[Hashable, Value] = {}

    def input(self, kind: ArrayType, weak: bool = False) -> Symbol:
        return (Number if weak else Symbol)(new_input(kind), self)

    def graph(self, inputs: Sequence[Symbol | Value], outputs: Sequence[Array]) -> Graph:
        """The graph from these inputs, followed by the captured ones, to these outputs."""
        values = [self.value(y) for y in outputs]
        return Graph([*[x.value if isinstance(x, Symbol) else x for x in inputs], *self.captured], values)

    def inline(self, graph: Graph, *args: Array) -> list[Array]:
        """Run another graph as part of this one."""
        return graph(*args, constant=self.symbol)

    def refuse(self, reason: str, kind: type[NotCompilable] = NotCompilable) -> NoReturn:
        self.refused = kind(reason, LINE.get() or users_line())
        raise self.refused

    def apply(self, op: Op, operands: Sequence[Array], options: Options) -> Array:
        if type(op) is UserOp:
            return as_custom(op, operands, self)
        if op.dtypes:
            *dtypes, _ = op.dtypes(*map(_weak_or_dtype, operands), **options)
            args = [self._cast(x, dtype) for x, dtype in zip(operands, dtypes)]
        else:
            args = [self.value(x) for x in operands]
        value = self._emit(op, args, options)
        if self.depth < mode.current().paused_below and value.dtype.kind == "f":  # it is under `no_grad`
            value = self._emit(held_constant, [value], {})
        return Symbol(value, self)

    def apply_compound(self, op: Compound, operands: Sequence[Array]) -> list[Array]:
        if not isinstance(op, Typed):
            return op.expand(*map(self.symbol, operands))
        whole = Value(op, [self.value(x) for x in operands], {}, SEVERAL, self._line())
        results = [Value(RESULT, [whole], {"position": k}, kind, whole.line) for k, kind in enumerate(op.result_types)]
        symbols = [Symbol(value, self) for value in results]
        return [*map(held_constant, symbols)] if self.depth < mode.current().paused_below else symbols

    def supply(self, make: Callable[[Shape], Array], shape: Shape, random: bool) -> Array:
        if random:
            self.refuse("it draws random numbers (make the dropout masks outside, and pass them in with xs)")
        return make(shape)

    def symbol(self, x: Array) -> Symbol:
        return Symbol(self.value(x), self)

    def value(self, x: Array) -> Value:
        """The graph's value for an operand of any kind."""
        if isinstance(x, Box) and x.level is not self:
            x = outside(x)
        if isinstance(x, Box):
            return x.value if x.level is self else self._capture(x)  # type: ignore[attr-defined]
        array = as_array(x)
        if array.dtype.kind not in "fiub":
            self.refuse(f"it computes with {array.dtype}, and only real numbers and booleans compile")
        if self.lifts and (array.ndim or array.dtype.kind == "f"):
            return self._capture(array)
        if array.ndim and array.size and (array.size == 1 or _is_uniform(array)):
            return np.broadcast_to(Symbol(self._constant(np.array(array.flat[0])), self), array.shape).value  # type: ignore[attr-defined]
        return self._constant(np.array(array, order="C"))

    def _constant(self, array: np.ndarray) -> Value:
        constant = Constant(array)
        if constant not in self._made:
            self._made[constant] = Value(CONSTANT, (), {"array": constant}, type_of(array))
        return self._made[constant]

    def _capture(self, x: Array) -> Value:
        is_steady = isinstance(x, Box) or id(x) in self.steady
        _, value = self._by_id.get(id(x), (None, None))
        if value is None or not (is_steady or np.array_equal(self.captured[value], x)):
            value = new_input(type_of(x))
            self._by_id[id(x)] = x, value  # holding x keeps its id from being used again
            self.captured[value] = x if is_steady else buffers.copy(x)
        return value

    def _cast(self, x: Array, dtype: np.dtype) -> Value:
        if type(x) in (float, int, bool):
            with suppress(OverflowError):
                return self.value(np.array(x, dtype))
            self.refuse(f"the integer {x} does not fit in {dtype}")
        value = self.value(x)
        if value.dtype == dtype:
            return value
        self.narrowed |= type(x) is Number
        return self._emit(to_float if dtype.kind == "f" else to_whole, [value], {"dtype": dtype})

    def _emit(self, op: Op, args: Sequence[Value], options: Options) -> Value:
        if reason := refusal(op, args):
            self.refuse(reason)
        assert op.infer is not None
        key = (op, *args, *options.values())
        if key not in self._made:
            self._made[key] = Value(op, args, options, op.infer(*args, **options), self._line())
        return self._made[key]

    def _line(self) -> Line:
        return (LINE.get() or users_line()) if self.notes_lines else NO_LINE

    def run(self, f: Function, *args: Array) -> Array:
        """`f(*args)`. Whatever it could not do with a symbol comes out as `NotCompilable`."""
        try:
            result = mode.run_inside(self, f, *args)
        except Unsupported as error:
            raise NotCompilable(f"it uses {error.call}", _line_of(error)) from error
        except Exception:
            if self.refused is None:
                raise
        if self.refused is not None:
            raise self.refused
        return result

    def subtrace(self) -> "Trace":
        return Trace(self.lifts, self.notes_lines, self.steady)


def _weak_or_dtype(x: Array) -> np.dtype | type:
    if type(x) is float or type(x) is int:
        return type(x)
    if type(x) is Number:
        return float if x.dtype.kind == "f" else int
    return x.dtype if isinstance(x, Box) else np.asarray(x).dtype


def _is_uniform(array: np.ndarray) -> bool:
    bits = array.view(f"u{array.itemsize}")  # so that -0.0 differs from 0.0, and NaN equals itself
    return bool(bits.flat[0] == bits.flat[-1] and (bits == bits.flat[0]).all())


def _line_of(error: Exception) -> Line:
    frames, traceback = [], error.__traceback__
    while traceback:
        frames.append((traceback.tb_frame.f_code.co_filename, traceback.tb_lineno))
        traceback = traceback.tb_next
    return users_line(frames[::-1])


def retrace(f: Callable[..., Sequence[Array]], types: Sequence[ArrayType]) -> Graph:
    """The graph of `f(trace, *symbols)`, for one of the compiler's own functions. The caller's mode has no say in it."""
    with mode.using(mode.DEFAULT):
        trace = Trace()
        inputs = [trace.input(kind) for kind in types]
        return trace.graph(inputs, f(trace, *inputs))
