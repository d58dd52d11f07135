"""The loop form. A program is a list of steps: loops, products, NumPy calls, repeats, and steps side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from math import prod
from typing import NamedTuple

import numpy as np

from minigrad.compiler.graphs.lines import NO_LINE, Line
from minigrad.compiler.lowering.views import Buffer, Counter, View
from minigrad.compiler.source.elementwise import cost


class Statement(NamedTuple):
    """One part of a loop's expression. Its arguments are earlier statements, by position. Its name is that of an
    elementwise op, or one of these:

        number   the constant `bits`
        product  a term of a matrix product, and `plus` adds two such. Unlike multiply and add, they may round as one.
        load     the element of `view`
        store    put the first argument there, or `combine` it with what is there
        carry    what `next` was given in the previous round of the innermost axis; at first, its argument
        next     give the carry, the first argument, its next value

    Further arguments of a load or a store are ids. Each indexes an axis whose size and stride are in `tables`.
    """

    name: str
    args: tuple[int, ...]
    dtype: np.dtype
    view: View | None = None
    tables: tuple[tuple[int, int], ...] = ()
    bits: bytes = b""
    combine: str = ""  # "add", "maximum", "minimum" or "last". An axis along which the view's stride is 0 is reduced.
    is_first: bool = True  # whether to ignore what the view held before this loop

    def with_args(self, positions: Sequence[int] | Mapping[int, int]) -> "Statement":
        """For another list of statements, in which those of this one have these positions."""
        return Statement(self.name, tuple([positions[arg] for arg in self.args]), *self[2:]) if self.args else self

    def with_view(self, view: View) -> "Statement":
        return Statement(self.name, self.args, self.dtype, view, *self[4:])


class Body:
    """A list of statements that is being built. Equal ones are listed once."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self._positions: dict[Statement, int] = {}

    def add(self, statement: Statement) -> int:
        if statement.name in ("store", "carry") or statement not in self._positions:
            self._positions[statement] = len(self.statements)
            self.statements.append(statement)
        return self._positions[statement]

    def apply(self, name: str, dtype: np.dtype, *args: int) -> int:
        return self.add(Statement(name, args, dtype))

    def combined(self, combine: str, x: int, y: int) -> int:
        """Two terms of a reduction as one."""
        return self.apply("plus" if combine == "add" else combine, self.statements[x].dtype, x, y)

    def carry(self, first: int) -> int:
        return self.apply("carry", self.statements[first].dtype, first)

    def set_next(self, carry: int, x: int) -> None:
        self.apply("next", self.statements[carry].dtype, carry, x)

    def known(self, x: int) -> float | None:
        """The statement's number, if it is a constant."""
        statement = self.statements[x]
        return np.frombuffer(statement.bits, statement.dtype).item() if statement.name == "number" else None

    def number(self, number: float, dtype: np.dtype) -> int:
        return self.add(Statement("number", (), dtype, bits=np.array(number, dtype).tobytes()))

    def load(self, view: View) -> int:
        buffer = view.buffer
        if (buffer.data is not None or buffer.is_range) and not any(view.strides) and not view.moves and buffer.size:
            return self.number(view.offset if buffer.data is None else buffer.data.flat[view.offset], view.dtype)
        return self.add(Statement("load", (), view.dtype, view))

    def cast(self, x: int, dtype: np.dtype) -> int:
        before = self.statements[x].dtype
        if before == dtype:
            return x
        if (number := self.known(x)) is not None and np.can_cast(before, dtype):
            return self.number(number, dtype)
        return self.apply("astype", dtype, x)

    def store(self, view: View, x: int, combine: str = "", is_first: bool = True) -> None:
        self.add(Statement("store", (x,), view.dtype, view, combine=combine, is_first=is_first))


@dataclass(eq=False)
class Loop:
    """Nested loops over `sizes`, the last innermost, around some statements. Each view has a stride for each axis."""

    sizes: tuple[int, ...]
    statements: Sequence[Statement]
    line: Line = NO_LINE
    is_sequential: bool = False  # whether the innermost axis must be taken one element at a time
    is_unrolled: bool = False  # whether it had further axes, which are written out
    takes_over: bool = False  # whether it is a copy that waits for all who read its source, to be given that memory

    def with_views(self, change: Callable[[View], View], sizes: Sequence[int]) -> "Loop":
        statements = [s if s.view is None else s.with_view(change(s.view)) for s in self.statements]
        return Loop(tuple(sizes), statements, self.line, self.is_sequential, self.is_unrolled, self.takes_over)

    def along(self, axes: Sequence[int]) -> "Loop":
        """The loop with these of its axes, in this order."""
        if list(axes) == list(range(len(self.sizes))):
            return self
        return self.with_views(lambda view: view.transposed(axes), [self.sizes[axis] for axis in axes])

    def views(self, name: str) -> list[View]:
        return [
            statement.view for statement in self.statements if statement.name == name and statement.view is not None
        ]

    @property
    def operations(self) -> int:
        """Arithmetic operations in all. A function such as `exp` counts as one."""
        return prod(self.sizes) * sum(
            bool(statement.combine) or statement.name not in NOT_ARITHMETIC for statement in self.statements
        )

    @property
    def instructions(self) -> int:
        return prod(self.sizes) * sum(
            2 if statement.view else cost(statement.name) for statement in self.statements if statement.name != "number"
        )


NOT_ARITHMETIC = {"number", "load", "store", "carry", "next"}


@dataclass(eq=False)
class Product:
    """c (M, N) = a (M, K) @ b (K, N), on the tuned kernel. With no a, it packs b into c for later products."""

    a: View | None
    b: View
    c: View
    sizes: tuple[int, int, int]  # M, K, N
    line: Line = NO_LINE
    adds: bool = False
    is_packed: bool = False  # whether b is
    tasks: int = 1

    @property
    def operations(self) -> int:
        return 0 if self.a is None else 2 * prod(self.sizes)


class Ending(Enum):
    """What it means that a repeat has done all its rounds."""

    DONE = auto()
    NEVER = auto()  # it goes on all the same, since only its test can stop it
    TAPE_IS_FULL = auto()  # if its test is still true, the call must be made again with more room


class Operand(NamedTuple):
    view: View
    shape: tuple[int, ...]


@dataclass(eq=False)
class NumpyCall:
    """result = function(*operands), by Python, on arrays that lie at these views."""

    name: str
    function: Callable[..., np.ndarray]
    operands: Sequence[Operand]
    result: Operand
    line: Line = NO_LINE
    operations = 0  # nobody knows


@dataclass(eq=False)
class Repeat:
    """Its steps, for each of these rounds of the counter, but only while the int64 at `test` is not 0."""

    counter: Counter
    rounds: range
    steps: list["Step"]
    flushes_denormals: bool = False
    test: View | None = None
    ending: Ending = Ending.DONE


class Task(NamedTuple):
    steps: list["Step"]
    numbers: dict[Counter, int]  # the value of each counter that tells it from the others


@dataclass(eq=False)
class Parallel:
    """Tasks that do not depend on each other. Each has its own copy of the buffers that its steps own."""

    tasks: list[Task] = field(default_factory=list)


KernelStep = Loop | Product | NumpyCall
Step = KernelStep | Repeat | Parallel


def inner_steps(step: Step) -> list[Step]:
    if isinstance(step, Parallel):
        return [*dict.fromkeys(inner for task in step.tasks for inner in task.steps)]
    return step.steps if isinstance(step, Repeat) else []


def kernel_steps(steps: Sequence[Step]) -> Iterator[KernelStep]:
    for step in steps:
        if isinstance(step, KernelStep):
            yield step
        else:
            yield from kernel_steps(inner_steps(step))


def reads(step: Step) -> list[View]:
    if isinstance(step, NumpyCall):
        return [x.view for x in step.operands]
    if isinstance(step, Product):
        return [step.b] if step.a is None else [step.a, step.b]
    if isinstance(step, Loop):
        return step.views("load")
    tests = [step.test] if isinstance(step, Repeat) and step.test else []
    return [*tests, *[view for inner in inner_steps(step) for view in reads(inner)]]


def writes(step: Step) -> list[View]:
    if isinstance(step, NumpyCall):
        return [step.result.view]
    if isinstance(step, Product):
        return [step.c]
    return step.views("store") if isinstance(step, Loop) else [v for inner in inner_steps(step) for v in writes(inner)]


INDICES = "ijklmnopqrs"


def text(steps: Sequence[Step]) -> str:
    """The steps as indented lines, in the manner of Python."""
    buffers: dict[Buffer, str] = {}
    counters: dict[Counter, str] = {}

    def name(counter: Counter) -> str:
        return counters.setdefault(counter, f"t{len(counters)}")

    def place(view: View, ids: Sequence[str] = ()) -> str:
        buffer = view.buffer.memory
        if buffer.is_range:
            buffers[buffer] = "range"
        label = (
            f"arg{buffer.argument}" if buffer.argument is not None else buffers.setdefault(buffer, f"b{len(buffers)}")
        )
        strides = [*[(name(counter), step) for counter, step in view.moves], *zip(INDICES, view.strides)]
        terms = [*[str(view.offset)] * bool(view.offset), *[i if s == 1 else f"{s}*{i}" for i, s in strides if s], *ids]
        return f"{label}[{' + '.join(terms) or 0}]"

    def statement_text(k: int, statement: Statement) -> str:
        args = [f"x{arg}" for arg in statement.args]
        if statement.view is None:
            value = (
                np.frombuffer(statement.bits, statement.dtype)[0]
                if statement.bits
                else f"{statement.name}({', '.join(args)})"
            )
            return f"x{k} = {value}"
        element = place(
            statement.view,
            [f"{stride}*{i}" for i, (_, stride) in zip(args[statement.name == "store" :], statement.tables)],
        )
        if statement.name == "load":
            return f"x{k} = {element}"
        if statement.combine and statement.is_first:
            return f"{element} = reduce({statement.combine}, {args[0]})"
        return f"{element} {'+=' if statement.combine else '='} {args[0]}"

    def lines(step: Step) -> Iterator[str]:
        inner: list[str] = []
        if isinstance(step, Product):
            sizes = "M, K, N = {}, {}, {}".format(*step.sizes)
            value = f"pack({place(step.b)})" if step.a is None else f"{place(step.a)} @ {place(step.b)}"
            yield f"{place(step.c)} {'+=' if step.adds else '='} {value}  # {sizes}" + f", {step.tasks} tasks" * (
                step.tasks > 1
            )
        elif isinstance(step, NumpyCall):
            yield f"{place(step.result.view)} = {step.name}({', '.join(map(place, reads(step)))})  # by NumPy"
        elif isinstance(step, Loop):
            yield f"for {', '.join(INDICES[: len(step.sizes)]) or '_'} in grid({', '.join(map(str, step.sizes))}):"
            inner = [statement_text(k, statement) for k, statement in enumerate(step.statements)]
        elif isinstance(step, Repeat):
            rounds = "count()" if step.ending is Ending.NEVER else step.rounds
            yield f"for {name(step.counter)} in {rounds}" + (f", while {place(step.test)}:" if step.test else ":")
        else:
            numbers = [", ".join(f"{name(c)}={n}" for c, n in task.numbers.items()) for task in step.tasks]
            yield f"with threads({len(step.tasks)}):" + f"  # {'; '.join(numbers)}" * any(numbers)
        yield from (f"    {line}" for line in inner or [line for each in inner_steps(step) for line in lines(each)])

    return "\n".join(line for step in steps for line in lines(step))
