"""Nests: lists, tuples, dicts and records of arrays, or of further nests. The arrays are the leaves, and None has none.

A *record* is a dataclass or a `SimpleNamespace`. Its *parts* are the fields that hold numbers, arrays or nests of them.
Whatever else an object holds, such as a name or a function, is an *attribute*, and a rebuilt nest shares it.
"""

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import Enum, auto
from functools import cached_property, lru_cache
from types import MemberDescriptorType, NoneType, SimpleNamespace
from typing import Any, TypeAlias

Nest: TypeAlias = Any  # a leaf, or a list, tuple, dict or record of nests
NESTS = (tuple, list, dict)  # the nests that can be indexed


class Nesting(Enum):
    LEAF = auto()
    NOTHING = auto()
    SEQUENCE = auto()
    DICT = auto()
    RECORD = auto()


LEAF, NOTHING, SEQUENCE, DICT, RECORD = Nesting


class _Forms(dict[type, Nesting]):
    """The form of each type that has been met. Looking it up is quicker than `isinstance`."""

    def __missing__(self, kind: type) -> Nesting:
        if issubclass(kind, NESTS):
            form = DICT if issubclass(kind, dict) else SEQUENCE
        elif issubclass(kind, SimpleNamespace) or dataclasses.is_dataclass(kind):
            form = LEAF if kind.__module__.startswith("minigrad.") else RECORD  # an op is no nest
        else:
            form = NOTHING if kind is NoneType else LEAF
        if len(self) > 1024:  # so that classes which are made again and again can be freed
            self.clear()
        self[kind] = form
        return form


FORMS = _Forms()


def is_nest(x: object) -> bool:
    return FORMS[type(x)] not in (LEAF, NOTHING)


def parts(nest: Nest) -> dict[Hashable, Nest]:
    """What lies one level inside a nest, by its position, its key or the name of its field."""
    form = FORMS[type(nest)]
    if form is not RECORD:
        return nest if form is DICT else dict(enumerate(nest or ()))
    held = _held_by(nest)
    names = held if isinstance(nest, SimpleNamespace) else nest.__dataclass_fields__
    return {name: held[name] for name in names if name in held and _has_numbers(held[name])}


def _has_numbers(x: Nest) -> bool:
    """Whether a field is a part. A list of names or of functions is not."""
    form = FORMS[type(x)]
    if form is LEAF:
        return isinstance(x, (int, float)) or hasattr(type(x), "dtype")
    return form is RECORD or not (found := leaves(x)) or any(map(_has_numbers, found))


def attributes(nest: Nest) -> dict[str, object]:
    """What a nest holds besides its parts."""
    held, own = _held_by(nest), parts(nest)
    is_record = FORMS[type(nest)] is RECORD
    return {name: x for name, x in held.items() if not (name in own and (is_record or own[name] is x))}


def _held_by(x: object) -> dict[str, Any]:
    """An object's attributes, less those that it computes again when they are missing."""
    kind: Any = type(x)
    slots, cached = _described_in(kind)
    held = {name: value for name, value in vars(x).items() if name not in cached} if kind.__dictoffset__ else {}
    return held | {name: getattr(x, name) for name in slots if hasattr(x, name)}


@lru_cache(256)
def _described_in(kind: type) -> tuple[list[str], set[str]]:
    """The names of a class's slots, and of its cached properties."""
    found = {name: x for base in kind.__mro__[::-1] for name, x in vars(base).items() if not name.startswith("__")}
    slots = [name for name, x in found.items() if isinstance(x, MemberDescriptorType)]
    return slots, {name for name, x in found.items() if isinstance(x, cached_property)}


def rebuilt(nest: Nest, new: Iterable[Nest]) -> Nest:
    """A nest of the same class and with the same attributes, but with new parts. None of its own code is called."""
    kind, old = type(nest), parts(nest)
    if kind in NESTS:
        return dict(zip(old, new)) if kind is dict else kind(new)
    items = dict(zip(old, new, strict=True))
    base: Any = next(
        base for base in (OrderedDict, defaultdict, *NESTS, SimpleNamespace, object) if isinstance(nest, base)
    )
    made = base.__new__(kind, items.values()) if base is tuple else base.__new__(kind)
    if base is list:
        list.extend(made, items.values())
    elif isinstance(nest, dict):
        for key, part in items.items():
            base.__setitem__(made, key, part)
    if kind.__dictoffset__ and vars(nest) is nest:  # a dict that is its own attributes
        object.__setattr__(made, "__dict__", made)
        return made
    # An attribute that is another name for a part follows that part.
    renewed = {id(old[key]): part for key, part in items.items() if not isinstance(old[key], int | float | str | None)}
    for name, x in _held_by(nest).items():
        object.__setattr__(made, name, items[name] if name in old and old[name] is x else renewed.get(id(x), x))
    return made


def leaves(tree: Nest) -> list[Nest]:
    """The leaves of a nest, in order."""
    form = FORMS[type(tree)]
    if form is LEAF:
        return [tree]
    found = []
    for part in tree if form is SEQUENCE else parts(tree).values():
        if FORMS[type(part)] is LEAF:
            found.append(part)
        elif part is not None:
            found += leaves(part)
    return found


def paths(tree: Nest, path: tuple[Hashable, ...] = ()) -> Iterator[tuple[Hashable, ...]]:
    """For each of `leaves(tree)`, the keys of `parts` that lead to it."""
    if FORMS[type(tree)] is LEAF:
        yield path
    else:
        for key, part in parts(tree).items():
            yield from paths(part, (*path, key))


def nests_in(tree: Nest) -> Iterator[Nest]:
    """The tree and all the nests inside it, the outer ones first."""
    if is_nest(tree):
        yield tree
        for part in parts(tree).values():
            yield from nests_in(part)


def tree_map(f: Callable[..., Nest], tree: Nest, *others: Nest) -> Nest:
    """A nest like `tree`, with f applied to each leaf and to the matching ones of `others`.

    A nest is a list, a tuple, a dict, a dataclass or a `SimpleNamespace`, and a leaf is anything else but None. Dicts
    are matched by key, in any order. A field that holds no numbers, such as a name or a function, stays as it is.

    >>> mg.tree_map(lambda w, g: w - 0.5 * g, {"a": 1.0, "b": [2.0]}, {"b": [1.0], "a": 4.0})
    {'a': -1.0, 'b': [1.5]}
    """
    if others:
        return refill(tree, map(f, leaves(tree), *[[part for _, part in pairs(tree, other)] for other in others]))
    kind = type(tree)
    if kind is tuple or kind is list:
        return kind([f(part) if FORMS[type(part)] is LEAF else tree_map(f, part) for part in tree])
    if kind is dict:
        return {key: tree_map(f, part) for key, part in tree.items()}
    if FORMS[kind] is LEAF:
        return f(tree)
    return None if tree is None else rebuilt(tree, [tree_map(f, part) for part in parts(tree).values()])


def has_fields(nest: Nest) -> bool:
    """Whether the parts have names, as those of a record or a named tuple do."""
    return FORMS[type(nest)] is RECORD or (isinstance(nest, tuple) and hasattr(type(nest), "_fields"))


def is_passed_through(field: Nest) -> bool:
    """Whether training leaves this leaf of a nest with fields as it is. It does unless the leaf holds floats."""
    return not isinstance(field, float) and getattr(getattr(field, "dtype", None), "kind", None) not in ("f", "c")


def map_weights(f: Callable[[Nest], Nest], tree: Nest, in_field: bool = False) -> Nest:
    """`tree_map` for training, which passes through the fields that hold no floats, such as a count of layers."""
    kind = type(tree)
    if kind is tuple or kind is list:
        return kind([f(x) if FORMS[type(x)] is LEAF and not in_field else map_weights(f, x, in_field) for x in tree])
    if FORMS[kind] is LEAF:
        return tree if in_field and is_passed_through(tree) else f(tree)
    if kind is dict:
        return {key: map_weights(f, part, in_field) for key, part in tree.items()}
    if tree is None:
        return None
    in_field = in_field or has_fields(tree)
    return rebuilt(tree, [map_weights(f, part, in_field) for part in parts(tree).values()])


def weights_in(tree: Nest) -> list[Nest]:
    """The leaves that `map_weights` visits."""
    found: list[Nest] = []
    map_weights(found.append, tree)
    return found


def refill(tree: Nest, values: Iterable[Nest], visit: Callable[..., Nest] = tree_map) -> Nest:
    """`tree` with the leaves that `visit` meets replaced by the next of `values`, in order."""
    remaining = iter(values)

    def next_value(_: Nest) -> Nest:
        for value in remaining:
            return value
        raise ValueError("there are fewer values than leaves to refill")

    return visit(next_value, tree)


def matched(nest: Nest, other: Nest) -> dict[Hashable, Nest]:
    """For each of `parts(nest)`, the matching part of `other`. A record's may also come from a dict."""
    form, own = FORMS[type(nest)], parts(nest)
    if form is SEQUENCE:
        if not isinstance(other, (tuple, list)) or len(other) != len(own):
            got = f"{len(other)}" if isinstance(other, (tuple, list)) else f"{other!r:.60}"
            raise ValueError(f"expected a {type(nest).__name__} of {len(own)} parts, got {got}")
        return dict(enumerate(other))
    theirs: Any = other if isinstance(other, dict) else _held_by(other) if FORMS[type(other)] is form else None
    if theirs is None or not (theirs.keys() == own.keys() if form is DICT else theirs.keys() >= own.keys()):
        noun = "keys" if form is DICT else "fields"
        got = f"{other!r:.60}" if theirs is None else f"the {noun} {list(theirs)}"
        raise ValueError(f"expected a {type(nest).__name__} with the {noun} {list(own)}, got {got}")
    return {key: theirs[key] for key in own}


def pairs(tree: Nest, other: Nest) -> list[tuple[Nest, Nest]]:
    """Each leaf of `tree`, with the matching part of `other`."""
    if FORMS[type(tree)] is LEAF:
        return [(tree, other)]
    if tree is None:
        return []
    return [pair for both in zip(parts(tree).values(), matched(tree, other).values()) for pair in pairs(*both)]


def step_to(nest: Nest, key: Hashable) -> str:
    """How Python reaches this part, as `[0]`, `['W']` or `.W`."""
    return f".{key}" if FORMS[type(nest)] is RECORD else f"[{key!r}]"
