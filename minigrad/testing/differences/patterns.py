"""Turning a wrong slope into a message that points at the bug."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from minigrad.testing.differences import probes
from minigrad.testing.differences.comparison import LineComparison, LineFinding, Point, Verdict
from minigrad.testing.differences.probes import Line
from minigrad.testing.verdicts import GradientMismatch

SMALL_GAP_CAUSE = (
    "The likely cause is a small constant that only one of the two passes has, as in log(p + 1e-7), or a constant "
    "written with few digits."
)


def _measure(point: Point, line: Line, p: int) -> LineComparison:
    """A comparison that is good enough to describe a fault which is already proven."""
    curve = point.curve(line)
    glance = curve.glance()
    seen = point.compare(line, glance)
    if seen.uncertainty[p] < max(1e-6, 1e3 * point.function.eps) * max(abs(seen.measured[p]), abs(seen.claimed[p])):
        return seen
    return point.compare(line, next(curve.study(glance)))


def narrow(point: Point, finding: LineFinding) -> LineFinding:
    """From a random projection to the element that is most to blame, by halving. Unchanged if that one is not wrong."""
    (slot, span, v), seen, p = finding.line, finding.comparison, finding.probe
    gap = seen.claimed[p] - seen.measured[p]
    while len(v) > 1:
        half = len(v) // 2
        first = Line(slot, slice(span.start, span.start + half), v[:half])
        curve = point.curve(first)
        seen = point.compare(first, glance := curve.glance())
        if not seen.uncertainty[p] < abs(gap) / 2:
            seen = point.compare(first, next(curve.study(glance)))
        share = seen.claimed[p] - seen.measured[p]
        if abs(share) > abs(gap - share):
            span, v, gap = first.span, first.v, share
        else:
            span, v, gap = slice(first.span.stop, span.stop), v[half:], gap - share
    found = point.judge(probes.element(slot, span.start))
    return found if found.verdict is Verdict.WRONG else finding


def _round_factors(factor: float) -> list[float]:
    """The nearest factors that a slip would make: a whole number, its inverse, and one such as 1.0005."""
    near = [np.round(factor), 1 / np.round(1 / factor), 1 + float(f"{factor - 1:.1g}")]
    return [guess for guess in near if 0.01 <= abs(guess) <= 100]


def _in_values(claimed: np.ndarray, true: np.ndarray, allowed: np.ndarray) -> Iterator[str]:
    """A simple way in which these claims derive from the true values."""
    gap, largest = np.abs(claimed - true), np.abs(true).argmax()

    def fits(guess: np.ndarray, slack: np.ndarray | float = allowed) -> bool:
        return bool(np.all(np.abs(claimed - guess) <= 2 * slack + 1e-3 * np.minimum(gap, np.abs(claimed))))

    factor, moved = claimed.flat[largest] / true.flat[largest], min(allowed.max(), gap.max() / 100)
    square = [(a, b) for a in range(true.ndim) for b in range(a) if true.shape[a] == true.shape[b]]
    if not claimed.any():
        yield "the backward pass gives 0"
    elif np.all(np.abs(true) <= allowed):
        yield "the true gradient is 0"
    elif fits(-true):
        yield "the sign is reversed"
    elif true.size == 1 and not any(fits(guess * true) for guess in _round_factors(factor)):
        return  # any one number is some multiple of another
    elif fits(factor * true, allowed * max(abs(factor), 1)):
        text = f"{factor:.5g}" if abs(factor - 1) > 1e-3 else f"{1 + float(f'{factor - 1:.2g}'):.9g}"
        if abs(factor) < 0.6 and abs(1 / factor - round(1 / factor)) < 1e-4:
            text += f" (1/{1 / factor:.0f})"
        yield f"the backward pass gives the true value times the constant factor {text}"
    elif fits(true + (offset := np.mean(claimed - true)), moved):
        yield f"the backward pass is off by the constant {offset:.5g}"
    elif any(fits(true.swapaxes(*axes), moved) for axes in square):
        yield "the gradient is transposed"
    elif true.ndim == 2 and fits(true.T.reshape(true.shape), moved):
        yield "the gradient was reshaped where it should have been transposed"
    elif np.all(np.abs(np.sort(claimed, None) - np.sort(true, None)) <= 2 * moved):
        yield "the numbers are right, but in the wrong places"


def _in_places(point: Point, line: Line, wrong: np.ndarray) -> Iterator[str]:
    """What the wrong elements of a fully measured array have in common."""
    name, x = line.slot.name, point.x[line.slot.span].reshape(wrong.shape)
    if wrong.sum() == 1:
        yield "only this one element is wrong"
    else:
        for axis, places in enumerate(np.nonzero(wrong)):
            if len(set(places)) == 1 and wrong.shape[axis] > 1:
                word = ("row", "column")[axis] if wrong.ndim == 2 else "slice"
                yield f"only {word} {places[0]} is wrong, {name}[{':, ' * axis}{places[0]}]"
        for relation, where in (("< 0", x < 0), ("> 0", x > 0), ("== 0", x == 0)):
            if np.array_equal(wrong, where):
                yield f"it is wrong exactly where {name} {relation}"


def _in_indices(point: Point, wrong: np.ndarray) -> Iterator[str]:
    """The sign of a gather whose backward pass does not add up the uses of one row."""
    for ids in point.function.arguments.constants():
        if ids.dtype.kind in "iu" and wrong.ndim:
            values, counts = np.unique(ids % len(wrong), return_counts=True)
            if np.array_equal(values[counts > 1], np.unique(np.nonzero(wrong)[0])):
                yield (
                    "the wrong rows are those whose index is repeated. = and += keep only one use of a row, so add "
                    "them up with np.add.at, or index_add_ in torch"
                )


def _in_upstream(point: Point, finding: LineFinding) -> Iterator[str]:
    """Kinds of upstream gradient for which the same element comes out right."""
    line, seen, p = finding.line, finding.comparison, finding.probe
    curve, g = point.curve(line), point.G[0]
    slope, error = next(curve.study(curve.glance()))
    gap = abs(seen.claimed[p] - seen.measured[p]) / (np.abs(point.G[p]).max() or 1)

    def is_right(g: np.ndarray) -> bool:
        g = g.astype(point.function.dtype).astype(float)
        claimed = point.function.claims(point.x, [g])[0, line.span] @ line.v
        return abs(claimed - g @ slope) + np.abs(g) @ error < gap * np.abs(g).max() / 100

    kinds = {"small": 1e-3 * g, "of ordinary size": g, "positive": np.abs(g), "all ones": np.ones_like(g)}
    right = [kind for kind, upstream in kinds.items() if is_right(upstream)]
    one_hot = {k for k, name in enumerate(point.names) if name.startswith("one-hot")}
    if len(one_hot) == len(g) > 1 and one_hot.isdisjoint(seen.disputed):
        right.append("one-hot")
    if right:
        yield f"this element is right when the upstream gradient is {' or '.join(right)}, but not for this one"
    if p == 0 and len(g) == line.slot.array.size > 1:
        forward = point.curve(Line(line.slot, line.slot.span, g)).glance().slope
        if np.abs(point.C[0, line.slot.span] - forward).max() < gap / 1000:
            yield "the backward pass applies the Jacobian instead of its transpose, so a transpose is missing"


def _guilty_outputs(point: Point, finding: LineFinding) -> list[str]:
    """Where f has several outputs, those that show the gap when the others get no upstream gradient."""
    spans = dict(point.function.output_spans())
    if len(spans) < 2:
        return []
    curve, line = point.curve(finding.line), finding.line
    slope, error = next(curve.study(curve.glance()))
    gaps = {}
    for name, span in spans.items():
        g = np.zeros(len(slope))
        g[span] = point.G[finding.probe, span]
        claimed = point.function.claims(point.x, [g])[0, line.span] @ line.v
        gaps[name] = abs(claimed - g[span] @ slope[span]) - np.abs(g[span]) @ error[span]
    whole = abs(finding.comparison.claimed - finding.comparison.measured)[finding.probe]
    return [name for name, gap in gaps.items() if gap > whole / (10 * len(spans))]


def as_mismatch(point: Point, findings: list[LineFinding]) -> GradientMismatch:
    """The error for these wrong lines, which belong to different arguments."""
    finding = findings[0] if findings[0].line.is_element else narrow(point, findings[0])
    line, seen, p = finding.line, finding.comparison, finding.probe
    slot, i = line.slot, line.span.start
    where = point.function.arguments.place(i, point.x) if line.is_element else "a random direction"
    rows = [
        f"The gradient of {slot.name} is wrong, at {where}:",
        f"  backward pass       {seen.claimed[p]:.9g}",
        f"  finite differences  {seen.measured[p]:.9g} ± {seen.uncertainty[p]:.1g}",
        f"  upstream gradient   {point.names[p]}",
    ]
    with suppress(GradientMismatch):
        if outputs := _guilty_outputs(point, finding):
            rows.append(f"  came through        {', '.join(outputs)}")
    lines = [line for line in probes.lines(slot, point.function, point.x, point.C[0], point.rng) if line.is_element]
    if line.is_element and all(other.span != line.span for other in lines):
        lines.append(line)
    measured = [seen if other.span == line.span else _measure(point, other, p) for other in lines]
    claimed, true, _, allowed = np.array(measured)[:, :, p].T
    wrong, complete = np.abs(claimed - true) > allowed, len(lines) == slot.array.size
    rows.append(f"  wrong elements      {wrong.sum()} of {len(lines)}" + " sampled" * (not complete))
    shape = slot.array.shape if complete else (-1,)
    patterns: list[str] = []
    if wrong.any():
        patterns += _in_values(claimed.reshape(shape), true.reshape(shape), allowed.reshape(shape))
        if not patterns and (wrong.sum() > 1 or not claimed[wrong].any()):
            patterns += [f"where it is wrong, {s}" for s in _in_values(claimed[wrong], true[wrong], allowed[wrong])]
        if complete and not wrong.all():
            patterns += _in_places(point, line, wrong.reshape(shape))
        if complete and not (wrong.all() and patterns):
            patterns += _in_indices(point, wrong.reshape(shape))
        with suppress(GradientMismatch):
            patterns += _in_upstream(point, finding)
    rows += [f"Pattern: {pattern}." for pattern in patterns]
    gap = float(abs(seen.claimed[p] - seen.measured[p]) / max(abs(seen.claimed[p]), abs(seen.measured[p])))
    if gap < 0.01:
        rows.append(f"The gap is below 1%. {SMALL_GAP_CAUSE}")
    if others := [other.line.slot.name for other in findings[1:]]:
        rows.append(f"Also wrong: {', '.join(others)}.")
    return GradientMismatch("\n".join(rows), slot.name, slot.index(i) if line.is_element else None, gap)
