"""A `cond` as steps: a repeat of one round or of none for each branch. Both bring their results to the same places."""

import numpy as np

from minigrad.compiler.graphs.control import TEST, Cond
from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.lowering.fuse import finish
from minigrad.compiler.lowering.lower import Lowering, lower
from minigrad.compiler.lowering.scope import Target
from minigrad.compiler.lowering.steps import Body, Repeat
from minigrad.compiler.lowering.views import Counter


def lower_cond(lowering: Lowering, whole: Value, cond: Cond) -> None:
    scope, (test, *operands) = lowering.scope, [lowering.views[x] for x in whole.args]
    targets = [lowering.target(result) for result in lowering.results_of(whole)]
    tests, body = [scope.allocate(*TEST) for _ in cond.graphs], Body()
    for view, comparison in zip(tests, ("not_equal", "equal")):
        is_taken = body.apply(comparison, np.dtype(bool), body.load(test), body.number(0, TEST.dtype))
        body.store(view, body.cast(is_taken, TEST.dtype))
    scope.loop((), body)

    for graph, view in zip(cond.graphs, tests):
        inner = scope.inside_branch()
        lower(inner, graph, operands, [Target(inner.entering(view), adds) for view, adds in targets])
        scope.add(Repeat(Counter(1), range(1), finish(inner), test=view))
