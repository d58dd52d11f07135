"""Instructions that move vectors to and from memory. Strides count elements. Lanes outside a `mask` are not touched."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from minigrad.compiler.source.builder import BOOL, I64, Builder, Vector, element_type, suffix

POINTER = "i8*"  # pointers are written with types, as Numba writes them, since every llvmlite reads those


def stored_as(dtype: np.dtype) -> np.dtype:
    """A boolean is a byte in memory."""
    return np.dtype(np.uint8) if dtype == BOOL else dtype


def _from_memory(x: Vector, dtype: np.dtype) -> Vector:
    return x != 0 if dtype == BOOL else x


def _to_memory(x: Vector) -> Vector:
    return x.convert("zext", stored_as(BOOL)) if x.dtype == BOOL else x


def pointer_to(builder: Builder, kind: str, pointer: str) -> str:
    """A `POINTER`, as the operand of an instruction that reads or writes this type."""
    return f"{kind}* " + builder.emit(f"bitcast {POINTER} {pointer} to {kind}*")


def advanced(builder: Builder, pointer: str, elements: str | int, dtype: np.dtype) -> str:
    if elements == 0:
        return pointer
    element = element_type(stored_as(dtype))
    moved = builder.emit(f"getelementptr {element}, {pointer_to(builder, element, pointer)}, i64 {elements}")
    return builder.emit(f"bitcast {element}* {moved} to {POINTER}")


def lane_numbers(builder: Builder, dtype: np.dtype = I64) -> Vector:
    return Vector(builder, f"<{', '.join(f'{element_type(dtype)} {i}' for i in range(builder.lanes))}>", dtype)


def _plain_load(builder: Builder, kind: str, pointer: str, is_constant: bool) -> str:
    address = pointer_to(builder, kind, pointer)
    return builder.emit(f"load {kind}, {address}, align 1" + ", !invariant.load !{}" * is_constant)


def _plain_store(builder: Builder, kind: str, name: str, pointer: str) -> None:
    builder.do(f"store {kind} {name}, {pointer_to(builder, kind, pointer)}, align 1")


def load_one(builder: Builder, pointer: str, dtype: np.dtype, is_constant: bool = False) -> Vector:
    """One element, in every lane. `is_constant` says that the kernel never writes it."""
    stored = stored_as(dtype)
    return _from_memory(builder.splat(_plain_load(builder, element_type(stored), pointer, is_constant), stored), dtype)


def store_one(builder: Builder, x: Vector, pointer: str) -> None:
    """The first lane."""
    x = _to_memory(x)
    _plain_store(builder, element_type(x.dtype), x.lane(0), pointer)


def _lane_pointers(builder: Builder, pointer: str, offsets: Vector, dtype: np.dtype) -> str:
    element = element_type(dtype)
    pointers = builder.emit(f"getelementptr {element}, {pointer_to(builder, element, pointer)}, {offsets}")
    return f"<{builder.lanes} x {element}*> {pointers}"


def lane_offsets(builder: Builder, stride: str | int) -> Vector:
    """How many elements each lane lies from the first."""
    return lane_numbers(builder) * builder.splat(str(stride), I64)


def indices(builder: Builder, pointer: str, stride: str | int, offsets: Vector | None) -> Vector:
    """The index of each lane's element, in an array of int64 that begins at the address 0."""
    first = builder.splat(builder.emit(f"ptrtoint {POINTER} {pointer} to i64"), I64) >> 3
    return first + lane_offsets(builder, stride) + (0 if offsets is None else offsets)


def _lane_by_lane(builder: Builder, pointers: Sequence[str], dtype: np.dtype, is_constant: bool = False) -> Vector:
    """The elements at these addresses. This is quicker than the processor's own gather."""
    stored, name = stored_as(dtype), "poison"
    for lane, pointer in enumerate(pointers):
        element = f"{element_type(stored)} {_plain_load(builder, element_type(stored), pointer, is_constant)}"
        name = builder.emit(f"insertelement {builder.type(stored)} {name}, {element}, i32 {lane}")
    return _from_memory(Vector(builder, name, stored), dtype)


def gather(builder: Builder, pointer: str, offsets: Vector, dtype: np.dtype, mask: Vector | None) -> Vector:
    stored = stored_as(dtype)
    if mask is None:
        return _lane_by_lane(
            builder, [advanced(builder, pointer, offsets.lane(i), dtype) for i in range(builder.lanes)], dtype
        )
    zeros = builder.constant(0, stored)
    name = f"llvm.masked.gather.{suffix(stored, builder.lanes)}.v{builder.lanes}p0"
    args = _lane_pointers(builder, pointer, offsets, stored), "i32 1", str(mask), str(zeros)
    return _from_memory(Vector(builder, builder.call(name, builder.type(stored), *args), stored), dtype)


def _reversed(x: Vector) -> Vector:
    return x.shuffled(x, reversed(range(x.builder.lanes)))


def load(
    builder: Builder, pointer: str, stride: str | int, dtype: np.dtype, mask: Vector | None, is_constant: bool = False
) -> Vector:
    """Lanes outside the mask are 0."""
    stored, kind = stored_as(dtype), builder.type(stored_as(dtype))
    if stride == 0 or builder.lanes == 1:
        return load_one(builder, pointer, dtype, is_constant)
    if stride == -1 and mask is None:
        return _reversed(
            load(builder, advanced(builder, pointer, 1 - builder.lanes, dtype), 1, dtype, None, is_constant)
        )
    if stride == 1 and mask is None:
        name = _plain_load(builder, kind, pointer, is_constant)
    elif stride == 1:
        args = pointer_to(builder, kind, pointer), "i32 1", str(mask), str(builder.constant(0, stored))
        name = builder.call(f"llvm.masked.load.{suffix(stored, builder.lanes)}.p0", kind, *args)
    elif mask is None:
        pointers = accumulate([stride] * (builder.lanes - 1), partial(advanced, builder, dtype=dtype), initial=pointer)
        return _lane_by_lane(builder, [*pointers], dtype, is_constant)
    else:
        return gather(builder, pointer, lane_offsets(builder, stride), dtype, mask)
    return _from_memory(Vector(builder, name, stored), dtype)


def store(builder: Builder, x: Vector, pointer: str, stride: str | int, mask: Vector | None) -> None:
    if builder.lanes == 1:
        return store_one(builder, x, pointer)
    if stride == -1 and mask is None:
        return store(builder, _reversed(x), advanced(builder, pointer, 1 - builder.lanes, x.dtype), 1, None)
    x = _to_memory(x)
    kind = suffix(x.dtype, builder.lanes)
    if stride == 1 and mask is None:
        _plain_store(builder, builder.type(x.dtype), x.name, pointer)
    elif stride == 1:
        address = pointer_to(builder, builder.type(x.dtype), pointer)
        builder.call(f"llvm.masked.store.{kind}.p0", "void", str(x), address, "i32 1", str(mask))
    elif mask is None:
        for lane in range(builder.lanes):
            _plain_store(builder, element_type(x.dtype), x.lane(lane), pointer)
            pointer = advanced(builder, pointer, stride, x.dtype)
    else:
        pointers = _lane_pointers(builder, pointer, lane_offsets(builder, stride), x.dtype)
        builder.call(f"llvm.masked.scatter.{kind}.v{builder.lanes}p0", "void", str(x), pointers, "i32 1", str(mask))
