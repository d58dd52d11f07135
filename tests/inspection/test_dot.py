import json
import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

import minigrad as mg


def parsed(tensor):
    """Each node's label as a tuple of lines, and the edges as pairs of labels."""
    dot = mg.to_dot(tensor)
    assert dot.startswith("digraph") and dot.endswith("}\n")
    labels = re.findall(r'(n\d+) \[label=("(?:[^"\\\n]|\\.)*"), shape=\w+\];', dot)
    nodes = {name: tuple(json.loads(label).split("\n")) for name, label in labels}
    return list(nodes.values()), [(nodes[a], nodes[b]) for a, b in re.findall(r"(n\d+) -> (n\d+)", dot)]


def drawn(tensor, tag):
    return ElementTree.fromstring(mg.to_dot(tensor)._repr_svg_()).findall(f"{{*}}{tag}")


def test_the_picture_has_every_node_apart_and_an_arrow_for_every_edge():
    h, Wh, b = (mg.tensor(np.ones(shape), requires_grad=True) for shape in [(1, 2), (2, 2), 2])
    for _ in range(3):
        h = np.tanh(h @ Wh + b) + mg.checkpoint(np.sin)(h)
    nodes, edges = parsed(h)
    assert [text.text for text in drawn(h, "text")] == [line for node in nodes for line in node]
    assert sum("l6 4" in path.get("d") for path in drawn(h, "path")) == len(edges)
    boxes = [[float(box.get(name)) for name in ("x", "y", "width", "height")] for box in drawn(h, "rect")[1:]]
    assert len(boxes) == len(nodes)
    assert all(abs(a[0] - b[0]) > a[2] or abs(a[1] - b[1]) > a[3] for a, b in combinations(boxes, 2))


def test_nodes_show_op_shape_and_gradient_norm():
    x = mg.tensor([3.0, 4.0], requires_grad=True)
    nodes, edges = parsed((x * x)[0])
    weight, product = ("weight", "(2,)", "|grad| = 6"), ("multiply", "(2,)", "|grad| = 1")
    first = ("getitem", "()", "|grad| = 1")
    assert nodes == [first, product, weight]
    assert edges == [(product, first), (weight, product), (weight, product)]
    assert x.grad is None


def test_a_constant_is_no_part_of_the_graph_and_a_vector_is_summed():
    nodes, _ = parsed(mg.tensor([1.0, 1.0], requires_grad=True) * mg.tensor([3.0, 4.0]))
    assert [node[0] for node in nodes] == ["multiply", "weight"] and nodes[1] == ("weight", "(2,)", "|grad| = 5")
    assert parsed(mg.tensor([1, 2])) == ([("constant", "(2,)")], [])


@pytest.mark.parametrize(("dtype", "slope"), [(np.float32, 1e-30), (np.float64, 1e-200), (np.float64, 1e200)])
def test_vanished_and_exploded_gradients_keep_their_norm(dtype, slope):
    nodes, _ = parsed(mg.tensor(np.ones(4, dtype), requires_grad=True) * slope)
    assert ("weight", "(4,)", f"|grad| = {2 * slope:.4g}") in nodes


def test_a_fused_op_is_one_node():
    x = mg.tensor([3.0, 4.0], requires_grad=True)
    nodes, _ = parsed(mg.checkpoint(lambda x: x * x)(x))
    assert ("weight", "(2,)", "|grad| = 10") in nodes and "multiply" not in [node[0] for node in nodes]


def test_an_ops_name_stays_text():
    def forward(x):
        return x

    forward.__name__ = '한 "a" \\N]; </text>&'
    y = mg.primitive(forward, lambda g, out, x: g)(mg.tensor(1.0, requires_grad=True))
    assert parsed(y)[0][0][0] == drawn(y, "text")[0].text == forward.__name__


def test_a_long_chain_needs_no_recursion():
    y = mg.tensor(1.0, requires_grad=True)
    for _ in range(3000):
        y = -y
    assert mg.to_dot(y).count("->") == 3000
    assert drawn(y, "text")[0].text == "3,001 nodes are too many to draw here."


def test_an_array_is_refused():
    with pytest.raises(TypeError, match="needs a tensor, got ndarray"):
        mg.to_dot(np.ones(2))
