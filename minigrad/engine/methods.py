"""The named methods of an ndarray, such as `t.sum()`. Each is the NumPy function of the same name."""

import math
from collections.abc import Callable, Iterator
from functools import wraps
from typing import TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from minigrad.engine.arraylike import NUMPY, Array, ArrayLike, Axis, Function, Ints, as_method

Method = TypeVar("Method", bound=Function)


def _same_as(function: Function) -> Callable[[Method], Method]:
    """Make `t.method(...)` call `function(t, ...)`. The method as written only shows the options that we support.

    Arguments are handed on as they came, so that the two spellings accept and refuse exactly the same calls.
    """

    def decorate(method: Method) -> Method:
        return cast(Method, wraps(method)(as_method(function)))

    return decorate


class Flat:
    """`t.flat`: the elements in a row, to read, write or iterate over."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __getitem__(self, index: object) -> Array:
        return self.array.flatten()[index]

    def __setitem__(self, index: Array, values: Array) -> None:
        self.array.put(np.arange(self.array.size)[index], values)

    def __iter__(self) -> Iterator[Array]:
        return (self.array[index] for index in np.ndindex(self.array.shape))

    def __len__(self) -> int:
        return self.array.size


class ArrayMethods(ArrayLike):
    __slots__ = ()

    @_same_as(np.sum)
    def sum(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        """The sum over `axis`, which is one axis, a tuple of them, or by default all. It is computed in `dtype`.

        Those axes are dropped, or with `keepdims` stay at size 1. The sum starts from `initial`, and takes only the
        elements at which the mask `where` is true.

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).sum(axis=0)
        tensor([4., 6.])
        """

    @_same_as(np.mean)
    def mean(
        self, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False, where: Array = True
    ) -> Array:
        """The mean over `axis`. That, `dtype`, `keepdims` and `where` are as for `sum`.

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).mean(axis=1)
        tensor([1.5, 3.5])
        """

    @_same_as(np.prod)
    def prod(self, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
        """The product over `axis`. That, `dtype` and `keepdims` are as for `sum`.

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).prod()
        tensor(24.)
        """

    @_same_as(np.max)
    def max(self, axis: Axis = None, *, keepdims: bool = False, initial: Array = None, where: Array = True) -> Array:
        """The largest element over `axis`. That, `keepdims`, `initial` and `where` are as for `sum`.

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).max(axis=1)
        tensor([2., 4.])
        """

    @_same_as(np.min)
    def min(self, axis: Axis = None, *, keepdims: bool = False, initial: Array = None, where: Array = True) -> Array:
        """The smallest element over `axis`. That, `keepdims`, `initial` and `where` are as for `sum`.

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).min(axis=1)
        tensor([1., 3.])
        """

    @_same_as(np.var)
    def var(
        self, axis: Axis = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Array:
        """The variance over `axis`, which divides by the count less `ddof`. `dtype` and `keepdims` are as for `sum`.

        >>> mg.tensor([1.0, 5.0]).var()
        tensor(4.)
        """

    @_same_as(np.std)
    def std(
        self, axis: Axis = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Array:
        """The square root of `var`, with the same `axis`, `dtype`, `ddof` and `keepdims`.

        >>> mg.tensor([1.0, 5.0]).std()
        tensor(2.)
        """

    @_same_as(np.cumsum)
    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        """The running sums along `axis`, in `dtype`. With no axis, they are those of the flattened tensor.

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).cumsum(axis=1)[1]
        tensor([3., 7.])
        """

    @_same_as(np.cumprod)
    def cumprod(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        """The running products along `axis`, in `dtype`. With no axis, they are those of the flattened tensor.

        >>> mg.tensor([2.0, 3.0]).cumprod()
        tensor([2., 6.])
        """

    @_same_as(np.argmax)
    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        """The index of the first largest element along `axis`, or in the flattened tensor. `keepdims` keeps the axis.

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).argmax(axis=1).tolist()
        [1, 1]
        """

    @_same_as(np.argmin)
    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        """The index of the first smallest element along `axis`, or in the flattened tensor. `keepdims` keeps the axis.

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).argmin(axis=1).tolist()
        [0, 0]
        """

    @_same_as(np.argsort)
    def argsort(self, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
        """The indices that would sort along `axis`. `kind` and `stable` choose among NumPy's ways to sort.

        >>> mg.tensor([3.0, 1.0, 2.0]).argsort().tolist()
        [1, 2, 0]
        """

    @_same_as(np.any)
    def any(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        """Whether some element over `axis` is not 0. That and `keepdims` are as for `sum`.

        >>> mg.tensor([0.0, 2.0]).any()
        np.True_
        """

    @_same_as(np.all)
    def all(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        """Whether no element over `axis` is 0. That and `keepdims` are as for `sum`.

        >>> mg.tensor([0.0, 2.0]).all()
        np.False_
        """

    @_same_as(np.nonzero)
    def nonzero(self) -> Array:
        """For each axis, a plain array with the indices of the elements that are not 0.

        >>> mg.tensor([0.0, 2.0]).nonzero()[0].tolist()
        [1]
        """

    @_same_as(np.clip)
    def clip(self, min: Array = None, max: Array = None) -> Array:
        """Each element, held from `min` to `max`. A bound is None, a number, or an array that broadcasts with this one.

        >>> mg.tensor([-3.0, 0.5]).clip(0, 1)
        tensor([0. , 0.5])
        """

    @_same_as(np.round)
    def round(self, decimals: int = 0) -> Array:
        """Each element, rounded to this many `decimals`. The gradient is 0.

        >>> mg.tensor([1.26, 2.0]).round(1)
        tensor([1.3, 2. ])
        """

    @_same_as(np.dot)
    def dot(self, b: Array) -> Array:
        """The product with `b`, as `np.dot` gives it: (..., K) with (K, M) gives (..., M), and with (K,) gives (...).

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).dot([1.0, 1.0])
        tensor([3., 7.])
        """

    @_same_as(np.astype)
    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        """The same numbers in another `dtype`. Integers and booleans have no gradient. `copy` is as in NumPy.

        >>> mg.tensor([1.0]).astype(np.float32).dtype
        dtype('float32')
        """

    def copy(self, order: str = "C") -> Array:
        """A tensor with the same value, through which the gradient passes. Writes to either leave the other alone.

        `order` is as in NumPy. It decides whether a `reshape` of the copy is a view.

        >>> mg.tensor([1.0, 2.0]).copy()
        tensor([1., 2.])
        """
        return NUMPY[np.copy](self, order)

    def fill(self, value: Array) -> None:
        """Write this `value`, a single number, into every element.

        >>> t = mg.tensor([1.0, 2.0])
        >>> t.fill(0.0)
        >>> t
        tensor([0., 0.])
        """
        if np.ndim(value):
            raise ValueError(f"fill needs a single number, got shape {np.shape(value)}")
        self[...] = value

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sort along `axis`, in place. `kind` and `stable` have no effect.

        >>> t = mg.tensor([2.0, 1.0])
        >>> t.sort()
        >>> t
        tensor([1., 2.])
        """
        self[...] = NUMPY[np.sort](self, axis)

    @_same_as(np.put)
    def put(self, ind: Array, v: Array, mode: str = "raise") -> None:
        """Write the values `v` at the positions `ind` of the flattened tensor. `mode` is as for `take`.

        >>> t = mg.tensor([1.0, 2.0])
        >>> t.put([1], [5.0])
        >>> t
        tensor([1., 5.])
        """

    def conj(self) -> Array:
        """The tensor itself, since tensors hold real numbers.

        >>> mg.tensor([1.0, 2.0]).conj()
        tensor([1., 2.])
        """
        return self

    @_same_as(np.ravel)
    def ravel(self, order: str = "C") -> Array:
        """The elements as a vector, row by row, or column by column if `order` is "F".

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).ravel()
        tensor([1., 2., 3., 4.])
        """

    def flatten(self, order: str = "C") -> Array:
        """A copy of what `ravel` gives, with the same `order`.

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).flatten("F")
        tensor([1., 3., 2., 4.])
        """
        return NUMPY[np.copy](self.ravel(order))

    @_same_as(np.squeeze)
    def squeeze(self, axis: Axis = None) -> Array:
        """The tensor without its axes of size 1, or without only those that `axis` names.

        >>> mg.tensor(np.ones((1, 3, 1))).squeeze(0).shape
        (3, 1)
        """

    @_same_as(np.swapaxes)
    def swapaxes(self, axis1: int, axis2: int) -> Array:
        """The tensor with `axis1` and `axis2` changing places.

        >>> mg.tensor(np.ones((2, 3, 4))).swapaxes(0, 1).shape
        (3, 2, 4)
        """

    @_same_as(np.repeat)
    def repeat(self, repeats: Ints, axis: int | None = None) -> Array:
        """Each entry along `axis`, or of the flattened tensor, `repeats` times. There may be a count for each entry.

        >>> mg.tensor([1.0, 2.0]).repeat(2)
        tensor([1., 1., 2., 2.])
        """

    @_same_as(np.take)
    def take(self, indices: Array, axis: int | None = None, *, mode: str = "raise") -> Array:
        """The entries at `indices` along `axis`, or of the flattened tensor. The indices' shape replaces that axis.

        `mode` says what to do with an index out of range: "raise", "wrap" or "clip".

        >>> mg.tensor([1.0, 2.0]).take([1, 1, 0])
        tensor([2., 2., 1.])
        """

    @_same_as(np.diagonal)
    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        """The diagonal of `axis1` and `axis2` that is `offset` places above the main one. It becomes the last axis.

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).diagonal()
        tensor([1., 4.])
        """

    @_same_as(np.trace)
    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None) -> Array:
        """The sum of `diagonal(offset, axis1, axis2)`, computed in `dtype`.

        >>> mg.tensor([[1.0, 2.0], [3.0, 4.0]]).trace()
        tensor(5.)
        """

    def reshape(self, *shape: Ints, order: str = "C", copy: bool | None = None) -> Array:
        """The same elements in a new `shape`, given as a tuple or size by size. One size may be -1, for the rest.

        `order` is as for `ravel`. With `copy`, the result is never a view.

        >>> mg.tensor(np.ones(6)).reshape(2, -1).shape
        (2, 3)
        """
        return NUMPY[np.reshape](self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def transpose(self, *axes: Ints) -> Array:
        """The tensor with its axes in the order `axes`, given as a tuple or one by one. By default they are reversed.

        >>> mg.tensor(np.ones((2, 3, 4))).transpose(1, 0, 2).shape
        (3, 2, 4)
        """
        return NUMPY[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def detach(self) -> Array:
        """The same value, as a constant that no gradient passes through.

        >>> mg.tensor([1.0], requires_grad=True).detach().requires_grad
        False
        """
        return NUMPY["stop_gradient"](self)

    @property
    def T(self) -> Array:
        """The tensor with its axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Array:
        """The tensor with its last two axes swapped: the transpose of each matrix in a stack."""
        return self.swapaxes(-1, -2)

    @property
    def flat(self) -> Flat:
        """The elements in a row. Index it to read or write some."""
        return Flat(self)

    @property
    def real(self) -> Array:
        """The tensor itself, since tensors hold real numbers."""
        return NUMPY[np.real](self)

    @property
    def imag(self) -> Array:
        """A plain array of zeros, of the tensor's shape."""
        return NUMPY[np.imag](self)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def __round__(self, ndigits: int = 0) -> Array:
        return self.round(ndigits)
