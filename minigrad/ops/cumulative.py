"""Running sums and extremes, and the methods that every ufunc has: `reduce`, `accumulate` and `outer`."""

import numpy as np
from numpy.typing import DTypeLike

from minigrad.engine.arraylike import NUMPY, Array, Axis, Function, as_array
from minigrad.engine.levels import Option
from minigrad.engine.op import ArrayType, Kind, Op
from minigrad.engine.refusals import Unsupported, name_of
from minigrad.ops.define import cast, implements, rules
from minigrad.ops.indexing import sliced
from minigrad.ops.reductions import logsumexp
from minigrad.ops.shapes import flat_if_none

_cumsum: Op = Op(
    "cumsum",
    np.cumsum,
    rules(lambda g, axis: np.flip(np.cumsum(np.flip(g, axis), axis), axis)),
    Kind.MOVES,
    infer=lambda x, axis: ArrayType(x.shape, np.cumsum(np.zeros(1, x.dtype)).dtype),
    batch=lambda _, x, axis: _cumsum(x, axis=axis + 1),
)


@implements(np.cumsum)
def cumsum(a: Array, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    a, axis = flat_if_none(cast(a, dtype), axis)
    return cast(_cumsum(a, axis=axis), dtype)


def _by_doubling(combine: Function, a: Array, axis: int | None) -> Array:
    """The running results of an associative function. After each round, an element covers twice as many before it."""
    a, axis = flat_if_none(a, axis)
    reach = 1
    while reach < a.shape[axis]:
        combined = combine(sliced(a, axis, None, -reach), sliced(a, axis, reach, None))
        a, reach = np.concatenate([sliced(a, axis, None, reach), combined], axis), 2 * reach
    return a


REDUCTIONS: dict[np.ufunc, Function] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logaddexp: logsumexp,
    np.logical_and: np.all,
    np.logical_or: np.any,
}


def reduce(ufunc: np.ufunc, array: Array, axis: Axis = 0, **options: Option) -> Array:
    if ufunc not in REDUCTIONS:
        raise Unsupported(f"{name_of(ufunc)}.reduce", "Use a loop")
    return REDUCTIONS[ufunc](array, axis, **{name: x for name, x in options.items() if x is not None})


def accumulate(ufunc: np.ufunc, array: Array, axis: int = 0, dtype: DTypeLike | None = None) -> Array:
    if ufunc in (np.add, np.multiply):
        return (np.cumsum if ufunc is np.add else np.cumprod)(array, axis, dtype)
    if ufunc not in (np.maximum, np.minimum, np.logaddexp):
        raise Unsupported(f"{name_of(ufunc)}.accumulate", "Use mg.scan")
    return np.copy(_by_doubling(ufunc, cast(array, dtype), axis))  # along one element, that is the array itself


def outer(ufunc: np.ufunc, a: Array, b: Array, **options: Option) -> Array:
    a, b = as_array(a), as_array(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, **options)


NUMPY.update({np.ufunc.reduce: reduce, np.ufunc.accumulate: accumulate, np.ufunc.outer: outer})
