"""The known slips in turning the steps' gradients into the ones that are returned.

They leave the flow through time alone, so each returned gradient can have its own.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from minigrad.testing.learners.courses.conventions import Convention, Gradients
from minigrad.testing.learners.courses.problem import GATES, Problem, columns
from minigrad.testing.learners.courses.simulator.cell_graph import Guess, backpropagate, shares
from minigrad.testing.learners.courses.simulator.flow_slips import reorderings, untransposed

NOT_SUMS = ("x", "h0")


@dataclass(frozen=True, eq=False)
class Lapse:
    """A slip in one gradient. It changes the operands of each step's share, or how much of each share is counted."""

    cause: str
    text: str  # with {} for the gradients' names
    operands: Callable[["Prediction"], dict[str, np.ndarray]] | None = None  # replaces arguments of `shares`
    counts: Callable[["Prediction"], Any] | None = None  # (T,) or a number
    doubtful: tuple[str, ...] = NOT_SUMS  # if only these gradients show it, some other slip is as likely


Chain = tuple[Lapse, ...]


class Prediction:
    """What a learner who makes the slips in `guess` would return for `problem`."""

    def __init__(self, convention: Convention, problem: Problem, guess: Guess = ()) -> None:
        self.convention, self.problem = convention, problem
        self.N, self.T, self.H = problem.dhs.shape
        self.hs, (self.dz,), (self.dh0,) = backpropagate(problem, [guess])
        self.h_prev = np.concatenate([problem.h0[:, None], self.hs[:, :-1]], axis=1)
        self.t = np.arange(self.T)
        self.skipped = [slip.skips % self.T for slip in guess if slip.skips is not None]
        self.visited = np.delete(self.t, self.skipped)
        self.loses_dh0 = any(slip.loses_dh0 for slip in guess)
        self._shares: dict[Lapse | None, Gradients] = {}

    def steps(self, name: str, chain: Chain = ()) -> np.ndarray:
        """Each step's share of a gradient, (T, *its shape)."""
        source = next((lapse for lapse in chain if lapse.operands), None)
        if source not in self._shares:
            self._shares[source] = self._share_out(source)
        steps = self._shares[source][name]
        for lapse in chain:
            if lapse.counts:
                steps = (steps.T * lapse.counts(self)).T
        return steps

    def total(self, name: str, chain: Chain = ()) -> np.ndarray:
        """A gradient as it would be returned."""
        return self.steps(name, chain).sum(axis=0)

    def gradients(self) -> Gradients:
        """All the gradients, with no lapses."""
        return {name: self.total(name) for name in self.convention.arrange(vars(self.problem))}

    def _share_out(self, source: Lapse | None) -> Gradients:
        operands = {"x": self.problem.x, "h_prev": self.h_prev, "Wx": self.problem.Wx, "dz": self.dz}
        parts = shares(**operands | (source.operands(self) if source and source.operands else {}))
        parts["h0"] = np.multiply.outer(self.t == self.visited[0], self.dh0)
        parts["x"][0][:, self.skipped] = np.nan  # never written: whatever np.empty left there
        steps = [self.convention.arrange({key: part[t] for key, part in parts.items()}) for t in self.t]
        return {name: np.stack([step[name] for step in steps]) for name in steps[0]}


def operand_lapses(problem: Problem) -> Iterator[Lapse]:
    """A product with the wrong array."""

    def ahead(when: Callable[[np.ndarray], np.ndarray], p: Prediction) -> Gradients:
        return {"h_prev": np.where(when(p.t)[:, None], p.hs, p.h_prev)}

    text = "This step's hidden state stands where the previous one belongs, in {}"
    for when, where in [
        (lambda t: t >= 0, "."),
        (lambda t: t > 0, ", at every step but t = 0."),
        (lambda t: t == 0, ", at t = 0. Is the initial state overwritten after it is cached?"),
    ]:
        yield Lapse("state-off-by-one", text + where, partial(ahead, when))

    def restacked(order: str, p: Prediction) -> Gradients:
        return {"dz": p.dz[..., columns(order, p.H)]}

    if problem.cell == "lstm":
        for _, order in reorderings(GATES):
            text = "The gates come in another order in {} than in the weights."
            yield Lapse("gates-permuted", text, partial(restacked, order), doubtful=())

    def as_it_stands(gates: str, p: Prediction) -> Gradients:
        return {"Wx": untransposed(p.problem.Wx, gates)}

    if len(problem.Wx) == len(problem.Wh):
        for gates in [GATES, *GATES]:
            text = "The input weight is not transposed in {}, which runs only when it is square."
            yield Lapse("missing-transpose", text, partial(as_it_stands, gates), doubtful=())


def step_lapses() -> Iterator[Lapse]:
    """Steps that are missing from a sum."""

    def only(end: int, p: Prediction) -> np.ndarray:
        return p.t == p.visited[end]

    def without(end: int, p: Prediction) -> np.ndarray:
        return ~only(end, p)

    # Without its first share, dWh is also what zeros in the place of h0 would give.
    for end, which, doubtful in [(0, "first", (*NOT_SUMS, "Wh")), (-1, "last", NOT_SUMS)]:
        text = f"Each step overwrites {{}} (= where += belongs), so only the {which} step's share is left."
        yield Lapse("overwritten-not-accumulated", text, counts=partial(only, end))
        text = f"The {which} step is left out of {{}}."
        yield Lapse("loop-bounds", text, counts=partial(without, end), doubtful=doubtful)


def mean_lapses() -> Iterator[Lapse]:
    """Sums that are divided by their number of terms."""
    counts = {"batch": lambda p: 1 / p.N, "steps": lambda p: 1 / p.T, "batch and the steps": lambda p: 1 / (p.N * p.T)}
    for axis, count in counts.items():
        text = f"A mean over the {axis} stands where a sum belongs, in {{}}."
        yield Lapse("mean-for-sum", text, counts=count)


def chains(problem: Problem) -> list[Chain]:
    """Every way to go wrong in one gradient with up to two lapses, the simplest first."""
    kinds = [[None, *kind] for kind in (operand_lapses(problem), step_lapses(), mean_lapses())]
    every = (tuple(filter(None, choice)) for choice in product(*kinds))
    return sorted((chain for chain in every if len(chain) <= 2), key=len)
