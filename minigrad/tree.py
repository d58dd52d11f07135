"""Nested lists, tuples and dicts of arrays."""

from collections.abc import Callable, Iterable
from typing import Any

NESTS = (tuple, list, dict)


def leaves(tree: Any) -> list[Any]:
    """Everything in `tree` that is not a list, tuple, dict or None, in order."""
    if not isinstance(tree, NESTS):
        return [] if tree is None else [tree]
    found: list[Any] = []
    for part in tree.values() if isinstance(tree, dict) else tree:
        found += leaves(part) if part is None or isinstance(part, NESTS) else (part,)
    return found


def tree_map(f: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`tree` with f applied to each leaf, and to the matching parts of `others`."""
    if others:
        return refill(tree, map(f, leaves(tree), *[[part for _, part in pairs(tree, other)] for other in others]))
    if not isinstance(tree, NESTS):
        return None if tree is None else f(tree)
    if isinstance(tree, dict):
        return {key: tree_map(f, part) for key, part in tree.items()}
    parts = [tree_map(f, part) if part is None or isinstance(part, NESTS) else f(part) for part in tree]
    return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)


def refill(tree: Any, values: Iterable[Any]) -> Any:
    """`tree` with its leaves replaced by `values`, in order."""
    source = iter(values)
    return tree_map(lambda _: next(source), tree)


def pairs(tree: Any, other: Any) -> list[tuple[Any, Any]]:
    """Each leaf of `tree`, with the matching part of `other`."""
    if not isinstance(tree, NESTS):
        return [] if tree is None else [(tree, other)]
    if not isinstance(other, NESTS) or len(other) != len(tree):
        raise ValueError(f"expected a {type(tree).__name__} of {len(tree)} parts, got {other!r:.60}")
    keys = tree if isinstance(tree, dict) else range(len(tree))
    return [pair for key in keys for pair in pairs(tree[key], other[key])]
