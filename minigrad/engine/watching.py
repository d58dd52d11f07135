"""The two things that can come between an op and a tape: a trace that takes the op over, and watchers."""

from collections.abc import Callable, Sequence
from functools import partial

from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.compound import Compound
from minigrad.engine.levels import Level, Options, innermost
from minigrad.engine.node import Node
from minigrad.engine.op import Op


class Watchable(Level):
    """What a tape does in place of `apply` while `jit` traces or someone watches."""

    unbox: Callable[..., tuple[list[Array], list[Node | None]]]
    record: Callable[..., Array]

    def divert(self, now: mode.Mode, op: Op, operands: Sequence[Array], options: Options) -> Array:
        values, parents = self.unbox(operands)
        if trace := self._taken_by(now, parents):
            return trace.apply(op, operands, options)
        run = partial(op, *values, **options)
        out = mode.watched_forward(op, values, run) if op.rules and not innermost(values) else run()
        result = self.record(op, operands, options, values, parents, out)
        if op.rules and result.node is not None:
            for watcher in now.watchers:
                watcher.recorded(result.node)
                watcher.applied(partial(op, **options), operands, [result])
        return result

    def divert_compound(self, now: mode.Mode, op: Compound, operands: Sequence[Array]) -> list[Array]:
        if trace := self._taken_by(now, self.unbox(operands)[1]):
            return trace.apply_compound(op, operands)
        results = self.apply_compound(op, operands)
        for watcher in now.watchers:
            watcher.applied(op, operands, results)
        return results

    def _taken_by(self, now: mode.Mode, parents: Sequence[Node | None]) -> Level | None:
        """The trace, if its function closes over one of the operands, and that needs a gradient."""
        return now.jit if now.jit and now.jit.depth > self.depth and any(parents) else None
