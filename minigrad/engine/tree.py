"""Nested lists, tuples and dicts of arrays."""

from collections.abc import Callable, Iterable
from typing import Any


def tree_map(f: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`tree` with f applied to each leaf, and to the matching parts of `others`. None stays None."""
    if not isinstance(tree, (tuple, list, dict)):
        return None if tree is None else f(tree, *others)
    for other in others:
        if not isinstance(other, (tuple, list, dict)) or len(other) != len(tree):
            raise ValueError(f"expected a {type(tree).__name__} of {len(tree)} parts, got {other!r:.60}")
    if isinstance(tree, dict):
        return {key: tree_map(f, tree[key], *[other[key] for other in others]) for key in tree}
    parts = [tree_map(f, *part) for part in zip(tree, *others)]
    return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)


def leaves(tree: Any) -> list[Any]:
    if not isinstance(tree, (tuple, list, dict)):
        return [] if tree is None else [tree]
    return [leaf for part in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(part)]


def pairs(tree: Any, other: Any) -> list[tuple[Any, Any]]:
    """Each leaf of `tree`, with the matching part of `other`."""
    found: list[tuple[Any, Any]] = []
    tree_map(lambda *pair: found.append(pair), tree, other)
    return found


def refill(tree: Any, values: Iterable[Any]) -> Any:
    """`tree` with its leaves replaced by `values`, in order."""
    source = iter(values)
    return tree_map(lambda _: next(source), tree)
