"""From a graph to steps. Ops that only rearrange become views, and each of the others a loop or a product."""

from collections.abc import Sequence
from math import prod

import numpy as np

from minigrad.compiler.graphs.graph import CONSTANT, RESULT, Graph, Value
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.lowering.fuse import finish, without_idle_stores
from minigrad.compiler.lowering.in_place import can_overwrite
from minigrad.compiler.lowering.products import lower_product
from minigrad.compiler.lowering.routes import Routes
from minigrad.compiler.lowering.scope import Scope, Target
from minigrad.compiler.lowering.steps import COMBINE, Body, Node, Parallel, Repeat, Task
from minigrad.compiler.lowering.tiny import lower_tiny_scan
from minigrad.compiler.lowering.views import Buffer, Content, Counter, View, dense_strides, order_of
from minigrad.compiler.passes.machine import VIEWS
from minigrad.engine.arraylike import Shape


def lower(scope: Scope, graph: Graph, inputs: Sequence[View], targets: Sequence[Target]) -> None:
    """Add to the scope the steps that bring each of the graph's outputs to its target."""
    lowering = Lowering(scope, graph, inputs, targets)
    for value in graph.inputs:
        lowering.deliver(value)
    for value in graph.values:
        scope.line = value.line if value.line[1] else scope.line
        if value not in lowering.routes.done and value.op is not RESULT:
            lowering.compute(value)
        lowering.deliver(value)
    scope.zero_now()


class Lowering:
    def __init__(self, scope: Scope, graph: Graph, inputs: Sequence[View], targets: Sequence[Target]) -> None:
        self.scope, self.routes = scope, Routes(scope, graph, targets)
        self.views: dict[Value, View] = dict(zip(graph.inputs, inputs)) | self.routes.views
        self.results = {(v.args[0], v.options["position"]): v for v in graph.values if v.op is RESULT}

    def deliver(self, value: Value) -> None:
        for target in self.routes.copies.get(value, ()):
            self.scope.copy(self.views[value], value.shape, target)

    def target(self, value: Value, order: Sequence[int] | None = None) -> Target:
        """Where the value is to be computed: where it was routed, or else in a buffer of its own."""
        target = self.routes.targets.get(value) or Target(self.scope.allocate(value.shape, value.dtype, order))
        self.views[value] = target.view
        return target

    def stretched(self, value: Value, shape: Shape) -> View:
        return self.views[value].broadcast(value.shape, shape)

    def compute(self, value: Value) -> None:
        name = value.op.name
        if isinstance(value.op, Scan):
            self.scan(value, value.op)
        elif name in VIEWS:
            self.views[value] = self.view(value)
        elif name == "matmul":
            views = [self.views[x] for x in value.args]
            self.views[value] = lower_product(self.scope, value, views, self.routes.targets.get(value))
        elif name in COMBINE:
            self.reduce(value)
        elif name == "cumsum":
            self.cumsum(value)
        elif name in ("gather", "scatter"):
            self.look_up(value)
        else:
            self.elementwise(value)

    def view(self, value: Value) -> View:
        if value.op is CONSTANT:
            data = value.options["array"].array
            return View(
                Buffer(data.size, data.dtype, data=data), 0, dense_strides(data.shape, range(data.ndim)), frozenset()
            )
        view, shape = self.views[value.args[0]], value.args[0].shape
        if value.op.name == "transpose":
            return view.transposed(value.options["axes"])
        if value.op.name == "broadcast_to":
            return view.broadcast(shape, value.shape)
        if value.op.name == "getitem":
            return view.indexed(shape, value.options["index"])
        reshaped = view.reshaped(shape, value.shape)
        reshaped = reshaped or self.scope.copied(view, shape, range(len(shape))).reshaped(shape, value.shape)
        assert reshaped is not None
        return reshaped

    def elementwise(self, value: Value) -> None:
        """The result lies as a whole argument does, so that the two loops can fuse."""
        body, views = Body(), [self.stretched(x, value.shape) for x in value.args]
        whole = [
            v for v in views if all(s or n == 1 for s, n in zip(v.strides, value.shape)) and not self.scope.is_steady(v)
        ]
        target = self.target(value, order_of(whole[0]) if whole else None)
        self.scope.store(body, target, body.elementwise(value, [*map(body.load, views)]))
        self.scope.loop(value.shape, body)

    def reduce(self, value: Value) -> None:
        (x,), axes, body = value.args, value.options["axes"], Body()
        kept = [axis for axis in range(len(x.shape)) if value.options["keepdims"] or axis not in axes]
        target = self.target(value, [kept.index(axis) for axis in order_of(self.views[x]) if axis in kept])
        if not x.size and not target.adds:
            self.scope.zero_later(target.view, value.shape)
        strides = [0 if axis in axes else target.view.strides[kept.index(axis)] for axis in range(len(x.shape))]
        term = body.cast(body.load(self.stretched(x, x.shape)), value.dtype)
        body.store(target.view.strided(strides), term, COMBINE[value.op.name], is_first=not target.adds)
        self.scope.loop(x.shape, body)

    def cumsum(self, value: Value) -> None:
        body, axis = Body(), value.options["axis"]
        total = body.cast(body.load(self.stretched(value.args[0], value.shape)), value.dtype)
        if value.shape[axis] > 1:
            before = body.apply("carry", value.dtype, body.number(0, value.dtype))
            total = body.apply("add", value.dtype, before, total)
            body.apply("next", value.dtype, before, total)
        self.scope.store(body, self.target(value), total)
        self.scope.loop(value.shape, body, sequential=axis)

    def look_up(self, value: Value) -> None:
        """A loop over the rows that are gathered or scattered. Its view of the table has the ids added to it."""
        x, *ids = value.args
        table, rows = (x, value) if value.op.name == "gather" else (value, x)
        target = self.target(value, range(len(value.shape)))
        if value is table and not target.adds:
            self.scope.zero_later(target.view, value.shape)
        picked, rest = rows.shape[: len(rows.shape) - len(table.shape) + len(ids)], table.shape[len(ids) :]
        if prod(picked) and 0 in table.shape[: len(ids)]:
            raise IndexError("an index is out of bounds for an axis with size 0")

        body, strides = Body(), self.views[table].strides
        views = [self.stretched(i, picked) for i in ids]
        picks = [body.cast(body.load(v.strided(v.strides + (0,) * len(rest))), np.dtype(np.int64)) for v in views]
        view = self.views[table].strided((0,) * len(picked) + strides[len(ids) :])
        tables = tuple(zip(table.shape[: len(ids)], strides))
        if value is rows:
            self.scope.store(body, target, body.add(Node("load", (*picks,), x.dtype, view, tables)))
        else:
            args = body.load(self.stretched(x, x.shape)), *picks
            body.add(Node("store", args, x.dtype, view, tables, combine="add", is_first=False))
        self.scope.loop(rows.shape, body)

    def scan(self, whole: Value, scan: Scan) -> None:
        scope, operands = self.scope, scan.operands([self.views[x] for x in whole.args])
        values = [  # a carry is needed even if its last value is not
            self.results.get((whole, k)) or Value(RESULT, [whole], {"position": k}, kind)
            for k, kind in enumerate(scan.result_types)
        ]
        results, outputs = scan.results(values), scan.results(scan.body.outputs)

        def order(y: Value) -> list[int]:
            return scope.best_order(y.shape, y.dtype, scan.length)

        carries = [self.carry(result, order(y)) for result, y in zip(results.carries, outputs.carries)]
        for first, carry, y, result in zip(operands.carries, carries, outputs.carries, results.carries):
            scope.copy(first, y.shape, Target(carry))
            self.views[result] = carry
        stacks = [
            self.target(result, [0, *[axis + 1 for axis in order(y)]])
            for result, y in zip(results.sequences, outputs.sequences)
        ]
        sums = [self.target(result, order(y)) for result, y in zip(results.others, outputs.others)]
        if scan.tasks:
            return lower_tasks(scope, scan, operands.sequences, operands.others, stacks, sums)

        totals = [self.running_total(target, y, order(y)) for target, y in zip(sums, outputs.others)]
        if scan.in_registers:
            lower_tiny_scan(scope, scan, [*carries, *operands.sequences, *operands.others], stacks, totals)
        else:
            lower_repeat(scope, scan, carries, operands.sequences, operands.others, stacks, totals)
        for total, target, y in zip(totals, sums, outputs.others):
            if total.view.buffer is not target.view.buffer:
                scope.copy(total.view, y.shape, target)

    def carry(self, last: Value, order: list[int]) -> View:
        """Where a carry lies: where its last value is wanted, if that is a whole buffer in the right order."""
        own = self.scope.allocate(last.shape, last.dtype, order)
        for view, adds in self.routes.copies.get(last, ()):
            is_whole_buffer = view.buffer.size == last.size and not view.offset and not view.moves
            if not adds and is_whole_buffer and view.strides == own.strides:
                return view
        return own

    def running_total(self, target: Target, y: Value, order: list[int]) -> Target:
        """Where a scan adds up one of its sums: in the target itself, unless that lies across its vectors.

        A float32 vector, such as a bias's gradient, also starts from 0, so that a long sum is made of shorter ones.
        """
        axes = [axis for axis in order if y.shape[axis] > 1]
        loses_digits = target.adds and y.dtype == np.float32 and len(axes) <= 1
        if loses_digits or (order != sorted(order) and target.view.strides[axes[-1]] != 1):
            return self.scope.zero_later(self.scope.allocate(y.shape, y.dtype, order), y.shape)
        return target if target.adds else self.scope.zero_later(target.view, y.shape)


def _entering(inner: Scope, view: View) -> View:
    """A view that holds something else in each round of the inner scope."""
    return view._replace(holds=view.holds | {Content(inner.depth)})


def lower_repeat(
    scope: Scope,
    scan: Scan,
    carries: list[View],
    sequences: list[View],
    constants: list[View],
    stacks: list[Target],
    sums: list[Target],
) -> None:
    counter, inner = Counter(scan.length), Scope(scope.machine, scope, scan.length)
    before = [_entering(inner, view) for view in carries]
    after = [
        _entering(inner, view)._replace(buffer=Buffer(view.buffer.size, view.dtype, inner.depth)) for view in carries
    ]
    xs = [_entering(inner, view.at_round(counter, scan.reverse)) for view in sequences]
    ys = [Target(_entering(inner, view.at_round(counter, scan.reverse)), adds) for view, adds in stacks]
    totals = [Target(_entering(inner, view), True) for view, _ in sums]
    lower(inner, scan.body, [*before, *xs, *constants], [*map(Target, after), *ys, *totals])

    steps, inner.steps = finish(inner), []
    for old, new, y in zip(before, after, scan.body.outputs):
        if can_overwrite(steps, old.buffer, new.buffer):
            new.buffer.shares = old.buffer
        else:
            inner.copy(new, y.shape, Target(old))
    steps = [kept for step in steps if (kept := without_idle_stores(step))]
    scope.add(Repeat(counter, range(scan.length), steps + finish(inner), scan.is_backward))


def lower_tasks(
    scope: Scope, scan: Scan, sequences: list[View], constants: list[View], stacks: list[Target], sums: list[Target]
) -> None:
    """Each task has sums of its own. They are added afterwards, in a fixed order."""
    counter, inner = Counter(scan.length), Scope(scope.machine, scope, scan.length, is_task=True)
    summed = scan.results(scan.body.outputs).others
    shares = [
        scope.allocate((scan.length, *y.shape), y.dtype, [0, *[axis + 1 for axis in order_of(target.view)]])
        for y, target in zip(summed, sums)
    ]
    xs = [_entering(inner, view.at_round(counter, False)) for view in sequences]
    ys = [
        Target(_entering(inner, view.at_round(counter, False)), adds) for view, adds in (*stacks, *map(Target, shares))
    ]
    lower(inner, scan.body, [*xs, *constants], ys)
    steps = finish(inner)
    scope.add(Parallel([Task(steps, {counter: k}) for k in range(scan.length)]))

    for share, target, y in zip(shares, sums, summed):
        body = Body()
        total, *terms = [body.load(share.strided(share.strides[1:], k * share.strides[0])) for k in range(scan.length)]
        for term in terms:
            total = body.apply("add", y.dtype, total, term)
        scope.store(body, target, total)
        scope.loop(y.shape, body)
