"""Searches for the slips that reproduce a learner's numbers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from minigrad.testing.learners.courses.conventions import Convention
from minigrad.testing.learners.courses.problem import TOLERANCE, CourseTrial, agree, fits
from minigrad.testing.learners.courses.simulator.cell_graph import Guess, Slip, backpropagate
from minigrad.testing.learners.courses.simulator.flow_slips import flow_slips
from minigrad.testing.learners.courses.simulator.sum_slips import Chain, Lapse, Prediction, chains
from minigrad.testing.learners.report import Finding, listed

SHORTLIST = 6


@dataclass
class Explanation:
    """Slips in the flow through time, and for each returned gradient the lapses in gathering it."""

    convention: Convention
    guess: Guess
    chains: dict[str, Chain]

    def unexplained(self, trial: CourseTrial, prediction: Prediction, tolerance: float = TOLERANCE) -> list[str]:
        """The gradients of a trial that this does not reproduce."""
        return [
            name
            for name, chain in self.chains.items()
            if not reproduces(prediction, name, chain, trial.gradients.get(name), tolerance)
        ]

    def lapses(self) -> dict[Lapse, list[str]]:
        """The gradients that each lapse is in."""
        names = defaultdict(list)
        for name, chain in self.chains.items():
            for lapse in chain:
                names[lapse].append(name)
        return names

    def findings(self) -> list[Finding]:
        """Each slip in words."""
        texts: dict[tuple[str, str], list[str]] = defaultdict(list)  # orders of the gates share one wording
        for lapse, names in self.lapses().items():
            texts[lapse.cause, lapse.text] += names
        return [Finding(slip.cause, slip.text, slip.equations) for slip in self.guess] + [
            Finding(cause, text.format(listed(names)), tuple(map(self.convention.key, names)))
            for (cause, text), names in texts.items()
        ]


def explain(convention: Convention, trials: Sequence[CourseTrial]) -> Explanation | None:
    """The simplest explanation that is found on the first trial and holds on the others, which have other sizes."""
    first, *others = trials
    for guess in guesses(convention, first):
        explanation = fit(convention, first, guess)
        if explanation and not any(
            explanation.unexplained(trial, Prediction(convention, trial.problem, guess)) for trial in others
        ):
            return explanation
    return None


def guesses(convention: Convention, trial: CourseTrial) -> Iterator[Guess]:
    """No slip in the flow, then the likeliest single ones, pairs, and pairs added to the likeliest single one."""
    yield ()
    slips = flow_slips(convention.cell, convention.order)
    singles = shortlist(convention, trial, [(slip,) for slip in slips])
    yield from singles
    pairs = [pair for pair in combinations(slips, 2) if compatible(*pair)]
    yield from shortlist(convention, trial, pairs)
    (best,) = singles[0]
    triples = [(best, *pair) for pair in pairs if all(compatible(best, slip) for slip in pair)]
    yield from shortlist(convention, trial, triples)


def compatible(one: Slip, other: Slip) -> bool:
    """Two rules for one activation, or two orders of the gates, cannot both be in force."""
    shared = dict(one.changes).keys() & dict(other.changes).keys()
    return one is not other and not shared & {"f", "g", "i", "o", "h", "stack", "loop h"}


def shortlist(convention: Convention, trial: CourseTrial, candidates: Sequence[Guess]) -> list[Guess]:
    """The guesses whose dx and dh0 point the learner's way at the most steps. A later lapse may still rescale them."""
    problem, flow = trial.problem, backpropagate(trial.problem, candidates)
    like = convention.arrange(vars(problem))
    score = np.zeros(len(candidates))
    for key, predicted in [("x", flow.dz @ problem.Wx.T), ("h0", flow.dh0)]:
        name = convention.names[key]
        if fits(trial.gradients.get(name), like[name]):
            got = convention.batch_first(trial.gradients[name].reshape(like[name].shape))
            dot, ours, theirs = (
                np.sum(a * b, axis=(1, -1)) for a, b in [(predicted, got), (predicted, predicted), (got[None], got)]
            )
            parallel = dot >= (1 - TOLERANCE**2) * np.sqrt(ours * theirs)
            # Where a guess skips a step, the learner's dx may hold zeros or may hold anything.
            points = np.where(ours == 0, np.where(theirs == 0, 1, 0.5), parallel & (theirs > 0))
            score += points.reshape(len(candidates), -1).sum(axis=1)
    return [candidates[k] for k in np.flatnonzero(score == score.max())[:SHORTLIST]]


def fit(convention: Convention, trial: CourseTrial, guess: Guess) -> Explanation | None:
    """Looks for the lapses that, on top of `guess`, give each of the learner's gradients."""
    prediction, options = Prediction(convention, trial.problem, guess), chains(trial.problem)

    def holds(name: str, chain: Chain) -> bool:
        names = [name]
        if name not in convention.names.values() and any(lapse.cause == "gates-permuted" for lapse in chain):
            # One gate's gradient copied from another's is no permutation: all four must follow the one order.
            names = [other for other in trial.gradients if convention.key(other) == convention.key(name)]
        return all(reproduces(prediction, other, chain, trial.gradients[other]) for other in names)

    explanation = Explanation(convention, guess, {})
    for name in trial.gradients:
        chain = next((chain for chain in options if holds(name, chain)), None)
        if chain is None:
            return None
        explanation.chains[name] = chain
    if any(set(map(convention.key, names)) <= set(lapse.doubtful) for lapse, names in explanation.lapses().items()):
        return None
    return explanation


def reproduces(
    prediction: Prediction, name: str, chain: Chain, got: np.ndarray | None, tolerance: float = TOLERANCE
) -> bool:
    """Whether the predicted gradient, after these lapses, is the learner's."""
    if prediction.loses_dh0 and name == prediction.convention.names["h0"] and not np.any(got):
        return True
    return agree(got, prediction.total(name, chain), tolerance)
