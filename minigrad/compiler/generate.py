"""Step 5: write a schedule as Python source for Numba.

No size appears in the source. Widths, addresses and strides are entries of a job table, which `layout` fills in.
"""

from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from minigrad.compiler import fields
from minigrad.compiler.lower import INDIRECT, Node
from minigrad.compiler.schedule import DURING, Loop, Product, Schedule, View, reads, writes

HEADER = """\
import numpy as np
from minigrad.compiler.kernels.lanes import *
from minigrad.compiler.kernels.maths import *
from minigrad.compiler.kernels.memory import *
from minigrad.compiler.kernels.sharing import accumulate, multiply


"""
SCALARS = "scalars"
REDUCTIONS = {"sum": ("0.0", "{} + {}"), "max": ("-np.inf", "maximum({}, {})"), "min": ("np.inf", "minimum({}, {})")}
SIZES = {
    View: 4,
    Loop: 1,
    Product: fields.STAGE + fields.PRODUCT_FIELDS,
    str: 4,
}  # entries that each takes in the table


class Code(NamedTuple):
    source: str
    table: list[Any]  # what the table holds after its first fields: views, SCALARS, loops' widths and products


def generate(schedule: Schedule, backward: bool) -> Code:
    writer = _Writer(schedule, backward)
    body = []
    for phase, steps in groupby(schedule.steps, lambda step: step.level.phase):
        lines = []
        for is_loop, group in groupby(steps, lambda step: isinstance(step, Loop)):
            if is_loop:
                rows = []
                for _, loops in groupby(group, attrgetter("level")):  # a round on all rows, so that their waits overlap
                    rows += _block("for n in range(rows):", [line for loop in loops for line in writer.loop(loop)])
                lines += rows if phase == DURING else _block("for t in range(steps):", rows)
            else:
                lines += [line for product in group for line in writer.product(product)]
        body += _block(f"for t in {_range('steps', backward)}:", lines) if phase == DURING else lines
    length = f"steps = min(job[{fields.SPAN}], job[{fields.STEPS}] - chunk * job[{fields.SPAN}])"
    lines = [
        f'"""The {"backward" if backward else "forward"} pass for some rows. t counts the steps of a chunk."""',
        f"rows, wrap, far, lanes = job[{fields.ROWS}], job[{fields.WRAP}], job[{fields.FAR}], sizes(job)[0]",
        *["before = flush_denormals(1)"] * backward,
        *_block(f"for chunk in {_range(f'job[{fields.CHUNKS}]', backward)}:", [length, *writer.views, *body]),
        *["flush_denormals(before)"] * backward,
    ]
    return Code(HEADER + "\n".join(_block("def kernel(job, task):", lines)) + "\n", list(writer.entries))


def _block(head: str, lines: list[str]) -> list[str]:
    return [head, *["    " + line for line in lines]]


def _range(count: str, backward: bool) -> str:
    return f"range({count} - 1, -1, -1)" if backward else f"range({count})"


class _Writer:
    def __init__(self, schedule: Schedule, backward: bool) -> None:
        self.schedule, self.backward = schedule, backward
        self.entries: dict[Any, int] = {}
        self.end = fields.TASK_FIELDS
        self.views: list[str] = []
        self.names: dict[Any, str] = {SCALARS: SCALARS}
        self.count = 0

    def entry(self, item: Any) -> int:
        self.entries[item], self.end = self.end, self.end + SIZES[type(item)]
        return self.entries[item]

    def name(self, view: Any) -> str:
        if view not in self.entries:
            if view is not SCALARS:
                buffer = view.buffer
                role = "tape" if buffer.tape else "temp" if buffer.role == "own" else buffer.role
                self.names[view] = f"{role}{len(self.views)}"
            self.views.append(f"{self.names[view]} = view(job, {self.entry(view)}, chunk)")
        return self.names[view]

    def time(self, view: View, writing: bool) -> str:
        if view.buffer.role != "carry":
            return "t"
        return f"{'t' if writing == self.backward else '(t + 1)'} & {'wrap' if view.buffer.tape else 1}"

    def at(self, view: View, column: str, writing: bool = False) -> str:
        return f"{self.name(view)}[{self.time(view, writing)}, n, {column}]"

    def row_of(self, table: View, ids: View) -> str:
        return f"{self.name(table)}[0, whole({self.at(ids, '0')}), j]"

    def read(self, x: Node) -> str:
        if x.kind not in INDIRECT:
            return self.at(self.schedule.view(x), "j")
        source, *other = map(self.schedule.view, x.args)
        if x.kind == "take":
            return f"take({self.name(source)}, {self.time(source, False)}, n, {self.at(other[0], 'j')})"
        return self.row_of(other[0], source) if other else self.at(source, "0")

    def product(self, step: Product) -> list[str]:
        sources = ", ".join(map(self.name, step.sources))
        if not step.weight:
            return [f"accumulate(skip(job, {self.entry(step)}), {sources}, steps * rows)  # a weight's gradient"]
        source, target = sources, self.name(step.target)
        when = f"{self.time(step.sources[0], False)}, t, rows" if step.level.phase == DURING else "0, 0, steps * rows"
        line = f"multiply(skip(job, {self.entry(step)}), {source}, {target}, {when})  # {target} = {source} @ a weight"
        if self.backward and step.only_carried:
            return _block(f"if chunk or t or job[{fields.CARRY_WANTED}]:", [line])
        return [line]

    def loop(self, loop: Loop) -> list[str]:
        names: dict[Node, str] = {}
        before: list[str] = []
        inside, after = ["j = k, width - k"], []
        for x in loop.body:
            names[x], self.count = f"v{self.count}", self.count + 1
            if x.kind == "constant" or (x.kind == "map" and self.schedule.owner[x] is loop):
                text = x.info.format(*[names[arg] for arg in x.args])
                if SCALARS in text:
                    self.name(SCALARS)
            else:
                text = self.read(x)
            (before if x.kind in ("constant", "spread") else inside).append(f"{names[x]} = {text}")
        for target, x, how, row in loop.stores:
            if how in REDUCTIONS:
                (start, combine), total = REDUCTIONS[how], f"{how}{self.count}"
                self.count += 1
                before.append(f"{total} = constant(job, {start})")
                inside.append(f"{total} = " + combine.format(total, f"within(j, {names[x]}, constant(job, {start}))"))
                after.append(f"{self.at(target, '0', True)} = {how}_lanes({total})")
            elif how == "cumsum":
                total, self.count = f"cumsum{self.count}", self.count + 1
                before.append(f"{total} = constant(job, 0.0)")
                inside += [f"{total} = running_sum({total}, {names[x]})", f"{self.at(target, 'j', True)} = {total}"]
            else:
                place = self.row_of(target, self.schedule.view(row)) if row else self.at(target, "j", True)
                inside.append(f"{place} = {names[x]}" if how == "=" else f"{place} = {place} + {names[x]}")
        far = [view for view in dict.fromkeys([*reads(loop), *writes(loop)]) if view.buffer.is_far]
        ahead = "t - 1" if self.backward and loop.level.phase == DURING else "t + 1"
        inside += _block("if far:", [f"soon({self.name(view)}, ({ahead}, n, k))" for view in far]) if far else []
        return [
            f"width = job[{self.entry(loop)}]",
            *before,
            *_block("for k in range(0, width, lanes):", inside),
            *after,
        ]
