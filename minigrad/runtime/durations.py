"""Roughly how long steps take. Compiled code reads no clock, so it goes by this to look for signals now and then."""

from collections.abc import Sequence
from math import prod

from minigrad.compiler.lowering.steps import Loop, NumpyCall, Parallel, Product, Step
from minigrad.compiler.passes.machine import Machine


def nanoseconds(steps: Sequence[Step], machine: Machine) -> int:
    """For one round of the steps, to within a factor of about five. A repeat counts for itself, and so not here."""
    total = 1
    for step in steps:
        if isinstance(step, Parallel):
            total += nanoseconds(step.tasks[0].steps, machine)
        elif isinstance(step, Product):
            M, K, N = step.sizes  # with few rows, the time goes into reading b
            total += 20 + max(M, 16) * K * max(N, 8) // (machine.vector_bytes // 2)
        elif isinstance(step, NumpyCall):  # Python itself looks for signals during it
            total += 5000
        elif isinstance(step, Loop):
            lanes = 1 if step.is_sequential else min(machine.lanes(8), *step.sizes[-1:] or [1])
            jumps = sum(bool(s.tables) or s.view.strides[-1:] > (64,) for s in step.statements if s.view)
            total += 5 + step.instructions // (2 * lanes) + 2 * jumps * prod(step.sizes)
    return min(total, 1 << 40)
