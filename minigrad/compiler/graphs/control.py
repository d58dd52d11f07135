"""`cond` and `while_loop` as ops of the graph. Both begin with a *test*, an int64 that is 0 for false.

Neither keeps a tape in the graph. The gradient of a `Cond` is a `Cond` that runs its branch again. That of a `While` is
one op, which has a tape inside it, so no value of the graph has a size that depends on the number of steps.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minigrad.compiler.graphs.graph import Graph, Typed, type_of
from minigrad.compiler.graphs.linearize import Form, Linearization, flatten, form_of, in_form, unflatten
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.tracing import Trace, retrace
from minigrad.engine.arraylike import Array
from minigrad.engine.batching import vmap
from minigrad.engine.compound import Gradients, Linearized
from minigrad.engine.derivatives import linearized
from minigrad.engine.op import ArrayType
from minigrad.engine.sums import Gradient, Masked

TEST = ArrayType((), np.dtype(np.int64))
USUAL_STEPS = 256  # how many the compiler reckons with, where it has to weigh the work in a loop


class Control(Typed):
    """An op with graphs inside it, of which a value decides how often each runs."""

    @property
    def graphs(self) -> Sequence[Graph]:
        raise NotImplementedError

    def with_graphs(self, *graphs: Graph) -> "Control":
        raise NotImplementedError

    @property
    def operand_types(self) -> list[ArrayType]:
        raise NotImplementedError

    def check(self, operands: Sequence[ArrayType]) -> None:
        assert list(operands) == self.operand_types and operands[0] == TEST, f"a {self.name} was given {operands}"
        for graph in self.graphs:
            graph.check()

    def batch(self, batched: tuple[bool, ...], values: Sequence[Array]) -> list[Array]:
        """A scan over the examples. So each takes its own steps, and nothing runs for it that would not run alone."""
        size, order = len(values[batched.index(True)]), sorted(range(len(values)), key=lambda k: not batched[k])
        if not size:
            return [np.zeros((0, *shape), dtype) for shape, dtype in self.result_types]
        types = [self.operand_types[k] for k in order]
        body = retrace(lambda _, *xs: self(*[xs[order.index(k)] for k in range(len(xs))]), types)
        return Scan(body, size, 0, sum(batched), len(body.outputs))(*[values[k] for k in order])

    def __str__(self) -> str:
        return "\n".join([self.name, *map(str, self.graphs)])


@dataclass(frozen=True)
class Cond(Control):
    """Takes a test and some operands, and runs one of two graphs on those."""

    if_true: Graph
    if_false: Graph

    name = "cond"

    @property
    def graphs(self) -> Sequence[Graph]:
        return self.if_true, self.if_false

    def with_graphs(self, *graphs: Graph) -> "Cond":
        return Cond(*graphs)

    @property
    def operand_types(self) -> list[ArrayType]:
        return [TEST, *[x.type for x in self.if_true.inputs]]

    @property
    def result_types(self) -> list[ArrayType]:
        return [y.type for y in self.if_true.outputs]

    def check(self, operands: Sequence[ArrayType]) -> None:
        super().check(operands)
        other = Cond(self.if_false, self.if_true)
        assert (other.operand_types, other.result_types) == (self.operand_types, self.result_types)

    def forward(self, *arrays: Array) -> list[Array]:
        return [*map(np.array, (self.if_true if arrays[0] else self.if_false)(*arrays[1:]))]

    def batch(self, batched: tuple[bool, ...], values: Sequence[Array]) -> list[Array]:
        if batched[0]:
            return super().batch(batched, values)
        axes, types = [None, *[0 if is_batched else None for is_batched in batched[1:]]], [*map(type_of, values[1:])]

        def for_all(graph: Graph) -> Graph:
            return retrace(lambda trace, *xs: vmap(trace.inline, axes)(graph, *xs), types)

        return Cond(*map(for_all, self.graphs))(*values)

    def linearize(self, wanted: tuple[bool, ...], values: Sequence[Array], keep: Callable[[int], Array]) -> Linearized:
        branches = [Linearization(graph, wanted[1:]) for graph in self.graphs]
        saved = [*map(keep, range(len(values)))]

        def pull_back(gradients: Gradients) -> Gradients:
            passes = [branch.backward([*map(form_of, gradients)]) for branch in branches]
            # A gradient that only one branch gives has a mask, so that it counts for nothing after the other.
            forms = [a if a is b else Form.MASKED for a, b in zip(*[map(form_of, found) for _, found in passes])]
            graphs = []
            for branch, (seeds, found) in zip(branches, passes):
                shares = flatten([*map(in_form, found, forms, self.operand_types[1:])])
                graphs.append(Graph([*branch.inputs, *seeds], [branch.symbol(share).value for share in shares]))
            return [None, *unflatten(forms, Cond(*graphs)(*saved, *flatten(gradients)))]

        return Linearized(self(*values), [*map(any, zip(*[branch.varies for branch in branches]))], saved, pull_back)


@dataclass(frozen=True)
class While(Control):
    """Runs the steps of a scan that takes no sequences, for as long as its first carry, the test, is not 0.

    If the scan gives sequences, they are a tape. Its length is then the tape's capacity, and the rows beyond the steps
    that were taken hold anything. Otherwise its length limits nothing.
    """

    scan: Scan

    name = "while"

    @property
    def graphs(self) -> Sequence[Graph]:
        return [self.scan.body]

    def with_graphs(self, *graphs: Graph) -> "While":
        return While(replace(self.scan, body=graphs[0]))

    @property
    def operand_types(self) -> list[ArrayType]:
        return self.scan.operand_types

    @property
    def result_types(self) -> list[ArrayType]:
        return self.scan.result_types

    def forward(self, *arrays: Array) -> list[Array]:
        scan = self.scan
        carries, _, constants = scan.operands(arrays)
        rows, sums = [], [np.zeros(*kind) for kind in scan.results(self.result_types).others]
        while carries[0]:
            carries, row, terms = scan.results(scan.body(*carries, *constants))
            rows += [row] if row else []
            sums = [*map(np.add, sums, terms)]
        return [*map(np.array, carries), *map(np.stack, zip(*rows)), *sums]

    def linearize(self, wanted: tuple[bool, ...], values: Sequence[Array], keep: Callable[[int], Array]) -> Linearized:
        """The first test must be true."""
        saved = [*map(keep, range(len(values)))]

        def pull_back(gradients: Gradients) -> Gradients:
            op = WhileGradient(self, wanted, tuple(map(form_of, gradients)))
            return unflatten(op.forms, op(*saved, *flatten(gradients)))

        return Linearized(self(*values), [kind.dtype.kind == "f" for kind in self.result_types], saved, pull_back)

    def taped(self, wanted: tuple[bool, ...], operands: Sequence[Array], tape_bytes: int) -> Linearized:
        """For symbols: a scan's own two passes, with a `While` in place of each scan."""
        steps: list[Array] = []  # how many were taken, once the forward pass has run

        def run(scan: Scan, operands: Sequence[Array]) -> list[Array]:
            if steps:
                return _backwards(scan, operands, steps[0])
            each = sum(y.nbytes for y in scan.results(scan.body.outputs).sequences)
            count, *results = _counted(replace(scan, length=max(tape_bytes // each, 1)) if each else scan, operands)
            steps.append(count)
            return results

        return self.scan.linearized_by(run, wanted, operands, operands.__getitem__)

    def along(self, tangents: Gradients) -> Callable[..., list[Array]]:
        """A function of the operands: how the last carries move, if the operands move along these tangents."""
        scan, count = self.scan, self.scan.carries
        moves = [
            kind.dtype.kind == "f" if k < count else tangents[k] is not None
            for k, kind in enumerate(self.operand_types)
        ]
        given = [_plain(t, kind) for t, kind, does in zip(tangents, self.operand_types, moves) if does]
        moving = sum(moves[:count])

        def step(trace: Trace, *inputs: Array) -> list[Array]:
            xs = [*inputs[:count], *inputs[count + moving : len(moves) + moving]]
            ts = [*inputs[count : count + moving], *inputs[len(moves) + moving :]]
            plain = linearized(lambda *xs: trace.inline(scan.body, *xs), moves, xs)

            def pull_back(*gs: Array) -> list[Array]:  # it is linear, so its own pullback is its transpose
                shares = plain.pull_back(_spread(gs, moves[:count]))
                return [_plain(g, x) for g, x, does in zip(shares, xs, moves) if does]

            zeros = [trace.symbol(_plain(None, t)) for t in ts[:moving]]
            return [*plain.outputs, *map(_plain, linearized(pull_back, [True] * moving, zeros).pull_back(ts), zeros)]

        def in_order(operands: Sequence[Array], ts: Sequence[Array]) -> list[Array]:
            return [*operands[:count], *ts[:moving], *operands[count:], *ts[moving:]]

        body = retrace(step, in_order(self.operand_types, [*map(type_of, given)]))
        loop = While(replace(scan, body=body, carries=count + moving))
        return lambda *operands: loop(*in_order(operands, given))[count:]


def _counted(scan: Scan, operands: Sequence[Array]) -> list[Array]:
    """The number of steps that a `While` takes, and then its results."""

    def step(trace: Trace, test: Array, count: Array, *rest: Array) -> list[Array]:
        test, *results = trace.inline(scan.body, test, *rest)
        return [test, count + 1, *results]

    body = retrace(step, [TEST, TEST, *scan.operand_types[1:]])
    test, count, *results = While(replace(scan, body=body, carries=scan.carries + 1))(
        operands[0], np.int64(0), *operands[1:]
    )
    return [count, test, *results]


def _backwards(scan: Scan, operands: Sequence[Array], steps: Array) -> list[Array]:
    """The results of a scan in reverse over the first so many rows of its sequences, of which there is at least one."""

    def step(trace: Trace, _: Array, left: Array, *rest: Array) -> list[Array]:
        carries, tapes, others = scan.operands(rest)
        results = trace.inline(scan.body, *carries, *[tape[left - 1] for tape in tapes], *others)
        return [(left > 1).astype(np.int64), left - 1, *results]

    body = retrace(step, [TEST, TEST, *map(type_of, operands)])
    return While(Scan(body, USUAL_STEPS, scan.carries + 2, 0, 0, is_backward=True))(np.int64(1), steps, *operands)[2:]


@dataclass(frozen=True)
class WhileGradient(Control):
    """From a loop's operands and the gradients of its results, those of its operands. Gradients are flattened."""

    loop: While
    wanted: tuple[bool, ...]
    given: tuple[Form, ...]

    name = "while_gradient"

    @property
    def graphs(self) -> Sequence[Graph]:
        return self.loop.graphs

    @property
    def operand_types(self) -> list[ArrayType]:
        counts = {Form.ABSENT: 0, Form.PLAIN: 1, Form.MASKED: 2}
        seeds = [kind for kind, form in zip(self.loop.result_types, self.given) for _ in range(counts[form])]
        return [*self.loop.operand_types, *seeds]

    @property
    def result_types(self) -> list[ArrayType]:
        return [y.type for y in self._definition[0].outputs]

    @property
    def forms(self) -> list[Form]:
        """Those of the gradients that it gives."""
        return self._definition[1]

    def pulled_back(self, taped: Linearized, operands: Sequence[Array]) -> Gradients:
        """Its results, given the forward pass that `While.taped` makes of its first operands."""
        found = taped.pull_back(unflatten(self.given, operands[len(self.wanted) :]))
        return [g if want else None for g, want in zip(found, self.wanted)]

    @cached_property
    def _definition(self) -> tuple[Graph, list[Form]]:
        forms: list[Form] = []

        def both_passes(_: Trace, *operands: Array) -> list[Array]:
            gradients = self.pulled_back(self.loop.taped(self.wanted, operands[: len(self.wanted)], 0), operands)
            forms.extend(map(form_of, gradients))
            return flatten(gradients)

        return retrace(both_passes, self.operand_types), forms

    def forward(self, *arrays: Array) -> list[Array]:
        return [*map(np.array, self._definition[0](*arrays))]

    def linearize(self, wanted: tuple[bool, ...], values: Sequence[Array], keep: Callable[[int], Array]) -> Linearized:
        """This op is `g @ J(x)`. Given the gradient v of that, g's is `J(x) @ v`, and x's comes from that in turn."""
        saved, count = [*map(keep, range(len(values)))], len(self.wanted)
        is_float = [kind.dtype.kind == "f" for kind in self.loop.result_types]

        def pull_back(gradients: Gradients) -> Gradients:
            tangents = [g.gradient if isinstance(g, Masked) else g for g in _grouped(self.forms, gradients)]
            moved = linearized(self.loop.along(tangents), wanted[:count], saved[:count])
            seeds = [g for g, is_kept in zip(unflatten(self.given, saved[count:]), is_float) if is_kept]
            of_seeds: list[Gradient | None] = []
            for seed, y in zip(seeds, moved.outputs):
                of_seeds += [] if seed is None else [y, None] if isinstance(seed, Masked) else [y]
            return [*moved.pull_back(seeds), *of_seeds]

        varies = flatten(
            [
                None if form is Form.ABSENT else True if form is Form.PLAIN else Masked(True, False)
                for form in self.forms
            ]
        )
        return Linearized(self(*values), varies, saved, pull_back)


def _grouped(forms: Sequence[Form], flat: Gradients) -> Gradients:
    """For each of these forms, the one of `flat` that belongs to its gradient, and not to its mask."""
    return [g.gradient if form is Form.MASKED else g for form, g in zip(forms, unflatten(forms, flat))]  # type: ignore[union-attr]


def _plain(g: Gradient | None, like: Array) -> Array:
    """A gradient as an array, with no mask. Zeros stand for one that is absent."""
    return np.broadcast_to(like.dtype.type(0), like.shape) if g is None else g.gradient if isinstance(g, Masked) else g


def _spread(values: Sequence[Array], places: Sequence[bool]) -> Gradients:
    remaining = iter(values)
    return [next(remaining) if is_place else None for is_place in places]
