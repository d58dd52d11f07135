"""Step 3: restate a traced step as work on rows. Here it is proved that no sequence's row depends on another's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from itertools import accumulate, pairwise
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from minigrad.compiler.standins import NotCompilable, Symbol, thawed

MIXES_ROWS = "it mixes rows of the batch"
ARITHMETIC = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "square": "{0} * {0}",
    "reciprocal": "1.0 / {}",
    "bitwise_and": "logical_and({}, {})",
    "bitwise_or": "logical_or({}, {})",
    "invert": "logical_not({})",
}
POWERS = {  # exponents that are done by multiplying; others are read at run time
    -3: "1.0 / ({0} * {0} * {0})",
    -2: "1.0 / ({0} * {0})",
    -1: "1.0 / {}",
    -0.5: "1.0 / sqrt({})",
    0: "constant(job, 1.0)",
    0.5: "sqrt({})",
    1: "{}",
    1.5: "{0} * sqrt({0})",
    2: "{0} * {0}",
    3: "{0} * {0} * {0}",
    4: "({0} * {0}) * ({0} * {0})",
}
FUNCTIONS = {  # in kernels/maths.py
    *("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "sigmoid", "power", "absolute", "sign"),
    *("maximum", "minimum", "logaddexp", "where", "isnan", "isinf", "isfinite"),
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
    *("logical_and", "logical_or", "logical_not"),
}
INDIRECT = ("spread", "take", "gather")  # nodes that read their arguments from memory, each in its own way
EXACT_ON_INTEGERS = ("add", "subtract", "multiply", "negative", "where", "maximum", "minimum", "absolute", "sign")


@dataclass(eq=False)
class Node:
    """`width` numbers for each sequence.

    load      info is the leaf Symbol, the forward pass's Node whose saved value this is, or an array of numbers
    constant  the same number everywhere; info is a template for its source, filled with the args
    map       elementwise; info is such a template
    spread    args[0], of width 1, repeated
    slice     of args[0], from column info
    take      the columns of args[0] that args[1] numbers
    gather    the row of the table args[1] that args[0] numbers
    cumsum    of args[0], along the row
    join      the args side by side
    reduce    info is sum, max or min, along the row
    product   args[0] times a weight; info is (the matrix Symbol, whether it is transposed)
    """

    kind: str
    width: int
    args: tuple["Node", ...] = ()
    info: Any = None
    narrow: bool = False  # its width is 1 whatever the sizes. Deciding by this keeps the source the same when H = 1.


def copy(x: Node) -> Node:
    return Node("map", x.width, (x,), "{}", x.narrow)


def zeros(width: int) -> Node:
    return Node("constant", width, (), "constant(job, 0.0)")


class Lowering:
    """Call it on a Symbol for its Node. `saved(symbol)` gives the Node of one that need not be computed, or None."""

    def __init__(self, N: int, saved: Callable[[Symbol], Node | None] = lambda x: None) -> None:
        self.N, self.saved = N, saved
        self.nodes: dict[Symbol, Node] = {}
        self._copies: dict[Node, Node] = {}

    def __call__(self, x: Symbol) -> Node:
        if x not in self.nodes:
            self.nodes[x] = self.saved(x) or self._lower(x)
        return self.nodes[x]

    def stored(self, x: Node) -> Node:
        """x, or a copy of it if it does not have a buffer of this pass's own, with its rows evenly spaced."""
        if x.kind not in ("load", "constant", "slice", *INDIRECT):
            return x
        return self._copies.setdefault(x, copy(x))

    def _lower(self, x: Symbol) -> Node:
        kind, width = x.kind, prod(x.shape[1:])
        if kind == "literal":
            number = (
                x.args[0]
                if np.isfinite(float(x.args[0]))
                else x.args[0].replace("inf", "np.inf").replace("nan", "np.nan")
            )
            return Node("constant", width, (), f"constant(job, {number})", len(x.shape) < 2)
        if kind == "scalar":
            return Node("constant", 1, (), f"scalars[0, 0, {x.args[0]}]", True)
        if kind in ("user", "detach", "positive"):
            return self(x.args[-1])
        if kind == "table":
            return Node("load", width, (), x)
        if x.shape and (x.shape[0] != self.N or (kind == "transpose" and x.args[1][0] != 0)):
            raise NotCompilable(MIXES_ROWS)
        if not width:
            raise NotCompilable("one of its values is empty")
        if kind == "rows":
            own = x.args[0].shape
            if len(own) == len(x.shape) and own[0] not in (1, self.N):
                raise NotCompilable(MIXES_ROWS)
            return Node("load", width, (), x, not own or len(x.shape) == 1)
        if kind in ("state", "input", "cotangent"):
            return Node("load", width, (), x, len(x.shape) == 1)
        if kind == "astype":
            source = self(x.args[0])
            if x.dtype.kind == "b":
                return self._map(x, "not_equal({}, 0.0)", [x.args[0]])
            if x.dtype.kind != "f" and x.args[0].dtype.kind != "b":
                raise NotCompilable("it rounds to integers")
            return source
        if kind == "gather":
            return Node("gather", width, (self(x.args[1]), self(x.args[0])))
        if kind in ("cumsum", "argmax"):
            if len(x.shape) != 2 or x.args[1] not in (1, -1):
                raise NotCompilable(MIXES_ROWS)
            return Node("cumsum", width, (self(x.args[0]),)) if kind == "cumsum" else _argmax(self(x.args[0]))
        if kind == "matmul":
            return self._product(x)
        if kind in ("sum", "max", "min"):
            return self._reduce(x)
        if kind in ("getitem", "reshape", "transpose", "broadcast_to"):
            return self._rearrange(x)
        if kind == "concatenate":
            return self._concatenate(x)
        if kind == "scatter":
            return self._scatter(x)
        return self._elementwise(x)

    def _elementwise(self, x: Symbol) -> Node:
        kind = "logical_or" if x.kind == "add" and x.dtype.kind == "b" else x.kind
        if x.dtype.kind in "iu" and (kind not in EXACT_ON_INTEGERS or x.dtype != np.int64):
            raise NotCompilable(f"it uses {kind} on integers")
        if kind == "power" and type(x.args[1]) is not Symbol:
            return self._map(x, POWERS[x.args[1]], x.args[:1])
        if kind not in ARITHMETIC and kind not in FUNCTIONS:
            raise NotCompilable(f"it uses {kind}")
        return self._map(x, ARITHMETIC.get(kind) or f"{kind}({', '.join(['{}'] * len(x.args))})", x.args)

    def _map(self, x: Symbol, template: str, operands: Any) -> Node:
        width, args = prod(x.shape[1:]), [self(operand) for operand in operands]
        narrow = all(arg.narrow for arg in args)
        if all(arg.kind == "constant" for arg in args):
            return Node("constant", width, tuple(args), template, narrow)
        for i, (operand, arg) in enumerate(zip(operands, args)):
            if arg.kind == "constant":
                continue
            if len(operand.shape) != len(x.shape):
                raise NotCompilable(MIXES_ROWS)
            if arg.width not in (1, width):
                raise NotCompilable("it broadcasts along an inner axis")
            if arg.width != width or (arg.narrow and not narrow):
                args[i] = Node("spread", width, (arg,))
        return Node("map", width, tuple(args), template, narrow)

    def _product(self, x: Symbol) -> Node:
        rows, weight = x.args
        transposed = weight.kind == "transpose"
        weight = weight.args[0] if transposed else weight
        if weight.kind != "matrix":
            raise NotCompilable(MIXES_ROWS)
        left = self(rows)
        in_place = left.kind == "load" and isinstance(left.info, Symbol) and left.info.kind == "state"
        return Node("product", x.shape[1], (left if in_place else self.stored(left),), (weight, transposed))

    def _reduce(self, x: Symbol) -> Node:
        source, (axes, _) = self(x.args[0]), x.args[1]
        if 0 in axes:
            raise NotCompilable(MIXES_ROWS)
        if prod(x.shape[1:]) == 1 and axes:
            return Node("reduce", 1, (source,), x.kind, narrow=True)
        if prod(x.shape[1:]) != source.width:
            raise NotCompilable("it reduces over only some of a row's axes")
        return source

    def _concatenate(self, x: Symbol) -> Node:
        axis, pieces = x.args[0], [piece for piece in x.args[1:] if prod(piece.shape)]
        if axis == 0:
            raise NotCompilable(MIXES_ROWS)
        ends = accumulate([prod(piece.shape[1:]) for piece in pieces], initial=0)
        numbers = [np.arange(*span).reshape(piece.shape[1:]) for span, piece in zip(pairwise(ends), pieces)]
        return _take(_join(list(map(self, pieces))), np.concatenate(numbers, axis - 1).ravel())

    def _columns(self, shape: tuple[int, ...], rearrange: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Which column of its source each column of a result is. Found by rearranging the elements' own numbers."""
        width = prod(shape[1:])
        moved = rearrange(np.arange(prod(shape)).reshape(shape))
        if moved.shape[:1] != (self.N,) or not shape:
            raise NotCompilable(MIXES_ROWS)
        columns = moved.reshape(self.N, -1) - width * np.arange(self.N)[:, None]
        if (columns != columns[0]).any() or (columns >= width).any():
            raise NotCompilable(MIXES_ROWS)
        return columns[0]

    def _rearrange(self, x: Symbol) -> Node:
        source, width = self(x.args[0]), prod(x.shape[1:])
        if source.kind == "constant":
            return Node("constant", width, (source,), "{}", source.narrow and width == 1)
        columns = self._columns(x.args[0].shape, lambda a: x.op.forward(a, thawed(x.args[1])))  # type: ignore[union-attr]
        if source.width == 1 and (width > 1 or x.kind == "broadcast_to"):
            return Node("spread", width, (source,))
        return _take(source, columns)

    def _scatter(self, x: Symbol) -> Node:
        """The pieces, side by side where they fit, with zeros in the gaps. Those that overlap go in further layers."""
        width, terms, placed = prod(x.shape[1:]), [], []
        for index, piece in zip(thawed(x.args[2]), x.args[3:]):
            if prod(piece.shape):
                columns = self._columns(x.shape, itemgetter(index))
                if _is_run(columns):
                    placed.append((int(columns[0]), self(piece)))
                else:
                    terms += _untake(self(piece), columns, width)
        layers: list[list[Node]] = []
        for start, piece in sorted(placed, key=itemgetter(0)):
            layer = next((layer for layer in layers if sum(p.width for p in layer) <= start), None)
            if layer is None:
                layers.append(layer := [])
            layer += [zeros(start - sum(p.width for p in layer)), piece]
        terms += [_join([*layer, zeros(width - sum(p.width for p in layer))]) for layer in layers]
        return reduce(lambda a, b: Node("map", width, (a, b), "{} + {}"), terms) if terms else zeros(width)


def _join(pieces: list[Node]) -> Node:
    pieces = [piece for piece in pieces if piece.width]
    return pieces[0] if len(pieces) == 1 else Node("join", sum(piece.width for piece in pieces), tuple(pieces))


def _is_run(columns: np.ndarray) -> bool:
    return bool((np.diff(columns) == 1).all())


def _take(x: Node, columns: np.ndarray) -> Node:
    """These columns of x."""
    if not _is_run(columns):
        return Node("take", len(columns), (x, Node("load", len(columns), (), columns)))
    return x if len(columns) == x.width else _slice(x, int(columns[0]), len(columns))


def _slice(whole: Node, start: int, width: int) -> Node:
    """A slice of a sum is the sum of slices, which saves a loop and a buffer when a cell splits its gates.

    Only if every term lies in memory: one computed on the way might round differently in the slice and in the whole.
    """

    @cache
    def only_adds(x: Node) -> bool:
        return x.kind != "map" or (
            x.info in (ARITHMETIC["add"], ARITHMETIC["subtract"]) and all(map(only_adds, x.args))
        )

    @cache
    def part(x: Node) -> Node:
        if x.kind in ("constant", "spread"):
            return Node(x.kind, width, x.args, x.info)
        if x.kind == "gather":
            return Node("gather", width, (x.args[0], part(x.args[1])))
        if x.kind == "map" and only_adds(x):
            return Node("map", width, tuple(map(part, x.args)), x.info)
        return Node("slice", width, (x,), start)

    return part(whole)


def _untake(x: Node, columns: np.ndarray, width: int) -> list[Node]:
    """Rows of `width` that add up to x's columns sent back to `columns`: one for each time that a column repeats."""
    padded, left, terms = _join([x, zeros(1)]), np.arange(len(columns)), []
    while len(left):
        targets, first = np.unique(columns[left], return_index=True)
        sources = np.full(width, x.width)
        sources[targets], left = left[first], np.delete(left, first)
        terms.append(_take(padded, sources))
        if len(terms) > 16:
            raise NotCompilable("it repeats a column more than 16 times")
    return terms


def _argmax(x: Node) -> Node:
    """The first column that holds the maximum, or NaN."""
    peak = Node("spread", x.width, (Node("reduce", 1, (x,), "max"),))
    hits = Node("map", x.width, (x, peak), "where(equal({0}, {1}) + isnan({0}), column_numbers(job, k), np.inf)")
    return Node("reduce", 1, (hits,), "min", narrow=True)
