"""Tensors, and the ops that record a graph of them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from minigrad.engine.arraylike import NUMPY, Array, ArrayLike, StandIn
from minigrad.engine.memory import Data, Part, is_basic, read_only, snapshot
from minigrad.engine.mode import MODE

CLOCK = count(1)  # numbers the tensors that need a gradient, in order of creation
CONSTANT = 1 << 60  # the `origin` of a tensor that needs none
NO_TENSOR = CONSTANT + 1
IMMUTABLE = {float, int, Part}


def _in_place(ufunc: np.ufunc) -> Any:
    """`t += y` makes a new tensor. On a weight that would silently leave the weight as it was."""

    def update(t: "Tensor", y: Array) -> "Tensor":
        if t.op or not t.requires_grad:
            return NUMPY[ufunc](t, y)
        if MODE.get().recording:
            raise TypeError("a weight cannot be changed in place while recording. Use w.assign(w.data - lr * w.grad)")
        t.assign(NUMPY[ufunc](t, y))
        return t

    return update


class Tensor(ArrayLike):
    """An immutable array that remembers how it was made. `grad` is filled for tensors made with `requires_grad`."""

    __slots__ = ("__weakref__", "_args", "_graded", "_value", "grad", "inputs", "op", "order", "origin")
    _value: Any  # never written to, and never handed out writable
    op: "Op | None"  # what made it,
    inputs: Sequence[Any]  # from these tensors and constants,
    _args: Sequence[Any]  # which had these values then
    order: int  # its time of creation, or -1 if it needs no gradient
    origin: int  # the earliest `order` that it depends on
    grad: Any
    _graded: Any  # its value when `grad` was last added to

    def __init__(self, data: Any, requires_grad: bool = False, dtype: Any = None) -> None:
        value = own(data, "f" if requires_grad else "fiub", dtype)
        self._value, self.op, self.inputs, self._args, self.grad, self._graded = value, None, (), (), None, value
        self.order = next(CLOCK) if requires_grad else -1
        self.origin = self.order if requires_grad else CONSTANT

    shape, dtype = property(attrgetter("_value.shape")), property(attrgetter("_value.dtype"))
    requires_grad = property(lambda t: t.order >= 0)
    __iadd__, __isub__, __imul__, __itruediv__ = map(_in_place, (np.add, np.subtract, np.multiply, np.divide))

    @property
    def data(self) -> np.ndarray:
        """The value, as a read-only array outside the graph."""
        return read_only(np.asarray(self._value)).view(Data)

    @data.setter
    def data(self, value: Any) -> None:
        raise AttributeError("a tensor's .data is read-only. Give it a new value with .assign(value)")

    def item(self) -> Any:
        """The only element, as a Python number outside the graph."""
        return self._value.item()

    def tolist(self) -> Any:
        """The elements as Python numbers, for a tensor that needs no gradient."""
        return self.__array__().tolist()

    def detach(self) -> "Tensor":
        """The same value, as a tensor that no gradient passes through."""
        return node(self._value)

    def assign(self, value: Any) -> None:
        """Give this tensor a new value of the same shape. Existing graphs keep the old one."""
        if self.op:
            raise TypeError(f"this tensor is the result of {self.op.name}; only one made by mg.tensor can be assigned")
        value = np.asarray(snapshot(value_of(value)))
        if value.shape != self.shape:
            raise ValueError(f"assign expected shape {self.shape}, got {value.shape}")
        self._value = value.astype(self.dtype, casting="same_kind", copy=False)

    def backward(self, grad: Any = None) -> None:
        """Add this tensor's gradient to the `grad` of each weight. `grad` has this tensor's shape; 1 for a scalar."""
        from minigrad.engine.backward import backpropagate, fresh, seed

        if not self.requires_grad:
            raise ValueError(
                "this tensor has no graph. Make inputs with requires_grad=True, and compute outside no_grad"
            )
        if grad is None and self.size != 1:
            raise ValueError(f"backward() needs a scalar, got shape {self.shape}. Sum it first, or pass backward(grad)")
        grad = np.ones(self.shape, self.dtype) if grad is None else seed(self, value_of(grad))
        for weight, g, _ in backpropagate([(self, grad, None)]).values():
            if weight._graded is not weight._value and np.any(weight.grad):
                warnings.warn(
                    "adding to a grad from before assign(). Set w.grad = None after each update", stacklevel=2
                )
            g = value_of(fresh(g, weight))
            weight.grad, weight._graded = g if weight.grad is None else np.add(g, weight.grad, out=g), weight._value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.requires_grad:
            raise TypeError("converting this tensor would drop its graph. Use .item() or .detach() if you mean to")
        return np.array(read_only(self._value), dtype, copy=copy)

    def __float__(self) -> float:
        return float(self.__array__().item())

    def __int__(self) -> int:
        return int(self.__array__().item())

    def __bool__(self) -> bool:
        return bool(self._value)

    def __reduce__(self) -> tuple[Any, ...]:  # a copy of a weight is a new weight, with an `order` of its own
        return Tensor, (self.__array__() if self.op else self._value, self.requires_grad)

    def __format__(self, spec: str) -> str:
        return format(self.item() if self.size == 1 else self._value, spec) if spec else repr(self)

    def __repr__(self) -> str:
        note = f", op={self.op.name}" if self.op else ", requires_grad=True" if self.requires_grad else ""
        return f"tensor({np.array2string(self.data, separator=', ', prefix='tensor(')}{note})"


def tensor(data: Any, requires_grad: bool = False, dtype: Any = None) -> Tensor:
    """A tensor holding a copy of `data`. With `requires_grad`, `backward()` fills its `grad`, of the same shape."""
    return Tensor(data, requires_grad, dtype)


def node(value: Any, op: "Op | None" = None, inputs: Any = (), args: Any = (), origin: int = CONSTANT) -> Tensor:
    """A tensor around `value` itself: the result of `op`, or a constant."""
    t = object.__new__(Tensor)
    t._value, t.op, t.inputs = value, op, inputs
    t._args, t.origin, t.grad = args, origin, None
    t.order = next(CLOCK) if op else -1
    return t


def own(data: Any, kinds: str, dtype: Any = None) -> np.ndarray:
    """A copy of `data` as an array, whose dtype must be of one of these kinds."""
    value = np.asarray(snapshot(data), dtype)
    if value.dtype.kind not in kinds:
        raise TypeError(f"expected floating-point data, got {value.dtype}. Write 1.0 for 1, or use .astype(float)")
    return value


def value_of(x: Any) -> Any:
    return x._value if type(x) is Tensor else x


@dataclass(slots=True, eq=False)
class Op:
    """A function of arrays, with its derivatives. One that has neither `rules` nor `joint` gives plain results."""

    name: str
    forward: Callable[..., Any]
    rules: Sequence[Any] = ()  # (g, out, *args) -> gradient, for each leading argument; or None
    joint: Any = None  # instead of `rules`: (g, out, *args) -> the gradients of all the arguments
    kind: Literal["elementwise", "linear", "where", "output", "user", "other"] = "other"  # see backward.masked

    def apply(self, *inputs: Any) -> Array:
        """Run the op, and record it if an input needs a gradient."""
        args: list[Any] = []
        origin, loose = NO_TENSOR, []  # loose: the positions of constants that their owner could change
        for x in inputs:
            if type(x) is Tensor:
                if x.origin < origin:
                    origin = x.origin
                x = x._value
            elif type(x) not in IMMUTABLE:
                if isinstance(x, StandIn):
                    return x.trace(self, inputs)
                if type(x) is np.ndarray or len(args) < len(self.rules) or not is_basic(x):
                    loose.append(len(args))
            args.append(x)
        if origin is NO_TENSOR or not (self.rules or self.joint):
            return self.forward(*args)
        recording, watchers = MODE.get()
        recording = recording and origin < CONSTANT
        if loose and recording:
            inputs = list(inputs)  # type: ignore[assignment]
            for i in loose:
                inputs[i], args[i] = None, self._keep(i, args[i])  # type: ignore[index]
        op, values = self, tuple(args)  # the cycle collector learns to skip a tuple of arrays, but not a list
        for watch in watchers:
            op = watch(op, recording, None)
        out = op.forward(*values)
        return node(out, self, inputs, values, origin) if recording else node(out)

    def _keep(self, i: int, constant: Any) -> Any:
        is_operand = i < len(self.rules) and self.rules[i] and self.kind != "user" and not np.isscalar(constant)
        return np.asarray(snapshot(constant)) if is_operand else snapshot(constant)
