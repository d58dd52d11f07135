"""Ops that have a graph inside them, and those by which values enter and leave a graph.

A scan's axes and its cost are those of its body, so the passes look inside it and do not ask its record for them.
"""

from minigrad.compiler.graphs.control import Cond, Control, While
from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.graphs.record import Record, record
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.lowering.branches import lower_cond
from minigrad.compiler.lowering.lower import Lowering
from minigrad.compiler.lowering.repeats import lower_scan
from minigrad.compiler.lowering.routes import Routes
from minigrad.compiler.lowering.scope import Target
from minigrad.compiler.passes.machine import work
from minigrad.engine.arraylike import Array


@record("input")
class Input(Record):
    computes = False


@record("scan")
class Scanning(Record):
    def lower(self, lowering: Lowering, value: Value) -> None:
        assert isinstance(value.op, Scan)
        lower_scan(lowering, value, value.op)


@record("while", "while_gradient")
class Repeating(Record):
    """`passes/tapes.py` turns each gradient into loops."""

    def lower(self, lowering: Lowering, value: Value) -> None:
        assert isinstance(value.op, While)
        lower_scan(lowering, value, value.op.scan)

    def instructions(self, value: Value) -> int:
        assert isinstance(value.op, Control)
        return sum(map(work, value.op.graphs))


@record("cond")
class Branching(Record):
    def lower(self, lowering: Lowering, value: Value) -> None:
        assert isinstance(value.op, Cond)
        lower_cond(lowering, value, value.op)

    def instructions(self, value: Value) -> int:
        assert isinstance(value.op, Cond)
        return sum(map(work, value.op.graphs)) // self.work_per_instruction


@record("result")
class Result(Record):
    computes = False
    can_add = is_sum = True

    def lower(self, lowering: Lowering, value: Value) -> None:
        """The scan has made it."""

    def route(self, routes: Routes, value: Value, target: Target | None) -> bool:
        """A carry is written at every step, so the scan itself chooses where it lies."""
        scan = op.scan if isinstance(op := value.args[0].op, While) else op
        if target is None or (isinstance(scan, Scan) and value.options["position"] < scan.carries):
            return False
        routes.targets[value] = target
        return True


@record("custom")
class UsersPrimitive(Record):
    def expand(self, value: Value, *args: Symbol) -> Array:
        return args[0].level.inline(value.options["forward"], *args)[0]

    def is_cheap(self, value: Value) -> bool:
        return True
