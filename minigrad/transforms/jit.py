"""`jit`: trace a function once for each signature and state, and from then on run its program."""

import threading
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar, cast

import numpy as np

from minigrad.compiler.graphs.tracing import is_tracing
from minigrad.engine import mode
from minigrad.engine.arraylike import Function
from minigrad.engine.levels import Options
from minigrad.transforms.attempts import Attempt, Slot, Way, attempt, names_for, slots
from minigrad.transforms.calls import TracedCall, call_unchanging
from minigrad.transforms.signatures import Call, is_in_c_order
from minigrad.transforms.tables import with_tables
from minigrad.transforms.traces import CallTrace
from minigrad.transforms.trust.reach import Reach
from minigrad.transforms.uncompiled import (
    FAILURES,
    as_refusal,
    name_of,
    parameters_of,
    runs_plainly,
    users_code,
    warn,
    warn_at,
)
from minigrad.transforms.wrapper import Wrapper
from minigrad.tree import Nest

P = ParamSpec("P")
R = TypeVar("R")
MANY_TRACES = 16  # in a row, with no call between them that needed none
MANY_SHAPES = 128  # likewise. Batches of many lengths are usual, and soon come round again.


def jit(f: Callable[P, R]) -> Callable[P, R]:
    """f, compiled. It gives f's results and has f's effects.

    Arrays, tensors and Python floats, in any nest, are run-time values. Other arguments choose which program runs.
    f is called only when such an argument, a shape or a dtype is new, or something that f refers to has changed.

    An f that cannot be compiled runs as it is, with a `NotCompiledWarning` that says why. So does one that counts its
    calls, draws random numbers other than by `mg.dropout`, or uses something that minigrad cannot see into.

    >>> step = mg.jit(lambda w, lr: w - lr * mg.grad(lambda w: np.sum(w * w))(w))
    >>> step(np.array([1.0, 2.0]), 0.25)
    array([0.5, 1. ])
    """
    if not callable(f):
        raise TypeError(f"jit needs a function, got {type(f).__name__}")
    return cast(Callable[P, R], Jitted(f))


class Jitted(Wrapper):
    def __init__(self, f: Function) -> None:
        super().__init__(f)
        self._slot, self._lock = slots(), threading.RLock()
        self._streak, self._has_warned = 0, False  # how many calls in a row have been traced
        self._last_signatures: dict[str, list[object]] = {}  # of each argument of the last of those

    def __call__(self, /, *args: Nest, **options: Nest) -> Nest:
        f, now = self.__wrapped__, mode.current()
        if now is not mode.DEFAULT and (is_tracing(now) or runs_plainly(now)):
            return f(*args, **options)
        try:
            call = Call.of(f, args, options)
            slot = self._slot_for(call)
            if found := slot.history.find(call.state()):
                self._streak = 0
                return found[0](call, found[1])
            with self._lock:
                found = slot.history.find(call.state())  # another thread may just have traced it
                if not found:
                    traced, reach, change = self._attempt(slot, call, args, options)
            if found or change is None:
                return found[0](call, found[1]) if found else traced(call, reach.nodes)
        except FAILURES as error:
            refusal = as_refusal(error)
        else:  # f has had its effects, so it must not run again
            traced.extras.keep_settings()
            result = traced(call, reach.nodes)
            if slot.history.doubt(change, reach):
                warn("jit", f, change)
            return result
        result = f(*args, **options)
        warn("jit", f, refusal)
        return result

    def _slot_for(self, call: Call) -> Slot:
        slot = self._slot(signature := tuple(call.signature))
        return self._slot((signature, *map(is_in_c_order, call.operands))) if slot.minds_order else slot

    def _attempt(self, slot: Slot, call: Call, args: Sequence[Nest], options: Options) -> Attempt[TracedCall]:
        f, history, state = self.__wrapped__, slot.history, call.state()
        if refusal := history.refusal(state):
            raise refusal

        def run(trace: CallTrace, way: Way, reach: Reach) -> TracedCall:
            given = trace.arguments((args, options), way.fixed)
            result = call_unchanging(trace.call, with_tables(f) if way.tables else f, given[0], given[1], kept=given)
            return TracedCall("jit", result, trace, call, reach)

        named = dict(zip(parameters_of(f, len(args)), args)) | options
        # What has changed will change again. Its numbers then become operands and not constants, so that the next trace
        # finds its program ready.
        found = attempt(slot, call, names_for(f, named), lambda: CallTrace(lifts=history.has_traced), run)
        if found.change is None and found.traced.extras.serve_later_calls:
            self._count_trace(slot, call, named)
            if found.traced.minds_order:
                self._slot(tuple(call.signature)).minds_order = True
            self._slot_for(call).history.keep(found.traced, found.reach)
        return found

    def _count_trace(self, slot: Slot, call: Call, named: dict[str, Nest]) -> None:
        """Warn, once, of a function that is traced at call after call."""
        f, earlier = self.__wrapped__, self._last_signatures
        self._streak += 1
        if self._has_warned or self._streak < MANY_TRACES - 1 or not users_code(f):
            return
        self._last_signatures = {name: Call.of(None, [x], {}).signature for name, x in named.items()}
        if self._streak < MANY_TRACES:
            return
        if changed := slot.history.what_changed(call.state()):
            name, line = changed
            cause = f"{name} keeps changing (pass it in as a float or an array, and only compute with it)"
        elif name := next((name for name, now in self._last_signatures.items() if now != earlier.get(name)), ""):
            line = ("", 0)
            if _without_shapes(self._last_signatures[name]) != _without_shapes(earlier.get(name, [])):
                cause = f"its argument {name} keeps changing (compute outside what depends on it, and pass in a float)"
            elif self._streak >= MANY_SHAPES:
                cause = f"the shape of its argument {name} keeps changing (pad it to one of a few sizes)"
            else:
                return
        else:
            return
        self._has_warned = True
        warn_at(f"jit traces {name_of(f)} again at each call, which is slow, because {cause}", f, line)

    def __repr__(self) -> str:
        return f"jit({self.__wrapped__!r})"


def _without_shapes(signature: list[object]) -> list[object]:
    return [x for x, after in zip(signature, [*signature[1:], None]) if not isinstance(after, np.dtype)]
