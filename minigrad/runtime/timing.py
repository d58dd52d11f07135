"""What each loop and product of one timed call took."""

from typing import NamedTuple

from minigrad.compiler.graphs.lines import Line
from minigrad.compiler.lowering.steps import NOT_ARITHMETIC, KernelStep, NumpyCall, Product
from minigrad.runtime.linking import Linker


class Timing(NamedTuple):
    what: str
    line: Line
    seconds: float  # its share of the call's time: tasks that ran side by side count as their mean
    operations: int


def timings(linker: Linker, seconds: float) -> list[Timing]:
    """Those of the call that has just taken so many seconds. The timers are set back to 0."""
    per_tick = seconds / max(1, int(linker.whole[0]))
    found = []
    for step, tasks, ticks in linker.timers:
        found.append(Timing(_what(step), step.line, int(ticks[0]) * per_tick / tasks, step.operations * int(ticks[1])))
        ticks[:] = 0
    linker.whole[0] = 0
    return found


def _what(step: KernelStep) -> str:
    if isinstance(step, NumpyCall):
        return f"{step.name}, by NumPy"
    if isinstance(step, Product):
        M, K, N = step.sizes
        return f"pack {K}×{N}" if step.a is None else f"product {M}×{K} @ {K}×{N}"
    names = [
        statement.combine or statement.name
        for statement in step.statements
        if statement.name not in NOT_ARITHMETIC or statement.combine
    ]
    names = list(dict.fromkeys(names))
    listed = ", ".join(names[:4]) + ", ..." * (len(names) > 4) or "copy"
    return f"loop {'×'.join(map(str, step.sizes)) or 1}: {listed}"
