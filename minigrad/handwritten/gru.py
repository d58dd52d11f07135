"""The GRU in PyTorch's form, where the reset gate acts after the product with Wh."""

import numpy as np

from minigrad.handwritten.activations import sigmoid
from minigrad.handwritten.layer import Recurrent


class TimeGRU(Recurrent):
    """A GRU over a sequence. Wx is (D, 3H), Wh is (H, 3H) and b is (3H,), with the blocks r, z, n side by side.

    [p_r, p_z, p_n] = x Wx + b
    [q_r, q_z, q_n] = h_prev Wh
    r, z = sigmoid(p_r + q_r), sigmoid(p_z + q_z)
    n = tanh(p_n + r * q_n)
    h = (1 - z) * n + z * h_prev

    It takes N sequences of T steps, with D inputs at each, and has H hidden units.
    With `stateful`, each `forward` starts from the state in which the last one ended, and otherwise from zeros.

    >>> layer = TimeGRU(np.ones((3, 15)), np.ones((5, 15)), np.zeros(15))
    >>> hs = layer.forward(np.ones((2, 4, 3)))
    >>> hs.shape, layer.backward(np.ones_like(hs)).shape
    ((2, 4, 5), (2, 4, 3))
    """

    blocks = 3

    def forward(self, xs: np.ndarray) -> np.ndarray:
        """xs (N, T, D) -> hs (N, T, H)."""
        xs, Wx, Wh, b, hs = self._begin(xs, h=self.h)  # hs[:, t] is the state before step t
        gates = []
        for t in range(xs.shape[1]):
            p_r, p_z, p_n = np.split(xs[:, t] @ Wx + b, 3, axis=1)
            q_r, q_z, q_n = np.split(hs[:, t] @ Wh, 3, axis=1)
            r, z = sigmoid(p_r + q_r), sigmoid(p_z + q_z)
            n = np.tanh(p_n + r * q_n)
            hs[:, t + 1] = (1 - z) * n + z * hs[:, t]
            gates.append((r, z, n, q_n))
        self.h = hs[:, -1].copy()
        self.cache = xs, Wx, Wh, hs, gates
        return hs[:, 1:].copy()

    def backward(self, dhs: np.ndarray) -> np.ndarray:
        """dhs (N, T, H) -> dxs (N, T, D). Sets `grads` and `dh` (N, H)."""
        xs, Wx, Wh, hs, gates = self._saved()
        dhs = self._shaped("dhs", dhs, *hs[:, 1:].shape)
        dxs = np.empty(xs.shape, hs.dtype)
        dWx, dWh, db = (np.zeros_like(p) for p in self.params)
        dh = np.zeros_like(hs[:, 0])
        for t in reversed(range(xs.shape[1])):
            x, h_prev = xs[:, t], hs[:, t]
            r, z, n, q_n = gates[t]
            dh += dhs[:, t]  # h went two ways: to the next step, and out of the layer
            da_n = dh * (1 - z) * (1 - n**2)  # a_n, a_z and a_r are what tanh and the sigmoids were applied to
            da_z = dh * (h_prev - n) * z * (1 - z)
            da_r = da_n * q_n * r * (1 - r)
            dp = np.hstack([da_r, da_z, da_n])
            dq = np.hstack([da_r, da_z, da_n * r])
            dWx += x.T @ dp
            dWh += h_prev.T @ dq
            db += dp.sum(axis=0)
            dxs[:, t] = dp @ Wx.T
            dh = dq @ Wh.T + dh * z  # h_prev was used twice: in q, and directly in h
        self._set_grads(dWx, dWh, db)
        self.dh = dh
        return dxs
