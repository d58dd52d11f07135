"""Nested lists, tuples and dicts of arrays."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import chain
from types import NoneType
from typing import Any, NoReturn, TypeAlias

Nest: TypeAlias = Any  # an array, or a list, tuple or dict of nests
NESTS = (tuple, list, dict)
_is_leaf: Any = cache(lambda kind: kind is not NoneType and not issubclass(kind, NESTS))


def _is_flat(tree: Any) -> bool:
    """Whether this is a plain tuple or list of leaves. Most trees are, and they take short cuts."""
    return (type(tree) is tuple or type(tree) is list) and all(map(_is_leaf, map(type, tree)))


def leaves(tree: Any) -> list[Any]:
    """Everything in `tree` that is not a list, tuple, dict or None, in order."""
    if _is_leaf(type(tree)):
        return [tree]
    if _is_flat(tree):
        return list(tree)
    return [leaf for part in (tree.values() if isinstance(tree, dict) else tree or ()) for leaf in leaves(part)]


def tree_map(f: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`tree` with f applied to each leaf, and to the matching parts of `others`."""
    if others:
        return refill(tree, map(f, leaves(tree), *[[part for _, part in pairs(tree, other)] for other in others]))
    if _is_leaf(type(tree)):
        return f(tree)
    if _is_flat(tree):
        return type(tree)(map(f, tree))
    if isinstance(tree, dict):
        return {key: tree_map(f, part) for key, part in tree.items()}
    if tree is None:
        return None
    parts = [tree_map(f, part) for part in tree]
    return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)


def _run_out() -> NoReturn:
    raise ValueError("there are fewer values than leaves to refill")


def refill(tree: Any, values: Iterable[Any]) -> Any:
    """`tree` with its leaves replaced by the next of `values`, in order."""
    if _is_leaf(type(tree)):
        for value in values:
            return value
    return tree_map(partial(next, chain(values, iter(_run_out, None))), tree)  # or `next` would give the old leaf


def pairs(tree: Any, other: Any) -> list[tuple[Any, Any]]:
    """Each leaf of `tree`, with the matching part of `other`."""
    if not isinstance(tree, NESTS):
        return [] if tree is None else [(tree, other)]
    if not isinstance(other, NESTS) or len(other) != len(tree):
        raise ValueError(f"expected a {type(tree).__name__} of {len(tree)} parts, got {other!r:.60}")
    if type(other) is type(tree) and _is_flat(tree):
        return list(zip(tree, other))
    keys = tree if isinstance(tree, dict) else range(len(tree))
    return [pair for key in keys for pair in pairs(tree[key], other[key])]
