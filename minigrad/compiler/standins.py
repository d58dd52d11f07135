"""Stand-ins: values with a shape and a dtype but no numbers, which hand every op on them to the current tracer."""

from collections.abc import Sequence
from contextvars import ContextVar
from operator import getitem
from typing import Any, NoReturn, TypeVar

import numpy as np

from minigrad.engine.arraylike import NUMPY, StandIn
from minigrad.engine.memory import Part
from minigrad.engine.mode import MODE
from minigrad.engine.tensor import Op, Tensor
from minigrad.ops.questions import DETACH

G = TypeVar("G")
TRACER: ContextVar[Any] = ContextVar("tracer", default=None)
REMEMBERED = {np.split, np.sum, np.mean, np.var, np.std}
ARGMAX = Op("argmax", lambda x, axis: np.argmax(x, axis, keepdims=True))


class NotCompilable(Exception):
    """The message completes "this cell cannot be compiled, because ..."."""


class NeedsNumbers(NotCompilable):
    pass


def _escaped() -> NoReturn:
    raise RuntimeError("a value from inside a cell was kept after scan traced it. Return it as y instead")


def _operator(ufunc: np.ufunc, reflected: bool) -> Any:
    def remembered(x: "Symbol", y: Any) -> "Symbol":
        tracer = TRACER.get() or _escaped()
        if MODE.get() is not tracer.mode or (ufunc is np.matmul and len(getattr(y, "shape", ())) != 2):
            return NUMPY[ufunc](y, x) if reflected else NUMPY[ufunc](x, y)
        if type(y) is not Symbol:
            y = tracer.operand(y)
        key = (ufunc, y, x) if reflected else (ufunc, x, y)
        found = tracer.known.get(key)
        return tracer.known.setdefault(key, NUMPY[ufunc](*key[1:])) if found is None else found

    return remembered


def _binary(ufunc: np.ufunc) -> tuple[Any, Any]:
    return _operator(ufunc, False), _operator(ufunc, True)


def _method(function: Any) -> Any:
    return lambda *args, **options: (TRACER.get() or _escaped()).call_with_options(function, args, options)


class Symbol(StandIn):
    """A stand-in. `kind` is the name of the op that made it from `args`, or one of these leaves:

    state, input, cotangent   args = (position,)
    scalar, captured          args = (slot,): a Python number, or an array or tensor, that the cell brought in
    literal                   args = (number,): a constant in a derivative rule
    rows, matrix, table       args = (captured,): used as a value for each row, to multiply by, or to look up in
    """

    __slots__ = ("args", "dtype", "kind", "op", "shape")

    def __init__(self, kind: str, args: Any, shape: tuple[int, ...], dtype: Any, op: Op | None = None) -> None:
        self.kind, self.args, self.shape, self.dtype, self.op = kind, args, shape, dtype, op

    def trace(self, op: Op, inputs: tuple[Any, ...]) -> "Symbol":
        tracer = TRACER.get() or _escaped()
        if op.kind == "elementwise" and MODE.get() is tracer.mode:
            if len(inputs) == 2 and op.name not in ("astype", "power"):
                inputs = tracer.operand(inputs[0]), tracer.operand(inputs[1])
            if op.name != "power" and (found := tracer.known.get((op, inputs))) is not None:
                return found
        return tracer.apply(op, inputs)

    def detach(self) -> "Symbol":
        return DETACH.apply(self)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> "Symbol":
        if len(self.shape) != 2 or axis not in (1, -1):
            raise NotCompilable("it uses argmax other than along each row")
        ids = ARGMAX.apply(self, 1)
        return ids if keepdims else ids[:, 0]

    def __bool__(self) -> NoReturn:
        raise NotCompilable("it branches on values (np.where compiles; `if` does not)")

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise NeedsNumbers("it needs the numbers in its state or input (for a closed-over table[ids], use mg.embed)")

    __float__ = __int__ = __index__ = item = __array__

    # A cell is traced at every call, so the commonest calls take a short cut to their remembered results.
    __add__, __radd__ = _binary(np.add)
    __sub__, __rsub__ = _binary(np.subtract)
    __mul__, __rmul__ = _binary(np.multiply)
    __truediv__, __rtruediv__ = _binary(np.divide)
    __matmul__, __rmatmul__ = _binary(np.matmul)
    sum, mean, var, std = map(_method, (np.sum, np.mean, np.var, np.std))

    def __getitem__(self, index: Any) -> Any:
        tracer = TRACER.get() or _escaped()
        if type(index) is tuple and len(index) == 2 and type(index[0]) is type(index[1]) is slice:
            rows, columns = index
            key = self, rows.start, rows.stop, rows.step, columns.start, columns.stop, columns.step
            if HASHABLE.issuperset(map(type, key)) and MODE.get() is tracer.mode:
                found = tracer.known.get(key)
                return tracer.known.setdefault(key, NUMPY[getitem](self, index)) if found is None else found
        return tracer.call_with_options(getitem, (self, index), {})

    def __array_function__(self, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
        if function is np.argmax:
            return Symbol.argmax(*args, **options)
        if function in REMEMBERED and "out" not in options:
            return (TRACER.get() or _escaped()).call_with_options(function, args, options)
        return super().__array_function__(function, types, args, options)


HASHABLE = {int, type(None), Symbol}


def frozen(option: Any) -> Any:
    """An op's option, such as an index, as a dictionary key."""
    kind = type(option)
    if kind is slice:
        return (slice, *frozen((option.start, option.stop, option.step)))
    if kind is tuple or kind is Part:
        return option if HASHABLE.issuperset(map(type, option)) else tuple(map(frozen, option))
    if kind is list:
        return (list, *frozen(tuple(option)))
    if kind is bool or isinstance(option, (np.ndarray, np.bool_, Tensor)):  # True is not 1 as an index
        array = np.asarray(option)
        return (np.ndarray, array.shape, array.dtype.str, array.tobytes())
    return option


def thawed(option: Any) -> Any:
    """The option that `frozen` was given."""
    if type(option) is not tuple or not option:
        return option
    if option[0] is np.ndarray:
        return np.frombuffer(option[3], option[2]).reshape(option[1])
    parts = [thawed(x) for x in option]
    return parts[1:] if parts[0] is list else slice(*parts[1:]) if parts[0] is slice else tuple(parts)


def ancestors(roots: Sequence[G]) -> list[G]:
    """All that `roots` depend on, themselves included, each after its `args`. For stand-ins, and for lowered nodes."""
    seen: dict[G, None] = {}
    stack: list[tuple[Any, bool]] = [(x, False) for x in reversed(roots)]
    while stack:
        x, ready = stack.pop()
        if ready:
            seen[x] = None
        elif x not in seen:
            stack += [(x, True), *[(arg, False) for arg in reversed(x.args) if type(arg) is type(x)]]
    return list(seen)
