"""A graph as a compound op, whose forward and backward passes run as compiled code. `scan` and `jit` both make one."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from minigrad.compiler.graphs.graph import Graph, Value, apply_op, type_of
from minigrad.compiler.graphs.linearize import Form, Linearization, flatten, form_of, unflatten
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.graphs.tracing import Trace, retrace
from minigrad.compiler.passes.orders import Orders
from minigrad.engine.arraylike import Array
from minigrad.engine.batching import vmap
from minigrad.engine.compound import Compound, Gradients, Linearized
from minigrad.engine.op import ArrayType
from minigrad.runtime.executable import Executable
from minigrad.runtime.threads import get_threads


class Program(Compound):
    """Call it with operands of exactly the graph's input types. The programs derived from it are kept."""

    def __init__(self, name: str, graph: Graph) -> None:
        self.name, self.graph = name, graph
        self._derivatives: dict[tuple[bool, ...], Derivative] = {}
        self._batches: dict[tuple[int, tuple[bool, ...]], Program] = {}

    @cached_property
    def executable(self) -> Executable:
        return Executable(self.graph)

    def forward(self, *arrays: Array) -> list[Array]:
        return self.executable(arrays)

    def expand(self, *operands: Symbol) -> list[Array]:
        return operands[0].level.inline(self.graph, *operands)

    def batch(self, batched: tuple[bool, ...], values: Sequence[Array]) -> list[Array]:
        key = next(len(x) for x, is_batched in zip(values, batched) if is_batched), batched
        if key not in self._batches:
            axes = [0 if is_batched else None for is_batched in batched]
            types: list[ArrayType] = [*map(type_of, values)]
            graph = retrace(lambda trace, *xs: vmap(trace.inline, [None, *axes])(self.graph, *xs), types)
            if len(self._batches) >= 16:
                self._batches.clear()
            self._batches[key] = Program(self.name, graph)
        return self._batches[key](*values)

    def derivative(self, wanted: tuple[bool, ...]) -> "Derivative":
        if wanted not in self._derivatives:
            self._derivatives[wanted] = Derivative(self, wanted)
        return self._derivatives[wanted]

    def linearize(self, wanted: tuple[bool, ...], values: Sequence[Array], keep: Callable[[int], Array]) -> Linearized:
        derivative = self.derivative(wanted)
        results = derivative.forward(*values)
        saved = [*map(keep, derivative.saved_operands), *[results[k] for k in derivative.saved_results]]

        def pull_back(gradients: Gradients) -> Gradients:
            backward, forms = derivative.backward(tuple(map(form_of, gradients)))
            return unflatten(forms, backward(*flatten(gradients), *saved))

        return Linearized(results[: len(self.graph.outputs)], derivative.varies, saved, pull_back, derivative.fragile)


class Derivative:
    """A program in two halves: one that also gives what the gradient needs, and one that goes on from there."""

    def __init__(self, program: Program, wanted: tuple[bool, ...]) -> None:
        self._name, self._whole = program.name, Linearization(program.graph, wanted)
        self.varies, self.fragile = self._whole.varies, self._whole.fragile
        inputs, outputs = self._whole.inputs, self._whole.outputs
        behind_outputs = {Rearrangement(y).source: k for k, y in enumerate(outputs)}
        saved = self._whole.to_save(free={*inputs, *behind_outputs})
        self.saved_operands = [k for k, x in enumerate(inputs) if x in saved]
        self._operands = [inputs[k] for k in self.saved_operands]
        self._computed = [value for value in saved if value not in inputs]

        # Tapes are kept in the order in which the compiled code makes them, such as one stretch for each thread.
        tapes = [value for value in self._computed if value not in behind_outputs]
        plain = Graph(inputs, [*outputs, *tapes])
        optimised = Executable(plain).optimised(threads := get_threads())
        best = Orders(optimised)
        orders = [Rearrangement(y, best) for y in optimised.outputs[len(outputs) :]]

        def forward(trace: Trace, *operands: Array) -> list[Array]:
            results = trace.inline(plain, *operands)
            return [*results[: len(outputs)], *[order.undo(x) for order, x in zip(orders, results[len(outputs) :])]]

        self.forward = Program(self._name, retrace(forward, [x.type for x in inputs]))
        made = [*optimised.outputs[: len(outputs)], *[order.source for order in orders]]
        self.forward.executable.adopt(threads, Graph(optimised.inputs, made))
        restorers = {value: (k, Rearrangement(outputs[k]).undo) for value, k in behind_outputs.items()}
        restorers |= {value: (k, order.do) for k, (value, order) in enumerate(zip(tapes, orders), len(outputs))}
        self.saved_results = [restorers[value][0] for value in self._computed]
        self._restorers = [restorers[value][1] for value in self._computed]
        self._backward: dict[tuple[Form, ...], tuple[Program, list[Form]]] = {}

    def backward(self, forms: tuple[Form, ...]) -> tuple[Program, list[Form]]:
        """The program that takes gradients of these forms and what was saved; and the forms of those that it gives."""
        if forms not in self._backward:
            seeds, gradients = self._whole.backward(forms)
            given = [*seeds, *self._operands]
            plain = Graph([*given, *self._computed], [g.value for g in flatten(gradients)])

            def backward(trace: Trace, *operands: Array) -> list[Array]:
                restored = [restore(x) for restore, x in zip(self._restorers, operands[len(given) :])]
                return trace.inline(plain, *operands[: len(given)], *restored)

            types = [x.type for x in (*given, *[self.forward.graph.outputs[k] for k in self.saved_results])]
            self._backward[forms] = Program(self._name, retrace(backward, types)), [*map(form_of, gradients)]
        return self._backward[forms]


class Rearrangement:
    """The reshapes and transposes by which a value comes from its `source`, which may be put in the best order."""

    def __init__(self, value: Value, best: Orders | None = None) -> None:
        self._steps: list[Value] = []  # the last one first
        while value.op.name in ("reshape", "transpose"):
            self._steps.append(value)
            value = value.args[0]
        if best and (order := best.of_value(value)) != sorted(order):
            (back,) = retrace(lambda _, x: [x.transpose(order).transpose(*np.argsort(order))], [value.type]).outputs
            self._steps.append(back)
            value = back.args[0].with_args([value])
        self.source = value

    def do(self, x: Array) -> Array:
        for step in reversed(self._steps):
            x = apply_op(step, [x])
        return x

    def undo(self, x: Array) -> Array:
        for step in self._steps:
            axes = step.options.get("axes")
            x = x.reshape(step.args[0].shape) if axes is None else x.transpose([*map(axes.index, range(len(axes)))])
        return x
