"""The slope of a curve at t = 0 by finite differences, with a bound on its error.

Large steps err because the curve bends, and small ones because its values are rounded. So the curve is sampled on a
ladder of steps, each group of three rungs gives an extrapolated slope with an error bar, and the tightest bar that
agrees with all the finer ones wins. Every output of the curve is treated on its own. Nothing here sees the gradient
that is being checked.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

RATIO = float(np.exp(1.31))  # between rungs. With a neat ratio, rounding errors could cancel and so stay hidden.
FAR = 9  # rungs above the top, for slopes that drown in rounding at any ordinary step
BLOCK = 2048  # outputs that are worked on at a time, to stay in the cache
CENTRAL, GAP, ONE_SIDED = (0, 2, 4), (0, 1, 3), (0, 1, 2)  # the powers of the step in each kind of difference


class SlopeReading(NamedTuple):
    """Each output's slope, and its error. At a kink the error covers both sides; at a jump or pole it is infinite."""

    slope: np.ndarray
    error: np.ndarray


@dataclass
class Curve:
    at: Callable[[float], np.ndarray]  # t -> the outputs
    y: np.ndarray  # the outputs at 0
    eps: float  # the rounding unit of the outputs
    hidden: float  # the size that values inside the function may have had before they cancelled
    usual: float  # a step that suits most functions
    finest: float
    coarsest: float

    def sample(self, steps: np.ndarray, outputs: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How far the outputs rise over each step, to the right and to the left: (2, steps, outputs)."""
        y = self.y[outputs]
        rises = np.empty((2, len(steps), len(y)))
        for k, h in enumerate(steps):
            rises[0, k], rises[1, k] = self.at(h)[outputs] - y, self.at(-h)[outputs] - y
        return rises

    @cached_property
    def _nearest(self) -> np.ndarray:
        return self.sample(np.array([self.usual / RATIO]))

    def peek(self) -> tuple[SlopeReading, np.ndarray]:
        """One central difference with its rounding error only, and how far the slopes on its two sides differ."""
        h = self.usual / RATIO
        right, left = self._nearest[:, 0] / h
        return SlopeReading((right - left) / 2, np.abs(self.y) * (2 * self.eps / h)), np.abs(right + left)

    def glance(self) -> SlopeReading:
        """A reading from four samples. Like `peek`, it is enough to confirm a gradient, but not to condemn one."""
        h = self.usual * RATIO ** np.arange(-1.0, 1)
        right, left = np.concatenate([self._nearest, self.sample(h[1:])], axis=1) / (2 * h[:, None])
        central, gap = right - left, _weights(GAP[:2]) @ (right + left)
        error = np.abs(central[1] - central[0]) + 2 * np.abs(gap) + np.abs(self.y) * (2 * self.eps / h[0])
        return SlopeReading(_weights(CENTRAL[:2]) @ central, error)

    def staircase(self) -> np.ndarray | None:
        """The trends to the right and to the left, (2, outputs), if the curve is flat far away too.

        Steps from one whole number to the next do not count, since np.round and np.floor mean them.
        """
        far = 1e8 * self.coarsest
        is_meant = np.all(self.y % 1 == 0) and np.abs(self.at(1) - self.y).max() == 1
        if is_meant or not np.array_equal(self.at(far), self.at(far + self.usual / RATIO)):
            return None
        return self.sample(np.array([far]))[:, 0] / np.array([[far], [-far]])

    def straight_reach(self, g: np.ndarray, slope: float, tolerance: float) -> tuple[float, float]:
        """How far to the right and to the left g · f keeps this slope. 0 if that is too short to tell from rounding."""
        rounding, reach = 4 * self.eps * (np.abs(g) @ np.abs(self.y)), [0.0, 0.0]
        for side, sign in enumerate((1, -1)):
            h = max(self.finest, rounding / tolerance)
            while h < self.coarsest and abs(g @ (self.at(sign * h) - self.y) / h - sign * slope) <= 2 * tolerance:
                reach[side], h = h, h * RATIO
        return reach[0], reach[1]

    def study(self, glance: SlopeReading) -> Iterator[SlopeReading]:
        """Three careful readings. The second allows for noise that sets in late, and the third adds huge steps."""
        rungs = max(int((np.log(self.coarsest) - np.log(self.finest)) / np.log(RATIO)), 9)
        h = np.exp(np.log(self.coarsest) + np.log(RATIO) * np.arange(-rungs, FAR + 1))
        near = rungs + 1
        slope, error = glance.slope.copy(), glance.error.copy()
        still = (slope == 0) & ~self.sample(h[near - 5 : near : 2]).any(axis=(0, 1))
        still &= error <= np.abs(self.y) * (3 * RATIO * self.eps / self.usual)
        error[still] = 2 * self.eps * np.maximum(np.abs(self.y[still]), self.hidden) / self.coarsest

        def discount_unused() -> np.ndarray:
            unused = still & (self.at(np.nan) == self.y)  # not even a NaN gets through to these
            error[unused] = 2 * self.eps * np.minimum(np.abs(self.y[unused]), 1) / self.coarsest
            return unused

        def read(outputs: np.ndarray, rises: np.ndarray, late_noise: bool) -> SlopeReading:
            for start in range(0, len(outputs), BLOCK):
                block, part = outputs[start : start + BLOCK], rises[:, :, start : start + BLOCK]
                noise = _noise(part[:, :near], self.eps * self.hidden, late_noise)
                noise = np.maximum(noise, self.eps * (np.abs(self.y[block]) + np.fmax(*np.abs(part))))
                slope[block], error[block] = _read(part, h[: part.shape[1], None], noise, near)
                reach = np.fmax.reduce(np.abs(part), axis=(0, 1))
                wild = np.fmin.reduce(noise) > np.maximum(reach / 100, self.eps**0.5 * self.hidden)
                wild &= part[:, 0].all(axis=0) & (reach > 1e3 * self.eps * np.abs(self.y[block]))
                error[block[wild]] = np.inf  # these swing too fast for any step
                dust = np.isinf(error[block]) & (reach < self.eps * self.hidden) & np.isfinite(part).all(axis=(0, 1))
                error[block[dust]] = 2 * self.eps * self.hidden / self.coarsest  # nothing but rounding moves these
                rounded = block[_is_rounded_to_decimals(part[:, :near], self.eps * np.abs(self.y[block]))]
                slope[rounded], error[rounded] = 0, 2 * self.eps * np.abs(self.y[rounded]) / self.coarsest
            return SlopeReading(slope.copy(), error.copy())

        if 0 < np.abs(self.y).max(initial=0) < 1e-6:  # or the allowance for `hidden` would swamp a tiny function
            discount_unused()
        settled = (error < 1e-8 * np.abs(slope)) & (len(slope) > BLOCK)  # among very many, trust the glance where sharp
        rough = np.flatnonzero(~still & ~settled)
        rises = self.sample(h[: near if rough.size else 0], rough)
        yield read(rough, rises, False)
        yield read(rough, rises, True)
        unused = discount_unused()
        drowned = (error > 1e-6 * np.abs(slope)) & (error < 1e4 * self.eps * np.abs(self.y) / self.coarsest)
        rough = np.flatnonzero(drowned & ~unused)
        yield read(rough, self.sample(h[: len(h) if rough.size else 0], rough), False)


def _is_rounded_to_decimals(rises: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Which outputs are flat here and move only in steps of 0.01, 0.001 and so on, as binary rounding never does.

    `unit` is the size of each output's last bit.
    """
    candidates = (rises[0, 0] == 0) & (rises[1, 0] == 0)
    rises = np.abs(rises[:, :, candidates])
    step = 10 ** np.floor(np.log10(np.where(rises == 0, np.inf, rises).min(axis=(0, 1))) + 1e-3)
    counts = rises / step
    is_whole = (np.abs(counts - np.round(counts)) < 1e-3).all(axis=(0, 1))
    candidates[candidates] = is_whole & (step < 0.05) & (step > np.maximum(1e4 * unit[candidates], 5e-11))
    return candidates


@cache
def _weights(powers: tuple[int, ...]) -> np.ndarray:
    """The mix of neighbouring rungs that keeps the first of these powers of the step, and cancels the others."""
    return np.linalg.inv((RATIO ** np.arange(len(powers)))[:, None] ** np.array(powers, float))[0]


def _mix(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    total = weights[0] * values[:count]
    for k in range(1, len(weights)):
        total += weights[k] * values[k : k + count]
    return total


def _extrapolate(values: np.ndarray, powers: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Richardson's limit for each group of rungs, and how far it lies from a lower order's and the next finer one."""
    count = len(values) - len(powers) + 1
    limit = _mix(values, _weights(powers), count)
    change = np.abs(np.diff(limit, axis=0))
    error = 2 * np.abs(limit - _mix(values, _weights(powers[:-1]), count))
    return limit, error + np.concatenate([RATIO * change[:1], change])


def _read(rises: np.ndarray, h: np.ndarray, noise: np.ndarray, near: int) -> SlopeReading:
    """The central reading; or where that is infinite, as at the edge of a domain, what the two sides say alone."""
    right, left, blur = rises[0] / h, -rises[1] / h, 2 * noise / h
    slopes, errors = _extrapolate((right + left) / 2, CENTRAL)
    errors += np.abs(_mix(right - left, _weights(GAP), len(slopes))) + blur[:-2]
    slope, error = _best(slopes, errors, np.maximum(np.abs(right), np.abs(left)) - 4 * blur, near)
    if np.isfinite(error).all():
        return SlopeReading(slope, error)
    sides = []
    for side in (right, left):
        slopes, errors = _extrapolate(side, ONE_SIDED)
        sides.append(_best(slopes, 4 * errors + 3 * blur[:-2], np.abs(side) - 4 * blur, near))
    (a, error_a), (b, error_b) = sides
    lone = np.where(error_a < error_b, sides[0], sides[1])
    both = (a + b) / 2, np.abs(a - b) + error_a + error_b
    return SlopeReading(*np.where(np.isfinite(error), (slope, error), np.where(np.isfinite(both[1]), both, lone)))


def _best(slopes: np.ndarray, errors: np.ndarray, steepness: np.ndarray, near: int) -> SlopeReading:
    """The tightest estimate whose error bar meets those of all finer ones."""
    # Huge steps see the trend and miss the details, so they count only where they show a clear one.
    far, trend = errors[near - 2 :], np.abs(slopes[near - 2 :])
    far[...] = np.where(far < 1e-3 * trend, np.maximum(far, 1e-5 * trend), np.inf)
    low, high = np.fmax.accumulate(slopes - errors), np.fmin.accumulate(slopes + errors)
    errors = np.where((low > high) | ~np.isfinite(slopes + errors), np.inf, errors)
    choice = errors.argmin(axis=0), np.arange(errors.shape[1])
    slope, error = slopes[choice], errors[choice]
    runaway = np.fmax.reduce(steepness[:near]) > 30 * np.fmax.reduce(np.abs(steepness[near - 5 : near]))
    lost = np.isinf(error) | (runaway & (steepness[choice] > 0) & (error > 0.1 * steepness[choice]))
    return SlopeReading(np.where(lost, 0, slope), np.where(lost, np.inf, error))


def _noise(rises: np.ndarray, hidden: float, late: bool) -> np.ndarray:
    """How coarsely each output is rounded, which its size does not tell: think of (x + 1e8) - 1e8.

    What no parabola through four neighbouring samples on one side explains is noise, or a kink, or bending. A kink
    spoils three such groups, bending grows with the step, and noise stays level.
    """
    nodes = RATIO ** np.arange(4)
    weights = 1 / np.prod(nodes[:, None] - nodes + np.eye(4), axis=1)
    count = rises.shape[1] - 3
    misfit = np.abs(_mix(rises.swapaxes(0, 1), weights / np.linalg.norm(weights), count))  # (groups, 2, outputs)
    padded = np.concatenate([np.nan_to_num(misfit, posinf=0), np.zeros((7, *misfit.shape[1:]))])
    first = (rises[:, 3:] != 0).argmax(axis=1)  # where each side first moves
    level = np.sort(np.take_along_axis(padded, first + np.arange(7)[:, None, None], axis=0), axis=0)[3].min(axis=0)
    quantum = np.fmin.reduce(np.where(rises == 0, np.inf, np.abs(rises)), axis=(0, 1))
    noise = np.maximum(3 * level, np.fmin(quantum, np.maximum(16 * hidden, 100 * level)))
    if late:  # a coarsely rounded term beside a finer one shows only at larger steps
        pairs = np.maximum(misfit[:-1], misfit[1:]).max(axis=1)
        a, b = pairs[:-4], pairs[4:]
        plateau = (a < 30 * b) & (b < 30 * a) & (a < 1e-3 * np.fmax.reduce(np.abs(rises), axis=(0, 1)))
        noise = np.maximum(noise, 2 * np.where(plateau, np.maximum(a, b), 0).max(axis=0))
    return noise
