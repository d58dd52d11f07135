"""Choosing between values, element by element."""

from collections.abc import Sequence

import numpy as np

from minigrad.engine.arraylike import NUMPY, Array, as_array, as_operand
from minigrad.engine.op import Kind
from minigrad.ops.define import elementwise, implements


def _share(g: Array, loses: Array, ties: Array) -> Array:
    """The winner takes the whole gradient, and a tie splits it."""
    return np.where(loses, 0, np.where(ties, g * 0.5, g))


elementwise(np.maximum, lambda g, x, y: _share(g, x < y, x == y), lambda g, x, y: _share(g, y < x, x == y))
elementwise(np.minimum, lambda g, x, y: _share(g, x > y, x == y), lambda g, x, y: _share(g, y > x, x == y))


def _without_nans(x: Array, y: Array) -> tuple[Array, Array]:
    """x and y, each with the other's element in place of a NaN."""
    return np.where(np.isnan(x), y, x), np.where(np.isnan(y), x, y)


NUMPY[np.fmax] = lambda x, y: np.maximum(*_without_nans(x, y))
NUMPY[np.fmin] = lambda x, y: np.minimum(*_without_nans(x, y))


def _where_dtypes(condition: np.dtype, x: np.dtype | type, y: np.dtype | type) -> tuple[np.dtype, ...]:
    common = np.result_type(*[kind() if isinstance(kind, type) else kind for kind in (x, y)])
    return np.dtype(bool), common, common, common


_where = elementwise(
    np.where,
    None,
    lambda g, x: np.where(x, g, 0),  # the first operand, x, is the condition
    lambda g, x: np.where(x, 0, g),
    dtypes=_where_dtypes,
    kind=Kind.WHERE,
)


@implements(np.where)
def where(condition: Array, *branches: Array) -> Array:
    condition = as_array(condition)
    if condition.dtype != bool:
        condition = condition != 0
    if len(branches) not in (0, 2):
        raise ValueError("numpy.where needs both x and y, or neither")
    return _where(condition, *map(as_operand, branches)) if branches else np.nonzero(condition)


@implements(np.clip)
def clip(a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None) -> Array:
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("numpy.clip was given a bound twice. Use a_min and a_max, or min and max")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = as_array(a) if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@implements(np.select)
def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError(f"numpy.select has {len(condlist)} conditions, but {len(choicelist)} choices")
    result = default
    for condition, choice in reversed([*zip(condlist, choicelist)]):  # the first condition that holds wins
        result = where(condition, choice, result)
    return result


@implements(np.nan_to_num)
def nan_to_num(
    x: Array, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    if not copy:
        return NUMPY["out"](x, nan_to_num(x, True, nan, posinf, neginf))
    if x.dtype.kind != "f":
        return np.copy(x)
    limits = np.finfo(x.dtype)
    high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    return select([np.isnan(x), x == np.inf, x == -np.inf], [x.dtype.type(n) for n in (nan, high, low)], x)
