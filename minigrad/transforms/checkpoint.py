"""Trading time for memory: forget a function's intermediate values, and compute them again in backward."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from minigrad.engine.arraylike import Array
from minigrad.engine.tensor import CLOCK, Op, Tensor
from minigrad.ops.fusion import Bundle, fuse
from minigrad.tree import leaves, refill

Step = tuple[int, Op, list[tuple[int, Any]]]  # the result's order, the op, and (order or -1, constant) per argument


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """f, keeping only its inputs, constants and outputs for backward.

    What is run again is the list of ops that f performed, not f itself. So dropout masks and closed-over values are
    the same as in the forward pass.
    """

    @wraps(f)
    def forgetful(*args: Any, **options: Any) -> Any:
        start = next(CLOCK)
        result = f(*args, **options)
        made = {y.order: y for y in leaves(result) if type(y) is Tensor and y.op and y.order > start}
        if not made:
            return result
        fused = dict(zip(made, _forget(list(made.values()), start)))
        return refill(result, [fused.get(y.order, y) if type(y) is Tensor else y for y in leaves(result)])

    return forgetful


def _forget(outputs: list[Tensor], start: int) -> Any:
    """`outputs` again, as one fused op on the tensors that are older than `start`."""
    steps: list[Step] = []
    sources: dict[int, Tensor] = {}
    seen, stack = set(), list(outputs)
    while stack:
        t = stack.pop()
        if t.order in seen:
            continue
        seen.add(t.order)
        if t.op is None or t.order < start:
            sources[t.order] = t
            continue
        orders = [x.order if type(x) is Tensor else -1 for x in t.inputs]
        steps.append((t.order, t.op, [(k, arg if k < 0 else None) for k, arg in zip(orders, t._args)]))
        stack += [x for k, x in zip(orders, t.inputs) if k >= 0]
    steps.sort(key=lambda step: step[0])
    keys, results, bundle = list(sources), [y.order for y in outputs], Bundle([y._value for y in outputs])

    def replay(*inputs: Array) -> list[Array]:
        values = dict(zip(keys, inputs))
        for order, op, args in steps:
            values[order] = op.apply(*[values.get(k, constant) for k, constant in args])
        return [values[order] for order in results]

    return fuse("checkpoint", lambda wanted, *arrays: bundle, replay, *sources.values())
