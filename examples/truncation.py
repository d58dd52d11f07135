"""What truncated BPTT misses: an LSTM must name, after 20 symbols, the first one that it saw.

The state always runs through the whole sequence. Only the gradient is cut, so nothing teaches the cell to store the
symbol. It can still be lucky: with a forget bias of 4, enough of the symbol lingers to beat guessing.
"""

import numpy as np

import minigrad as mg

T, V, H, CUES = 20, 8, 16, 4


def batch(rng, N):
    """One-hot inputs (N, T, V): a cue, then noise made of the other symbols. The targets (N,) are the cues."""
    ids = rng.integers(CUES, V, (N, T))
    ids[:, 0] = rng.integers(CUES, size=N)
    return np.eye(V, dtype=np.float32)[ids], ids[:, 0]


def scores(params, xs, length):
    """The last step's scores (N, CUES), with a gradient for the last `length` steps only."""
    *weights, W = params
    state = (np.zeros((len(xs), H), np.float32),) * 2
    with mg.no_grad():
        state, _ = mg.scan(mg.lstm_cell, state, xs[:, : T - length], *weights)
    (h, _), _ = mg.scan(mg.lstm_cell, state, xs[:, T - length :], *weights)
    return h @ W


def loss(params, xs, cues, length):
    return mg.cross_entropy(scores(params, xs, length), cues)


for length in 5, T:
    rng, optimizer = np.random.default_rng(0), mg.Adam(0.02)
    Wx, Wh, W = (rng.normal(0, 0.1, shape) for shape in [(V, 4 * H), (H, 4 * H), (H, CUES)])
    b = np.repeat([1.5, 0, -2.0, 0], H)  # at first the cell keeps most and takes in little
    params = [p.astype(np.float32) for p in (Wx, Wh, b, W)]
    for _ in range(600):
        grads = mg.grad(loss)(params, *batch(rng, 64), length)
        mg.clip_by_norm(grads, 1.0)
        optimizer.update(params, grads)
    xs, cues = batch(rng, 1000)
    accuracy = np.mean(scores(params, xs, length).argmax(axis=1) == cues)
    print(f"gradient through {length:2} steps: {accuracy:.0%} right (guessing gets 1 in {CUES})")
