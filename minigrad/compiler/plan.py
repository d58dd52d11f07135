"""A program's two passes as scripts, for one length, one layout of the weights and one set of wanted gradients.

A task does everything for its rows, down to its own sums for the weight gradients, so little moves between cores.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from minigrad.buffers import COPIERS
from minigrad.compiler.cache import load
from minigrad.compiler.chores import Chore, chores_stage, copy_in_parts
from minigrad.compiler.fields import CHECK, COPY, SUM, ZERO
from minigrad.compiler.generate import SCALARS, Code
from minigrad.compiler.layout import Layout, Place, live_steps, split
from minigrad.compiler.products import Matrix, packed, packing, round_up
from minigrad.compiler.program import Program, width
from minigrad.compiler.schedule import DURING, Loop, Product, Schedule
from minigrad.compiler.script import Arena, At, Script, Stage, side_by_side
from minigrad.compiler.standins import Symbol

WHOLE = ("matrix", "table")  # weights whose gradient a task sums in its full shape
Block = tuple[dict[Any, Place], list[Chore], list[Chore]]  # places by buffer name; the chores before, and after


class Plan:
    """Both scripts run on the scalars, the program's indices, the operands and the tapes. Then the forward one takes
    the outputs. The backward one takes the outputs' gradients, the operands' gradients, and an alarm for each task.

    `strides` has those of each matrix, or None for one that is packed already.
    """

    def __init__(self, program: Program, T: int, strides: Any, wanted: tuple[bool, ...], threads: int) -> None:
        self.program, self.T, self.dtype, N = program, T, program.dtype, program.N
        self.inputs = {x: At(2 + i) for i, x in enumerate(program.operands)}
        self.tapes = Arena(2 + len(self.inputs))
        self.outputs = [At(self.tapes.array + 1 + k) for k in range(len(program.outputs))]
        self.output_shapes = [x.shape for x in program.state] + [(N, T, *y.shape[1:]) for y in program.ys]
        self.gradient_shapes = [
            self._array_shape(x) if want and x in program.differentiable else None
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
        self._tapes = {b: self.tapes.take(N * T * self.split.stride(b.width)) for b in tapes}

        self.forward = Script(self.outputs[-1].array + 1, threads)
        self._add_pass(self.forward, program.forward, program.forward_code, self._forward_block)
        self.forward.finish()
        if self.forward.workers:
            COPIERS[self.dtype] = copy_in_parts
        self._backward: dict[tuple[bool, ...], Script] = {}

    def backward(self, missing: tuple[bool, ...]) -> Script:
        """For when these outputs have no gradient. Made on first use, so a forward pass alone does not wait for it."""
        if missing not in self._backward:
            self._backward[missing] = self._make_backward(missing)
        return self._backward[missing]

    def _array_shape(self, x: Symbol) -> tuple[int, ...]:
        if x.kind == "input":
            return (self.program.N, self.T, *x.shape[1:])
        return x.args[0].shape if x.kind == "rows" else x.shape

    def _callers(self, at: At, x: Symbol, rows: range, steps: int = 1) -> tuple[At, int]:
        """These rows of one of the caller's arrays."""
        size = steps * width(x) * self.dtype.itemsize
        return at.plus(rows.start * size), size

    def _sequence(self, at: At, x: Symbol, rows: range) -> Place:
        step = width(x) * self.dtype.itemsize
        return Place(at.plus(rows.start * self.T * step), self.split.span * step, step, self.T * step)

    def _block(self, rows: range) -> Block:
        """What both passes read."""
        places: dict[Any, Place] = {SCALARS: Place(At(0))}
        places |= {("indices", i): Place(At(1, i * self.dtype.itemsize)) for i in self.program.index_starts}
        for x in self.program.sequences:
            places["in", x] = self._sequence(self.inputs[x], x, rows)
        for x in self.program.weights:
            at, row = self._callers(self.inputs[x], x, rows) if _differs_by_row(x) else (self.inputs[x], 0)
            places["in", x] = Place(at, row=width(x) * self.dtype.itemsize if x.kind == "table" else row)
        for buffer, at in self._tapes.items():  # each block has its own stretch of a tape, step after step
            row = self.split.stride(buffer.width)
            step = len(rows) * row
            places[buffer] = Place(at.plus(rows.start * self.T * row), self.split.span * step, step, row)
        return places, [], []

    def _forward_block(self, task: int, rows: range, own: Callable[..., Place]) -> Block:
        program, (places, before, after) = self.program, self._block(rows)
        for x, out in zip(program.state, self.outputs):
            at, _, step, row = places["in", x] = own(x, 2)
            before.append(Chore(COPY, len(rows), width(x), (at, row), self._callers(self.inputs[x], x, rows)))
            after.append(
                Chore(COPY, len(rows), width(x), self._callers(out, x, rows), (at.plus(self.T % 2 * step), row))
            )
        for k, (y, out) in enumerate(zip(program.ys, self.outputs[len(program.state) :])):
            places["y", k] = self._sequence(out, y, rows)
        return places, before, after

    def _make_backward(self, missing: tuple[bool, ...]) -> Script:
        program, size, first = self.program, self.dtype.itemsize, self.outputs[-1].array + 1
        results = {x: At(first + i) for i, x in enumerate(program.operands) if self.gradient_shapes[i] is not None}
        alarms = At(first + len(program.operands))
        script, tasks = Script(alarms.array + 1, self.split.threads), self.split.tasks

        # A weight's gradient is summed in parts, one for each task. A bias has a part for each block.
        parts, totals = {}, []
        for x, result in results.items():
            if x.kind in WHOLE and len(tasks) == 1:
                parts[x] = result, 0
            elif x.kind in (*WHOLE, "rows") and not _differs_by_row(x):
                count, length = (len(tasks), x.size) if x.kind in WHOLE else (len(tasks) * len(tasks[0]), width(x))
                stride = round_up(length * size, 64)
                parts[x] = script.scratch[-1].take(count * stride), stride
                totals.append(Chore(SUM, count, length, (result, 0), parts[x]))

        block = partial(self._backward_block, missing, results, parts, alarms)
        self._add_pass(script, program.backward, program.backward_code, block)
        script.add(chores_stage(totals, self.dtype, len(tasks)))
        return script.finish()

    def _backward_block(
        self, missing: Any, results: dict[Symbol, At], parts: Any, alarms: At, task: int, rows: range, own: Any
    ) -> Block:
        program, (places, before, after), n = self.program, self._block(rows), len(rows)
        blocks, alarm = self.split.tasks[task], (alarms.plus(task * self.dtype.itemsize), 0)
        for k, (y, given) in enumerate(zip(program.outputs, self.outputs)):
            if k < len(program.state):
                at, _, step, row = places["d", program.state[k]] = own(program.state[k], 2)
                source = () if missing[k] else (self._callers(given, y, rows),)
                before.append(
                    Chore(ZERO if missing[k] else COPY, n, width(y), (at.plus(self.T % 2 * step), row), *source)
                )
            elif missing[k]:
                at = own(y, 1, "zeros").at
                places["dy", k - len(program.state)] = Place(at)
                before.append(Chore(ZERO, 1, width(y), (at, 0)))
            else:
                places["dy", k - len(program.state)] = self._sequence(given, y, rows)

        for x, result in results.items():
            columns = width(x)
            if x.kind in WHOLE:
                at, row = parts[x][0].plus(task * parts[x][1]), columns * self.dtype.itemsize
                places["d", x] = Place(at, row=row)
                if x.kind == "table":
                    before += [Chore(ZERO, 1, x.size, (at, 0))] * (rows == blocks[0])
                    after += [Chore(CHECK, 1, x.size, alarm, (at, 0))] * (rows == blocks[-1])
                elif rows == blocks[-1]:  # NaN in either factor fills a whole row or a whole column of the product
                    after += [Chore(CHECK, 1, columns, alarm, (at, 0)), Chore(CHECK, x.shape[0], 1, alarm, (at, row))]
            elif x.kind == "input":
                places["d", x] = self._sequence(result, x, rows)
                after.append(Chore(CHECK, n, self.T * columns, alarm, self._callers(result, x, rows, self.T)))
            else:
                if x.kind == "rows":
                    places["d", x] = own(x, 1)
                    before.append(Chore(ZERO, n, columns, (places["d", x].at, places["d", x].row)))
                found = places["d", x].at, places["d", x].row
                if x in parts:
                    part = parts[x][0].plus((task * len(blocks) + blocks.index(rows)) * parts[x][1]), 0
                    after += [Chore(SUM, n, columns, part, found), Chore(CHECK, 1, columns, alarm, part)]
                else:
                    after += [
                        Chore(COPY, n, columns, self._callers(result, x, rows), found),
                        Chore(CHECK, n, columns, alarm, found),
                    ]
        return places, before, after

    def _add_pass(self, script: Script, schedule: Schedule, code: Code, describe: Callable[..., Block]) -> None:
        split, kernel, lists = self.split, load(code.source, self.dtype), []
        weights: dict[Product, Matrix] = {}
        for task, blocks in enumerate(split.tasks):
            own = cache(partial(self._own, script.scratch[task]))
            described = [describe(task, rows, own) for rows in blocks]
            live = live_steps(schedule, described[0][0])
            stages: list[Stage] = []
            if not split.heavy or not task:
                weights, stages = self._pack(
                    script.scratch[-1 if split.heavy else task], [step for step in schedule.steps if step in live]
                )
            while split.heavy and stages:
                script.add(stages.pop())
            layout = Layout(script.scratch[task], split, code, live, weights)
            for rows, (places, before, after) in zip(blocks, described):
                table = layout.table(len(rows), places, first=rows == blocks[0])
                stages += [chores_stage(before, self.dtype), Stage(kernel, 1, table), chores_stage(after, self.dtype)]
            lists.append(stages)
        script.add(side_by_side(lists))
        if split.heavy:
            script.workers = split.threads - 1

    def _own(self, scratch: Arena, x: Symbol, copies: int, purpose: str = "") -> Place:
        """Scratch space for so many copies of a block of x."""
        row = self.split.stride(width(x))
        return Place(scratch.take(copies * self.split.rows * row), 0, self.split.rows * row * (copies > 1), row)

    def _pack(self, scratch: Arena, steps: list[Any]) -> tuple[dict[Product, Matrix], list[Stage]]:
        weights, stages = {}, []
        for step in steps:
            if isinstance(step, Product) and step.weight:
                x, transposed = step.weight
                weights[step] = self.matrices[x].T if transposed else self.matrices[x]
                reused = step.level.phase == DURING or self.split.span < self.T or len(self.split.tasks[0]) > 1
                if weights[step].column_stride and reused:
                    threads = self.split.threads if self.split.heavy else 1
                    weights[step], stage = packing(scratch, weights[step], self.dtype, threads)
                    stages.append(stage)
        return weights, stages


def _differs_by_row(x: Symbol) -> bool:
    """Whether a weight has a row for each sequence, unlike a bias."""
    return x.kind == "rows" and len(x.args[0].shape) == len(x.shape) and x.args[0].shape[0] > 1
