"""What a traced function sees in place of an array: a *symbol*, which has a shape and a dtype but no numbers."""

import sys
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from minigrad.compiler.graphs.graph import NotCompilable, Value
from minigrad.engine.arraylike import Array, Function, Shape
from minigrad.engine.levels import Box
from minigrad.engine.tensor import Tensor
from minigrad.errors import PACKAGE

if TYPE_CHECKING:
    from minigrad.compiler.graphs.tracing import Trace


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
