"""A scan as steps: a repeat of its body's steps, or tasks that run them side by side."""

from minigrad.compiler.graphs.control import While
from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.graphs.scans import Parts, Scan
from minigrad.compiler.lowering.fuse import finish
from minigrad.compiler.lowering.in_place import can_overwrite
from minigrad.compiler.lowering.lower import Lowering, lower
from minigrad.compiler.lowering.merging import without_idle_stores
from minigrad.compiler.lowering.registers import in_registers
from minigrad.compiler.lowering.scope import Scope, Target
from minigrad.compiler.lowering.steps import Body, Ending, Parallel, Repeat, Task
from minigrad.compiler.lowering.views import Buffer, Counter, View, order_of


def lower_scan(lowering: Lowering, whole: Value, scan: Scan) -> None:
    scope, operands = lowering.scope, scan.operands([lowering.views[x] for x in whole.args])
    results, outputs = scan.results(lowering.results_of(whole)), scan.results(scan.body.outputs)

    order = scope.orders.of_value
    carries = [_carry(lowering, result, order(y)) for result, y in zip(results.carries, outputs.carries)]
    for first, carry, result in zip(operands.carries, carries, results.carries):
        scope.copy(first, result.shape, Target(carry))
        lowering.views[result] = carry
    stacks = [
        lowering.target(result, order=[0, *[axis + 1 for axis in order(y)]])
        for result, y in zip(results.sequences, outputs.sequences)
    ]
    sums = [lowering.target(result, order=order(y)) for result, y in zip(results.others, outputs.others)]
    if scan.tasks:
        return _lower_tasks(scope, scan, operands, stacks, sums)

    totals = [_running_total(scope, target, y, order(y)) for target, y in zip(sums, outputs.others)]
    _lower_repeat(scope, scan, operands._replace(carries=carries), stacks, totals, isinstance(whole.op, While))
    for total, target, y in zip(totals, sums, outputs.others):
        if total.view.buffer is not target.view.buffer:
            scope.copy(total.view, y.shape, target)


def _carry(lowering: Lowering, last: Value, order: list[int]) -> View:
    """Where a carry lies: where its last value is wanted, if that is a whole buffer in the right order."""
    own = lowering.scope.allocate(last.shape, last.dtype, order)
    for view, adds in lowering.routes.copies.get(last, ()):
        is_whole_buffer = view.buffer.size == last.size and not view.offset and not view.moves
        if not adds and is_whole_buffer and view.strides == own.strides:
            return view
    return own


def _running_total(scope: Scope, target: Target, y: Value, order: list[int]) -> Target:
    """Where a scan adds up one of its sums: in the target itself, unless that lies across its vectors.

    A float32 vector, such as a bias's gradient, also starts from 0, so that a long sum is made of shorter ones.
    """
    axes = [axis for axis in order if y.shape[axis] > 1]
    loses_digits = target.adds and y.dtype == "float32" and len(axes) <= 1
    if loses_digits or (axes != sorted(axes) and target.view.strides[axes[-1]] != 1):
        return scope.zero_later(scope.allocate(y.shape, y.dtype, order), y.shape)
    return target if target.adds else scope.zero_later(target.view, y.shape)


def _lower_repeat(
    scope: Scope, scan: Scan, operands: Parts, stacks: list[Target], sums: list[Target], stops: bool
) -> None:
    """The views of the carries, among the operands, hold their first values and get their last.

    If it `stops`, the first of them is the test.
    """
    counter, inner = Counter(scan.length), scope.inside(scan)
    before = [inner.entering(view) for view in operands.carries]
    after = [
        inner.entering(view)._replace(buffer=Buffer(view.buffer.size, view.dtype, inner.depth))
        for view in operands.carries
    ]
    xs = [inner.entering(view.at_round(counter, scan.reverse)) for view in operands.sequences]
    ys = [Target(inner.entering(view.at_round(counter, scan.reverse)), adds) for view, adds in stacks]
    totals = [Target(inner.entering(view), True) for view, _ in sums]
    lower(inner, scan.body, [*before, *xs, *operands.others], [*map(Target, after), *ys, *totals])

    steps, inner.steps = finish(inner), []
    carried = {new.buffer: old for old, new in zip(before, after)}
    if scan.in_registers and not stops and (over_time := in_registers(steps, counter, carried)):
        return scope.add(Repeat(Counter(1), range(1), over_time, scan.is_backward))
    for old, new, y in zip(before, after, scan.body.outputs):
        if can_overwrite(steps, old.buffer, new.buffer):
            new.buffer.shares = old.buffer
        else:
            inner.copy(new, y.shape, Target(old))
    steps = [kept for step in steps if (kept := without_idle_stores(step))]
    repeat = Repeat(counter, range(scan.length), steps + finish(inner), scan.is_backward)
    if stops:
        repeat.test, repeat.ending = operands.carries[0], Ending.TAPE_IS_FULL if stacks else Ending.NEVER
    scope.add(repeat)


def _lower_tasks(scope: Scope, scan: Scan, operands: Parts, stacks: list[Target], sums: list[Target]) -> None:
    """Each task has sums of its own. They are added afterwards, in a fixed order."""
    counter, inner = Counter(scan.length), scope.inside(scan)
    summed = scan.results(scan.body.outputs).others
    shares = [
        scope.allocate((scan.length, *y.shape), y.dtype, [0, *[axis + 1 for axis in order_of(target.view)]])
        for y, target in zip(summed, sums)
    ]
    xs = [inner.entering(view.at_round(counter, False)) for view in operands.sequences]
    ys = [Target(inner.entering(view.at_round(counter, False)), adds) for view, adds in (*stacks, *map(Target, shares))]
    lower(inner, scan.body, [*xs, *operands.others], ys)
    steps = finish(inner)
    scope.add(Parallel([Task(steps, {counter: k}) for k in range(scan.length)]))

    for share, target, y in zip(shares, sums, summed):
        body = Body()
        total, *terms = [body.load(share.strided(share.strides[1:], k * share.strides[0])) for k in range(scan.length)]
        for term in terms:
            total = body.apply("add", y.dtype, total, term)
        target.store(body, total)
        scope.loop(y.shape, body)
