"""`scan` as an op of the graph. Its gradient is a scan in the other direction, and a batch of scans is a scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from minigrad.compiler.graphs.graph import Graph, Typed, Value, dependents
from minigrad.compiler.graphs.linearize import Form, Linearization, flatten, form_of, in_form, unflatten
from minigrad.compiler.graphs.tracing import Trace, retrace
from minigrad.engine.arraylike import Array
from minigrad.engine.batching import vmap
from minigrad.engine.compound import Gradients, Linearized
from minigrad.engine.derivatives import linearized
from minigrad.engine.op import ArrayType
from minigrad.engine.sums import Gradient, Masked

T = TypeVar("T")
LARGE_TAPE = 1 << 22  # bytes. A larger one does not stay in the caches.
CHUNK = 8  # steps between two kept states, when the others are computed again


class Parts(NamedTuple):
    """A scan's operands or results, or its body's, by their role."""

    carries: list[Array]  # passed from each step to the next
    sequences: list[Array]  # one for each step. Outside the body they are stacked on axis 0.
    others: list[Array]  # operands that are the same at every step; results that are summed over the steps


@dataclass(frozen=True)
class Scan(Typed):
    """Runs `body` `length` times, at least once. Its operands and its results are each made of the three `Parts`."""

    body: Graph
    length: int
    carries: int
    sequences_in: int
    sequences_out: int
    reverse: bool = False
    recomputes: bool = False  # whether backward is to keep only the carries, and run each step again
    is_backward: bool = False  # vanishing gradients reach denormal numbers, which are slow, so it rounds them to 0
    tasks: bool = False  # whether the steps run at once, each on a thread. There are then no carries.
    in_registers: bool = False  # whether the body is small enough to be written out element by element
    outer_steps: int = 1  # how often the whole scan runs, as a part of a larger one

    name = "scan"

    @property
    def steps_in_all(self) -> int:
        return self.length * self.outer_steps

    @property
    def graphs(self) -> Sequence[Graph]:
        return [self.body]

    def with_graphs(self, body: Graph) -> "Scan":
        return replace(self, body=body)

    def with_body(self, inputs: Parts, outputs: Parts) -> "Scan":
        """A scan over the same steps, whose body goes from these values to those."""
        body = Graph([x for part in inputs for x in part], [y for part in outputs for y in part])
        counts = len(inputs.carries), len(inputs.sequences), len(outputs.sequences)
        return replace(self, body=body, carries=counts[0], sequences_in=counts[1], sequences_out=counts[2])

    def operands(self, flat: Sequence[T]) -> Parts:
        end = self.carries + self.sequences_in
        return Parts([*flat[: self.carries]], [*flat[self.carries : end]], [*flat[end:]])

    def results(self, flat: Sequence[T]) -> Parts:
        end = self.carries + self.sequences_out
        return Parts([*flat[: self.carries]], [*flat[self.carries : end]], [*flat[end:]])

    def _outside(self, values: Parts) -> list[ArrayType]:
        stacked = [ArrayType((self.length, *x.shape), x.dtype) for x in values.sequences]
        return [*[x.type for x in values.carries], *stacked, *[x.type for x in values.others]]

    @cached_property
    def operand_types(self) -> list[ArrayType]:
        return self._outside(self.operands(self.body.inputs))

    @cached_property
    def result_types(self) -> list[ArrayType]:
        return self._outside(self.results(self.body.outputs))

    def check(self, operands: Sequence[ArrayType]) -> None:
        assert self.length > 0 and list(operands) == self.operand_types, f"a scan was given {operands}"
        assert self.result_types[: self.carries] == self.operand_types[: self.carries], "a carry changes its type"
        self.body.check()

    def __str__(self) -> str:
        counts = f"{self.carries} carried, {self.sequences_in} in, {self.sequences_out} out"
        rounds = f"{self.length} {'tasks' if self.tasks else 'steps'}{' in reverse' * self.reverse}"
        return f"scan[{rounds}: {counts}]\n{self.body}"

    def forward(self, *arrays: Array) -> list[Array]:
        """The definition: a plain loop. Compiled code does not come here."""
        (carries, xs, constants), steps = self.operands(arrays), {}
        for t in range(self.length)[:: -1 if self.reverse else 1]:
            steps[t] = self.results(self.body(*carries, *[x[t] for x in xs], *constants))
            carries = steps[t].carries
        ys = zip(*[steps[t].sequences for t in range(self.length)])
        return [*carries, *map(np.stack, ys), *map(sum, zip(*[step.others for step in steps.values()]))]

    def batch(self, batched: tuple[bool, ...], values: Sequence[Array]) -> list[Array]:
        size = next(len(x) for x, is_batched in zip(values, batched) if is_batched)
        varying = dependents(self.body, [x for x, is_batched in zip(self.body.inputs, batched) if is_batched])
        while spreads := [
            x for x, y in zip(self.body.inputs[: self.carries], self.body.outputs) if y in varying and x not in varying
        ]:
            varying = dependents(self.body, [*varying, *spreads])
        axes = [0 if x in varying else None for x in self.body.inputs]
        stays_shared = [axis is None for axis in axes[: self.carries]]

        def step(trace: Trace, *inputs: Array) -> list[Array]:
            results = vmap(lambda *inputs: trace.inline(self.body, *inputs), axes)(*inputs)
            return [y[0] if k < self.carries and stays_shared[k] else y for k, y in enumerate(results)]

        types = [
            x.type if axis is None else ArrayType((size, *x.shape), x.dtype) for x, axis in zip(self.body.inputs, axes)
        ]
        (carries, xs, constants), given = self.operands(values), self.operands(batched)
        carries = [np.broadcast_to(x, kind.shape) for x, kind in zip(carries, types)]
        xs = [x.swapaxes(0, 1) if is_batched else x for x, is_batched in zip(xs, given.sequences)]
        last, ys, sums = self.results(replace(self, body=retrace(step, types))(*carries, *xs, *constants))
        last = [np.broadcast_to(x, (size, *x.shape)) if shared else x for x, shared in zip(last, stays_shared)]
        return [*last, *[y.swapaxes(0, 1) for y in ys], *sums]

    def linearize(self, wanted: tuple[bool, ...], values: Sequence[Array], keep: Callable[[int], Array]) -> Linearized:
        return self.linearized_by(as_it_is, wanted, values, keep)

    def linearized_by(
        self, run: "Run", wanted: tuple[bool, ...], values: Sequence[Array], keep: Callable[[int], Array]
    ) -> Linearized:
        """The forward scan also stacks what the backward one will read: that is the *tape*. `run` is given each."""
        floats = [x.dtype.kind == "f" for x in self.body.inputs[: self.carries]]
        step = Linearization(self.body, [*floats, *wanted[self.carries :]])
        inputs, outputs = self.operands(step.inputs), self.results(step.outputs)
        saved = step.to_save({*inputs.sequences, *inputs.others}, self.recomputes)
        taped = [value for value in saved if value not in (*inputs.sequences, *inputs.others)]
        if run is as_it_is and self._is_worth_recomputing(taped):
            return linearized(self._in_chunks, wanted, [*map(keep, range(len(values)))])

        stacked = [*outputs.sequences, *[value for value in taped if value not in outputs.sequences]]
        taping = self.with_body(inputs, outputs._replace(sequences=stacked))
        last, stacks, sums = taping.results(run(taping, values))
        ys, tapes = stacks[: self.sequences_out], [stacks[stacked.index(value)] for value in taped]
        kept = {x: keep(k) for k, x in enumerate(step.inputs) if k >= self.carries and x in saved}
        by_step = {x: kept[x] for x in inputs.sequences if x in kept} | dict(zip(taped, tapes))
        constants = {x: kept[x] for x in inputs.others if x in kept}

        def pull_back(gradients: Gradients) -> Gradients:
            return self._backward(run, step, by_step, constants, [*map(_without_idle_mask, gradients)])

        varies = [*floats, *step.varies[self.carries :]]
        return Linearized(
            [*last, *ys, *sums], varies, [*by_step.values(), *constants.values()], pull_back, step.fragile
        )

    def _backward(
        self,
        run: "Run",
        step: Linearization,
        by_step: dict[Value, Array],
        constants: dict[Value, Array],
        gradients: Gradients,
    ) -> Gradients:
        """A scan in the other direction. It carries the carries' gradients, and sums those of the constant operands."""
        given, types = self.results(gradients), self.result_types
        carried, others = [*map(form_of, given.carries)], [*map(form_of, gradients[self.carries :])]
        while True:  # a carried gradient must have one form at every step
            seeds, found = step.backward([*carried, *others])
            settled = [_common_form(form, form_of(g)) for form, g in zip(carried, found)]
            if settled == carried:
                break
            carried = settled

        shares = self.operands(found)
        first = flatten([*map(in_form, given.carries, carried, types)])
        passed_on = flatten([*map(in_form, shares.carries, carried, types)])
        end = len(first) + len(flatten(given.sequences))
        inputs = Parts(seeds[: len(first)], [*seeds[len(first) : end], *by_step], [*seeds[end:], *constants])
        results = passed_on, flatten(shares.sequences), flatten(shares.others)
        outputs = Parts(*[[step.symbol(y).value for y in part] for part in results])
        scan = replace(self.with_body(inputs, outputs), reverse=not self.reverse, recomputes=False, is_backward=True)
        operands = *first, *flatten(given.sequences), *by_step.values(), *flatten(given.others), *constants.values()
        arrays = run(scan, operands)

        at_start = [
            None if share is None else g.gradient if isinstance(g, Masked) and not isinstance(share, Masked) else g
            for g, share in zip(unflatten(carried, arrays), shares.carries)
        ]
        return [*at_start, *unflatten([*map(form_of, found[self.carries :])], arrays[len(first) :])]

    def _is_worth_recomputing(self, taped: Sequence[Value]) -> bool:
        """Whether the tape is large, and mostly states that dwarf what each step reads and gives."""
        inputs, outputs = self.operands(self.body.inputs), self.results(self.body.outputs)
        tape, passing = sum(x.nbytes for x in taped), sum(x.nbytes for x in (*inputs.sequences, *outputs.sequences))
        states = sum(x.nbytes for x in inputs.carries)
        is_large = self.length >= 2 * CHUNK and tape * self.length > LARGE_TAPE
        return is_large and not self.recomputes and states > 2 * passing and states * 4 > tape

    def _in_chunks(self, *operands: Array) -> list[Array]:
        return self.in_chunks(operands, CHUNK, as_it_is, recomputes=True)

    def in_chunks(self, operands: Sequence[Array], steps: int, run: "Run", recomputes: bool = False) -> list[Array]:
        """The results, from a scan over chunks of about so many steps, whose body has `run` scan one chunk."""
        near = [n for n in range(steps * 2 // 3, 2 * steps + 1) if n and self.length % n == 0]
        steps = min(near, key=lambda n: abs(n - steps), default=steps)
        chunks, left_over = divmod(self.length, steps)
        inner = replace(self, length=steps, outer_steps=self.outer_steps * chunks)
        body = retrace(lambda _, *inputs: run(inner, inputs), inner.operand_types)
        outer = replace(self, body=body, length=chunks, recomputes=recomputes)

        carries, xs, constants = self.operands(operands)
        cut = left_over if self.reverse else self.length - left_over
        main, rest = (slice(cut, None), slice(cut)) if self.reverse else (slice(cut), slice(cut, None))
        chunked = [x[main].reshape(chunks, steps, *x.shape[1:]) for x in xs]
        carries, ys, sums = self.results(outer(*carries, *chunked, *constants))
        ys = [y.reshape(chunks * steps, *y.shape[2:]) for y in ys]
        if left_over:
            last = self.results(run(replace(self, length=left_over), [*carries, *[x[rest] for x in xs], *constants]))
            ys = [np.concatenate([b, a] if self.reverse else [a, b]) for a, b in zip(ys, last.sequences)]
            carries, sums = last.carries, [a + b for a, b in zip(sums, last.others)]
        return [*carries, *ys, *sums]


Run = Callable[[Scan, Sequence[Array]], list[Array]]  # some way to get a scan's results from its operands


def as_it_is(scan: Scan, operands: Sequence[Array]) -> list[Array]:
    return scan(*operands)


def _without_idle_mask(g: Gradient | None) -> Gradient | None:
    return g.gradient if isinstance(g, Masked) and type(g.keep) is np.ndarray and g.keep.all() else g


def _common_form(a: Form, b: Form) -> Form:
    return a if a is b else Form.MASKED if Form.MASKED in (a, b) else Form.FLAGGED
