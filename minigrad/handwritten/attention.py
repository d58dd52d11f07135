"""Dot-product attention of a decoder over an encoder's outputs."""

import numpy as np

from minigrad.handwritten.activations import log_softmax
from minigrad.handwritten.layer import Layer


class TimeAttention(Layer):
    """Unscaled dot-product attention of T decoder steps over S encoder steps. For each row of the batch:

    s = hs_dec hs_encᵀ    (T, S) scores
    a = softmax(s)        (T, S) weights
    c = a hs_enc          (T, H) contexts

    After `forward`, `attention_weights[t]` (N, S) is where step t looked.

    >>> layer = TimeAttention()
    >>> layer.forward(np.ones((2, 7, 5)), np.ones((2, 4, 5))).shape
    (2, 4, 5)
    """

    def __init__(self) -> None:
        super().__init__()
        self.attention_weights: list[np.ndarray] = []

    def forward(self, hs_enc: np.ndarray, hs_dec: np.ndarray) -> np.ndarray:
        """hs_enc (N, S, H), hs_dec (N, T, H) -> c (N, T, H)."""
        hs_enc = self._shaped("hs_enc", hs_enc, "N", "S", "H")
        hs_dec = self._shaped("hs_dec", hs_dec, len(hs_enc), "T", hs_enc.shape[2])
        a = np.exp(log_softmax(hs_dec @ hs_enc.mT))
        self.attention_weights = list(a.swapaxes(0, 1).copy())
        self.cache = hs_enc, hs_dec, a
        return a @ hs_enc

    def backward(self, dout: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """dout (N, T, H) -> dhs_enc (N, S, H), dhs_dec (N, T, H)."""
        hs_enc, hs_dec, a = self._saved()
        dc = self._shaped("dout", dout, *hs_dec.shape)
        da = dc @ hs_enc.mT
        ds = a * (da - (a * da).sum(axis=-1, keepdims=True))
        dhs_enc = a.mT @ dc + ds.mT @ hs_dec  # hs_enc was used twice: in c, and in s
        dhs_dec = ds @ hs_enc
        return dhs_enc, dhs_dec
