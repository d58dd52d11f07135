"""A nest of weights, as optimizers and clipping see it: their keys, which of them are tied, and how to write them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import combinations

import numpy as np
from numpy.lib.array_utils import byte_bounds

from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.levels import Box
from minigrad.engine.tensor import Tensor, Weight, value_of
from minigrad.tree import Nest, has_fields, is_nest, is_passed_through, matched, parts, step_to

Keyed = dict[str, Array]  # the leaves of a nest, each under the subscripts that lead to it, such as "['lstm'][0]"

# For a weight that is listed again: {its key there: {its first key: None}}, with ".T" after the first key if it is
# transposed. It is all dict keys and no leaves, so it passes unchanged through `jit`, `vmap`, `scan` and `save`.
Ties = dict[str, dict[str, None]]


def keyed(params: Nest, other: Nest, name: str) -> Keyed:
    """The part of `other` that matches each weight of `params`. `name` is what errors call `other`."""
    return dict(_matches(params, other, name, "", in_field=False))


def _matches(params: Nest, other: Nest, name: str, key: str, in_field: bool) -> Iterator[tuple[str, Array]]:
    if not is_nest(params):
        if params is not None and not (in_field and is_passed_through(params)):
            yield key, other
        return
    try:
        others = matched(params, other)
    except ValueError as error:
        raise ValueError(f"in {name}{key}, {error}") from None
    for at, part in parts(params).items():
        yield from _matches(part, others[at], name, key + step_to(params, at), in_field or has_fields(params))


def ties_among(arrays: Keyed, name: str) -> Ties:
    """Which of these are one array, listed more than once. Arrays that overlap in any other way are refused."""
    ties: Ties = {}
    firsts: dict[int, str] = {}
    for key, x in arrays.items():
        if isinstance(x, (np.ndarray, Box)) and firsts.setdefault(id(x), key) != key:
            ties[key] = {firsts[id(x)]: None}
    plain = {key: arrays[key] for key in firsts.values() if isinstance(arrays[key], np.ndarray)}
    if all(x.base is None for x in plain.values()):
        return ties
    for group in _neighbours(plain):
        for first, again in combinations([key for key in plain if key in group], 2):
            x, y = plain[first], plain[again]
            if again in ties or not np.shares_memory(x, y):
                continue
            if not (_is_same_view(x, y) or _is_same_view(x.T, y)):
                raise ValueError(
                    f"{name}{first} and {name}{again} overlap in memory. List each array whole, or copy one"
                )
            ties[again] = {first if _is_same_view(x, y) else f"{first}.T": None}
    return ties


def _neighbours(arrays: Mapping[str, np.ndarray]) -> list[set[str]]:
    """The keys, in groups whose ranges of memory meet. Groups of one are left out."""
    groups: list[set[str]] = []
    end = -1
    for (low, high), key in sorted((byte_bounds(x), key) for key, x in arrays.items()):
        if low >= end:
            groups.append(set())
        groups[-1].add(key)
        end = max(end, high)
    return [group for group in groups if len(group) > 1]


def _is_same_view(x: np.ndarray, y: np.ndarray) -> bool:
    return (x.shape, x.strides, x.dtype, byte_bounds(x)) == (y.shape, y.strides, y.dtype, byte_bounds(y))


def with_tied_added(grads: Keyed, ties: Ties) -> Keyed:
    """Every listing of a tied weight gets the sum of all their gradients, so they all take the same step."""
    grads = dict(grads)
    links = [(again, first.removesuffix(".T"), first.endswith(".T")) for again, (first,) in ties.items()]
    for again, first, is_transposed in links:
        grads[first] = grads[first] + (grads[again].T if is_transposed else grads[again])
    for again, first, is_transposed in reversed(links):
        grads[again] = grads[first].T if is_transposed else grads[first]
    return grads


def refuse_if_transformed(values: Iterable[Array], call: str, pure_form: str) -> None:
    """A transform hands its function stand-ins, and may call it only once, so nothing there can be changed in place."""
    if mode.current().enclosing is not None or any(map(_is_stand_in, values)):
        raise TypeError(
            f"{call} changes arrays in place, which cannot work under jit, scan, vmap or grad. Use {pure_form}"
        )


def _is_stand_in(x: Array) -> bool:
    if type(x) is Tensor:
        return isinstance(value_of(x), Box) or not (x.node is None or type(x.node) is Weight)
    return isinstance(x, Box)


def check_writable(arrays: Keyed, name: str) -> None:
    for key, x in arrays.items():
        if not isinstance(x, (np.ndarray, Tensor)) or x.dtype.kind != "f":
            got = x.dtype if isinstance(x, (np.ndarray, Tensor)) else type(x).__name__
            raise TypeError(f"{name}{key} is changed in place, so it must be a floating-point array; got {got}")
        if isinstance(x, np.ndarray) and not x.flags.writeable:
            raise ValueError(f"{name}{key} is changed in place, but it is read-only")


def write(arrays: Iterable[Array], values: Iterable[np.ndarray]) -> None:
    for x, value in zip(arrays, values, strict=True):
        if isinstance(x, Tensor):
            x.assign(value)
        else:
            x[...] = value


def to_the_end(store: Callable[[], None]) -> None:
    """Call `store`, which only copies finished results. If Ctrl-C lands in the middle, finish before stopping."""
    try:
        store()
    except BaseException:
        store()
        raise
