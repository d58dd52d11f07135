"""From a function to a graph: call it on *symbols*, which have a shape and a dtype but no numbers, and note each op."""

import sys
from collections.abc import Callable, Hashable, Sequence
from contextvars import copy_context
from functools import lru_cache
from math import inf
from typing import NoReturn

import numpy as np

from minigrad import buffers
from minigrad.compiler.custom_ops import as_custom
from minigrad.compiler.graph import (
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
from minigrad.compiler.lines import LINE, NO_LINE, Line, LineKeeper, current_line
from minigrad.compiler.supported import FACTORISATIONS, LARGEST_FACTORISATION, is_left_to_numpy, refusal
from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Function, Shape, Unsupported, as_array
from minigrad.engine.batching import Batch
from minigrad.engine.compound import Compound
from minigrad.engine.levels import Box, Level, Option, Options, check_not_overwritten
from minigrad.engine.op import ArrayType, Op
from minigrad.engine.tensor import WEIGHTS, Tensor, outside
from minigrad.errors import PACKAGE, users_line
from minigrad.ops.elementwise import held_constant, to_float, to_whole
from minigrad.ops.primitive import UserOp


class NeedsIntegers(NotCompilable):
    """The function asked a symbol for its integers, perhaps to index a plain array."""


class Symbol(Box):
    """What a traced function sees in place of an array."""

    __slots__ = ("is_array", "value")
    __pandas_priority__ = 0  # pandas has its own sums and its own view of NaN, so it must have the numbers
    level: "Trace"

    def __init__(self, value: Value, trace: "Trace") -> None:
        self.value, self.level, self.place = value, trace, None
        self.is_array = False  # if it has no axes: whether it stands for an array, and not for one of NumPy's scalars

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this. A function must take the branch that it would on the real value."""
        caller = sys._getframe(1).f_code.co_filename
        return type(self) if caller.startswith(PACKAGE) else self.level.stands_for(self)

    def frozen(self) -> "Symbol":
        copy = type(self)(self.level.value(self), self.level)
        copy.is_array = True
        return copy

    def __bool__(self) -> NoReturn:
        self.level.refuse("it branches on a value (choose between values with np.where)")

    def __hash__(self) -> int:
        self.level.refuse("it looks up a traced value in a dict or a set (use np.where, or index an array)")

    def _needs_numbers(self, *args: object, **options: object) -> NoReturn:
        self.level.check_is_running()
        reason = "it turns a traced value into a plain array or number"
        if self.dtype.kind in "iu":
            self.level.refuse(f"{reason} (to look up rows of a plain array, use mg.embed)", NeedsIntegers)
        if self.dtype == bool:
            self.level.refuse(f"{reason} (write np.where(mask, x, 0) in place of x[mask])")
        self.level.refuse(f"{reason} (write np.stack or np.block for np.array, @ for .dot, np.exp for math.exp)")

    __array__ = __float__ = __int__ = __index__ = __round__ = __trunc__ = item = tolist = _needs_numbers

    def __format__(self, spec: str) -> str:
        return self._needs_numbers() if spec else repr(self)

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and name not in Symbol.__slots__:
            for kind in np.ndarray, Tensor, float:
                if hasattr(kind, name):
                    self.level.refuse(f"it uses .{name}, which has no compiled form")
        raise AttributeError(f"an array has no attribute {name!r}")

    def __setitem__(self, index: object, value: Array) -> NoReturn:
        self.level.write(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, **options: Array) -> Array:
        if "out" in options or method == "at":
            self.level.write(options.get("out", args)[0])
        return super().__array_ufunc__(ufunc, method, *args, **options)

    def __copy__(self, memo: object = None) -> Array:
        return self if type(self) is Number else self.copy()

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        self.level.was_formatted = True
        return f"traced {self.dtype} array of shape {self.shape}"


def _staying_weak(name: str, counts: bool) -> Function:
    """An operator that gives a Python number for Python numbers. One that `counts` takes True for 1."""

    def operate(self: "Number", *other: Array) -> Array:
        if not all(type(x) in (Number, float, int, bool) for x in other):
            return getattr(Symbol, name)(self, *other)
        result = getattr(Symbol, name)(self.astype(int) if counts and self.dtype == bool else self, *other)
        return Number(result.value, result.level)

    return operate


class Number(Symbol):
    """A symbol for a Python number. As in NumPy, it takes the dtype of the arrays that it meets."""

    __slots__ = ()
    __iter__ = None  # type: ignore[assignment]


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift":
    for _method in f"__{_name}__", f"__r{_name}__":
        setattr(Number, _method, _staying_weak(_method, counts=_name not in ("and", "or", "xor")))
for _name in "neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne":
    setattr(Number, f"__{_name}__", _staying_weak(f"__{_name}__", counts=True))


class Trace(Level):
    """The level that builds a graph.

    Boxes of outer levels that the function reaches become further inputs, and are listed in `captured`. If the trace
    `lifts`, so do arrays and floats; the graph then serves whatever numbers they hold. Otherwise those are constants.
    `steady` has the ids of arrays that will not change while the function runs, so that no view of them is copied.
    """

    largest_constant = inf  # elements. A larger array is captured, even if the trace does not lift.

    def __init__(
        self, lifts: bool = False, notes_lines: bool = True, steady: Sequence[int] = (), is_inner: bool = False
    ) -> None:
        super().__init__()
        self.is_inner = is_inner  # whether the graph is to stand inside an op, as the step of a scan does
        self.lifts, self.notes_lines, self.steady = lifts, notes_lines, steady
        self.outer = mode.current().enclosing
        self.met_tensor = False  # whether the function used a tensor of the caller's, even a constant one
        self.captured: dict[Value, Array] = {}
        self.refused: NotCompilable | None = None  # kept, in case NumPy or the function itself swallows the error
        self.narrowed = False  # whether a Number was computed in another dtype than its own
        self.was_formatted = False  # whether a symbol has been written into a string
        self.has_returned = False
        self._by_id: dict[int, tuple[Array, Value]] = {}
        self._made: dict[Hashable, Value] = {}

    def input(self, kind: ArrayType, weak: bool = False) -> Symbol:
        self._check(kind.dtype)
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
            raise TypeError("this value has no numbers, since a cell stored it while scan traced it. Return it as y")

    def refuse(self, reason: str, kind: type[NotCompilable] = NotCompilable) -> NoReturn:
        self.refused = kind(reason, current_line())
        raise self.refused

    def stands_for(self, symbol: Symbol) -> type:
        if type(symbol) is Number:
            return type(symbol.dtype.type().item())
        return np.ndarray if symbol.shape or symbol.is_array else symbol.dtype.type

    def refuse_overwritten(self) -> NoReturn:
        self.refuse("it changes an array in place while another name for it is in use (write a = a + b for a += b)")

    def write(self, target: Array) -> NoReturn:
        self.refuse("it writes into an array (write a = a + b for a += b, and use np.where or np.stack for a[i] = b)")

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
        if op.name in FACTORISATIONS and self.is_inner and is_left_to_numpy(op, [arg.type for arg in args]):
            self.refuse(f"it factorises a matrix of more than {LARGEST_FACTORISATION} rows at each step")
        value = self._emit(op, args, options, kind)
        if self.depth < mode.current().paused_below and value.dtype.kind == "f":  # it is under `no_grad`
            value = self._emit(held_constant, [value], {}, kind)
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
        return make(shape) if self.outer is None else self.outer.supply(make, shape, random)

    def symbol(self, x: Array) -> Symbol:
        return Symbol(self.value(x), self)

    def value(self, x: Array) -> Value:
        """The graph's value for an operand of any kind."""
        check_not_overwritten([x])
        if isinstance(x, Symbol) and x.level is self:
            return x.value
        if isinstance(x, Box):
            self.met_tensor |= x.level is WEIGHTS
            x = outside(x)
        if isinstance(x, Box):
            return x.value if x.level is self else self._capture(x)  # type: ignore[attr-defined]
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
        is_steady = isinstance(x, Box) or id(x) in self.steady or id(x.base) in self.steady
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
            value = self._made[key] = Value(op, args, options, kind, self._line())
        return value

    def _line(self) -> Line:
        return current_line() if self.notes_lines else NO_LINE

    def run(self, f: Function, *args: Array) -> Array:
        """`f(*args)`. Whatever it could not do with a symbol comes out as `NotCompilable`."""
        try:
            result = mode.run_inside(self, _keeping_lines(f) if self.notes_lines else f, *args)
        except Unsupported as error:
            raise NotCompilable(f"it uses {error.call}", _line_of(error)) from error
        except Exception:
            if self.refused is None:
                raise
        finally:
            self.has_returned = True
        if self.refused is not None:
            raise self.refused
        return result

    def subtrace(self) -> "Trace":
        return Trace(self.lifts, self.notes_lines, self.steady, is_inner=True)


def _keeping_lines(f: Function) -> Function:
    def run(*args: Array) -> Array:
        now = mode.current()
        with mode.using(now._replace(watchers=(*now.watchers, LineKeeper()))):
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


def _line_of(error: Exception) -> Line:
    frames, traceback = [], error.__traceback__
    while traceback:
        frames.append((traceback.tb_frame.f_code.co_filename, traceback.tb_lineno))
        traceback = traceback.tb_next
    return users_line(frames[::-1])


def retrace(f: Callable[..., Sequence[Array]], types: Sequence[ArrayType]) -> Graph:
    """The graph of `f(trace, *symbols)`, for a function of the compiler's own. The caller's mode has no say in it."""

    def run() -> Graph:
        LINE.set(LINE.get() or NO_LINE)
        with mode.using(mode.DEFAULT):
            trace = Trace()
            inputs = [trace.input(kind) for kind in types]
            return trace.graph(inputs, f(trace, *inputs))

    return copy_context().run(run)
