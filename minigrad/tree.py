"""Nests: lists, tuples and dicts of arrays, or of further nests. The arrays are the leaves, and None has none."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from types import NoneType
from typing import Any, TypeAlias

Nest: TypeAlias = Any  # a leaf, or a list, tuple or dict of nests
NESTS = (tuple, list, dict)


class _LeafTypes(dict[type, bool]):
    """For each type that has been met, whether it is that of a leaf. Looking it up is quicker than `isinstance`."""

    def __missing__(self, kind: type) -> bool:
        self[kind] = kind is not NoneType and not issubclass(kind, NESTS)
        return self[kind]


_is_leaf = _LeafTypes()


def leaves(tree: Nest) -> list[Nest]:
    """Everything in `tree` that is not a list, tuple, dict or None, in order."""
    if _is_leaf[type(tree)]:
        return [tree]
    found = []
    for part in tree.values() if isinstance(tree, dict) else tree or ():
        if _is_leaf[type(part)]:
            found.append(part)
        else:
            found += leaves(part)
    return found


def tree_map(f: Callable[..., Nest], tree: Nest, *others: Nest) -> Nest:
    """A nest of lists, tuples and dicts like `tree`, with f applied to each leaf and to the matching ones of `others`.

    A leaf is anything that is not a list, a tuple, a dict or None. Dicts are matched by key, in any order.

    >>> mg.tree_map(lambda w, g: w - 0.5 * g, {"a": 1.0, "b": [2.0]}, {"b": [1.0], "a": 4.0})
    {'a': -1.0, 'b': [1.5]}
    """
    if others:
        return refill(tree, map(f, leaves(tree), *[[part for _, part in pairs(tree, other)] for other in others]))
    if _is_leaf[type(tree)]:
        return f(tree)
    if tree is None:
        return None
    if isinstance(tree, dict):
        items = {key: tree_map(f, part) for key, part in tree.items()}
        return items if type(tree) is dict else dict_maker(tree)(items)
    parts = [f(part) if _is_leaf[type(part)] else tree_map(f, part) for part in tree]
    is_named_tuple = type(tree) not in NESTS and hasattr(tree, "_fields")
    return type(tree)(*parts) if is_named_tuple else type(tree)(parts)


def dict_maker(like: dict[Hashable, Nest]) -> Callable[[dict[Hashable, Nest]], Nest]:
    """A function from a plain dict to one of the same class as `like`, if that class can be made from its items."""
    kind: Callable[..., Nest] = type(like)
    first = [like.default_factory] if isinstance(like, defaultdict) else []

    def make(items: dict[Hashable, Nest]) -> Nest:
        with suppress(TypeError, ValueError):
            if (made := kind(*first, items)).keys() == items.keys():
                return made
        return items

    return make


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
    return [pair for part, others_part in zip(tree, other) for pair in pairs(part, others_part)]
