"""Operations that make vectors, or work across their lanes."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from minigrad.runtime.kernels.maths import maximum, minimum
from minigrad.runtime.kernels.memory import INT, lane_mask
from minigrad.runtime.kernels.vectors import I32, I64, V, Vector, splat, vector_type


@intrinsic
def constant(_: Any, job: Any, number: Any) -> Any:
    """`number` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return splat(builder, context.cast(builder, args[1], types.float64, job.dtype), vector_type(job.dtype).count)

    return Vector(job.dtype)(job, types.float64), emit


@intrinsic
def within(_: Any, j: Any, x: Any, otherwise: Any) -> Any:
    """x in the lanes that j = (column, left) covers, and `otherwise` in those past the end of the row."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(lane_mask(builder, builder.extract_value(args[0], 1), args[1].type.count), *args[1:])

    return x(j, x, x), emit


def across(combine: Any) -> Any:
    """A function that combines all the lanes of a vector, and gives the result in every lane."""

    @intrinsic
    def fold(_: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            total, lanes = V(builder, args[0]), args[0].type.count
            for bit in range(lanes.bit_length() - 1):
                partners = ir.VectorType(I32, lanes)([i ^ 1 << bit for i in range(lanes)])
                total = combine(total, total.new(builder.shuffle_vector(total.value, total.value, partners)))
            return total.value

        return x(x), emit

    return fold


sum_lanes, max_lanes, min_lanes = across(operator.add), across(maximum), across(minimum)


@intrinsic
def running_sum(_: Any, previous: Any, x: Any) -> Any:
    """The cumulative sum of x, going on from the last lane of `previous`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        previous, total = args
        lanes = total.type.count
        for bit in range(lanes.bit_length() - 1):
            shifted = ir.VectorType(I32, lanes)([i - (1 << bit) if i >> bit else lanes for i in range(lanes)])
            total = builder.fadd(total, builder.shuffle_vector(total, total.type(None), shifted))
        return builder.fadd(total, splat(builder, builder.extract_element(previous, I32(lanes - 1)), lanes))

    return x(x, x), emit


@intrinsic
def column_numbers(_: Any, job: Any, k: Any) -> Any:
    """k, k + 1, k + 2, ..."""
    kind = vector_type(job.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = splat(builder, builder.sitofp(args[1], kind.element), kind.count)
        return builder.fadd(first, kind([kind.element(float(i)) for i in range(kind.count)]))

    return Vector(job.dtype)(job, INT), emit


@intrinsic
def whole(_: Any, x: Any) -> Any:
    """The first lane, as an integer."""
    return INT(x), lambda context, builder, signature, args: builder.fptosi(
        builder.extract_element(args[0], I32(0)), I64
    )
