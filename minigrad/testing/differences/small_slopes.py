"""Slopes that are too small for finite differences, such as that of x[1] in `np.sum(np.exp(x))` at [30, -30].

The engine can compute them, so it is asked for a second opinion on a hand-written gradient. Its word is enough to
confirm one. It is not enough to condemn one, since two right formulas may round a tiny slope very differently.
"""

from contextlib import suppress

import numpy as np

from minigrad.testing.adapters.backward_passes import Linearize
from minigrad.testing.differences import probes
from minigrad.testing.differences.comparison import LineFinding, Point, Verdict
from minigrad.testing.differences.patterns import as_mismatch
from minigrad.testing.verdicts import GradientMismatch, first_few


def review(
    point: Point, findings: list[LineFinding], engine: Linearize | None
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Notes on the elements whose slopes were too small to measure, and the names of those that stay unchecked."""
    unseen = np.array([finding.line.span.start for finding in findings if _is_unseen(point, finding)], int)
    if not unseen.size:
        return (), ()
    arguments, claimed = point.function.arguments, point.C[0]

    def names(elements: np.ndarray) -> list[str]:
        return [arguments.slot_of(i).element(i) for i in elements]

    notes = [f"Finite differences cannot see the slopes of {first_few(names(unseen))}: they are lost in f's rounding."]
    if engine and (second := _second_opinion(point, engine)) is not None:
        share = max(1e-4, 1e3 * point.function.claim_eps)
        unseen = unseen[~(np.abs(claimed - second) <= share * np.abs(second))[unseen]]
        if not unseen.size:
            return (f"{notes[0]} The engine's gradient confirms them.",), ()
        i = unseen[np.abs(claimed - second)[unseen].argmax()]
        dispute = f"the backward pass gives {claimed[i]:.6g} and the engine {second[i]:.6g}"
        notes.append(f"At {arguments.place(i, point.x)}, {dispute}. Either may have lost it to rounding.")
        if error := _mismatch_where_visible(point, i):
            error.args = (
                f"{error}\nThis is with the arguments scaled down. At the given ones the slope is too small to "
                f"measure, but {dispute}.",
            )
            raise error
    return tuple(notes), tuple(names(unseen))


def _is_unseen(point: Point, finding: LineFinding) -> bool:
    """A claim of 0 has no size to be measured against, so it counts as seen if the doubt is negligible.

    So does a claim that is only what rounding left of terms that cancel. It changes with the arguments' last bits.
    """
    seen, line = finding.comparison, finding.line
    if not line.is_element or finding.is_between_steps or seen.is_resolved:
        return False
    if seen.uncertainty[0] > point.function.eps**0.45:
        return True
    return bool(seen.claimed.any() and abs(seen.claimed[0]) > np.ptp(point.jiggled(0)[:, line.span]))


def _second_opinion(point: Point, engine: Linearize) -> np.ndarray | None:
    """The engine's gradient, if it can run f and agrees about the slopes that could be measured."""
    function = point.function
    with suppress(Exception):  # f may be any code at all
        pullback = engine(*function.arguments.build(point.x))[1]
        second = function.arguments.flatten(pullback(function.upstream(point.G[0])))[0]
        if np.abs(second - point.C[0]).max() <= 0.01 * np.abs(point.C[0]).max():
            return second
    return None


def _mismatch_where_visible(point: Point, i: int) -> GradientMismatch | None:
    """Smaller arguments saturate less. A wrong formula stays wrong there, where finite differences can prove it."""
    function = point.function
    line = probes.element(function.arguments.slot_of(i), i)
    for factor in (0.7, 0.3, 0.1, 0.01):
        x = function.arguments.rounded(factor * point.x)
        if not np.isfinite(function.value(x)).all():
            continue
        smaller = Point(function, x, point.rng)
        finding = smaller.judge(line)
        if finding.verdict is Verdict.WRONG and np.isfinite(smaller.C).all() and not smaller.may_be_kink(finding):
            return as_mismatch(smaller, [finding])
        if finding.comparison.is_resolved:
            break
    return None
