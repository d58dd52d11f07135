"""The comparison of a backward pass with finite differences, at one point and along one line at a time."""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

import numpy as np

from minigrad.testing import probes
from minigrad.testing.differences import Curve, Reading
from minigrad.testing.probes import Line
from minigrad.testing.subject import Subject
from minigrad.testing.verdicts import GradientMismatch, Inconclusive


class Verdict(Enum):
    RIGHT = "the two agree, and the measurement is sharp"
    WRONG = "they differ by more than all errors can explain"
    UNSURE = "the measurement is blunt, because of a kink or of rounding"
    INFINITE = "f jumps, or is infinitely steep"


class Comparison(NamedTuple):
    """The slopes of g · f along one line, with one entry for each upstream gradient g."""

    claimed: np.ndarray
    measured: np.ndarray
    uncertainty: np.ndarray  # of the measurement
    allowed: np.ndarray  # that, plus the usual rounding of the backward pass

    @property
    def disputed(self) -> np.ndarray:
        return np.flatnonzero(np.abs(self.claimed - self.measured) > self.allowed)


class Finding(NamedTuple):
    verdict: Verdict
    line: Line
    comparison: Comparison
    probe: int = 0  # the upstream gradient that showed it


class Point:
    """The backward pass's claims at x: row p of `C` is its gradient for the upstream gradient in row p of `G`."""

    def __init__(self, subject: Subject, x: np.ndarray, rng: np.random.Generator) -> None:
        self.subject, self.x, self.y, self.rng = subject, x, subject.value(x), rng
        self.slots = [slot for slot in subject.arguments.slots if slot.array.size]
        self.scale = np.concatenate([probes.magnitudes(x[slot.span]) for slot in subject.arguments.slots])
        self.largest = self.scale.max(initial=0)
        upstreams = probes.upstreams(self.y.size, subject.dtype, self._rates(), rng)
        G = np.array(list(upstreams.values()))
        C = subject.claims(x, G)
        # Overflow is no fault where we caused it, with a large upstream gradient on top of a large slope.
        room = float(np.finfo(subject.dtype).max) / 1e4 / np.abs(C[0]).max(initial=1)
        kept = ~(np.abs(G).max(axis=1, initial=0) > max(room, 2))
        self.G, self.C, self.names = G[kept], C[kept], [name for name, keep in zip(upstreams, kept) if keep]
        self._abs_G, self._square_G = np.abs(self.G), self.G**2
        self._size = {slot: np.abs(C[0, slot.span]).max() for slot in self.slots}
        self._jiggled: dict[int, np.ndarray] = {}

    def _rates(self) -> np.ndarray | None:
        if self.y.size <= 12 or not self.slots:
            return None
        everything = Line(self.slots[0], slice(0, self.x.size), probes.signed(self.rng, self.x.size) * self.scale)
        slope, error = self.curve(everything).glance()
        return np.abs(slope) + error / self.subject.eps**0.4

    def curve(self, line: Line) -> Curve:
        return probes.curve(self.subject, self.x, self.y, line, self.scale, self.largest)

    def lines(self) -> Iterator[Line]:
        for slot in self.slots:
            yield from probes.lines(slot, self.subject, self.x, self.C[0], self.rng)

    def _total(self, errors: np.ndarray) -> np.ndarray:
        """A bound on g · e for each g, given bounds on e. Since g's signs are random, many errors add like noise."""
        errors = np.fmin(errors, 1e308)
        total = self._abs_G @ errors
        if len(errors) > 25 and (top := errors.max()) > 0:
            return np.fmin(total, 5 * top * np.sqrt(self._square_G @ np.maximum(errors / top, 1e-100) ** 2))
        return total

    def compare(self, line: Line, reading: Reading) -> Comparison:
        # Below 4e-7 lie constants that were typed with seven digits, which no one would call a bug.
        rounding = max(4e-7, 16 * self.subject.claim_eps)
        C, uncertainty = self.C[:, line.span], self._total(reading.error)
        allowed = uncertainty + rounding * self._total(np.abs(reading.slope))
        if not line.is_element:
            allowed += rounding * _norm(C * line.v)
        underflow = 1e3 * (2.0**-1022 if self.subject.claim_eps < 1e-10 else float(np.finfo(np.float32).tiny))
        if self.subject.dtype == np.float16:
            underflow = 1e-6
        return Comparison(C @ line.v, self.G @ reading.slope, uncertainty, allowed + underflow * np.abs(line.v).max())

    def size(self, line: Line) -> float:
        """The scale at which this line is judged: that of its own argument's gradient."""
        return self._size[line.slot] if line.is_element else _norm(self.C[:1, line.span] * line.v)[0]

    def _is_sharp(self, line: Line, uncertainty: float, eps: float) -> bool:
        """Would an error of 0.05% have shown (of 2%, in float32)? Or else, is the uncertainty itself negligible?"""
        relative, negligible = (2.5e-4, 1e-11) if eps < 1e-10 else (max(1e-2, 100 * eps), 100 * eps)
        return uncertainty <= max(relative * self.size(line), negligible * np.abs(line.v).max())

    def straddles_a_kink(self, finding: Finding) -> bool:
        """Is this measurement blunt, and more so than the rounding of f explains?"""
        line, doubt, eps = finding.line, finding.comparison.uncertainty[0], self.subject.eps
        rounding = 500 * eps * (self._abs_G[0] @ np.abs(self.y)) / self.curve(line).coarsest
        return doubt > rounding and not self._is_sharp(line, doubt, eps)

    def judge(self, line: Line, patient: bool = True) -> Finding:
        """Measure as carefully as it takes to reach a verdict. Without patience, a blunt first look is final."""
        curve, eps = self.curve(line), self.subject.eps
        size = self.size(line)
        enough = max(1e-6, 1e3 * eps) * size
        reading, bend = curve.peek()
        seen = self.compare(line, reading)
        if seen.uncertainty[0] < enough and self._abs_G[0] @ bend < 1e-3 * size and not seen.disputed.size:
            return Finding(Verdict.RIGHT, line, seen)  # two independent routes agree to six digits
        glance = curve.glance()
        seen = self.compare(line, glance)
        if np.isfinite(glance.error).all():
            sharp = seen.uncertainty[0] < enough
            if sharp and not seen.disputed.size:
                return Finding(Verdict.RIGHT, line, seen)
            if not sharp and not patient:
                return Finding(Verdict.UNSURE, line, seen)
        agreed = infinite = False
        for attempt, reading in enumerate(curve.study(glance)):
            seen, infinite = self.compare(line, reading), infinite or bool(np.isinf(reading.error).any())
            if not seen.disputed.size:
                if self._is_sharp(line, seen.uncertainty[0], eps):
                    return Finding(Verdict.RIGHT, line, seen)
                agreed = True
            elif attempt == 2 or (attempt == 1 and not agreed):
                return self._hear_excuses(line, seen)
        if infinite:
            return Finding(Verdict.INFINITE, line, seen)
        # A gradient that is truly 0 has no scale to be sharp at. It is enough that the doubt is small.
        is_zero = self.size(line) <= seen.uncertainty[0] <= eps**0.45 * np.abs(line.v).max()
        return Finding(Verdict.RIGHT if is_zero else Verdict.UNSURE, line, seen)

    def _hear_excuses(self, line: Line, seen: Comparison) -> Finding:
        """The backward pass rounds too. See how much by running it on inputs that differ in their last bits."""
        verdict, eps = Verdict.RIGHT, self.subject.claim_eps
        for p in seen.disputed:
            gap = abs(seen.claimed[p] - seen.measured[p])
            excuse = seen.allowed[p] + 4 * np.ptp(self.jiggled(p)[:, line.span] @ line.v)
            if abs(seen.measured[p]) < 2 * seen.uncertainty[p]:  # this may be pure noise, which is hard to bound
                excuse += seen.uncertainty[p]
            excuse += self._saturation(line, p, seen.claimed[p], seen.measured[p])
            if eps > 1e-10:
                excuse += self._single_precision(line, p)
            if not gap <= excuse:
                return Finding(Verdict.WRONG, line, seen, p)
            if not self._is_sharp(line, gap / max(self._abs_G[p].max(), 1e-300), eps):
                verdict = Verdict.UNSURE
        if not self._is_sharp(line, seen.uncertainty[0], eps):
            verdict = Verdict.UNSURE
        return Finding(
            verdict, line, seen._replace(allowed=np.maximum(seen.allowed, np.abs(seen.claimed - seen.measured)))
        )

    def jiggled(self, p: int) -> np.ndarray:
        """The claims for upstream gradient p at several points within a few rounding errors of x."""
        if p not in self._jiggled:
            subject, rows = self.subject, []
            reach = 4 * subject.claim_eps * np.where(self.x == 0, self.scale, np.abs(self.x))
            for _ in range(12 if self.x.size < 10_000 else 3):
                step = reach * probes.signed(self.rng, self.x.size)
                for x in (self.x + step, self.x - step):
                    factor = 1 + max(1e-5, 4 * subject.claim_eps) * self.rng.random()
                    with suppress(Exception):  # x may have left the domain
                        rows.append(subject.claims(subject.arguments.rounded(x), [factor * self.G[p]])[0] / factor)
            self._jiggled[p] = np.array([row for row in rows if np.isfinite(row).all()] or [self.C[p]])
        return self._jiggled[p]

    def lost_to_dtype(self, line: Line, p: int) -> float:
        """How much this claim changes when the backward pass is given float64."""
        with suppress(Exception):  # it may accept float32 only
            return abs((self.subject.claims(self.x, [self.G[p]], float)[0] - self.C[p])[line.span] @ line.v)
        return 0.0

    def _saturation(self, line: Line, p: int, claimed: float, measured: float) -> float:
        """What a saturated gate inside f can hide. It moves in steps too far apart to see, and weights magnify it."""
        g, reach = self._abs_G[p], np.abs(line.v).max()
        nearby = max(g @ np.abs(self.y) * reach, g.max() * abs(self.C[0, line.span] @ line.v))
        ordinary = g.max() * reach * min(self._size[line.slot], max(self.largest, 1))
        beside_larger_values = 1e-9 * min(nearby, ordinary)
        fifth_digit = min(1e-4 * abs(measured), 1e-10 * g.max() * reach)
        never_moved = 1e-12 * ordinary if abs(measured) < abs(claimed) / 2 else 0
        return beside_larger_values + fifth_digit + never_moved

    def _single_precision(self, line: Line, p: int) -> float:
        """What float32 loses in a rule such as 1 - out², which no jiggle shows because `out` does not move."""
        subject, eps, g = self.subject, self.subject.claim_eps, self._abs_G[p]
        outputs, slopes = g @ np.abs(self.y), g.max() * self._size[line.slot]
        reach, lost = np.abs(line.v).max(), self.lost_to_dtype(line, p)
        # Far more than the forward pass loses is no longer rounding: it is a bug in the float32 path.
        most = reach * (max(1e-2, 1e3 * eps) + 30 * subject.lost) * (outputs + slopes)
        return reach * 2 * eps * min(outputs, slopes) + np.fmin(2 * lost, most)

    def require_finite_claims(self) -> None:
        """NaN or infinity is wrong, unless the slope really is infinite."""
        bad = np.flatnonzero(~np.isfinite(self.C).all(axis=0))
        arguments, limit = self.subject.arguments, float(np.finfo(self.subject.dtype).max) / 1e4
        for i in bad[:32]:
            curve = self.curve(probes.element(arguments.slot_of(i), i))
            slope, error = next(curve.study(curve.glance()))
            if not (np.abs(slope) + error < limit).all():
                name = arguments.slot_of(i).element(i)
                raise Inconclusive(f"The slope of f is not finite at {name} = {self.x[i]:g}. Check it away from there.")
        for i in bad[:1]:
            slot, p = arguments.slot_of(i), np.flatnonzero(~np.isfinite(self.C[:, i]))[0]
            raise GradientMismatch(
                f"The gradient of {slot.element(i)} = {self.x[i]:g} is {str(self.C[p, i]).replace('nan', 'NaN')}, "
                f"but f and its slopes are finite there. The upstream gradient was {self.names[p]}.",
                slot.name,
                slot.index(i),
            )


def _norm(rows: np.ndarray) -> np.ndarray:
    """The length of each row, without overflow."""
    top = np.maximum(np.abs(rows).max(axis=1), 1e-300)
    rows = rows / top[:, None]
    return top * np.sqrt(np.einsum("ij,ij->i", rows, rows))
