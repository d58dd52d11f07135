"""PyTorch. Its layers are called as the fused ops that `nn.LSTM` and its kin call, on weights in their layout."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.contenders.base import Library, Namespace
from benchmarks.problems import Array, Generate, Job, Model

torch.set_flush_denormal(True)  # vanishing gradients would slow it down


def _attention(queries: Array, memory: Array) -> Array:
    return F.scaled_dot_product_attention(queries[:, None], memory[:, None], memory[:, None], scale=1.0)[:, 0]


class TorchLoop(Library):
    xp = Namespace(
        torch,
        split=lambda a, parts, axis: a.chunk(parts, axis),
        normalize=lambda a: F.layer_norm(a, a.shape[-1:]),
        embed=lambda E, ids: F.embedding(ids, E),
        linear_cross_entropy=lambda h, W, b, ts: F.cross_entropy(F.linear(h, W.T, b).flatten(0, -2), ts.flatten()),
    )

    def constant(self, array: np.ndarray) -> Array:
        return torch.from_numpy(array).clone()  # into torch's own, aligned memory

    def differentiate(
        self, f: Callable[..., Array], arrays: list[np.ndarray], g: np.ndarray, phase: str = "both"
    ) -> Job:
        leaves, upstream = [self.constant(a).requires_grad_() for a in arrays], self.constant(g)
        recorded = f(*leaves) if phase == "backward" else None

        def run() -> list[Array]:
            if phase == "no_grad":
                with torch.inference_mode():
                    return [f(*leaves)]
            out = f(*leaves) if recorded is None else recorded
            if phase == "forward":
                return [out]
            return [out, *torch.autograd.grad(out, leaves, upstream, retain_graph=phase == "backward")]

        return Job(run, lambda: [t.detach().numpy() for t in run()])


class Torch(TorchLoop):
    def to_own(self, cell: str, weights: list[np.ndarray]) -> list[np.ndarray]:
        """Wx, Wh and b transposed, with the LSTM's gates f, g, i, o put in the order i, f, g, o."""
        return [np.ascontiguousarray(_gates(w, (2, 0, 1, 3) if cell == "lstm" else (0,)).T) for w in weights]

    def from_own(self, cell: str, weights: list[np.ndarray]) -> list[np.ndarray]:
        return [_gates(w.T, (1, 2, 0, 3) if cell == "lstm" else (0,)) for w in weights]

    def recur(self, cell: str, state: Any, xs: Array, weights: Any) -> tuple[Any, Array]:
        fused: Any = {"lstm": torch.lstm, "gru": torch.gru, "rnn": torch.rnn_tanh}[cell]
        state = [part[None] for part in state] if cell == "lstm" else state[None]
        weights = [*weights, torch.zeros_like(weights[2])]  # torch has a second bias
        # With biases, one layer, no dropout, training or not, one direction, time-major.
        ys, *last = fused(xs, state, weights, True, 1, 0.0, torch.is_grad_enabled(), False, False)
        return (last[0][0], last[1][0]) if cell == "lstm" else last[0][0], ys

    def weights(self, p: Model) -> list[np.ndarray]:
        own = _lstm_weights_through(self.to_own, p, p.arrays())
        return [np.asfortranarray(w) if role == "W" else w for (role, _), w in zip(p.layout(), own)]  # as in nn.Linear

    def model(self, p: Model) -> Job:
        job = self.differentiate(self.loss(p), self.weights(p), np.ones((), p.dtype))

        def results() -> list[Any]:
            loss, *grads = job.results()
            return [loss, *_lstm_weights_through(self.from_own, p, grads)]

        return Job(job.run, results)

    def generate(self, p: Generate) -> Job:
        params = [self.constant(w) for w in self.weights(p)]
        zeros, no_bias = torch.zeros(p.N, p.H), torch.zeros(4 * p.H)
        xs = self.constant(p.batch()[0].T.copy())
        E, *rest = params[4:] if p.answer else params
        layers, W = ([rest[:3], rest[3:6]], E) if p.name == "BetterRnnlm" else ([rest[:3]], rest[3].T)

        @torch.inference_mode()
        def run(greedy: bool) -> list[list[int]]:
            states, ids = [(zeros, zeros)] * len(layers), [torch.zeros(p.N, dtype=torch.int64)]
            if p.answer:
                (h, _), memory = self.recur("lstm", states[0], F.embedding(xs, params[0]), params[1:4])
                states, memory = [(h, zeros)], memory.transpose(0, 1)
            for _ in range(p.answer or p.T - 1):
                h = F.embedding(ids[-1], E)
                for i, (Wx, Wh, b) in enumerate(layers):
                    h, _ = states[i] = torch.lstm_cell(h, states[i], Wx, Wh, b, no_bias)
                if p.name == "AttentionSeq2seq":
                    h = torch.cat([_attention(h[:, None], memory)[:, 0], h], 1)
                scores = F.linear(h, W, rest[-1])
                ids.append(scores.argmax(1) if greedy else _draw(scores[0]))
            return torch.stack(ids[1:] if p.answer else ids, 1).tolist()

        return Job(partial(run, greedy=p.answer > 0), lambda: np.array(run(greedy=True)))


def _draw(scores: Array) -> Array:
    """One id from softmax(scores). `torch.multinomial` is slower: it makes a random number for every id."""
    totals = scores.softmax(0).cumsum(0)
    return torch.searchsorted(totals, torch.rand(1) * totals[-1])


def _gates(w: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
    blocks = np.split(w, len(order), axis=-1)
    return np.concatenate([blocks[i] for i in order], axis=-1)


def _lstm_weights_through(convert: Callable[..., Any], p: Model, arrays: list[np.ndarray]) -> list[np.ndarray]:
    return [convert("lstm", [a])[0] if role in ("Wx", "Wh", "b") else a for (role, _), a in zip(p.layout(), arrays)]
