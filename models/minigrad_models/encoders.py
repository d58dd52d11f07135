"""The encoders of the Seq2seq models: from a question to the memory that a decoder reads."""

import numpy as np
from numpy.typing import DTypeLike

from minigrad.engine.arraylike import Array, as_array
from minigrad_models.model import Model, Params, Rng, as_ids, embedding_weights
from minigrad_models.recurrence import CELLS, FRESH, layer_weights, run_layer

Mask = Array | None  # (N, T), false at the padding of a question


def as_mask(mask: Mask) -> Mask:
    """`mask` as an array of booleans, if there is one."""
    return None if mask is None else as_array(mask) != 0


class Encoder(Model):
    """Reads a question, and gives its last hidden state h (N, H) as the memory that a decoder starts from.

    With V = `vocab_size`, D = `wordvec_size` and H = `hidden_size`, `params` is E (V, D), Wx (D, 4H), Wh (H, 4H) and
    b (4H,). The other arguments are those of `Seq2seq`.

    >>> Encoder(7, 4, 8).forward(np.array([[1, 2, 3]])).shape
    (1, 8)
    """

    def __init__(
        self,
        vocab_size: int,
        wordvec_size: int,
        hidden_size: int,
        *,
        cell: str = "lstm",
        rng: Rng = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        V, D, H = vocab_size, wordvec_size, hidden_size
        super().__init__(embedding_weights(V, D, rng) + layer_weights(cell, D, H, rng), dtype)
        self.cell = CELLS[cell]

    def memory(self, params: Params, xs: np.ndarray, mask: Mask = None) -> Array:
        """The memory of the ids xs (N, T) under the weights `params`. This is the pure function behind `forward`.

        `mask` (N, T) is false at the padding of xs.

            grads = mg.grad(lambda params: np.sum(encoder.memory(params, xs)))(encoder.params)
        """
        (h, _), hs = run_layer(self.cell, params[1:], FRESH, as_ids(xs, "xs"), as_mask(mask), E=params[0])
        return self._remembered(h, hs)

    def forward(self, xs: np.ndarray, mask: Mask = None) -> np.ndarray:
        """The memory of the ids xs (N, T), recorded for `backward`. It is (N, H), or (N, T, H) with attention.

        `mask` (N, T) is false at the padding of xs.

            h = encoder.forward(xs)
            encoder.backward(dh)  # dh has the shape of h
        """
        return self._record(lambda params: (self.memory(params, xs, mask), None))[0]

    def _remembered(self, h: Array, hs: Array) -> Array:
        return h


class AttentionEncoder(Encoder):
    """An `Encoder`, with the same arguments, whose memory is the hidden state of every step, (N, T, H).

    >>> AttentionEncoder(7, 4, 8).forward(np.array([[1, 2, 3]])).shape
    (1, 3, 8)
    """

    def _remembered(self, h: Array, hs: Array) -> Array:
        return hs
