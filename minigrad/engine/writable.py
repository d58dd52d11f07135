"""The arrays that `minigrad.numpy` makes inside a transform. They act as plain ones until a tensor is written in.

They cannot be a subclass of ndarray, because C code would go on reading the old numbers after such a write.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from minigrad.engine import mode
from minigrad.engine.arraylike import NUMPY, Array, Function, Shape
from minigrad.engine.compound import Compound
from minigrad.engine.copies import read_only
from minigrad.engine.levels import Box, Level, Options, clock
from minigrad.engine.memory import Memory, announce_write, current, is_followed, latest, memory_of, root_of
from minigrad.engine.methods import ArrayMethods
from minigrad.engine.op import Op
from minigrad.engine.refusals import IntoPlainArray

# The functions and methods that change their first argument.
_WRITERS = {"at", "copyto", "fill", "fill_diagonal", "place", "put", "put_along_axis", "putmask"}
_METHODS_THAT_WRITE = {"sort", "partition"}


class Plain(Level):
    """The level of writable arrays. It gets an op only if none of its operands holds a tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.depth = -1

    def apply(self, op: Op, operands: Sequence[Array], options: Options) -> Array:
        out = op.forward(*operands, **options)
        return writable(np.array(out) if _overlaps(out, operands) else out)

    def apply_compound(self, op: Compound, operands: Sequence[Array]) -> list[Array]:
        return [*map(writable, op(*operands))]


PLAIN = Plain()


class Writable(Box):
    """An array that tensors can be written into. Its `content` is the plain array that it began as."""

    __slots__ = ("content", "is_exported", "is_lent", "knows_order")
    is_plain = True

    def __init__(self, array: np.ndarray, is_lent: bool = False) -> None:
        self.content, self.level, self.birth = array, PLAIN, next(clock)
        self.is_lent = is_lent  # whether the array is the caller's. Only what is computed from it can take tensors.
        self.is_exported = False  # whether a plain array that shows its elements has been given out
        self.knows_order = True  # whether NumPy would have laid it out as it is
        self.place = Memory(self)

    @property
    def shape(self) -> Shape:
        return self.content.shape

    @property
    def dtype(self) -> np.dtype:
        return self.content.dtype

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this."""
        return Writable if holds_box(self) else np.ndarray

    def holding(self, content: Array) -> "Writable":
        return Writable(content)

    def bare(self) -> np.ndarray:
        return self.content

    def is_in_c_order(self) -> bool:
        return self.knows_order and super().is_in_c_order()

    def frozen(self) -> Array:
        now = current(self)
        return now.frozen() if isinstance(now, Box) else now.copy("K")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, **options: object) -> Array:
        ours = partial(super().__array_ufunc__, ufunc, method)
        return _by_numpy(getattr(ufunc, method), ours, args, options, method in _WRITERS)

    def __array_function__(
        self, function: Function, types: Collection[type], args: tuple[object, ...], options: dict[str, object]
    ) -> Array:
        def ours(*args: object, **options: object) -> Array:
            return Box.__array_function__(self, function, types, args, options)

        return _by_numpy(function, ours, args, options, function.__name__ in _WRITERS, function in NUMPY)

    def __getitem__(self, index: object) -> Array:
        return writable(super().__getitem__(index))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("content", "place"):
            raise AttributeError(name)
        if holds_box(self) or not callable(getattr(np.ndarray, name, None)):
            return getattr(read_only(current(self)), name)
        return partial(_method(name), self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if not copy and type(root := root_of(self)) is Writable:
            root.is_exported = True
        return read_only(current(self)).__array__(dtype, copy=copy)

    def __reduce__(self) -> Any:
        return np.array, (np.asarray(self),)

    __hash__ = None  # type: ignore[assignment]


def _of_current(function: Function) -> Function:
    return lambda self, *args: function(current(self), *args)


def _method(name: str) -> Function:
    def theirs(array: np.ndarray, *args: object, **options: object) -> Array:
        return getattr(array, name)(*args, **options)

    def method(*args: object, **options: object) -> Array:
        ours = getattr(ArrayMethods, name, None)
        return _by_numpy(theirs, ours or theirs, args, options, name in _WRITERS | _METHODS_THAT_WRITE, bool(ours))

    return method


for _function in bool, int, float, complex, repr, str, format:
    setattr(Writable, f"__{_function.__name__}__", _of_current(_function))
Writable.__index__ = _of_current(lambda x: x.__index__())  # type: ignore[attr-defined]
for _name, _ours in vars(ArrayMethods).items():
    if callable(_ours) and _name[0] != "_" and hasattr(np.ndarray, _name):
        setattr(Writable, _name, _method(_name))


def writable(x: Array) -> Array:
    """A new array of real numbers as a `Writable`, inside a transform. Anything else is given back as it is."""
    if type(x) is np.ndarray and x.dtype.kind in "fiub" and x.flags.writeable and mode.in_transform():
        return Writable(x)
    return x


def holds_box(x: object) -> bool:
    """Whether x is a box, other than a writable array that is still plain; or a list or tuple with one inside."""
    if isinstance(x, Box):
        return not (is_followed(x) and type(memory_of(x).value) is np.ndarray)
    return isinstance(x, (list, tuple)) and not {float, int}.issuperset(map(type, x)) and any(map(holds_box, x))


def check_takes_tensors(target: Box) -> None:
    if type(root := root_of(target)) is Writable and root.is_lent:
        raise IntoPlainArray


def outdate_exports(root: Box, index: Array) -> None:
    """These elements are now in a tensor. A plain array that showed them cannot follow, so it shows NaN."""
    if type(root) is Writable and root.is_exported and root.dtype.kind == "f":
        root.content[... if holds_box(index) else index] = np.nan


def to_write_into(x: Array) -> Array:
    """The plain array itself, for NumPy to change."""
    if not isinstance(x, Box):
        return x
    announce_write(x)
    return latest(x)


def _to_read(x: Array) -> Array:
    return read_only(current(x)) if isinstance(x, Box) else x


def _each(f: Callable[[Array], Array], x: Array) -> Array:
    """f of x, or of each thing in nested lists and tuples."""
    if type(x) is list or type(x) is tuple:
        return type(x)([_each(f, part) for part in x])
    return f(x)


def _by_numpy(
    theirs: Function, ours: Function, args: Sequence[Array], options: Options, writes: bool, has_views: bool = False
) -> Array:
    """NumPy's own function if no operand holds a tensor, and otherwise ours. Ours also makes the views, if it can."""
    if holds_box([*args, *options.values()]):
        return ours(*args, **options)
    given = [to_write_into(x) if writes and not k else _each(_to_read, x) for k, x in enumerate(args)]
    named = {name: _each(to_write_into if name in ("out", "dst") else _to_read, x) for name, x in options.items()}
    result = theirs(*given, **named)
    if (out := options.get("out")) is not None:
        return out[0] if type(out) is tuple and len(out) == 1 else out
    operands = [*given, *named.values()]
    if has_views and any(_overlaps(y, operands) for y in (result if type(result) in (list, tuple) else [result])):
        return ours(*args, **options)
    return made_writable(result, operands)


def made_writable(result: Array, operands: Sequence[Array]) -> Array:
    """The result of one of NumPy's functions, with a `Writable` for each array that is not part of an operand."""
    if type(result) is np.ndarray:
        return result if _overlaps(result, operands) else writable(result)
    is_several_arrays = type(result) in (list, tuple) and result and type(result[0]) is np.ndarray
    return type(result)([made_writable(y, operands) for y in result]) if is_several_arrays else result


def _overlaps(y: Array, operands: Sequence[Array]) -> bool:
    if type(y) is not np.ndarray:
        return False
    if y.base is None:
        return any(y is x for x in operands)
    arrays = (x for x in operands if not isinstance(x, (Box, type)) and hasattr(x, "__array__"))
    return any(np.may_share_memory(y, x) for x in arrays)
