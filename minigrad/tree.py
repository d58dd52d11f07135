"""Nests: lists, tuples and dicts of arrays, or of further nests. The arrays are the leaves, and None has none."""

from collections.abc import Callable, Iterable
from functools import cache
from types import NoneType
from typing import Any, TypeAlias

Nest: TypeAlias = Any  # a leaf, or a list, tuple or dict of nests
NESTS = (tuple, list, dict)


@cache
def _is_leaf(kind: type) -> bool:
    return kind is not NoneType and not issubclass(kind, NESTS)


def _is_flat(tree: Nest) -> bool:
    """Whether this is a plain tuple or list of leaves. Most nests are, and they take short cuts."""
    return (type(tree) is tuple or type(tree) is list) and all(map(_is_leaf, map(type, tree)))


def leaves(tree: Nest) -> list[Nest]:
    """Everything in `tree` that is not a list, tuple, dict or None, in order."""
    if not isinstance(tree, NESTS):
        return [] if tree is None else [tree]
    if _is_flat(tree):
        return list(tree)
    return [leaf for part in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(part)]


def tree_map(f: Callable[..., Nest], tree: Nest, *others: Nest) -> Nest:
    """A nest of lists, tuples and dicts like `tree`, with f applied to each leaf and to the matching ones of `others`.

    Dicts are matched by key, in whatever order they are.

    >>> mg.tree_map(lambda w, g: w - 0.5 * g, {"a": 1.0, "b": [2.0]}, {"b": [1.0], "a": 4.0})
    {'a': -1.0, 'b': [1.5]}
    """
    if others:
        return refill(tree, map(f, leaves(tree), *[[part for _, part in pairs(tree, other)] for other in others]))
    if not isinstance(tree, NESTS):
        return None if tree is None else f(tree)
    if isinstance(tree, dict):
        return {key: tree_map(f, part) for key, part in tree.items()}
    parts = map(f, tree) if _is_flat(tree) else [tree_map(f, part) for part in tree]
    return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)  # the first is for a named tuple


def refill(tree: Nest, values: Iterable[Nest]) -> Nest:
    """`tree` with its leaves replaced by the next of `values`, in order."""
    remaining = iter(values)

    def next_value(_: Nest) -> Nest:
        for value in remaining:
            return value
        raise ValueError("there are fewer values than leaves to refill")

    return tree_map(next_value, tree)


def pairs(tree: Nest, other: Nest) -> list[tuple[Nest, Nest]]:
    """Each leaf of `tree`, with the matching part of `other`."""
    if not isinstance(tree, NESTS):
        return [] if tree is None else [(tree, other)]
    if isinstance(tree, dict):
        if not isinstance(other, dict) or other.keys() != tree.keys():
            got = f"the keys {list(other)}" if isinstance(other, dict) else f"{other!r:.60}"
            raise ValueError(f"expected a dict with the keys {list(tree)}, got {got}")
        return [pair for key in tree for pair in pairs(tree[key], other[key])]
    if not isinstance(other, tuple | list) or len(other) != len(tree):
        raise ValueError(f"expected a {type(tree).__name__} of {len(tree)} parts, got {other!r:.60}")
    if _is_flat(tree):
        return list(zip(tree, other))
    return [pair for part, others_part in zip(tree, other) for pair in pairs(part, others_part)]
