"""Beam search: following several answers at once, in case the likeliest first token does not begin the likeliest."""

from collections.abc import Callable

import numpy as np

import minigrad as mg
from minigrad.tree import Nest
from minigrad_models.feedback import check_finite

Advance = Callable[[Nest, np.ndarray], tuple[Nest, np.ndarray]]  # (state, last ids (R,)) -> (state, scores (R, V))


def beam_search(
    advance: Advance, state: Nest, ids: np.ndarray, count: int, beam: int, end_id: int | None
) -> np.ndarray:
    """The likeliest `count` ids (N, count) that a search finds which keeps `beam` answers to each of N questions.

    `state` and the first `ids` have R = N * beam rows, in which each question comes `beam` times running. An answer's
    likelihood is the product of its tokens' probabilities, up to `end_id`, which it then repeats.
    """
    N = len(ids) // beam
    first_rows = beam * np.arange(N)[:, None]
    log_p = np.tile([0.0] + [-np.inf] * (beam - 1), N)  # at first each question has one answer, the empty one
    answers, has_ended = np.full((N * beam, count), end_id or 0), np.zeros(N * beam, bool)
    for t in range(count):
        state, scores = advance(state, ids)
        check_finite(scores.max(axis=1))
        V = scores.shape[1]
        next_log_p = mg.log_softmax(scores.astype(np.float64))
        next_log_p[has_ended] = np.where(np.arange(V) == end_id, 0, -np.inf)
        longer = (log_p[:, None] + next_log_p).reshape(N, beam * V)
        best = _largest(longer, beam)
        rows, ids = (first_rows + best // V).ravel(), (best % V).ravel()
        log_p = np.take_along_axis(longer, best, axis=1).ravel()
        state, answers, has_ended = _taken(state, rows), answers[rows], ids == end_id
        answers[:, t] = ids
        if has_ended[::beam].all():  # the others can only become less likely
            break
    return answers[::beam]


def _largest(x: np.ndarray, k: int) -> np.ndarray:
    """The columns (N, k) of each row's k largest numbers, from the largest down."""
    top = np.sort(np.argpartition(-x, k - 1, axis=1)[:, :k])
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(x, top, axis=1), kind="stable"), axis=1)


def _taken(state: Nest, rows: np.ndarray) -> Nest:
    return mg.tree_map(lambda part: part[rows], state)
