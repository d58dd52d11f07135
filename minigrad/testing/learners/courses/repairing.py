"""The problems on which edits of a course's backward pass are tried."""

from contextlib import suppress
from dataclasses import replace
from types import FunctionType

import numpy as np

from minigrad.testing.learners.courses.attempt import CourseAttempt
from minigrad.testing.learners.courses.conventions import Book, Convention, Malformed, names_used
from minigrad.testing.learners.courses.judging import STALE, best_layout, compare, forward_fault
from minigrad.testing.learners.courses.problem import LARGE, SMALL, Problem, agree, columns, draw
from minigrad.testing.learners.courses.second_call import detached_grads, repeat
from minigrad.testing.learners.courses.simulator.sum_slips import Prediction
from minigrad.testing.learners.functions import names_in, reachable, their_functions
from minigrad.testing.learners.repair.functions import Editable, backward_code, editable
from minigrad.testing.learners.repair.search import Bench, Probe, find_repair
from minigrad.testing.learners.report import Change, Check
from minigrad.testing.learners.sandbox import Crash, Unwritten
from minigrad.testing.learners.watching import Watch

FRESH = [(3, 7, 5, 4), (5, 2, 3, 7)]  # N, T, D, H


def repair(convention: Convention, check: Check) -> list[Change]:
    """The changes that make a wrong backward pass right, or none."""
    problem = convention.adapt(draw(convention.cell, 2, 4, 5, 3))
    with suppress(Crash, Malformed, Unwritten):
        convention = best_layout(convention, problem)
        if not forward_fault(convention, problem):
            twice = "mutates-input" in check.causes or any(STALE in line for line in check.lines)
            probes = [probe(convention, one, twice) for one in harder_and_harder(convention.cell)]
            bench = Bench(probes, lambda: is_right(convention), lambda: detached_grads(convention, problem))
            return find_repair(code_to_edit(convention), bench)
    return []


def code_to_edit(convention: Convention) -> list[Editable]:
    """The backward pass, after the constructors that make the arrays which it fills. Their lines come first."""
    forward = convention.function("forward")
    functions = backward_code(forward, convention.function("backward"))
    if not functions or not isinstance(convention, Book) or not isinstance(forward, FunctionType):
        return functions
    methods = [f for value in list(vars(convention.namespace).values()) for f in their_functions(value)]
    spared = {"params", *(name for function in reachable(forward) for name in names_in(function))}
    constructors = (editable(f, spared=spared) for f in dict.fromkeys(methods) if f.__name__ == "__init__")
    return [*filter(None, constructors), *functions]


def harder_and_harder(cell: str) -> list[Problem]:
    """One step carries nothing, and two with the forget gate shut carry only h's gradient. So slips show up apart."""
    one, two, four = (draw(cell, 2, steps, 5, 3) for steps in (1, 2, 4))
    if cell != "lstm":
        return [one, two, four]
    b = two.b.copy()
    b[columns("f", len(two.Wh))] = -30
    return [one, replace(two, b=b), two, four]


def probe(convention: Convention, problem: Problem, twice: bool) -> Probe:
    """A quick test on one problem, whose gradients are made large enough to be clipped."""
    problem = convention.adapt(problem).scaled(2**10 / SMALL)
    truth = Prediction(convention, problem).gradients()
    truth = {name: right for name, right in truth.items() if not 0 < np.abs(right).max() < 1e-6}  # a shut gate's
    if convention.name == "book" and "dh" not in names_used(convention.function("backward")):
        del truth["dh"]

    def run() -> set[str]:
        attempt = CourseAttempt(convention, problem)
        wrong = set()
        for call in range(1 + twice):
            got = attempt.backward()
            wrong |= {f"{name} {call}" for name, right in truth.items() if not agree(got.get(name), right)}
        return wrong | set(attempt.changed) | detached_grads(convention, problem)

    return run


def is_right(convention: Convention) -> bool:
    """Whether every gradient is right on problems of other sizes, and nothing is changed that should only be read."""
    problems = [convention.adapt(draw(convention.cell, *size)) for size in FRESH]
    trials = [CourseAttempt(convention, p.scaled(scale)).trial() for p in problems for scale in (1, LARGE[-1] / SMALL)]
    is_wrong = forward_fault(convention, problems[0]) or compare(convention, trials)[0]
    return not is_wrong and repeat(convention, problems[0], []) == (None, [])


def functions_run(convention: Convention) -> set[str]:
    """The qualified names of the functions that a check of this implementation covers."""
    with Watch() as watch, suppress(Crash, Malformed, Unwritten):
        CourseAttempt(convention, convention.adapt(draw(convention.cell, 2, 2, 3, 3))).backward()
    return watch.functions
