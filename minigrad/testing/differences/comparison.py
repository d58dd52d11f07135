"""The comparison of a backward pass with finite differences, at one point and along one line at a time."""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

import numpy as np

from minigrad.testing.arguments import ArraySlot
from minigrad.testing.differences import probes
from minigrad.testing.differences.curves import Curve, SlopeReading
from minigrad.testing.differences.flat_function import FlatFunction
from minigrad.testing.differences.probes import Line
from minigrad.testing.verdicts import GradientMismatch, Inconclusive

SLIGHT = 1e-4  # a gap below this share of a slope passes with a note: an epsilon in a logarithm makes one


class Verdict(Enum):
    RIGHT = "the two agree, and the measurement is sharp"
    WRONG = "they differ by more than all errors can explain"
    UNSURE = "the measurement is blunt, because of a kink or of rounding"
    INFINITE = "f jumps, or is infinitely steep"


class LineComparison(NamedTuple):
    """The slopes of g · f along one line, with one entry for each upstream gradient g."""

    claimed: np.ndarray
    measured: np.ndarray
    uncertainty: np.ndarray  # of the measurement
    allowed: np.ndarray  # that, plus the usual rounding of the backward pass

    @property
    def disputed(self) -> np.ndarray:
        return np.flatnonzero(np.abs(self.claimed - self.measured) > self.allowed)

    @property
    def is_resolved(self) -> bool:
        """Would an error of a tenth of this slope have shown, however small it is beside the others?"""
        return bool((self.allowed < np.abs(self.claimed) / 10).any())

    def widened(self) -> "LineComparison":
        """The same, with its gaps allowed."""
        return self._replace(allowed=np.maximum(self.allowed, np.abs(self.claimed - self.measured)))


class LineFinding(NamedTuple):
    verdict: Verdict
    line: Line
    comparison: LineComparison
    probe: int = 0  # the upstream gradient that showed it
    gap: float = 0.0  # a slight gap that was let pass, as a share of the slope
    is_between_steps: bool = False  # f is a staircase, and the claim is its slope between two steps


class Point:
    """The backward pass's claims at x: row p of `C` is its gradient for the upstream gradient in row p of `G`."""

    def __init__(self, function: FlatFunction, x: np.ndarray, rng: np.random.Generator) -> None:
        self.function, self.x, self.y, self.rng = function, x, function.value(x), rng
        self.slots = [slot for slot in function.arguments.slots if slot.array.size]
        self.scale = np.concatenate([probes.magnitudes(x[slot.span]) for slot in function.arguments.slots])
        self.largest = self.scale.max(initial=0)
        upstreams = probes.upstreams(self.y.size, function.dtype, self._rates(), rng)
        G = np.array(list(upstreams.values()))
        C = function.claims(x, G)
        # Overflow is no fault where we caused it, with a large upstream gradient on top of a large slope.
        room = float(np.finfo(function.dtype).max) / 1e4 / np.abs(C[0]).max(initial=1)
        kept = ~(np.abs(G).max(axis=1, initial=0) > max(room, 2))
        self.G, self.C, self.names = G[kept], C[kept], [name for name, keep in zip(upstreams, kept) if keep]
        self._abs_G, self._square_G = np.abs(self.G), self.G**2
        self._size = {slot: np.abs(C[0, slot.span]).max() for slot in self.slots}
        self._jiggled: dict[int, np.ndarray] = {}
        self._typical: dict[ArraySlot, np.ndarray] = {}
        self._has_slight_gap = False

    def _rates(self) -> np.ndarray | None:
        if self.y.size <= 12 or not self.slots:
            return None
        everything = Line(self.slots[0], slice(0, self.x.size), probes.signed(self.rng, self.x.size) * self.scale)
        slope, error = self.curve(everything).glance()
        return np.abs(slope) + error / self.function.eps**0.4

    def curve(self, line: Line) -> Curve:
        return probes.curve(self.function, self.x, self.y, line, self.scale, self.largest)

    def lines(self) -> Iterator[Line]:
        for slot in self.slots:
            yield from probes.lines(slot, self.function, self.x, self.C[0], self.rng)

    def _total(self, errors: np.ndarray) -> np.ndarray:
        """A bound on g · e for each g, given bounds on e. Since g's signs are random, many errors add like noise."""
        errors = np.fmin(errors, 1e308)
        total = self._abs_G @ errors
        if len(errors) > 25 and (top := errors.max()) > 0:
            return np.fmin(total, 5 * top * np.sqrt(self._square_G @ np.maximum(errors / top, 1e-100) ** 2))
        return total

    def compare(self, line: Line, reading: SlopeReading) -> LineComparison:
        # Below 4e-7 lie constants that were typed with seven digits, which no one would call a bug.
        rounding = max(4e-7, 16 * self.function.claim_eps)
        C, uncertainty = self.C[:, line.span], self._total(reading.error)
        allowed = uncertainty + rounding * self._total(np.abs(reading.slope))
        if not line.is_element:
            allowed += rounding * _norm(C * line.v)
        underflow = 1e3 * (2.0**-1022 if self.function.claim_eps < 1e-10 else float(np.finfo(np.float32).tiny))
        if self.function.dtype == np.float16:
            underflow = 1e-6
        return LineComparison(
            C @ line.v, self.G @ reading.slope, uncertainty, allowed + underflow * np.abs(line.v).max()
        )

    def size(self, line: Line) -> float:
        """The scale at which this line is judged: that of its own argument's gradient."""
        return self._size[line.slot] if line.is_element else _norm(self.C[:1, line.span] * line.v)[0]

    def _is_sharp(self, line: Line, uncertainty: float, eps: float) -> bool:
        """Would an error of 0.05% have shown (of 2%, in float32)? Or else, is the uncertainty itself negligible?"""
        relative, negligible = (2.5e-4, 1e-11) if eps < 1e-10 else (max(1e-2, 100 * eps), 100 * eps)
        return uncertainty <= max(relative * self.size(line), negligible * np.abs(line.v).max())

    def straddles_a_kink(self, finding: LineFinding) -> bool:
        """Is this measurement blunt, and more so than the rounding of f explains?"""
        line, doubt, eps = finding.line, finding.comparison.uncertainty[0], self.function.eps
        rounding = 500 * eps * (self._abs_G[0] @ np.abs(self.y)) / self.curve(line).coarsest
        return doubt > rounding and not self._is_sharp(line, doubt, eps)

    def may_be_kink(self, finding: LineFinding) -> bool:
        """At a kink, slopes along single elements prove nothing: the middle one of three equal numbers has none."""
        if self.straddles_a_kink(finding) or self.is_down_to_dtype(finding):
            return True
        claims = self.jiggled(finding.probe)[:, finding.line.slot.span]
        return np.ptp(claims, axis=0).max() > max(1e-3, 1e4 * self.function.claim_eps) * np.abs(claims).max()

    def is_down_to_dtype(self, finding: LineFinding) -> bool:
        """The gap goes away in float64, so there may be a tie here that only float32 sees."""
        seen, p = finding.comparison, finding.probe
        return self.lost_to_dtype(finding.line, p) > abs(seen.claimed[p] - seen.measured[p]) / 2

    def judge(self, line: Line, patient: bool = True) -> LineFinding:
        """Measure as carefully as it takes to reach a verdict. Without patience, a blunt first look is final."""
        curve, size = self.curve(line), self.size(line)
        enough = max(1e-6, 1e3 * self.function.eps) * size
        reading, bend = curve.peek()
        seen = self.compare(line, reading)
        is_smooth = self._abs_G[0] @ bend < 1e-3 * size
        if seen.uncertainty[0] < enough and is_smooth and not seen.disputed.size and not self._is_faint(curve, seen):
            return LineFinding(Verdict.RIGHT, line, seen)  # two independent routes agree to six digits
        glance = curve.glance()
        seen = self.compare(line, glance)
        if np.isfinite(glance.error).all():
            sharp = seen.uncertainty[0] < enough
            if sharp and not seen.disputed.size and not (line.is_element and self._is_faint(curve, seen)):
                return LineFinding(Verdict.RIGHT, line, seen)
            if sharp and seen.disputed.size and self._has_slight_gap:  # one has been proven, so expect it everywhere
                gap = max(self._share(line, seen, p, seen.allowed[p]) for p in seen.disputed)
                if gap <= SLIGHT:
                    return LineFinding(Verdict.RIGHT, line, seen.widened(), gap=gap)
            if not sharp and not patient:
                return LineFinding(Verdict.UNSURE, line, seen)
        finding = self._study(line, curve, glance)
        return finding if finding.verdict is Verdict.RIGHT else self._look_between_steps(curve, finding)

    def _is_faint(self, curve: Curve, seen: LineComparison) -> bool:
        """Is this slope too small to have shown so far, and yet large enough to show over the longest steps?"""
        if seen.is_resolved:
            return False
        return abs(seen.claimed[0]) > 100 * self.function.eps * (self._abs_G[0] @ np.abs(self.y)) / curve.coarsest

    def _study(self, line: Line, curve: Curve, glance: SlopeReading) -> LineFinding:
        eps, agreed, infinite = self.function.eps, False, False
        for attempt, reading in enumerate(curve.study(glance)):
            seen, infinite = self.compare(line, reading), infinite or bool(np.isinf(reading.error).any())
            if not seen.disputed.size:
                if self._is_sharp(line, seen.uncertainty[0], eps):
                    return LineFinding(Verdict.RIGHT, line, seen)
                agreed = True
            elif attempt == 2 or (attempt == 1 and not agreed):
                return self._hear_excuses(line, seen)
        if infinite:
            return LineFinding(Verdict.INFINITE, line, seen)
        # A gradient that is truly 0 has no scale to be sharp at. It is enough that the doubt is small.
        is_zero = self.size(line) <= seen.uncertainty[0] <= eps**0.45 * np.abs(line.v).max()
        return LineFinding(Verdict.RIGHT if is_zero else Verdict.UNSURE, line, seen)

    def _look_between_steps(self, curve: Curve, finding: LineFinding) -> LineFinding:
        """A fine staircase, such as `np.round(100 * x) / 100`, looks like a noisy ramp. The claim may hold up close."""
        line, seen, p = finding.line, finding.comparison, finding.probe
        tolerance = abs(seen.claimed[p] - seen.measured[p]) / 2000
        if not seen.claimed.any():
            negligible = self.function.eps**0.45 * self._abs_G[p].max() * np.abs(line.v).max()
            tolerance = min(max(tolerance, seen.uncertainty[p] / 2000), negligible)
        elif finding.verdict is not Verdict.WRONG:
            return finding
        reach = curve.straight_reach(self.G[p], seen.claimed[p], tolerance) if tolerance > 0 else (0, 0)
        if not min(reach):
            return finding
        if sum(reach) > 1e-4 or not line.is_element:
            doubt = np.full_like(seen.claimed, 2 * tolerance)
            return LineFinding(
                Verdict.RIGHT, line, LineComparison(seen.claimed, seen.claimed, doubt, doubt), is_between_steps=True
            )
        if sum(reach) > 1.2e-7 * max(abs(self.x[line.span.start]), 1):  # wider than float32's own steps
            return finding._replace(verdict=Verdict.UNSURE)  # these may be meant, or may be rounding
        return finding

    def _share(self, line: Line, seen: LineComparison, p: int, excused: float) -> float:
        """The part of a gap that is not excused, as a share of the slope.

        A slope that is small because its terms cancel keeps the gaps of those terms. So it is held to its argument's
        typical slope, though never to more than 500 times its own.
        """
        if line.slot not in self._typical:
            rows = [np.sort(np.abs(row[row != 0])) for row in self.C[:, line.slot.span]]
            self._typical[line.slot] = np.array([row[(len(row) - 1) // 2] if len(row) else 0 for row in rows])
        own = abs(seen.measured[p])
        if line.is_element:
            slope = max(own, min(self._typical[line.slot][p], 500 * own))
        else:
            slope = max(own, 3 * _norm(self.C[[p], line.span] * line.v)[0])  # many gaps add like noise
        gap = abs(seen.claimed[p] - seen.measured[p])
        return float(gap / slope if gap <= SLIGHT * slope else (gap - excused) / slope)

    def _hear_excuses(self, line: Line, seen: LineComparison) -> LineFinding:
        """The backward pass rounds too. See how much by running it on inputs that differ in their last bits."""
        verdict, eps, slight = Verdict.RIGHT, self.function.claim_eps, 0.0
        for p in seen.disputed:
            gap = abs(seen.claimed[p] - seen.measured[p])
            excuse = seen.allowed[p] + 4 * np.ptp(self.jiggled(p)[:, line.span] @ line.v)
            if abs(seen.measured[p]) < 2 * seen.uncertainty[p]:  # this may be pure noise, which is hard to bound
                excuse += seen.uncertainty[p]
            excuse += self._saturation(line, p, seen.claimed[p], seen.measured[p])
            if eps > 1e-10:
                excuse += self._single_precision(line, p)
            if not gap <= excuse:
                share = self._share(line, seen, p, excuse)
                if not share <= SLIGHT:
                    return LineFinding(Verdict.WRONG, line, seen, p)
                slight, self._has_slight_gap = max(slight, share), True
            elif not self._is_sharp(line, gap / max(self._abs_G[p].max(), 1e-300), eps):
                verdict = Verdict.UNSURE
        if not self._is_sharp(line, seen.uncertainty[0], eps):
            verdict = Verdict.UNSURE
        return LineFinding(verdict, line, seen.widened(), gap=slight)

    def jiggled(self, p: int) -> np.ndarray:
        """The claims for upstream gradient p at several points within a few rounding errors of x."""
        if p not in self._jiggled:
            function, rows = self.function, []
            reach = 4 * function.claim_eps * np.where(self.x == 0, self.scale, np.abs(self.x))
            for _ in range(12 if self.x.size < 10_000 else 3):
                step = reach * probes.signed(self.rng, self.x.size)
                for x in (self.x + step, self.x - step):
                    factor = 1 + max(1e-5, 4 * function.claim_eps) * self.rng.random()
                    with suppress(Exception):  # x may have left the domain
                        rows.append(function.claims(function.arguments.rounded(x), [factor * self.G[p]])[0] / factor)
            self._jiggled[p] = np.array([row for row in rows if np.isfinite(row).all()] or [self.C[p]])
        return self._jiggled[p]

    def lost_to_dtype(self, line: Line, p: int) -> float:
        """How much this claim changes when the backward pass is given float64."""
        with suppress(Exception):  # it may accept float32 only
            return abs((self.function.claims(self.x, [self.G[p]], float)[0] - self.C[p])[line.span] @ line.v)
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
        function, eps, g = self.function, self.function.claim_eps, self._abs_G[p]
        outputs, slopes = g @ np.abs(self.y), g.max() * self._size[line.slot]
        reach, lost = np.abs(line.v).max(), self.lost_to_dtype(line, p)
        # Far more than the forward pass loses is no longer rounding: it is a bug in the float32 path.
        most = reach * (max(1e-2, 1e3 * eps) + 30 * function.lost) * (outputs + slopes)
        return reach * 2 * eps * min(outputs, slopes) + np.fmin(2 * lost, most)

    def require_finite_claims(self) -> None:
        """NaN or infinity is wrong, unless the slope really is infinite."""
        bad = np.flatnonzero(~np.isfinite(self.C).all(axis=0))
        arguments, limit = self.function.arguments, float(np.finfo(self.function.dtype).max) / 1e4
        for i in bad[:32]:
            curve = self.curve(probes.element(arguments.slot_of(i), i))
            slope, error = next(curve.study(curve.glance()))
            if not (np.abs(slope) + error < limit).all():
                place = arguments.place(i, self.x)
                raise Inconclusive(f"The slope of f is not finite at {place}. Check it away from there.")
        if bad.size:
            i = bad[0]
            slot, p = arguments.slot_of(i), np.flatnonzero(~np.isfinite(self.C[:, i]))[0]
            fault = f"The gradient of {arguments.place(i, self.x)} is {str(self.C[p, i]).replace('nan', 'NaN')}"
            if self.function.masked.size:
                raise Inconclusive(f"{fault}, which may only be because some of f's outputs are not finite.")
            raise GradientMismatch(
                f"{fault}, but f and its slopes are finite there. The upstream gradient was {self.names[p]}.",
                slot.name,
                slot.index(i),
            )


def _norm(rows: np.ndarray) -> np.ndarray:
    """The length of each row, without overflow."""
    top = np.maximum(np.abs(rows).max(axis=1), 1e-300)
    rows = rows / top[:, None]
    return top * np.sqrt(np.einsum("ij,ij->i", rows, rows))
