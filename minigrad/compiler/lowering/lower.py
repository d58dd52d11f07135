"""From a graph to steps. Each op's record says what its steps are."""

from collections.abc import Sequence

from minigrad.compiler.graphs.graph import RESULT, Graph, Typed, Value
from minigrad.compiler.graphs.record import record_of
from minigrad.compiler.lowering.routes import Routes
from minigrad.compiler.lowering.scope import Scope, Target
from minigrad.compiler.lowering.views import View
from minigrad.engine.arraylike import Shape


def lower(scope: Scope, graph: Graph, inputs: Sequence[View], targets: Sequence[Target]) -> None:
    """Add to the scope the steps that bring each of the graph's outputs to its target."""
    lowering = Lowering(scope, graph, inputs, targets)
    for value in graph.inputs:
        lowering.deliver(value)
    for value in graph.values:
        scope.line = value.line if value.line[1] else scope.line
        if value not in lowering.routes.done:
            record_of(value).lower(lowering, value)
        lowering.deliver(value)
    scope.zero_now()


class Lowering:
    """What a record's `lower` works with. `views` says where each value lies that has been lowered so far."""

    def __init__(self, scope: Scope, graph: Graph, inputs: Sequence[View], targets: Sequence[Target]) -> None:
        self.scope, self.routes = scope, Routes(scope, graph, targets)
        self.views: dict[Value, View] = dict(zip(graph.inputs, inputs)) | self.routes.views
        self.results = {(v.args[0], v.options["position"]): v for v in graph.values if v.op is RESULT}
        self.overwritten = {v.args[0] for v in graph.values if record_of(v).overwrites_operand}

    def results_of(self, whole: Value) -> list[Value]:
        """All those of a compound op. A carry, for one, needs a place even if nothing reads its last value."""
        assert isinstance(whole.op, Typed)
        kinds = enumerate(whole.op.result_types)
        return [self.results.get((whole, k)) or Value(RESULT, [whole], {"position": k}, kind) for k, kind in kinds]

    def deliver(self, value: Value) -> None:
        for target in self.routes.copies.get(value, ()):
            self.scope.copy(self.views[value], value.shape, target)

    def target(self, value: Value, like: Sequence[int] | None = None, order: Sequence[int] | None = None) -> Target:
        """Where the value is to be computed: where it was routed, or else in a buffer of its own.

        The axes of that lie in this `order`. Without one they lie `like` this, unless vectors would then be short.
        """
        if (target := self.routes.targets.get(value)) is None:
            order = order or self.scope.orders.of(value.shape, like)
            target = Target(self.scope.allocate(value.shape, value.dtype, order))
        self.views[value] = target.view
        return target

    def stretched(self, value: Value, shape: Shape) -> View:
        """Where the value lies, for a loop over this shape, to which it is broadcast."""
        return self.views[value].broadcast(value.shape, shape)
