"""Running a program on arrays."""

from functools import lru_cache
from math import isfinite
from typing import Any

import numpy as np

from minigrad import buffers
from minigrad.compiler.cache import load
from minigrad.compiler.generate import SCALARS, Code
from minigrad.compiler.layout import Place, add_pass, live_steps, split
from minigrad.compiler.products import Form, Matrix, add_packing, add_product, dense, form, packed_once, readable
from minigrad.compiler.program import Program, products
from minigrad.compiler.schedule import Buffer, Loop, Schedule, View
from minigrad.compiler.script import Arena, At, Script
from minigrad.compiler.standins import Symbol
from minigrad.compiler.threads import get_threads
from minigrad.engine.fusion import Bundle


def run(program: Program, T: int, scalars: list[float], constant: set[int], wanted: list[bool], *arrays: Any) -> Bundle:
    """The final state and the ys, from one array for each operand. `constant` has the ids of immutable ones."""
    dtype, training = program.dtype, any(wanted)
    inputs, forms = [], []
    for x, array in zip(program.operands, arrays):
        if x.kind == "state":
            carry = buffers.empty((2, *x.shape), dtype)
            carry[0] = array
            inputs.append(carry)
        elif x.kind != "matrix":
            inputs.append(np.ascontiguousarray(array, dtype))
        elif id(array) in constant and not training:
            inputs.append(packed_once(array, dtype))
            forms.append((*x.shape, 0, 0))
        else:
            inputs.append(readable(array, dtype))
            forms.append(form(inputs[-1]))
    plan = _plan(program, T, tuple(forms), tuple(wanted), get_threads())
    ys = [buffers.empty((program.N, T, *y.shape[1:]), dtype) for y in program.ys]
    shared = [np.array(scalars, dtype), plan.tapes.allocate(), *inputs]
    plan.forward(*shared, *ys)
    outputs = [*[carry[T & 1] for carry in inputs[: len(program.state)]], *ys]
    outputs = [out if x.dtype == dtype else out.astype(x.dtype) for x, out in zip(program.outputs, outputs)]
    return Bundle(outputs, lambda gs: plan.pull(shared, arrays, gs), shared[1:2]) if training else Bundle(outputs)


class Plan:
    """A program's two passes as scripts, for one length, one layout of the weights, and one set of wanted gradients.

    Both scripts run on the scalars, the tapes and the operands. Then the forward one takes the ys, and the backward
    one their gradients and those of the operands.
    """

    def __init__(
        self, program: Program, T: int, forms: tuple[Form, ...], wanted: tuple[bool, ...], threads: int
    ) -> None:
        self.program, self.wanted = program, wanted
        self.slots: dict[Any, At] = {("in", x): At(2 + i) for i, x in enumerate(program.operands)}
        after = 2 + len(program.operands)
        for k in range(len(program.ys)):
            self.slots["y", k] = self.slots["dy", k] = At(after + k)
        self.computed = [
            x
            for x, want in zip(program.operands, wanted)
            if x.kind == "state" or (want and x in program.differentiable)
        ]
        self.slots |= {("d", x): At(after + len(program.ys) + i) for i, x in enumerate(self.computed)}
        matrices = [x for x in program.weights if x.kind == "matrix"]
        self.matrices = {x: Matrix(self.slots["in", x], *shape) for x, shape in zip(matrices, forms)}
        width = sum(step.width * len(step.body) for step in program.forward.steps if isinstance(step, Loop)) // 4
        self.split = split(program.N, T, program.dtype, threads, sum(x.size for x in matrices), width)
        self.tapes = Arena(1)
        self.places: dict[Any, Place] = {SCALARS: Place(At(0), 0, 0)}
        if any(wanted):
            self.places |= {b: self._tape(b, self.tapes) for b in program.forward.homes.values() if b.tape}
        self.forward = self._pass(Script(), program.forward, program.forward_code, self.places).finish()
        self._backward: Script | None = None

    def _tape(self, buffer: Buffer, arena: Arena) -> Place:
        row = self.split.stride(buffer.width)
        return Place(arena.take(self.split.N * self.split.T * row), 0, row)

    def _pass(self, script: Script, schedule: Schedule, code: Code, places: dict[Any, Place]) -> Script:
        split = self.split
        for buffer in {view.buffer for view in code.table if isinstance(view, View)}:
            row = buffer.width * split.dtype.itemsize
            if buffer.role == "tape":
                places[buffer] = places[self.program.forward.homes[buffer.key]]
            elif buffer.key in self.slots:
                strides = {"carry": (split.N * row, row), "sequence": (row, split.T * row), "rows": (0, row)}[
                    buffer.role
                ]
                shared = buffer.key[0] == "in" and buffer.role == "rows" and not _has_rows(buffer.key[1])
                places[buffer] = Place(self.slots[buffer.key], *((0, 0) if shared else strides))
        live = live_steps(schedule, places.__contains__)
        weights = {}
        for step in products(schedule):
            if step in live:
                x, transposed = step.node.info
                matrix = self.matrices[x].T if transposed else self.matrices[x]
                if matrix.column_stride:
                    matrix = add_packing(script, script.scratch, matrix, split.dtype, split.threads)
                weights[step] = matrix
        add_pass(script, load(code.source, split.dtype), code, live, split, places, weights)
        return script

    def backward(self) -> Script:
        """Made on first use, so that a forward pass alone does not wait for its compilation."""
        if self._backward is None:
            program, script, dtype = self.program, Script(), self.program.dtype
            places = dict(self.places)
            outers = {
                x: (program.forward.homes[left], program.backward.homes[right])
                for x, (left, right) in program.outers.items()
                if ("d", x) in self.slots
            }
            places |= {right: self._tape(right, script.scratch) for right in {right for _, right in outers.values()}}
            self._pass(script, program.backward, program.backward_code, places)
            rows = self.split.N * self.split.T
            for x, both in outers.items():
                left, right = (Matrix(places[b].at, rows, b.width, places[b].row, dtype.itemsize) for b in both)
                add_product(
                    script,
                    dense(self.slots["d", x], x.shape[0], x.shape[1], dtype),
                    left.T,
                    right,
                    dtype,
                    self.split.threads,
                )
            self._backward = script.finish()
        return self._backward

    def pull(self, shared: list[np.ndarray], arrays: Any, gs: list[Any]) -> list[Any] | None:
        """The operands' gradients from the outputs'; or None if one is not finite.

        A zero that stands for a missing or discarded gradient here may meet an infinite slope that the engine would
        have passed by. So the engine has the last word on such a pass.
        """
        program, dtype, T = self.program, self.program.dtype, self.split.T
        dys = [
            buffers.zeros((program.N, T, *y.shape[1:]), dtype) if g is None else np.ascontiguousarray(g, dtype)
            for y, g in zip(program.ys, gs[len(program.state) :])
        ]
        ds = {}
        for x in self.computed:
            if x.kind == "state":
                ds[x] = buffers.empty((2, *x.shape), dtype)
                ds[x][T & 1] = 0 if gs[x.args[0]] is None else gs[x.args[0]]
            elif x.kind == "rows":
                ds[x] = buffers.zeros(x.shape, dtype)
            else:
                ds[x] = buffers.empty(x.shape if x.kind == "matrix" else (program.N, T, *x.shape[1:]), dtype)
        self.backward()(*shared, *dys, *ds.values())

        results, total = [], 0.0
        for x, array, want in zip(program.operands, arrays, self.wanted):
            d = ds.get(x) if want else None
            if d is not None:
                if x.kind == "state":
                    d = d[0]
                elif x.kind == "rows":
                    d = (d if _has_rows(x) else np.add.reduce(d)).reshape(np.shape(array))
                # NaN in either factor of a product fills a whole row or column of it.
                total += np.add.reduce(d[0]) + np.add.reduce(d[:, 0]) if x.kind == "matrix" else np.add.reduce(d, None)
            results.append(d)
        return results if isfinite(total) else None


_plan = lru_cache(512)(Plan)


def _has_rows(x: Symbol) -> bool:
    """Whether a captured operand differs from sequence to sequence, unlike a bias."""
    return len(x.args[0].shape) == len(x.shape) and x.args[0].shape[0] > 1
