"""A Numba type for one SIMD register of floats, so that loops are vectorised by construction."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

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
    return ir.VectorType(element, cpu().machine.lanes(dtype.bitwidth // 8))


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


def multiply_add(builder: Any, x: Any, y: Any, total: Any) -> Any:
    return call(builder, f"llvm.fmuladd.{suffix(x.type)}", x.type, x, y, total)
