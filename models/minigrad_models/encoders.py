"""The encoders of the Seq2seq models: from a question to the memory that a decoder reads."""

from typing import Any

import numpy as np

from minigrad_models.model import Array, Model, Params, Rng, as_ids, embedding_weights
from minigrad_models.recurrence import CELLS, FRESH, layer_weights, run_layer

Mask = np.ndarray | None  # (N, T), false at the padding of a question


class Encoder(Model):
    """Its memory is the last h (N, H). `params` is E (V, D), Wx (D, 4H), Wh (H, 4H), b (4H,)."""

    def __init__(
        self,
        vocab_size: int,
        wordvec_size: int,
        hidden_size: int,
        *,
        cell: str = "lstm",
        rng: Rng = None,
        dtype: Any = np.float32,
    ) -> None:
        V, D, H = vocab_size, wordvec_size, hidden_size
        super().__init__(embedding_weights(V, D, rng) + layer_weights(cell, D, H, rng), dtype)
        self.cell = CELLS[cell]

    def memory(self, params: Params, xs: np.ndarray, mask: Mask = None) -> Array:
        """The pure function behind `forward`."""
        (h, _), hs = run_layer(self.cell, params[1:], FRESH, as_ids(xs, "xs"), mask, E=params[0])
        return self._remembered(h, hs)

    def forward(self, xs: np.ndarray, mask: Mask = None) -> np.ndarray:
        """The memory of xs (N, T). `backward` takes its gradient."""
        return self._record(lambda params: (self.memory(params, xs, mask), None))[0]

    def _remembered(self, h: Array, hs: Array) -> Array:
        return h


class AttentionEncoder(Encoder):
    """Its memory is every step's h, (N, T, H)."""

    def _remembered(self, h: Array, hs: Array) -> Array:
        return hs
