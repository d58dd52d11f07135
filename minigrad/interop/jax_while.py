"""`while_loop` in JAX, whose own loop has no gradient, since the size of a tape must be known beforehand.

In place of a tape there are 32 slots. The state after j steps is written to slot number `popcount(j)`, which is the
count of the 1s in j's binary digits. The slots then hold each state whose number is j with some of its last 1s cleared:
after step 0b1101, those of 0b1101, 0b1100, 0b1000 and 0. Going back, the state before j is found by stepping on from
the nearest of these. A loop of n steps takes about n log₂(n) / 2 further steps in all.
"""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from minigrad.compiler.graphs.control import While, WhileGradient
from minigrad.compiler.graphs.graph import Graph
from minigrad.compiler.graphs.linearize import Form, flatten, unflatten
from minigrad.compiler.graphs.tracing import Trace, retrace
from minigrad.engine.arraylike import Array
from minigrad.engine.compound import Gradients
from minigrad.engine.derivatives import linearized
from minigrad.engine.sums import Masked, unmasked
from minigrad.interop.jax_types import in_jax, is_float, varying_like

SLOTS = 32
Arrays = list[Array]
State = Arrays  # a loop's carries, of which the first is its test, and then whether a step has failed
Run = Callable[[Graph, Arrays, Array], Arrays]  # (graph, args, whether it is wanted) -> its outputs, and if it failed


def results(run: Run, loop: While, operands: Arrays) -> State:
    """The last state. JAX differentiates each step itself."""

    def last(operands: Arrays) -> State:
        steps = _Steps(run, loop, operands)
        return lax.while_loop(lambda state: state[0] != 0, steps.after, steps.first)

    def pull_back(operands: Arrays, seeds: State) -> tuple[Gradients]:
        return (_Steps(run, loop, operands).gradients(seeds[:-1], _by_jax)[0],)

    differentiable = jax.custom_vjp(last)
    differentiable.defvjp(lambda operands: (last(operands), operands), pull_back)
    return differentiable(operands)


def gradients(run: Run, op: WhileGradient, operands: Arrays) -> Arrays:
    """The op's results, and whether the loop failed. A mask holds within a step, but is not handed on to the next."""
    count = len(op.wanted)
    given = zip(unflatten(op.given, operands[count:]), op.loop.result_types)
    seeds = [in_jax(np.zeros(kind.shape) if g is None else unmasked(g), kind.dtype) for g, kind in given]
    shares, failed = _Steps(run, op.loop, operands[:count]).gradients(seeds, _by_minigrad)
    found = [(g, form) for g, form in zip(shares, op.forms) if form is not Form.ABSENT]
    return [*flatten([Masked(g, jnp.ones_like(g)) if form is Form.MASKED else g for g, form in found]), failed]


class _Steps:
    def __init__(self, run: Run, loop: While, operands: Arrays) -> None:
        self.run, self.body, self.typed = run, loop.scan.body, varying_like(operands)
        carries, _, self.constants = loop.scan.operands(operands)
        self.first: State = self.typed([*carries, jnp.array(False)])

    def after(self, state: State) -> State:
        test, *others, failed = self.run(self.body, [*state[:-1], *self.constants], state[0] != 0)
        return self.typed([test * ~failed, *others, failed])

    def gradients(self, seeds: Arrays, of_one_step: Callable[..., Arrays]) -> tuple[Gradients, Array]:
        """Those of the loop's operands, given those of its last carries; and whether the loop fails."""
        carried = len(_floats(self.first))

        def pull_back(state: State, gs: Arrays) -> Arrays:
            shares = of_one_step(self.run, self.body, [*state[:-1], *self.constants], gs[:carried])
            return self.typed([*shares[:carried], *map(jnp.add, shares[carried:], gs[carried:])])

        seeds = [g for g, x in zip(seeds, self.first) if is_float(x)]
        last, found = self._there_and_back(pull_back, [*seeds, *map(jnp.zeros_like, _floats(self.constants))])
        return [found.pop(0) if is_float(x) else None for x in (*self.first[:-1], *self.constants)], last[-1]

    def _there_and_back(self, pull_back: Callable[[State, Arrays], Arrays], gs: Arrays) -> tuple[State, Arrays]:
        """The last state, and gs after `gs = pull_back(state, gs)` for each earlier state, from last to first."""

        def onward(walk: tuple[Array, State, Arrays]) -> tuple[Array, State, Arrays]:
            j, state, slots = walk[0] + 1, self.after(walk[1]), walk[2]
            return j, state, [slot.at[lax.population_count(j)].set(part) for slot, part in zip(slots, state)]

        def backward(walk: tuple[Array, Arrays, Arrays]) -> tuple[Array, Arrays, Arrays]:
            j, slots, gs = walk
            nearest = j & (j - 1)  # j, with its last 1 cleared
            kept = [slot[lax.population_count(nearest)] for slot in slots]
            _, state, slots = lax.while_loop(lambda walk: walk[0] < j - 1, onward, (nearest, kept, slots))
            return j - 1, slots, pull_back(state, gs)

        start = self.typed(jnp.int32(0)), self.first, [jnp.broadcast_to(x, (SLOTS, *x.shape)) for x in self.first]
        steps, last, slots = lax.while_loop(lambda walk: walk[1][0] != 0, onward, start)
        return last, lax.while_loop(lambda walk: walk[0] > 0, backward, (steps, slots, self.typed(gs)))[2]


def _by_jax(run: Run, body: Graph, operands: Arrays, seeds: Arrays) -> Arrays:
    """The gradients of the floats among a step's operands, given those of the floats among its results."""

    def step(operands: Arrays) -> Arrays:
        return varying_like(operands)(_floats(run(body, operands, operands[0] != 0)))

    return [g for g, x in zip(jax.vjp(step, operands)[1](seeds)[0], operands) if is_float(x)]


def _by_minigrad(run: Run, body: Graph, operands: Arrays, seeds: Arrays) -> Arrays:
    """The same, by our own rules."""

    def pull_back(trace: Trace, *inputs: Array) -> Arrays:
        given, remaining = inputs[: len(operands)], iter(inputs[len(operands) :])
        step = linearized(partial(trace.inline, body), [*map(is_float, given)], given)
        shares = step.pull_back([next(remaining) if is_float(y) else None for y in body.outputs])
        return [np.zeros(x.shape, x.dtype) if g is None else unmasked(g) for g, x in zip(shares, given) if is_float(x)]

    graph = retrace(pull_back, [x.type for x in (*body.inputs, *_floats(body.outputs))])
    return run(graph, [*operands, *seeds], operands[0] != 0)[:-1]


def _floats(arrays: Sequence[Array]) -> Arrays:
    return [x for x in arrays if is_float(x)]
