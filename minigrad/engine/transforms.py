"""Functions from functions: `vjp`, and everything that is built on it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.buffers import copy
from minigrad.engine.arraylike import Array
from minigrad.engine.backward import IDENTITY, Flow, backpropagate, fresh, seed
from minigrad.engine.memory import snapshot
from minigrad.engine.mode import MODE, using
from minigrad.engine.tensor import CLOCK, Tensor, node, own
from minigrad.tree import leaves, pairs, refill, tree_map

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def record(f: Function, args: Any) -> tuple[Any, Any, int, Callable[[list[Flow]], dict[int, Flow]]]:
    """Run f on new tensors for `args`. Gives those, the output, `outer`, and the backward pass from seeds to them."""

    def enter(x: Any) -> Tensor:
        if type(x) is Tensor and x.requires_grad:
            return node(x._value, IDENTITY, [x], [x._value], min(x.origin, first))
        return node(copy(x) if type(x) is np.ndarray and x.dtype.kind == "f" else own(x, "f"), IDENTITY, (), (), first)

    first = next(CLOCK)
    inputs = tree_map(enter, args)
    last, outer = next(CLOCK), first if MODE.get().recording else 0
    out = f(*inputs) if outer else using(recording=True)(f)(*inputs)

    def backward(seeds: list[Flow]) -> dict[int, Flow]:
        return backpropagate([s for s in seeds if type(s[0]) is Tensor and s[0].order > first], first, last, outer)

    return inputs, out, outer, backward


def vjp(f: Function, *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`(output, pullback)`. `pullback(g)`, with g shaped like the output, gives one gradient per argument.

    With `has_aux`, f returns `(output, aux)`, and aux comes back third, undifferentiated. Results are arrays,
    unless they depend on a tensor from outside that needs a gradient.
    """
    inputs, result, outer, backward = record(f, args)
    out, aux = result if has_aux else (result, None)

    def leave(y: Any) -> Array:
        if type(y) is not Tensor:
            return snapshot(y)
        return y if y.origin < outer else copy(y._value)

    def pullback(g: Any) -> tuple[Any, ...]:
        found = backward([(y, seed(y, g), None) for y, g in pairs(out, g) if g is not None and type(y) is Tensor])
        return tree_map(lambda x: fresh(found[x.order][1], x) if x.order in found else np.zeros_like(x), inputs)

    output = tree_map(leave, out)
    return (output, pullback, tree_map(leave, aux)) if has_aux else (output, pullback)


def _vjp_at(f: Function, argnums: Argnums, args: Sequence[Any], options: dict[str, Any]) -> tuple[Any, ...]:
    """`vjp` of f as a function of one argument: args[argnums], or a tuple of them."""

    def partial(chosen: Any) -> Any:
        every = list(args)
        tree_map(every.__setitem__, argnums, chosen)
        return f(*every, **options)

    positions = [i + len(args) if i < 0 else i for i in leaves(argnums)]
    if len(set(positions) & set(range(len(args)))) != len(positions):
        raise ValueError(f"argnums={argnums} must name distinct positions among the {len(args)} arguments given")
    return vjp(partial, tree_map(args.__getitem__, argnums))


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function giving f's scalar value and its gradient, which mirrors `args[argnums]`."""

    def value_and_gradient(*args: Any, **options: Any) -> tuple[Array, Any]:
        value, pullback = _vjp_at(f, argnums, args, options)
        if value is None or isinstance(value, (tuple, list, dict)) or np.size(value) != 1:
            got = f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
            raise ValueError(f"grad needs a function that returns a scalar, got {got}. Sum it, or use vjp or jacobian")
        return value, pullback(np.ones(np.shape(value)))[0]

    return value_and_gradient


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function giving the gradient of the scalar f, which mirrors `args[argnums]`."""
    both = value_and_grad(f, argnums)
    return lambda *args, **options: both(*args, **options)[1]


def jvp(f: Function, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`(output, tangent)`: how the output moves when each argument moves along its tangent, of the same shape."""
    if not isinstance(args, (tuple, list)):
        raise TypeError("jvp takes tuples of arguments and tangents: jvp(f, (x,), (v,))")
    out, pullback = vjp(f, *args)
    zeros = tree_map(lambda y: np.zeros(np.shape(y), np.result_type(y, 0.0)), out)
    return out, vjp(pullback, zeros)[1](tangents)[0]  # the pullback is linear, so its own pullback is its transpose


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """A function giving the Jacobian, of shape `(*output.shape, *argument.shape)`."""

    def evaluate(*args: Any, **options: Any) -> Any:
        out, pullback = _vjp_at(f, argnums, args, options)

        def block(k: int, y: Array) -> Any:
            size, shape, others = np.size(y), np.shape(y), range(len(leaves(out)))
            units = (np.eye(1, size, i).reshape(shape) for i in range(size or 1))
            rows = [pullback(refill(out, [unit if j == k else None for j in others]))[0] for unit in units]
            return tree_map(lambda *row: np.stack(row)[:size].reshape(shape + row[0].shape), *rows)

        return refill(out, [block(k, y) for k, y in enumerate(leaves(out))])

    return evaluate


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """A function giving the second derivatives of the scalar f, of shape `(*argument.shape, *argument.shape)`."""
    return jacobian(grad(f, argnums), argnums)
