"""One call of a function, traced to a program that serves every call with the same signature and state."""

from collections.abc import Callable, Sequence
from enum import Enum
from functools import lru_cache
from operator import is_, itemgetter

import numpy as np

from minigrad.compiler.graphs.graph import Graph, NotCompilable
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Function
from minigrad.engine.copies import snapshot
from minigrad.engine.levels import Box, Options
from minigrad.engine.tensor import outside, value_of
from minigrad.ops.masked import Selection
from minigrad.runtime.executable import Observer
from minigrad.transforms.program import Program
from minigrad.transforms.signatures import Builder, Call, as_tensors, builder, result_at
from minigrad.transforms.traces import CallTrace, FunctionTrace
from minigrad.transforms.trust.guards import Nodes, is_value
from minigrad.transforms.trust.reach import Reach
from minigrad.transforms.trust.trusted import is_trusted
from minigrad.transforms.write_back import WriteBack
from minigrad.tree import Nest, leaves

_program: Callable[[str, Graph], Program] = lru_cache(256)(Program)


class TracedCall:
    """Call it with a `Call` and the nodes of its state, for the function's result."""

    def __init__(self, name: str, result: Nest, trace: CallTrace, call: Call, reach: Reach) -> None:
        """`result` is what the function gave on the symbols of `trace`."""
        self.results = Results(result, trace, call, reach)
        returned, symbols = self.results.take_arrays()
        self._write_back = WriteBack(trace, call, reach, returned) if trace.unshared else None
        graph, self.extras = trace.finished([*symbols, *WriteBack.outputs(trace)], reach)
        self._loops = [*trace.loops.values()]
        self.minds_order = trace.origins.minds_order
        self.program, self._gives_tensors = _program(name, graph), trace.met_tensor
        # A program gives only tensors if it is given one. So does `scan`, but a function may give arrays beside them.
        is_mixed = name == "jit" and not trace.met_tensor and any(map(trace.is_boxed, graph.inputs))
        self._plain = [k for k, y in enumerate(graph.outputs) if is_mixed and not trace.is_boxed(y)]

    def __call__(self, call: Call, nodes: Nodes) -> Nest:
        if self._write_back:
            self._write_back.check(call, nodes)
        for watcher in mode.current().watchers if self._loops else ():
            if isinstance(watcher, Observer):
                watcher.has_loops(self._loops)
        results = self.program(*call.operands, *self.extras(nodes))
        for k in self._plain:
            results[k] = snapshot(value_of(results[k]))
        results = as_tensors(results) if self._gives_tensors else results
        return self.results(self._write_back(results, call) if self._write_back else results, call, nodes)


def call_unchanging(call: Callable[..., Nest], f: Function, args: Sequence[Nest], options: Options, kept: Nest) -> Nest:
    """`call(f, *args, **options)`, where f has been given a copy of the nest `kept`, and so must leave it as it is."""
    before = _contents(kept)
    result = call(f, *args, **options)
    after = _contents(kept)
    if before[0] != after[0] or not all(map(is_, before[1], after[1])):
        raise NotCompilable("it changes a field or an item of one of its arguments (return the new value instead)")
    return result


def _contents(nest: Nest) -> tuple[list[object], list[object]]:
    call = Call.of(None, [nest], {})
    return call.signature, [*call.objects, *leaves(nest)]


class Results:
    """The way from a program's results to the nest that the function gave.

    An object in that nest must be one that the function was given or can reach. A later call gives its own.
    """

    def __init__(
        self,
        result: Nest,
        trace: FunctionTrace,
        call: Call,
        reach: Reach,
        pick: Callable[[int, Symbol], Builder] = result_at,
    ) -> None:
        self._symbols: list[Symbol] = []
        self._arrays: list[Array] = []  # what the function gave for each of those
        self._objects: list[tuple[bool, int]] = []  # whether each is one of the call's objects or a node, and which

        def build_leaf(y: Array) -> Builder:
            if type(y) is float or isinstance(y, np.generic):
                return lambda _: y
            symbol = trace.symbol(y)
            symbol.is_array = True
            self._symbols.append(symbol)
            self._arrays.append(y)
            is_array = isinstance(y, Box) and not y.is_scalar()
            return pick(len(self._symbols) - 1, y if not is_array and isinstance(y := outside(y), Symbol) else symbol)

        def build_object(x: object) -> Builder:
            if isinstance(x, Selection):
                raise NotCompilable("it returns x[mask], whose size only a plain array can tell (use np.where)")
            if trace.was_formatted and any(isinstance(leaf, str) for leaf in leaves(x)):
                raise NotCompilable("it returns a string, into which it may have written a traced value")
            if is_value(x) or is_trusted(x) or isinstance(x, (Enum, type)):
                return lambda _: x
            given = next((k for k, other in enumerate(call.objects) if other is x), None)
            if (position := reach.node_of(x) if given is None else given) is None:
                raise NotCompilable(
                    f"it returns an object of the class {type(x).__name__} (return arrays, in any nest)"
                )
            self._objects.append((given is not None, position))
            return itemgetter(-len(self._objects))

        self._build = builder(result, build_leaf, build_object)

    def take_arrays(self) -> tuple[list[Array], list[Symbol]]:
        """The arrays in the result, and their symbols. They are given up, since they would keep the trace alive."""
        taken, self._arrays, self._symbols = (self._arrays, self._symbols), [], []
        return taken

    def __call__(self, results: Sequence[Array], call: Call, nodes: Nodes) -> Nest:
        if self._objects:
            results = [*results, *[(call.objects if is_given else nodes)[k] for is_given, k in self._objects[::-1]]]
        return self._build(results)
