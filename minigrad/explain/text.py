"""Tracing a language model on a text."""

from collections.abc import Sequence

import numpy as np

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.explain.labels import Labels
from minigrad.explain.recording import Cell
from minigrad.explain.tracing import Trace, trace
from minigrad.tree import Nest

MAX_TOKENS = 100  # the triangle has one entry for each pair of tokens


def check_length(count: int, unit: str = "characters", least: int = 2) -> None:
    """Refuse a text of `count` tokens if it is too long for the triangle, or too short to predict anything."""
    if count > MAX_TOKENS:
        raise mg.InputError(f"the text has {count:,} {unit}, and the triangle's limit is {MAX_TOKENS}. Shorten it")
    if count < least:
        raise mg.InputError(f"the text is too short: the number of {unit} is {count}, and the least is {least}")


def zero_state(cell: Cell, Wh: Array, N: int = 1) -> Nest:
    """The state that a built-in cell starts from: zeros (N, H), or a pair of them for the LSTM."""
    h = np.zeros((N, len(Wh)), Wh.dtype)
    return (h, h) if cell is mg.lstm_cell else h


def trace_text(cell: Cell, params: Sequence[np.ndarray], ids: Sequence[int], labels: Labels) -> Trace:
    """Trace the prediction of each of `ids` from those before. `params` is E (V, D), Wx, Wh, b, W (H, V), b (V,)."""
    E, Wx, Wh, b, W, by = params

    def step_loss(h: Array, t: int) -> Array:
        return mg.cross_entropy(h @ W + by, np.array([ids[t + 1]]))

    return trace(cell, zero_state(cell, Wh), E[np.array([ids[:-1]])], Wx, Wh, b, step_loss=step_loss, labels=labels)
