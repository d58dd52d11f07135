"""Ops for which compiled code calls NumPy's or SciPy's own function. That takes a few microseconds, in a scan too.

NumPy sorts and factorises better than our loops would, and only it knows in which order it leaves equal elements.
"""

from collections.abc import Collection
from functools import partial

from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.graphs.record import Record, record
from minigrad.compiler.lowering.lower import Lowering
from minigrad.compiler.lowering.steps import NumpyCall, Operand
from minigrad.engine.op import Op

CALL = 10_000  # scalar instructions that take as long as calling Python does


@record("eigh", "eigvalsh", "svd", "svdvals", "qr", "pinv")
class ByNumpy(Record):
    def lower(self, lowering: Lowering, value: Value) -> None:
        assert isinstance(value.op, Op)
        scope, operands = lowering.scope, []
        for x in value.args:
            view = lowering.views[x]
            has_memory = not view.buffer.is_range
            operands.append(Operand(view if has_memory else scope.copied(view, x.shape, range(len(x.shape))), x.shape))
        result = Operand(lowering.target(value, order=range(len(value.shape))).view, value.shape)
        if value.size:
            function = partial(value.op.forward, **value.options)
            scope.add(NumpyCall(value.op.name, function, operands, result, scope.line))

    def instructions(self, value: Value) -> int:
        return CALL + 20 * sum(x.size for x in value.args)


@record("gamma", "gammaln", "psi", "polygamma", "beta", "betaln", "logit", "erfinv", "erfcinv", "ndtri")
class NeverFailing(ByNumpy):
    """These take any numbers, so they can be done for all the steps of a scan in one call."""

    def gains_by_hoisting(self, value: Value, varying: Collection[Value], is_tiny: bool) -> bool:
        return True
