"""The verdict on a backward pass at one point: measure along every line, and settle the doubts that remain."""

from itertools import islice

import numpy as np

from minigrad.testing.adapters.backward_passes import Linearize
from minigrad.testing.differences import kinks, probes, small_slopes
from minigrad.testing.differences.comparison import LineFinding, Point, Verdict
from minigrad.testing.differences.flat_function import FlatFunction
from minigrad.testing.differences.patterns import SMALL_GAP_CAUSE, as_mismatch, narrow
from minigrad.testing.verdicts import GradientMismatch, Inconclusive, Report, first_few


def judge(function: FlatFunction, g: np.ndarray, rng: np.random.Generator, engine: Linearize | None) -> Report:
    """The report, or an error. g is any upstream gradient, and `engine` a second witness for the smallest slopes."""
    try:
        function.require_no_side_effects(g)
        report = _check(Point(function, function.arguments.x, rng), engine)
    except (GradientMismatch, Inconclusive):
        function.require_repeatable(30)  # a function that is only sometimes random explains any failure
        raise
    function.require_repeatable(1)
    return report


def _check(point: Point, engine: Linearize | None) -> Report:
    findings, notes = _survey(point), []
    doubtful = [finding for finding in findings if finding.verdict is not Verdict.RIGHT]
    if wrong := [f for f in doubtful if f.verdict is Verdict.WRONG and not point.may_be_kink(f)]:
        _require_no_staircase(point, wrong[0])
        raise as_mismatch(point, wrong)
    if doubtful:
        notes.append(f"f has no clear slope {_place(point, doubtful[0])}, so the gradient was checked on each side.")
        point, findings = _check_nearby(point, doubtful)
    uncertainty = {slot.name: 0.0 for slot in point.function.arguments.slots}
    for finding in findings:
        name, allowed = finding.line.slot.name, finding.comparison.allowed[0] / np.abs(finding.line.v).max()
        uncertainty[name] = max(uncertainty[name], float(allowed))
    report = Report(uncertainty, (*_remarks(point, findings), *notes))
    return report.adding(*small_slopes.review(point, findings, engine))


def _remarks(point: Point, findings: list[LineFinding]) -> list[str]:
    """What a reader should know about how these lines came to pass."""
    notes = [
        f"{slot.name} was checked by random projections, and at a sample of its elements."
        for slot in point.slots
        if probes.is_large(slot, point.function)
    ]
    if slight := [finding for finding in findings if finding.gap]:
        names, gap = list(dict.fromkeys(f.line.slot.name for f in slight)), max(f.gap for f in slight)
        percent = np.format_float_positional(100 * gap, precision=2, fractional=False, trim="-")
        notes.append(
            f"The gradient of {first_few(names)} differs from finite differences by up to {percent}% of a slope, "
            f"and a gap below 0.01% passes. {SMALL_GAP_CAUSE}"
        )
    if stepped := next((f for f in findings if f.is_between_steps and f.line.is_element), None):
        notes.append(f"f moves in small steps {_place(point, stepped)}. The gradient is its slope between two steps.")
    if count := point.function.masked.size:
        notes.append(f"{count} of f's outputs are minus infinity, so they were given an upstream gradient of 0.")
    return notes


def _survey(point: Point) -> list[LineFinding]:
    """Judge every line, up to the first wrong one of each argument."""
    point.require_finite_claims()
    findings: list[LineFinding] = []
    wrong, unsure = set(), 0
    for line in point.lines():
        if line.slot in wrong:
            continue
        covered = not line.is_element and not probes.is_large(line.slot, point.function)
        finding = point.judge(line, patient=unsure < 4 or not (line.is_element or covered))
        # Once the elements have been measured one by one, moving them all at once can only reveal a hidden kink.
        if covered and finding.verdict is not Verdict.RIGHT:
            if not finding.comparison.disputed.size:
                continue
            finding = finding._replace(verdict=Verdict.UNSURE)
        if not line.is_element and not covered and finding.verdict is Verdict.RIGHT:
            finding = _look_closer(point, finding)
        findings.append(finding)
        unsure += finding.verdict is Verdict.UNSURE
        if finding.verdict is Verdict.WRONG:
            wrong.add(line.slot)
    return findings


def _look_closer(point: Point, finding: LineFinding) -> LineFinding:
    """The allowance for a whole array's rounding can hide one wrong element, so follow up any sizeable gap."""
    seen, share = finding.comparison, 0.003 if point.function.claim_eps < 1e-10 else 0.05
    used = np.nan_to_num(np.abs(seen.claimed - seen.measured) / (seen.uncertainty + share * seen.allowed))
    return narrow(point, finding._replace(probe=int(used.argmax()))) if used.max() > 1 else finding


def _is_marginal(point: Point, finding: LineFinding) -> bool:
    """Across several kinks, an error bar is only a guide."""
    seen, p = finding.comparison, finding.probe
    return point.straddles_a_kink(finding) and abs(seen.claimed[p] - seen.measured[p]) < 10 * seen.allowed[p]


def _require_no_staircase(point: Point, finding: LineFinding) -> None:
    """(x + 1e16) - 1e16 is flat wherever one looks, and yet its gradient of 1 is no bug."""
    line, seen, p = finding.line, finding.comparison, finding.probe
    trends = point.curve(line).staircase() if seen.measured[p] == 0 else None
    if trends is not None and np.allclose(trends @ point.G[p], seen.claimed[p], rtol=0.01, atol=0):
        raise Inconclusive(
            f"f is a staircase {_place(point, finding)}: flat nearby, with the claimed slope as its trend. "
            "Its slope may be lost in the rounding of a large offset."
        )


def _check_nearby(point: Point, doubtful: list[LineFinding]) -> tuple[Point, list[LineFinding]]:
    """Settle the lines that could not be measured at x by checking on two sides of it."""
    passed: list[tuple[Point, list[LineFinding]]] = []
    failed = None
    for x in islice(kinks.neighbours(point), 5):
        near = Point(point.function, x, point.rng)
        findings = _survey(near)
        if wrong := [f for f in findings if f.verdict is Verdict.WRONG and not _is_marginal(near, f)]:
            failed = near, wrong
            if not all(near.is_down_to_dtype(finding) for finding in wrong):
                break
        if all(finding.verdict is Verdict.RIGHT for finding in findings):
            passed.append((near, findings))
        if len(passed) == 2:
            break
    if failed and len(passed) < 2:
        error = as_mismatch(*failed)
        error.args = (f"{error}\nThis is just beside the given point, where f has no clear slope.",)
        raise error
    for finding in doubtful:
        if finding.verdict is Verdict.INFINITE:
            raise Inconclusive(
                f"f jumps, is infinitely steep or is undefined on both sides {_place(point, finding)}, "
                "so its slope is not finite. Check it away from there."
            )
    if not passed:
        seen = doubtful[0].comparison
        raise Inconclusive(
            f"The slope {_place(point, doubtful[0])} cannot be measured finely enough: finite differences give "
            f"{seen.measured[0]:.6g} ± {seen.uncertainty[0]:.1g}, and the backward pass {seen.claimed[0]:.6g}. "
            f"It is lost in the rounding of f, whose output reaches {np.abs(point.y).max():.1g}. "
            "Remove large offsets and fine rounding, return the terms of a sum separately, or compute in float64."
        )
    kinks.require_between_slopes(point, doubtful)
    return passed[0]


def _place(point: Point, finding: LineFinding) -> str:
    line = finding.line
    return (
        f"at {point.function.arguments.place(line.span.start, point.x)}" if line.is_element else f"in {line.slot.name}"
    )
