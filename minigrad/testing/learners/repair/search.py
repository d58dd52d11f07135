"""Tries edits until the gradients are right, and confirms the result on fresh problems."""

import ast
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from minigrad.testing.learners.repair.edits import tiers
from minigrad.testing.learners.repair.functions import Edit, Editable, merged, restoring
from minigrad.testing.learners.repair.sites import Site
from minigrad.testing.learners.report import Change
from minigrad.testing.learners.sandbox import guarded
from minigrad.testing.learners.watching import Watch

SECONDS = 9.0  # of processor time, for one backward pass
PATIENCE = 3.0  # how long to hope for a single edit before settling for one that mends a part
MOST_EDITS = 16

Probe = Callable[[], set[str]]  # runs the code as it now is on one problem, and names what is wrong
Faults = set[str] | None  # None if the code does not run


class Bench(NamedTuple):
    """The tests that an edit must pass."""

    probes: list[Probe]  # on harder and harder problems. One step has nothing to carry, so slips show up apart.
    confirm: Callable[[], bool]  # on problems that the search has not seen
    detached: Probe  # names the gradients and weights that a reference from before the call no longer shows


def find_repair(functions: Sequence[Editable], bench: Bench) -> list[Change]:
    """The fewest and plainest changes that were found to make everything right, or none."""
    with restoring(functions):
        return Search(functions, bench).run()


class Search:
    """Looks for one edit that mends everything. Failing that, it keeps one that mends a part, and looks again."""

    def __init__(self, functions: Sequence[Editable], bench: Bench) -> None:
        self.functions, self.bench = list(functions), bench
        self.began = time.thread_time()
        self.limit = 100_000  # lines that one try may run, so that an edit cannot loop or fill the memory

    def run(self) -> list[Change]:
        changes: list[Change] = []
        for _ in range(MOST_EDITS):
            if not (found := self.best_edit(hurry=bool(changes))):
                break
            function, edit = found
            edited, lines = function.apply(edit)
            self.functions[self.functions.index(function)] = edited
            edited.install(edited.text)
            changes = merged(changes, lines)
            if self.is_confirmed():
                return changes
        return []

    def best_edit(self, hurry: bool) -> tuple[Editable, Edit] | None:
        """The first edit that leaves no fault, or else the one that mends the most and breaks nothing."""
        for function in self.functions:
            function.install(function.text)  # so that traced line numbers are those of this text
        watch = Watch(scopes=True)
        runs = self.faults(self.bench.probes[-1], watch) is not None
        self.limit = 20 * watch.steps + 2000
        start = {probe: faults for probe in self.bench.probes if (faults := self.faults(probe)) is not None and runs}
        first = next((probe for probe in start if start[probe]), self.bench.probes[-1])
        detached = self.faults(self.bench.detached)
        best, fewest = None, float("inf")
        for tier in tiers(self.sites(watch, strict=runs), lambda site: self.is_suspect(site, first, start)):
            for site, edit in tier:
                elapsed = time.thread_time() - self.began
                if elapsed > SECONDS or (best and elapsed > PATIENCE and not hurry):
                    return best if elapsed < SECONDS else None
                with restoring([site.function]), suppress(SyntaxError, ValueError):
                    site.function.install(site.function.edited(edit.spans))
                    left = self.left_over(first, start)
                    if left >= fewest or not self.keeps_references(site, edit, detached):
                        continue
                    if left == 0 and self.is_confirmed():
                        return site.function, edit
                    if left:  # with none left and no confirmation, it was right by accident
                        best, fewest = (site.function, edit), left
            if best and hurry:
                break
        return best

    def left_over(self, first: Probe, start: dict[Probe, set[str]]) -> float:
        """How many faults an edit leaves: infinity unless it mends some in the first failing probe and adds none."""
        faults = self.faults(first)
        if faults is None or (start and not faults < start[first]):
            return float("inf")
        left = len(faults)
        for probe in start.keys() - {first}:
            if (faults := self.faults(probe)) is None or not faults <= start[probe]:
                return float("inf")
            left += len(faults)
        return left

    def keeps_references(self, site: Site, edit: Edit, before: Faults) -> bool:
        """An optimizer holds on to the arrays that it was given, so an edit may not put new ones in their places."""
        if before is None and not site.moves_store(edit):
            return True  # the code did not run, and whatever it now detaches it was written to detach
        after = self.faults(self.bench.detached)
        return after is not None and after <= (before or set())

    def is_suspect(self, site: Site, first: Probe, start: dict[Probe, set[str]]) -> bool:
        """A line that feeds a right gradient is right itself. Spoiling the line shows whether it does."""
        statement = site.statement
        if not start or not isinstance(statement, ast.Assign | ast.AugAssign) or site.target not in site.arrays:
            return True
        # A slip in a carry may spare a gradient over two steps, though not over many.
        probe = first if first is self.bench.probes[0] else self.bench.probes[-1]
        with restoring([site.function]):
            spoilt = site.function.span(statement.value, f"({site.source(statement.value)}) * 1.5")
            site.function.install(site.function.edited([spoilt]))
            faults = self.faults(probe)
        return faults is None or faults <= start[probe]

    def sites(self, watch: Watch, strict: bool) -> list[Site]:
        """The statements that ran. A constructor's slip is often a wrong shape, which need not make the code fail."""
        return [
            Site(function, statement, scope, strict and function.tree.name != "__init__")
            for function in self.functions
            for statement in function.statements
            if (scope := watch.scopes.get((function.function.__code__, statement.lineno)))
        ]

    def faults(self, probe: Probe, watch: Watch | None = None) -> Faults:
        with suppress(Exception), guarded(), watch or Watch(self.limit):
            return probe()
        return None

    def is_confirmed(self) -> bool:
        with suppress(Exception), guarded(), Watch(100 * self.limit):
            return not self.bench.probes[-1]() and self.bench.confirm()
        return False
