"""The backward pass: visit each tensor once, newest first, and hand its gradient on to its inputs."""

from collections.abc import Iterable
from functools import lru_cache
from heapq import heappop, heappush
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray  # quicker to look up than np.ndarray

from minigrad.buffers import copy
from minigrad.engine.arraylike import Array, ArrayLike
from minigrad.engine.mode import MODE
from minigrad.engine.sums import Sum, add
from minigrad.engine.tensor import CONSTANT, Op, Tensor, node, value_of

IDENTITY = Op("input", lambda x: x, [lambda g, out, x: g], kind="linear")
Flow = tuple[Tensor, Any, Any]  # a tensor, a gradient for it, and `keep`


class Masked(NamedTuple):
    """A gradient that came through `where`. `keep` has its shape, and is 0 for the elements that were discarded."""

    g: Any
    keep: Any


@np.errstate(all="ignore")  # rules also run on discarded elements
def backpropagate(
    seeds: Iterable[Flow], first: int = 0, last: int = -1, outer: int = 0, visit: Any = None
) -> dict[int, Flow]:
    """What reaches the weights, and the tensors created from time `first` to `last`, by `order`.

    Values that depend on tensors older than `outer` enter the rules as tensors, so that the result can be
    differentiated again. `visit(tensor, gradient)` sees everything in between.
    """
    flows: dict[int, Flow] = {}
    heap: list[int] = []  # minus the order of each tensor that has a flow to hand on
    watchers = MODE.get().watchers

    def send(t: Tensor, g: Any, keep: Any) -> None:
        order = t.order
        if order in flows:
            _, total, earlier = flows[order]  # an element is discarded only if every use discards it
            g, keep = add(total, g), None if keep is None or earlier is None else add(earlier, keep)
        elif order > last and t.op:
            heappush(heap, -order)
        flows[order] = t, g, keep

    for flow in seeds:
        send(*flow)
    while heap:
        t, g, keep = flows.pop(-heappop(heap))
        op: Any = t.op
        if type(g) is Sum:
            g = g.total(t) if t._value.shape is not None else g.pieces
        if visit:
            visit(t, g)
        if keep is not None:
            keep = keep.total(t) if type(keep) is Sum else keep
        elif op.kind == "where":
            keep = np.broadcast_to(t.dtype.type(1), t.shape)
        for watch in watchers:
            op = watch(op, False, keep)
        args = (g, t._value, *t._args) if t.origin >= outer else (g, t, *_as_tensors(t, outer))
        joint = op.joint and op.joint(*args)
        if joint and keep is not None and op.kind == "linear":
            joint = list(map(Masked, joint, op.joint(keep, *args[1:])))
        for i, x in enumerate(t.inputs):
            if type(x) is Tensor and x.order >= first:
                d = joint[i] if joint else op.rules[i](*args) if keep is None else masked(op, i, keep, *args)
                like = x._value
                if (d.shape == like.shape and d.dtype is like.dtype) if type(d) is ndarray else type(d) is Sum:
                    send(x, d, None)
                elif d is not None:
                    d, kept = d if type(d) is Masked else (d, None)
                    send(x, fit(d, like, op), kept if kept is None else fit(kept, like, op))
    return flows


def masked(op: Op, i: int, keep: Array, g: Array, out: Array, *args: Any) -> Any:
    """The gradient for argument i, with its mask. Discarded elements give exactly 0, even where a slope is infinite."""
    rule = op.rules[i]
    if op.kind == "output":  # the op that made this output applies the mask itself
        return rule(Masked(g, keep), out, *args)
    d = rule(g, out, *args)
    if op.kind == "elementwise":
        clean = d is g or (type(d) is ndarray and np.isfinite(d).all())  # 0 times a finite slope is 0 already
        return Masked(d if clean else np.where(keep > 0, d, 0), keep)
    if op.kind in ("linear", "where"):  # these only move elements about, so the mask moves as the gradient does
        return Masked(d, rule(keep, value_of(out), *map(value_of, args)))
    return d


def fit(d: Array, value: Array, op: Op) -> Array:
    """Undo broadcasting and promotion: give `d` the shape and dtype of the value that it is the gradient of."""
    if d is None or type(d) is Sum:
        return d
    if d.shape != value.shape:
        if (axes := _broadcast_axes(value.shape, d.shape)) is None:
            raise ValueError(f"a rule of {op.name} gave shape {d.shape} for an argument of shape {value.shape}")
        d = (d.sum(axes, keepdims=True) if axes else d).reshape(value.shape)
    return d if d.dtype == value.dtype else d.astype(value.dtype)


@lru_cache(1024)
def _broadcast_axes(small: tuple[int, ...], large: tuple[int, ...]) -> tuple[int, ...] | None:
    shape = (1,) * (len(large) - len(small)) + small
    axes = tuple(i for i, (n, m) in enumerate(zip(shape, large)) if n != m)
    return axes if len(shape) == len(large) and all(shape[i] == 1 for i in axes) else None


def _as_tensors(t: Tensor, outer: int) -> list[Array]:
    """The arguments that made t. A weight that has been assigned since then is given its old value back."""
    args = list(t._args)
    for i, x in enumerate(t.inputs):
        if type(x) is Tensor and x.origin < outer:
            args[i] = x if x._value is args[i] else node(args[i], IDENTITY, [x], [args[i]], x.origin)
    return args


def seed(out: Array, g: Any) -> Array:
    """A caller's gradient for `out`, checked."""
    if not isinstance(g, ArrayLike):
        g = np.asarray(g)
    if g.shape != out.shape:
        raise ValueError(f"the gradient must have the output's shape {out.shape}, got {g.shape}")
    return g if g.dtype == out.dtype else g.astype(out.dtype)


def fresh(g: Any, like: Tensor) -> Array:
    """A finished gradient, as an array of the caller's own; or as a tensor if it has a graph."""
    owned = type(g) is Sum
    if owned and not g.pieces and type(g.dense) is ndarray:
        return g.dense
    g = g.total(like) if owned else g
    if type(g) is Tensor:
        return g if g.origin < CONSTANT else np.array(g)
    return np.asarray(g) if owned else copy(g)
