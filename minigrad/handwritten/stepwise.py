"""The layers that treat every time step alike, and so need no loop."""

import numpy as np

from minigrad.handwritten.activations import log_softmax
from minigrad.handwritten.layer import Layer


class TimeEmbedding(Layer):
    """Looks up one row of W (V, D) for each token id: V tokens in all, with D numbers for each.

    >>> TimeEmbedding(np.array([[1.0, 2.0], [3.0, 4.0]])).forward(np.array([[1]]))
    array([[[3., 4.]]])
    """

    def __init__(self, W: np.ndarray) -> None:
        super().__init__(W)
        self._shaped("W", W, "V", "D")

    def forward(self, xs: np.ndarray) -> np.ndarray:
        """Ids xs (N, T) -> (N, T, D)."""
        (W,) = self.params
        xs = self._shaped("xs", xs, "N", "T")
        self._check_ids("xs", xs, len(W))
        self.cache = (xs,)
        return W[xs]

    def backward(self, dout: np.ndarray) -> None:
        """dout (N, T, D). Sets `grads`; ids have no gradient."""
        (xs,), (dW,) = self._saved(), self.grads
        dout = self._shaped("dout", dout, *xs.shape, dW.shape[1])
        dW[...] = 0
        np.add.at(dW, xs, dout)  # dW[xs] += dout would count a repeated id only once


class TimeAffine(Layer):
    """y = x W + b at every step. For D inputs and M outputs, W is (D, M) and b is (M,).

    >>> TimeAffine(np.ones((3, 2)), np.zeros(2)).forward(np.ones((1, 1, 3)))
    array([[[3., 3.]]])
    """

    def __init__(self, W: np.ndarray, b: np.ndarray) -> None:
        super().__init__(W, b)
        self._shaped("b", b, self._shaped("W", W, "D", "M").shape[1])

    def forward(self, xs: np.ndarray) -> np.ndarray:
        """xs (N, T, D) -> (N, T, M)."""
        W, b = self.params
        xs = self._shaped("xs", xs, "N", "T", len(W))
        self.cache = xs, W.copy()
        return xs @ W + b

    def backward(self, dout: np.ndarray) -> np.ndarray:
        """dout (N, T, M) -> dxs (N, T, D). Sets `grads`."""
        xs, W = self._saved()
        dy = self._shaped("dout", dout, *xs.shape[:2], W.shape[1])
        dW = np.tensordot(xs, dy, axes=((0, 1), (0, 1)))  # xᵀ dy, summed over rows and steps
        db = dy.sum(axis=(0, 1))
        self._set_grads(dW, db)
        return dy @ W.T


class TimeDropout(Layer):
    """While `train_flg` is true, zeroes each element with probability `ratio` and scales the rest by 1 / (1 - ratio).

    With no `rng`, the mask comes from NumPy's global generator, so `np.random.seed` makes it repeatable.

    >>> np.unique(TimeDropout(0.5, np.random.default_rng(0)).forward(np.ones((2, 4, 5))))
    array([0., 2.])
    """

    def __init__(self, ratio: float = 0.5, rng: np.random.Generator | None = None) -> None:
        if not 0 <= ratio < 1:
            raise ValueError(f"TimeDropout: ratio is the share to drop, at least 0 and below 1, not {ratio}.")
        super().__init__()
        self.ratio, self.rng, self.train_flg = float(ratio), rng, True

    def forward(self, xs: np.ndarray) -> np.ndarray:
        """xs of any shape -> the same shape."""
        self.mask = np.ones(np.shape(xs), np.result_type(np.asarray(xs), 1.0))
        if self.train_flg:
            self.mask *= ((self.rng or np.random).random(self.mask.shape) >= self.ratio) / (1 - self.ratio)
        self.cache = (self.mask,)
        return xs * self.mask

    def backward(self, dout: np.ndarray) -> np.ndarray:
        """dout, shaped like xs -> dxs."""
        (mask,) = self._saved()
        return self._shaped("dout", dout, *mask.shape) * mask


class TimeSoftmaxWithLoss(Layer):
    """The mean cross-entropy over the steps whose target is not `ignore_label` (-1), or 0 if there are none.

    y = softmax(x)
    L = mean(-log y[t])

    >>> layer = TimeSoftmaxWithLoss()
    >>> float(layer.forward(np.zeros((1, 1, 2)), np.array([[0]])))  # log 2
    0.6931471805599453
    >>> layer.backward()
    array([[[-0.5,  0.5]]])
    """

    def __init__(self) -> None:
        super().__init__()
        self.ignore_label = -1

    def forward(self, xs: np.ndarray, ts: np.ndarray) -> np.floating:
        """Scores xs (N, T, V), and targets ts as ids (N, T) or one-hot rows (N, T, V) -> the loss."""
        xs = self._shaped("xs", xs, "N", "T", "V")
        if np.ndim(ts) == 3:
            ts = self._shaped("ts", ts, *xs.shape)
            if not (np.isin(ts, (0, 1)).all() and (ts.sum(axis=2) == 1).all()):
                raise ValueError("TimeSoftmaxWithLoss: each row of a 3-d ts must be one-hot. Or pass ids, (N, T).")
            ts = ts.argmax(axis=2)
        ts = self._shaped("ts", ts, *xs.shape[:2])
        kept = ts != self.ignore_label
        t = ts[kept]  # (K,) for K kept steps
        self._check_ids("ts", t, xs.shape[2])
        log_y = log_softmax(xs[kept])  # (K, V)
        self.cache = np.exp(log_y), t, kept
        return (-log_y[np.arange(len(t)), t]).sum() / max(len(t), 1)

    def backward(self, dout: float = 1) -> np.ndarray:
        """The scalar dout -> dxs (N, T, V), which is (y - onehot(t)) / K at the K kept steps and 0 elsewhere."""
        y, t, kept = self._saved()
        onehot = np.arange(y.shape[1]) == t[:, None]
        dxs = np.zeros((*kept.shape, y.shape[1]), y.dtype)
        dxs[kept] = dout * (y - onehot) / max(len(t), 1)
        return dxs
