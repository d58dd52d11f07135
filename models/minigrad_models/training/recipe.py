"""The settings of a run, and their defaults, which follow from the task and the amount of data."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad import InputError
from minigrad_models.corpus.datasets import Dataset, Stream
from minigrad_models.recurrence import CELLS
from minigrad_models.rnnlm import Rnnlm
from minigrad_models.seq2seq import AttentionSeq2seq, PeekySeq2seq, Seq2seq

MODELS = {model.__name__: model for model in (Rnnlm, Seq2seq, PeekySeq2seq, AttentionSeq2seq)}
MAX_SIZE = 1024  # with the largest vocabulary, a checkpoint still fits the limit on reading one
_BUDGET = 4e12  # multiply-adds in all the forward passes of a default run: a minute or two on 2 cores


@dataclass(frozen=True)
class Recipe:
    """Adam, with a learning rate that warms up and then falls along a cosine to 0 at `steps`.

    `batch_size` counts items, or rows of running text. With `stop_early`, a run that overfits ends before `steps`.
    """

    model: str
    wordvec_size: int
    hidden_size: int
    batch_size: int
    steps: int
    learning_rate: float = 0.006
    dropout: float = 0.0
    weight_decay: float = 0.1
    cell: str = "lstm"
    seed: int = 0
    stop_early: bool = True

    def __post_init__(self) -> None:
        whole = {"wordvec_size": MAX_SIZE, "hidden_size": MAX_SIZE, "batch_size": 4096, "steps": 10**9}
        for name, limit in whole.items():
            value = getattr(self, name)
            self._require(name, isinstance(value, int) and 1 <= value <= limit, f"a whole number from 1 to {limit:,}")
        self._require("seed", isinstance(self.seed, int) and self.seed >= 0, "a whole number, 0 or more")
        self._require("learning_rate", 0 < self.learning_rate < math.inf, "a number above 0")
        self._require("weight_decay", 0 <= self.weight_decay < math.inf, "a number, 0 or more")
        self._require("dropout", 0 <= self.dropout < 1, "at least 0 and below 1")
        self._require("dropout", self.model == "Rnnlm" or not self.dropout, "0 for a Seq2seq model")
        self._require("cell", self.cell in CELLS, f"one of {', '.join(CELLS)}")
        self._require("model", self.model in MODELS, f"one of {', '.join(MODELS)}")

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise InputError(f"the {name.replace('_', ' ')} must be {expected}, but is {getattr(self, name)!r}")

    def build(self, V: int) -> Rnnlm | Seq2seq:
        """A new model for a vocabulary of V tokens."""
        options: dict[str, Any] = {"dropout_ratio": self.dropout} if self.model == "Rnnlm" else {}
        rng = np.random.default_rng(self.seed)
        model = MODELS[self.model](V, self.wordvec_size, self.hidden_size, cell=self.cell, rng=rng, **options)
        for part in [model] if isinstance(model, Rnnlm) else [model.encoder, model.decoder]:
            part.params[0] *= 100  # Adam's small steps would take long to grow the book's tiny embeddings
        return model

    def rate(self, step: int) -> float:
        """The learning rate of step number `step`, counted from 0."""
        warmed = min((step + 1) / (0.02 * self.steps), 1)
        return self.learning_rate * warmed * (1 + math.cos(math.pi * step / self.steps)) / 2

    def validates_after(self, steps_done: int) -> bool:
        """Whether it is time to validate and save."""
        return steps_done % min(max(self.steps // 20, 10), 250) == 0 or steps_done == self.steps


def default_recipe(task: str, data: Dataset, V: int) -> Recipe:
    """Settings for `data`, with a vocabulary of V tokens.

    Each task's settings were tuned on a file of one size. `size` is this file's size over that one's, up to 4. A larger
    file gets more units, larger batches and more steps, and a small one gets more dropout.
    """
    if isinstance(data, Stream):
        size, tokens_a_row = min(len(data) / 1_000_000, 4), data.window
        H, batch = _power_of_two(256 * size**0.25, 64, 256), _power_of_two(32 * size**0.25, 4, 32)
        model, D, steps, dropout = ("Rnnlm", 64, 5000, 0.1) if task == "text" else ("Rnnlm", 128, 3000, 0.3)
    elif data.questions is None:
        size, tokens_a_row = min(data.distinct().targets.lengths.sum() / 200_000, 4), data.targets.lengths.mean()
        H, batch = _power_of_two(256 * size**0.25, 64, 256), _power_of_two(128 * size**0.5, 16, 256)
        model, D, steps, dropout = "Rnnlm", 32, 3000, 0.3
    else:
        # A rule, such as addition, takes nearly as many steps to learn from few examples as from many.
        size, asked = min(len(data.distinct()) / 50_000, 4) ** 0.5, data.questions.lengths.mean()
        H, batch, tokens_a_row = 128, _power_of_two(128 * size**0.5, 16, 128), asked + data.targets.lengths.mean()
        model = "AttentionSeq2seq" if asked > 24 else "PeekySeq2seq"
        D, steps, dropout = 16 if V < 100 else 64, 6000, 0.0
    if dropout and size < 0.25:
        dropout += 0.2
    batch = min(batch, max(int(4096 / tokens_a_row), 8))
    affordable = _BUDGET / (batch * tokens_a_row * H * (4 * (D + H) + V))
    steps = int(round(max(min(steps * size**0.5, affordable), 200), -2))
    return Recipe(model, D, H, batch, steps, dropout=round(dropout, 1))


def _power_of_two(near: float, low: int, high: int) -> int:
    return min(max(2 ** round(math.log2(near)), low), high)
