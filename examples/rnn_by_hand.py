"""Backprop through time for a plain RNN, written out, and then checked against finite differences."""

import numpy as np

from minigrad.testing import GradientMismatch, gradcheck


def forward(xs, Wx, Wh):
    """xs (N, T, D) -> hs (N, T, H), from a zero state."""
    hs = [np.zeros((len(xs), len(Wh)))]
    for t in range(xs.shape[1]):
        hs.append(np.tanh(xs[:, t] @ Wx + hs[-1] @ Wh))
    return np.stack(hs[1:], axis=1)


def backward(dhs, xs, Wx, Wh, through_time=True):
    """The gradients of xs, Wx and Wh, given that of hs."""
    hs = forward(xs, Wx, Wh)
    dxs, dWx, dWh = np.zeros_like(xs), np.zeros_like(Wx), np.zeros_like(Wh)
    ds = 0  # what the future sends to this step's h
    for t in reversed(range(xs.shape[1])):
        dh = dhs[:, t] + ds  # where paths meet, gradients add
        da = dh * (1 - hs[:, t] ** 2)
        dxs[:, t] = da @ Wx.T
        dWx += xs[:, t].T @ da
        if t > 0:  # the state before step 0 is zero
            dWh += hs[:, t - 1].T @ da
        if through_time:
            ds = da @ Wh.T
    return dxs, dWx, dWh


rng = np.random.default_rng(0)
arguments = [rng.normal(0, 0.5, shape) for shape in [(2, 5, 3), (3, 4), (4, 4)]]
print(gradcheck(forward, *arguments, vjp=backward))

try:
    gradcheck(forward, *arguments, vjp=lambda *args: backward(*args, through_time=False))
except GradientMismatch as mismatch:
    print(f"\nWithout the gradient from the future:\n{mismatch}")
