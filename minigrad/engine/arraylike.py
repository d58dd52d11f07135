"""How tensors, and the compiler's stand-ins, join NumPy: each call and operator is looked up in one table."""

from collections.abc import Callable, Iterator
from math import prod
from operator import getitem
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

Array: TypeAlias = Any  # an ndarray, a Tensor or a stand-in: code written for one runs on the others


def refuse(call: str) -> NoReturn:
    raise TypeError(f"minigrad does not support {call}. Use .data if no gradient is needed, or mg.primitive to add it")


class Table(dict[Any, Callable[..., Any]]):
    def __missing__(self, function: Any) -> NoReturn:
        refuse(f"{getattr(function, '__module__', 'numpy')}.{function.__name__}")


NUMPY = Table()  # a NumPy function -> our version of it. `minigrad.ops` fills it.


def _binary(ufunc: np.ufunc) -> tuple[Any, Any]:
    return lambda x, y: NUMPY[ufunc](x, y), lambda x, y: NUMPY[ufunc](y, x)


def _method(function: Any) -> Any:
    return lambda x, *args, **options: NUMPY[function](x, *args, **options)


class ArrayLike:
    """The operators and methods of an ndarray, for anything that has a shape and a dtype."""

    __slots__ = ()
    if TYPE_CHECKING:
        shape: Any
        dtype: Any

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if options or method != "__call__":
            if "out" in options:
                raise TypeError("`array += tensor` and out= would drop the graph. Write `array = array + tensor`")
            refuse(
                f"numpy.{ufunc.__name__}" + (f" with {', '.join(options)}=" if method == "__call__" else f".{method}")
            )
        return NUMPY[ufunc](*args)

    def __array_function__(self, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
        if options.pop("out", None) is not None:
            raise TypeError(f"out= would drop the graph. Use the result of numpy.{function.__name__} instead")
        return NUMPY[function](*args, **options)

    __add__, __radd__ = _binary(np.add)
    __sub__, __rsub__ = _binary(np.subtract)
    __mul__, __rmul__ = _binary(np.multiply)
    __truediv__, __rtruediv__ = _binary(np.divide)
    __pow__, __rpow__ = _binary(np.power)
    __matmul__, __rmatmul__ = _binary(np.matmul)
    __and__, __rand__ = _binary(np.bitwise_and)
    __or__, __ror__ = _binary(np.bitwise_or)
    __lt__, __gt__ = _binary(np.less)
    __le__, __ge__ = _binary(np.less_equal)
    __floordiv__, __mod__ = _method(np.floor_divide), _method(np.remainder)  # refused, by name
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __neg__, __pos__, __abs__, __invert__ = map(_method, (np.negative, np.positive, np.absolute, np.invert))
    __getitem__, __hash__ = _method(getitem), object.__hash__
    sum, mean, prod, max, min, var, std = map(_method, (np.sum, np.mean, np.prod, np.max, np.min, np.var, np.std))
    cumsum, clip, dot, repeat, astype = map(_method, (np.cumsum, np.clip, np.dot, np.repeat, np.astype))
    ravel, flatten, squeeze, swapaxes, copy = map(_method, (np.ravel, np.ravel, np.squeeze, np.swapaxes, np.copy))
    argmax, argmin, argsort, any, all = map(_method, (np.argmax, np.argmin, np.argsort, np.any, np.all))
    T, mT = property(_method(np.transpose)), property(lambda x: x.swapaxes(-1, -2))
    ndim = property(lambda x: len(x.shape))
    size = property(lambda x: prod(x.shape))

    def reshape(self, *shape: Any, **options: Any) -> Array:
        return NUMPY[np.reshape](self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Array:
        return NUMPY[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length and cannot be iterated")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError("tensors cannot be changed in place. Use np.where or np.concatenate, or .assign() on a weight")


class StandIn(ArrayLike):
    """An array whose values are not known yet. An op that meets one hands itself over to `trace`."""

    __slots__ = ()
    trace: Callable[..., Any]  # (op, args) -> the stand-in for the result
