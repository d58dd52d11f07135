"""The decoders of the Seq2seq models: from an encoder's memory and the answer so far to the next token's scores."""

from collections.abc import Callable
from typing import Any

import numpy as np

import minigrad as mg
from minigrad_models.encoders import Mask
from minigrad_models.feedback import feed_back
from minigrad_models.model import Array, Model, Params, Rng, affine_weights, as_ids, embedding_weights
from minigrad_models.recurrence import CELLS, Cell, State, cell_state, layer_weights, run_layer
from minigrad_models.sampling import Sampler, checked_id


class Decoder(Model):
    """Starts from the encoder's h. `params` is E (V, D), Wx (D, 4H), Wh (H, 4H), b (4H,), W (H, V), b (V,)."""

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
        dtype: Any = np.float32,
    ) -> None:
        V, D, H = vocab_size, wordvec_size, hidden_size
        params = embedding_weights(V, D, rng) + layer_weights(cell, D + H * self._joins_input, H, rng)
        super().__init__(params + affine_weights(H + H * self._joins_output, V, rng), dtype)
        self.cell = CELLS[cell]

    def features(
        self, params: Params, xs: np.ndarray, memory: Array, mask: Mask = None, state: State | None = None
    ) -> tuple[State, Array]:
        """The pure function behind the decoder: its last state, and what the output layer reads at each of xs (N, T).

        `mask` is the question's. With no `state`, the answer starts here.
        """
        weights, state = self._layer_weights(params, memory), state or (self._first_h(memory, mask), None)
        state, hs = run_layer(self.cell, weights, state, as_ids(xs, "xs"), E=params[0])
        return state, self._outputs(hs, memory, mask)

    def forward(self, xs: np.ndarray, h: np.ndarray, mask: Mask = None) -> np.ndarray:
        """Scores (N, T, V) after each of xs (N, T), given the encoder's memory `h`, whose gradient `backward` gives."""

        def scores(params: Params, memory: Array) -> tuple[Array, None]:
            return mg.linear(self.features(params, xs, memory, mask)[1], *params[4:]), None

        return self._record(scores, np.asarray(h, self.params[0].dtype))[0]

    def generate(self, h: np.ndarray, start_id: int, sample_size: int) -> list[int]:
        """The `sample_size` best ids after `start_id`, one at a time, for the encoder's memory `h` of one row."""
        return only_row(self.greedy(self.params, np.asarray(h, self.params[0].dtype), start_id, sample_size))

    def greedy(
        self,
        params: Params,
        memory: np.ndarray,
        start_id: int,
        sample_size: int,
        mask: Mask = None,
        end_id: int | None = None,
    ) -> np.ndarray:
        """The best ids (N, sample_size), one at a time. A row that reaches `end_id` repeats it from there on."""
        V, N = len(params[0]), len(memory)
        if sample_size < 0:
            raise mg.InputError(f"sample_size must not be negative, but is {sample_size}")

        attends = memory.ndim == 3  # each row then has a matrix of its own, which scan cannot compile
        state = cell_state(self.cell, (self._first_h(memory, mask), None), N, params[2])
        arguments = [
            params[0],
            self._outputs,
            *self._layer_weights(params, memory),
            *params[4:],
            memory,
            *[mask] * attends,
        ]
        ids, best = np.full(N, checked_id(start_id, V, "start_id")), Sampler(V, temperature=0)
        return feed_back(_step, self.cell, state, arguments, ids, sample_size, best, end_id, not attends)[1]

    def _first_h(self, memory: Array, mask: Mask) -> Array:
        return memory

    def _layer_weights(self, params: Params, memory: Array) -> Params:
        return params[1:4]

    @staticmethod
    def _outputs(hs: Array, memory: Array, mask: Mask = None) -> Array:
        """What the output layer reads, for one step's h (N, H) or for every step's, (N, T, H)."""
        return hs


class PeekyDecoder(Decoder):
    """Also sees the encoder's h in front of each input and each output: Wx is (H + D, 4H) and W is (2H, V)."""

    _joins_input = _joins_output = True

    def _layer_weights(self, params: Params, memory: Array) -> Params:
        """[h, x] @ Wx = h @ Wx[:H] + x @ Wx[H:]. The first term is the same at every step: a bias for each row."""
        Wx, Wh, b = params[1:4]
        H = Wh.shape[0]
        return Wx[H:], Wh, mg.linear(memory, Wx[:H], b)

    @staticmethod
    def _outputs(hs: Array, memory: Array, mask: Mask = None) -> Array:
        if len(hs.shape) == 3:
            memory = np.broadcast_to(memory[:, None], hs.shape)
        return np.concatenate([memory, hs], axis=-1)


class AttentionDecoder(Decoder):
    """Its memory is (N, T, H). Unscaled dot-product attention over it comes in front of each output: W is (2H, V)."""

    _joins_output = True

    def _first_h(self, memory: Array, mask: Mask) -> Array:
        if mask is None:
            return memory[:, -1]
        return memory[np.arange(len(mask)), -1 - np.argmax(np.flip(mask, axis=1), axis=1)]

    @staticmethod
    def _outputs(hs: Array, memory: Array, mask: Mask = None) -> Array:
        if hs.ndim == 2:
            return AttentionDecoder._outputs(hs[:, None], memory, mask)[:, 0]
        scores = hs @ np.swapaxes(memory, 1, 2)  # (N, answer steps, question steps)
        if mask is not None:
            scores = scores + np.where(mask, 0, -1e30).astype(scores.dtype)[:, None, :]
        return np.concatenate([mg.softmax(scores) @ memory, hs], axis=-1)


def _step(cell: Cell, state: Any, x: Array, outputs: Callable[..., Array], *arrays: Array) -> tuple[Any, Array]:
    """A decoder's scores (N, V) after one embedded token x (N, D)."""
    Wx, Wh, b, W, b_out, *question = arrays
    state, h = cell(state, x, Wx, Wh, b)
    return state, mg.linear(outputs(h, *question), W, b_out)


def only_row(answers: np.ndarray) -> list[int]:
    """The ids of a batch (1, T)."""
    if len(answers) != 1:
        raise ValueError(f"generate takes one row, but got {len(answers)}. Use the model's generate_batch for many.")
    return answers[0].tolist()
