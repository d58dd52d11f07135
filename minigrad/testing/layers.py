"""A layer object (`params`, `grads`, `forward`, `backward`) as a pure function with a backward pass."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from minigrad.engine.transforms import Function
from minigrad.ops.define import is_float
from minigrad.testing.arguments import Arguments, names_of
from minigrad.testing.subject import Linearize, changed_input, copies
from minigrad.tree import leaves


def is_layer(f: Any) -> bool:
    return not isinstance(f, type) and hasattr(f, "forward") and hasattr(f, "backward")


def _views(layer: Any, params: Sequence[np.ndarray]) -> list[tuple[np.ndarray, int, np.ndarray]]:
    """The layer's views of its weights, such as a tied `W.T`: each, with its weight's number and its index there."""
    memo: dict[int, Any] = {}
    deepcopy(layer, memo)  # leaves everything that it met in memo[id(memo)]
    found = []
    for view in memo.get(id(memo), ()):
        if isinstance(view, np.ndarray) and view.base is not None and not any(view is p for p in params):
            for k, p in enumerate(params):
                if p.flags.c_contiguous and view.dtype == p.dtype and np.shares_memory(view, p):
                    steps: Any = np.indices(view.shape, sparse=True)
                    offset = view.ctypes.data - p.ctypes.data + sum(i * s for i, s in zip(steps, view.strides))
                    found.append((view, k, np.asarray(offset) // p.itemsize))
    return found


def as_function(layer: Any, inputs: Sequence[Any]) -> tuple[Function, Linearize, Arguments]:
    """The function's arguments are the layer's inputs, its `params`, and the state that it reports a gradient for.

    Every call works on a new copy of the layer, so carried state stays where it is, and the layer is left untouched.
    """
    params = list(getattr(layer, "params", ()))
    views, count = _views(layer, params), len(inputs)
    carried = [s for s in "hc" if getattr(layer, "stateful", False) and hasattr(layer, f"d{s}")]
    carried = [s for s in carried if is_float(getattr(layer, s, None))]

    names = [*names_of(layer.forward, count), "params", *carried]

    def run(args: Any) -> tuple[Any, Any]:
        memo = {id(p): w for p, w in zip(params, args[count])}  # a weight that is listed twice takes its last value
        memo |= {id(view): memo[id(params[k])].ravel()[index] for view, k, index in views}
        copy = deepcopy(layer, memo)
        for name, state in zip(carried, args[count + 1 :]):
            setattr(copy, name, state)
        return copy, copy.forward(*args[:count])

    def linearize(*originals: Any) -> tuple[Any, Function]:
        copy, out = run(args := copies(originals))
        after_forward = copies(args)  # forward may work in place, but backward may not

        def backward(g: Any) -> tuple[Any, ...]:
            returned = copy.backward(g)
            for name, now, before in zip(names, args, after_forward):
                if not all(np.array_equal(a, b) for a, b in zip(leaves(now), leaves(before))):
                    raise changed_input(name)
            given = iter(returned if isinstance(returned, (tuple, list)) else [returned])
            every = isinstance(returned, (tuple, list)) and len(returned) == count
            dxs = [next(given, None) if every or is_float(x) else None for x in args[:count]]
            dparams: list[Any] = [None] * len(params)
            for p, grad in zip(params, getattr(copy, "grads", ()), strict=True):
                last = max(k for k, other in enumerate(params) if other is p)
                dparams[last] = grad if dparams[last] is None else dparams[last] + grad
            return (*dxs, dparams, *[getattr(copy, f"d{name}") for name in carried])

        return out, backward

    args = [*inputs, params, *[getattr(layer, name) for name in carried]]
    return lambda *args: run(args)[1], linearize, Arguments(args, names, constant=_targets(layer, inputs))


def _targets(layer: Any, inputs: Sequence[Any]) -> range:
    """A loss layer's later inputs are targets, unless it returns gradients for them."""
    copy = deepcopy(layer)
    out = copy.forward(*deepcopy(inputs))
    is_loss = is_float(out) and np.ndim(out) == 0 and any(map(is_float, inputs[1:]))
    return range(1, len(inputs)) if is_loss and not isinstance(copy.backward(1.0), (tuple, list)) else range(0)
