"""A pass that decides how each scan runs: on which threads, in which tiles, and with what taken out of it.

Each decision rewrites a scan as scans of scans, so the result is still a graph that can be printed, checked and run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from minigrad.compiler.graphs.control import Control, While
from minigrad.compiler.graphs.graph import Graph, Value, apply_op, dependents
from minigrad.compiler.graphs.record import record_of
from minigrad.compiler.graphs.scans import Run, Scan
from minigrad.compiler.graphs.tracing import retrace
from minigrad.compiler.passes.hoist import Hoisting
from minigrad.compiler.passes.machine import Pieces, cut, instructions, tasks_for, work
from minigrad.compiler.passes.orders import SHORT
from minigrad.compiler.passes.parallel_axes import Axes, ValueAxis, every_value
from minigrad.compiler.passes.simplify import rebuilt
from minigrad.engine.arraylike import Array

TILE_BYTES = 1 << 14  # the largest value of a tile's step, so that a few of them stay in the nearest cache
TILE_ROWS = 48  # at most this many rows go through time together,
FEWEST_ROWS = 6  # and at least this many if there are weights, which each tile has to read at each step
SHORTEST_ROW = 64  # elements that a tile keeps of the axis that vectors run along
CHUNK_ROWS = 128  # rows times steps in a hoisted product: tall enough to be quick, small enough for the cache
TINY_CHUNK = 512  # steps of a tiny body that are hoisted together
HEAVY_BYTES = 1 << 21  # weights larger than this do not stay near a core
BYTES_A_ROW = 250_000  # with fewer rows than this gives, reading the weights takes longer than multiplying by them
LONG = 1 << 12  # steps times ops, from which it pays to compile a tiny body for its own sizes
TINY, TINY_PER_OP = 4000, 50  # the most scalar instructions in such a body: in all, and for each of its ops


def arrange(graph: Graph, threads: int) -> Graph:
    return _with_each_scan(graph, partial(_arranged, threads=threads))


def _with_each_scan(graph: Graph, run: Run) -> Graph:
    def apply(value: Value, xs: list[Array]) -> Array:
        op = value.op
        if isinstance(op, Control):
            op = op.with_graphs(*[_with_each_scan(inner, run) for inner in op.graphs])
            return (While(replace(op.scan, in_registers=_is_tiny(op.scan))) if isinstance(op, While) else op)(*xs)
        return run(op, xs) if isinstance(op, Scan) else apply_op(value, xs)

    return rebuilt(graph, apply) if any(isinstance(value.op, (Scan, Control)) for value in graph.values) else graph


def _arranged(scan: Scan, operands: Sequence[Array], threads: int) -> list[Array]:
    if _is_tiny(scan):
        return _hoisted(scan, operands, _finished)
    if Weights(scan).are_heavy:  # all threads then share the hoisted products, and each weight has one gradient
        return _hoisted(scan, operands, partial(_tiled, threads=threads, then=_finished))
    return _tiled(scan, operands, threads, partial(_hoisted, then=_finished))


def _finished(scan: Scan, operands: Sequence[Array]) -> list[Array]:
    body = _with_each_scan(scan.body, partial(_hoisted, then=_finished))
    return replace(scan, body=body, in_registers=_is_tiny(scan))(*operands)


def _is_tiny(scan: Scan) -> bool:
    """Whether the body is quicker element by element, in one loop, than as a vector loop for each of its ops."""
    ops = [value for value in scan.body.values if record_of(value).computes]
    if any(isinstance(value.op, (Scan, While)) for value in ops):
        return False
    count = sum(map(instructions, ops)) + sum(x.size for x in _passed(scan))
    is_scalar = all(x.size == 1 for x in (*scan.body.inputs, *scan.body.values))
    is_long = scan.steps_in_all * len(ops) >= LONG
    return count <= min(TINY, TINY_PER_OP * len(ops)) and (is_long or is_scalar)


class Weights:
    """The matrices that a scan multiplies by at every step, and the rows that go through them."""

    def __init__(self, scan: Scan) -> None:
        self.nbytes, self.rows = 0, 1
        for inner in scan, *[value.op for value in every_value(scan.body) if isinstance(value.op, Scan)]:
            varying = dependents(inner.body, inner.body.inputs[: inner.carries + inner.sequences_in])
            for value in inner.body.values:
                if (weight := record_of(value).weight(value, varying)) and len(weight.shape) > 1:
                    self.nbytes += weight.nbytes
                    self.rows = max(self.rows, instructions(value) // max(1, weight.size))
        self.are_heavy = self.nbytes > min(HEAVY_BYTES, BYTES_A_ROW * (self.rows + 1))


def _hoisted(scan: Scan, operands: Sequence[Array], then: Run) -> list[Array]:
    """Hoist, from chunks of steps that are short enough for what passes in and out of the loop to stay in the cache."""
    is_tiny, weights = _is_tiny(scan), Weights(scan)
    if scan.length == 1 or not Hoisting(scan, is_tiny):
        return then(scan, operands)
    tall = max(CHUNK_ROWS, min(weights.nbytes // 6000, 1024)) if weights.are_heavy else CHUNK_ROWS
    steps = TINY_CHUNK if is_tiny else -(-tall // weights.rows)
    if steps <= 3:  # each step has rows enough
        return then(scan, operands)

    def hoist(chunk: Scan, operands: Sequence[Array]) -> list[Array]:
        return Hoisting(replace(chunk, outer_steps=scan.steps_in_all // chunk.length), is_tiny).apply(operands, then)

    return hoist(scan, operands) if scan.length <= steps * 3 // 2 else scan.in_chunks(operands, steps, hoist)


def _tiled(scan: Scan, operands: Sequence[Array], threads: int, then: Run) -> list[Array]:
    """Give each thread its part of a parallel axis, and cut that into tiles that each go through all the steps."""
    axes, weights = Axes(scan), Weights(scan)
    tasks = tasks_for(scan.length * work(scan.body), threads)
    further = partial(_tiled, threads=1, then=then)
    for axis_class, sums in _worth_cutting(axes):
        size = axis_class[0].shape[axis_class[1]]
        largest = max(_of_one_step(axes, axis_class), key=lambda x: x.nbytes)
        further_in = largest.shape[(axes.position(largest, axis_class) or 0) + 1 :]
        is_innermost = prod(further_in) == 1 or (size > SHORT and max(further_in) <= SHORT)  # see orders.py
        smallest = SHORTEST_ROW if is_innermost else FEWEST_ROWS if weights.are_heavy else 1
        most = _most_pieces(axes, axis_class, sums)
        if (count := min(tasks, size // smallest, most)) > 1:
            return _in_parts(axes, axis_class, sums, cut(size, count), True, operands, further)
        tile = max(smallest, TILE_BYTES * size // max(1, largest.nbytes))
        if weights.nbytes and not is_innermost:
            tile = max(tile, TILE_ROWS * (4 if weights.are_heavy else 1))
        if tasks == 1 and size > tile * 3 // 2 and most > 1:
            return _in_parts(axes, axis_class, sums, cut(size, min(most, -(-size // tile))), False, operands, further)
    return then(scan, operands)


def _passed(scan: Scan) -> list[Value]:
    """What one step takes from the last or from a sequence, and what it gives to the next or to a sequence."""
    inputs, outputs = scan.operands(scan.body.inputs), scan.results(scan.body.outputs)
    return [*inputs.carries, *inputs.sequences, *outputs.carries, *outputs.sequences]


def _worth_cutting(axes: Axes) -> Iterator[tuple[ValueAxis, set[Value]]]:
    """The parallel axes, outermost first, with their partial sums. Every piece repeats the work that lacks the axis."""
    ops = [value for scan in axes.scans for value in scan.body.values if not isinstance(value.op, Scan)]
    passed = sorted(_passed(axes.scan), key=lambda x: -x.size)
    for axis_class in dict.fromkeys(axes.class_of((x, i)) for x in passed for i, n in enumerate(x.shape) if n > 1):
        lacking = [value for value in ops if axes.lack([value, *value.args], axis_class)]
        is_most = 8 * sum(map(instructions, lacking)) <= sum(map(instructions, ops))
        if is_most and (sums := axes.partial_sums(axis_class)) is not None:
            yield axis_class, sums


def _most_pieces(axes: Axes, axis_class: ValueAxis, sums: set[Value]) -> int:
    """Each piece makes its own copy of the results that lack the axis. All those must stay small beside the rest."""
    copied = [y for y in axes.scan.body.outputs if y not in sums and axes.lack([y], axis_class)]
    shared_out = [x for x in _passed(axes.scan) if not axes.lack([x], axis_class)]
    return sum(x.size for x in shared_out) // max(1, 4 * sum(y.size for y in copied))


def _of_one_step(axes: Axes, axis_class: ValueAxis) -> list[Value]:
    """The values with this axis that one step of an innermost scan works on."""
    bodies = [scan.body for scan in axes.scans if not any(isinstance(value.op, Scan) for value in scan.body.values)]
    values = [x for body in bodies for x in (*body.inputs, *body.values) if x in body.inputs or record_of(x).computes]
    return [x for x in values if not axes.lack([x], axis_class)] or [axis_class[0]]


def _in_parts(
    axes: Axes,
    axis_class: ValueAxis,
    sums: set[Value],
    groups: list[Pieces],
    as_tasks: bool,
    operands: Sequence[Array],
    then: Run,
) -> list[Array]:
    """The scan's results, from a scan over the pieces of a parallel axis, whose body is the scan of one piece."""
    scan = axes.scan

    def places(values: Sequence[Value], outside: Sequence[Array]) -> list[int | None]:
        found = [axes.position(x, axis_class) for x in values]
        return [None if i is None else i + len(y.shape) - len(x.shape) for i, x, y in zip(found, values, outside)]

    cut_at, joined_at = places(scan.body.inputs, operands), places(scan.body.outputs, scan.result_types)
    is_summed = [y in sums for y in scan.body.outputs]
    operand_order = sorted(range(len(operands)), key=lambda k: cut_at[k] is None)
    result_order = sorted(range(len(is_summed)), key=is_summed.__getitem__)
    by_group = []
    for group in groups:
        piece = replace(axes.resized(scan, axis_class, group.size), outer_steps=scan.outer_steps * group.count)

        def one_piece(_: object, *inputs: Array, piece: Scan = piece) -> list[Array]:
            results = then(piece, [inputs[operand_order.index(k)] for k in range(len(inputs))])
            return [results[k] for k in result_order]

        body = retrace(one_piece, [piece.operand_types[k] for k in operand_order])
        pieces = Scan(body, group.count, 0, len(cut_at) - cut_at.count(None), is_summed.count(False), tasks=as_tasks)
        results = pieces(*[_pieces_first(operands[k], cut_at[k], group) for k in operand_order])
        by_group.append([results[result_order.index(k)] for k in range(len(results))])
    return [
        sum(parts[1:], parts[0]) if summed else parts[0][0] if axis is None else _joined(parts, axis)
        for parts, summed, axis in zip(zip(*by_group), is_summed, joined_at)
    ]


def _pieces_first(x: Array, axis: int | None, group: Pieces) -> Array:
    if axis is None:
        return x
    x = x[(slice(None),) * axis + (slice(group.start, group.start + group.size * group.count),)]
    return np.moveaxis(x.reshape(*x.shape[:axis], group.count, group.size, *x.shape[axis + 1 :]), axis, 0)


def _joined(groups: Sequence[Array], axis: int) -> Array:
    moved = [np.moveaxis(x, 0, axis) for x in groups]
    parts = [x.reshape(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]) for x in moved]
    return np.concatenate(parts, axis) if len(parts) > 1 else parts[0]
