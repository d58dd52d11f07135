"""The one sampler: from scores to token ids."""

import math
import operator
from collections.abc import Iterable

import numpy as np

from minigrad import InputError
from minigrad_models.model import Rng, random_source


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
        skipped = {checked_id(i, V, "skip_ids") for i in (() if skip_ids is None else skip_ids)}
        if len(skipped) == V:
            raise InputError(f"skip_ids holds all {V} ids, so nothing can be drawn. Leave at least one out.")
        if not 0 <= temperature < math.inf:
            raise InputError(f"the temperature must be a finite number, 0 or more, but is {temperature}")
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k must be at least 1, but is {top_k}")
        self._skipped = np.array(sorted(skipped), np.intp)
        self._temperature = temperature
        self._dropped = 0 if top_k is None else max(V - top_k, 0)
        self._random = random_source(rng).random

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """One id (N,) for each row of scores (N, V)."""
        scores = scores.astype(np.float64)
        if len(self._skipped):
            scores[:, self._skipped] = -np.inf
        best = scores.max(axis=1, keepdims=True)
        if not math.isfinite(best.sum()):
            raise InputError("the model's scores are not finite. Its weights have diverged: train it again.")
        if self._temperature == 0:
            return scores.argmax(axis=1)
        if self._dropped:
            np.put_along_axis(scores, scores.argpartition(self._dropped, axis=1)[:, : self._dropped], -np.inf, axis=1)
        scores -= best
        if self._temperature != 1:
            with np.errstate(over="ignore"):  # a tiny temperature sends all but the best to -inf, as it should
                scores /= self._temperature
        totals = np.exp(scores, out=scores).cumsum(axis=1, out=scores)
        return (totals > self._random((len(totals), 1)) * totals[:, -1:]).argmax(axis=1)
