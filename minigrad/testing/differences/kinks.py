"""Checking at a kink or a tie, where finite differences have no single answer.

The backward pass is first checked at points just off the kink. It is then a trusted witness for the slopes on every
side, and what it claims at the kink itself must lie among those.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from minigrad.testing.differences.comparison import LineFinding, Point
from minigrad.testing.differences.probes import signed
from minigrad.testing.verdicts import GradientMismatch


def neighbours(point: Point) -> Iterator[np.ndarray]:
    """Points near x where f is finite. They come in opposite pairs; the later ones suit narrow domains, or noise."""
    x, function = point.x, point.function
    step = max(1e-3, 100 * function.claim_eps) * signed(point.rng, x.size)
    wide, own = np.maximum(point.scale, 1) * step, np.where(x == 0, point.scale, np.abs(x)) * step
    outward = np.where(x < 0, -1, 1)
    nudges = wide, 30 * wide, outward * np.abs(wide), own, outward * np.abs(own)
    for nudge in (sign * nudge for nudge in nudges for sign in (1, -1)):
        near = function.arguments.rounded(x + nudge)
        if np.isfinite(function.value(near)).all():
            yield near


def _claims_around(point: Point, count: int, push: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """The gradients at points around x. Some have the elements `push` moved past all the others, up or down."""
    x, function = point.x, point.function
    for k in range(count // 2):
        step = np.linspace(0.5, 1.5, x.size)  # all different, so no tie is left; and at first in a stable order
        if k:
            step = point.rng.permutation(step) * point.rng.choice([-1, 1], x.size)
        if push is not None and k % 4 == 1:
            step[push] = np.abs(step[push]) + 2
        step *= np.maximum(point.scale, 1) * np.clip(1e3 * function.claim_eps, 10.0 ** -(3 + 2 * (k % 3)), 0.1)
        for near in (x + step, x - step):
            with suppress(Exception):  # it may have left the domain
                yield function.claims(function.arguments.rounded(near), point.G[:1])[0]


def _excess(claimed: np.ndarray, slopes: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """How far each claim lies outside what the `slopes` (samples, claims) around it allow, in units of `slack`."""
    low, high = np.fmin.reduce(slopes), np.fmax.reduce(slopes)
    width = high - low
    # Where several kinks meet, the samples may miss some mixes of their sides, and so may the chain rule.
    several = ((slopes > low + width / 50) & (slopes < high - width / 50)).any(axis=0)
    low, high = low - several * width, high + several * width
    low, high = np.where(width > slack, (np.minimum(low, 0), np.maximum(high, 0)), (low, high))  # 0 is a usual choice
    return np.nan_to_num(np.maximum(low - claimed, claimed - high) / slack)


def require_between_slopes(point: Point, unsure: list[LineFinding]) -> None:
    """Check each doubtful element, and each set of equal ones: moving a tie as a whole does not break it."""
    claim, eps = point.C[0], point.function.claim_eps
    doubtful, slack = np.zeros(point.x.size, bool), np.empty(point.x.size)
    for finding in unsure:
        doubtful[finding.line.span] = True
    around = np.array([*_claims_around(point, 8)]).reshape(-1, point.x.size)
    if not len(around):
        return
    for slot in point.slots:
        slack[slot.span] = max(1e-3, 100 * eps) * np.fmax.reduce(np.abs(around[:, slot.span]), axis=None) + 1e3 * eps
    # A claim that holds steady under the least movement is no special case for this point, however steep f is.
    special = np.flatnonzero(doubtful & (np.abs(point.jiggled(0) - claim).min(axis=0) > slack))
    excess = _excess(claim[special], around[:, special], slack[special])
    suspects = [special[[k]] for k in np.argsort(-excess)[:3] if excess[k] > 1]

    elements = np.flatnonzero(doubtful)
    ties = np.unique(point.x[elements], return_inverse=True)[1]
    total, room, *sums = (np.bincount(ties, row[elements]) for row in (claim, slack, *around))
    smooth = (np.bincount(ties) > 1) & (np.ptp(sums, axis=0) < room)
    excess = smooth * _excess(total, np.array(sums), room)
    suspects += [elements[ties == k] for k in np.argsort(-excess)[:3] if excess[k] > 1]

    for members in suspects:
        slopes = list(around[:, members].sum(axis=1))
        for row in _claims_around(point, 200, members):
            slopes.append(row[members].sum())
            if _excess(claim[members].sum(), np.array(slopes), slack[members].sum()) <= 1:
                break
        else:
            raise _mismatch(point, members, slopes)


def _mismatch(point: Point, members: np.ndarray, slopes: list[float]) -> GradientMismatch:
    slot_of, first = point.function.arguments.slot_of, members[0]
    names = ", ".join(slot_of(i).element(i) for i in members[:4]) + ", ..." * (len(members) > 4)
    what = f"gradients of the tied elements {names} add up to" if len(members) > 1 else f"gradient of {names} is"
    return GradientMismatch(
        f"The backward pass is right nearby, but wrong exactly at the kink at {point.x[first]:g}: the {what} "
        f"{point.C[0, members].sum():.6g}, while the slopes on all sides run from {np.nanmin(slopes):.6g} "
        f"to {np.nanmax(slopes):.6g}.",
        slot_of(first).name,
        slot_of(first).index(first),
    )
