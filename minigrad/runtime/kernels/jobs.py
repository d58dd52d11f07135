"""A job, the table of integers that a kernel is called with, as a Numba type; and how one kernel calls another."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from minigrad.runtime.cpu import X86
from minigrad.runtime.kernels.vectors import I32, I64, call, vector_type

INT = types.int64
FLUSH_BIT = 15  # of x86's register of floating-point settings


class Job(types.Type):
    """A pointer to a table of integers, tagged with the dtype of the arrays that the table points to."""

    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Job({dtype})")


@register_model(Job)
class _JobModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Job) -> None:
        super().__init__(manager, kind, I64.as_pointer())


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    return lambda job, index: INT if isinstance(job, Job) else None


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    return lambda job, index, value: types.none if isinstance(job, Job) else None


@lower_builtin(operator.getitem, Job, types.Integer)
def _read_job(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(builder.gep(args[0], [args[1]]))


@lower_builtin(operator.setitem, Job, types.Integer, types.Integer)
def _write_job(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], builder.gep(args[0], [args[1]]))
    return context.get_dummy_value()


@intrinsic
def skip(_: Any, job: Any, count: Any) -> Any:
    """The job table from entry `count` on."""
    return job(job, INT), lambda context, builder, signature, args: builder.gep(args[0], [args[1]])


@intrinsic
def table_at(_: Any, job: Any, address: Any) -> Any:
    """The table of integers at `address`."""
    return job(job, INT), lambda context, builder, signature, args: builder.inttoptr(args[1], args[0].type)


@intrinsic
def sizes(_: Any, job: Any) -> Any:
    """The elements in a vector, and the bytes in an element."""
    both = [I64(vector_type(job.dtype).count), I64(job.dtype.bitwidth // 8)]
    return types.UniTuple(INT, 2)(job), lambda context, builder, signature, args: cgutils.pack_array(builder, both)


@intrinsic
def address_of(_: Any, job: Any) -> Any:
    return INT(job), lambda context, builder, signature, args: builder.ptrtoint(args[0], I64)


@intrinsic
def run(_: Any, kernel: Any, job: Any, task: Any) -> Any:
    """Call the function at the address `kernel` with two integers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], ir.FunctionType(ir.VoidType(), [I64, I64]).as_pointer()), args[1:])

    return types.void(INT, INT, INT), emit


@intrinsic
def answer(_: Any, function: Any, first: Any, second: Any) -> Any:
    """The same, for a function that gives an integer or a pointer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.inttoptr(args[0], ir.FunctionType(I64, [I64, I64]).as_pointer()), args[1:])

    return INT(INT, INT, INT), emit


@intrinsic
def ask(_: Any, function: Any) -> Any:
    """Call the function at this address, which takes nothing and gives an integer or a pointer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.inttoptr(args[0], ir.FunctionType(I64, []).as_pointer()), [])

    return INT(INT), emit


@intrinsic
def flush_denormals(_: Any, on: Any) -> Any:
    """Have results below the normal range round to 0, or not; gives the setting before. Intel CPUs crawl on them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not X86:
            return I64(0)
        slot = cgutils.alloca_once(builder, I32)
        pointer = builder.bitcast(slot, cgutils.voidptr_t)
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), pointer)
        before = builder.load(slot)
        others, flag = builder.and_(before, I32(~(1 << FLUSH_BIT))), builder.trunc(args[0], I32)
        builder.store(builder.or_(others, builder.shl(flag, I32(FLUSH_BIT))), slot)
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), pointer)
        return builder.zext(builder.and_(builder.lshr(before, I32(FLUSH_BIT)), I32(1)), I64)

    return INT(INT), emit
