"""One run of a learner's forward pass, and the backward passes that follow it."""

from typing import Any

import numpy as np

from minigrad.testing.learners.courses.conventions import Convention, Gradients, Malformed
from minigrad.testing.learners.courses.problem import CourseTrial, Problem
from minigrad.testing.learners.sandbox import Unwritten


class CourseAttempt:
    """Gives the learner's code its own copy of every array, and notices which of them it changes."""

    def __init__(self, convention: Convention, problem: Problem) -> None:
        self.convention = convention
        self.cache: Any = None
        self.changed: list[str] = []
        self.forward(problem)

    def forward(self, problem: Problem) -> None:
        """Sets `hs`, (N, T, H). A layer object is used again, with the weights that it already has."""
        self.problem = problem
        self.originals = self.convention.arrange(vars(problem))
        self.given = self.convention.arrange(vars(problem))
        hs, self.cache = self.convention.forward(self.given, problem, self.cache)
        if hs is None:
            raise Unwritten("forward returns None")
        hs, shape = numbers("the hidden states", hs), self.convention.upstream(problem.dhs).shape
        if hs.shape != shape:
            raise Malformed(f"forward returns hidden states of shape {hs.shape}, where {shape} belongs")
        self.hs = self.convention.batch_first(hs)

    def backward(self) -> Gradients:
        """Copies of the gradients that the learner returns. Sets `changed`."""
        dhs = self.convention.upstream(self.problem.dhs)
        returned = self.convention.backward(dhs, self.cache, self.originals)
        gradients = {name: numbers(name, value) for name, value in returned.items() if value is not None}
        if not gradients:
            raise Unwritten("backward returns no gradients")
        self.changed = [name[1:] for name, array in self.given.items() if differ(array, self.originals[name])]
        if differ(dhs, self.convention.upstream(self.problem.dhs)):
            self.changed.append("the upstream gradient")
        return gradients

    def trial(self) -> CourseTrial:
        """The problem with the result of a backward pass."""
        return CourseTrial(self.problem, self.backward())


def differ(array: np.ndarray, original: np.ndarray) -> bool:
    """Whether anything was written into `array`."""
    return not np.array_equal(array, original)


def numbers(name: str, value: Any) -> np.ndarray:
    """A float64 copy."""
    try:
        return np.array(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise Malformed(f"{name} must be one array of numbers, and is a {type(value).__name__}") from error
