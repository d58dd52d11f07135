"""The graph as Graphviz text, which a notebook shows as a picture."""

import json

import numpy as np

from minigrad.engine import mode, sums
from minigrad.engine.backward import backward
from minigrad.engine.compound import Hub, HubOutput
from minigrad.engine.node import Node, Shares
from minigrad.engine.sums import Gradient
from minigrad.engine.tensor import Tensor, value_of
from minigrad.inspection.drawing import Vertex, svg


class Dot(str):
    """The text that `to_dot` gives."""

    vertices: list[Vertex]

    def _repr_svg_(self) -> str:
        return svg(self.vertices)


def to_dot(tensor: Tensor) -> str:
    """The graph behind `tensor` in Graphviz's DOT language, with each op's name, shape and gradient norm.

    The gradients are those of the sum of `tensor`. They are computed here, and no `grad` is changed. Constants are no
    part of a graph, so they are not drawn. A notebook shows the result as a picture.

    >>> text = mg.to_dot(np.tanh(mg.tensor([1.0, 2.0], requires_grad=True)))
    >>> text.splitlines()[0]
    'digraph minigrad {'
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(f"to_dot needs a tensor, got {type(tensor).__name__}")
    if (tensor := tensor.frozen()).node is None:
        vertices = [Vertex(["constant", str(tensor.shape)], True, [])]
    else:
        vertices = _vertices(tensor.node, _Norms(tensor.node).norms)
    lines = [line for i, vertex in enumerate(vertices) for line in _lines(i, vertex)]
    dot = Dot("\n".join(["digraph minigrad {", "  rankdir=LR;", *lines, "}", ""]))
    dot.vertices = vertices
    return dot


class _Norms(mode.Watcher):
    """The norm of each node's gradient, in a backward pass from `root`."""

    def __init__(self, root: Node) -> None:
        self.norms: dict[Node, float] = {}
        with mode.using(mode.current()._replace(watchers=(self,))):
            reached = backward([(root, np.ones(root.shape, root.dtype))])
        for leaf, received in reached.items():
            self.note(leaf, leaf.total(received))

    def backward(self, pull_back: mode.PullBack, node: Node, gradient: Gradient) -> Shares:
        if type(node) is not Hub:
            self.note(node, gradient)
        return pull_back(node, gradient)

    def note(self, node: Node, gradient: Gradient) -> None:
        elements = np.ravel(value_of(sums.unmasked(gradient)))
        self.norms[node] = float(np.hypot.reduce(elements, dtype=float, initial=0))  # squares could overflow


def _vertices(root: Node, norms: dict[Node, float]) -> list[Vertex]:
    found, stack = {root}, [root]
    while stack:
        new = set(_parents(stack.pop())) - found
        found |= new
        stack += new
    numbers = {node: i for i, node in enumerate(sorted(found, key=lambda node: -node.birth))}

    def vertex(node: Node) -> Vertex:
        label = ["output" if type(node) is HubOutput else node.op.name if node.op else "weight"]
        label += [] if type(node) is Hub else [str(node.shape)]
        label += [f"|grad| = {norms[node]:.4g}"] if node in norms else []
        return Vertex(label, not node.op, [numbers[parent] for parent in _parents(node)])

    return [vertex(node) for node in numbers]


def _parents(node: Node) -> list[Node]:
    if isinstance(node, Hub):
        return [parent for parent in node.parents if parent is not None]
    return [node.hub] if isinstance(node, HubOutput) else [parent for parent, _, _ in node.edges]


def _lines(i: int, vertex: Vertex) -> list[str]:
    text = json.dumps("\n".join(vertex.label), ensure_ascii=False)  # DOT quotes as JSON does
    shape = "ellipse" if vertex.is_round else "box"
    return [f"  n{i} [label={text}, shape={shape}];", *[f"  n{parent} -> n{i};" for parent in vertex.parents]]
