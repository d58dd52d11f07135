"""The book's Seq2seq models: an encoder and a decoder under one loss."""

from typing import Any

import numpy as np

import minigrad as mg
from minigrad_models.decoders import AttentionDecoder, Decoder, PeekyDecoder, only_row
from minigrad_models.encoders import AttentionEncoder, Encoder, Mask
from minigrad_models.model import IGNORED, Array, Model, Params, Rng, as_ids


class Seq2seq(Model):
    """`params` and `grads` are the arrays of `encoder`, then those of `decoder`.

    Questions of different lengths take a `mask` (N, T) that is false at their padding. Answers are padded with -1.
    """

    _parts: tuple[type[Encoder], type[Decoder]] = Encoder, Decoder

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
        sizes = vocab_size, wordvec_size, hidden_size
        self.encoder = self._parts[0](*sizes, cell=cell, rng=rng, dtype=dtype)
        self.decoder = self._parts[1](*sizes, cell=cell, rng=rng, dtype=dtype)
        super().__init__(self.encoder.params + self.decoder.params, dtype)
        self.grads = self.encoder.grads + self.decoder.grads

    def loss(self, params: Params, xs: np.ndarray, ts: np.ndarray, mask: Mask = None) -> Array:
        """The pure function behind the model: the mean loss of ts[:, 1:], given questions xs (N, T) and ts[:, :-1]."""
        ts = as_ids(ts, "ts")
        if len(ts) != len(xs):
            raise ValueError(f"xs has {len(xs)} rows and ts has {len(ts)}, but each question needs one answer")
        memory = self.encoder.memory(params[:4], xs, mask)
        fed = np.where(ts[:, :-1] == IGNORED, params[4].shape[0] - 1, ts[:, :-1])  # E[-1], as in the book
        _, features = self.decoder.features(params[4:], fed, memory, mask)
        return mg.linear_cross_entropy(features, params[-2], params[-1], ts[:, 1:])

    def forward(self, xs: np.ndarray, ts: np.ndarray, mask: Mask = None) -> float:
        """`loss`, recorded for `backward`."""
        return float(self._record(lambda params: (self.loss(params, xs, ts, mask), None))[0])

    def evaluate(self, xs: np.ndarray, ts: np.ndarray, mask: Mask = None) -> float:
        """`loss`, with nothing kept for `backward`."""
        return float(self.loss(self.params, xs, ts, mask))

    def generate(self, xs: np.ndarray, start_id: int, sample_size: int) -> list[int]:
        """The `sample_size` best ids after `start_id`, one at a time, for one question xs (1, T) or (T,)."""
        return only_row(self.generate_batch(np.atleast_2d(xs), start_id, sample_size))

    def generate_batch(
        self, xs: np.ndarray, start_id: int, sample_size: int, mask: Mask = None, end_id: int | None = None
    ) -> np.ndarray:
        """`generate` for each row of xs (N, T), as (N, sample_size). A row that reaches `end_id` then repeats it."""
        memory = self.encoder.memory(self.params[:4], xs, mask)
        return self.decoder.greedy(self.params[4:], memory, start_id, sample_size, mask, end_id)


class PeekySeq2seq(Seq2seq):
    """A `Seq2seq` whose decoder sees the encoder's last h at every input and output."""

    _parts = Encoder, PeekyDecoder


class AttentionSeq2seq(Seq2seq):
    """A `Seq2seq` whose decoder attends to every step of the question."""

    _parts = AttentionEncoder, AttentionDecoder
