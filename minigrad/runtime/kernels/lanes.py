"""Operations that make vectors, or work across their lanes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from minigrad.runtime.kernels.memory import INT
from minigrad.runtime.kernels.vectors import I32, I64, Vector, splat, vector_type


@intrinsic
def constant(_: Any, job: Any, number: Any) -> Any:
    """`number` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return splat(builder, context.cast(builder, args[1], types.float64, job.dtype), vector_type(job.dtype).count)

    return Vector(job.dtype)(job, types.float64), emit


@intrinsic
def sum_lanes(_: Any, x: Any) -> Any:
    """The sum of all the lanes, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, lanes = args[0], args[0].type.count
        for bit in range(lanes.bit_length() - 1):
            partners = ir.VectorType(I32, lanes)([i ^ 1 << bit for i in range(lanes)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, partners))
        return total

    return x(x), emit


@intrinsic
def count_nonzero(_: Any, counts: Any, x: Any, factor: Any) -> Any:
    """`counts + (x * factor != 0)`. NaN is not 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        differs = builder.fcmp_unordered("!=", builder.fmul(args[1], args[2]), args[1].type(None))
        return builder.fadd(args[0], builder.uitofp(differs, args[0].type))

    return x(x, x, x), emit


@intrinsic
def whole(_: Any, x: Any) -> Any:
    """The first lane, as an integer."""
    return INT(x), lambda context, builder, signature, args: builder.fptosi(
        builder.extract_element(args[0], I32(0)), I64
    )
