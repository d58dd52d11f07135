"""Derivatives of functions with many outputs: along one direction (`jvp`), or all of them (`jacobian`, `hessian`)."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arraylike import Array, as_array
from minigrad.engine.batching import vmap
from minigrad.engine.compound import Hub
from minigrad.engine.derivatives import Argnums, NestFunction, grad, vjp, vjp_at
from minigrad.engine.node import Node
from minigrad.ops.define import as_float
from minigrad.ops.primitive import UserOp
from minigrad.tree import Nest, leaves, refill, tree_map

BATCH_ELEMENTS = 1 << 23  # the most elements of gradient that one batched backward pass may make, over all its nodes


def jvp(f: NestFunction, args: Sequence[Nest], tangents: Sequence[Nest]) -> tuple[Nest, Nest]:
    """`(output, tangent)`: how the output moves when each argument moves along its tangent, of the same shape.

    The name is short for Jacobian-vector product.

    >>> mg.jvp(np.square, (np.array([1.0, 2.0]),), (np.array([1.0, 0.0]),))
    (array([1., 4.]), array([2., 0.]))
    """
    if not isinstance(args, (tuple, list)):
        raise TypeError("jvp takes tuples of arguments and tangents: jvp(f, (x,), (v,))")
    out, pullback = vjp(f, *args)
    zeros = tree_map(lambda y: np.zeros(np.shape(y), as_float(y).dtype), out)
    return out, vjp(pullback, zeros)[1](tangents)[0]  # the pullback is linear, so its own pullback is its transpose


def jacobian(f: NestFunction, argnums: Argnums = 0) -> NestFunction:
    """A function that gives the Jacobian of f, of shape `(*output.shape, *argument.shape)`.

    The argument is the one at the position `argnums`, or a tuple of those. If the output or the argument is a nest, the
    result is a nest like the output, whose leaves are nests like the argument. Each row is the gradient of one element
    of the output, and `vmap` finds many rows in one backward pass.

    >>> mg.jacobian(np.square)(np.array([1.0, 2.0]))
    array([[2., 0.],
           [0., 4.]])
    """

    def jacobian_of(*args: Nest, **options: Nest) -> Nest:
        with mode.watched_by(graph := _GraphSize()):
            out, pullback = vjp_at(f, argnums, args, options)
        outputs = leaves(out)
        graph.elements += sum(np.size(x) for k in leaves(argnums) for x in leaves(args[k]))

        def block(position: int) -> Nest:
            def row(unit: Array) -> Nest:
                return pullback(refill(out, [unit if k == position else None for k in range(len(outputs))]))[0]

            return _all_rows(row, as_float(outputs[position]), graph.rows_at_once())

        return refill(out, [*map(block, range(len(outputs)))])

    return jacobian_of


def hessian(f: NestFunction, argnums: Argnums = 0) -> NestFunction:
    """A function that gives the second derivatives of the scalar f, of shape `(*argument.shape, *argument.shape)`.

    `argnums` is as in `grad`. For a dict of weights, `result["a"]["b"]` has the derivatives by a and then by b.

    >>> mg.hessian(lambda x: x[0] * x[1])(np.ones(2))
    array([[0., 1.],
           [1., 0.]])
    """
    return jacobian(grad(f, argnums), argnums)


class _GraphSize(mode.Watcher):
    """Counts the elements of a graph's nodes. A backward pass makes as many for each row."""

    def __init__(self) -> None:
        self.elements, self.has_users_rules = 1, False

    def recorded(self, node: Node) -> None:
        self.elements += sum(map(np.size, node.linearized.saved)) if isinstance(node, Hub) else prod(node.shape)
        self.has_users_rules |= isinstance(node.op, UserOp)  # which may be written for plain arrays alone

    def rows_at_once(self) -> int:
        return 1 if self.has_users_rules else max(BATCH_ELEMENTS // self.elements, 1)


def _all_rows(row: Callable[[Array], Nest], y: Array, at_once: int) -> Nest:
    """`row(unit)` for each array of y's shape that has a single 1, arranged in y's shape."""
    batches = []
    for start in range(0, y.size or 1, at_once):
        count = max(min(at_once, y.size - start), 1)  # an empty y still needs one row, to tell its shape
        units = np.eye(count, y.size, start, y.dtype).reshape(count, *y.shape)
        batches.append(vmap(row)(units) if count > 1 else tree_map(lambda g: as_array(g)[None], row(units[0])))

    def joined(*parts: Array) -> Array:
        rows = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return rows[: y.size].reshape(y.shape + rows.shape[1:])

    return tree_map(joined, *batches)
