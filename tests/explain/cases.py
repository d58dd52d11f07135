"""Runs of many kinds of cell, as (cell, state, xs, params, step_loss)."""

from dataclasses import dataclass

import numpy as np

import minigrad as mg
from minigrad.explain import trace

N, T, D, H = 2, 6, 3, 4


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(0, 0.6, shape) for shape in shapes]


def weighted(y, t):
    return np.sum(np.sin(y + t))


def built_in(cell, T=T):
    width = {mg.rnn_cell: H, mg.gru_cell: 3 * H, mg.lstm_cell: 4 * H}[cell]
    h, c, xs, *params = normal((N, H), (N, H), (N, T, D), (D, width), (H, width), (width,))
    return cell, (h, c) if cell is mg.lstm_cell else h, xs, params, weighted


def nested():
    """A dict for a state, with a counter in it; nested weights; tuples in and out; a y that is not the state."""

    def cell(state, inputs, layer, gain):
        x, scale = inputs
        h = np.tanh(x @ layer["W"][0] + state["h"] @ layer["W"][1]) * gain
        slow = state["slow"][0] + mg.sigmoid(h * scale) * h / (1 + state["count"])
        return {"h": h, "slow": [slow, None], "count": state["count"] + 1}, (h * slow, np.sum(slow, axis=1))

    h, xs, scales, Wx, Wh = normal((N, H), (N, T, D), (N, T, 1), (D, H), (H, H))
    state = {"h": h, "slow": [0 * h, None], "count": np.zeros((N, 1), int)}
    return cell, state, (xs, scales), [{"W": [Wx, Wh]}, 0.9], lambda y, t: weighted(y[0], t) + np.sum(y[1])


def dict_state():
    """The cell returns its keys in another order than it was given them."""

    def cell(state, x, Wx, Wh):
        fast = np.tanh(x @ Wx + state["slow"] @ Wh)
        return {"slow": 0.9 * state["slow"] + 0.5 * state["fast"], "fast": fast}, fast

    fast, slow, xs, *params = normal((N, H), (N, H), (N, T, D), (D, H), (H, H))
    return cell, {"fast": fast, "slow": slow}, xs, params, weighted


@dataclass
class Layer:
    W: np.ndarray
    U: np.ndarray
    name: str = "mine"


def in_a_dataclass():
    def cell(h, x, layer):
        h = np.tanh(x @ layer.W + h @ layer.U)
        return h, h

    h, xs, W, U = normal((N, H), (N, T, D), (D, H), (H, H))
    return cell, h, xs, [Layer(W, U)], weighted


def matrix_state():
    """Linear attention: each sequence has a matrix for its state."""

    def cell(S, x, W):
        S = 0.8 * S + x[:, :, None] * (x @ W)[:, None, :]
        return S, np.sum(x[:, :, None] * S, axis=1)

    S, xs, W = normal((N, D, H), (N, T, D), (D, H))
    return cell, S, xs, [W], weighted


def token_ids():
    """Integer inputs, a weight used twice in a step, and a loss at the last step only."""

    def cell(h, ids, E, U):
        h = np.tanh(E[ids] + h @ U)
        return h, h @ E.T

    ids = np.arange(N * T).reshape(N, T) % 5
    h, *params = normal((N, H), (5, H), (H, H))
    return cell, h, ids, params, lambda y, t: mg.cross_entropy(y, ids[:, 0]) if t == T - 1 else 0


def growing():
    """A state that starts as None and gains a row at each step."""

    def cell(memory, x, W):
        row = np.tanh(x @ W)[:, None]
        memory = row if memory is None else np.concatenate([memory, row * np.mean(memory, 1, keepdims=True)], 1)
        return memory, np.sum(memory, axis=1)

    xs, W = normal((N, T, D), (D, H))
    return cell, None, xs, [W], weighted


def scalar():
    return lambda h, x, w: (w * h + x, w * h + x), 0.5, np.ones((1, T)), [0.8], lambda y, t: y**2


def discarding():
    """`where` in the loss hides an infinite slope in the cell."""

    def cell(h, x, w):
        return h + w, np.sqrt(x * (h + w))

    return cell, np.ones(2), np.tile([[0.0], [1.0]], T), [np.ones(2)], lambda y, t: np.sum(np.where(y > 0, y, 0))


CASES = {cell.__name__: built_in(cell) for cell in (mg.rnn_cell, mg.gru_cell, mg.lstm_cell)} | {
    case.__name__: case()
    for case in (nested, dict_state, in_a_dataclass, matrix_state, token_ids, growing, scalar, discarding)
}


def traced(case, **options):
    cell, state, xs, params, step_loss = case
    return trace(cell, state, xs, *params, step_loss=step_loss, **options)
