"""Between a function's nests and a program's flat lists of arrays.

A call's *signature* is all that decides which program it needs, as far as that is plain from its arguments: their
nesting, their shapes and dtypes, and those that are neither arrays nor floats.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from operator import itemgetter
from types import EllipsisType, FunctionType, NoneType

import numpy as np

from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.compiler.graphs.origins import origin_of
from minigrad.compiler.graphs.symbols import Number, Symbol
from minigrad.engine.arraylike import Array, as_array
from minigrad.engine.batching import Example
from minigrad.engine.levels import Box, Options
from minigrad.engine.memory import contents, current
from minigrad.engine.tensor import WEIGHTS, Tensor, box
from minigrad.hiding import is_array_like
from minigrad.transforms.trust.guards import is_value
from minigrad.tree import Nest, attributes, is_nest, parts, rebuilt

_PLAIN = {NoneType, int, bool, str, bytes, range, EllipsisType}  # equal means the same
Builder = Callable[[Sequence[Array]], Nest]


def is_run_time(x: object) -> bool:
    """Whether this leaf is an operand of the program, and not a part of the signature."""
    if isinstance(x, (np.ndarray, np.generic)):
        return not isinstance(x, (np.matrix, str, bytes))  # for a matrix, `*` means something else
    return type(x) is float or isinstance(x, Box)


def is_in_c_order(x: Array) -> bool:
    """Whether the operand is known to lie row by row, with no gaps."""
    inside = contents(x)
    is_dense = not isinstance(inside, np.ndarray) or inside.flags.c_contiguous
    return is_dense and (not isinstance(x, Box) or x.is_in_c_order())


def _for_writes(x: Array) -> object:
    """What decides the meaning of `x += y`."""
    if type(x) is Tensor and x.place is None:  # the usual case, for speed
        return x.level is WEIGHTS
    return origin_of(x), isinstance(x, Box) and x.is_scalar()


class Call:
    """A function and its arguments, taken apart.

    `operands` are the arrays and floats. `roots` are where the walk over the function's state begins: the function, and
    each object among the arguments. `objects` are all those that the function might give back as they are.
    """

    __slots__ = ("_seen", "arguments", "objects", "operands", "roots", "signature")

    def __init__(self, f: object, arguments: Sequence[Nest]) -> None:
        self.arguments = arguments
        self.signature: list[object] = []
        self.operands: list[Array] = []
        self.roots = [f]
        self.objects: list[object] = []
        self._seen: dict[int, int] = {}

    @staticmethod
    def of(f: object, args: Sequence[Nest], options: Options) -> "Call":
        call = Call(f, args)
        try:
            call.add(args)
            if options:
                call.signature += dict, *options  # so that keywords differ from a dict that is the last argument
                call.add(options.values())
        except RecursionError:
            raise NotCompilable("one of its arguments is a nest that holds itself") from None
        return call

    def state(self) -> list[object]:
        """All that a guard may begin from."""
        return [*self.roots, *self.operands, self.arguments]

    def add(self, arguments: Iterable[Nest], is_data: bool = False) -> None:
        """In *data*, such as a loop's state, ints are operands too. Usual cases come first, for speed."""
        signature, operands, seen = self.signature, self.operands, self._seen
        for x in arguments:
            kind = type(x)
            if kind is np.ndarray:
                signature += x.shape, x.dtype, is_data or seen.setdefault(id(x), len(seen))
                operands.append(x)
            elif kind is Tensor:
                signature += type(x.node), x.value.shape, x.value.dtype, is_data or seen.setdefault(id(x), len(seen))
                signature.append(_for_writes(x))
                operands.append(x)
            elif kind is tuple:
                signature += kind, len(x)
                self.add(x, is_data)
            elif kind is list:
                signature += kind, len(x), is_data or seen.setdefault(id(x), len(seen))
                self.add(x, is_data)
            elif kind is float:
                signature.append(float)
                operands.append(np.array(x))
            elif x is None or (kind in _PLAIN and not is_data):
                signature += kind, x
            elif kind is FunctionType:
                signature.append(x.__code__)
                self.objects.append(x)
                self.roots.append(x)
            elif kind is dict or is_nest(x):
                self._add_nest(x, is_data)
            elif is_run_time(x) or (is_data and is_array_like(x)):
                operands.append(array := as_array(x))
                signature += kind, array.shape, array.dtype, _for_writes(array)
                signature.append(is_data or isinstance(x, np.generic) or seen.setdefault(id(x), len(seen)))
            else:
                self._add_object(x)
                self.roots.append(x)

    def _add_nest(self, x: Nest, is_data: bool) -> None:
        kind, seen = type(x), self._seen
        inside = x if kind is dict else parts(x)
        self.signature += (
            kind,
            tuple(inside),
            is_data or seen.setdefault(id(x), len(seen)),
            *map(type, inside),
        )  # 1 == True
        self.add(inside.values(), is_data)
        if kind is not dict:
            for name, attribute in attributes(x).items():
                self.signature.append(name)
                self._add_object(attribute)
            self.roots.append(rebuilt(x, [None] * len(inside)))  # its class and its attributes

    def _add_object(self, x: object) -> None:
        if is_value(x) or isinstance(x, (Enum, type)):
            self.signature += type(x), x if type(x) in _PLAIN or not is_value(x) else repr(x)
        else:  # the guards tell the rest
            self.signature.append(getattr(x, "__code__", None) if hasattr(type(x), "__get__") else type(x))
            self.objects.append(x)


def with_operands(nest: Nest, replace: Callable[[Array], Array]) -> Nest:
    """A copy of the nest, with `replace(x)` for each operand, in order. What was one nest twice is still one."""
    copies: dict[int, Nest] = {}

    def copied(x: Nest) -> Nest:
        if not is_nest(x):
            return replace(x) if is_run_time(x) else x
        copy = rebuilt(x, [*map(copied, parts(x).values())])
        return copy if type(x) is tuple else copies.setdefault(id(x), copy)

    return copied(nest)


def builder(nest: Nest, build_leaf: Callable[[Array], Builder], build_object: Callable[[object], Builder]) -> Builder:
    """A function from a program's results to a nest like this one. It keeps none of the leaves."""
    if not is_nest(nest):
        return (build_leaf if is_run_time(nest) else build_object)(nest)
    kind, inside = type(nest), {key: builder(part, build_leaf, build_object) for key, part in parts(nest).items()}
    builders = [*inside.values()]
    if kind is tuple or kind is list:
        return lambda results: kind([build(results) for build in builders])
    if kind is dict:
        return lambda results: {key: build(results) for key, build in inside.items()}
    aliases = {id(part): key for key, part in parts(nest).items() if not is_value(part)}
    named = {
        name: inside[aliases[id(x)]] if id(x) in aliases else build_object(x) for name, x in attributes(nest).items()
    }
    blank = rebuilt(nest, [None] * len(builders))
    for name in named:
        object.__setattr__(blank, name, "")  # a string is no part, and keeps nothing alive

    def build_nest(results: Sequence[Array]) -> Nest:
        made = rebuilt(blank, [build(results) for build in builders])
        for name, build in named.items():
            object.__setattr__(made, name, build(results))
        return made

    return build_nest


def result_at(position: int, like: Symbol) -> Builder:
    """A function that picks one result, as the kind of thing that the symbol stood for."""
    if type(like) is Number:
        return lambda results: as_number(results[position])
    if not like.shape and not like.is_array:
        return lambda results: as_scalar(results[position])
    return itemgetter(position)


def is_number(x: Array) -> bool:
    """Whether x is a Python number, or stands for one."""
    return type(x) in (float, int, bool, Number)


def as_number(y: Array) -> Array:
    """A 0-d result that was computed from Python numbers alone, as one of them.

    If a `cond` or a `while_loop` has made it differ between the examples of a `vmap`, it stays as it is.
    """
    if not _is_shared(y):
        return y
    y = unboxed(y)
    return Number(y.value, y.level) if isinstance(y, Symbol) else y.item()


def _is_shared(y: Array) -> bool:
    """Whether a number is known to be the same for all examples."""
    while isinstance(y, (Tensor, Example)):
        y = y.content
    if isinstance(y, Symbol):
        return y.size == 1 or (y.value.op.name == "broadcast_to" and y.value.args[0].size == 1)
    return y.size == 1 or (y.size > 1 and bool(np.all(y == y.flat[0])))


def unboxed(y: Array) -> Array:
    """A result that depends on no tensor and no example, without the boxes that a program puts around them all."""
    while isinstance(y := current(y), (Tensor, Example)):
        y = y.value if isinstance(y, Tensor) else y.batch[0]
    return y


def as_scalar(y: Array) -> Array:
    """NumPy's ops give a scalar where a program gives a 0-d array."""
    return y[()] if type(y) is np.ndarray and not y.ndim else y


def as_tensors(results: Sequence[Array]) -> list[Array]:
    """The results, with a constant tensor for each plain array of floats."""
    return [box(y, WEIGHTS, None) if type(y) is np.ndarray and y.dtype.kind == "f" else y for y in results]
