"""The innermost pieces of a matrix product, written as LLVM so that their sums stay in registers."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from minigrad.runtime.cpu import cpu
from minigrad.runtime.job_layout import DEPTH
from minigrad.runtime.kernels.jobs import INT
from minigrad.runtime.kernels.vectors import (
    I32,
    I64,
    broadcast,
    load,
    multiply_add,
    offset,
    prefetch,
    splat,
    store,
    suffix,
    vector_type,
)

BYTES, ROWS, VECTORS = cpu().machine.vector_bytes, cpu().machine.tile_rows, cpu().machine.tile_vectors
PANEL_BYTES = BYTES * VECTORS


def _opaque(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """`address`, with its origin hidden. LLVM would reach each row by adding to the last, a cycle after it."""
    return builder.asm(ir.FunctionType(I64, [I64]), "", "=r,0", [address], side_effect=False)


def _emit_tile(builder: ir.IRBuilder, kind: ir.VectorType, rows: int, vectors: int, args: Sequence[ir.Value]) -> None:
    columns, depth, a, a_row, a_column, b, b_row, c, c_row, adding, ahead, ahead_step = args
    places = {(r, v): offset(builder, c, (r, c_row), (v, BYTES)) for r in range(rows) for v in range(vectors)}
    starts = [_opaque(builder, offset(builder, a, (r, a_row))) for r in range(rows)]
    # An addition must wait for the last one to the same sum. A small tile has too few sums, so it keeps several sets.
    ways = 1 if rows > 3 or rows * vectors >= 8 else 2 if rows * vectors > 2 else 4
    sets = [{key: cgutils.alloca_once_value(builder, kind(None)) for key in places} for _ in range(ways)]

    def add_term(k: ir.Value, sums: dict[tuple[int, int], ir.Value]) -> None:
        if rows > 1:  # a single row is limited by its loads
            prefetch(builder, offset(builder, ahead, (k, ahead_step)), 2)
        right = [load(builder, kind, offset(builder, b, (k, b_row), (v, BYTES))) for v in range(vectors)]
        for r in range(rows):
            left = broadcast(builder, kind, offset(builder, starts[r], (k, a_column)))
            for v in range(vectors):
                builder.store(multiply_add(builder, left, right[v], builder.load(sums[r, v])), sums[r, v])

    for r in range(rows):  # the last byte too: a row of c may begin in the middle of a cache line
        for byte in *range(0, vectors * BYTES, 64), vectors * BYTES - 1:
            prefetch(builder, offset(builder, c, (r, c_row), (1, byte)))
    rounds = builder.udiv(depth, I64(ways))
    with cgutils.for_range(builder, rounds) as loop:
        for way, sums in enumerate(sets):
            add_term(offset(builder, I64(way), (loop.index, ways)), sums)
    sums = sets[0]
    if ways > 1:
        with cgutils.for_range(builder, depth, start=builder.mul(rounds, I64(ways))) as loop:
            add_term(loop.index, sums)
        for key in places:
            builder.store(reduce(builder.fadd, [builder.load(other[key]) for other in sets]), sums[key])
    left_over = [None] * (vectors - 1) + [builder.sub(columns, I64((vectors - 1) * kind.count))]
    with builder.if_then(adding):
        for (r, v), place in places.items():
            total = builder.fadd(builder.load(sums[r, v]), load(builder, kind, place, left_over[v]))
            builder.store(total, sums[r, v])
    for (r, v), place in places.items():
        store(builder, builder.load(sums[r, v]), place, left_over[v])


def _tile_function(
    module: ir.Module, kind: ir.VectorType, rows: int, vectors: int, args: Sequence[ir.Value]
) -> ir.Function:
    """A function of its own has all the registers. Inside the caller's loops, it would keep addresses on the stack."""
    name = f"tile_{rows}_{vectors}_{suffix(kind)}"
    if name in module.globals:
        return module.globals[name]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [arg.type for arg in args]), name)
    function.linkage = "internal"
    for attribute in "noinline", "nounwind", "optsize":  # unrolled, its loop would run out of registers too
        function.attributes.add(attribute)
    builder = ir.IRBuilder(function.append_basic_block())
    _emit_tile(builder, kind, rows, vectors, function.args)
    builder.ret_void()
    return function


@intrinsic
def tile(_: Any, job: Any, rows: Any, args: Any) -> Any:
    """c (rows, columns) = or += a (rows, depth) @ b (depth, columns), where b's rows can be read in whole vectors.

    args is (columns, depth, a, a_row, a_column, b, b_row, c, c_row, adding, ahead, ahead_step). Meanwhile the cache is
    asked for the memory at `ahead`, which a later tile will need.
    """
    kind = vector_type(job.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        args = cgutils.unpack_tuple(builder, values[2])
        vectors = builder.udiv(builder.add(args[0], I64(kind.count - 1)), I64(kind.count))
        end = builder.append_basic_block()
        switch = builder.switch(offset(builder, vectors, (values[1], VECTORS)), end)
        for r in range(1, ROWS + 1):
            for v in range(1, VECTORS + 1):
                switch.add_case(r * VECTORS + v, block := builder.append_basic_block())
                builder.position_at_end(block)
                builder.call(_tile_function(builder.module, kind, r, v, args), args)
                builder.branch(end)
        builder.position_at_end(end)

    return types.void(job, INT, args), emit


@intrinsic
def has_nonzero(_: Any, job: Any, address: Any, left: Any, factor: Any) -> Any:
    """Whether `x * factor != 0` for any x in the vector at `address`, of which `left` elements exist. NaN is not 0."""
    kind = vector_type(job.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, address, left, factor = args
        factors = splat(builder, context.cast(builder, factor, types.float64, job.dtype), kind.count)
        differs = builder.fcmp_unordered("!=", builder.fmul(load(builder, kind, address, left), factors), kind(None))
        return cgutils.is_not_null(builder, builder.bitcast(differs, ir.IntType(kind.count)))

    return types.boolean(job, INT, INT, types.float64), emit


@intrinsic
def copy_vector(_: Any, job: Any, source: Any, left: Any, target: Any) -> Any:
    """Copy one vector, of which `left` elements exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _, source, left, target = args
        store(builder, load(builder, vector_type(job.dtype), source, left), target, left)

    return types.void(job, INT, INT, INT), emit


@intrinsic
def copy_row(_: Any, job: Any, source: Any, columns: Any, target: Any) -> Any:
    """Copy `columns` elements into one row of a panel, and fill the rest of it with 0."""
    kind = vector_type(job.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for v in range(VECTORS):
            value = load(builder, kind, offset(builder, args[1], (v, BYTES)), builder.sub(args[2], I64(v * kind.count)))
            store(builder, value, offset(builder, args[3], (v, BYTES)))

    return types.void(job, INT, INT, INT), emit


@intrinsic
def transpose_block(_: Any, job: Any, source: Any, stride: Any, rows: Any, columns: Any, target: Any) -> Any:
    """Transpose a square of one vector a side into a panel. Only `rows` by `columns` of the source exist."""
    kind = vector_type(job.dtype)
    n = kind.count

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _, source, stride, rows, columns, target = args
        last = builder.sub(rows, I64(1))  # rows past the end repeat the last: their products are never stored
        starts = [builder.select(builder.icmp_signed("<", I64(i), rows), I64(i), last) for i in range(n)]
        block = [load(builder, kind, offset(builder, source, (i, stride)), columns) for i in starts]
        halves = [ir.VectorType(I32, n)([half + i // 2 + i % 2 * n for i in range(n)]) for half in (0, n // 2)]
        for _ in range(n.bit_length() - 1):  # log2(n) perfect shuffles make a transpose
            block = [
                builder.shuffle_vector(block[i], block[i + n // 2], half) for i in range(n // 2) for half in halves
            ]
        for i, value in enumerate(block):
            with builder.if_then(builder.icmp_signed("<", I64(i), columns), likely=True):
                store(builder, value, offset(builder, target, (i, PANEL_BYTES)))

    return types.void(job, INT, INT, INT, INT, INT), emit


@intrinsic
def spare_panel(_: Any) -> Any:
    """The address of room on the stack for one panel."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.IntType(8), DEPTH * PANEL_BYTES)
        room.align = 64
        return builder.ptrtoint(room, I64)

    return INT(), emit
