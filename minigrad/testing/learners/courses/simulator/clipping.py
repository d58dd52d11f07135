"""Searches for the clipping that makes a backward pass go wrong only when its gradients are large."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np

from minigrad.testing.learners.courses.problem import CourseTrial, agree, fits
from minigrad.testing.learners.courses.simulator.cell_graph import Guess, Slip, with_rule
from minigrad.testing.learners.courses.simulator.explaining import Explanation, shortlist
from minigrad.testing.learners.courses.simulator.sum_slips import Prediction
from minigrad.testing.learners.report import Finding, listed

CAUSE = "clipped-inside-backward"
ADVICE = " Return the true gradients, and clip them in the training loop, just before the update."
ROUND = [digits * 10.0**power for power in range(-2, 4) for digits in (1, 1.5, 2, 2.5, 3, 4, 5)]
LOOSE = 1e-3  # clipping shrinks the values but not their rounding errors
INNER: dict[str, list[tuple[str, ...]]] = {
    "dz": [("z",)],
    "The upstream gradient": [("output",)],
    "The gradient of the hidden state": [("h_prev",), ("carried h",), ("both uses of h",)],
    "The gradient of the cell state": [("c_prev",), ("c",)],
    "The gradient of each state": [("h_prev", "c_prev"), ("both uses of h", "c")],
}


def by_value(array: np.ndarray, limit: float) -> np.ndarray:
    """Each element within the limit."""
    return np.clip(array, -limit, limit)


def by_norm(array: np.ndarray, limit: float, size: float | None = None) -> np.ndarray:
    """Scaled down if `size`, by default the array's own norm, is over the limit."""
    return array * (limit / max(limit, norm(array) if size is None else size))


def norm(*arrays: np.ndarray) -> float:
    """The norm of all the elements together."""
    return float(np.sqrt(sum(np.nansum(array**2) for array in arrays)))


def explain_clipping(base: Explanation, trials: Sequence[CourseTrial]) -> list[Finding] | None:
    """The clipping that, on top of `base`, reproduces trials of growing size: none if `base` does, None if unknown."""
    failing = [t for t in trials if base.unexplained(t, Prediction(base.convention, t.problem, base.guess))]
    if not failing:
        return []
    for guess in inner_guesses(base, failing[0]):
        findings = clipped_results(replace(base, guess=guess), trials)
        if findings is not None:
            return [Finding(CAUSE, slip.text) for slip in guess[len(base.guess) :]] + findings or None
    return None


def inner_guesses(base: Explanation, trial: CourseTrial) -> Iterator[Guess]:
    """The flow as it is, then the likeliest ways to clip it inside the loop."""
    yield base.guess
    slips = []
    for kind, limit in product(("value", "norm"), ROUND):

        def rule(g: np.ndarray, N: int, kind: str = kind, limit: float = limit) -> np.ndarray:
            if kind == "value":
                return by_value(g, limit)
            batches = g.reshape(-1, N * g.shape[1])  # one to a guess
            return (batches * limit / np.maximum(limit, np.linalg.norm(batches, axis=1)[:, None])).reshape(g.shape)

        def change(y: Any, s: Any, rule: Any = rule) -> Any:
            return with_rule(y, partial(rule, N=s.N))

        for what, choices in INNER.items():
            text = f"{what} is clipped by {kind} to {limit:g} at each step.{ADVICE}"
            slips.append([Slip(CAUSE, text, (), tuple((site, change) for site in sites)) for sites in choices])
    for place in range(len(INNER)):  # in one run, each change would be worked out for five times the rows
        candidates = [(*base.guess, slip) for choices in slips[place :: len(INNER)] for slip in choices]
        yield from shortlist(base.convention, trial, candidates)[:3]


def clipped_results(explanation: Explanation, trials: Sequence[CourseTrial]) -> list[Finding] | None:
    """How each gradient that the explanation does not reproduce is clipped on its way out."""
    convention = explanation.convention
    predictions = [Prediction(convention, trial.problem, explanation.guess) for trial in trials]
    failing = {name for pair in zip(trials, predictions) for name in explanation.unexplained(*pair, LOOSE)}
    steps = [{name: p.steps(name, chain) for name, chain in explanation.chains.items()} for p in predictions]
    clipped = [name for name in explanation.chains if name in failing]
    if not all(fits(trials[-1].gradients.get(name), steps[-1][name][0]) for name in clipped):
        return None
    joint = [norm(*(shares[name].sum(axis=0) for name in clipped)) for shares in steps]
    largest = [trials[-1].gradients[name] for name in clipped]

    names = defaultdict(list)
    for name, last in zip(clipped, largest):
        # At the largest scale the result has run into its limit, and so shows it.
        limits = [limit for limit in [np.abs(last).max(), norm(last), norm(*largest), *ROUND] if 0 < limit < np.inf]
        for (how, clip), limit in product(METHODS.items(), limits):
            if all(
                agree(trial.gradients.get(name), clip(shares[name], limit, size), LOOSE)
                for trial, shares, size in zip(trials, steps, joint)
            ):
                names[how.format(f"{limit:.3g}")].append(name)
                break
        else:
            return None
    return [Finding(CAUSE, f"Backward clips {listed(group)} {how}.{ADVICE}") for how, group in names.items()]


# (each step's share, the limit, the norm of all the clipped gradients together) -> the returned gradient
METHODS: dict[str, Callable[[np.ndarray, float, float], np.ndarray]] = {
    "by value to {}": lambda steps, limit, joint: by_value(steps.sum(axis=0), limit),
    "by norm to {}": lambda steps, limit, joint: by_norm(steps.sum(axis=0), limit),
    "to a joint norm of {}": lambda steps, limit, joint: by_norm(steps.sum(axis=0), limit, joint),
    "by value to {}, each step's share": lambda steps, limit, joint: by_value(steps, limit).sum(axis=0),
    "by norm to {}, each step's share": lambda steps, limit, joint: np.sum([by_norm(s, limit) for s in steps], axis=0),
    "by value to {}, after each step": lambda steps, limit, joint: running(by_value, steps, limit),
    "by norm to {}, after each step": lambda steps, limit, joint: running(by_norm, steps, limit),
}


def running(clip: Callable[[np.ndarray, float], np.ndarray], steps: np.ndarray, limit: float) -> np.ndarray:
    """A sum from the last step to the first that is clipped as it grows."""
    return reduce(lambda total, share: clip(total + share, limit), steps[::-1], np.zeros_like(steps[0]))
