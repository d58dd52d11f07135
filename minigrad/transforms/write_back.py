"""What a compiled function writes into its arguments. The program gives their new values as further results."""

from collections.abc import Sequence

import numpy as np

from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.engine.arguments import may_overlap
from minigrad.engine.arraylike import Array
from minigrad.engine.levels import Box
from minigrad.transforms.signatures import Call, unboxed
from minigrad.transforms.traces import CallTrace
from minigrad.transforms.trust.guards import Nodes
from minigrad.transforms.trust.reach import Reach


class WriteBack:
    def __init__(self, trace: CallTrace, call: Call, reach: Reach, returned: Sequence[Array]) -> None:
        """`returned` has the arrays in the function's result, which come first among the program's."""
        self._written, self._unshared = [*trace.written], sorted(trace.unshared)
        self._are_boxed = [trace.is_boxed(y.value) for y in self.outputs(trace)]
        self._reached = [k for k, x in enumerate(reach.nodes) if isinstance(x, (np.ndarray, Box)) and reach.node_of(x)]
        self._returned = {k: at for k, y in enumerate(returned) for at, x in trace.written.items() if y is x}
        self.check(call, reach.nodes)

    @staticmethod
    def outputs(trace: CallTrace) -> list[Symbol]:
        return [*map(trace.symbol, trace.written.values())]

    def check(self, call: Call, nodes: Nodes) -> None:
        """Refuse a call in which the function would see a write by another way too, or could not make it."""
        for position in self._unshared:
            x = call.operands[position]
            others = [*[y for y in call.operands if y is not x], *[nodes[k] for k in self._reached]]
            if any(may_overlap(x, y) for y in others):
                raise NotCompilable("it writes into an argument that shares memory with another array (pass a copy)")
        for position, is_boxed in zip(self._written, self._are_boxed):
            if type(x := call.operands[position]) is np.ndarray and (is_boxed or not x.flags.writeable):
                raise NotCompilable("it writes into an argument that is read-only, or a tensor into a plain array")

    def __call__(self, results: list[Array], call: Call) -> list[Array]:
        """Write the last of the program's results to the arguments, and give the others."""
        count = len(results) - len(self._written)
        for position, is_boxed, y in zip(self._written, self._are_boxed, results[count:]):
            call.operands[position][...] = y if is_boxed else unboxed(y)
        return [call.operands[self._returned[k]] if k in self._returned else y for k, y in enumerate(results[:count])]
