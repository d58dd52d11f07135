"""Writing down what is done to stand-ins.

The same op on the same stand-ins gives the very same object. So tracing a cell again costs a dictionary look-up an op,
common subexpressions merge, and two traces are equal exactly when their results are identical.
"""

from typing import Any

import numpy as np

from minigrad.compiler.lower import POWERS
from minigrad.compiler.standins import TRACER, NotCompilable, Symbol, frozen, thawed
from minigrad.engine.arraylike import NUMPY, Array
from minigrad.engine.memory import snapshot
from minigrad.engine.mode import MODE
from minigrad.engine.tensor import Op, Tensor
from minigrad.tree import leaves

NUMBERS = {int, float, bool}
OPTION_LAST = {"getitem", "reshape", "transpose", "broadcast_to", "astype", "sum", "max", "min", "cumsum", "argmax"}
OPTIONS_FIRST = {"concatenate": 1, "scatter": 3}


class Tracer:
    """One run on stand-ins, as a `with` block, and the values from outside that the run met.

    `known` has every stand-in made so far for inputs of these shapes. The arrays whose ids are `given` need no
    snapshot. In a derivative rule, constants are literals instead.
    """

    def __init__(self, known: dict[Any, Any], N: int, given: Any = (), in_rule: bool = False) -> None:
        self.known, self.N, self.given, self.in_rule = known, N, given, in_rule
        self.captured: list[Array] = []
        self.scalars: list[float] = []

    def __enter__(self) -> "Tracer":
        self._token, self.mode = TRACER.set(self), MODE.get()
        return self

    def __exit__(self, *error: Any) -> None:
        TRACER.reset(self._token)

    def leaf(self, *description: Any) -> Symbol:
        """The stand-in with this kind, args, shape and dtype."""
        found = self.known.get(description)
        return self.known.setdefault(description, Symbol(*description)) if found is None else found

    def operand(self, x: Any) -> Symbol:
        if type(x) is Symbol:
            return x
        if self.in_rule:
            values = np.asarray(x)
            if any(values.strides) and (values != values.flat[0]).any():
                raise NotCompilable("a derivative rule of one of its primitives closes over an array")
            dtype = type(x) if type(x) in NUMBERS else values.dtype
            return self.leaf("literal", (repr(float(values.flat[0])),), values.shape, dtype)
        if type(x) in NUMBERS:  # its dtype is its Python type, since it does not widen float32
            self.scalars.append(x)
            return self.leaf("scalar", (len(self.scalars) - 1,), (), type(x))
        if type(x) is not Tensor and id(x) not in self.given:
            x = np.asarray(snapshot(x))
        value = x._value if type(x) is Tensor else x
        self.captured.append(x)
        return self.leaf("captured", (len(self.captured) - 1,), value.shape, value.dtype)

    def call_with_options(self, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """A function of one stand-in, remembered with the numbers that it brings in, such as the count in `mean`."""
        if MODE.get() is not self.mode:
            return NUMPY[function](*args, **options)
        count = len(self.scalars)
        key = function, frozen(args), count, self.in_rule, *options.items()
        if key in self.known:
            result, scalars = self.known[key]
            self.scalars += scalars
        else:
            result = NUMPY[function](*args, **options)
            self.known[key] = result, self.scalars[count:]
        return result.copy() if type(result) is list else result

    def apply(self, op: Op, inputs: tuple[Any, ...]) -> Symbol:
        """The result of one of the engine's ops."""
        name = op.name
        args: tuple[Any, ...]
        if MODE.get() is not self.mode and MODE.get().recording != self.mode.recording:
            raise NotCompilable("it turns recording on or off (.detach() compiles; no_grad does not)")
        if op.kind == "user":
            return self._apply_users(op, inputs)
        if name in OPTION_LAST:
            if type(inputs[0]) is not Symbol:
                return self._look_up(op, *inputs)
            args = (inputs[0], frozen(inputs[1]))
        elif name in OPTIONS_FIRST:
            args = (*frozen(inputs[: OPTIONS_FIRST[name]]), *map(self.operand, inputs[OPTIONS_FIRST[name] :]))
        elif name == "power" and type(inputs[1]) in (int, float) and inputs[1] in POWERS:
            args = inputs
        elif op.kind in ("elementwise", "where") or name == "matmul":
            args = tuple(map(self.operand, inputs))
        else:
            raise NotCompilable(f"it uses {name}")
        found = self.known.get((op, args))
        return self.known.setdefault((op, args), self._make(op, args)) if found is None else found

    def _make(self, op: Op, args: tuple[Any, ...]) -> Symbol:
        """A new stand-in. NumPy, run on ones, says what its shape and dtype are."""
        if op.name == "matmul":
            a, b = args
            if len(a.shape) != 2 or len(b.shape) != 2 or a.kind == "captured":
                raise NotCompilable("it has a product other than (rows of the batch) @ (a weight matrix)")
            b = self.leaf("matrix", (b,), b.shape, b.dtype) if b.kind == "captured" else b
            return Symbol("matmul", (a, b), (a.shape[0], b.shape[1]), np.result_type(a.dtype, b.dtype), op)
        if op.name == "astype":  # of a Python number, perhaps
            return Symbol("astype", args, args[0].shape, args[1], op)
        if op.name == "getitem" and any(type(x) is Symbol for x in leaves(args[1])):
            raise NotCompilable("it indexes with values that it computes")
        with np.errstate(all="ignore"):
            out = op.forward(*[_ones(x) if type(x) is Symbol else thawed(x) for x in args])
        return Symbol(op.name, tuple([self._by_row(x, out.ndim) for x in args]), out.shape, out.dtype, op)

    def _by_row(self, x: Any, ndim: int) -> Any:
        """Give a captured operand a row for each sequence, so that its gradient is summed outside the loop."""
        if type(x) is not Symbol or x.kind != "captured":
            return x
        return self.leaf("rows", (x,), (self.N, *((1,) * (ndim - len(x.shape)) + x.shape)[1:]), x.dtype)

    def _look_up(self, op: Op, table: Array, ids: Symbol) -> Symbol:
        """`table[ids]`."""
        if ids.dtype.kind not in "iu":
            raise NotCompilable("it indexes a weight with something other than token ids")
        table = self.leaf("table", (self.operand(table),), table.shape, table.dtype)
        return self.leaf("gather", (table, ids), ids.shape + table.shape[1:], table.dtype, op)

    def _apply_users(self, op: Op, inputs: tuple[Any, ...]) -> Symbol:
        """A user's primitive. Its rules are traced now as well, since they too may close over values that change."""
        ndim = max(len(x.shape) for x in inputs if type(x) is Symbol)
        arrays = [self.operand(x) if isinstance(x, Tensor | np.ndarray) else x for x in inputs]
        for x in arrays:
            if type(x) is Symbol and len(x.shape) >= ndim and x.shape[0] not in (1, self.N):
                raise NotCompilable(f"its primitive {op.name} takes a weight matrix")
        args, count = tuple([self._by_row(x, ndim) for x in arrays]), len(self.captured)
        out = op.forward(*args)
        if type(out) is not Symbol or any(type(x) is Tensor for x in self.captured[count:]):
            raise NotCompilable(f"its primitive {op.name} ignores its arguments or closes over a tensor")
        before, self.in_rule = self.in_rule, True
        g = self.leaf("cotangent", (-1,), out.shape, out.dtype)
        ds = [rule(g, out, *args) if type(x) is Symbol else None for rule, x in zip(op.rules, args)]
        key = "user", out, frozen(args), tuple([d if d is None else self.operand(d) for d in ds])
        self.in_rule = before
        symbol = self.known.setdefault(key, Symbol("user", (*args, out), out.shape, out.dtype))
        symbol.op = op
        return symbol


def _ones(x: Symbol) -> Any:
    return x.dtype(1) if isinstance(x.dtype, type) else np.ones(x.shape, x.dtype)
