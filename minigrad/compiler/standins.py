"""Stand-ins: values with a shape and a dtype but no numbers, which write down the ops that are done to them.

The same op on the same stand-ins gives the very same object. So tracing a cell again costs one dictionary look-up an
op, common subexpressions merge, and two traces are equal exactly when their results are identical.
"""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from minigrad.engine.arraylike import Array, StandIn
from minigrad.engine.memory import snapshot
from minigrad.engine.tensor import Op, Tensor
from minigrad.engine.tree import leaves
from minigrad.ops.questions import DETACH


class NotCompilable(Exception):
    """The message completes "this cell cannot be compiled, because ..."."""


class Symbol(StandIn):
    """A stand-in. `kind` is the name of the op that made it from `args`, or one of these leaves:

    state, input, cotangent   args = (position,)
    scalar, captured          args = (slot,): a Python number, or an array or tensor, that the cell brought in
    lookup                    args = (slot, input): the rows of a captured table for the token ids in an input
    literal                   args = (number,): a constant in a derivative rule
    rows, matrix              args = (captured,): it is used as one value for each row, or to multiply rows by
    """

    __slots__ = ("args", "dtype", "kind", "op", "shape")

    def __init__(self, kind: str, args: Any, shape: tuple[int, ...], dtype: Any, op: Op | None = None) -> None:
        self.kind, self.args, self.shape, self.dtype, self.op = kind, args, shape, dtype, op

    def trace(self, op: Op, inputs: tuple[Any, ...]) -> "Symbol":
        tracer = TRACER.get(None)
        if tracer is None:
            raise RuntimeError(
                "a value from inside a cell was kept after scan traced it. Return it from the cell instead"
            )
        return tracer.apply(op, inputs)

    def detach(self) -> "Symbol":
        return DETACH.apply(self)

    def __bool__(self) -> NoReturn:
        raise NotCompilable("it branches on values (np.where compiles; `if` does not)")

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise NotCompilable(
            "it turns the state or the input into plain numbers, or indexes a closed-over array with them"
        )

    __float__ = __int__ = __index__ = item = __array__


TRACER: ContextVar["Tracer"] = ContextVar("tracer")
OPERANDS = {"getitem": 1, "reshape": 1, "transpose": 1, "broadcast_to": 1, "astype": 1, "sum": 1, "max": 1, "min": 1}
OPTIONS = {"concatenate": 1, "scatter": 3}  # ops whose options come first


@dataclass
class Tracer:
    """One run of a cell on stand-ins, and the values from outside that the run met."""

    known: dict[Any, Any]  # every stand-in made so far for inputs of these shapes
    N: int
    given: list[Any]  # the params, which need no snapshot
    captured: list[Array] = field(default_factory=list)
    scalars: list[float] = field(default_factory=list)
    in_rule: bool = False

    def leaf(self, kind: str, args: Any, shape: tuple[int, ...], dtype: Any) -> Symbol:
        key = kind, args, shape, dtype
        found = self.known.get(key)
        return self.known.setdefault(key, Symbol(*key)) if found is None else found

    def apply(self, op: Op, inputs: tuple[Any, ...]) -> Symbol:
        name = op.name
        args: tuple[Any, ...]
        if op.kind == "user":
            return self._apply_users(op, inputs)
        if name in OPERANDS:
            if type(inputs[0]) is not Symbol:
                return self._lookup(*inputs)
            args = (inputs[0], _frozen(inputs[1]))
        elif name in OPTIONS:
            args = (*_frozen(inputs[: OPTIONS[name]]), *map(self.operand, inputs[OPTIONS[name] :]))
        elif name == "power" and type(inputs[1]) in (int, float) and inputs[1] in EXPONENTS:
            args = (inputs[0], inputs[1])
        elif op.kind in ("elementwise", "where") or name == "matmul":
            args = tuple([x if type(x) is Symbol else self.operand(x) for x in inputs])
        else:
            raise NotCompilable(f"it uses {name}")
        found = self.known.get((op, args))
        return self.known.setdefault((op, args), self._make(op, args)) if found is None else found

    def operand(self, x: Any) -> Symbol:
        if type(x) is Symbol:
            return x
        if self.in_rule:
            values = np.asarray(x)
            if values.size > 1 and any(values.strides) and (values != values.flat[0]).any():
                raise NotCompilable("a derivative rule of one of its primitives closes over an array")
            return self.leaf("literal", (repr(float(values.flat[0])),), values.shape, _weak_or(x, values.dtype))
        if type(x) in (int, float, bool):
            self.scalars.append(x)
            return self.leaf("scalar", (len(self.scalars) - 1,), (), type(x))
        x = self._capture(x)
        return self.leaf("captured", (len(self.captured) - 1,), x.shape, x.dtype)

    def _capture(self, x: Any) -> Array:
        if type(x) is not Tensor and not any(x is param for param in self.given):
            x = np.asarray(snapshot(x))
        self.captured.append(x)
        return x

    def _lookup(self, table: Tensor, ids: Any) -> Symbol:
        if type(ids) is not Symbol or ids.kind != "input" or ids.dtype.kind not in "iu":
            raise NotCompilable("it indexes a weight with something other than the token ids that it is given")
        self._capture(table)
        return self.leaf("lookup", (len(self.captured) - 1, ids), ids.shape + table.shape[1:], table.dtype)

    def _make(self, op: Op, args: tuple[Any, ...]) -> Symbol:
        """A new stand-in. NumPy, run on ones, says what its shape and dtype are."""
        if op.name == "matmul":
            a, b = args
            if len(a.shape) != 2 or len(b.shape) != 2 or a.kind == "captured":
                raise NotCompilable("it has a product other than (rows of the batch) @ (a weight matrix)")
            b = self.leaf("matrix", (b,), b.shape, b.dtype) if b.kind == "captured" else b
            return Symbol("matmul", (a, b), (a.shape[0], b.shape[1]), np.result_type(a.dtype, b.dtype), op)
        if op.name == "getitem" and any(type(x) is Symbol for x in leaves(args[1])):
            raise NotCompilable("it indexes with values that it computes")
        with np.errstate(all="ignore"):
            out = op.forward(*[_example(x) if type(x) is Symbol else thawed(x) for x in args])
        return Symbol(op.name, tuple([self._by_row(x, out.ndim) for x in args]), out.shape, out.dtype, op)

    def _by_row(self, x: Any, ndim: int) -> Any:
        """Give a captured operand a row for each sequence, so that its gradient is summed outside the loop."""
        if type(x) is not Symbol or x.kind != "captured":
            return x
        return self.leaf("rows", (x,), (self.N, *((1,) * (ndim - len(x.shape)) + x.shape)[1:]), x.dtype)

    def _apply_users(self, op: Op, inputs: tuple[Any, ...]) -> Symbol:
        """A user's primitive. Its rules are traced now as well, since they too may close over values that change."""
        ndim = max(len(x.shape) for x in inputs if type(x) is Symbol)
        arrays = [self.operand(x) if isinstance(x, Tensor | np.ndarray) else x for x in inputs]
        for x in arrays:
            if type(x) is Symbol and len(x.shape) >= ndim and x.shape[0] not in (1, self.N):
                raise NotCompilable(f"its primitive {op.name} takes a weight matrix")
        args = tuple([self._by_row(x, ndim) for x in arrays])
        out = op.forward(*args)
        if type(out) is not Symbol:
            raise NotCompilable(f"its primitive {op.name} ignores its arguments")
        before, self.in_rule = self.in_rule, True
        g = self.leaf("cotangent", (-1,), out.shape, out.dtype)
        ds = [rule(g, out, *args) if type(x) is Symbol else None for rule, x in zip(op.rules, args)]
        key = "user", out, _frozen(args), tuple([d if d is None else self.operand(d) for d in ds])
        self.in_rule = before
        symbol = self.known.setdefault(key, Symbol("user", (*args, out), out.shape, out.dtype))
        symbol.op = op
        return symbol


EXPONENTS = (-3, -2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4)  # done by multiplying; others are read at run time


def _weak_or(x: Any, dtype: Any) -> Any:
    return type(x) if type(x) in (int, float, bool) else dtype


def _example(x: Symbol) -> Any:
    """Ones like x. A Python number stays one, since it does not widen float32."""
    return x.dtype(1) if isinstance(x.dtype, type) else np.ones(x.shape, x.dtype)


def _frozen(option: Any) -> Any:
    """An op's option as a dictionary key."""
    kind = type(option)
    if kind is slice:
        return (slice, *_frozen((option.start, option.stop, option.step)))
    if kind is tuple:
        return tuple([x if x is None or type(x) is int else _frozen(x) for x in option])
    if kind is list:
        return (list, *_frozen(tuple(option)))
    if kind is bool or isinstance(option, np.ndarray | Tensor):
        return (
            (list, *_frozen(tuple(np.asarray(option).tolist())))
            if np.ndim(option)
            else (np.asarray, np.asarray(option).item())
        )
    return option


def thawed(option: Any) -> Any:
    if type(option) is not tuple:
        return option
    parts = [thawed(x) for x in option]
    if parts and parts[0] is list:
        return parts[1:]
    return parts[0](*parts[1:]) if parts and (parts[0] is slice or parts[0] is np.asarray) else tuple(parts)


def ancestors(roots: list[Any]) -> list[Symbol]:
    """Every stand-in that `roots` depend on, themselves included, each after its own arguments."""
    seen: dict[Symbol, None] = {}
    stack = [(x, False) for x in reversed(roots)]
    while stack:
        x, ready = stack.pop()
        if ready:
            seen[x] = None
        elif type(x) is Symbol and x not in seen:
            stack += [(x, True), *[(arg, False) for arg in reversed(x.args)]]
    return list(seen)
