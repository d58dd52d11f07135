"""A graph as a compound op, whose forward and backward passes run as compiled code. `scan` and `jit` both make one."""

from collections.abc import Callable, Sequence
from functools import cached_property

from minigrad.compiler.graph import Graph, type_of
from minigrad.compiler.linearize import Form, Linearization, flatten, form_of, unflatten
from minigrad.compiler.tracing import Symbol, retrace
from minigrad.engine.arraylike import Array
from minigrad.engine.batching import vmap
from minigrad.engine.compound import Compound, Gradients, Linearized
from minigrad.engine.op import ArrayType
from minigrad.runtime.executable import Executable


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

        return Linearized(results[: len(self.graph.outputs)], derivative.varies, saved, pull_back)


class Derivative:
    """A program in two halves: one that also gives what the gradient needs, and one that goes on from there."""

    def __init__(self, program: Program, wanted: tuple[bool, ...]) -> None:
        self._name, self._whole = program.name, Linearization(program.graph, wanted)
        inputs, outputs = self._whole.inputs, self._whole.outputs
        saved = self._whole.to_save(free=outputs)
        computed = [value for value in saved if value not in inputs]
        results = [*outputs, *[value for value in computed if value not in outputs]]
        self.forward = Program(self._name, Graph(inputs, results))
        self.varies = self._whole.varies
        self.saved_operands = [k for k, x in enumerate(inputs) if x in saved]
        self.saved_results = [results.index(value) for value in computed]
        self._saved = [*[inputs[k] for k in self.saved_operands], *computed]
        self._backward: dict[tuple[Form, ...], tuple[Program, list[Form]]] = {}

    def backward(self, forms: tuple[Form, ...]) -> tuple[Program, list[Form]]:
        """The program that takes gradients of these forms and what was saved; and the forms of those that it gives."""
        if forms not in self._backward:
            seeds, gradients = self._whole.backward(forms)
            graph = Graph([*seeds, *self._saved], [g.value for g in flatten(gradients)])
            self._backward[forms] = Program(self._name, graph), [*map(form_of, gradients)]
        return self._backward[forms]
