"""Derivatives of functions: run the function on new tensors, and then run the backward pass from its results."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ParamSpec

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arguments import Arguments, lent, own_floats
from minigrad.engine.arraylike import Array, as_array
from minigrad.engine.backward import backward
from minigrad.engine.compound import Gradients, Linearized
from minigrad.engine.copies import snapshot
from minigrad.engine.memory import current
from minigrad.engine.node import Node
from minigrad.engine.sums import Gradient, Share
from minigrad.engine.tensor import Tape, Tensor, as_seed, box, callers_own, outside
from minigrad.tree import Nest, is_nest, leaves, map_weights, pairs, refill, tree_map

NestFunction = Callable[..., Nest]
P = ParamSpec("P")  # the parameters of a function, which its derivative shares
Argnums = int | Sequence[int]


class Recording:
    """One run of a function on a tape of its own. `enter` its arguments, call it, `finish`, and then `pull_back`."""

    def __init__(self) -> None:
        self.tape = Tape()

    def enter(self, value: Array) -> Tensor:
        """A leaf of the graph, around a value that will not change."""
        return box(value, self.tape, Node(value.shape, value.dtype))

    def finish(self) -> None:
        self.tape.is_finished, self.tape.copied = True, None

    def node_of(self, y: Array) -> Node | None:
        """The node of a result, or None if it does not depend on the arguments."""
        y = current(y)
        while type(y) is Tensor and y.level.depth > self.tape.depth:  # it was left over from a `vjp` further in
            y = y.value
        return y.node if type(y) is Tensor and y.level is self.tape else None

    def pull_back(self, outputs: Sequence[Node | None], gradients: Gradients) -> dict[Node, Share]:
        return backward([(node, g) for node, g in zip(outputs, gradients) if node is not None and g is not None])

    def gradients(self, inputs: Sequence[Array], outputs: Sequence[Array], seeds: Gradients) -> list[Gradient | None]:
        """The gradient of each input, with its mask if it has one, or None if nothing reached it."""
        reached = self.pull_back([self.node_of(y) for y in outputs], seeds)
        nodes = [self.node_of(x) for x in inputs]
        return [node.total(reached[node]) if node is not None and node in reached else None for node in nodes]


def linearized(f: Callable[..., Sequence[Array]], wanted: Sequence[bool], values: Sequence[Array]) -> Linearized:
    """f's outputs and the way back from them, for a compound op that is to be differentiated as the function f."""
    recording = Recording()
    inputs = [recording.enter(x) if want else x for x, want in zip(values, wanted)]
    results = f(*inputs)
    recording.finish()
    varies = [recording.node_of(y) is not None for y in results]

    def pull_back(gradients: Gradients) -> Gradients:
        return [*map(snapshot, recording.gradients(inputs, results, gradients))]  # a rule may have given back its g

    return Linearized([*map(outside, results)], varies, (), pull_back)


def vjp(f: NestFunction, *args: Nest, has_aux: bool = False) -> tuple[Nest, ...]:
    """`(output, pullback)` for `f(*args)`. The name is short for vector-Jacobian product.

    Each of `args` is a floating-point array of any shape, or a nest of them: lists, tuples, dicts and dataclasses. The
    output may be a nest too. `pullback(g)` takes the gradient of some number with respect to the output, in the
    output's form and shapes, and gives a tuple with its gradient with respect to each argument. None in g stands for
    zeros. With `has_aux`, f returns `(output, aux)`, and aux comes back third, with no gradient.

    >>> y, pullback = mg.vjp(np.exp, np.zeros(2))
    >>> pullback(np.array([1.0, 2.0]))
    (array([1., 2.]),)
    """
    recording = Recording()
    recording.tape.copied = arguments = Arguments(f)
    inputs = map_weights(lambda x: arguments.add(recording.enter(own_floats(x)), x), args)
    input_nodes, like = [x.node for x, _ in arguments.wrapped], map_weights(lambda _: 0.0, inputs)
    try:
        result = tree_map(current, mode.run_transformed(True, f, *inputs))  # reading a view may add to the graph
        result = arguments.shortened(result)  # under `jit`, with its Python loops as scans
    finally:
        recording.finish()
    if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
        raise TypeError(f"with has_aux, the function must return a pair (value, aux), got {type(result).__name__}")
    out, aux = result if has_aux else (result, None)
    output_nodes = [recording.node_of(y) for y in leaves(out)]
    layout = tree_map(lambda _: 0, out)  # the pullback holds nodes and no values, so that those can be freed

    def pullback(g: Nest) -> tuple[Nest, ...]:
        given = zip(output_nodes, pairs(layout, g))
        seeds = [None if node is None or part is None else as_seed(part, node) for node, (_, part) in given]
        reached = recording.pull_back(output_nodes, seeds)
        gradients = [callers_own(reached[x], x) if x in reached else np.zeros(x.shape, x.dtype) for x in input_nodes]
        return refill(like, gradients, map_weights)

    output = tree_map(_for_the_caller, out)
    return (output, pullback, tree_map(_for_the_caller, aux)) if has_aux else (output, pullback)


def _for_the_caller(y: Array) -> Array:
    """A copy of a result, without the tensor of the finished tape around it."""
    inner = outside(y)
    return snapshot(as_array(inner) if inner is not y else y)


def vjp_at(
    f: NestFunction, argnums: Argnums, args: Sequence[Nest], options: dict[str, Nest], has_aux: bool = False
) -> tuple[Nest, ...]:
    """`vjp` of f as a function of one argument: `args[argnums]`, or a tuple of those."""
    is_one = not isinstance(argnums, (tuple, list))
    positions = [i + len(args) if i < 0 else i for i in leaves(argnums)]
    if len({i for i in positions if 0 <= i < len(args)}) != len(positions):
        raise ValueError(f"argnums={argnums} must name distinct positions among the {len(args)} arguments given")
    others = lent(f, [None if position in positions else x for position, x in enumerate(args)])

    def of_chosen(others: Sequence[Nest], options: dict[str, Nest], chosen: Nest) -> Nest:
        every = list(others)
        for position, value in [(positions[0], chosen)] if is_one else pairs(argnums, chosen):
            every[position] = value
        return f(*every, **options)

    chosen = args[positions[0]] if is_one else tree_map(args.__getitem__, argnums)
    return vjp(partial(of_chosen, others, options), chosen, has_aux=has_aux)


def _check_is_scalar(value: Nest) -> None:
    if value is None or is_nest(value):
        got, advice = type(value).__name__, "To return more beside the scalar, use has_aux=True"
    elif getattr(value, "size", 1) != 1:
        got, advice = f"shape {np.shape(value)}", "Sum it, or use vjp or jacobian"
    else:
        return
    raise ValueError(f"grad needs a function that returns a scalar, got {got}. {advice}")


def value_and_grad(f: Callable[P, Nest], argnums: Argnums = 0, has_aux: bool = False) -> Callable[P, tuple[Nest, Nest]]:
    """A function that takes f's arguments and gives `(value, gradient)`, from one run of f.

    f and `argnums` are as for `grad`. With `has_aux`, f returns `(value, aux)`, and the function gives
    `((value, aux), gradient)`.

    >>> mg.value_and_grad(lambda x: np.sum(x * x))(np.array([1.0, 2.0]))
    (array(5.), array([2., 4.]))
    """

    def value_and_gradient(*args: P.args, **options: P.kwargs) -> tuple[Nest, Nest]:
        value, pullback, *aux = vjp_at(f, argnums, args, options, has_aux)
        _check_is_scalar(value)
        (gradient,) = pullback(np.array(1.0, ndmin=getattr(value, "ndim", 0)))
        return ((value, *aux) if has_aux else value), gradient

    return value_and_gradient


def grad(f: Callable[P, Nest], argnums: Argnums = 0, has_aux: bool = False) -> Callable[P, Nest]:
    """A function that takes f's arguments and gives the gradient of f, which must return one number.

    The gradient is with respect to the argument at position `argnums`, and has its form, shapes and dtypes. That
    argument is a float, a floating-point array, or a nest of them: lists, tuples, dicts and dataclasses. A tuple of
    positions gives a tuple of gradients. With `has_aux`, f returns `(value, aux)`, where aux is anything else that you
    want back, and the function gives `(gradient, aux)`.

    >>> mg.grad(lambda x: np.sum(x * x))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    both = value_and_grad(f, argnums, has_aux)

    def gradient_of(*args: P.args, **options: P.kwargs) -> Nest:
        result, gradient = both(*args, **options)
        return (gradient, result[1]) if has_aux else gradient

    return gradient_of
