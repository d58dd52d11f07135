"""Generation: running a model on its own output, one token at a time."""

from collections.abc import Callable

import numpy as np

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.tree import Nest
from minigrad_models.recurrence import Cell
from minigrad_models.sampling import Sampler

# (cell, state, x (N, D), *weights) -> (state, scores (N, V)), and pure
ScoreStep = Callable[..., tuple[Nest, Array]]


def feed_back(
    step: ScoreStep,
    cell: Cell,
    state: Nest,
    params: list[Nest],
    ids: np.ndarray,
    count: int,
    sampler: Sampler,
    end_id: int | None = None,
) -> tuple[Nest, np.ndarray]:
    """The last state, and `count` ids (N, count) that follow ids (N,). A row that reaches `end_id` then repeats it.

    `params` is the embedding and then the rest of `step`'s arguments.
    """
    dtype = params[0].dtype
    arguments = sampler.choose, *sampler.settings(dtype), step, cell, *params
    carried, drawn = (state, ids.astype(np.intp)), np.full((len(ids), count), end_id or 0)
    stretch = 4096 if end_id is None else 8  # tokens between two chances to stop, because of bad scores or ended rows
    for start in range(0, count, stretch):
        stop = min(start + stretch, count)
        draws = sampler.draws((len(ids), stop - start), dtype)
        carried, (drawn[:, start:stop], peaks) = mg.scan(_drawing_cell, carried, draws, *arguments)
        check_finite(peaks)
        if end_id is not None and (drawn[:, :stop] == end_id).any(axis=1).all():
            break
    if end_id is not None:
        drawn[np.maximum.accumulate(drawn == end_id, axis=1)] = end_id
    return carried[0], drawn


def check_finite(peaks: np.ndarray) -> None:
    """Refuse to choose tokens by scores whose maxima are not finite."""
    if not np.isfinite(peaks).all():
        raise mg.InputError("the model's scores are not finite. Its weights have diverged: train it again.")


def _drawing_cell(
    carried: tuple[Nest, Array],
    draw: Array,
    choose: Callable[..., Array],
    skips: Array,
    temperature: Array,
    step: ScoreStep,
    cell: Cell,
    E: Array,
    *weights: Nest,
) -> tuple[Nest, tuple[Array, Array]]:
    """One token. The last ids (N,) are part of the state, and the input (N,) is a uniform random number."""
    state, ids = carried
    state, scores = step(cell, state, mg.embed(E, ids), *weights)
    scores = scores + skips
    peak = np.max(scores, axis=1, keepdims=True)
    ids = choose(scores, peak, draw[:, None], temperature)
    return (state, ids), (ids, peak)
