"""Tries edits until the gradients are right, and confirms the result on fresh problems."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from minigrad.testing.learners.repair.edits import tiers
from minigrad.testing.learners.repair.functions import Edit, Editable, restoring
from minigrad.testing.learners.repair.sites import Site
from minigrad.testing.learners.report import Change
from minigrad.testing.learners.sandbox import guarded
from minigrad.testing.learners.tracing import Trace

SECONDS = 10.0  # of processor time, for one backward pass
MOST_EDITS = 6

Faults = Callable[[], set[str]]  # runs the code as it now is, and names what is wrong


class Bench(NamedTuple):
    """The tests that an edit must pass."""

    sequence: Faults
    one_step: Faults | None  # with nothing to carry, a slip within a step shows apart from a slip in the loop
    confirm: Callable[[], bool]  # on problems that the search has not seen


def find_repair(functions: Sequence[Editable], bench: Bench) -> list[Change]:
    """The fewest and plainest changes that were found to make everything right, or none."""
    with restoring(functions):
        return Search(functions, bench).run()


class Search:
    """Looks for one edit that mends everything. Failing that, it keeps one that mends a part, and looks again."""

    def __init__(self, functions: Sequence[Editable], bench: Bench) -> None:
        self.functions, self.bench = list(functions), bench
        self.deadline = time.process_time() + SECONDS
        self.limit = 100_000  # lines that one try may run

    def run(self) -> list[Change]:
        changes: list[Change] = []
        for _ in range(MOST_EDITS):
            found = self.best_edit(self.bench.sequence) or (self.bench.one_step and self.best_edit(self.bench.one_step))
            if not found:
                break
            function, edit = found
            edited, lines = function.apply(edit)
            self.functions[self.functions.index(function)] = edited
            edited.install(edited.text)
            changes = merged(changes, lines)
            if self.is_confirmed():
                return changes
        return []

    def best_edit(self, test: Faults) -> tuple[Editable, Edit] | None:
        """The first edit that leaves no fault, or else the one that mends the most and breaks nothing."""
        for function in self.functions:
            function.install(function.text)  # so that traced line numbers are those of this text
        trace = Trace(scopes=True)
        start = self.faults(test, trace)
        if start == set():
            return None
        self.limit = 20 * trace.steps + 2000
        best, fewest = None, start
        for tier in tiers(self.sites(trace, strict=start is not None)):
            for site, edit in tier:
                if time.process_time() > self.deadline:
                    return None
                function = site.function
                with restoring([function]), suppress(SyntaxError, ValueError):
                    function.install(function.edited(edit.spans))
                    left = self.faults(test, Trace(self.limit))
                    if left == set() and test is self.bench.sequence and self.is_confirmed():
                        return function, edit
                    is_accident = left == set() and test is self.bench.sequence
                    if left is None or is_accident or (start is not None and not left < start):
                        continue
                    if fewest is None or len(left) < len(fewest):
                        best, fewest = (function, edit), left
        return best

    def sites(self, trace: Trace, strict: bool) -> list[Site]:
        """The statements that ran."""
        found = []
        for function in self.functions:
            code = function.function.__code__
            for statement in function.statements:
                if scope := trace.scopes.get((code, statement.lineno)):
                    found.append(Site(function, statement, scope, strict))
        return found

    def faults(self, test: Faults, trace: Trace) -> set[str] | None:
        """What is wrong, or None if the code does not run."""
        with suppress(Exception), guarded(), trace:
            return test()
        return None

    def is_confirmed(self) -> bool:
        with suppress(Exception), guarded(), Trace(100 * self.limit):
            return not self.bench.sequence() and self.bench.confirm()
        return False


def merged(earlier: list[Change], later: list[Change]) -> list[Change]:
    """The changes from top to bottom, with two edits of one line shown as one."""
    changes = {(change.file, change.line): change for change in earlier}
    for change in later:
        if first := changes.get((change.file, change.line)):
            cause = change.cause if change.cause == first.cause else None
            why = " ".join(dict.fromkeys([first.why, change.why]))
            change = change._replace(before=first.before, why=why, cause=cause)
        changes[change.file, change.line] = change
    return sorted(changes.values(), key=lambda change: change[:2])
