"""Tracing a call for `jit`, and holding the function to its promise of purity as far as that can be seen."""

import threading
from collections.abc import Sequence

from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.compiler.graphs.symbols import NeedsIntegers
from minigrad.engine.arraylike import Array, Function
from minigrad.engine.levels import Box, Options
from minigrad.engine.tensor import Tensor, Weight
from minigrad.transforms.calls import CallTrace, Slot, Traced, changed_in_place
from minigrad.transforms.guards import Guards
from minigrad.transforms.impurity import Draws, global_generators
from minigrad.transforms.reach import Reach
from minigrad.transforms.signatures import PLAIN_VALUES, is_run_time
from minigrad.transforms.tables import with_tables
from minigrad.tree import Nest, leaves

_TRACES_IN_DOUBT = 16
# Code that names one of these may draw numbers from a source whose state cannot be watched.
_MAKES_GENERATORS = set(
    """default_rng Generator RandomState Random SystemRandom spawn urandom secrets uuid4
    random rvs rand randn randint randperm rand_like randn_like bernoulli multinomial""".split()
)


def traced_call(f: Function, args: Sequence[Nest], options: Options, slot: Slot) -> Traced:
    """Trace the call, and keep it in the slot with the guards that say for how long it is good."""
    call = _Call(f, args, options, has_changed=slot.traced is not None)
    try:
        traced = call.without_randomness()
    except NotCompilable:
        call.take_back_masks()  # f is about to run again
        raise
    guards = Guards(call.after)
    guards.ignore_side_effects(call.before)
    traced.guards = guards if guards.are_needed else None
    live = [None if k in traced.supplies else _live(x, call.after) for k, x in enumerate(traced.captured)]
    if all(x is not None or k in traced.supplies for k, x in enumerate(live)):
        traced.captured = [first if x is None else x for x, first in zip(live, traced.captured)]
        slot.traced = traced
    return traced


class _Call:
    """A call that is being traced, and what the function could reach before and after."""

    def __init__(self, f: Function, args: Sequence[Nest], options: Options, has_changed: bool) -> None:
        self.f, self.args, self.options = f, args, options
        self.roots = f, *[x for x in leaves([args, options]) if not is_run_time(x)]
        # What has changed will change again, and an object or a closure may be a new one at each call. Their numbers
        # then become operands and not constants, so that the next trace finds its program ready.
        self.lifts = has_changed or not all(isinstance(x, PLAIN_VALUES) for x in self.roots[1:])
        self.reach = self.after = Reach(*self.roots)
        self.before = Guards(self.reach)
        self.generators = [*self.reach.generators, *global_generators()]
        self.draws = Draws(self.generators)
        self.last: CallTrace | None = None

    def without_randomness(self) -> Traced:
        try:
            first, has_drawn = self.trace()
        except NeedsIntegers:
            if self.reach.rebinds or (copy := with_tables(self.f)) is self.f:
                raise
            self.f = copy
            first, has_drawn = self.trace()
        masks = [supply.make for supply in first.supplies.values() if supply.random]
        if _MAKES_GENERATORS.isdisjoint(self.reach.variables | self.reach.attributes):
            if not has_drawn:
                return first
        elif not set(map(id, Reach(*masks).generators)) <= set(map(id, self.generators)):
            raise NotCompilable("it makes a generator for dropout (make it outside, or give dropout a seed)")

        # More traces settle it. A new generator may have a fixed seed, and an old one may be another thread's too.
        for _ in range(_TRACES_IN_DOUBT):
            again, has_drawn = self.trace()
            if not again.is_same_as(first):
                break
            if not (has_drawn and self.reach.generators):
                return again
        else:
            if masks and threading.active_count() > 1:  # other threads draw masks all the time
                return again
        raise TypeError(
            "a function under jit must not draw random numbers, except by mg.dropout, since every call would get "
            "the same ones. Draw them outside, and pass them in as an argument"
        )

    def take_back_masks(self) -> None:
        """Wind the generators back to before the last trace drew its masks, unless something else has used them."""
        if self.last and not self.last.has_drawn and any(supply.random for supply in self.last.supplies):
            self.draws.undo()

    def trace(self) -> tuple[Traced, bool]:
        """The trace, and whether a generator was used meanwhile. Nothing of the trace is left in the user's objects."""
        self.take_back_masks()
        self.draws = Draws(self.generators)
        trace = self.last = CallTrace(self.lifts, self.generators)
        try:
            traced = Traced("jit", self.f, self.args, self.options, trace)
        finally:
            self.after = Reach(*self.roots)
            has_leaked = self.before.undo_stores(self.after, trace.depth)
            if self.before.undo_writes():
                raise changed_in_place("an array that it refers to")
        if has_leaked:
            raise NotCompilable("it stores a traced value outside itself (return the value instead)")
        return traced, trace.has_drawn


def _live(x: Array, reach: Reach) -> Array:
    """What later calls are to use for something that the trace captured, or None if they cannot know."""
    if not isinstance(x, Box):
        return x
    if type(x) is Tensor and type(x.node) is Weight:
        return x.node.tensor()  # x may be a frozen copy, which `assign` would not reach
    is_guarded = any(x is y or (type(x) is type(y) is Tensor and x.node is y.node) for y in reach.boxes)
    return x if is_guarded else None


def on_probation(f: Function, args: Sequence[Nest], options: Options) -> Nest:
    """f's result, uncompiled. A change in place is an error even if the trace stopped short of it."""
    guards = Guards(Reach(f, args, options))
    result = f(*args, **options)
    if guards.undo_writes():
        raise changed_in_place("an argument, or an array that it refers to,")
    return result
