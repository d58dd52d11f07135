"""A trace as a list of statements: the ops that compute or write, in the order in which the function did them.

Slices are not statements. They say which part of an array an operand is. So a first step that reads a plain array,
which leaves no op in the trace, looks like the steps that follow it.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cached_property

import numpy as np

from minigrad.compiler.graphs.graph import CONSTANT, INPUT, Value, needed_for
from minigrad.compiler.graphs.indices import ranges_of
from minigrad.compiler.rolling.parts import Part, Region, read, spaced, squeezed
from minigrad.ops.indexing import getitem
from minigrad.ops.writing import updated

Numbers = Callable[[Value], np.ndarray | None]  # those of a value that is the same at every call


class Listing:
    def __init__(self, log: Sequence[Value], outputs: Sequence[Value], numbers: Numbers) -> None:
        """`log` has the values in the order of their births. Whatever else they read is given from outside."""
        self._numbers, self._outputs = numbers, outputs
        self._parts: dict[Value, Part] = {}
        self.values: list[Value] = []
        self.operands: list[list[Part]] = []
        for value in log:
            if (part := self._as_part(value)) is not None:
                self._parts[value] = part
            elif not self._is_given(value):
                self.values.append(value)
                self.operands.append([*map(self.part, value.args)])
        self.positions = {value: position for position, value in enumerate(self.values)}
        self.outputs = [*map(self.part, outputs)]
        self.targets = {value: _region(value) for value in self.values if value.op is updated and value.args[1].size}

    def part(self, value: Value) -> Part:
        return self._parts.get(value) or Part(value, None, value.shape)

    def _as_part(self, value: Value) -> Part | None:
        if value.op is getitem and value.size:
            return self.part(value.args[0]).narrowed(_region(value), value.shape)
        if value.op.name == "reshape" and value.size and squeezed(value.shape) == squeezed(value.args[0].shape):
            return self.part(value.args[0]).narrowed(None, value.shape)
        return None

    def _is_given(self, value: Value) -> bool:
        source = value.args[0] if value.op.name == "broadcast_to" else None
        return value.op is CONSTANT or value.op is INPUT or (source is not None and source.op is CONSTANT)

    def numbers(self, part: Part) -> np.ndarray | None:
        """The part's numbers, if they are the same at every call."""
        array = self._numbers(part.base)
        return None if array is None else read(array, part.region, part.shape)

    def are_same(self, a: Part, b: Part) -> bool:
        if a == b:
            return True
        x, y = self.numbers(a), self.numbers(b)
        return x is not None and y is not None and x.dtype == y.dtype and x.tobytes() == y.tobytes()

    def kind(self, position: int) -> Hashable:
        """All that the statements at one place in a loop's body have in common."""
        value = self.values[position]
        options = () if value in self.targets else value.options.values()
        return value.op, value.line, value.type, *options, *[x.type for x in value.args]

    @cached_property
    def sources(self) -> list[list[int]]:
        """For each operand of each statement, the position of the statement that made it, or -1."""
        position = self.positions.get
        return [[position(part.base, -1) for part in parts] for parts in self.operands]

    @cached_property
    def uses(self) -> list[list[tuple[int, Region | None]]]:
        """For each statement, the positions of those that read it, and what they read. The outputs come after all."""
        uses: list[list[tuple[int, Region | None]]] = [[] for _ in self.values]
        for position, parts in enumerate([*self.operands, self.outputs]):
            for part in parts:
                if (source := self.positions.get(part.base)) is not None:
                    uses[source].append((position, part.region))
        return uses

    @cached_property
    def needed(self) -> Collection[Value]:
        return set(needed_for(self._outputs))


def _region(value: Value) -> Region:
    ranges = ranges_of(value.options["index"], value.args[0].shape)
    return tuple([r if r.step == 1 else spaced(r.start, len(r), r.step) for r in ranges])
