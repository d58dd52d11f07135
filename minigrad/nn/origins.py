"""Where a value that a cell brought in came from: a param's position, `(constant,)`, or `(op, *origins)`."""

from itertools import repeat
from typing import Any

from minigrad.engine.arraylike import Array
from minigrad.engine.memory import is_basic
from minigrad.engine.tensor import IMMUTABLE, Tensor


def origin_of(x: Any, given: dict[int, int], depth: int = 3) -> Any:
    """Which param x is, or how a few ops made it from params and numbers, as `W.T` or `p[0]` are. Else None."""
    if id(x) in given:
        return given[id(x)]
    if type(x) is not Tensor or not x.op or not depth:
        return None
    parts = [
        origin_of(t, given, depth - 1)
        if type(t) is Tensor
        else (arg,)
        if type(arg) in IMMUTABLE or is_basic(arg)
        else None
        for t, arg in zip(x.inputs, x._args)
    ]
    return None if None in parts else (x.op, *parts)


def can_repeat(origin: Any) -> bool:
    """Whether `again` can follow an origin. A fused op will not do: it is made for one call."""
    if type(origin) is not tuple or len(origin) == 1:
        return origin is not None
    op, *parts = origin
    return (op.kind in ("elementwise", "linear") or op.name == "matmul") and all(map(can_repeat, parts))


def again(origin: Any, params: tuple[Any, ...]) -> Array:
    """The value with this origin, from other params."""
    if type(origin) is int:
        return params[origin]
    return origin[0] if len(origin) == 1 else origin[0].apply(*map(again, origin[1:], repeat(params)))
