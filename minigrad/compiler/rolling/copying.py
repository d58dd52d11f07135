"""The new trace that is made from a listing. Statements are copied to it one by one, or a loop's as one scan."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby

import numpy as np

from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.graphs.lines import LINE
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.graphs.tracing import Trace
from minigrad.compiler.rolling.listing import Listing
from minigrad.compiler.rolling.parts import Part, Region, pattern, read, shaped
from minigrad.compiler.rolling.repeats import FEWEST_STEPS, runs_in
from minigrad.compiler.rolling.sweeps import MovingRegion
from minigrad.engine.arraylike import Array


class Copy:
    def __init__(self, listing: Listing, trace: Trace, log: list[Value]) -> None:
        """`log` is where the trace notes its new values."""
        self.listing, self.trace, self._log = listing, trace, log
        self.homes: dict[tuple[Value, Region | None], Part] = {}  # where each old value, or a region of it, now is

    def _moved(self, part: Part) -> Part:
        if home := self.homes.get((part.base, part.region)):
            return home.narrowed(None, part.shape)
        home = self.homes.get((part.base, None))
        return part if home is None else home.narrowed(part.region, part.shape)

    def read(self, part: Part) -> Symbol:
        """A part of the old trace, in the new one."""
        return self._read(self._moved(part))

    def _read(self, part: Part) -> Symbol:
        return read(Symbol(part.base, self.trace), part.region, part.shape)

    def statement(self, position: int) -> None:
        value, parts = self.listing.values[position], self.listing.operands[position]
        LINE.set(value.line)
        if value.op.name == "concatenate" and len(parts) >= FEWEST_STEPS and value.size:
            new = self.trace.value(self._joined(parts, value.options["axis"]))
        else:
            new = value.with_args([self.read(part).value for part in parts])
            self._log.append(new)
        self.homes[value, None] = Part.whole(new)

    def _joined(self, parts: Sequence[Part], axis: int) -> Array:
        """`np.stack` of what a loop's steps gave is the scan's result, and not an op for each step."""
        pieces = []
        for stack in self._stacks(parts):
            steps, shape = len(stack), stack.shape[1:]
            merged = (*shape[:axis], steps * shape[axis], *shape[axis + 1 :])
            pieces.append(shaped(np.moveaxis(stack, 0, axis) if axis and steps > 1 else stack, merged))
        return np.concatenate(pieces, axis) if len(pieces) > 1 else pieces[0]

    def stacked(self, parts: Sequence[Part]) -> Array:
        """`np.stack` of parts of the old trace, by as few ops as may be."""
        stacks = [*self._stacks(parts)]
        return np.concatenate(stacks) if len(stacks) > 1 else stacks[0]

    def _stacks(self, parts: Sequence[Part]) -> Iterator[Array]:
        """A stack for each row of parts that come from one source, or from a few by turns."""
        sources = [self._source(self._moved(part)) for part in parts]
        start = 0
        for run in sorted(runs_in(sources) if len({*sources}) > 1 else ()):
            turns = [parts[run.start + k : run.stop : run.period] for k in range(run.period)]
            if run.period > 1 and run.start >= start and len({turn[0].shape for turn in turns}) == 1:
                yield from self._alike(parts[start : run.start])
                yield np.stack([next(self._alike(turn)) for turn in turns], 1).reshape(run.size, *turns[0][0].shape)
                start = run.stop
        yield from self._alike(parts[start:])

    def _source(self, part: Part) -> Hashable:
        """Parts have the same one if they are constants, or are cut alike from one array."""
        is_constant = self.listing.numbers(part) is not None
        return part.shape if is_constant else (part.shape, part.base, pattern(part.region))

    def _alike(self, parts: Sequence[Part]) -> Iterator[Array]:
        for _, group in groupby(map(self._moved, parts), self._source):
            first, *_ = alike = [*group]
            if self.listing.numbers(first) is not None:
                yield np.array([*map(self.listing.numbers, alike)])
            elif len(alike) == 1:
                yield self._read(first._replace(shape=(1, *first.shape)))
            else:
                yield MovingRegion.of([part.extent for part in alike]).read(Symbol(first.base, self.trace), first.shape)
