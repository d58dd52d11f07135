"""A Numba type for one SIMD register of floats, so that loops are vectorised by construction."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from minigrad.runtime.cpu import cpu

I32, I64 = ir.IntType(32), ir.IntType(64)


class OfFloats(types.Type):
    """A Numba type that comes in one variety for each float dtype."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"{type(self).__name__}({dtype})")


class Vector(OfFloats):
    """One register."""


def vector_type(dtype: Any) -> ir.VectorType:
    element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
    return ir.VectorType(element, cpu().lanes(dtype.bitwidth // 8))


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, vector_type(kind.dtype))


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes)(None))


def suffix(kind: ir.VectorType) -> str:
    """How LLVM spells a vector type in the names of its intrinsics."""
    return f"v{kind.count}{kind.element.intrinsic_name}"


def call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _arithmetic(on_floats: str, on_integers: str = "") -> tuple[Any, Any]:
    def emit(x: "V", y: Any) -> "V":
        if x.is_integer:
            return x.new(getattr(x.builder, on_integers)(x.value, x.like(y).value))
        return x.new(getattr(x.builder, on_floats)(x.value, x.like(y).value, flags=["contract"]))

    return emit, lambda x, y: emit(x.like(y), x)


def _comparison(symbol: str) -> Any:
    method = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"  # as in NumPy, only != is true of NaN
    return lambda x, y: x.new(getattr(x.builder, method)(symbol, x.value, x.like(y).value))


class V:
    """A vector while code is being emitted. Doing arithmetic on it writes the instructions."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.is_integer = isinstance(value.type.element, ir.IntType)
        self.single = isinstance(value.type.element, ir.FloatType)

    def new(self, value: Any) -> "V":
        return V(self.builder, value)

    def like(self, x: Any) -> "V":
        """x, which may be a Python number, as a vector of this type."""
        kind = self.value.type
        return (
            x if isinstance(x, V) else self.new(kind([kind.element(x if self.is_integer else float(x))] * kind.count))
        )

    def llvm(self, name: str, *others: Any) -> "V":
        values = [self.value, *[self.like(x).value for x in others]]
        return self.new(call(self.builder, f"llvm.{name}.{suffix(self.value.type)}", self.value.type, *values))

    def bits(self) -> "V":
        return self.new(
            self.builder.bitcast(self.value, ir.VectorType(I32 if self.single else I64, self.value.type.count))
        )

    def from_bits(self, bits: "V") -> "V":
        return self.new(self.builder.bitcast(bits.value, self.value.type))

    __add__, __radd__ = _arithmetic("fadd", "add")
    __sub__, __rsub__ = _arithmetic("fsub", "sub")
    __mul__, __rmul__ = _arithmetic("fmul", "mul")
    __truediv__, __rtruediv__ = _arithmetic("fdiv")
    __and__, __or__ = _arithmetic("", "and_")[0], _arithmetic("", "or_")[0]
    __lshift__, __rshift__ = _arithmetic("", "shl")[0], _arithmetic("", "ashr")[0]
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_comparison, ("<", "<=", ">", ">=", "==", "!="))

    def __neg__(self) -> "V":
        return self.new(self.builder.fneg(self.value))

    def __abs__(self) -> "V":
        return self.llvm("fabs")


def select(condition: V, x: Any, y: Any, like: V | None = None) -> V:
    like = like or (x if isinstance(x, V) else y)
    return like.new(like.builder.select(condition.value, like.like(x).value, like.like(y).value))


def vectorised(emit: Callable[..., V], key: Any = None) -> Any:
    """Make a function on V callable from Numba, on vectors and numbers. True and false are 1.0 and 0.0 there."""

    def infer(x: Any, y: Any = None, z: Any = None) -> Any:
        return next((kind for kind in (x, y, z) if isinstance(kind, Vector)), None)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        dtype, lanes = signature.return_type.dtype, vector_type(signature.return_type.dtype).count
        operands = [
            V(builder, x if isinstance(kind, Vector) else splat(builder, context.cast(builder, x, kind, dtype), lanes))
            for x, kind in zip(args, signature.args)
        ]
        result = emit(*operands)
        return (select(result, 1, 0, operands[0]) if result.is_integer else result).value

    key = key or emit
    register(key, infer, lower, emit.__code__.co_argcount)
    return key


def register(key: Any, infer: Any, lower: Any, arity: int) -> None:
    typers = {1: lambda x: infer(x), 2: lambda x, y: infer(x, y), 3: lambda x, y, z: infer(x, y, z)}
    type_callable(key)(lambda context: typers[arity])
    for position in range(arity):  # the first vector among the arguments
        lower_builtin(key, *[types.Number] * position, Vector, *[types.Any] * (arity - position - 1))(lower)


vectorised(lambda x: -x, operator.neg)
vectorised(lambda x, y: x + y, operator.add)
vectorised(lambda x, y: x - y, operator.sub)
vectorised(lambda x, y: x * y, operator.mul)
vectorised(lambda x, y: x / y, operator.truediv)
