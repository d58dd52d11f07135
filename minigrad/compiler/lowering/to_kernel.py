"""A loop, parted into what its machine code depends on, and the numbers that the code reads from a table as it runs.

Sizes, addresses, most strides and constants are in the table, so one kernel serves many shapes.
"""

from collections import defaultdict
from collections.abc import Hashable
from itertools import takewhile
from math import prod

import numpy as np

from minigrad.compiler.lowering.steps import Loop
from minigrad.compiler.lowering.views import View
from minigrad.compiler.source.kernel import Instruction, Kernel, Stream

FEW = 64  # elements in an innermost axis that may be compiled in,
MANY_ROWS = 1 << 14  # if one call runs along it at least so many times
MANY_TERMS = 1 << 14  # a longer sum of float32 would lose digits that NumPy, which adds in pairs, keeps


def to_kernel(loop: Loop, vector_bytes: int, rounds: int) -> tuple[Kernel, list[int | View]]:
    """The kernel for a loop that runs so many `rounds` in a call, and its table from the sizes on."""
    if not loop.sizes:
        loop = loop.with_views(lambda view: view.strided([0]), [1])
        loop.is_sequential = True
    is_fixed = not loop.is_sequential and loop.sizes[-1] <= FEW and rounds * prod(loop.sizes[:-1]) >= MANY_ROWS
    written = {view.buffer.memory for view in loop.views("store")}

    def known(stride: int, axis: int) -> int | None:
        if axis == len(loop.sizes) - 1:
            return stride if -1 <= stride <= (FEW if loop.is_unrolled else 1) else None
        is_by_row = is_fixed and axis == len(loop.sizes) - 2 and stride in (1, loop.sizes[-1])
        return stride if stride == 0 or is_by_row else None

    def reach(view: View) -> int:
        """How far from a stream's start the view may begin, and still share it. That distance is compiled in."""
        if loop.is_sequential:
            return FEW * FEW
        return min(FEW, abs(view.strides[-1]) or FEW) - 1 if loop.is_unrolled else 0

    streams: list[Stream] = []
    starts = defaultdict[Hashable, dict[int, int]](dict)  # for views that differ only in that: each offset's stream
    table: list[int | View] = list(loop.sizes)
    later: list[int | View] = []
    instructions = []
    for statement in loop.statements:
        stream, offset, literal = -1, 0, None
        if view := statement.view:
            near, most = starts[view.buffer, view.strides, view.moves], reach(view)
            start = next((offset for offset in near if abs(view.offset - offset) <= most), view.offset)
            if start not in near:
                near[start] = len(streams)
                strides = tuple(known(stride, axis) for axis, stride in enumerate(view.strides))
                streams.append(
                    Stream(statement.dtype.str, strides, view.buffer.memory in written, view.buffer.is_range)
                )
                table += [view, *[stride for stride, literal in zip(view.strides, strides) if literal is None]]
            stream, offset = near[start], view.offset - start
            later += [number for pair in statement.tables for number in pair]
        elif statement.name == "number":
            if statement.bits in (bytes(statement.dtype.itemsize), np.ones(1, statement.dtype).tobytes()):
                literal = int(any(statement.bits))
            else:
                later.append(int.from_bytes(statement.bits.ljust(8, b"\0"), "little", signed=True))
        instructions.append(
            Instruction(
                statement.name,
                statement.args,
                statement.dtype.str,
                stream,
                offset,
                literal,
                statement.combine,
                statement.is_first,
            )
        )

    floats = [statement.dtype.itemsize for statement in loop.statements if statement.dtype.kind == "f"]
    lanes = 1 if loop.is_sequential or _scatters_along_rows(loop) else vector_bytes // max(4, min(floats, default=8))
    sums_wide = not loop.is_sequential and _longest_sum(loop) > MANY_TERMS
    kernel = Kernel(
        len(loop.sizes),
        loop.sizes[-1] if is_fixed and lanes > 1 else None,
        lanes,
        (*streams,),
        (*instructions,),
        sums_wide,
    )
    return kernel, table + later


def _longest_sum(loop: Loop) -> int:
    """The most terms that the innermost loops add to one element."""
    sums = [statement.view for statement in loop.statements if statement.combine == "add" and statement.view]
    inwards = [[*zip(loop.sizes, view.strides)][::-1] for view in sums]
    return max([prod(size for size, _ in takewhile(lambda axis: not axis[1], axes)) for axes in inwards], default=0)


def _scatters_along_rows(loop: Loop) -> bool:
    """Whether two lanes of a vector might add to the same element."""
    return any(
        statement.name == "store" and statement.tables and statement.view and not statement.view.strides[-1]
        for statement in loop.statements
    )
