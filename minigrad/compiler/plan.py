"""A program's two passes as scripts, for one length, one layout of the weights and one set of wanted gradients.

A task does everything for its rows, down to its own sums for the weight gradients, so little moves between cores.
Only large matrices' gradients may be left to the end: see `Split.sums_last`.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from types import NoneType
from typing import Any

import numpy as np

from minigrad.buffers import LINE, maker, round_up
from minigrad.compiler.blocks import Block
from minigrad.compiler.cache import load
from minigrad.compiler.chores import Chore, chores_stage
from minigrad.compiler.fields import ADD, CHECK
from minigrad.compiler.generate import SCALARS, Code
from minigrad.compiler.layout import Layout, Place, live_steps, split
from minigrad.compiler.products import Matrix, packed, packing
from minigrad.compiler.program import Program, differs_by_row, width
from minigrad.compiler.schedule import DURING, Loop, Product, Schedule
from minigrad.compiler.script import Arena, At, Script, Stage, side_by_side
from minigrad.compiler.standins import Symbol


class Plan:
    """Both scripts run on the scalars, the program's indices, the operands and the tapes. Then the forward one takes
    the outputs. The backward one takes the outputs' gradients, the operands' gradients, and an alarm for each task.

    `strides` has those of each matrix, or None for one that is packed already.
    """

    def __init__(self, program: Program, T: int, strides: Any, wanted: Sequence[bool], threads: int) -> None:
        self.program, self.dtype, N = program, program.dtype, program.N
        self.inputs = {x: At(2 + i) for i, x in enumerate(program.operands)}
        self.tapes = Arena(2 + len(self.inputs))
        self.outputs = [At(self.tapes.array + 1 + k) for k in range(len(program.outputs))]
        self.gradient_shapes = [
            _array_shape(x, T) if want and x in program.differentiable else None
            for x, want in zip(program.operands, wanted)
        ]
        matrices = [x for x in program.weights if x.kind == "matrix"]
        self.matrices = {
            x: Matrix(self.inputs[x], *x.shape, *s) if s else packed(self.inputs[x].array, *x.shape)
            for x, s in zip(matrices, strides)
        }
        work = sum(step.width * len(step.body) for step in program.forward.steps if isinstance(step, Loop))
        self.split = split(N, T, self.dtype, threads, sum(x.size for x in matrices), work)
        tapes = [b for b in program.forward.homes.values() if b.tape and any(wanted)]
        products = [step for step in (*program.forward.steps, *program.backward.steps) if isinstance(step, Product)]
        factors = {view.buffer.name for step in products for view in (step.target, *step.sources)}
        self._tapes = {}
        for b in tapes:
            steps, row = T + (b.role == "carry"), self.split.stride(b.width, spaced=b.name in factors)
            self._tapes[b] = self.tapes.take(N * steps * row + LINE), steps, row  # each in other cache sets

        self.forward = self._make_forward()
        self.backward = cache(self._make_backward)  # made on first use, so a forward pass alone does not wait for it
        shapes = [x.shape for x in program.state] + [(N, T, *y.shape[1:]) for y in program.ys]
        self.make_outputs = [maker(shape, self.dtype) for shape in shapes]
        self.make_gradients = [NoneType if s is None else maker(s, self.dtype) for s in self.gradient_shapes]
        self.make_tapes, self.make_alarms = self.tapes.maker(), partial(np.zeros, len(self.split.tasks), self.dtype)

    def _make_forward(self) -> Script:
        program, script = self.program, Script(self.outputs[-1].array + 1, self.split.threads)

        def place(block: Block, task: int, number: int) -> None:
            for x, out in zip(program.state, self.outputs):
                block.carry(("in", x), x, self.inputs[x], out, backward=False)
            for k, y in enumerate(program.ys):
                block.sequence(("y", k), y, self.outputs[len(program.state) + k])

        self._add_pass(script, program.forward, program.forward_code, place)
        return script.finish()

    def _make_backward(self, *kinds: type) -> Script:
        """For outputs' gradients of these types: NoneType where an output has none."""
        program, tasks, first = self.program, self.split.tasks, self.outputs[-1].array + 1
        given = [None if kind is NoneType else at for kind, at in zip(kinds, self.outputs)]
        results = {x: At(first + i) for i, x in enumerate(program.operands) if self.gradient_shapes[i] is not None}
        alarms = At(first + len(program.operands))
        script = Script(alarms.array + 1, self.split.threads)

        # A weight's gradient is summed in parts: for a matrix or table one for each task, for a bias for each block.
        # The first part is made in the result itself.
        parts, totals = {}, []
        for x in program.weights:
            count, length = (len(tasks) * len(tasks[0]), width(x)) if x.kind == "rows" else (len(tasks), x.size)
            shared = x.kind == "matrix" and self.split.sums_last
            if x in results and count > 1 and not differs_by_row(x) and not shared:
                stride = round_up(length * self.dtype.itemsize, LINE)
                parts[x] = script.scratch[-1].take((count - 1) * stride), stride
                totals.append(Chore(ADD, count - 1, length, (results[x], 0), parts[x]))

        def part(x: Symbol, i: int) -> At:
            return parts[x][0].plus((i - 1) * parts[x][1]) if i and x in parts else results[x]

        def place(block: Block, task: int, number: int) -> None:
            alarm = alarms.plus(task * self.dtype.itemsize)
            for x, g in zip(program.state, given):
                block.carry(("d", x), x, g, results.get(x), backward=True)
            for k, (y, g) in enumerate(zip(program.ys, given[len(program.state) :])):
                if g is None:
                    block.zeros(("dy", k), y)
                else:
                    block.sequence(("dy", k), y, g)
            for x, result in results.items():
                if x.kind == "rows":
                    block.gradient_by_row(x, part(x, number), alarm)
                elif x.kind in ("matrix", "table"):
                    block.whole_gradient(x, part(x, task))
                elif x.kind == "input":
                    block.sequence(("d", x), x, result)
                    block.check(x, result, self.split.T, alarm)
                else:
                    block.check(x, result, 1, alarm)

        self._add_pass(script, program.backward, program.backward_code, place)
        script.add(chores_stage(totals, self.dtype, len(tasks)))
        script.add(chores_stage([c for x in results for c in self._checks(x, results[x], alarms)], self.dtype))
        return script.finish()

    def _checks(self, x: Symbol, result: At, alarm: At) -> list[Chore]:
        """For a table or a matrix. NaN in either factor of a matrix's gradient fills a whole row or column of it."""
        edges = {"table": [(1, x.size)], "matrix": [(1, width(x)), (len(x), 1)]}.get(x.kind, [])
        return [Chore(CHECK, m, n, (alarm, 0), (result, width(x) * self.dtype.itemsize)) for m, n in edges]

    def _add_pass(self, script: Script, schedule: Schedule, code: Code, place: Callable[..., None]) -> None:
        """`place(block, task, the block's number)` places the buffers that are particular to this pass."""
        split, kernel, lists, last = self.split, load(code.source, self.dtype), [], []
        carry_wanted = any(shape is not None for shape in self.gradient_shapes[: len(self.program.state)])
        flags = -1 if self._tapes else 1, split.fetches_ahead(self.tapes.size), carry_wanted
        for task, ranges in enumerate(split.tasks):
            layout = Layout(script.scratch[task], split, code, flags)
            blocks = [self._block(layout, rows, ranges) for rows in ranges]
            for i, block in enumerate(blocks):
                place(block, task, task * len(blocks) + i)
            live = live_steps(schedule, blocks[0].places)
            if split.sums_last:
                sums = [step for step in live if isinstance(step, Product) and not step.weight]
                live = [step for step in live if step not in sums]
                last += [
                    layout.product(s, len(ranges[0]), blocks[0].places, None, split.threads, not task) for s in sums
                ]
            stages: list[Stage] = []
            if not split.heavy:
                weights = self._pack(live, script.scratch[task], 1, stages.append)
            elif task == 0:
                weights = self._pack(live, script.scratch[-1], split.threads, script.add)
            for block in blocks:
                table = layout.table(len(block.rows), block.places, live, weights, block.first)
                before, after = (chores_stage(chores, self.dtype) for chores in (block.before, block.after))
                stages += [before, Stage(kernel, 1, table), after]
            lists.append(stages)
        for stage in side_by_side(lists), *last:
            script.add(stage)
        if split.heavy:  # even a single task then shares out its products
            script.workers = split.threads - 1

    def _block(self, layout: Layout, rows: range, ranges: list[range]) -> Block:
        """A block with the buffers that both passes read."""
        block = Block(layout, rows, first=rows == ranges[0])
        block.places[SCALARS] = Place(At(0))
        block.places |= {("indices", i): Place(At(1, i * self.dtype.itemsize)) for i in self.program.index_starts}
        for x in self.program.sequences:
            block.sequence(("in", x), x, self.inputs[x])
        for x in self.program.weights:
            block.weight(x, self.inputs[x])
        for buffer, room in self._tapes.items():
            block.tape(buffer, *room)
        return block

    def _pack(self, live: list[Any], scratch: Arena, threads: int, add: Callable[[Stage], None]) -> dict[Any, Matrix]:
        """Each product's weight, packed beforehand if it is used more than once."""
        weights, split = {}, self.split
        for step in live:
            if isinstance(step, Product) and step.weight:
                x, transposed = step.weight
                weights[step] = self.matrices[x].T if transposed else self.matrices[x]
                steps_at_once = 1 if step.level.phase == DURING else split.span
                reused = steps_at_once < split.T or len(split.tasks[0]) > 1
                if weights[step].column_stride and reused:
                    weights[step], stage = packing(scratch, weights[step], self.dtype, threads)
                    add(stage)
        return weights


def _array_shape(x: Symbol, T: int) -> tuple[int, ...]:
    """The shape of the caller's array for an operand."""
    if x.kind == "input":
        return (x.shape[0], T, *x.shape[1:])
    return x.args[0].shape if x.kind == "rows" else x.shape
