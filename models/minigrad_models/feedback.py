"""Generation: running a model on its own output, one token at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import minigrad as mg
from minigrad_models.model import Array, Params
from minigrad_models.recurrence import Cell
from minigrad_models.sampling import DIVERGED, Sampler

Step = Callable[..., tuple[Any, Array]]  # (cell, state, x (N, D), *weights) -> (state, scores (N, V))
_SMALL = 2**20  # weights. Below this, calls from Python for each token would cost more than the arithmetic.


def feed_back(
    step: Step,
    cell: Cell,
    state: Any,
    params: Params,
    ids: np.ndarray,
    count: int,
    draw: Sampler,
    end_id: int | None = None,
    compiles: bool = True,
) -> tuple[Any, np.ndarray]:
    """The last state, and `count` ids (N, count) that follow ids (N,). A row that reaches `end_id` then repeats it.

    `params` is the embedding and then the weights of `step`. `compiles` says whether `scan` can compile `step`.
    """
    if compiles and len(ids) == 1 and end_id is None and not draw.dropped and sum([p.size for p in params]) < _SMALL:
        return _in_one_scan(partial(step, cell), state, params, ids, count, draw)
    E, *weights = params
    weights = [mg.tensor(w) if w.ndim == 2 else w for w in weights]  # tensors are packed once, arrays at every call
    drawn, running = np.full((len(ids), count), end_id or 0), np.ones(len(ids), bool)
    compiled_cell = partial(_one_step, cell)
    for t in range(count):
        state, scores = step(compiled_cell, state, E.take(ids, axis=0), *weights)
        drawn[:, t] = ids = draw(np.asarray(scores))
        if end_id is not None:
            drawn[~running, t] = end_id
            running &= ids != end_id
            if not running.any():
                break
    return state, drawn


def _one_step(cell: Cell, state: Any, x: np.ndarray, *weights: Array) -> tuple[Any, np.ndarray]:
    state, hs = mg.scan(cell, state, x[:, None], *weights)
    return state, np.asarray(hs)[:, 0]


def _in_one_scan(
    step: Cell, state: Any, params: Params, ids: np.ndarray, count: int, draw: Sampler
) -> tuple[Any, np.ndarray]:
    """The whole loop as one compiled cell, whose inputs are the sampler's noise and whose outputs are the ids."""
    E, V = params[0], len(params[0])

    def drawing_cell(carried: Any, noise: Array, numbers: Array, E: Array, *weights: Array) -> tuple[Any, Array]:
        state, scores = step(*carried, *weights)
        scores = scores + noise
        best = np.min(np.where(scores == np.max(scores, axis=1, keepdims=True), numbers, V), axis=1, keepdims=True)
        return (state, (numbers == best).astype(E.dtype) @ E), best  # a cell cannot index by what it computes

    carried, drawn, chunk = (state, E[ids]), np.empty((1, count), int), _SMALL // V
    for t in range(0, count, chunk):
        noise = draw.noise((1, min(chunk, count - t), V), E.dtype)
        carried, best = mg.scan(drawing_cell, carried, noise, np.arange(V, dtype=E.dtype), *params)
        drawn[:, t : t + chunk] = best[:, :, 0]
    if V in drawn:  # no score equals the maximum when that is NaN
        raise mg.InputError(DIVERGED)
    return carried[0], drawn
