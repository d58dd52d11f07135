"""The backward pass: visit each tensor once, newest first, and hand its gradient on to its inputs."""

from collections.abc import Iterable
from heapq import heappop, heappush
from typing import Any, NamedTuple

import numpy as np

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


def backpropagate(
    seeds: Iterable[Flow], first: int = 0, last: int = -1, outer: int = 0, visit: Any = None
) -> dict[int, Flow]:
    """What reaches the weights, and the tensors created from time `first` to `last`, by `order`.

    Values that depend on tensors older than `outer` enter the rules as tensors, so that the result can be
    differentiated again. `visit(tensor, gradient)` sees everything in between.
    """
    heap: list[tuple[int, Tensor]] = []
    grads: dict[int, Any] = {}
    keeps: dict[int, Any] = {}
    results: dict[int, Flow] = {}
    watchers = MODE.get().watchers

    def send(t: Tensor, g: Any, keep: Any) -> None:
        order = t.order
        if order not in grads:
            grads[order] = g
            heappush(heap, (-order, t))
            if keep is not None:
                keeps[order] = keep
        else:
            grads[order] = add(grads[order], g)
            earlier = keeps.pop(order, None)
            if earlier is not None and keep is not None:  # an element is discarded only if every use discards it
                keeps[order] = add(earlier, keep)

    with np.errstate(all="ignore"):  # rules also run on discarded elements
        for flow in seeds:
            send(*flow)
        while heap:
            t = heappop(heap)[1]
            op, order = t.op, t.order
            g, keep = grads.pop(order), keeps.pop(order, None) if keeps else None
            if op is None or order <= last:
                results[order] = t, g, keep
                continue
            if type(g) is Sum:
                g = g.total(t) if t._value.shape is not None else g.pieces
            if visit:
                visit(t, g)
            if type(keep) is Sum:
                keep = keep.total(t)
            elif op.kind == "where" and keep is None:
                keep = np.broadcast_to(t.dtype.type(1), t.shape)
            for watch in watchers:
                op = watch(op, False, keep)
            out, args = (t._value, t._args) if t.origin >= outer else (t, _as_tensors(t, outer))
            rules = op.rules
            joint = op.joint and op.joint(g, out, *args)
            joint_keep = op.joint(keep, out, *args) if joint and keep is not None and op.kind == "linear" else None
            for i, x in enumerate(t.inputs):
                if type(x) is not Tensor or x.order < first:
                    continue
                if joint:
                    d, kept = joint[i] if type(joint[i]) is Masked else (joint[i], joint_keep and joint_keep[i])
                elif keep is None:
                    d, kept = rules[i](g, out, *args), None
                else:
                    d, kept = masked(op, i, g, keep, out, args)
                if d is None:
                    continue
                value = x._value
                if type(d) is not Sum and (d.shape != value.shape or d.dtype is not value.dtype):
                    d = fit(d, value, op)
                send(x, d, kept if kept is None or type(kept) is Sum else fit(kept, value, op))
    return results


def masked(op: Op, i: int, g: Array, keep: Array, out: Array, args: Any) -> tuple[Any, Any]:
    """The gradient and mask for argument i. Discarded elements give exactly 0, even where their slope is infinite."""
    rule = op.rules[i]
    if op.kind == "output":  # the op that made this output applies the mask itself
        return rule(Masked(g, keep), out, *args), None
    d = rule(g, out, *args)
    if op.kind == "elementwise":
        clean = d is g or (type(d) is np.ndarray and np.isfinite(d).all())  # 0 times a finite slope is 0 already
        return d if clean else np.where(keep > 0, d, 0), keep
    if op.kind in ("linear", "where"):  # these only move elements about, so the mask moves as the gradient does
        return d, rule(keep, value_of(out), *map(value_of, args))
    return d, None


def fit(d: Array, value: Array, op: Op) -> Array:
    """Undo broadcasting and promotion: give `d` the shape and dtype of the value that it is the gradient of."""
    if d.shape != value.shape:
        shape = (1,) * (d.ndim - value.ndim) + value.shape
        if len(shape) != d.ndim or any(n not in (1, m) for n, m in zip(shape, d.shape)):
            raise ValueError(f"a rule of {op.name} gave shape {d.shape} for an argument of shape {value.shape}")
        d = d.sum(tuple([i for i, n in enumerate(shape) if n != d.shape[i]]), keepdims=True).reshape(value.shape)
    return d if d.dtype == value.dtype else d.astype(value.dtype)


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
    g = g.total(like) if owned else g
    if type(g) is Tensor:
        return g if g.origin < CONSTANT else np.array(g)
    return np.asarray(g) if owned else copy(g)
