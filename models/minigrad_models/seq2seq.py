"""The book's Seq2seq models: an encoder and a decoder under one loss."""

import numpy as np
from numpy.typing import DTypeLike

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.engine.levels import Box
from minigrad_models.decoders import AttentionDecoder, Decoder, PeekyDecoder, only_row
from minigrad_models.encoders import AttentionEncoder, Encoder, Mask, as_mask
from minigrad_models.model import IGNORED, Model, Params, Rng, as_ids, rounded_up


class Seq2seq(Model):
    """An `encoder` that reads a question, and a `decoder` that writes its answer. `params` lists theirs in that order.

    There are `vocab_size` tokens, with embeddings of `wordvec_size`, and both parts have states of `hidden_size`.
    `cell` is "lstm", "gru" or "rnn", and `dtype` is that of the weights. `rng` is the generator that draws them, by
    default NumPy's global one.

    Questions of different lengths take a `mask` (N, T) that is false at their padding. Answers are padded with -1.

    >>> model = Seq2seq(vocab_size=7, wordvec_size=4, hidden_size=8)
    >>> loss = model.forward(xs=np.array([[1, 2, 3]]), ts=np.array([[0, 3, 2, 1]]))  # 0 starts the answer
    >>> model.backward()
    >>> len(model.generate(np.array([[1, 2, 3]]), start_id=0, sample_size=3))
    3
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
        dtype: DTypeLike = np.float32,
    ) -> None:
        sizes = vocab_size, wordvec_size, hidden_size
        self.encoder = self._parts[0](*sizes, cell=cell, rng=rng, dtype=dtype)
        self.decoder = self._parts[1](*sizes, cell=cell, rng=rng, dtype=dtype)
        super().__init__(self.encoder.params + self.decoder.params, dtype)
        self.grads = self.encoder.grads + self.decoder.grads

    def loss(self, params: Params, xs: np.ndarray, ts: np.ndarray, mask: Mask = None) -> Array:
        """The mean loss of the answers ts (N, S) to the questions xs (N, T), under the weights `params`.

        This is the pure function behind `forward`, whose other arguments it shares.

            grads = mg.grad(model.loss)(model.params, xs, ts)
        """
        return self._loss(params, xs, ts, mask)[0]

    def _loss(self, params: Params, xs: np.ndarray, ts: np.ndarray, mask: Mask) -> tuple[Array, tuple[Array, Array]]:
        xs, ts, mask = as_ids(xs, "xs"), as_ids(ts, "ts"), as_mask(mask)
        if len(ts) != len(xs):
            raise ValueError(f"xs has {len(xs)} rows and ts has {len(ts)}, but each question needs one answer")
        # One program is quickest, but each pair of lengths needs its own. So where a length is likely to change
        # from call to call, the encoder, the decoder and the output layer stay three programs.
        if isinstance(ts, Box) or len(ts) == 1 or mask is not None:
            return self._loss_in_parts(params, xs, ts, mask)
        return self._compiled(self._loss_in_parts)(params, xs, ts, mask)

    def _loss_in_parts(self, params: Params, xs: Array, ts: Array, mask: Mask) -> tuple[Array, tuple[Array, Array]]:
        """The loss, and the decoder's features and memory."""
        memory = self.encoder.memory(params[:4], xs, mask)
        fed = np.where(ts[:, :-1] == IGNORED, params[4].shape[0] - 1, ts[:, :-1])  # E[-1], as in the book
        features = self.decoder.features(params[4:], fed, memory, mask)
        rows, targets = _without_padding(features, ts[:, 1:])
        return _output_loss(rows, params[-2], params[-1], targets), (features, memory)

    def forward(self, xs: np.ndarray, ts: np.ndarray, mask: Mask = None) -> float:
        """The mean loss of the answers ts (N, S) to the questions xs (N, T), recorded for `backward`.

        The decoder reads ts[:, :-1] and predicts ts[:, 1:], so each answer begins with a start marker, as in
        `model.forward(np.array([[1, 2]]), np.array([[0, 2, 1]]))`. `mask` (N, T) is false at the padding of xs.
        """
        loss, (features, memory) = self._record(lambda params: self._loss(params, xs, ts, mask))
        self.decoder._observe(features, memory, mask)
        return float(loss)

    def loss_and_grads(
        self, xs: np.ndarray, ts: np.ndarray, mask: Mask = None, dout: float = 1.0
    ) -> tuple[float, list[np.ndarray]]:
        """The loss of `forward(xs, ts, mask)` and the gradients of `backward(dout)`.

        xs and `mask` are (N, T), and ts is (N, S). The gradients are a new list with the shapes of `params`, and
        `grads` is left as it was.

            loss, grads = model.loss_and_grads(xs, ts)
        """
        loss, pullback = mg.vjp(lambda params: self.loss(params, xs, ts, mask), self.params)
        return float(loss), pullback(dout)[0]

    def evaluate(self, xs: np.ndarray, ts: np.ndarray, mask: Mask = None) -> float:
        """The mean loss of the answers ts (N, S) to the questions xs (N, T), with nothing kept for `backward`.

        The arguments are those of `forward`, as in `model.evaluate(test_xs, test_ts)`.
        """
        return float(self.loss(self.params, xs, ts, mask))

    def generate(self, xs: np.ndarray, start_id: int, sample_size: int, *, beam: int = 1) -> list[int]:
        """The `sample_size` best ids after `start_id`, for one question xs (1, T) or (T,).

        With a `beam` of 1, each id is the likeliest after those before it. A wider one keeps that many answers in the
        making, and gives the one that is likeliest as a whole.

        For example, `model.generate(xs[0], start_id=0, sample_size=4)` is a list of 4 ids.
        """
        return only_row(self.generate_batch(np.atleast_2d(xs), start_id, sample_size, beam=beam))

    def generate_batch(
        self,
        xs: np.ndarray,
        start_id: int,
        sample_size: int,
        mask: Mask = None,
        end_id: int | None = None,
        *,
        beam: int = 1,
    ) -> np.ndarray:
        """`generate` for each row of xs (N, T), as (N, sample_size). A row that reaches `end_id` then repeats it.

        `mask` (N, T) is false at the padding of xs, as in `model.generate_batch(xs, 0, 4, mask=xs != padding_id)`.
        """
        memory = self.encoder.memory(self.params[:4], xs, mask)
        return self.decoder.search(self.params[4:], memory, start_id, sample_size, mask, end_id, beam)


_output_loss = mg.jit(mg.linear_cross_entropy)


def _without_padding(features: Array, ts: Array) -> tuple[Array, Array]:
    """The features and their targets, less most of those that are ignored, which would cost as much as the others."""
    if isinstance(ts, Box):  # under `jit` or `vmap`, the targets are not known
        return features, ts
    features, ts = features.reshape(ts.size, features.shape[-1]), ts.ravel()
    count = rounded_up(int(np.count_nonzero(ts != IGNORED)), 4)
    if count >= len(ts):
        return features, ts
    rows = np.argsort(ts == IGNORED, kind="stable")[:count]
    return mg.embed(features, rows), ts[rows]


class PeekySeq2seq(Seq2seq):
    """A `Seq2seq`, with the same arguments, whose decoder sees the encoder's last h at every input and output.

    >>> PeekySeq2seq(7, 4, 8).decoder.params[-2].shape  # (2H, V)
    (16, 7)
    """

    _parts = Encoder, PeekyDecoder


class AttentionSeq2seq(Seq2seq):
    """A `Seq2seq`, with the same arguments, whose decoder attends to every step of the question.

    >>> model = AttentionSeq2seq(7, 4, 8)
    >>> loss = model.forward(np.array([[1, 2, 3]]), np.array([[0, 4, 5]]))
    >>> np.shape(model.decoder.attention.attention_weights)  # (steps of the answer, N, T)
    (2, 1, 3)
    """

    _parts = AttentionEncoder, AttentionDecoder
