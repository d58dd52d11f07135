"""A tensor is a value together with the node that says how it was made. Running an op on tensors records a new node."""

import operator
import warnings
import weakref
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from minigrad.engine import mode, refusals, sums
from minigrad.engine.arraylike import Array, Function, Shape, as_array
from minigrad.engine.backward import backward
from minigrad.engine.compound import Compound, record_compound
from minigrad.engine.copies import Data, own_array, read_only, snapshot
from minigrad.engine.levels import Box, Level, Options, clock, innermost
from minigrad.engine.memory import Memory, current
from minigrad.engine.node import Edge, Node
from minigrad.engine.op import Op, Rule
from minigrad.engine.scipy_calls import refusal_to_convert
from minigrad.engine.watching import Watchable

Parents = list[Node | None]  # the node of each operand


class Tape(Watchable):
    """The level that records a graph. Each call of `vjp` has one, and all weights share the outermost."""

    is_finished = False

    def apply(self, op: Op, operands: Sequence[Array], options: Options) -> Array:
        """Run the op on the tensors' values, which may be boxes of other levels in their turn, and record it."""
        values, parents = self.unbox(operands)
        outer = innermost(values)
        out = outer.apply(op, values, options) if outer else op.forward(*values, **options)
        return self.record(op, operands, options, values, parents, out)

    def record(
        self, op: Op, operands: Sequence[Array], options: Options, values: list[Array], parents: Parents, out: Array
    ) -> Array:
        """The op's result as a tensor, whose node has an edge to each operand that needs a gradient."""
        if not op.rules:  # such as a comparison
            return out
        if out.dtype.kind != "f":
            return _not_float(out, self, op)
        edges: list[Edge] = []
        if self.is_recording():
            for position, parent in enumerate(parents):
                if parent is not None and (rule := op.rule(position)):
                    saved = _read(op, rule, position, operands, values, options, out) if rule.reads else ()
                    edges.append((parent, rule.function, saved))
        return box(out, self, (op.node or Node)(out.shape, out.dtype, op, edges) if edges else None)

    def apply_compound(self, op: Compound, operands: Sequence[Array]) -> list[Array]:
        """The same, for an op with several outputs: see `compound.py`."""
        values, parents = self.unbox(operands)
        if not self.is_recording():
            parents = [None] * len(parents)
        outputs, nodes = record_compound(op, values, parents, lambda k: _kept(operands[k], values[k]))
        return [box(y, self, node) if y.dtype.kind == "f" else y for y, node in zip(outputs, nodes)]

    def unbox(self, operands: Sequence[Array]) -> tuple[list[Array], Parents]:
        """The value of each operand, and its node. Anything that is not on this tape is a constant, and has none."""
        values, nodes = [], []
        for x in operands:
            if type(x) is Tensor and (x.level is self or x.node is None):
                values.append(x.value)
                nodes.append(x.node)
            else:
                values.append(x)
                nodes.append(None)
        return values, nodes

    def is_recording(self) -> bool:
        """It is not, under a `no_grad` that began after this tape did, or once the tape's function has returned."""
        return self.depth >= mode.current().paused_below and not self.is_finished


def _not_float(out: Array, tape: Tape, op: Op) -> "Tensor":
    if out.dtype.kind not in "iub":
        raise TypeError(f"{op.name} gave {out.dtype}, but minigrad supports only real numbers, not complex ones")
    return box(out, tape, None)  # integers and booleans have no gradient


_POSITIONS = {"x": 0, "y": 1, "z": 2}


def _read(
    op: Op, rule: Rule, position: int, operands: Sequence[Array], values: list[Array], options: Options, out: Array
) -> Sequence[Array]:
    """The values that the rule for the operand at this position asks for. `Rule` lists the names."""
    saved = []
    for name in rule.reads:
        if name in options:
            saved.append(options[name])
        elif name in _POSITIONS:
            k = _POSITIONS[name]
            saved.append(_kept(operands[k], values[k]))
        elif name == "out":
            saved.append(out)
        elif name == "x_shape":
            saved.append(values[position].shape)
        elif name == "position":
            saved.append(position)
        elif name in ("operands", "ids"):
            first = len(op.rules) if name == "ids" else 0
            saved.append(tuple(map(_kept, operands[first:], values[first:])))
        else:
            raise TypeError(f"a rule asks for {name}, which is neither an option of its op nor a name that Rule lists")
    return tuple(saved)


def _kept(operand: Array, value: Array) -> Array:
    """What was inside a tensor never changes. Anything else is the caller's, who may change it later."""
    return value if value is not operand or type(value) is float else snapshot(value)


class WeightsTape(Tape):
    """The outermost level, which `mg.tensor` and `backward()` use."""

    def changes_in_place(self, target: Box) -> bool:
        """After `t += x` its other names keep the old value, but a weight must stay the same tensor."""
        return is_weight(target)

    def check_write(self, root: Box) -> None:
        if is_weight(root) and self.is_recording():  # its gradient would be that of another value than it has
            raise TypeError("a weight cannot be changed in place while recording. Use w.assign(w.data - lr * w.grad)")


WEIGHTS = WeightsTape()


def _comparison(method: str) -> Function:
    """A comparison has no gradient, so a type that wants plain arrays, such as `pytest.approx`, may have the value."""

    def compare(t: "Tensor", other: object) -> Array:
        result = getattr(Box, method)(t, other)
        return getattr(type(other), method)(other, value_of(t)) if result is NotImplemented else result

    return compare


class Tensor(Box):
    """An array that remembers how it was made. `Tensor(data, requires_grad, dtype)` is the same as `mg.tensor(...)`.

    NumPy's functions, operators and indexing work on it, and give new tensors, and `t[i] = v` writes into it. A tensor
    that was made with `requires_grad` is a weight: `backward` fills its `grad`, an array of its shape, and `assign`
    gives it a new value.

    >>> t = np.tanh(mg.tensor([0.0, 0.0], requires_grad=True))
    >>> isinstance(t, mg.Tensor), t.shape
    (True, (2,))
    """

    __slots__ = ("__weakref__", "grad", "node", "value")
    value: Array  # an array; or, inside nested transforms, a box of an outer level
    node: Node | None  # None if it needs no gradient
    grad: np.ndarray | None  # filled by `backward`, for weights only

    def __init__(self, data: npt.ArrayLike, requires_grad: bool = False, dtype: npt.DTypeLike | None = None) -> None:
        self.value = own_array(data, "f" if requires_grad else "fiub", None if dtype is None else np.dtype(dtype))
        self.level, self.grad, self.place, self.birth = WEIGHTS, None, None, next(clock)
        self.node = Weight(self) if requires_grad else None

    def backward(self, grad: npt.ArrayLike | None = None) -> None:
        """Add the gradient of this tensor to the `grad` of each weight that it depends on.

        The argument `grad` is the gradient of the loss with respect to this tensor, and has its shape. Leave it out if
        this tensor is the loss, a single number. The graph is kept, so `backward` can be called again.

        >>> w = mg.tensor([1.0, 2.0], requires_grad=True)
        >>> (w * w).backward([1.0, 10.0])
        >>> w.grad
        array([ 2., 40.])
        """
        on_weights = current(self)  # inside a `grad`, the tensor of the weights' tape is wrapped in others
        while on_weights.level is not WEIGHTS and type(on_weights.content) is Tensor:
            on_weights = on_weights.value
        if on_weights.level is not WEIGHTS or on_weights.node is None:
            raise ValueError(
                "this tensor has no graph. Make inputs with requires_grad=True, and compute outside no_grad"
            )
        if grad is None and self.size != 1:
            raise ValueError(f"backward() needs a scalar, got shape {self.shape}. Sum it first, or pass backward(grad)")
        seed = np.ones(self.shape, self.dtype) if grad is None else as_seed(value_of(grad), self)
        for weight, received in backward([(on_weights.node, seed)]).items():
            assert isinstance(weight, Weight), "weights are the only leaves on their tape"
            weight.add_to_grad(callers_own(received, weight))

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self.value.shape

    @property
    def dtype(self) -> np.dtype:
        """The type of the elements."""
        return self.value.dtype

    @property
    def requires_grad(self) -> bool:
        """Whether a gradient can pass through this tensor."""
        return type(outside(self)) is Tensor

    @property
    def content(self) -> Array:
        """The value that it was made with."""
        return self.value

    def holding(self, content: Array) -> "Tensor":
        return box(content, self.level, self.node)

    @property
    def data(self) -> np.ndarray:
        """The value, as a read-only array outside the graph."""
        return read_only(np.asarray(value_of(self))).view(Data)

    @data.setter
    def data(self, value: Array) -> None:
        raise AttributeError("a tensor's .data is read-only. Give it a new value with .assign(value)")

    def item(self) -> float:
        """The only element of a tensor of size 1, as a Python number outside the graph.

        >>> mg.tensor([1.0, 2.0], requires_grad=True).sum().item()
        3.0
        """
        return value_of(self).item()

    def tolist(self) -> Array:
        """The elements as nested lists of Python numbers, for a tensor that needs no gradient.

        >>> mg.tensor([1.0, 2.0], requires_grad=True).detach().tolist()
        [1.0, 2.0]
        """
        return self.__array__().tolist()

    def assign(self, value: npt.ArrayLike) -> None:
        """Give this tensor a copy of `value`, of its own shape. Its dtype stays, and graphs keep the old value.

        >>> w = mg.tensor([1.0, 2.0], requires_grad=True)
        >>> w.assign(w.data - 0.5)
        >>> w
        tensor([0.5, 1.5], requires_grad=True)
        """
        if (node := current(self).node) is not None and type(node) is not Weight:
            origin = f"the result of {node.op.name}" if node.op else "an argument of a transform"
            raise TypeError(f"this tensor is {origin}; only one made by mg.tensor can be assigned")
        new = own_array(value_of(value), "fiub")
        if new.shape != self.shape:
            raise ValueError(f"assign expected shape {self.shape}, got {new.shape}")
        self.value = new.astype(self.dtype, casting="same_kind", copy=False)
        if type(self.place) is Memory:
            self.place.replace(None)
        else:  # it is no longer a view
            self.node, self.place = node, None

    def frozen(self) -> "Tensor":
        """A second tensor with this value and graph, which a later write or `assign` to this one does not reach.

        >>> w = mg.tensor([1.0], requires_grad=True)
        >>> before = w.frozen()
        >>> w.assign([2.0])
        >>> before.item()
        1.0
        """
        return current(self).bare()

    def __hash__(self) -> int:
        """A number that `grad` has wrapped must still be found in a dict or a set."""
        if self.level is WEIGHTS or self.shape:
            return object.__hash__(self)
        return hash(value if isinstance(value := value_of(self), Box) else value.item())

    __eq__, __ne__ = _comparison("__eq__"), _comparison("__ne__")

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._plain(refusals.AS_PLAIN_ARRAY), dtype, copy=copy)

    def __float__(self) -> float:
        return float(self._plain(refusals.AS_PLAIN_NUMBER).item())

    def __int__(self) -> int:
        return int(self._plain(refusals.AS_PLAIN_NUMBER).item())

    def __index__(self) -> int:
        return operator.index(value_of(self))

    def _plain(self, refusal: str) -> Array:
        if self.requires_grad:
            raise refusal_to_convert(refusal)
        return read_only(value_of(self))

    def __bool__(self) -> bool:
        return bool(value_of(self))

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, bool]]:  # a copy of a weight is a new weight
        is_leaf = type(current(self).node) is Weight
        return Tensor, (value_of(self) if is_leaf else self.__array__(), is_leaf)

    def __copy__(self) -> Array:
        return Tensor(self.value, requires_grad=True) if is_weight(self) else super().__copy__()

    def __format__(self, spec: str) -> str:
        return format(self.item() if self.size == 1 else self.data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        value = value_of(self)
        text = repr(value) if isinstance(value, Box) else np.array2string(self.data, separator=", ", prefix="tensor(")
        if (node := getattr(current(self), "node", None)) is None:
            return f"tensor({text})"
        return f"tensor({text}, op={node.op.name})" if node.op else f"tensor({text}, requires_grad=True)"


class Weight(Node):
    """The leaf of a tensor that was made with `requires_grad`."""

    __slots__ = ("graded_value", "tensor")

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor.shape, tensor.dtype)
        self.tensor = weakref.ref(tensor)  # the tensor holds this node, so a strong reference would make a cycle
        self.graded_value = tensor.value  # its value when `grad` was last added to

    def add_to_grad(self, gradient: np.ndarray) -> None:
        if (tensor := self.tensor()) is None:
            return
        if tensor.grad is not None:
            if self.graded_value is not tensor.value and np.any(tensor.grad):
                warnings.warn(
                    "adding to a grad from before assign(). Set w.grad = None after each update", stacklevel=3
                )
            gradient += tensor.grad
        tensor.grad, self.graded_value = gradient, tensor.value


def is_weight(x: Array) -> bool:
    return type(x) is Tensor and type(x.node) is Weight and x.node.tensor() is x


def tensor(data: npt.ArrayLike, requires_grad: bool = False, dtype: npt.DTypeLike | None = None) -> Tensor:
    """A tensor that holds a copy of `data`. With `requires_grad` it is a weight, and `backward()` fills its `grad`.

    `data` is an array of any shape, a number or nested lists. `dtype` is by default the one that `np.array` would give.

    >>> x = mg.tensor([1.0, 2.0], requires_grad=True)
    >>> np.sum(x * x).backward()
    >>> x.grad
    array([2., 4.])
    """
    return Tensor(data, requires_grad, dtype)


def box(value: Array, tape: Level, node: Node | None) -> Tensor:
    """A tensor around `value` itself, with no copy."""
    t = object.__new__(Tensor)
    t.value, t.level, t.birth = value, tape, next(clock)
    t.node, t.grad, t.place = node, None, None
    return t


def value_of(x: Array) -> Array:
    """The current value of x, without any of the tensors around it."""
    x = current(x)
    while type(x) is Tensor:
        x = x.value
    return x


def outside(x: Array) -> Array:
    """The current x, without the tensors that no longer matter: constants, and those whose `vjp` has returned."""
    x = current(x)
    while type(x) is Tensor and (x.node is None or (isinstance(x.level, Tape) and x.level.is_finished)):
        x = x.value
    return x


def as_seed(gradient: Array, output: Array) -> Array:
    """A caller's gradient for `output`, checked."""
    gradient = current(as_array(gradient))
    if gradient.shape != output.shape:
        raise ValueError(f"the gradient must have the output's shape {output.shape}, got {gradient.shape}")
    return gradient if gradient.dtype == output.dtype else gradient.astype(output.dtype)


def callers_own(received: sums.Share, leaf: Node) -> Array:
    """What reached a leaf, as an array that shares no memory with anything else."""
    received = sums.unmasked(received)
    gradient = leaf.total(received)
    is_new = isinstance(received, (sums.Sum, sums.Piece)) and type(gradient) is np.ndarray
    return gradient if is_new else snapshot(as_array(outside(gradient)))
