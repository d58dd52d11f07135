import operator
from collections import namedtuple

import pytest

from minigrad.tree import refill, tree_map


def test_refill_takes_just_the_values_that_it_needs_and_refuses_too_few():
    values = iter([1, 2, 3])
    assert refill((0, [0, None]), values) == (1, [2, None])
    with pytest.raises(ValueError, match="fewer values"):
        refill((0, 0), values)


def test_tree_map_matches_dicts_by_key_and_keeps_the_containers():
    Pair = namedtuple("Pair", "a b")
    total = tree_map(operator.add, {"p": Pair(1, [2]), "q": None}, {"q": None, "p": (10, [20])})
    assert total == {"p": (11, [22]), "q": None} and type(total["p"]) is Pair


@pytest.mark.parametrize(
    ("tree", "other", "text"),
    [({"a": 1}, {"b": 1}, r"keys \['a'\], got the keys \['b'\]"), ([1], {0: 1}, "list of 1"), ((1, 2), [1], "2 parts")],
)
def test_tree_map_names_a_mismatch(tree, other, text):
    with pytest.raises(ValueError, match=text):
        tree_map(operator.add, tree, other)
