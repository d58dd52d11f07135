"""How kernels reach memory: the job table, and vectors at an address."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from minigrad.runtime.cpu import X86, cpu
from minigrad.runtime.kernels.vectors import I32, I64, OfFloats, Vector, call, splat, suffix, vector_type

INT = types.int64


class Job(OfFloats):
    """A pointer to a table of integers, tagged with the dtype of the arrays that the table points to."""


@register_model(Job)
class _JobModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Job) -> None:
        super().__init__(manager, kind, I64.as_pointer())


class View(OfFloats):
    """Rows of floats: an address, and the bytes from step to step and from row to row. `view[t, n, j]` is a vector."""


@register_model(View)
class _ViewModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: View) -> None:
        super().__init__(manager, kind, ir.ArrayType(I64, 3))


def lane_mask(builder: Any, left: Any, lanes: int) -> Any:
    """True for the first `left` lanes."""
    left = builder.trunc(builder.select(builder.icmp_signed("<", left, I64(lanes)), left, I64(lanes)), I32)
    return builder.icmp_signed("<", ir.VectorType(I32, lanes)(list(range(lanes))), splat(builder, left, lanes))


def _whole_or_masked(builder: Any, left: Any, lanes: int, whole: Any, masked: Any) -> None:
    if left is None:
        whole()
    elif cpu().machine.vector_bytes == 64:  # AVX-512 masks cost nothing
        masked(lane_mask(builder, left, lanes))
    else:
        with builder.if_else(builder.icmp_signed(">=", left, I64(lanes)), likely=True) as (then, otherwise):
            with then:
                whole()
            with otherwise:
                masked(lane_mask(builder, left, lanes))


def load(builder: Any, kind: ir.VectorType, address: Any, left: Any = None) -> Any:
    """The vector at `address`. With `left`, only that many elements are read, and the rest are 0."""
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


def store(builder: Any, value: Any, address: Any, left: Any = None) -> None:
    pointer, name = builder.inttoptr(address, value.type.as_pointer()), f"llvm.masked.store.{suffix(value.type)}.p0"
    _whole_or_masked(
        builder,
        left,
        value.type.count,
        lambda: builder.store(value, pointer, align=1),
        lambda mask: call(builder, name, ir.VoidType(), value, pointer, I32(1), mask),
    )


def broadcast(builder: Any, kind: ir.VectorType, address: Any) -> Any:
    """The one element at `address`, in every lane."""
    return splat(builder, builder.load(builder.inttoptr(address, kind.element.as_pointer()), align=1), kind.count)


def prefetch(builder: Any, address: Any, level: int = 3) -> None:
    """Ask for a line to be in the nearest cache (3), or the next (2). Any address will do: this cannot fault."""
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(level), I32(1))


def offset(builder: Any, address: Any, *terms: tuple[Any, Any]) -> Any:
    """address + index * stride, for each pair. Either may be a Python integer."""
    for pair in terms:
        address = builder.add(address, builder.mul(*[I64(x) if isinstance(x, int) else x for x in pair]))
    return address


def _locate(builder: Any, signature: Any, view: Any, index: Any) -> tuple[Any, Any]:
    """The address of view[t, n, j], and how many columns are left. j is (column, left), or one column alone."""
    address, step, row = cgutils.unpack_tuple(builder, view, 3)
    t, n, j = cgutils.unpack_tuple(builder, index, 3)
    column, left = (j, None) if j.type == I64 else cgutils.unpack_tuple(builder, j, 2)
    return offset(builder, address, (t, step), (n, row), (column, signature.args[0].dtype.bitwidth // 8)), left


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    return lambda x, index: INT if isinstance(x, Job) else Vector(x.dtype) if isinstance(x, View) else None


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    return lambda x, index, value: types.none if isinstance(x, Job | View) else None


@lower_builtin(operator.getitem, Job, types.Integer)
def _read_job(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(builder.gep(args[0], [args[1]]))


@lower_builtin(operator.setitem, Job, types.Integer, types.Integer)
def _write_job(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], builder.gep(args[0], [args[1]]))
    return context.get_dummy_value()


@lower_builtin(operator.getitem, View, types.BaseTuple)
def _read_view(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address, left = _locate(builder, signature, *args)
    kind = vector_type(signature.args[0].dtype)
    return broadcast(builder, kind, address) if left is None else load(builder, kind, address, left)


@lower_builtin(operator.setitem, View, types.BaseTuple, Vector)
def _write_view(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address, left = _locate(builder, signature, *args[:2])
    if left is None:
        first = builder.extract_element(args[2], I32(0))
        builder.store(first, builder.inttoptr(address, first.type.as_pointer()), align=1)
    else:
        store(builder, args[2], address, left)
    return context.get_dummy_value()


@intrinsic
def rows_at(_: Any, job: Any, address: Any, stride: Any) -> Any:
    """A view of one step."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, [args[1], I64(0), args[2]])

    return View(job.dtype)(job, INT, INT), emit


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
def flush_denormals(_: Any, on: Any) -> Any:
    """Have results below the normal range round to 0, or not; gives the setting before. Intel CPUs crawl on them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not X86:
            return I64(0)
        slot = cgutils.alloca_once(builder, I32)
        pointer = builder.bitcast(slot, cgutils.voidptr_t)
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), pointer)
        before, bit = builder.load(slot), I32(15)
        builder.store(
            builder.or_(builder.and_(before, I32(~(1 << 15))), builder.shl(builder.trunc(args[0], I32), bit)), slot
        )
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), pointer)
        return builder.zext(builder.and_(builder.lshr(before, bit), I32(1)), I64)

    return INT(INT), emit
