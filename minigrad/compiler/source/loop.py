"""The LLVM source of one kernel: nested loops, with vectors along the innermost axis, which is called the *row*.

Each instruction is written in the outermost loop in which its value is known. A reduction stays in registers for as
long as its place in memory does not move.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from itertools import count

import numpy as np

from minigrad.compiler.source import interleaving, memory
from minigrad.compiler.source.builder import BOOL, F32, F64, I32, I64, U64, Builder, Vector, select
from minigrad.compiler.source.conversions import convert
from minigrad.compiler.source.elementwise import compute
from minigrad.compiler.source.kernel import Instruction, Kernel
from minigrad.compiler.source.memory import POINTER


def source(kernel: Kernel, symbol: str) -> str:
    """A module with the function `symbol(table, task)`."""
    writer = Writer(kernel)
    writer.write()
    builder = writer.builder
    head = f'define void @{symbol}({POINTER} noalias %table, i64 %task) nounwind "min-legal-vector-width"="512" {{'
    return "\n".join([*builder.declarations.values(), head, *writer.variables, *builder.lines, "  ret void", "}", ""])


class Variable:
    """A vector that changes from round to round. LLVM turns it into a register."""

    def __init__(self, writer: "Writer", first: Vector) -> None:
        self.builder, self.dtype, self.name = writer.builder, first.dtype, f"%{writer.builder.name('variable')}"
        self.type = self.builder.type(self.dtype)
        writer.variables.append(f"  {self.name} = alloca {self.type}")
        self.set(first)

    def get(self) -> Vector:
        return self.builder.vector(f"load {self.type}, {self.type}* {self.name}", self.dtype)

    def set(self, x: Vector) -> None:
        self.builder.do(f"store {x}, {self.type}* {self.name}")


class Writer:
    """Writes the body of one kernel. Throughout, `k` is the position of an instruction."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.builder, self.row_axis = kernel, Builder(kernel.lanes), kernel.axes - 1
        self.variables: list[str] = []
        self.values: dict[int, Vector] = {}
        self.held: dict[int, list[Variable]] = {}  # of a carry; or of a reduction, for each vector of a compiled-in row
        self.indices: list[str] = []  # of the open loops
        self._slots = count()

        self.alarm_address = self._from_table("i64*")
        self.sizes = [self._from_table() for _ in range(kernel.axes)]
        self.pointers: list[list[str]] = []  # for each stream, where it is outside all loops and in each open one
        self.strides: list[list[str | int]] = []
        for stream in kernel.streams:
            self.pointers.append([self._from_table(POINTER)])
            self.strides.append([self._from_table() if stride is None else stride for stride in stream.strides])
        self.tables: dict[int, list[tuple[str, str]]] = {}  # the size and stride of each axis that ids pick from
        self.depths: list[int] = []  # of each instruction: how many loops must be open for it
        for k, instruction in enumerate(kernel.instructions):
            self._prepare(k, instruction)
        self.alarm = Variable(self, self.builder.constant(False, BOOL))
        self.can_alarm = False

    def _slot(self) -> str:
        return memory.advanced(self.builder, "%table", next(self._slots), I64)

    def _from_table(self, kind: str = "i64") -> str:
        return self.builder.emit(f"load {kind}, {memory.pointer_to(self.builder, kind, self._slot())}")

    def _prepare(self, k: int, instruction: Instruction) -> None:
        depth, dtype = max([self.depths[arg] for arg in instruction.args], default=0), np.dtype(instruction.dtype)
        if instruction.literal is not None:
            self.values[k] = self.builder.constant(instruction.literal, dtype)
        elif instruction.name == "number":
            self.values[k] = memory.load_one(self.builder, self._slot(), dtype)
        elif instruction.stream >= 0:
            self.tables[k] = [(self._from_table(), self._from_table()) for _ in _ids(instruction)]
            depth = max(depth, self._moves_until(instruction))
        self.depths.append(self.kernel.axes if instruction.name in ("store", "carry", "next") else depth)

    def _moves_until(self, access: Instruction, axes: int | None = None) -> int:
        """How many loops must be open for the access's address to be known, counting only the first `axes`."""
        return max([axis + 1 for axis, s in enumerate(self.strides[access.stream][:axes]) if s != 0], default=0)

    def _held_from(self, store: Instruction) -> int | None:
        """How many loops are open when a reduction's registers are started, and stored. None if it has none."""
        if not store.combine or len(store.args) > 1:
            return None
        if self.strides[store.stream][-1] == 0:
            return self._moves_until(store)
        depth = self._moves_until(store, self.row_axis)
        return depth if self.kernel.row and depth < self.row_axis else None

    def write(self) -> None:
        with ExitStack() as loops:
            for axis in range(self.kernel.axes):
                loops.enter_context(self._reductions(axis))
                self._instructions(axis, None, 0)
                if axis < self.row_axis:
                    self._enter(axis, loops.enter_context(self._counting(self.sizes[axis], 1)))
                    loops.callback(self._leave)
            self._row()
        if self.can_alarm:
            with self._only_if(self._across(self.alarm.get(), "bitwise_or").lane(0)):
                self.builder.do(f"store i64 1, i64* {self.alarm_address}")

    def _enter(self, axis: int, index: str | int) -> None:
        self.indices.append(str(index))
        for pointers, strides, stream in zip(self.pointers, self.strides, self.kernel.streams):
            skip = 0 if 0 in (strides[axis], index) else self.builder.emit(f"mul i64 {index}, {strides[axis]}")
            pointers.append(memory.advanced(self.builder, pointers[-1], skip, np.dtype(stream.dtype)))

    def _leave(self) -> None:
        self.indices.pop()
        for pointers in self.pointers:
            pointers.pop()

    @contextmanager
    def _counting(self, stop: str, step: int) -> Iterator[str]:
        """A loop from 0, with at least one round."""
        builder = self.builder
        before, top, bottom, after, following = map(builder.name, ("before", "top", "bottom", "after", "i"))
        builder.lines += [f"  br label %{before}", f"{before}:", f"  br label %{top}", f"{top}:"]
        yield (index := builder.emit(f"phi i64 [0, %{before}], [%{following}, %{bottom}]"))
        builder.lines += [f"  br label %{bottom}", f"{bottom}:", f"  %{following} = add nuw nsw i64 {index}, {step}"]
        builder.do(f"br i1 {builder.emit(f'icmp ne i64 %{following}, {stop}')}, label %{top}, label %{after}")
        builder.lines.append(f"{after}:")

    @contextmanager
    def _only_if(self, condition: str) -> Iterator[None]:
        then, after = self.builder.name("then"), self.builder.name("after")
        self.builder.lines += [f"  br i1 {condition}, label %{then}, label %{after}", f"{then}:"]
        yield
        self.builder.lines += [f"  br label %{after}", f"{after}:"]

    def _vectors_of_row(self) -> Iterator[Vector | None]:
        """For a row that is compiled in, go to each of its vectors in turn, and give its mask."""
        assert self.kernel.row is not None
        for start in range(0, self.kernel.row, self.kernel.lanes):
            self._enter(self.row_axis, start)
            left = self.kernel.row - start
            # Given a constant mask of one lane, LLVM forgets that a store narrows its value, and writes too many bytes.
            yield None if left >= self.kernel.lanes else self._mask(self._left_from(start) if left == 1 else left)
            self._leave()

    def _left_from(self, start: str | int) -> str:
        """How many elements the row has from this one on, by its size in the table."""
        return self.builder.emit(f"trunc i64 {self.builder.emit(f'sub i64 {self.sizes[-1]}, {start}')} to i32")

    def _mask(self, lanes: str | int) -> Vector:
        return memory.lane_numbers(self.builder, I32) < self.builder.splat(str(lanes), I32)

    def _row(self) -> None:
        builder, lanes, size = self.builder, self.kernel.lanes, self.sizes[-1]
        for k, instruction in enumerate(self.kernel.instructions):
            if instruction.name == "carry":
                self.held[k] = [Variable(self, self.values[instruction.args[0]])]
        if self.kernel.row:
            for number, mask in enumerate(self._vectors_of_row()):
                self._instructions(self.kernel.axes, mask, number)
            return
        whole = builder.emit(f"and i64 {size}, {-lanes}")
        with self._only_if(builder.emit(f"icmp ne i64 {whole}, 0")), self._counting(whole, lanes) as index:
            self._at(index, None)
        if lanes > 1:
            left = self._left_from(whole)
            with self._only_if(builder.emit(f"icmp ne i32 {left}, 0")):
                self._at(whole, self._mask(left))

    def _at(self, index: str, mask: Vector | None) -> None:
        self._enter(self.row_axis, index)
        self._instructions(self.kernel.axes, mask, 0)
        self._leave()

    def _instructions(self, depth: int, mask: Vector | None, vector_number: int) -> None:
        for k, instruction in enumerate(self.kernel.instructions):
            if self.depths[k] != depth or instruction.name == "number":
                continue
            args = [self.values[arg] for arg in instruction.args]
            if instruction.name == "load":
                self.values[k] = self._load(k, instruction, mask)
            elif instruction.name == "store":
                self._store(k, instruction, args[0], mask, vector_number)
            elif instruction.name == "carry":
                self.values[k] = self.held[k][0].get()
            elif instruction.name == "next":
                self.held[instruction.args[0]][0].set(args[1])
            else:
                self.values[k] = compute(instruction.name, args, np.dtype(instruction.dtype))
        while self.builder.alarms:
            alarm, self.can_alarm = self.builder.alarms.pop(), True
            self.alarm.set(self.alarm.get() | (alarm if mask is None else alarm & mask))

    def _address(self, k: int, access: Instruction) -> tuple[str, Vector | None]:
        """The address of an access's first lane. If ids differ from lane to lane, their offsets come apart."""
        builder, dtype = self.builder, np.dtype(access.dtype)
        pointer = memory.advanced(builder, self.pointers[access.stream][-1], access.offset, dtype)
        by_lane = []
        for arg, (size, stride) in zip(_ids(access), self.tables[k]):
            ids, sizes = self.values[arg], builder.splat(size, I64)
            ids = select(ids < 0, ids + sizes, ids)
            builder.alarms.append(is_outside := ids.view(U64) >= sizes.view(U64))
            offsets = select(is_outside, 0, ids) * builder.splat(stride, I64)
            if self.depths[arg] == self.kernel.axes and builder.lanes > 1:
                by_lane.append(offsets)
            else:
                pointer = memory.advanced(builder, pointer, offsets.lane(0), dtype)
        return pointer, reduce(Vector.__add__, by_lane) if by_lane else None

    def _columns(self, access: Instruction) -> dict[int, int]:
        """If the access is to one of some interleaved columns, the instruction that does likewise at each offset."""
        if not interleaving.pays(self.strides[access.stream][-1], self.kernel.lanes):
            return {}
        alike = {
            k: x for k, x in enumerate(self.kernel.instructions) if (x.name, x.stream) == (access.name, access.stream)
        }
        is_plain = not any(x.combine or _ids(x) for x in alike.values())
        return {x.offset: k for k, x in alike.items()} if is_plain else {}

    def _load(self, k: int, load: Instruction, mask: Vector | None) -> Vector:
        (pointer, offsets), dtype, stride = self._address(k, load), np.dtype(load.dtype), self.strides[load.stream][-1]
        if self.kernel.streams[load.stream].is_range:
            return memory.indices(self.builder, pointer, stride, offsets)
        is_constant = not self.kernel.streams[load.stream].is_written
        if mask is None and (columns := self._columns(load)):
            first, width = min(columns), max(columns) - min(columns) + 1
            pointer = memory.advanced(self.builder, self.pointers[load.stream][-1], first, dtype)
            return interleaving.load(self.builder, pointer, int(stride), dtype, load.offset - first, width, is_constant)
        if offsets is None:
            return memory.load(self.builder, pointer, stride, dtype, mask, is_constant)
        return memory.gather(self.builder, pointer, offsets + memory.lane_offsets(self.builder, stride), dtype, mask)

    def _store(self, k: int, store: Instruction, x: Vector, mask: Vector | None, vector_number: int) -> None:
        columns = {} if mask is not None else self._columns(store)
        if len(columns) == self.strides[store.stream][-1] == max(columns, default=0) - min(columns, default=0) + 1:
            if k == max(columns.values()):
                xs = [self.values[self.kernel.instructions[columns[offset]].args[0]] for offset in sorted(columns)]
                pointer = memory.advanced(self.builder, self.pointers[store.stream][-1], min(columns), x.dtype)
                interleaving.store(self.builder, xs, pointer)
        elif self._held_from(store) is None:
            self._to_memory(k, store, x, mask, self.kernel.axes)
        else:
            total = self.held[k][vector_number % len(self.held[k])]
            before = total.get()
            after = _combined(store.combine, before, convert(x, total.dtype))
            total.set(after if mask is None else select(mask, after, before))

    def _to_memory(self, k: int, store: Instruction, x: Vector, mask: Vector | None, depth: int) -> None:
        """Store x, which stands for all the rounds of the loops further in than `depth`."""
        builder, strides = self.builder, self.strides[store.stream]
        pointer, _ = self._address(k, store)
        reduced = [index for index, stride in zip(self.indices[:depth], strides) if stride == 0]
        if store.combine and (reduced or not store.is_first):
            combined = _combined(store.combine, memory.load(builder, pointer, strides[-1], x.dtype, mask), x)
            if store.is_first:
                rounds = reduce(lambda a, b: builder.emit(f"or i64 {a}, {b}"), reduced)
                is_first_round = builder.emit(f"icmp eq i64 {rounds}, 0")
                combined = builder.vector(f"select i1 {is_first_round}, {x}, {combined}", x.dtype)
            x = combined
        if strides[-1] == 0:
            memory.store_one(builder, x, pointer)
        else:
            memory.store(builder, x, pointer, strides[-1], mask)

    @contextmanager
    def _reductions(self, depth: int) -> Iterator[None]:
        """Start the reductions that are held in registers from here in, and store them afterwards."""
        kernel = self.kernel
        stores = {k: s for k, s in enumerate(kernel.instructions) if s.name == "store" and self._held_from(s) == depth}
        along_row = {k for k, store in stores.items() if self.strides[store.stream][-1] == 0}
        for k, store in stores.items():
            dtype = np.dtype(store.dtype)
            dtype = F64 if kernel.sums_wide and k in along_row and (dtype, store.combine) == (F32, "add") else dtype
            vectors = 1 if k in along_row else -(-(kernel.row or 1) // kernel.lanes)
            start = self.builder.constant(_identity(store.combine, dtype), dtype)
            self.held[k] = [Variable(self, start) for _ in range(vectors)]
        yield
        for k, store in stores.items():
            if k in along_row:
                total = self._across(self.held[k][0].get(), store.combine)
                self._to_memory(k, store, convert(total, np.dtype(store.dtype)), None, depth)
            else:
                for number, mask in enumerate(self._vectors_of_row()):
                    self._to_memory(k, store, self.held[k][number].get(), mask, depth)

    def _across(self, x: Vector, combine: str) -> Vector:
        """All the lanes combined, in the first."""
        lanes = half = self.builder.lanes
        while half := half // 2:
            # The other lanes are left open. If they keep their places, LLVM 22 takes a wrong lane for some integers.
            upper_half = x.shuffled(x, [i + half if i < half else None for i in range(lanes)])
            x = _combined(combine, x, upper_half)
        return x


def _ids(access: Instruction) -> tuple[int, ...]:
    """The arguments that say where a load or a store goes. A store's first is what it stores."""
    return access.args[1:] if access.name == "store" else access.args


def _combined(combine: str, before: Vector, x: Vector) -> Vector:
    return x if combine == "last" else compute("plus" if combine == "add" else combine, [before, x], x.dtype)


def _identity(combine: str, dtype: np.dtype) -> float:
    """What a reduction starts from."""
    if combine in ("add", "last"):
        return 0
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if combine == "maximum" else np.iinfo(dtype).max
    lowest, highest = (False, True) if dtype == BOOL else (-np.inf, np.inf)
    return lowest if combine == "maximum" else highest
