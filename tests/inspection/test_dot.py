import json
import re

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

    forward.__name__ = '한 "a" \\N];'
    nodes, _ = parsed(mg.primitive(forward, lambda g, out, x: g)(mg.tensor(1.0, requires_grad=True)))
    assert nodes[0][0] == forward.__name__


def test_a_long_chain_needs_no_recursion():
    y = mg.tensor(1.0, requires_grad=True)
    for _ in range(3000):
        y = -y
    assert mg.to_dot(y).count("->") == 3000


def test_an_array_is_refused():
    with pytest.raises(TypeError, match="needs a tensor, got ndarray"):
        mg.to_dot(np.ones(2))
