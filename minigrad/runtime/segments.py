"""A graph with a few ops that NumPy does better, such as a large `solve`: compiled segments, with those in between."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from minigrad.compiler.graphs.graph import CONSTANT, Graph, Value
from minigrad.compiler.graphs.record import left_to_numpy
from minigrad.runtime.executable import Executable

Segment = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]


def runnable(graph: Graph) -> "Executable | Segments":
    has_gaps = any(left_to_numpy(value.op, value.args) for value in graph.values)
    return Segments(graph) if has_gaps else Executable(graph)


class Segments:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        left = [value for value in graph.values if left_to_numpy(value.op, value.args)]
        rounds = dict.fromkeys(graph.inputs, 0)  # how many of those ops, one after another, each value waits for
        for value in graph.values:
            rounds[value] = max([rounds[arg] for arg in value.args], default=0) + (value in left)
        last = max(rounds.values())

        self._steps: list[tuple[Segment, Sequence[Value], Sequence[Value]]] = []  # each with what it takes and gives
        known, users = list(graph.inputs), graph.users()
        for number in range(last):
            passed_on = [
                value
                for value in graph.values
                if rounds[value] == number and value not in left and value.op is not CONSTANT
                if any(user is None or rounds[user] > number for user in users[value])
            ]
            ops = [value for value in left if rounds[value] == number + 1]
            self._compile(known, [*dict.fromkeys([*passed_on, *[x for op in ops for x in op.args if x not in known]])])
            self._steps += [(partial(_by_numpy, op), op.args, [op]) for op in ops]
            known += ops
        self._compile(known, graph.outputs)

    def _compile(self, known: list[Value], outputs: Sequence[Value]) -> None:
        self._steps.append((Executable(Graph(known, outputs)), tuple(known), outputs))
        known += [value for value in outputs if value not in known]

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        known = dict(zip(self.graph.inputs, arrays))
        for run, inputs, outputs in self._steps:
            results = run([known[x] for x in inputs])
            known.update(zip(outputs, results))
        return list(results)

    @property
    def text(self) -> str:
        return "\n".join(
            run.text if isinstance(run, Executable) else f"{outputs[0].op.name}, by NumPy"
            for run, _, outputs in self._steps
        )


def _by_numpy(value: Value, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.asarray(value.op(*arrays, **value.options))]
