"""The one sampler: from scores to token ids."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from minigrad import InputError
from minigrad.engine.arraylike import Array
from minigrad_models.model import Rng, random_source


def checked_id(value: int, V: int, name: str) -> int:
    """`value` as an int, if it is an id of a vocabulary of V tokens."""
    if not 0 <= (index := operator.index(value)) < V:
        raise InputError(f"{name} must be from 0 to {V - 1}, but got {index}")
    return index


class Sampler:
    """Draws from softmax(scores / temperature), renormalised over the `top_k` best ids outside `skip_ids`.

    Of those, `top_p` keeps the fewest best whose probabilities add up to it.

    Temperature 0 takes the best id. `choose(scores, peak, draw, temperature)` gives ids (N,) from scores (N, V), their
    maxima and the `draws`, each (N, 1). It is a pure function, which runs inside `scan`.
    """

    def __init__(
        self,
        V: int,
        skip_ids: Iterable[int] | None = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        rng: Rng = None,
        top_p: float | None = None,
    ) -> None:
        self._skipped = sorted({checked_id(i, V, "skip_ids") for i in (() if skip_ids is None else skip_ids)})
        if len(self._skipped) == V:
            raise InputError(f"skip_ids holds all {V} ids, so nothing can be drawn. Leave at least one out.")
        if not 0 <= temperature < math.inf:
            raise InputError(f"the temperature must be a finite number, 0 or more, but is {temperature}")
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k must be at least 1, but is {top_k}")
        if top_p is not None and not 0 < top_p <= 1:
            raise InputError(f"top_p must be above 0 and at most 1, but is {top_p}")
        self._V, self._random = V, random_source(rng).random
        self._temperature = 0 if temperature < 1e-20 else min(temperature, 1e20)  # within float32's reach
        self.choose: Callable[..., Array] = _drawn if self._temperature else _best
        if top_p is not None and top_p < 1 and self._temperature:
            self.choose = partial(_drawn_from_nucleus, top_p)
        if top_k is not None and top_k < V and self._temperature:
            self.choose = partial(_drawn_from_top, top_k, self.choose)

    def settings(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        """What to add to the scores (V,), which is -inf at the skipped ids, and the temperature (1,)."""
        skips = np.zeros(self._V, dtype)
        skips[self._skipped] = -np.inf
        return skips, np.array([self._temperature], dtype)

    def draws(self, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        """One number from 0 to 1 for each token. Taking the best id leaves the generator alone."""
        return self._random(shape).astype(dtype) if self._temperature else np.zeros(shape, dtype)


def _best(scores: Array, peak: Array, draw: Array, temperature: Array) -> Array:
    return np.argmax(scores, axis=1)


def _drawn(scores: Array, peak: Array, draw: Array, temperature: Array) -> Array:
    weights = np.exp((scores - peak) / temperature)
    totals = np.where(weights > 0, np.cumsum(weights, axis=1), -1.0)  # so that rounding cannot pick a skipped id
    return np.argmax(totals >= draw * np.max(totals, axis=1, keepdims=True), axis=1)


def _drawn_from_top(k: int, choose: Callable[..., Array], scores: Array, *others: Array) -> Array:
    rows, top = np.arange(len(scores)), np.argpartition(scores, -k, axis=1)[:, -k:]
    return top[rows, choose(scores[rows[:, None], top], *others)]


def _drawn_from_nucleus(p: float, scores: Array, peak: Array, draw: Array, temperature: Array) -> Array:
    rows, order = np.arange(len(scores)), np.argsort(-scores, axis=1, kind="stable")
    ordered = scores[rows[:, None], order]
    totals = np.cumsum(np.exp((ordered - peak) / temperature), axis=1, dtype=np.float64)
    ordered[:, 1:][totals[:, :-1] >= p * totals[:, -1:]] = -np.inf  # the better ids already reach p
    return order[rows, _drawn(ordered, peak, draw, temperature)]
