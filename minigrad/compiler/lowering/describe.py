"""A loop, parted into what its machine code depends on, and the numbers that the code reads from a table as it runs.

Sizes, addresses, most strides and constants are in the table, so one kernel serves many shapes.
"""

from itertools import takewhile
from math import prod

import numpy as np

from minigrad.compiler.lowering.steps import Loop
from minigrad.compiler.lowering.views import View
from minigrad.compiler.source.kernel import Instruction, Kernel, Stream

FEW = 64  # elements in an innermost axis that may be compiled in,
MANY_ROWS = 1 << 14  # if one call runs along it at least so many times
MANY_TERMS = 1 << 14  # a longer sum of float32 would lose digits that NumPy, which adds in pairs, keeps


def describe(loop: Loop, vector_bytes: int, rounds: int) -> tuple[Kernel, list[int | View]]:
    """The kernel for a loop that runs so many `rounds` in a call, and its table from the sizes on."""
    if not loop.sizes:
        loop = loop.with_views(lambda view: view.strided([0]), [1])
        loop.is_sequential = True
    is_fixed = not loop.is_sequential and loop.sizes[-1] <= FEW and rounds * prod(loop.sizes[:-1]) >= MANY_ROWS
    written = {view.buffer.memory for view in loop.views("store")}

    def known(stride: int, axis: int) -> int | None:
        is_inner = axis == len(loop.sizes) - 1
        return (
            stride
            if stride == 0
            or (is_inner and stride == 1)
            or (is_fixed and axis == len(loop.sizes) - 2 and stride in (1, loop.sizes[-1]))
            else None
        )

    streams: list[Stream] = []
    # For each view, a stream and its offset. In a loop over time, a value's elements share one.
    starts: dict[View, tuple[int, int]] = {}
    table: list[int | View] = list(loop.sizes)
    later: list[int | View] = []
    instructions = []
    for node in loop.nodes:
        instruction = Instruction(node.name, node.args, node.dtype.str, combine=node.combine, is_first=node.is_first)
        if view := node.view:
            key = view._replace(offset=0) if loop.is_sequential else view
            if key not in starts or abs(view.offset - starts[key][1]) > FEW * FEW:
                starts[key] = len(streams), view.offset
                strides = tuple(known(stride, axis) for axis, stride in enumerate(view.strides))
                streams.append(Stream(node.dtype.str, strides, view.buffer.memory in written))
                table += [view, *[stride for stride, literal in zip(view.strides, strides) if literal is None]]
            instruction = instruction._replace(stream=starts[key][0], offset=view.offset - starts[key][1])
            later += [number for pair in node.tables for number in pair]
        elif node.name == "number":
            if node.bits in (bytes(node.dtype.itemsize), np.ones(1, node.dtype).tobytes()):
                instruction = instruction._replace(literal=int(any(node.bits)))
            else:
                later.append(int.from_bytes(node.bits.ljust(8, b"\0"), "little", signed=True))
        instructions.append(instruction)

    floats = [node.dtype.itemsize for node in loop.nodes if node.dtype.kind == "f"]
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
    sums = [node.view for node in loop.nodes if node.combine == "add" and node.view]
    inwards = [[*zip(loop.sizes, view.strides)][::-1] for view in sums]
    return max([prod(size for size, _ in takewhile(lambda axis: not axis[1], axes)) for axes in inwards], default=0)


def _scatters_along_rows(loop: Loop) -> bool:
    """Whether two lanes of a vector might add to the same element."""
    return any(node.name == "store" and node.tables and node.view and not node.view.strides[-1] for node in loop.nodes)
