"""Writing LLVM's assembly language. Arithmetic on a `Vector` writes the instruction that does it."""

import re
from collections.abc import Callable, Iterable
from itertools import count

import numpy as np

BOOL, I32, I64, U64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.uint64)
F16, F32, F64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)


def element_type(dtype: np.dtype) -> str:
    """LLVM's name for one element in a register. In memory a boolean takes a byte.

    A float16 is held as its bits, since LLVM's `half` needs functions that we cannot link to. So `Vector`'s operators
    do not work on it: use `elementwise.compute`.
    """
    if dtype in (F32, F64):
        return "float" if dtype == F32 else "double"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def suffix(dtype: np.dtype, lanes: int) -> str:
    """How a vector type is spelled in the names of LLVM's intrinsics."""
    return f"v{lanes}{f'f{8 * dtype.itemsize}' if dtype in (F32, F64) else element_type(dtype)}"


class Builder:
    """The text of one function's body, and the declarations that it needs."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.lines: list[str] = []
        self.declarations: dict[str, str] = {}
        self.alarms: list[Vector] = []  # booleans that are true where NumPy would have raised an error
        self._numbers = count()

    def name(self, prefix: str = "v") -> str:
        return f"{prefix}{next(self._numbers)}"

    def emit(self, instruction: str) -> str:
        """Write an instruction that has a result, and give the result's name."""
        name = f"%{self.name()}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def call(self, function: str, returns: str, *typed_args: str) -> str:
        """Call an intrinsic or a function of the C library. Each argument is its type, a space and its name."""
        types = ", ".join(re.split(r"(?<=[>*]) " if arg[0] == "<" else " ", arg)[0] for arg in typed_args)
        self.declarations[function] = f"declare {returns} @{function}({types})"
        instruction = f"call {returns} @{function}({', '.join(typed_args)})"
        if returns == "void":
            self.do(instruction)
            return ""
        return self.emit(instruction)

    def type(self, dtype: np.dtype) -> str:
        return f"<{self.lanes} x {element_type(dtype)}>"

    def vector(self, instruction: str, dtype: np.dtype) -> "Vector":
        return Vector(self, self.emit(instruction), dtype)

    def constant(self, number: float, dtype: np.dtype) -> "Vector":
        """The number in every lane."""
        if dtype == F16:
            text = str(np.float16(number).view(np.int16))
        elif dtype.kind == "f":  # LLVM writes every width of float as the bits of a double
            text = f"0x{int(np.float64(dtype.type(number)).view(np.uint64)):016X}"
        else:
            text = str(bool(number)).lower() if dtype == BOOL else str(int(number))
        return Vector(self, f"<{', '.join([f'{element_type(dtype)} {text}'] * self.lanes)}>", dtype)

    def splat(self, scalar: str, dtype: np.dtype) -> "Vector":
        """A scalar register's value in every lane."""
        kind = self.type(dtype)
        first = self.emit(f"insertelement {kind} poison, {element_type(dtype)} {scalar}, i32 0")
        return self.vector(f"shufflevector {kind} {first}, {kind} poison, <{self.lanes} x i32> zeroinitializer", dtype)


Operator = Callable[["Vector", "Vector | float"], "Vector"]


def _instruction(on_floats: str, on_signed: str, on_unsigned: str = "", gives: np.dtype | None = None) -> Operator:
    def operate(x: "Vector", y: "Vector | float") -> "Vector":
        opcode = {"f": on_floats, "i": on_signed}.get(x.dtype.kind, on_unsigned or on_signed)
        return x.builder.vector(f"{opcode} {x}, {x.like(y).name}", x.dtype if gives is None else gives)

    return operate


def _reflected(operate: Operator) -> Operator:
    return lambda x, y: operate(x.like(y), x)


class Vector:
    """A register, with one element of `dtype` in each of the builder's lanes. It prints as its type and name."""

    def __init__(self, builder: Builder, name: str, dtype: np.dtype) -> None:
        self.builder, self.name, self.dtype = builder, name, dtype

    def __str__(self) -> str:
        return f"{self.builder.type(self.dtype)} {self.name}"

    def like(self, x: "Vector | float") -> "Vector":
        """x, which may be a Python number, as a vector of this dtype."""
        return x if isinstance(x, Vector) else self.builder.constant(x, self.dtype)

    def intrinsic(self, name: str, *others: "Vector | float") -> "Vector":
        """One of LLVM's own functions, such as `sqrt`, whose arguments and result all have this type."""
        builder, args = self.builder, [str(x) for x in (self, *map(self.like, others))]
        function = f"llvm.{name}.{suffix(self.dtype, builder.lanes)}"
        return Vector(builder, builder.call(function, builder.type(self.dtype), *args), self.dtype)

    def convert(self, opcode: str, dtype: np.dtype) -> "Vector":
        return self.builder.vector(f"{opcode} {self} to {self.builder.type(dtype)}", dtype)

    def view(self, dtype: np.dtype) -> "Vector":
        """The same bits, as another dtype of the same size."""
        return self.convert("bitcast", dtype)

    def shuffled(self, other: "Vector", picks: Iterable[int | None]) -> "Vector":
        """The lanes with these numbers, among this vector's and then the other's. None leaves a lane open."""
        numbers = ", ".join(f"i32 {'poison' if pick is None else pick}" for pick in picks)
        return self.builder.vector(
            f"shufflevector {self}, {other}, <{self.builder.lanes} x i32> <{numbers}>", self.dtype
        )

    def lane(self, index: int) -> str:
        """One element, as a scalar register."""
        return self.builder.emit(f"extractelement {self}, i32 {index}")

    # A product and a sum may be contracted into one instruction, which rounds once.
    __add__ = _instruction("fadd contract", "add")
    __sub__ = _instruction("fsub contract", "sub")
    __mul__ = _instruction("fmul contract", "mul")
    __truediv__ = _instruction("fdiv", "")
    __radd__, __rsub__, __rmul__, __rtruediv__ = map(_reflected, (__add__, __sub__, __mul__, __truediv__))
    __and__, __or__, __xor__ = _instruction("", "and"), _instruction("", "or"), _instruction("", "xor")
    __lshift__, __rshift__ = _instruction("", "shl"), _instruction("", "ashr", "lshr")
    __lt__ = _instruction("fcmp olt", "icmp slt", "icmp ult", BOOL)
    __le__ = _instruction("fcmp ole", "icmp sle", "icmp ule", BOOL)
    __gt__ = _instruction("fcmp ogt", "icmp sgt", "icmp ugt", BOOL)
    __ge__ = _instruction("fcmp oge", "icmp sge", "icmp uge", BOOL)
    __eq__ = _instruction("fcmp oeq", "icmp eq", gives=BOOL)  # type: ignore[assignment]
    __ne__ = _instruction("fcmp une", "icmp ne", gives=BOOL)  # type: ignore[assignment]  # only != is true of NaN

    def __neg__(self) -> "Vector":
        return self.builder.vector(f"fneg {self}", self.dtype) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> "Vector":
        return self ^ -1


def select(condition: Vector, x: Vector | float, y: Vector | float, like: Vector | None = None) -> Vector:
    """`np.where`. If both choices are Python numbers, `like` has their dtype."""
    like = next(v for v in (like, x, y) if isinstance(v, Vector))
    return like.builder.vector(f"select {condition}, {like.like(x)}, {like.like(y)}", like.dtype)
