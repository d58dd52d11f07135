"""A scan with a tiny body as one loop over time. Each element of each value is a node, so it can stay in a register."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from minigrad.compiler.graphs.graph import CONSTANT, Value
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.lowering.scope import Scope, Target
from minigrad.compiler.lowering.steps import COMBINE, Body, Loop, Repeat
from minigrad.compiler.lowering.views import Counter, View
from minigrad.compiler.passes.machine import letter_sizes
from minigrad.engine.arraylike import Shape
from minigrad.engine.op import Op

Nodes = np.ndarray  # of a value's shape: the position of the node for each element


def lower_tiny_scan(scope: Scope, scan: Scan, operands: list[View], stacks: list[Target], sums: list[Target]) -> None:
    """The views of the carries, which come first among the operands, hold their first values and get their last."""
    body, views = Body(), scan.operands(operands)
    inputs, outputs = scan.operands(scan.body.inputs), scan.results(scan.body.outputs)
    counter = Counter(scan.length)

    def elements(view: View, shape: Shape, by_step: bool = False) -> list[View]:
        stride = 0
        if by_step:
            view = view.at_round(counter, scan.reverse)
            view, stride = view._replace(moves=view.moves[:-1]), view.moves[-1][1]
        return [view.strided([stride], int(np.dot(index, view.strides))) for index in np.ndindex(shape)]

    def loaded(x: Value, view: View, by_step: bool = False) -> Nodes:
        return np.array([*map(body.load, elements(view, x.shape, by_step))], int).reshape(x.shape)

    nodes = {
        x: _each(partial(body.apply, "carry", x.dtype), loaded(x, view))
        for x, view in zip(inputs.carries, views.carries)
    }
    nodes |= {x: loaded(x, view, by_step=True) for x, view in zip(inputs.sequences, views.sequences)}
    nodes |= {x: loaded(x, view) for x, view in zip(inputs.others, views.others)}
    for value in scan.body.values:
        nodes[value] = np.asarray(_computed(body, value, [nodes[arg] for arg in value.args]))

    for x, y, view in zip(inputs.carries, outputs.carries, views.carries):
        for carry, node, element in zip(nodes[x].flat, nodes[y].flat, elements(view, y.shape)):
            body.apply("next", y.dtype, int(carry), int(node))
            body.store(element, int(node), "last")
    for ys, targets, by_step in (outputs.sequences, stacks, True), (outputs.others, sums, False):
        for y, target in zip(ys, targets):
            for node, element in zip(nodes[y].flat, elements(target.view, y.shape, by_step)):
                scope.store(body, Target(element, target.adds), int(node))
    lines = [value.line for value in scan.body.values if value.line[1]] or [scope.line]
    loop = Loop((scan.length,), body.nodes, lines[-1], is_sequential=True)
    scope.add(Repeat(Counter(1), range(1), [loop], scan.is_backward))


def _each(make: Callable[..., int], *args: Nodes) -> Nodes:
    broadcast = np.broadcast(*args)
    return np.array([make(*map(int, elements)) for elements in broadcast], int).reshape(broadcast.shape)


def _computed(body: Body, value: Value, args: list[Nodes]) -> Nodes:
    name, options, dtype = value.op.name, value.options, value.dtype
    assert isinstance(value.op, Op)
    if value.op is CONSTANT:
        return np.array([body.number(x, dtype) for x in options["array"].array.flat], int).reshape(value.shape)
    if value.op.dtypes:
        return _each(lambda *elements: body.elementwise(value, elements), *args)
    if name in COMBINE:
        terms = _each(lambda x: body.cast(x, dtype), args[0])
        return _reduced(body, COMBINE[name], dtype, terms, options["axes"]).reshape(value.shape)
    if name == "matmul":
        letters = options["result"] + "".join(c for c in letter_sizes(value) if c not in options["result"])
        x, y = (_spread(arg, options[role], letters) for arg, role in zip(args, ("left", "right")))
        terms = _each(partial(body.apply, "product", dtype), x, y)
        return _reduced(body, "sum", dtype, terms, range(len(value.shape), len(letters)))
    if name == "cumsum":
        terms = np.moveaxis(_each(lambda x: body.cast(x, dtype), args[0]), options["axis"], 0)
        for k in range(1, len(terms)):
            terms[k] = _each(partial(body.apply, "add", dtype), terms[k - 1], terms[k])
        return np.moveaxis(terms, 0, options["axis"])
    ids = tuple(x.options["array"].array for x in value.args[1:]) if name in ("gather", "scatter") else ()
    if name in ("place", "scatter"):
        return _placed(body, value, args[:1] if ids else args, [ids] if ids else options["indices"])
    return args[0][ids] if ids else value.op.forward(*args, **options)  # it only moves elements about


def _spread(nodes: Nodes, letters: str, over: str) -> Nodes:
    ordered = nodes.transpose([letters.index(c) for c in over if c in letters])
    return np.expand_dims(ordered, [i for i, c in enumerate(over) if c not in letters])


def _reduced(body: Body, name: str, dtype: np.dtype, terms: Nodes, axes: Sequence[int]) -> Nodes:
    """Combined in pairs, so that no long chain of operations has to wait, each for the last."""
    terms = np.moveaxis(terms, axes, range(len(axes)))
    rest = terms.shape[len(axes) :]
    level = [terms[index] for index in np.ndindex(terms.shape[: len(axes)])] or [np.full(rest, body.number(0, dtype))]
    while len(level) > 1:
        pairs = [_each(partial(body.apply, name, dtype), a, b) for a, b in zip(level[::2], level[1::2])]
        level = pairs + level[2 * len(pairs) :]
    return np.asarray(level[0])


def _placed(body: Body, value: Value, pieces: Sequence[Nodes], indices: Sequence[tuple[object, ...]]) -> Nodes:
    zero, places = body.number(0, value.dtype), np.arange(value.size).reshape(value.shape)
    whole = [zero] * value.size
    for piece, index in zip(pieces, indices):
        for place, node in zip(np.ravel(places[index]), map(int, piece.flat)):  # type: ignore[index]
            whole[place] = node if whole[place] == zero else body.apply("add", value.dtype, whole[place], node)
    return np.array(whole, int).reshape(value.shape)
