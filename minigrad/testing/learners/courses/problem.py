"""The numbers that a learner's code is run on, and when two results count as the same."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

GATES = "fgio"  # the order of the column blocks here, whatever the learner's is
TOLERANCE = 3e-5  # of an array's largest element: room for a pass that is computed wholly in float32

# Upstream gradients this small stay below any clipping limit, so every other slip is seen undisturbed.
SMALL = 2.0**-16
LARGE = (2.0**-8, 2.0**-4, 1.0, 2.0**4, 2.0**8, 2.0**20)


@dataclass(frozen=True, eq=False)
class Problem:
    """Inputs, weights and an upstream gradient. G is H for an RNN and 4H for an LSTM."""

    cell: str
    x: np.ndarray  # (N, T, D)
    h0: np.ndarray  # (N, H)
    c0: np.ndarray  # (N, H)
    Wx: np.ndarray  # (D, G)
    Wh: np.ndarray  # (H, G)
    b: np.ndarray  # (G,)
    dhs: np.ndarray  # (N, T, H)

    def scaled(self, factor: float | np.ndarray) -> "Problem":
        """The same problem with the upstream gradient multiplied by `factor`."""
        return replace(self, dhs=self.dhs * factor)


class CourseTrial(NamedTuple):
    """A problem, and the gradients that the learner returned for it, in their names and shapes."""

    problem: Problem
    gradients: dict[str, np.ndarray]


def draw(cell: str, N: int, T: int, D: int, H: int) -> Problem:
    """A repeatable problem whose gates are far from saturation, so that no slip hides behind a zero slope."""
    normal = np.random.default_rng([N, T, D, H]).normal
    G = 4 * H if cell == "lstm" else H
    return Problem(
        cell,
        x=normal(0, 1, (N, T, D)),
        h0=normal(0, 0.5, (N, H)),
        c0=normal(0, 0.5, (N, H)),
        Wx=normal(0, 0.7 / D**0.5, (D, G)),
        Wh=normal(0, 0.8 / H**0.5, (H, G)),
        b=normal(0, 0.4, G),
        dhs=normal(0, SMALL, (N, T, H)),
    )


def columns(order: str, H: int) -> np.ndarray:
    """The indices that turn blocks of H columns laid out as `GATES` into blocks laid out as `order`."""
    return np.concatenate([GATES.index(gate) * H + np.arange(H) for gate in order])


def fits(got: Any, expected: np.ndarray) -> bool:
    """Whether the shapes are the same but for axes of length 1."""
    return got is not None and got.squeeze().shape == expected.squeeze().shape


def agree(got: Any, expected: np.ndarray, tolerance: float = TOLERANCE) -> bool:
    """Whether these are the same numbers. A NaN in `expected` stands for any value."""
    if not fits(got, expected):
        return False
    known = ~np.isnan(expected)
    error = np.abs(got.reshape(expected.shape) - expected)[known]
    return bool(np.all(error <= tolerance * np.abs(expected[known]).max(initial=0)))
