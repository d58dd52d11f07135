"""Every loop of a trace. Inner loops are rolled first, which leaves the steps of an outer one short and alike."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.graphs.lines import BackwardLine, Line
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.rolling.copying import Copy
from minigrad.compiler.rolling.draft import NotRolled, StartsLater
from minigrad.compiler.rolling.listing import Listing
from minigrad.compiler.rolling.loop import RolledLoop
from minigrad.compiler.rolling.repeats import FEWEST_STEPS, Run, ending_at, runs_in, stretches

FEWEST_OPS = 48  # in all of a loop's steps. With fewer, a scan gains nothing.
SHORT = 128  # A loop of fewer ops is better written out in the step of the loop around it, if there is one.
_FREE = {"reshape", "transpose", "result"}  # ops that take no time


class PythonLoop(NamedTuple):
    """A loop of the user's under `jit`. `line` is the last one of its body that computes anything."""

    file: str
    line: int
    steps: int
    why_not: str = ""  # the reason, if it was not rolled

    @property
    def is_rolled(self) -> bool:
        return not self.why_not


class Rolling:
    """The `loops` that can be rolled in one pass over a listing, since none of them lies in another."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.loops: list[RolledLoop] = []
        self._refused: list[tuple[Run, str]] = []
        self._is_taken = bytearray(len(listing.values))
        runs = [run for run in runs_in(map(listing.kind, range(len(listing.values)))) if self._is_worth_rolling(run)]
        for run in sorted(runs, key=lambda run: (self._only_joins(run), run.size < SHORT, run.period)):
            # One that only joins arrays, as `np.array` of a list of pairs does, waits for the loop that made them.
            if self._is_free(run) and not (self._only_joins(run) and self._has_rolled_work()):
                self._roll(run)

    def _step_of(self, run: Run) -> list[Value]:
        return self.listing.values[run.start : run.start + run.period]

    def _is_worth_rolling(self, run: Run) -> bool:
        step = self._step_of(run)
        if all(value.op.name in _FREE for value in step):
            return False
        return run.size >= FEWEST_OPS or any(isinstance(value.op, Scan) for value in step)

    def _only_joins(self, run: Run) -> bool:
        return all(value.op.name in {*_FREE, "concatenate"} for value in self._step_of(run))

    def _has_rolled_work(self) -> bool:
        return bool(self.loops) and not self._only_joins(self.loops[0].run)

    def _is_free(self, run: Run) -> bool:
        return self._is_taken.find(1, run.start, run.stop) < 0

    def _roll(self, run: Run) -> None:
        reason = "its steps do not take their operands from the same places"
        for attempt, is_last in self._ways_to_cut(run):
            loops = []
            for stretch in attempt:
                try:
                    loops.append(self._loop(stretch))
                except NotRolled as refusal:
                    reason = str(refusal)
            if len(loops) > 1 and not is_last and any(loop.carries_whole for loop in loops):
                continue  # one scan, which goes unevenly, copies it only once
            if 2 * sum(loop.run.size for loop in loops) >= run.size:
                self.loops += loops
                self._is_taken[run.start : run.stop] = bytes([1]) * run.size
                return
        self._refused.append((run, reason))

    def _ways_to_cut(self, run: Run) -> Iterator[tuple[list[Run], bool]]:
        """Lists of stretches that are long enough, the most promising first, each with whether it is the last."""
        even = [*stretches(self.listing, run, evenly=True)]
        ((usual, count),) = Counter(stretch.steps for stretch in even).most_common(1)
        if count >= FEWEST_STEPS and run.period < usual * run.period < max(SHORT, FEWEST_STEPS * run.period):
            yield self._long(ending_at(run.stop, usual * run.period, run.size), True), False  # a loop of short loops
        yield [stretch for stretch in even if stretch.steps >= FEWEST_STEPS], len(even) == 1
        if len(even) > 1:
            yield self._long(run, False), True

    def _long(self, run: Run, evenly: bool) -> list[Run]:
        return [stretch for stretch in stretches(self.listing, run, evenly) if stretch.steps >= FEWEST_STEPS]

    def _loop(self, run: Run) -> RolledLoop:
        while run.steps >= FEWEST_STEPS - 1:
            try:
                return RolledLoop(self.listing, run)
            except StartsLater as later:
                run = run.between(later.steps, run.steps)
        raise NotRolled("too few of its steps are alike")

    def emit(self, copy: Copy) -> list[Value]:
        """Fill the new trace, and give its outputs."""
        position = 0
        for loop in [*sorted(self.loops, key=lambda loop: loop.run.start), None]:
            for kept in range(position, loop.run.start if loop else len(self.listing.values)):
                copy.statement(kept)
            if loop:
                loop.emit(copy)
                position = loop.run.stop
        return [copy.read(y).value for y in self.listing.outputs]

    def rolled(self) -> list[PythonLoop]:
        return [PythonLoop(*self._line(loop.run), loop.run.steps) for loop in self.loops if self._is_users(loop.run)]

    def not_rolled(self) -> list[PythonLoop]:
        """For a listing in which nothing rolls. A loop whose steps differ shows only by its lines coming round."""
        values = self.listing.values
        ends = [0, *[k for k in range(1, len(values)) if values[k].line != values[k - 1].line], len(values)]
        found = [(run, run.steps, reason) for run, reason in self._refused]
        for run in runs_in([(value.op.name, value.line) for value in values]):
            found.append((run, run.steps, "its steps differ in their shapes, dtypes or options"))
        for run in runs_in([values[k].line for k in ends[:-1]]):
            whole = Run(ends[run.start], ends[run.stop] - ends[run.start], 1)
            found.append((whole, run.steps, "its steps differ in their ops"))
        found = [entry for entry in found if self._is_worth_rolling(entry[0]) and self._is_users(entry[0])]
        return [PythonLoop(*self._line(run), steps, reason) for run, steps, reason in found]

    def _is_users(self, run: Run) -> bool:
        """A backward pass that was traced step by step repeats too, and so may what arranges a scan's results."""
        values = self.listing.values[run.start : run.stop]
        return not self._only_joins(run) and not any(isinstance(value.line, BackwardLine) for value in values)

    def _line(self, run: Run) -> Line:
        return self.listing.values[run.stop - 1].line
