"""`gradcheck`: from a function and its arguments to a report, or to an error."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from minigrad.engine.transforms import Function
from minigrad.ops.define import is_float
from minigrad.testing import kinks, layers, probes
from minigrad.testing.arguments import Arguments, names_of
from minigrad.testing.patterns import describe, narrow
from minigrad.testing.point import Finding, Point, Verdict
from minigrad.testing.subject import Linearize, Subject, by_engine, by_hand
from minigrad.testing.verdicts import GradientMismatch, Inconclusive, Report
from minigrad.tree import leaves


def gradcheck(f: Any, *args: Any, vjp: Function | None = None, order: int = 1, names: Sequence[str] = ()) -> Report:
    """Check a gradient of `f` at `args` against finite differences. There is no tolerance to choose.

    With no `vjp`, the gradient is the engine's. With `vjp(g, *args) -> tuple`, it is that hand-written one, and f may
    be any NumPy code: g is shaped like f's output, and the tuple holds one gradient per argument, shaped like it.
    f may also be a layer with `params`, `grads`, `forward` and `backward`; `args` then go to `forward`.

    Arguments and outputs may be nested in tuples, lists and dicts. Whatever is not floating-point is held constant.
    `order=2` also checks the engine's derivative of the backward pass. `names` are the arguments' names in messages.

    Raises `GradientMismatch` if the gradient is wrong, and `Inconclusive` if the numbers cannot tell.
    """
    __tracebackhide__ = True
    if type(order) is not int or order < 1:
        raise ValueError(f"order must be 1, 2 or a higher whole number, not {order!r}")
    with np.errstate(all="ignore"):  # steps leave domains and overflow; the results are checked instead
        if vjp is None and layers.is_layer(f):
            if order > 1:
                raise ValueError("a layer's backward pass cannot be differentiated: use order=1, or pass a function")
            f, linearize, arguments = layers.as_function(f, args)
        elif callable(f):
            linearize = by_hand(f, vjp) if vjp else by_engine(f)
            arguments = Arguments(args, [*names, *names_of(f, len(args))[len(names) :]])
        else:
            raise TypeError(f"gradcheck(f, *args) needs a function or a layer first, not {type(f).__name__}")
        try:
            return _check_to_order(Subject(f, linearize, arguments), order)
        except (GradientMismatch, Inconclusive) as verdict:
            raise verdict.with_traceback(None) from verdict.__cause__  # our own frames would only bury the message


def _check_to_order(subject: Subject, order: int) -> Report:
    rng = np.random.default_rng(20)  # fixed, so that a failure can be repeated
    g = probes.signed(rng, subject.y.size).astype(subject.dtype).astype(float)
    try:
        subject.require_no_side_effects(g)
        report = _check(subject, rng)
    except (GradientMismatch, Inconclusive):
        subject.require_repeatable(30)  # a function that is only sometimes random explains any failure
        raise
    if order == 1:
        return report
    backward, arguments = _backward_pass(subject.linearize), subject.arguments
    extended = Arguments((*arguments.tree, subject.upstream(g)), [*arguments.names, "g"])
    try:
        higher = _check_to_order(Subject(backward, by_engine(backward), extended), order - 1)
    except (GradientMismatch, Inconclusive) as verdict:
        verdict.args = (f"The gradient is right, but in the second-order check of its own gradient:\n{verdict}",)
        raise
    worst = {name: max(size, higher.uncertainty[name]) for name, size in report.uncertainty.items()}
    return Report(worst, tuple(dict.fromkeys(report.notes + higher.notes)))


def _backward_pass(linearize: Linearize) -> Function:
    """The backward pass as a function of the arguments and the upstream gradient."""
    return lambda *args: [grad for grad in leaves(linearize(*args[:-1])[1](args[-1])) if is_float(grad)]


def _survey(point: Point) -> list[Finding]:
    """Judge every line, up to the first wrong one of each argument."""
    point.require_finite_claims()
    findings: list[Finding] = []
    wrong, unsure = set(), 0
    for line in point.lines():
        if line.slot in wrong:
            continue
        covered = not line.is_element and not probes.is_large(line.slot, point.subject)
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


def _look_closer(point: Point, finding: Finding) -> Finding:
    """The allowance for a whole array's rounding can hide one wrong element, so follow up any sizeable gap."""
    seen, share = finding.comparison, 0.003 if point.subject.claim_eps < 1e-10 else 0.05
    used = np.nan_to_num(np.abs(seen.claimed - seen.measured) / (seen.uncertainty + share * seen.allowed))
    return narrow(point, finding._replace(probe=int(used.argmax()))) if used.max() > 1 else finding


def _may_be_kink(point: Point, finding: Finding) -> bool:
    """At a kink, slopes along single elements prove nothing: the middle one of three equal numbers has none."""
    if point.straddles_a_kink(finding) or _is_down_to_dtype(point, finding):
        return True
    claims = point.jiggled(finding.probe)[:, finding.line.slot.span]
    return np.ptp(claims, axis=0).max() > max(1e-3, 1e4 * point.subject.claim_eps) * np.abs(claims).max()


def _is_down_to_dtype(point: Point, finding: Finding) -> bool:
    """The gap goes away in float64, so there may be a tie here that only float32 sees."""
    _, line, seen, p = finding
    return point.lost_to_dtype(line, p) > abs(seen.claimed[p] - seen.measured[p]) / 2


def _is_marginal(point: Point, finding: Finding) -> bool:
    """Across several kinks, an error bar is only a guide."""
    _, _, seen, p = finding
    return point.straddles_a_kink(finding) and abs(seen.claimed[p] - seen.measured[p]) < 10 * seen.allowed[p]


def _require_no_staircase(point: Point, finding: Finding) -> None:
    """(x + 1e16) - 1e16 is flat wherever one looks, and yet its gradient of 1 is no bug."""
    _, line, seen, p = finding
    trends = point.curve(line).staircase() if seen.measured[p] == 0 else None
    if trends is not None and np.allclose(trends @ point.G[p], seen.claimed[p], rtol=0.01, atol=0):
        raise Inconclusive(
            f"f is a staircase {_place(point, finding)}: flat nearby, with the claimed slope as its trend. "
            "Its slope may be lost in the rounding of a large offset."
        )


def _check(subject: Subject, rng: np.random.Generator) -> Report:
    point = Point(subject, subject.arguments.x, rng)
    findings = _survey(point)
    doubtful = [finding for finding in findings if finding.verdict is not Verdict.RIGHT]
    if wrong := [f for f in doubtful if f.verdict is Verdict.WRONG and not _may_be_kink(point, f)]:
        _require_no_staircase(point, wrong[0])
        raise describe(point, wrong)
    notes = [
        f"{slot.name} was checked by random projections, and at a sample of its elements."
        for slot in point.slots
        if probes.is_large(slot, subject)
    ]
    if doubtful:
        findings = _check_nearby(point, doubtful)
        notes.append(f"f has no clear slope {_place(point, doubtful[0])}, so the gradient was checked on each side.")
    subject.require_repeatable(1)
    uncertainty = {slot.name: 0.0 for slot in subject.arguments.slots}
    for _, line, seen, _ in findings:
        uncertainty[line.slot.name] = max(uncertainty[line.slot.name], float(seen.allowed[0] / np.abs(line.v).max()))
    return Report(uncertainty, tuple(notes))


def _check_nearby(point: Point, doubtful: list[Finding]) -> list[Finding]:
    """Settle the lines that could not be measured at x by checking on two sides of it."""
    passed: list[list[Finding]] = []
    failed = None
    for x in islice(kinks.neighbours(point), 5):
        near = Point(point.subject, x, point.rng)
        findings = _survey(near)
        if wrong := [f for f in findings if f.verdict is Verdict.WRONG and not _is_marginal(near, f)]:
            failed = near, wrong
            if not all(_is_down_to_dtype(near, finding) for finding in wrong):
                break
        passed += [findings] * all(finding.verdict is Verdict.RIGHT for finding in findings)
        if len(passed) == 2:
            break
    if failed and len(passed) < 2:
        error = describe(*failed)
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
            "Remove large offsets, return the terms of a sum separately, or compute in float64."
        )
    kinks.require_between_slopes(point, doubtful)
    return passed[0]


def _place(point: Point, finding: Finding) -> str:
    slot, span, _ = finding.line
    return (
        f"at {slot.element(span.start)} = {point.x[span.start]:.6g}" if finding.line.is_element else f"in {slot.name}"
    )
