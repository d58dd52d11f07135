"""The typed graph: each value has an op, arguments, a shape and a dtype. A graph prints, checks and runs itself."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import copy_context
from functools import cached_property, lru_cache
from itertools import count
from math import prod
from operator import attrgetter

import numpy as np

from minigrad.compiler.graphs.lines import LINE, NO_LINE, Line
from minigrad.engine.arraylike import Array
from minigrad.engine.compound import Compound
from minigrad.engine.levels import Option, Options
from minigrad.engine.op import ArrayType, Op

INPUT = Op("input", NotImplemented)
CONSTANT = Op("constant", lambda array: array.array)
RESULT = Op("result", lambda results, position: results[position])  # one of the outputs of a compound op


class NotCompilable(BaseException):
    """The function does something that the compiler has no form for. The message says what, after "because".

    It is no `Exception`, so that it passes the handlers in the traced function, and those of `logging`.
    """

    def __init__(self, reason: str, line: Line = NO_LINE) -> None:
        super().__init__(reason)
        self.reason, self.line = reason, line


class Constant:
    """An array that is part of a graph. Small ones are equal if their bits are."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.key = (array.shape, array.dtype, array.tobytes() if array.size <= 1024 else id(self))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self.key == other.key

    def __repr__(self) -> str:
        return str(self.array) if not self.array.ndim else "[...]"


_births = count()


class Value:
    """The result of one op. An elementwise op's arguments already have the dtypes in which it is computed."""

    __slots__ = ("args", "birth", "dtype", "line", "op", "options", "shape", "type")

    def __init__(
        self, op: Op | Compound, args: Sequence["Value"], options: Options, kind: ArrayType, line: Line = NO_LINE
    ) -> None:
        self.op, self.args, self.options, self.line = op, tuple(args), options, line
        self.shape, self.dtype = self.type = kind
        self.birth = next(_births)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def with_args(self, args: Sequence["Value"]) -> "Value":
        return Value(self.op, args, self.options, self.type, self.line)

    def equals(self, other: "Value") -> bool:
        """Whether the two come from the same inputs by the same ops."""
        seen, stack = set[tuple[Value, Value]](), [(self, other)]
        while stack:
            a, b = pair = stack.pop()
            if a is not b and pair not in seen:
                if a.op is INPUT or (a.op, a.options, len(a.args)) != (b.op, b.options, len(b.args)):
                    return False
                seen.add(pair)
                stack += zip(a.args, b.args)
        return True


SEVERAL = ArrayType((), np.dtype(object))  # the type of a compound op, whose RESULTs have types of their own


def next_birth() -> int:
    """A number above the `birth` of every value so far, and below that of every later one."""
    return next(_births)


def new_input(kind: ArrayType) -> Value:
    return Value(INPUT, (), {}, kind)


def needed_for(outputs: Iterable[Value], given: Iterable[Value] = ()) -> list[Value]:
    """The values that lead from `given` to `outputs`, each after its arguments."""
    seen, found, stack = set(given), [], list(outputs)
    while stack:
        value = stack.pop()
        if value not in seen:
            seen.add(value)
            found.append(value)
            stack += value.args
    return sorted(found, key=attrgetter("birth"))


Apply = Callable[[Value, list[Array]], Array]


def apply_op(value: Value, operands: list[Array]) -> Array:
    if value.op is RESULT:
        return operands[0][value.options["position"]]
    return value.op(*operands, **value.options)


class Graph:
    """A function from some values to others. Two graphs are equal if they do the same ops on the same types."""

    def __init__(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        self.values = needed_for(outputs, inputs)  # all but the inputs

    @cached_property
    def _key(self) -> tuple[int, Hashable]:
        number = dict(zip((*self.inputs, *self.values), count())).__getitem__
        steps = [(value.op, *map(number, value.args), *value.options.values()) for value in self.values]
        key = tuple([x.type for x in self.inputs]), tuple(steps), tuple(map(number, self.outputs))
        return hash(key), key

    def __hash__(self) -> int:
        return self._key[0]

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Graph) and self._key == other._key)

    def __call__(
        self, *args: Array, constant: Callable[[np.ndarray], Array] = np.asarray, apply: Apply = apply_op
    ) -> list[Array]:
        """Run the ops one by one, on arrays or on boxes of any level. A pass gives its own way to `apply` each."""

        def run() -> list[Array]:
            known = dict(zip(self.inputs, args, strict=True))
            for value in self.values:
                LINE.set(value.line)
                is_constant = value.op is CONSTANT
                operands = [known[arg] for arg in value.args]
                known[value] = constant(value.options["array"].array) if is_constant else apply(value, operands)
            return [known[value] for value in self.outputs]

        return copy_context().run(run)

    def users(self) -> dict[Value, list[Value | None]]:
        """For each value, the values that it is an argument of, with None for each time that it is an output."""
        users: dict[Value, list[Value | None]] = {value: [] for value in (*self.inputs, *self.values)}
        for value in self.values:
            for arg in value.args:
                users[arg].append(value)
        for value in self.outputs:
            users[value].append(None)
        return users

    def __str__(self) -> str:
        names = {value: f"v{i}" for i, value in enumerate((*self.inputs, *self.values))}
        lines = [f"graph({', '.join(f'{names[x]}: {type_text(x.type)}' for x in self.inputs)}):"]
        for value in self.values:
            arguments = [*map(names.__getitem__, value.args), *[f"{k}={v}" for k, v in value.options.items()]]
            head, *inner = (str(value.op) if isinstance(value.op, Compound) else value.op.name).split("\n")
            annotation = "" if value.type == SEVERAL else f": {type_text(value.type)}"
            lines += [f"  {names[value]}{annotation} = {head}({', '.join(arguments)})", *[f"    {s}" for s in inner]]
        return "\n".join([*lines, f"  return {', '.join(names[y] for y in self.outputs)}"])

    def check(self) -> None:
        """Hold each value's type to its op's shape rule. Kernels check no bounds, so this stands in front of them."""
        for value in self.values:
            assert value.op is not INPUT, "the graph reads a value that is not among its inputs"
            if isinstance(value.op, Typed):
                value.op.check([arg.type for arg in value.args])
            elif value.op is RESULT:
                compound = value.args[0].op
                assert isinstance(compound, Typed) and value.type == compound.result_types[value.options["position"]]
            elif isinstance(value.op, Op) and value.op.infer:
                expected = _inferred(value.op.infer, *[arg.type for arg in value.args], **value.options)
                assert value.type == expected, f"{value.op.name} has type {value.type}, but its rule gives {expected}"


@lru_cache(4096, typed=True)
def _inferred(infer: Callable[..., ArrayType], *types: ArrayType, **options: Option) -> ArrayType:
    return infer(*types, **options)


class Typed(Compound):
    """A compound op that can stand in a graph, because it knows its types."""

    @property
    def result_types(self) -> list[ArrayType]:
        raise NotImplementedError

    def check(self, operands: Sequence[ArrayType]) -> None:
        raise NotImplementedError


def type_text(kind: ArrayType) -> str:
    name = "bool" if kind.dtype == bool else f"{kind.dtype.kind}{8 * kind.dtype.itemsize}"
    return f"{name}[{', '.join(map(str, kind.shape))}]"


def type_of(x: Array) -> ArrayType:
    return ArrayType(x.shape, x.dtype)


def dependents(graph: Graph, sources: Iterable[Value]) -> set[Value]:
    """The sources, and every value of the graph that depends on one of them."""
    found = set(sources)
    for value in graph.values:
        if not found.isdisjoint(value.args):
            found.add(value)
    return found


def is_one_number(value: Value) -> bool:
    return value.op is CONSTANT and not value.shape


def is_zero(value: Value) -> bool:
    while value.op.name in ("broadcast_to", "reshape"):
        value = value.args[0]
    return value.op is CONSTANT and not value.options["array"].array.any()
