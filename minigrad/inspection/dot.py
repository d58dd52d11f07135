"""The graph as Graphviz text."""

import json

import numpy as np

from minigrad.engine.backward import backpropagate, fresh
from minigrad.engine.tensor import Tensor


def to_dot(tensor: Tensor) -> str:
    """The graph behind `tensor` in Graphviz's DOT language, with each op's name, shape and gradient norm.

    The gradients are those of the sum of `tensor`. They are computed here, and no `grad` is changed.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(f"to_dot needs a tensor, got {type(tensor).__name__}")
    norms: dict[int, float] = {}

    def visit(t: Tensor, g: np.ndarray) -> None:
        if t.shape is not None:
            norms[t.order] = float(np.hypot.reduce(np.ravel(g), dtype=float, initial=0))  # squares could overflow

    for weight, g, _ in backpropagate([(tensor, np.ones_like(tensor), None)], visit=visit).values():
        visit(weight, fresh(g, weight))

    lines, names, stack = [], {id(tensor): "n0"}, [tensor]
    while stack:
        t = stack.pop()
        label = [t.op.name if t.op else "weight" if t.requires_grad else "constant"]
        label += [] if t.shape is None else [str(t.shape)]
        label += [f"|grad| = {norms[t.order]:.4g}"] if t.requires_grad and t.order in norms else []
        text = json.dumps("\n".join(label), ensure_ascii=False)  # DOT quotes as JSON does
        lines.append(f"  {names[id(t)]} [label={text}, shape={'box' if t.op else 'ellipse'}];")
        for x in t.inputs:
            if type(x) is Tensor:
                if id(x) not in names:
                    names[id(x)] = f"n{len(names)}"
                    stack.append(x)
                lines.append(f"  {names[id(x)]} -> {names[id(t)]};")
    return "\n".join(["digraph minigrad {", "  rankdir=LR;", *lines, "}", ""])
