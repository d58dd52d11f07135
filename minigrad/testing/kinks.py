"""Checking at a kink or a tie, where finite differences have no single answer.

The backward pass is first checked at points just off the kink. It is then a trusted witness for the slopes on every
side, and what it claims at the kink itself must lie among those.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from minigrad.testing.point import Finding, Point
from minigrad.testing.probes import signed
from minigrad.testing.verdicts import GradientMismatch


def neighbours(point: Point) -> Iterator[np.ndarray]:
    """Points near x where f is finite. They come in opposite pairs; the later ones suit narrow domains, or noise."""
    x, subject = point.x, point.subject
    step = max(1e-3, 100 * subject.claim_eps) * signed(point.rng, x.size)
    wide, own = np.maximum(point.scale, 1) * step, np.where(x == 0, point.scale, np.abs(x)) * step
    outward = np.where(x < 0, -1, 1)
    nudges = wide, 30 * wide, outward * np.abs(wide), own, outward * np.abs(own)
    for nudge in (sign * nudge for nudge in nudges for sign in (1, -1)):
        near = subject.arguments.rounded(x + nudge)
        if np.isfinite(subject.value(near)).all():
            yield near


def _claims_around(point: Point, count: int, push: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """The gradients at points around x. Some have the elements `push` moved past all the others, up or down."""
    x, subject = point.x, point.subject
    for k in range(count // 2):
        step = np.linspace(0.5, 1.5, x.size) if k == 0 else signed(point.rng, x.size)  # the ramp is a stable order
        if push is not None and k % 4 == 1:
            step[push] = np.abs(step[push]) + 2
        step *= np.maximum(point.scale, 1) * max(10.0 ** -(3 + 2 * (k % 3)), 100 * subject.claim_eps)
        for near in (x + step, x - step):
            with suppress(Exception):  # it may have left the domain
                yield subject.claims(subject.arguments.rounded(near), point.G[:1])[0]


def _excess(claimed: np.ndarray, slopes: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """How far each claim lies outside what the `slopes` (samples, claims) around it allow, in units of `slack`."""
    low, high = np.fmin.reduce(slopes), np.fmax.reduce(slopes)
    width = high - low
    # Where several kinks meet, the samples may miss some mixes of their sides, and so may the chain rule.
    several = ((slopes > low + width / 50) & (slopes < high - width / 50)).any(axis=0)
    low, high = low - several * width, high + several * width
    low, high = np.where(width > slack, (np.minimum(low, 0), np.maximum(high, 0)), (low, high))  # 0 is a usual choice
    return np.nan_to_num(np.maximum(low - claimed, claimed - high) / slack)


def require_between_slopes(point: Point, unsure: list[Finding]) -> None:
    """Check each doubtful element, and each set of equal ones: moving a tie as a whole does not break it."""
    arguments, claim = point.subject.arguments, point.C[0]
    doubtful, slack = np.zeros(point.x.size, bool), np.empty(point.x.size)
    for finding in unsure:
        doubtful[finding.line.span] = True
    elements = np.flatnonzero(doubtful)
    around = np.array([*_claims_around(point, 8)]).reshape(-1, point.x.size)
    if not len(around):
        return
    for slot in point.slots:
        size = np.fmax.reduce(np.abs(around[:, slot.span]), axis=None)
        slack[slot.span] = max(1e-3, 100 * point.subject.claim_eps) * size + 1e3 * point.subject.claim_eps
    for groups in (np.arange(len(elements)), np.unique(point.x[elements], return_inverse=True)[1]):
        sums = np.array([np.bincount(groups, row[elements]) for row in (claim, slack**2, *around)])
        excess = _excess(sums[0], sums[2:], np.sqrt(sums[1]))
        for k in np.argsort(-excess)[: min(3, np.count_nonzero(excess > 1))]:
            members, slopes = elements[groups == k], list(sums[2:, k])
            for row in _claims_around(point, 200, members):
                slopes.append(row[members].sum())
                if _excess(sums[0, k], np.array(slopes), np.sqrt(sums[1, k])) <= 1:
                    break
            else:
                names = ", ".join(arguments.slot_of(i).element(i) for i in members[:4]) + ", ..." * (len(members) > 4)
                what = f"of the tied elements {names} add up to" if len(members) > 1 else f"of {names} is"
                slot = arguments.slot_of(members[0])
                raise GradientMismatch(
                    f"The backward pass is right nearby, but wrong exactly at the kink at {point.x[members[0]]:g}: "
                    f"the gradient{'s' * (len(members) > 1)} {what} {sums[0, k]:.6g}, while the slopes on all sides "
                    f"lie between {np.nanmin(slopes):.6g} and {np.nanmax(slopes):.6g}.",
                    slot.name,
                    slot.index(members[0]),
                )
