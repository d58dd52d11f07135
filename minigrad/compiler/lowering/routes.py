"""Deciding, before anything is computed, where values go, so that they are made in place and not copied there.

An output is routed to the caller's array, a part of a concatenation to its place in the whole, and a term of a sum
that is being added up straight into that sum.
"""

from collections import defaultdict
from collections.abc import Sequence

from minigrad.compiler.graphs.graph import Graph, Value, is_zero
from minigrad.compiler.graphs.record import record_of
from minigrad.compiler.lowering.scope import Scope, Target
from minigrad.compiler.lowering.views import View


class Routes:
    """Each target holds one content of the scope's depth, which is that target's alone unless it adds."""

    def __init__(self, scope: Scope, graph: Graph, targets: Sequence[Target]) -> None:
        self.targets: dict[Value, Target] = {}  # where a value is to be computed
        self.copies = defaultdict[Value, list[Target]](list)  # where it is to be copied afterwards
        self.done: set[Value] = set()  # values that need no step, since their arguments are routed
        self.views: dict[Value, View] = {}  # where those of them lie that can be read
        self.scope, self._users, self.inputs = scope, graph.users(), set(graph.inputs)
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
        target = None
        if value not in self.inputs:
            record = record_of(value)
            can_add = record.can_add and len(self._users[value]) == 1  # no one else could read it from a sum
            target = next((target for target in targets if can_add or not target.adds), None)
            target = target if record.route(self, value, target) else None
        self.copies[value] = [other for other in targets if other is not target and not (other.adds and is_zero(value))]

    def pass_on(self, value: Value, target: Target, to_args: Sequence[Target]) -> None:
        """The value will be at its target once each of its arguments is at one of these."""
        self.done.add(value)
        self.views[value], self._parts[value] = target.view, list(value.args)
        for arg, part in zip(value.args, to_args):
            self._waiting[arg].append(part)
