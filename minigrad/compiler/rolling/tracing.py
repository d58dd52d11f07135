"""The trace of a function that may have Python loops in it."""

import warnings
from bisect import bisect_right
from collections.abc import Sequence
from contextvars import copy_context
from operator import attrgetter

import numpy as np

from minigrad.compiler.graphs.graph import CONSTANT, INPUT, Graph, Value, next_birth
from minigrad.compiler.graphs.lines import LINE, NO_LINE, current_line
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.graphs.tracing import Trace
from minigrad.compiler.rolling.copying import Copy
from minigrad.compiler.rolling.listing import Listing
from minigrad.compiler.rolling.rolling import FEWEST_OPS, PythonLoop, Rolling
from minigrad.compiler.rolling.tidy import tidied
from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.compound import Compound
from minigrad.engine.levels import Options
from minigrad.engine.op import ArrayType, Op
from minigrad.engine.tensor import Tensor, value_of

MOST_PASSES = 12  # each rolls one more level of loops in loops
LONG_TRACE = 150_000  # ops, which take about ten seconds to trace and roll
LONG_PROGRAM = 30_000  # ops that did not roll, which take as long to compile


class RollingTrace(Trace):
    """It logs every op, even one that it has seen before or whose result is not used. Every step then looks alike."""

    def __init__(self, lifts: bool = False) -> None:
        super().__init__(lifts)
        self.loops: dict[tuple[str, int, int], PythonLoop] = {}  # by their lines, and the pass that rolled them
        self._log: list[Value] = []
        self._has_warned = False

    def _emit(self, op: Op, args: Sequence[Value], options: Options, kind: ArrayType) -> Value:
        self._log.append(value := Value(op, args, options, kind, current_line()))
        if len(self._log) == LONG_TRACE:
            self._warn(f"has traced {LONG_TRACE:,} ops and is not done, so its first call will take long", value)
        return value

    def apply_compound(self, op: Compound, operands: Sequence[Array]) -> list[Array]:
        start, birth = len(self._log), next_birth()
        results = super().apply_compound(op, operands)
        self._log[start:] = _since(birth, self._log[start:], [y.value for y in results])
        return results

    def _warn(self, what: str, value: Value) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = f"jit {what}. A Python loop is traced step by step. Write it with mg.scan, which traces one step"
            warnings.warn_explicit(message, UserWarning, *value.line)

    def numbers(self, value: Value) -> np.ndarray | None:
        """Those of a value that is the same at every call."""
        if value.op is CONSTANT:
            return value.options["array"].array
        if value.op is INPUT:
            return x if isinstance(x := self.captured.get(value), np.ndarray) else None
        if value.op.name == "broadcast_to" and value.args[0].op is CONSTANT:
            return np.broadcast_to(value.args[0].options["array"].array, value.shape)
        return None

    def graph(self, inputs: Sequence[Symbol | Value], outputs: Sequence[Array]) -> Graph:
        values = [*map(self.value, outputs)]
        if (rolled := self._rolled(-1, values)) is not None:
            given, graph = rolled
            new = self.inline(graph, *[Symbol(x, self) for x in given])
            outputs = [*map(self._standing_for, new, values)]
        graph = super().graph(inputs, outputs)
        if len(graph.values) > LONG_PROGRAM:
            middle = graph.values[len(graph.values) // 4]
            self._warn(f"is left with {len(graph.values):,} ops that do not roll, and will compile them slowly", middle)
        return graph

    def shortened(self, inputs: Sequence[Tensor], outputs: Sequence[Array]) -> Sequence[Array]:
        """The outputs computed again from the inputs, with the loops between them rolled.

        The graph has the same gradient as the tape, unless `no_grad` hides ops from the one and not from the other, or
        another transform lies between the two.
        """
        symbols = [x.value if type(x) is Tensor and x.level is inputs[0].level else x for x in (*inputs, *outputs)]
        if self.depth < mode.current().paused_below or not all(type(x) is Symbol and x.level is self for x in symbols):
            return outputs
        tensors, values = {x.value.value: x for x in inputs}, [y.value for y in symbols[len(inputs) :]]
        if (rolled := self._rolled(max(x.birth for x in tensors), values)) is None:
            return outputs
        given, graph = rolled
        results = self.inline(graph, *[tensors[x] if x in tensors else Symbol(x, self) for x in given])
        for y, old in zip(results, values):
            self._standing_for(value_of(y), old)
        return results

    def _standing_for(self, new: Symbol, old: Value) -> Symbol:
        self.origins.note_same(new.value, old)
        return new

    def _rolled(self, birth: int, outputs: Sequence[Value]) -> tuple[list[Value], Graph] | None:
        """Older values, and a graph with scans from those to the outputs. None if there is no loop since this birth."""
        start = bisect_right(self._log, birth, key=attrgetter("birth"))
        if len(self._log) - start < FEWEST_OPS:
            return None
        log = self._log
        try:
            with mode.using(mode.DEFAULT):
                new = copy_context().run(self._in_passes, _since(birth, log[start:], outputs), outputs)
        finally:
            self._log = log
        if new is outputs:
            return None
        del log[start:]
        made = _since(birth, [], new)
        older = [x for x in (*new, *[arg for value in made for arg in value.args]) if x.birth <= birth]
        given = [x for x in dict.fromkeys(older) if x.op is not CONSTANT] + [x for x in made if x.op is INPUT]
        return given, tidied(Graph(given, new))

    def _in_passes(self, log: Sequence[Value], outputs: Sequence[Value]) -> Sequence[Value]:
        LINE.set(NO_LINE)
        for number in range(1, MOST_PASSES + 1):
            rolling = Rolling(listing := Listing(log, outputs, self.numbers))
            if not rolling.loops:
                self._note(rolling.not_rolled(), 0)
                break
            self._note(rolling.rolled(), number)
            self._log = log = []
            outputs = rolling.emit(Copy(listing, self, log))
        return outputs

    def _note(self, loops: Sequence[PythonLoop], rolled_by: int) -> None:
        for loop in loops:
            self.loops.setdefault((loop.file, loop.line, rolled_by), loop)


def _since(birth: int, logged: Sequence[Value], outputs: Sequence[Value]) -> list[Value]:
    """The logged values, and any other that they or the outputs need and that is younger than this, oldest first."""
    found, stack = set(logged), [*outputs, *[arg for value in logged for arg in value.args]]
    while stack:
        if (value := stack.pop()) not in found and value.birth > birth:
            found.add(value)
            stack += value.args
    return sorted(found, key=attrgetter("birth"))
