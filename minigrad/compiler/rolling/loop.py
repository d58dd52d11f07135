"""One stretch of steps that are wired alike, as a scan.

A statement is known by its *place* in the step. Its operands are of three kinds: parts of what was made before the
loop, values of this step, and values of an earlier step, which the scan carries.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from minigrad.compiler.graphs.graph import SEVERAL
from minigrad.compiler.graphs.lines import LINE
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.rolling.copying import Copy
from minigrad.compiler.rolling.draft import Draft, NotRolled, StartsLater
from minigrad.compiler.rolling.leaving import leaving
from minigrad.compiler.rolling.listing import Listing
from minigrad.compiler.rolling.parts import Part, everything, read, shaped, shifted, sizes, spaced
from minigrad.compiler.rolling.repeats import Run
from minigrad.compiler.rolling.sweeps import MovingRegion
from minigrad.compiler.rolling.windows import Cells, Window, can_slide
from minigrad.engine.arraylike import Array
from minigrad.ops.indexing import gather
from minigrad.ops.writing import replaced

SMALL = 16  # A scan stacks an array that it writes into only if that is at most so many times what a step writes.
Slot = tuple[int, int]  # a statement's place, and the position of one of its operands


class Wire(NamedTuple):
    """An operand that is made inside the loop: at this place, so many steps back. `parts` has each step's operand."""

    place: int
    back: int
    parts: list[Part]

    @property
    def sweep(self) -> MovingRegion:
        """The regions that it reads. For the first steps, whose operands are older than the loop, it is a guess."""
        known = MovingRegion.of([part.extent for part in self.parts[self.back :]])
        pace = known.shifts[1] if len(known.shifts) > 1 else known.shifts[0]
        shifts = np.concatenate([np.outer(np.arange(self.back), pace), known.shifts + self.back * pace])
        return MovingRegion(tuple(map(shifted, known.first, (-self.back * pace).tolist())), shifts)


class RolledLoop:
    """Making one raises `NotRolled` or `StartsLater` if it must, and changes nothing. `emit` then cannot fail."""

    def __init__(self, listing: Listing, run: Run) -> None:
        self.listing, self.run, self._draft = listing, run, Draft(listing, run.steps)
        self._statements = listing.values[run.stop - run.period : run.stop]
        self._wires: dict[Slot, Wire] = {}
        self._given: dict[Slot, list[Part]] = {}
        self._leaving: dict[int, list[int]] = {}  # for some places, the steps whose value is read after the loop
        self._samples: dict[Slot, list[Part]] = {}  # small parts that are read then. They count as further operands.
        self._sort_operands()
        self._sort_results()
        self._targets = {
            place: MovingRegion.of([listing.targets[listing.values[position]] for position in run.column(place)])
            for place, value in enumerate(self._statements)
            if value in listing.targets
        }
        self._windows: dict[int, Window] = {}  # by the places of their writes
        self._cells: dict[tuple[int, int], Cells] = {}  # by the `place` and `back` of a wire
        self._filled: dict[int, Window] = {}  # by the place of the last of those writes
        for writes in self._chains():
            self._follow(writes)
        self._firsts = self._first_values()
        self._carries = defaultdict[int, list[Symbol]](list)  # for each place, its values of 1, 2, ... steps back
        self._made: dict[int, Symbol] = {}
        for place in range(run.period):
            self._trace(place)
        self._sampled = {slot: self._operand(slot) for slot in self._samples}
        self._close()

    @property
    def carries_whole(self) -> bool:
        """Whether it writes all over an array that has no window. Its scan then begins by copying the whole."""
        return any(target.moves and place not in self._windows for place, target in self._targets.items())

    def _sort_operands(self) -> None:
        listing, run = self.listing, self.run
        for place, value in enumerate(self._statements):
            column = run.column(place)
            for k, source in enumerate(listing.sources[column[-1]]):
                parts = [listing.operands[position][k] for position in column]
                step, source_place = divmod(source - run.start, run.period)
                if value.args[k].type == SEVERAL and step != run.steps - 1:
                    raise NotRolled("its steps could not be told apart")
                if step < 0:
                    self._given[place, k] = parts
                else:
                    self._wires[place, k] = Wire(source_place, run.steps - 1 - step, parts)

    def _sort_results(self) -> None:
        for place, value in enumerate(self._statements):
            samples, steps = leaving(self.listing, self.run.column(place), self.run.stop)
            if steps and value.type == SEVERAL:
                raise NotRolled("its steps could not be told apart")
            if steps:
                self._leaving[place] = steps
            for k, parts in enumerate(samples, len(value.args)):
                self._samples[place, k], self._wires[place, k] = parts, Wire(place, 0, parts)

    # Arrays that are written at another index in each step

    def _chains(self) -> list[list[int]]:
        """For each array that the steps hand on from write to write, the places of those writes."""
        chains = []
        for place in self._targets:
            wire = self._wires.get((place, 0))
            if wire and wire.back == 1:
                chain = [wire.place]
                while chain[0] != place and self._is_written_on(chain[0]):
                    chain.insert(0, self._wires[chain[0], 0].place)
                if chain[0] == place and all(self._takes_whole(link) for link in chain):
                    chains.append(chain)
        return chains

    def _is_written_on(self, place: int) -> bool:
        return place in self._targets and (place, 0) in self._wires and not self._wires[place, 0].back

    def _takes_whole(self, place: int) -> bool:
        part = self._wires[place, 0].parts[-1]
        return part == Part.whole(part.base)

    def _follow(self, chain: list[int]) -> None:
        """Give the array a window, if its writes and the reads that may see them move together.

        Otherwise the whole array is carried, and each step reads and writes it in place, by look-ups.
        """
        writes, before = [self._targets[place] for place in chain], self._wires[chain[0], 0].parts[0]
        links = {(place, 0) for place in chain}
        wires = {slot: wire for slot, wire in self._wires.items() if wire.place in chain and slot not in links}
        if not can_slide(writes, []) or any(w.back > (w.place == chain[-1]) for w in wires.values()):
            return
        sweeps = {slot: wire.sweep for slot, wire in wires.items()}
        near = {slot: sweep for slot, sweep in sweeps.items() if any(map(sweep.may_meet, writes))}
        if not can_slide(writes, [*near.values()]) or any(self._outlives(place, chain) for place in chain):
            return
        for slot, wire in wires.items():
            if slot not in near:  # it reads what was there before the loop
                rest = [before.narrowed(part.region, part.shape) for part in wire.parts[wire.back :]]
                self._given[slot] = [*wire.parts[: wire.back], *rest]
                del self._wires[slot]
            elif wire.back:
                self._check_first(before, near[slot], wire.parts[0], 0)
        window = self._filled[chain[-1]] = Window(self._draft, before, writes, [*near.values()])
        self._windows |= dict.fromkeys(chain, window)
        self._cells[chain[-1], 1] = window.at_start

    def _outlives(self, place: int, chain: list[int]) -> bool:
        """Whether something after the loop reads the array as it was midway."""
        return any((step, place) != (self.run.steps - 1, chain[-1]) for step in self._leaving.get(place, ()))

    # What is carried

    def _first_values(self) -> dict[tuple[int, int], Part]:
        """What stands for the value at a place, so many steps before the first. The first steps' operands say."""
        firsts: dict[tuple[int, int], Part] = {}
        carried = [wire for wire in self._wires.values() if wire.back and wire.place not in self._windows]
        for wire in sorted(carried, key=lambda wire: wire.parts[-1].region is not None):
            kind, sweep = self._statements[wire.place].type, wire.sweep
            for step, part in enumerate(wire.parts[: wire.back]):
                first = part.narrowed(None, kind.shape) if wire.parts[-1].region is None else Part.whole(part.base)
                if (first.shape, first.base.dtype) == kind:
                    firsts.setdefault((wire.place, wire.back - step), first)
                self._check_first(firsts.get((wire.place, wire.back - step)), sweep, part, step)
        return firsts

    def _check_first(self, array: Part | None, sweep: MovingRegion, operand: Part, step: int) -> None:
        """One of the first steps must have read just what the scan will read in the array."""
        region = tuple(map(shifted, sweep.first, sweep.shifts[step].tolist()))
        fits = array is not None and all(min(r) >= 0 and max(r) < size for r, size in zip(region, array.shape) if r)
        if array is None or not fits or not self.listing.are_same(array.narrowed(region, operand.shape), operand):
            raise StartsLater(step + 1)

    def _earlier(self, place: int, back: int) -> Symbol:
        carries = self._carries[place]
        while len(carries) < back:
            carries.append(self._draft.carry(self._statements[place].type, self._firsts.get((place, len(carries) + 1))))
        return carries[back - 1] if back else self._made[place]

    # The step

    def _trace(self, place: int) -> None:
        value, target = self._statements[place], self._targets.get(place)
        LINE.set(value.line)
        if target and (window := self._windows.get(place)):
            old = self._wires[place, 0]
            self._cells[place, 0] = window.written(self._cells[old[:2]], target.first, self._operand((place, 1)))
            return
        operands = [self._operand((place, k)) for k in range(len(value.args))]
        if target and target.moves:
            ids = target.ids(value.shape, self._draft.row_of)
            self._made[place] = replaced(operands[0], shaped(operands[1], sizes(target.first)), *ids)
        else:
            self._made[place] = Symbol(value.with_args([x.value for x in operands]), self._draft.trace)

    def _operand(self, slot: Slot) -> Array:
        if slot in self._given:
            return self._draft.given(self._given[slot])
        wire = self._wires[slot]
        _, region, shape = wire.parts[-1]
        if window := self._windows.get(wire.place):
            return window.read(self._cells[wire[:2]], wire.sweep.first, shape)
        array = self._earlier(wire.place, wire.back)
        if region is None or not (sweep := wire.sweep).moves:
            return read(array, region, shape)
        return shaped(gather(array, *sweep.ids(array.shape, self._draft.row_of)), shape)

    # What leaves the loop

    def _is_stacked(self, place: int) -> bool:
        """If only the values of the last steps are read later, the scan's last carries serve."""
        return self.run.steps - self._leaving[place][0] > max(1, len(self._carries[place]))

    def _close(self) -> None:
        for place in self._leaving.keys() - self._windows.keys():
            if not self._is_stacked(place):
                self._earlier(place, 1)
            elif place in self._targets and self._statements[place].size > SMALL * self._targets[place].size:
                raise NotRolled("a large array that it writes into is read afterwards as it was midway")
            else:
                self._draft.keep(self._made[place])
        for sample in self._sampled.values():
            self._draft.keep(sample)
        for place, carries in self._carries.items():
            for back, carry in enumerate(carries):
                self._draft.pass_on(carry, self._earlier(place, back))
        for place, window in self._filled.items():
            window.leave(self._cells[place, 0])

    def emit(self, copy: Copy) -> None:
        """Add the scan to the new trace, and say where the old values now are that later statements read."""
        draft = self._draft
        LINE.set(self._statements[-1].line)
        draft.emit(copy)
        for place, window in self._filled.items():
            copy.homes[self._statements[place], None] = Part.whole(window.after(copy).value)
        for slot, parts in self._samples.items():
            copy.homes.update(zip([part[:2] for part in parts], self._rows(self._sampled[slot], slot[0])))
        for place, steps in self._leaving.items():
            if place in self._windows:
                continue
            if self._is_stacked(place):
                homes = [*map(self._rows(self._made[place], place).__getitem__, steps)]
            else:
                homes = [Part.whole(draft.lasts[self._earlier(place, self.run.steps - k).value].value) for k in steps]
            column = self.run.column(place)
            copy.homes.update(zip([(self.listing.values[column[k]], None) for k in steps], homes))

    def _rows(self, kept: Symbol, place: int) -> list[Part]:
        """Each step's row of a stack. One that nothing used may be NaN, so `where` keeps it out of the gradient."""
        stack = self._draft.stacks[kept.value]
        used = np.array([self.listing.values[position] in self.listing.needed for position in self.run.column(place)])
        if stack.dtype.kind == "f" and used.any() and not used.all():
            stack = np.where(used.reshape(-1, *[1] * kept.ndim), stack, 0)
        return [Part(stack.value, (spaced(k, 1), *everything(kept.shape)), kept.shape) for k in range(len(used))]
