"""The LSTM: a second state, c, whose gradient goes back in time without passing through a matrix."""

import numpy as np

from minigrad.handwritten.activations import sigmoid
from minigrad.handwritten.layer import Recurrent


class TimeLSTM(Recurrent):
    """An LSTM over a sequence. Wx is (D, 4H), Wh is (H, 4H) and b is (4H,), with the gates f, g, i, o side by side.

    [a_f, a_g, a_i, a_o] = x Wx + h_prev Wh + b
    f, g, i, o = sigmoid(a_f), tanh(a_g), sigmoid(a_i), sigmoid(a_o)
    c = f * c_prev + i * g
    h = o * tanh(c)

    It takes N sequences of T steps, with D inputs at each, and has H hidden units.
    With `stateful`, each `forward` starts from the state in which the last one ended, and otherwise from zeros.

    >>> layer = TimeLSTM(np.ones((3, 20)), np.ones((5, 20)), np.zeros(20))
    >>> hs = layer.forward(np.ones((2, 4, 3)))
    >>> hs.shape, layer.backward(np.ones_like(hs)).shape
    ((2, 4, 5), (2, 4, 3))
    """

    blocks = 4
    c: np.ndarray | None = None
    dc: np.ndarray | None = None

    def set_state(self, h: np.ndarray | None, c: np.ndarray | None = None) -> None:
        """Start the next `forward` from h and c, both (N, H). None means zeros."""
        super().set_state(h)
        self.c = c

    def forward(self, xs: np.ndarray) -> np.ndarray:
        """xs (N, T, D) -> hs (N, T, H)."""
        xs, Wx, Wh, b, hs, cs = self._begin(xs, h=self.h, c=self.c)  # hs[:, t] is the state before step t
        gates = []
        for t in range(xs.shape[1]):
            a_f, a_g, a_i, a_o = np.split(xs[:, t] @ Wx + hs[:, t] @ Wh + b, 4, axis=1)
            f, g, i, o = sigmoid(a_f), np.tanh(a_g), sigmoid(a_i), sigmoid(a_o)
            cs[:, t + 1] = f * cs[:, t] + i * g
            hs[:, t + 1] = o * np.tanh(cs[:, t + 1])
            gates.append((f, g, i, o))
        self.h, self.c = hs[:, -1].copy(), cs[:, -1].copy()
        self.cache = xs, Wx, Wh, hs, cs, gates
        return hs[:, 1:].copy()

    def backward(self, dhs: np.ndarray) -> np.ndarray:
        """dhs (N, T, H) -> dxs (N, T, D). Sets `grads`, and `dh` and `dc` (N, H)."""
        xs, Wx, Wh, hs, cs, gates = self._saved()
        dhs = self._shaped("dhs", dhs, *hs[:, 1:].shape)
        dxs = np.empty(xs.shape, hs.dtype)
        dWx, dWh, db = (np.zeros_like(p) for p in self.params)
        dh, dc = np.zeros_like(hs[:, 0]), np.zeros_like(cs[:, 0])
        for t in reversed(range(xs.shape[1])):
            x, h_prev, c_prev, tanh_c = xs[:, t], hs[:, t], cs[:, t], np.tanh(cs[:, t + 1])
            f, g, i, o = gates[t]
            dh += dhs[:, t]  # h went two ways: to the next step, and out of the layer
            dc += dh * o * (1 - tanh_c**2)  # so did c: to the next step, and into h
            da_f = dc * c_prev * f * (1 - f)
            da_g = dc * i * (1 - g**2)
            da_i = dc * g * i * (1 - i)
            da_o = dh * tanh_c * o * (1 - o)
            da = np.hstack([da_f, da_g, da_i, da_o])
            dWx += x.T @ da
            dWh += h_prev.T @ da
            db += da.sum(axis=0)
            dxs[:, t] = da @ Wx.T
            dh = da @ Wh.T
            dc = dc * f  # while f stays near 1, this gradient does not vanish
        self._set_grads(dWx, dWh, db)
        self.dh, self.dc = dh, dc
        return dxs
