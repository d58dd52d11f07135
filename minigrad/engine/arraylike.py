"""How our values join NumPy. `np.tanh(t)`, `t + 1` and `t.sum()` all look up our version of a function in one table."""

from collections.abc import Callable, Collection, Iterator, Sequence
from operator import getitem, setitem
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from minigrad.engine.refusals import Unsupported, name_of
from minigrad.tree import leaves

Array: TypeAlias = Any  # an ndarray, a number or a tensor: code that is written for one runs on the others
Shape = tuple[int, ...]
Ints = int | Sequence[int]  # a shape or some axes, in any of the forms that NumPy takes
Axis = int | tuple[int, ...] | None  # as NumPy's reductions take it
Function = Callable[..., Array]

# A NumPy function -> our version of it: an op, or a function that calls ops. The files of `minigrad.ops` fill it in.
# SciPy's ufuncs are found under their names, since we do not import SciPy.
NUMPY: dict[object, Function] = {}


def as_array(x: object) -> Array:
    """Arrays and tensors as they are; numbers and lists as arrays; and a list of tensors as one tensor."""
    if type(x) is np.ndarray or isinstance(x, ArrayLike):
        return x
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("minigrad does not support masked arrays. Use np.where with the mask, on plain arrays")
    if isinstance(x, (list, tuple)) and any(isinstance(leaf, ArrayLike) for leaf in leaves(x)):
        return NUMPY[np.stack](x)
    return np.asarray(x)


def as_operand(x: object) -> Array:
    """`as_array`, except that a Python number stays one, so that float32 times 0.5 is float32 as in NumPy."""
    return x if isinstance(x, ArrayLike) or type(x) in (float, int, bool) else as_array(x)


def _is_foreign(x: object, ours: "ArrayLike") -> bool:
    """Whether x is of another library's type, which should get its own turn at a ufunc (this is NumPy's NEP 13)."""
    if isinstance(x, (ArrayLike, np.ndarray, float, int, complex, np.generic, list, tuple, range)):
        return False
    if hasattr(x, "__pandas_priority__"):  # pandas leaves the operation to whichever has the higher one
        return x.__pandas_priority__ > ours.__pandas_priority__
    return hasattr(x, "__array_ufunc__") or not hasattr(x, "__array__")


def _is_narrow(x: Array) -> bool:
    return hasattr(x, "dtype") and x.dtype.itemsize <= 2


def _widened(ufunc: np.ufunc, operands: list[Array]) -> list[Array]:
    """The operands, with narrow ones in the float dtype that the ufunc computes in. Ours may be made of several ops."""
    if ufunc.nout > 1 or not any(map(_is_narrow, operands)):
        return operands
    kinds = [np.dtype(bool) if type(x) is bool else getattr(x, "dtype", type(x)) for x in operands]
    dtypes = ufunc.resolve_dtypes((*kinds, None))
    return [
        x.astype(dtype) if _is_narrow(x) and dtype.kind == "f" and x.dtype != dtype else x
        for x, dtype in zip(operands, dtypes)
    ]


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Function:
    def operate(self: Array, other: Array) -> Array:
        if type(other) is not type(self) and type(other) is not float:
            if _is_foreign(other, self):
                if getattr(other, "__array_ufunc__", None) is None:
                    return NotImplemented
                return ufunc(other, self) if reflected else ufunc(self, other)
            other = as_operand(other)
        return NUMPY[ufunc](other, self) if reflected else NUMPY[ufunc](self, other)

    return operate


def as_method(function: object) -> Function:
    """A method that calls our version of this function."""
    return lambda self, *args, **options: NUMPY[function](self, *args, **options)


class ArrayLike:
    """The operators of an ndarray, for anything that has a shape and a dtype. `methods.py` adds its named methods."""

    __slots__ = ()
    __pandas_priority__ = 5000  # so that `series - tensor` is left to the tensor
    __array_priority__ = 5000

    if TYPE_CHECKING:

        @property
        def shape(self) -> Shape: ...
        @property
        def dtype(self) -> np.dtype: ...

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, **options: Array) -> Array:
        if len(args) == 1 and method == "__call__" and not options and ufunc in NUMPY:  # such as np.tanh(t)
            return NUMPY[ufunc](self)
        if method == "at":  # its index is no operand
            return NUMPY[np.ufunc.at](ufunc, *args)
        if any(_is_foreign(x, self) for x in args):
            return NotImplemented
        if outs := options.pop("out", None):
            where = options.pop("where", True) if method == "__call__" else True
            casting = options.pop("casting", "same_kind")
            results = getattr(ufunc, method)(*args, **options)
            if len(outs) == 1:
                return NUMPY["out"](outs[0], results, where, casting)
            return tuple(y if out is None else NUMPY["out"](out, y, where, casting) for out, y in zip(outs, results))
        if method != "__call__":  # such as np.add.reduce, which is np.ufunc.reduce with np.add as its first argument
            if (ours := NUMPY.get(getattr(np.ufunc, method))) is None:
                raise Unsupported(f"{name_of(ufunc)}.{method}")
            return ours(ufunc, *map(as_operand, args), **options)
        if (ours := NUMPY.get(ufunc) or NUMPY.get(name_of(ufunc))) is None:
            raise Unsupported(name_of(ufunc))
        if options and (ufunc, *options) != (np.vecdot, "axis"):
            raise Unsupported(f"{name_of(ufunc)} with {', '.join(options)}=", "Use np.where or .astype on its result")
        operands = [*map(as_operand, args)]
        return ours(*operands if getattr(ours, "forward", None) is ufunc else _widened(ufunc, operands), **options)

    def __array_function__(
        self, function: Function, types: Collection[type], args: tuple[object, ...], options: dict[str, object]
    ) -> Array:
        for kind in types:
            if not issubclass(kind, (ArrayLike, np.ndarray)):  # another library gets its turn (NEP 18)
                return NotImplemented
        if (out := options.pop("out", None)) is not None:
            return NUMPY["out"](out, function(*args, **options))
        if function not in NUMPY:
            raise Unsupported(name_of(function))
        return NUMPY[function](*args, **options)

    __add__, __radd__ = _operator(np.add), _operator(np.add, reflected=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, reflected=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, reflected=True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, reflected=True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, reflected=True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, reflected=True)
    __divmod__, __rdivmod__ = _operator(np.divmod), _operator(np.divmod, reflected=True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, reflected=True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, reflected=True)
    __and__, __rand__ = _operator(np.bitwise_and), _operator(np.bitwise_and, reflected=True)
    __or__, __ror__ = _operator(np.bitwise_or), _operator(np.bitwise_or, reflected=True)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _operator(np.bitwise_xor, reflected=True)
    __lshift__, __rlshift__ = _operator(np.left_shift), _operator(np.left_shift, reflected=True)
    __rshift__, __rrshift__ = _operator(np.right_shift), _operator(np.right_shift, reflected=True)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__ = as_method(np.negative), as_method(np.positive)
    __abs__, __invert__ = as_method(np.absolute), as_method(np.invert)
    __getitem__, __setitem__ = as_method(getitem), as_method(setitem)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length and cannot be iterated")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Array) -> bool:
        return bool(np.any(self == value))
