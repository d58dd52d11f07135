"""Faults that show only when a learner's code is called again."""

from dataclasses import replace

import numpy as np

from minigrad.testing.learners.courses.attempt import CourseAttempt
from minigrad.testing.learners.courses.conventions import Book, Convention, Gradients, Malformed
from minigrad.testing.learners.courses.problem import Problem, agree
from minigrad.testing.learners.nests import arrays_in, detached
from minigrad.testing.learners.report import Finding, listed
from minigrad.testing.learners.sandbox import Crash, Unwritten

CAUSE = "mutates-input"
ADVICE = "Make a new array (a = a + b, not a += b), and read the cache without changing it or popping from it."


def repeat(convention: Convention, problem: Problem, ignored: list[str]) -> tuple[Finding | None, list[str]]:
    """What backward changes that it should only read, and the gradients that depend on an earlier batch."""

    def differing(one: Gradients, other: Gradients) -> list[str]:
        names = [name for name in one if name not in ignored and np.isfinite(one[name]).all()]
        return [name for name in names if not agree(other.get(name), one[name])]

    attempt = CourseAttempt(convention, problem)
    first = attempt.backward()
    if attempt.changed:
        return Finding(CAUSE, f"The code writes into {listed(attempt.changed)}, which is the caller's. {ADVICE}"), []
    try:
        second = "gives other gradients." if differing(first, attempt.backward()) else None
    except (Crash, Malformed, Unwritten) as error:
        second = f"fails: {error}"

    # A new forward pass makes a new cache, so what still differs after one is kept somewhere else.
    batch = replace(problem, x=-problem.x)
    attempt.forward(batch)
    if stale := differing(CourseAttempt(convention, batch).backward(), attempt.backward()):
        return None, stale
    text = f"Backward changes its own cache, so a second call {second}\n{ADVICE}"
    return Finding(CAUSE, text) if second else None, []


def detached_grads(convention: Convention, problem: Problem) -> set[str]:
    """The gradients that a model would miss, which collects its layers' `grads` once and then runs both passes."""
    if not isinstance(convention, Book):
        return set()
    attempt = CourseAttempt(convention, problem)
    held = arrays_in({"grads": getattr(attempt.cache, "grads", None)})
    attempt.forward(problem)
    attempt.backward()
    return detached(held, {"grads": getattr(attempt.cache, "grads", None)})
