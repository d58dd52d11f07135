"""The decoders of the Seq2seq models: from an encoder's memory and the answer so far to the next token's scores."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import DTypeLike

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.tree import Nest
from minigrad_models.beams import beam_search
from minigrad_models.encoders import Mask, as_mask
from minigrad_models.feedback import feed_back
from minigrad_models.model import Model, Params, Rng, affine_weights, as_ids, embedding_weights
from minigrad_models.recurrence import CELLS, Cell, cell_state, layer_weights, run_layer
from minigrad_models.sampling import Sampler, checked_id


class Decoder(Model):
    """Scores each next token of an answer, starting from the encoder's last hidden state h (N, H).

    With V = `vocab_size`, D = `wordvec_size` and H = `hidden_size`, `params` is E (V, D), Wx (D, 4H), Wh (H, 4H),
    b (4H,), W (H, V) and b (V,). The other arguments are those of `Seq2seq`.

    >>> Decoder(7, 4, 8).forward(np.array([[0, 5]]), h=np.zeros((1, 8))).shape
    (1, 2, 7)
    """

    _joins_input = False  # whether H more features come in front of the recurrent layer's input
    _joins_output = False  # and of the output layer's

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
        params = embedding_weights(V, D, rng) + layer_weights(cell, D + H * self._joins_input, H, rng)
        super().__init__(params + affine_weights(H + H * self._joins_output, V, rng), dtype)
        self.cell = CELLS[cell]

    def features(self, params: Params, xs: np.ndarray, memory: Array, mask: Mask = None) -> Array:
        """What the output layer reads after each of the ids xs (N, S). This is the pure function behind `forward`.

        `params` are the weights to use. `memory` is the encoder's, and `mask` (N, T) is false at the padding of its
        question. The result is (N, S, H), or (N, S, 2H) for a decoder that peeks or attends.

            scores = mg.linear(decoder.features(decoder.params, xs, h), *decoder.params[-2:])
        """
        mask = as_mask(mask)
        hs = _hidden(self.cell, self._layer_weights, params[:4], as_ids(xs, "xs"), self._first_h(memory, mask))
        return self._outputs(hs, memory, mask)

    def forward(self, xs: np.ndarray, h: np.ndarray, mask: Mask = None) -> np.ndarray:
        """Scores (N, S, V) for the token after each of the ids xs (N, S), recorded for `backward`.

        `h` is the encoder's memory, (N, H) or with attention (N, T, H). `mask` (N, T) is false at the padding of its
        question.

            scores = decoder.forward(xs, h)
            dh = decoder.backward(dscores)
        """

        def scores(params: Params, memory: Array) -> tuple[Array, tuple[Array, Array]]:
            features = self.features(params, xs, memory, mask)
            return mg.linear(features, *params[4:]), (features, memory)

        result, (features, memory) = self._record(scores, np.asarray(h, self.params[0].dtype))
        self._observe(features, memory, mask)
        return result

    def _observe(self, features: np.ndarray, memory: np.ndarray, mask: Mask) -> None:
        """Called after each `forward`, ours or the whole model's. Only attention has anything to keep."""

    def generate(self, h: np.ndarray, start_id: int, sample_size: int, *, beam: int = 1) -> list[int]:
        """The `sample_size` best ids after `start_id`, for the encoder's memory `h` of one row.

        `beam` is as for `search`. For example, `decoder.generate(encoder.forward(xs[:1]), start_id=0, sample_size=4)`
        is a list of 4 ids.
        """
        return only_row(self.search(self.params, np.asarray(h, self.params[0].dtype), start_id, sample_size, beam=beam))

    def search(
        self,
        params: Params,
        memory: np.ndarray,
        start_id: int,
        sample_size: int,
        mask: Mask = None,
        end_id: int | None = None,
        beam: int = 1,
    ) -> np.ndarray:
        """The likeliest ids (N, sample_size) after `start_id`. This is `generate` for N rows and any `params`.

        `memory` is the encoder's, and `mask` (N, T) is false at the padding of its question. A row that reaches
        `end_id` repeats it from there on. With a `beam` of 1, each id is the likeliest after those before it. A wider
        one keeps that many answers in the making, and gives the one that is likeliest as a whole.

            ids = decoder.search(decoder.params, encoder.forward(xs), start_id=0, sample_size=4)
        """
        V, mask = len(params[0]), as_mask(mask)
        if sample_size < 0:
            raise mg.InputError(f"sample_size must not be negative, but is {sample_size}")
        if operator.index(beam) < 1:
            raise mg.InputError(f"the beam must be at least 1, but is {beam}")

        question = (memory, mask) if beam == 1 else mg.tree_map(lambda x: np.repeat(x, beam, axis=0), (memory, mask))
        first = np.full(len(memory) * beam, checked_id(start_id, V, "start_id"))
        state = cell_state(self.cell, (self._first_h(*question), None), len(first), params[2])
        E, arguments = params[0], [self._outputs, *self._layer_weights(params, question[0]), *params[4:], *question]

        def advance(state: Nest, ids: np.ndarray) -> tuple[Nest, np.ndarray]:
            return _compiled_step(self.cell, state, E[ids], *arguments)

        if beam == 1:
            best = Sampler(V, temperature=0)
            ids = feed_back(_step, self.cell, state, [E, *arguments], first, sample_size, best, end_id)[1]
        else:
            ids = beam_search(advance, state, first, sample_size, beam, end_id)
        self._observe_answer(params, start_id, ids, memory, mask)
        return ids

    greedy = search  # with the default beam, that is what it does

    def _observe_answer(self, params: Params, start_id: int, ids: np.ndarray, memory: np.ndarray, mask: Mask) -> None:
        """Called after each `search`, with the `ids` (N, S) of its answer."""

    def _first_h(self, memory: Array, mask: Mask) -> Array:
        """The hidden state (N, H) that an answer starts from."""
        return memory

    @staticmethod
    def _layer_weights(params: Params, memory: Array) -> Params:
        """The Wx, Wh and b that the cell is given."""
        return params[1:4]

    @staticmethod
    def _outputs(hs: Array, memory: Array, mask: Mask = None) -> Array:
        """What the output layer reads, for one step's h (N, H) or for every step's, (N, T, H)."""
        return hs


class PeekyDecoder(Decoder):
    """A `Decoder`, with the same arguments, that also sees the encoder's h in front of each input and each output.

    So Wx is (H + D, 4H) and W is (2H, V).

    >>> PeekyDecoder(7, 4, 8).params[1].shape
    (12, 32)
    """

    _joins_input = _joins_output = True

    @staticmethod
    def _layer_weights(params: Params, memory: Array) -> Params:
        """[h, x] @ Wx = h @ Wx[:H] + x @ Wx[H:]. The first term is the same at every step: a bias for each row."""
        Wx, Wh, b = params[1:4]
        H = Wh.shape[0]
        return Wx[H:], Wh, mg.linear(memory, Wx[:H], b)

    @staticmethod
    def _outputs(hs: Array, memory: Array, mask: Mask = None) -> Array:
        if hs.ndim == 3:
            memory = np.broadcast_to(memory[:, None], hs.shape)
        return np.concatenate([memory, hs], axis=-1)


@dataclass(frozen=True)
class Attention:
    """Where a decoder looked. `states()` gives its hs (N, answer steps, H), and `memory` (N, T, H) is the question."""

    states: Callable[[], np.ndarray]
    memory: np.ndarray
    mask: Mask

    @cached_property
    def attention_weights(self) -> list[np.ndarray]:
        """For each step of the answer, the share (N, T) that each step of the question had. Each row sums to 1."""
        return list(np.swapaxes(_attention_weights(self.states(), self.memory, self.mask), 0, 1))


class AttentionDecoder(Decoder):
    """A `Decoder`, with the same arguments, that attends to the memory (N, T, H) of an `AttentionEncoder`.

    A mean of the memory, weighted by its dot products with the decoder's state, comes in front of each output, so W is
    (2H, V). `attention.attention_weights` lists those weights for the last `forward` or `generate`.

    >>> decoder = AttentionDecoder(7, 4, 8)
    >>> scores = decoder.forward(np.array([[0, 5]]), h=np.zeros((1, 3, 8)))
    >>> [weights.shape for weights in decoder.attention.attention_weights]
    [(1, 3), (1, 3)]
    """

    _joins_output = True
    attention = Attention(partial(np.zeros, (1, 0, 1)), np.zeros((1, 1, 1)), None)  # an answer of no steps

    def _observe(self, features: np.ndarray, memory: np.ndarray, mask: Mask) -> None:
        """Keep what `attention` needs. Its weights are computed only if they are read."""
        hs = features[..., memory.shape[2] :]
        self.attention = Attention(partial(np.asarray, hs), memory, None if mask is None else np.array(mask))

    def _observe_answer(self, params: Params, start_id: int, ids: np.ndarray, memory: np.ndarray, mask: Mask) -> None:
        """The search kept no states, so they are found again if the weights are read, from copies of what it used."""
        params, memory, mask = mg.tree_map(np.array, (params[:4], memory, mask))
        xs = np.insert(ids, 0, start_id, axis=1)[:, :-1]  # what the decoder read
        self.attention = Attention(partial(_states, self.cell, params, xs, self._first_h(memory, mask)), memory, mask)

    def _first_h(self, memory: Array, mask: Mask) -> Array:
        if mask is None:
            return memory[:, -1]
        N, T, H = memory.shape  # each row's last step that is not padding, looked up among all N * T steps
        last = T - 1 - np.argmax(np.flip(mask, axis=1), axis=1)
        return mg.embed(memory.reshape(N * T, H), T * np.arange(N) + last)

    @staticmethod
    def _outputs(hs: Array, memory: Array, mask: Mask = None) -> Array:
        if hs.ndim == 2:
            return AttentionDecoder._outputs(hs[:, None], memory, mask)[:, 0]
        return np.concatenate([_attention_weights(hs, memory, mask) @ memory, hs], axis=-1)


def _attention_weights(hs: Array, memory: Array, mask: Mask) -> Array:
    scores = hs @ np.swapaxes(memory, 1, 2)  # (N, answer steps, question steps)
    if mask is not None:
        scores = scores + np.where(mask, 0, -1e30).astype(scores.dtype)[:, None, :]
    return mg.softmax(scores)


@mg.jit
def _hidden(cell: Cell, layer_weights: Callable[..., Params], params: Params, xs: Array, h: Array) -> Array:
    """The states (N, S, H). Only h (N, H) of the question comes in, so one trace serves questions of any length."""
    return run_layer(cell, layer_weights(params, h), (h, None), xs, E=params[0])[1]


def _states(cell: Cell, params: Params, xs: np.ndarray, h: np.ndarray) -> np.ndarray:
    return _hidden(cell, Decoder._layer_weights, params, xs, h) if xs.size else np.zeros((*xs.shape, h.shape[1]))


def _step(cell: Cell, state: Nest, x: Array, outputs: Callable[..., Array], *arrays: Array) -> tuple[Nest, Array]:
    """A decoder's scores (N, V) after one embedded token x (N, D)."""
    Wx, Wh, b, W, b_out, *question = arrays
    state, h = cell(state, x, Wx, Wh, b)
    return state, mg.linear(outputs(h, *question), W, b_out)


_compiled_step = mg.jit(_step)


def only_row(answers: np.ndarray) -> list[int]:
    """The ids of a batch (1, T)."""
    if len(answers) != 1:
        raise ValueError(f"generate takes one row, but got {len(answers)}. Use the model's generate_batch for many.")
    return answers[0].tolist()
