"""Writing LLVM instructions on vectors of floats, so that kernels are vectorised by construction."""

from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core import cgutils

from minigrad.runtime.cpu import cpu

I32, I64 = ir.IntType(32), ir.IntType(64)


def vector_type(dtype: types.Float) -> ir.VectorType:
    """One of this processor's registers."""
    element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
    return ir.VectorType(element, cpu().machine.lanes(dtype.bitwidth // 8))


def suffix(kind: ir.VectorType) -> str:
    """How LLVM spells a vector type in the names of its intrinsics."""
    return f"v{kind.count}{kind.element.intrinsic_name}"


def call(builder: ir.IRBuilder, name: str, returns: ir.Type, *args: ir.Value) -> ir.Value:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def splat(builder: ir.IRBuilder, scalar: ir.Value, lanes: int) -> ir.Value:
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes)(None))


def multiply_add(builder: ir.IRBuilder, x: ir.Value, y: ir.Value, total: ir.Value) -> ir.Value:
    return call(builder, f"llvm.fmuladd.{suffix(x.type)}", x.type, x, y, total)


def offset(builder: ir.IRBuilder, address: ir.Value, *terms: tuple[ir.Value | int, ir.Value | int]) -> ir.Value:
    """address + index * stride, for each pair."""
    for pair in terms:
        address = builder.add(address, builder.mul(*[I64(x) if isinstance(x, int) else x for x in pair]))
    return address


def _lane_mask(builder: ir.IRBuilder, left: ir.Value, lanes: int) -> ir.Value:
    """True for the first `left` lanes."""
    left = builder.trunc(builder.select(builder.icmp_signed("<", left, I64(lanes)), left, I64(lanes)), I32)
    return builder.icmp_signed("<", ir.VectorType(I32, lanes)(list(range(lanes))), splat(builder, left, lanes))


def _whole_or_masked(
    builder: ir.IRBuilder,
    left: ir.Value | None,
    lanes: int,
    whole: Callable[[], object],
    masked: Callable[[ir.Value], object],
) -> None:
    if left is None:
        whole()
    elif cpu().machine.vector_bytes == 64:  # AVX-512 masks cost nothing
        masked(_lane_mask(builder, left, lanes))
    else:
        with builder.if_else(builder.icmp_signed(">=", left, I64(lanes)), likely=True) as (then, otherwise):
            with then:
                whole()
            with otherwise:
                masked(_lane_mask(builder, left, lanes))


def load(builder: ir.IRBuilder, kind: ir.VectorType, address: ir.Value, left: ir.Value | None = None) -> ir.Value:
    """The vector at `address`. With `left`, at most that many elements are read, and the rest are 0."""
    pointer, result = builder.inttoptr(address, kind.as_pointer()), cgutils.alloca_once(builder, kind)
    name = f"llvm.masked.load.{suffix(kind)}.p0"
    _whole_or_masked(
        builder,
        left,
        kind.count,
        lambda: builder.store(builder.load(pointer, align=1), result),
        lambda mask: builder.store(call(builder, name, kind, pointer, I32(1), mask, kind(None)), result),
    )
    return builder.load(result)


def store(builder: ir.IRBuilder, value: ir.Value, address: ir.Value, left: ir.Value | None = None) -> None:
    """With `left`, at most that many elements are written."""
    pointer, name = builder.inttoptr(address, value.type.as_pointer()), f"llvm.masked.store.{suffix(value.type)}.p0"
    _whole_or_masked(
        builder,
        left,
        value.type.count,
        lambda: builder.store(value, pointer, align=1),
        lambda mask: call(builder, name, ir.VoidType(), value, pointer, I32(1), mask),
    )


def broadcast(builder: ir.IRBuilder, kind: ir.VectorType, address: ir.Value) -> ir.Value:
    """The one element at `address`, in every lane."""
    return splat(builder, builder.load(builder.inttoptr(address, kind.element.as_pointer()), align=1), kind.count)


def prefetch(builder: ir.IRBuilder, address: ir.Value, level: int = 3) -> None:
    """Ask for a line to be in the nearest cache (3), or the next (2). Any address will do: this cannot fault."""
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(level), I32(1))
