"""How far back a gradient reaches in the built-in cells, before any training."""

from functools import cache

import numpy as np

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.explain.layers import Cell

SCALES = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0)  # Wh is normal, times scale / √H
BIASES = (-2.0, -1.0, 0.0, 1.0, 2.0, 3.0, 5.0)
T, D, H, SEQUENCES = 51, 8, 48, 3


@cache
def decay() -> dict[str, object]:
    """For each cell, (scale, bias, distance): the gradient norm at the input that many steps before the loss.

    Each curve is relative to distance 0, and is the geometric mean over a few random sequences.
    """
    curves = {
        "RNN": _curves(mg.rnn_cell, np.array([0.0])),
        "GRU": _curves(mg.gru_cell, np.array([0.0, 1.0, 0.0])),  # its update gate z is what keeps the old state
        "LSTM": _curves(mg.lstm_cell, np.array([1.0, 0.0, 0.0, 0.0])),
    }
    return {"scales": SCALES, "biases": BIASES, "units": H, "curves": curves}


def _curves(cell: Cell, is_forget_gate: np.ndarray) -> np.ndarray:
    """Every setting runs at once, as arrays of shape (scale, bias, sequence, features)."""
    rng, width = np.random.default_rng(0), len(is_forget_gate) * H
    batch = len(SCALES), len(BIASES), SEQUENCES
    Wx = rng.standard_normal((D, width)) / np.sqrt(D)
    Wh = rng.standard_normal((H, width)) / np.sqrt(H) * np.reshape(SCALES, (-1, 1, 1, 1))
    b = np.repeat(is_forget_gate, H) * np.reshape(BIASES, (-1, 1, 1))
    xs = np.broadcast_to(0.5 * rng.standard_normal((T, 1, SEQUENCES, D)), (batch[0], T, *batch[1:], D))
    h, direction = np.zeros((*batch, H)), rng.standard_normal((SEQUENCES, H))

    def last_loss(xs: Array) -> Array:
        _, hs = mg.unroll(cell, (h, h) if cell is mg.lstm_cell else h, xs, Wx, Wh, b)
        return np.sum(hs[:, -1] * direction)

    norms = np.exp(np.log(np.linalg.norm(mg.grad(last_loss)(xs), axis=-1)).mean(axis=-1))
    by_distance = np.moveaxis(norms, 1, -1)[..., ::-1]
    return by_distance / by_distance[..., :1]
