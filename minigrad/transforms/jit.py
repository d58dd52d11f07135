"""`jit`: trace a function once for each signature, and from then on run its program."""

import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import reduce, update_wrapper
from types import FunctionType, MethodType
from typing import ParamSpec, TypeVar, cast

import numpy as np

from minigrad.compiler.graph import NotCompilable
from minigrad.compiler.tracing import Symbol, is_tracing
from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Function
from minigrad.engine.levels import Box, Options
from minigrad.engine.tensor import Tensor, Weight, value_of
from minigrad.transforms.calls import Calls, CallTrace, Slot, Traced, changed_in_place
from minigrad.transforms.guards import Guards
from minigrad.transforms.impurity import Draws, global_generators
from minigrad.transforms.reach import Reach
from minigrad.transforms.signatures import describe, is_run_time
from minigrad.transforms.uncompiled import needs_each_op, warn_once
from minigrad.tree import Nest, leaves

P = ParamSpec("P")
R = TypeVar("R")
# Code that names one of these may draw numbers from a source whose state cannot be watched.
_MAKES_GENERATORS = {"default_rng", "Generator", "RandomState", "Random", "SystemRandom", "urandom", "secrets", "uuid4"}


def jit(f: Callable[P, R]) -> Callable[P, R]:
    """f, compiled. It takes and gives what f does.

    Arrays, tensors and Python floats, in any nest, are run-time values. Other arguments choose which program runs.
    f is called only when such an argument, a shape or a dtype is new, or something that f refers to has changed. So f
    must be pure: it changes nothing in place, and draws random numbers only by `mg.dropout`.

    An f that cannot be compiled runs as it is, with a `NotCompiledWarning` that says why.

    >>> step = mg.jit(lambda w, lr: w - lr * mg.grad(lambda w: np.sum(w * w))(w))
    >>> step(np.array([1.0, 2.0]), 0.25)
    array([0.5, 1. ])
    """
    if not callable(f):
        raise TypeError(f"jit needs a function, got {type(f).__name__}")
    return cast(Callable[P, R], Jitted(f))


class Jitted:
    __wrapped__: Function

    def __init__(self, f: Function) -> None:
        update_wrapper(self, f, updated=())
        self._calls, self._warned, self._lock = Calls(), set[str](), threading.RLock()

    def __call__(self, /, *args: Nest, **options: Nest) -> Nest:
        now = mode.current()
        if now is not mode.DEFAULT and (is_tracing(now) or needs_each_op(now)):
            return self.__wrapped__(*args, **options)
        signature: list[Hashable] = []
        operands: list[Array] = []
        describe((*args, Keywords(options)) if options else args, signature, operands)
        slot = self._calls.slot(tuple(signature))
        if slot.refusal is None:
            traced, is_new = slot.current(), False
            try:
                if traced is None:
                    with self._lock:  # another thread may have traced it meanwhile
                        is_new = (traced := slot.current()) is None
                        traced = traced or _trace(self.__wrapped__, args, options, slot)
            except NotCompilable as refusal:
                reason = NotCompilable(refusal.reason, refusal.line)  # with no traceback, which holds the arguments
            else:
                return self._run(traced, operands, is_new, args, options)
            result = _on_probation(self.__wrapped__, args, options)
            warn_once("jit", self.__wrapped__, reason, self._warned)
            slot.refusal = reason
            return result
        return self.__wrapped__(*args, **options)

    def _run(self, traced: Traced, operands: list[Array], is_new: bool, args: Sequence[Nest], options: Options) -> Nest:
        try:
            return traced(operands, supplied=is_new)
        except NotCompilable as refusal:  # of the gradient
            warn_once("jit", self.__wrapped__, refusal, self._warned)
        return self.__wrapped__(*args, **options)

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Function, tuple[Function]]:
        f = self.__wrapped__
        if isinstance(f, FunctionType) and _found_by_name(f) is self:
            f.__qualname__ += ".__wrapped__"  # pickle finds a function by its name, which the decorator has taken
        return jit, (f,)

    def __repr__(self) -> str:
        return f"jit({self.__wrapped__!r})"


class Keywords(dict[str, Nest]):
    """Keyword arguments, which a signature must tell from a dict that is the last argument."""


def _found_by_name(f: FunctionType) -> object:
    return reduce(
        lambda owner, name: getattr(owner, name, None), f.__qualname__.split("."), sys.modules.get(f.__module__)
    )


def _trace(f: Function, args: Sequence[Nest], options: Options, slot: Slot) -> Traced:
    """Trace the call, and keep it in the slot with the guards that say how long it is good for."""
    roots = f, *[x for x in leaves([args, options]) if not is_run_time(x)]
    reach = Reach(*roots)
    before, generators = Guards(reach), [*reach.generators, *global_generators()]
    draws = Draws(generators)
    # What has changed once will change again. As operands, its numbers need no new program each time.
    lifts = slot.traced is not None

    def attempt() -> tuple[Traced, CallTrace]:
        trace = CallTrace(lifts, generators)
        try:
            traced = Traced("jit", f, args, options, trace)
        finally:
            has_leaked = _clean_up(before, Reach(*roots), trace)
        if has_leaked:
            raise NotCompilable("it stores a traced value outside itself (return the value instead)")
        return traced, trace

    try:
        traced, trace = attempt()
        makes_generators = not _MAKES_GENERATORS.isdisjoint(reach.variables | reach.attributes)
        if makes_generators:
            _check_masks(trace, generators)
        if trace.has_drawn or makes_generators:  # the draws may have been another thread's
            if any(supply.random for supply in trace.supplies):
                draws.undo()
            first, (traced, trace) = traced, attempt()
            if not traced.is_same_as(first) or (trace.has_drawn and reach.generators):
                raise TypeError(
                    "a function under jit must not draw random numbers, except by mg.dropout, since every call would "
                    "get the same ones. Draw them outside, and pass them in as an argument"
                )
    except NotCompilable:
        draws.undo()  # f is about to run again
        raise

    after = Reach(*roots)
    guards = Guards(after)
    guards.ignore_side_effects(before)
    traced.guards = guards if guards.are_needed else None
    live = [_live(x, after) for x in traced.captured]
    for place, _ in traced.supplies:
        live[place - len(traced.program.graph.inputs)] = traced.captured[place - len(traced.program.graph.inputs)]
    if all(x is not None for x in live):
        traced.captured, slot.traced = live, traced
    return traced


def _clean_up(before: Guards, now: Reach, trace: CallTrace) -> bool:
    """Undo what a trace must not leave behind, and say whether that included symbols."""

    def is_symbol(x: object) -> bool:
        return isinstance(x := value_of(x), Symbol) and x.level.depth >= trace.depth

    has_leaked = any(map(is_symbol, now.boxes))
    if has_leaked:
        before.undo_stores(now, is_symbol)
    if before.undo_writes():
        raise changed_in_place("an array that it refers to")
    return has_leaked


def _check_masks(trace: CallTrace, generators: Sequence[object]) -> None:
    """Later calls go on drawing from the generators of the trace, which is wrong for one that f makes at each call."""
    used = Reach(*[supply.make for supply in trace.supplies if supply.random]).generators
    if not set(map(id, used)) <= set(map(id, generators)):
        raise NotCompilable("it makes a generator for dropout (make it outside, or give dropout a seed)")


def _live(x: Array, reach: Reach) -> Array:
    """What later calls are to use for something that the trace captured, or None if they cannot know."""
    if not isinstance(x, Box):
        return x
    if type(x) is Tensor and type(x.node) is Weight:
        return x.node.tensor()  # x may be a frozen copy, which `assign` would not reach
    is_guarded = any(x is y or (type(x) is type(y) is Tensor and x.node is y.node) for y in reach.boxes)
    return x if is_guarded else None


def _on_probation(f: Function, args: Sequence[Nest], options: Options) -> Nest:
    """f's result, uncompiled. The trace may have stopped short of a change in place, which is an error all the same."""
    arrays = [x for x in leaves([args, options]) if not isinstance(x, np.generic)]
    guards = Guards(Reach(f, *arrays))
    result = f(*args, **options)
    if guards.undo_writes():
        raise changed_in_place("an argument, or an array that it refers to,")
    return result
