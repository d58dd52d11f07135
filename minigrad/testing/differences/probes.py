"""What to ask a backward pass: which upstream gradients to give it, and along which lines to measure f."""

from typing import NamedTuple

import numpy as np

from minigrad.testing.arguments import ArraySlot
from minigrad.testing.differences.curves import Curve
from minigrad.testing.differences.flat_function import FlatFunction

BUDGET = 4_000_000  # numbers that one array's lines may read and write before they are thinned out


class Line(NamedTuple):
    """A direction in which to move one argument: `v` is added to the elements `span` of the flat vector."""

    slot: ArraySlot
    span: slice
    v: np.ndarray

    @property
    def is_element(self) -> bool:
        return len(self.v) == 1


def element(slot: ArraySlot, i: int) -> Line:
    return Line(slot, slice(i, i + 1), np.ones(1))


def signed(rng: np.random.Generator, size: int) -> np.ndarray:
    """Random numbers of either sign, none of them so near 0 as to hide what it multiplies."""
    u = rng.uniform(-1, 1, size)
    return u + np.copysign(0.5, u)


def magnitudes(x: np.ndarray) -> np.ndarray:
    """Each element's size, or the array's mean size where that is larger."""
    size = np.abs(x)
    mean = np.sum(size / max(x.size, 1))
    return np.maximum(size, mean if mean > 1e-280 else 1)


def is_large(slot: ArraySlot, function: FlatFunction) -> bool:
    return slot.array.size > min(function.sample_above, max(8, BUDGET // (function.arguments.x.size + function.y.size)))


def lines(
    slot: ArraySlot, function: FlatFunction, x: np.ndarray, claim: np.ndarray, rng: np.random.Generator
) -> list[Line]:
    """Elements first, since they make the clearest failures, then lines that move the whole array at once."""
    x, claim, start = x[slot.span], np.abs(claim[slot.span]), slot.span.start
    chosen, scales = list(range(x.size)), [magnitudes(x)] if x.size > 1 else []
    if is_large(slot, function):
        chosen = [0, x.size - 1, int(claim.argmin()), int(claim.argmax())]
        chosen += list(rng.choice(x.size, min(x.size, 24, BUDGET // 8 // (x.size + function.y.size)), replace=False))
        scales.append(np.where(np.abs(x) > 1e-280, np.abs(x), scales[0]))  # keeps small elements on their side of 0
    elements = [element(slot, start + i) for i in dict.fromkeys(chosen)]
    return elements + [Line(slot, slot.span, signed(rng, x.size) * scale) for scale in scales]


def curve(function: FlatFunction, x: np.ndarray, y: np.ndarray, line: Line, scale: np.ndarray, largest: float) -> Curve:
    """f along a line through x. `scale` holds the `magnitudes` of x, and `largest` the largest of those."""
    moved, start = x.copy(), x[line.span]

    def at(t: float) -> np.ndarray:
        moved[line.span] = start + t * line.v
        return function.value(moved)

    size, speed, eps = np.abs(start), np.abs(line.v), function.eps
    # The ladder reaches from a few units in the last place, or far below them at 0, up to a fraction of the value.
    coarsest = 0.23 * np.clip((np.maximum(size, 1) / speed).min(), 1e-290, None)
    finest = max(4 * eps * (np.where(size > 1e-280, size, 1e-5) / speed).min(), 1e-300)
    usual = min(1.7 * eps**0.27 * (scale[line.span] / speed).min(), coarsest)
    if x.size + y.size > BUDGET // 100:
        finest = max(finest, 1e-9 * min(usual, (size / speed).max() or usual))
    return Curve(at, y, eps, max(largest, 1), usual, finest, coarsest)


def upstreams(size: int, dtype: np.dtype, rates: np.ndarray | None, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Upstream gradients by description. `rates`, if known, is how fast each output moves."""
    g, reach = signed(rng, size), min(1e8, float(np.finfo(dtype).max) ** 0.18)
    found = {"random": g, "random, with the signs reversed": -g * rng.uniform(0.7, 1.3, size)}
    found |= {"large": reach * signed(rng, size), "tiny": signed(rng, size) / reach, "all zeros": np.zeros(size)}
    if rates is not None:  # lets a slow output be heard beside a fast one
        balance = np.nan_to_num(np.clip(1 / rates, reach**-3 if dtype.itemsize == 8 else 1 / reach, reach), nan=1)
        found["random, and larger where f is flatter"] = signed(rng, size) * np.where(rates == 0, 1, balance)
    few = [0, size - 1, *rng.choice(size, min(4, BUDGET // 8 // size))] if size > 12 else range(size)
    found |= {f"one-hot, at element {j} of the flattened output": np.eye(1, size, j)[0] for j in few}
    return {name: g.astype(dtype).astype(float) for name, g in found.items()}
