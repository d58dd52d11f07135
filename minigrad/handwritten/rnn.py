"""The plain recurrent layer: backprop through time at its simplest."""

import numpy as np

from minigrad.handwritten.layer import Recurrent


class TimeRNN(Recurrent):
    """A tanh RNN over a sequence. Wx is (D, H), Wh is (H, H) and b is (H,).

    a = x Wx + h_prev Wh + b
    h = tanh(a)

    It takes N sequences of T steps, with D inputs at each, and has H hidden units.
    With `stateful`, each `forward` starts from the state in which the last one ended, and otherwise from zeros.

    >>> layer = TimeRNN(np.ones((3, 5)), np.ones((5, 5)), np.zeros(5))
    >>> hs = layer.forward(np.ones((2, 4, 3)))
    >>> hs.shape, layer.backward(np.ones_like(hs)).shape
    ((2, 4, 5), (2, 4, 3))
    """

    def forward(self, xs: np.ndarray) -> np.ndarray:
        """xs (N, T, D) -> hs (N, T, H)."""
        xs, Wx, Wh, b, hs = self._begin(xs, h=self.h)  # hs[:, t] is the state before step t
        for t in range(xs.shape[1]):
            hs[:, t + 1] = np.tanh(xs[:, t] @ Wx + hs[:, t] @ Wh + b)
        self.h = hs[:, -1].copy()
        self.cache = xs, Wx, Wh, hs
        return hs[:, 1:].copy()

    def backward(self, dhs: np.ndarray) -> np.ndarray:
        """dhs (N, T, H) -> dxs (N, T, D). Sets `grads` and `dh` (N, H)."""
        xs, Wx, Wh, hs = self._saved()
        dhs = self._shaped("dhs", dhs, *hs[:, 1:].shape)
        dxs = np.empty(xs.shape, hs.dtype)
        dWx, dWh, db = (np.zeros_like(p) for p in self.params)
        dh = np.zeros_like(hs[:, 0])
        for t in reversed(range(xs.shape[1])):
            x, h_prev, h = xs[:, t], hs[:, t], hs[:, t + 1]
            dh += dhs[:, t]  # h went two ways: to the next step, and out of the layer
            da = dh * (1 - h**2)
            dWx += x.T @ da  # every step used the same weights, so their gradients add up
            dWh += h_prev.T @ da
            db += da.sum(axis=0)
            dxs[:, t] = da @ Wx.T
            dh = da @ Wh.T
        self._set_grads(dWx, dWh, db)
        self.dh = dh
        return dxs
