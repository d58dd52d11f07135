"""Deciding, before anything is computed, where values go, so that they are made in place and not copied there.

An output is routed to the caller's array, a part of a concatenation to its place in the whole, and a term of a sum
that is being added up straight into that sum.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from minigrad.compiler.graphs.graph import RESULT, Graph, Value
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.lowering.scope import Scope, Target
from minigrad.compiler.lowering.views import View
from minigrad.compiler.passes.machine import VIEWS
from minigrad.compiler.passes.parallel_axes import is_zero
from minigrad.ops.indexing import Index, along

ACCUMULATING = {"sum", "matmul", "scatter", "place", "concatenate", "result", "add", "reshape", "transpose"}


class Routes:
    """Each target holds one content of the scope's depth, which is that target's alone unless it adds."""

    def __init__(self, scope: Scope, graph: Graph, targets: Sequence[Target]) -> None:
        self.targets: dict[Value, Target] = {}  # where a value is to be computed
        self.copies = defaultdict[Value, list[Target]](list)  # where it is to be copied afterwards
        self.done: set[Value] = set()  # values that need no step, since their arguments are routed
        self.views: dict[Value, View] = {}  # where those of them lie that can be read
        self._scope, self._users, self._inputs = scope, graph.users(), set(graph.inputs)
        self._waiting = defaultdict[Value, list[Target]](list)
        self._parts: dict[Value, list[Value]] = {}

        for value, target in zip(graph.outputs, targets, strict=True):
            self._waiting[value].append(target)
        for value in reversed((*graph.inputs, *graph.values)):
            self._route(value, self._waiting[value])
        for value in graph.values:  # reading a whole depends on all that was written to its parts
            if value in self._parts:
                parts = [self.views[part].holds for part in self._parts[value] if part in self.views]
                self.views[value] = self.views[value]._replace(holds=self.views[value].holds.union(*parts))
        self.views = {value: view for value, view in self.views.items() if value in self.done}

    def _route(self, value: Value, targets: list[Target]) -> None:
        is_only_use = len(self._users[value]) == 1
        usable = [t for t in targets if not t.adds or (is_only_use and value.op.name not in ("max", "min"))]
        target = usable[0] if usable and value not in self._inputs else None
        if target is not None and not self._send(value, target):
            target = None
        if target is None and value not in self._inputs and value.op.name in ("concatenate", "place"):
            self._send(value, Target(self._scope.allocate(value.shape, value.dtype)))
        self.copies[value] = [other for other in targets if other is not target and not (other.adds and is_zero(value))]

    def _send(self, value: Value, target: Target) -> bool:
        """Arrange for the value to come into being in the target, if it can."""
        name, args, (view, adds) = value.op.name, value.args, target
        if name in ("concatenate", "place"):
            self._assemble(value, target)
        elif name in ("transpose", "reshape"):
            is_transpose = name == "transpose"
            undone = (
                view.transposed(np.argsort(value.options["axes"]))
                if is_transpose
                else view.reshaped(value.shape, args[0].shape)
            )
            if undone is None or not self._is_computed(args[0]):
                return False
            self._pass_on(value, target, [Target(undone, adds)])
        elif name == "add" and adds and all(x.shape == value.shape for x in args) and any(map(self._accumulates, args)):
            self._pass_on(value, target, [target, Target(view, adds)])
        elif (name in VIEWS and value.op is not RESULT) or _is_last_carry(value):
            return False
        else:
            self.targets[value] = target
        return True

    def _is_computed(self, value: Value) -> bool:
        while value not in self._inputs and value.op.name in ("transpose", "reshape"):
            value = value.args[0]
        return value not in self._inputs and (value.op.name not in VIEWS or value.op is RESULT)

    def _accumulates(self, value: Value) -> bool:
        """Whether the value is a sum, whose terms may as well be added to the target one by one."""
        while value.op.name in ("add", "reshape", "transpose") and value not in self._inputs:
            if value.op.name == "add" and value.args[1].op.name in ACCUMULATING - {"add"}:
                return True
            value = value.args[0]
        return value.op.name in ACCUMULATING and value not in self._inputs

    def _pass_on(self, value: Value, target: Target, to_args: Sequence[Target]) -> None:
        self.done.add(value)
        self.views[value], self._parts[value] = target.view, list(value.args)
        for arg, part in zip(value.args, to_args):
            self._waiting[arg].append(part)

    def _assemble(self, value: Value, target: Target) -> None:
        if value.op.name == "place":
            target = target if target.adds else self._scope.zero_later(target.view, value.shape)
            indices = value.options["indices"]
        else:
            indices = [Index(along(value.options["axis"], slice(*ends))) for ends in pairwise(value.options["cuts"])]
        views = [target.view.indexed(value.shape, index) for index in indices]
        if not target.adds:
            views = [*map(self._scope.with_new_content, views)]
        whole = target.view._replace(holds=target.view.holds.union(*[view.holds for view in views]))
        self._pass_on(value, Target(whole), [Target(view, target.adds) for view in views])


def _is_last_carry(value: Value) -> bool:
    scan = value.args[0].op if value.op is RESULT else None
    return isinstance(scan, Scan) and value.options["position"] < scan.carries
