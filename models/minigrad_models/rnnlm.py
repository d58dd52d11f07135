"""The book's language models and their generators."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import DTypeLike

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.tree import Nest
from minigrad_models.feedback import feed_back
from minigrad_models.model import Model, Params, Rng, affine_weights, as_ids, embedding_weights
from minigrad_models.recurrence import (
    CELLS,
    FRESH,
    CarriedState,
    Cell,
    State,
    as_pair,
    cell_state,
    layer_weights,
    run_layer,
)
from minigrad_models.sampling import Sampler, checked_id


class LanguageModel(Model):
    """An embedding, recurrent layers and a softmax. `params` starts with E, then Wx, Wh, b for each layer.

    State carries over from call to call until `reset_state()`, and gradients stop at the start of a call.
    """

    _drops_embedding = False

    def __init__(
        self, params: list[np.ndarray], layers: int, cell: str, dropout: float, rng: Rng, dtype: DTypeLike
    ) -> None:
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout_ratio must be at least 0 and below 1, but is {dropout}")
        super().__init__(params, dtype)
        self.cell, self.dropout_ratio, self.rng = CELLS[cell], dropout, rng
        self.lstm_layers = [CarriedState(dtype) for _ in range(layers)]

    def loss(
        self,
        params: Params,
        xs: np.ndarray,
        ts: np.ndarray,
        states: list[State] | None = None,
        train_flg: bool = False,
        restart_id: int | None = None,
    ) -> tuple[Array, list[State]]:
        """The mean loss of the targets ts (N, T) after the ids xs (N, T), and the last state of each layer.

        This is the pure function behind the model: it uses the weights `params`, and changes nothing. A target of -1 is
        ignored. `states` has an (h, c) for each layer to start from, and by default is all zeros. `train_flg` turns
        dropout on. A row's state is cleared just before it reads the id `restart_id`, so that one row can hold several
        independent sequences end to end.

            grads = mg.grad(lambda params: model.loss(params, xs, ts)[0])(model.params)
        """
        states, hs = self._hidden(params, xs, states or [FRESH] * len(self.lstm_layers), train_flg, restart_id)
        return mg.linear_cross_entropy(hs, *self._output_weights(params), as_ids(ts, "ts")), states

    def forward(self, xs: np.ndarray, ts: np.ndarray, train_flg: bool = True, restart_id: int | None = None) -> float:
        """The mean loss of the targets ts (N, T) after the ids xs (N, T), recorded for `backward`.

        It starts from the carried state. `train_flg` and `restart_id` are as for `loss`.

            loss = model.forward(ids[:, :-1], ids[:, 1:])
        """
        batch = self._batch(xs, ts)
        loss, self.states = self._record(
            lambda params: self._compiled(self.loss)(params, *batch, bool(train_flg), restart_id)
        )
        return float(loss)

    def loss_and_grads(
        self, xs: np.ndarray, ts: np.ndarray, restart_id: int | None = None, dout: float = 1.0
    ) -> tuple[float, list[np.ndarray]]:
        """The loss of `forward(xs, ts)` and the gradients of `backward(dout)`, from one compiled call.

        xs and ts are (N, T), and `restart_id` is as for `loss`. The gradients are a new list with the shapes of
        `params`, and `grads` is left as it was.

            loss, grads = model.loss_and_grads(ids[:, :-1], ids[:, 1:])
        """
        both = self._compiled(self._loss_and_grads)
        loss, grads, self.states = both(self.params, float(dout), *self._batch(xs, ts), True, restart_id)
        return float(loss), grads

    def _loss_and_grads(self, params: Params, dout: float, *batch: Nest) -> tuple[Array, list[Array], list[State]]:
        loss, pullback, states = mg.vjp(lambda params: self.loss(params, *batch), params, has_aux=True)
        return loss, pullback(dout)[0], states

    def _batch(self, xs: np.ndarray, ts: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[State]]:
        xs = as_ids(xs, "xs")
        return xs, as_ids(ts, "ts"), self._first_states(len(xs))

    def _first_states(self, N: int) -> list[State]:
        """`states` with zeros for None, so that a fresh state and a carried one share one compiled program."""
        return [as_pair(cell_state(self.cell, state, N, self.params[2])) for state in self.states]

    def evaluate(self, xs: np.ndarray, ts: np.ndarray, restart_id: int | None = None) -> float:
        """The mean loss of the targets ts (N, T) after the ids xs (N, T), with no dropout and no gradient.

        Like `forward`, it goes on from the carried state. `restart_id` is as for `loss`.

            perplexity = np.exp(model.evaluate(ids[:, :-1], ids[:, 1:]))
        """
        loss, self.states = self._compiled(self.loss)(self.params, *self._batch(xs, ts), False, restart_id)
        return float(loss)

    def predict(self, xs: np.ndarray, train_flg: bool = False) -> np.ndarray:
        """Scores (N, T, V) for the token after each of the ids xs (N, T). `train_flg` turns dropout on.

        For example, `model.predict(xs)[:, -1].argmax(axis=1)` is the likeliest next id of each row.
        """
        return mg.linear(self._read(xs, bool(train_flg)), *self._output_weights(self.params))

    def _read(self, xs: np.ndarray, train_flg: bool = False) -> np.ndarray:
        """Move the carried state on over xs (N, T), and give the last layer's outputs (N, T, H)."""
        xs = as_ids(xs, "xs")
        self.states, hs = self._compiled(self._hidden)(self.params, xs, self._first_states(len(xs)), train_flg)
        return hs

    def continuation(self, xs: np.ndarray, count: int, draw: Sampler, end_id: int | None = None) -> np.ndarray:
        """Read the ids xs (N, T), and give the next ids (N, count). This is `generate` for many rows and any prompt.

        `draw` chooses each id from the scores. A row that reaches `end_id` repeats it from there on.

            from minigrad_models.sampling import Sampler

            ids = model.continuation(xs, 20, Sampler(vocab_size, temperature=0.8))
        """
        if xs.shape[1] > 1:
            self._read(xs[:, :-1])
        params, states = self.params, self.states
        first = tuple(cell_state(self.cell, state, len(xs), params[2]) for state in states)
        weights = [*params[: 1 + 3 * len(states)], *self._output_weights(params)]
        last, drawn = feed_back(_step, self.cell, first, weights, xs[:, -1], count, draw, end_id)
        self.states = [as_pair(state) for state in last]
        return drawn

    @property
    def states(self) -> list[State]:
        """The carried (h, c) of each layer."""
        return [(layer.h, layer.c) for layer in self.lstm_layers]

    @states.setter
    def states(self, states: list[State]) -> None:
        for layer, state in zip(self.lstm_layers, states, strict=True):
            layer.set_state(*state)

    def reset_state(self) -> None:
        """Forget the carried state. Call `model.reset_state()` before a new text, or a batch of another size."""
        for layer in self.lstm_layers:
            layer.reset_state()

    def _hidden(
        self, params: Params, xs: np.ndarray, states: list[State], train_flg: bool, restart_id: int | None = None
    ) -> tuple[list[State], Array]:
        xs = as_ids(xs, "xs")
        keep = None if restart_id is None else xs != restart_id
        hs, E, last_states = xs, params[0], []
        if self._drops_embedding and train_flg:
            hs, E = self._dropped(mg.embed(E, xs), train_flg), None
        for i, state in enumerate(states):
            state, hs = run_layer(self.cell, params[1 + 3 * i : 4 + 3 * i], state, hs, keep=keep, E=E)
            hs, E = self._dropped(hs, train_flg), None
            last_states.append(state)
        return last_states, hs

    def _dropped(self, hs: Array, train_flg: bool) -> Array:
        return mg.dropout(hs, self.dropout_ratio, self.rng) if train_flg and self.dropout_ratio else hs

    def _output_weights(self, params: Params) -> tuple[Array, Array]:
        return params[-2], params[-1]


@contextmanager
def keeping_state(model: Model) -> Iterator[None]:
    """Give a language model its carried state back after this block. Other models carry none."""
    if not isinstance(model, LanguageModel):
        yield
        return
    carried = model.states
    try:
        yield
    finally:
        model.states = carried


def _step(cell: Cell, states: tuple[Nest, ...], x: Array, *weights: Array) -> tuple[tuple[Nest, ...], Array]:
    """All the layers and the scores (N, V), for one embedded token x (N, D)."""
    new_states = []
    for i, state in enumerate(states):
        state, x = cell(state, x, *weights[3 * i : 3 * i + 3])
        new_states.append(state)
    return tuple(new_states), mg.linear(x, weights[-2], weights[-1])


class Rnnlm(LanguageModel):
    """The book's language model with one LSTM layer.

    With V = `vocab_size`, D = `wordvec_size` and H = `hidden_size`, `params` is E (V, D), Wx (D, 4H), Wh (H, 4H),
    b (4H,), W (H, V) and b (V,). A GRU has 3H for 4H, and a plain RNN has H.

    `cell` is "lstm", "gru" or "rnn", and `dtype` is that of the weights. `rng` is the generator that draws them, by
    default NumPy's global one. In training, a share `dropout_ratio` of the layer's outputs is dropped.

    >>> model, ids = Rnnlm(vocab_size=7, wordvec_size=4, hidden_size=8), np.array([[0, 1, 2, 3]])
    >>> loss = model.forward(ids[:, :-1], ids[:, 1:])
    >>> model.backward()
    >>> model.predict(ids).shape
    (1, 4, 7)
    """

    def __init__(
        self,
        vocab_size: int = 10000,
        wordvec_size: int = 100,
        hidden_size: int = 100,
        *,
        cell: str = "lstm",
        dropout_ratio: float = 0.0,
        rng: Rng = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        V, D, H = vocab_size, wordvec_size, hidden_size
        params = embedding_weights(V, D, rng) + layer_weights(cell, D, H, rng) + affine_weights(H, V, rng)
        super().__init__(params, 1, cell, dropout_ratio, rng, dtype)
        self.lstm_layer = self.lstm_layers[0]


class SimpleRnnlm(Rnnlm):
    """The book's first language model: an `Rnnlm` whose layer is a plain RNN. Its state (N, H) is `rnn_layer.h`.

    The arguments are those of `Rnnlm`.

    >>> [p.shape for p in SimpleRnnlm(vocab_size=7, wordvec_size=4, hidden_size=8).params]
    [(7, 4), (4, 8), (8, 8), (8,), (8, 7), (7,)]
    """

    def __init__(
        self,
        vocab_size: int,
        wordvec_size: int,
        hidden_size: int,
        *,
        dropout_ratio: float = 0.0,
        rng: Rng = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(
            vocab_size, wordvec_size, hidden_size, cell="rnn", dropout_ratio=dropout_ratio, rng=rng, dtype=dtype
        )
        self.rnn_layer = self.lstm_layer


class BetterRnnlm(LanguageModel):
    """Two LSTM layers with dropout before, between and after them, and the output weight tied to the embedding.

    `params` is E (V, H), then Wx (H, 4H), Wh (H, 4H), b (4H,) for each layer, then b (V,). The arguments are those
    of `Rnnlm`, but `wordvec_size` must equal `hidden_size`.

    >>> BetterRnnlm(7, 8, 8, dropout_ratio=0.2).predict(np.array([[0, 1, 2]])).shape
    (1, 3, 7)
    """

    _drops_embedding = True

    def __init__(
        self,
        vocab_size: int = 10000,
        wordvec_size: int = 650,
        hidden_size: int = 650,
        dropout_ratio: float = 0.5,
        *,
        rng: Rng = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        V, D, H = vocab_size, wordvec_size, hidden_size
        if D != H:
            raise ValueError(f"the output weight is E.T, so wordvec_size ({D}) must equal hidden_size ({H})")
        params = embedding_weights(V, D, rng) + layer_weights("lstm", D, H, rng) + layer_weights("lstm", H, H, rng)
        super().__init__([*params, np.zeros(V)], 2, "lstm", dropout_ratio, rng, dtype)

    def set_params(self, weights: Sequence[np.ndarray]) -> None:
        """Copy `weights`, which must have the shapes of `params`, into `params`: `model.set_params(other.params)`.

        The book's list also has E.T, just before the last bias. Such a list is taken too.
        """
        if len(weights) == len(self.params) + 1 and np.array_equal(weights[-2], weights[0].T):
            weights = [*weights[:-2], weights[-1]]
        super().set_params(weights)

    def _book_params(self) -> list[np.ndarray]:
        return [*self.params[:-1], *self._output_weights(self.params)]

    def _output_weights(self, params: Params) -> tuple[Array, Array]:
        return params[0].T, params[-1]


class _Generating(LanguageModel):
    def generate(
        self,
        start_id: int,
        skip_ids: Iterable[int] | None = None,
        sample_size: int = 100,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        rng: Rng = None,
    ) -> list[int]:
        """A list of `sample_size` ids: `start_id`, and then ids drawn one at a time, none of them in `skip_ids`.

        A `temperature` below 1 favours likely ids, and 0 always takes the likeliest. `top_k` draws among that many of
        the likeliest only, and `top_p` among the fewest whose probabilities add up to it. `rng` makes the draws. The
        model goes on from its carried state, which must be fresh or of one row. Afterwards it has read every id but the
        last.

            ids = model.generate(start_id=0, skip_ids=[6], sample_size=20)
        """
        V = len(self.params[0])
        start_id = checked_id(start_id, V, "start_id")
        draw = Sampler(V, skip_ids, temperature, top_k, rng or self.rng, top_p)
        if sample_size < 1:
            raise mg.InputError(f"sample_size counts start_id, so it must be at least 1, but is {sample_size}")
        return [start_id, *self.continuation(np.array([[start_id]]), sample_size - 1, draw)[0].tolist()]


class RnnlmGen(Rnnlm, _Generating):
    """An `Rnnlm`, with the same arguments, that can also `generate`.

    >>> model = RnnlmGen(7, 4, 8)
    >>> state = model.get_state()
    >>> first = model.generate(0, sample_size=5, temperature=0)
    >>> model.set_state(state)
    >>> model.generate(0, sample_size=5, temperature=0) == first
    True
    """

    def get_state(self) -> State:
        """The carried (h, c), each (N, H), as in `h, c = model.get_state()`. A fresh state is (None, None)."""
        return self.states[0]

    def set_state(self, state: State) -> None:
        """Go on from `state`, a result of `get_state` or two arrays (N, H): `model.set_state((h, c))`."""
        self.states = [state]


class BetterRnnlmGen(BetterRnnlm, _Generating):
    """A `BetterRnnlm`, with the same arguments, that can also `generate`.

    >>> len(BetterRnnlmGen(7, 8, 8).generate(0, sample_size=5))
    5
    """

    def get_state(self) -> list[State]:
        """The carried (h, c) of both layers, each (N, H) or None when fresh: `lower, upper = model.get_state()`."""
        return self.states

    def set_state(self, state: list[State]) -> None:
        """Go on from `state`, a list like that of `get_state`: `model.set_state([(h1, c1), (h2, c2)])`."""
        self.states = state
