"""A scan that is being put together: the values of its step, and which parts of the old trace its operands are."""

from collections.abc import Sequence
from itertools import groupby
from math import prod

import numpy as np

from minigrad.compiler.graphs.graph import Graph, Value
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.graphs.tracing import Trace
from minigrad.compiler.rolling.copying import Copy
from minigrad.compiler.rolling.listing import Listing
from minigrad.compiler.rolling.parts import Part
from minigrad.engine.arraylike import Array
from minigrad.engine.op import ArrayType

LARGE = 1 << 10  # elements. A list of such arrays, as of each layer's weights, is worth stacking
MANY = 32  # only for this many steps.
OVERLAP = 4  # times its own size. No array is copied to a stack of large slices that is larger.


class NotRolled(Exception):
    """The steps must stay as they are. The message says why, after "because"."""


class StartsLater(Exception):
    """The first so many steps are unlike the rest."""

    def __init__(self, steps: int) -> None:
        self.steps = steps


class Draft:
    def __init__(self, listing: Listing, length: int) -> None:
        self.listing, self.length, self.trace = listing, length, Trace()
        self._firsts: dict[Value, Part | None] = {}  # for each carry. None if nothing reads its first value.
        self._following: dict[Value, Value] = {}
        self._sequences: dict[Value, Sequence[Part] | np.ndarray] = {}
        self._invariants: dict[Value, Part] = {}
        self._stacked: list[Value] = []
        self._given: dict[tuple[Part, ...], Symbol] = {}
        self.lasts: dict[Value, Array] = {}  # after `emit`: the last value of each carry,
        self.stacks: dict[Value, Array] = {}  # and the stack of each value that is kept

    def given(self, parts: Sequence[Part]) -> Symbol:
        """An input that is each step's own one of these parts, which were all made before the loop."""
        if (key := tuple(parts)) not in self._given:
            first = parts[0]
            self._given[key] = symbol = self.trace.input(ArrayType(first.shape, first.base.dtype))
            if all(self.listing.are_same(first, part) for part in parts):
                self._invariants[symbol.value] = first
            else:
                self._check_is_worth_stacking(parts)
                self._sequences[symbol.value] = parts
        return self._given[key]

    def _check_is_worth_stacking(self, parts: Sequence[Part]) -> None:
        if (size := prod(parts[0].shape)) <= LARGE:
            return
        arrays = [base for base, _ in groupby(part.base for part in parts if self.listing.numbers(part) is None)]
        if self.length < MANY and 2 * len(arrays) > self.length:
            raise NotRolled("each of its few steps has a large array of its own, which a scan would have to copy")
        if len(arrays) == 1 and size * len({*parts}) > OVERLAP * arrays[0].size:
            raise NotRolled("its steps read large slices that overlap, each of which a scan would have to copy")

    def row_of(self, table: np.ndarray) -> Symbol:
        symbol = self.trace.input(ArrayType(table.shape[1:], table.dtype))
        self._sequences[symbol.value] = table
        return symbol

    def carry(self, kind: ArrayType, first: Part | None) -> Symbol:
        symbol = self.trace.input(kind)
        self._firsts[symbol.value] = first
        return symbol

    def pass_on(self, carry: Symbol, following: Symbol) -> None:
        self._following[carry.value] = following.value

    def keep(self, y: Symbol) -> None:
        self._stacked.append(y.value)

    def emit(self, copy: Copy) -> None:
        """Add the scan to the new trace."""
        carries = [*self._firsts]
        body = Graph(
            [*carries, *self._sequences, *self._invariants],
            [*map(self._following.__getitem__, carries), *self._stacked],
        )
        operands = [np.zeros(x.shape, x.dtype) if p is None else copy.read(p) for x, p in self._firsts.items()]
        operands += [xs if isinstance(xs, np.ndarray) else copy.stacked(xs) for xs in self._sequences.values()]
        operands += map(copy.read, self._invariants.values())
        scan = Scan(body, self.length, len(carries), len(self._sequences), len(self._stacked))
        results = copy.trace.apply_compound(scan, operands)
        self.lasts, self.stacks = dict(zip(carries, results)), dict(zip(self._stacked, results[len(carries) :]))
