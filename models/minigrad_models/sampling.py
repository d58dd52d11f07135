"""The one sampler: from scores to token ids."""

import math
import operator
from collections.abc import Iterable

import numpy as np

from minigrad import InputError
from minigrad_models.model import Rng, random_source

DIVERGED = "the model's scores are not finite. Its weights have diverged: train it again."
_BLOCK = 128


def checked_id(value: int, V: int, name: str) -> int:
    """`value` as an int, if it is an id of a vocabulary of V tokens."""
    if not 0 <= (index := operator.index(value)) < V:
        raise InputError(f"{name} must be from 0 to {V - 1}, but got {index}")
    return index


class Sampler:
    """Draws from softmax(scores / temperature), renormalised over the `top_k` best ids outside `skip_ids`.

    Temperature 0 takes the best id.
    """

    def __init__(
        self,
        V: int,
        skip_ids: Iterable[int] | None = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        rng: Rng = None,
    ) -> None:
        self._skipped = sorted({checked_id(i, V, "skip_ids") for i in (() if skip_ids is None else skip_ids)})
        if len(self._skipped) == V:
            raise InputError(f"skip_ids holds all {V} ids, so nothing can be drawn. Leave at least one out.")
        if not 0 <= temperature < math.inf:
            raise InputError(f"the temperature must be a finite number, 0 or more, but is {temperature}")
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k must be at least 1, but is {top_k}")
        self._temperature = 0 if temperature < 1e-20 else min(float(temperature), 1e20)  # within float32's reach
        self._random = random_source(rng).random
        self.dropped = 0 if top_k is None else max(V - top_k, 0)

    def noise(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Gumbel noise (..., V): the best of `scores + noise` is a draw, if no ids are `dropped` by `top_k`."""
        noise = -self._temperature * np.log(-np.log(self._random(shape))) if self._temperature else np.zeros(shape)
        if self._skipped:
            noise[..., self._skipped] = -np.inf
        return noise.astype(dtype)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """One id (N,) for each row of scores (N, V)."""
        if self._skipped or self.dropped:
            scores = scores.copy()
            scores[:, self._skipped] = -np.inf
        if self.dropped:
            np.put_along_axis(scores, scores.argpartition(self.dropped, axis=1)[:, : self.dropped], -np.inf, axis=1)
        if not math.isfinite(best := scores.max()):
            raise InputError(DIVERGED)
        if not self._temperature:
            return scores.argmax(axis=1)
        if len(scores) > 1:
            return (scores + self.noise(scores.shape, scores.dtype)).argmax(axis=1)
        # One long row: noise for every id, or one running total, would cost more than the model's own step.
        weights = scores[0] - best
        if self._temperature != 1:
            weights /= self._temperature
        np.exp(weights, out=weights)
        start = _BLOCK * self._pick(np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK)))
        return np.array([start + self._pick(weights[start : start + _BLOCK])])

    def _pick(self, weights: np.ndarray) -> int:
        totals = weights.astype(np.float64).cumsum()
        return int(totals.searchsorted(self._random() * totals[-1], "right"))
