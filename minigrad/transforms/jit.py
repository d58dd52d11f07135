"""`jit`: trace a function once for each signature, and from then on run its program."""

import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.compiler.graphs.tracing import is_tracing
from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Function
from minigrad.transforms.calls import Calls
from minigrad.transforms.promises import on_probation, traced_call
from minigrad.transforms.signatures import describe
from minigrad.transforms.uncompiled import needs_each_op, warn
from minigrad.transforms.wrapper import Wrapper
from minigrad.tree import Nest

P = ParamSpec("P")
R = TypeVar("R")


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


class Jitted(Wrapper):
    def __init__(self, f: Function) -> None:
        super().__init__(f)
        self._calls, self._lock = Calls(), threading.RLock()

    def __call__(self, /, *args: Nest, **options: Nest) -> Nest:
        f, now = self.__wrapped__, mode.current()
        if now is not mode.DEFAULT and (is_tracing(now) or needs_each_op(now)):
            return f(*args, **options)
        signature: list[object] = []
        operands: list[Array] = []
        describe((*args, Keywords(options)) if options else args, signature, operands)
        slot = self._calls.slot(tuple(signature))
        refusal, traced = slot.refusal, None
        if refusal is None:
            try:
                if traced := slot.current():
                    return traced(operands)
                with self._lock:
                    by_another_thread = slot.current()
                    traced = by_another_thread or traced_call(f, args, options, slot)
                return traced(operands, supplied=by_another_thread is None)
            except NotCompilable as error:
                refusal = NotCompilable(error.reason, error.line)  # with no traceback, which would hold the arguments
        if traced or slot.refusal:  # with a trace, it is only the gradient that does not compile
            result = f(*args, **options)
        else:
            result, slot.refusal = on_probation(f, args, options), refusal
        warn("jit", f, refusal)
        return result

    def __repr__(self) -> str:
        return f"jit({self.__wrapped__!r})"


class Keywords(dict[str, Nest]):
    """Keyword arguments, which a signature must tell from a dict that is the last argument."""
