"""The problems on which edits of a course's backward pass are tried."""

from contextlib import suppress

from minigrad.testing.learners.courses.attempt import Attempt
from minigrad.testing.learners.courses.conventions import Convention, Malformed, names_used
from minigrad.testing.learners.courses.judging import STALE, best_layout, compare, forward_fault
from minigrad.testing.learners.courses.problem import LARGE, SMALL, agree, draw
from minigrad.testing.learners.courses.second_call import repeat
from minigrad.testing.learners.courses.simulator.sum_slips import Prediction
from minigrad.testing.learners.repair.functions import backward_code
from minigrad.testing.learners.repair.search import Bench, Probe, find_repair
from minigrad.testing.learners.report import Change, Check
from minigrad.testing.learners.sandbox import Crash, Unwritten
from minigrad.testing.learners.tracing import Trace

FRESH = [(3, 7, 5, 4), (5, 2, 3, 7)]  # N, T, D, H


def repair(convention: Convention, check: Check) -> list[Change]:
    """The changes that make a wrong backward pass right, or none."""
    problem = convention.adapt(draw(convention.cell, 2, 4, 5, 3))
    with suppress(Crash, Malformed, Unwritten):
        convention = best_layout(convention, problem)
        if not forward_fault(convention, problem):
            twice = "mutates-input" in check.causes or any(STALE in line for line in check.lines)
            bench = Bench([probe(convention, steps, twice) for steps in (1, 2, 4)], lambda: is_right(convention))
            return find_repair(backward_code(convention.function("forward"), convention.function("backward")), bench)
    return []


def probe(convention: Convention, steps: int, twice: bool) -> Probe:
    """A quick test on one problem, whose gradients are large enough to be clipped."""
    problem = convention.adapt(draw(convention.cell, 2, steps, 5, 3)).scaled(2**10 / SMALL)
    truth = Prediction(convention, problem).gradients()
    if convention.name == "book" and "dh" not in names_used(convention.function("backward")):
        del truth["dh"]

    def run() -> set[str]:
        attempt = Attempt(convention, problem)
        wrong = set()
        for call in range(1 + twice):
            got = attempt.backward()
            wrong |= {f"{name} {call}" for name, right in truth.items() if not agree(got.get(name), right)}
        return wrong | set(attempt.changed)

    return run


def is_right(convention: Convention) -> bool:
    """Whether every gradient is right on problems of other sizes, and nothing is changed that should only be read."""
    problems = [convention.adapt(draw(convention.cell, *size)) for size in FRESH]
    trials = [Attempt(convention, p.scaled(scale)).trial() for p in problems for scale in (1, LARGE[-1] / SMALL)]
    return not compare(convention, trials)[0] and repeat(convention, problems[0], []) == (None, [])


def functions_run(convention: Convention) -> set[str]:
    """The qualified names of the functions that a check of this implementation covers."""
    with Trace() as trace, suppress(Crash, Malformed, Unwritten):
        Attempt(convention, convention.adapt(draw(convention.cell, 2, 2, 3, 3))).backward()
    return trace.functions
