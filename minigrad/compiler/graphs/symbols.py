"""What a traced function sees in place of an array: a *symbol*, which has a shape and a dtype but no numbers."""

import operator
import sys
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from minigrad.compiler.graphs.graph import NotCompilable, Value
from minigrad.compiler.graphs.lines import Line
from minigrad.engine.arraylike import Array, Function, Shape
from minigrad.engine.levels import Box, clock
from minigrad.engine.memory import current
from minigrad.engine.tensor import Tensor
from minigrad.errors import PACKAGE
from minigrad.ops.checks import unless

if TYPE_CHECKING:
    from minigrad.compiler.graphs.tracing import Trace


class NeedsNumbers(NotCompilable):
    """The function asked a symbol for its numbers, perhaps to branch on them or to index a plain array."""

    def __init__(self, reason: str, line: Line, value: Value) -> None:
        super().__init__(reason, line)
        self.value = value


def _is_asked_by_us() -> bool:
    """Whether the method that calls this was called by minigrad, and not by the function that is being traced."""
    frame = sys._getframe(2)
    frame = frame.f_back if frame.f_code.co_name == "__getattribute__" and frame.f_back else frame
    return frame.f_code.co_filename.startswith(PACKAGE)


class Symbol(Box):
    """What a traced function sees in place of an array."""

    __slots__ = ("is_array", "value")
    __pandas_priority__ = 0  # pandas has its own sums and its own view of NaN, so it must have the numbers
    level: "Trace"

    def __init__(self, value: Value, trace: "Trace") -> None:
        self.value, self.level, self.place, self.birth = value, trace, None, next(clock)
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
        return type(self) if _is_asked_by_us() else self.level.stands_for(self)

    @property
    def content(self) -> Value:
        return self.value

    def holding(self, content: Value) -> "Symbol":
        copy = type(self)(content, self.level)
        copy.is_array = self.is_array
        return copy

    def frozen(self) -> Array:
        if not isinstance(now := current(self), Symbol):
            return now.frozen()
        copy = now.bare()
        copy.is_array = True
        return copy

    def is_scalar(self) -> bool:
        return super().is_scalar() and not self.is_array

    def is_in_c_order(self) -> bool:
        return self.level.origins.is_in_c_order(self.value)

    def __bool__(self) -> NoReturn:
        self._refuse("it branches on a value (use np.where or mg.cond for an if, and mg.while_loop for a while)")

    def __hash__(self) -> int:
        self._refuse("it looks up a traced value in a dict or a set (use np.where, or index an array)")

    def _needs_numbers(self, *args: object, **options: object) -> NoReturn:
        reason = "it turns a traced value into a plain array or number"
        if self.dtype.kind in "iu":
            self._refuse(f"{reason} (to look up rows, use mg.embed; for a length that varies, use mg.while_loop)")
        if self.dtype == bool:
            advice = "write np.where(mask, x, 0) to read x[mask], and x[mask] = y with the mask itself, not its indices"
            self._refuse(f"{reason} ({advice})")
        self._refuse(f"{reason} (use minigrad.numpy to make arrays, @ for .dot, and np.exp for math.exp)")

    def _refuse(self, reason: str) -> NoReturn:
        self.level.check_is_running()
        self.level.refuse(reason, needs=self.value)

    __array__ = __float__ = __int__ = __index__ = __round__ = __trunc__ = item = tolist = _needs_numbers

    def __format__(self, spec: str) -> str:
        return self._needs_numbers() if spec else repr(self)

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and name not in Symbol.__slots__:
            for kind in np.ndarray, Tensor, float:
                if hasattr(kind, name):
                    self._refuse(f"it uses .{name}, which has no compiled form")
        raise AttributeError(f"an array has no attribute {name!r}")

    def __copy__(self) -> Array:
        return self if type(self) is Number else super().__copy__()

    def __repr__(self) -> str:
        self.level.was_formatted = True
        return f"traced {self.dtype} array of shape {self.shape}"


def _staying_weak(name: str, counts: bool) -> Function:
    """An operator that gives a Python number for Python numbers. One that `counts` takes True for 1."""

    def operate(self: "Number", *other: Array) -> Array:
        if not all(type(x) in (Number, float, int, bool) for x in other):
            return getattr(Symbol, name)(self, *other)
        x = self.astype(int) if counts and self.dtype == bool else self
        result = _as_in_python(name, x, other, getattr(Symbol, name)(x, *other))
        return Number(result.value, result.level)

    return operate


def _as_in_python(method: str, x: Symbol, other: tuple[Array, ...], result: Symbol) -> Symbol:
    """The result, with a check wherever Python's numbers would give another one than NumPy's, or raise an error."""
    name = method.strip("_")
    if name[0] == "r" and name != "rshift":
        name, operands = name[1:], (*other, x)
    else:
        operands = (x, *other)
    last = operands[-1]
    if name in ("truediv", "floordiv", "mod") and isinstance(last, Symbol):
        return unless(np.equal(last, 0), result, "divisions by zero")
    if result.dtype.kind != "i" or name not in ("add", "sub", "mul", "pow", "lshift"):
        return result
    a, b = [y.astype(float) if isinstance(y, Symbol) else float(y) for y in operands]
    is_too_large = abs(a * 2**b if name == "lshift" else getattr(operator, name)(a, b)) >= 2.0**63 - 2048
    is_negative = name in ("pow", "lshift") and b < 0
    return unless(is_too_large | is_negative, result, "Python ints that 64 bits cannot hold")


class Number(Symbol):
    """A symbol for a Python number. As in NumPy, it takes the dtype of the arrays that it meets."""

    __slots__ = ()
    __iter__ = None  # type: ignore[assignment]

    def __getattribute__(self, name: str) -> object:
        """`hasattr(rate, "shape")` must be false, as it is for the number. NumPy's own protocols stay."""
        if hasattr(0.0, name) or name.startswith("__array") or not hasattr(np.ndarray, name) or _is_asked_by_us():
            return super().__getattribute__(name)
        raise AttributeError(name)

    def __getattr__(self, name: str) -> NoReturn:
        kind = self.level.stands_for(self)
        if hasattr(kind, name) and not name.startswith("_"):
            self._refuse(f"it uses .{name}, which has no compiled form")
        raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift":
    for _method in f"__{_name}__", f"__r{_name}__":
        setattr(Number, _method, _staying_weak(_method, counts=_name not in ("and", "or", "xor")))
for _name in "neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne":
    setattr(Number, f"__{_name}__", _staying_weak(f"__{_name}__", counts=True))
