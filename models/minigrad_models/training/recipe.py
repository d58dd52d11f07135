"""The settings of a run, and their defaults, which follow from the task and the amount of data."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad import InputError
from minigrad_models.corpus.datasets import Dataset, TokenStream
from minigrad_models.recurrence import CELLS
from minigrad_models.rnnlm import BetterRnnlm, BetterRnnlmGen, LanguageModel, Rnnlm, RnnlmGen, SimpleRnnlm
from minigrad_models.seq2seq import AttentionSeq2seq, PeekySeq2seq, Seq2seq

_CLASSES = SimpleRnnlm, Rnnlm, RnnlmGen, BetterRnnlm, BetterRnnlmGen, Seq2seq, PeekySeq2seq, AttentionSeq2seq
MODELS: dict[str, Any] = {model.__name__: model for model in _CLASSES}
_ONLY_CELL = {"SimpleRnnlm": "rnn", "BetterRnnlm": "lstm", "BetterRnnlmGen": "lstm"}  # the others take any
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
        whole = {"hidden_size": MAX_SIZE, "wordvec_size": MAX_SIZE, "batch_size": 4096, "steps": 10**9}
        for name, limit in whole.items():
            value = getattr(self, name)
            self._require(name, isinstance(value, int) and 1 <= value <= limit, f"a whole number from 1 to {limit:,}")
        self._require("seed", isinstance(self.seed, int) and self.seed >= 0, "a whole number, 0 or more")
        self._require("learning_rate", 0 < self.learning_rate < math.inf, "a number above 0")
        self._require("weight_decay", 0 <= self.weight_decay < math.inf, "a number, 0 or more")
        self._require("dropout", 0 <= self.dropout < 1, "at least 0 and below 1")
        self._require("cell", self.cell in CELLS, f"one of {', '.join(CELLS)}")
        self._require("model", self.model in MODELS, f"one of {', '.join(MODELS)}")
        kind, cell = MODELS[self.model], _ONLY_CELL.get(self.model, self.cell)
        self._require("cell", self.cell == cell, f"{cell} for {self.model}")
        self._require(
            "dropout", not (issubclass(kind, Seq2seq) and self.dropout), f"0 for {self.model}, which has none"
        )
        if issubclass(kind, BetterRnnlm):
            tied = f"the hidden size, {self.hidden_size}, since the output weight of {self.model} is its embedding"
            self._require("wordvec_size", self.wordvec_size == self.hidden_size, tied)

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise InputError(f"the {name.replace('_', ' ')} must be {expected}, but is {getattr(self, name)!r}")

    def build(self, V: int) -> LanguageModel | Seq2seq:
        """A new model for a vocabulary of V tokens."""
        kind = MODELS[self.model]
        options: dict[str, Any] = {} if self.model in _ONLY_CELL else {"cell": self.cell}
        if issubclass(kind, LanguageModel):
            options["dropout_ratio"] = self.dropout
        model = kind(V, self.wordvec_size, self.hidden_size, rng=np.random.default_rng(self.seed), **options)
        # Adam's small steps would take long to grow the book's tiny embeddings. One that gives the scores grows less.
        for part in [model.encoder, model.decoder] if isinstance(model, Seq2seq) else [model]:
            part.params[0] *= 100 / self.hidden_size**0.25 if isinstance(model, BetterRnnlm) else 100
        return model

    def rate(self, step: int) -> float:
        """The learning rate of step number `step`, counted from 0."""
        warmed = min((step + 1) / (0.02 * self.steps), 1)
        return self.learning_rate * warmed * (1 + math.cos(math.pi * step / self.steps)) / 2

    def validates_after(self, steps_done: int) -> bool:
        """Whether it is time to validate and save."""
        return steps_done % min(max(self.steps // 20, 10), 250) == 0 or steps_done == self.steps


def check_fits(model: str, task: str) -> None:
    """Refuse the name of a model that cannot learn this task."""
    fitting = [name for name, kind in MODELS.items() if issubclass(kind, Seq2seq) == (task == "pairs")]
    if model not in fitting:
        raise InputError(f"the model for --task {task} must be one of {', '.join(fitting)}, but is {model!r}")


def recipe_for(task: str, data: Dataset, V: int, **settings: Any) -> Recipe:
    """The `settings`, which are fields of `Recipe`, with defaults for the rest that suit `data` and its V tokens.

    Each task's settings were tuned on a file of one size. `size` is this file's size over that one's, up to 4. A larger
    file gets more units, larger batches and more steps, and a small one gets more dropout.
    """
    if isinstance(data, TokenStream):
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
    model, products = settings.get("model", model), 4 * (D + H) + V  # multiply-adds for each token and unit
    if issubclass(MODELS[model], BetterRnnlm):
        dropout, products = dropout * 2 / 3, 16 * H + V  # it drops in three places
        tied = settings.get("hidden_size", settings.get("wordvec_size", H))
        settings = {"hidden_size": tied, "wordvec_size": tied} | settings
    batch = min(batch, max(int(4096 / tokens_a_row), 8))
    affordable = _BUDGET / (batch * tokens_a_row * H * products)
    steps = int(round(max(min(steps * size**0.5, affordable), 200), -2))
    defaults: dict[str, Any] = {"wordvec_size": D, "hidden_size": H, "batch_size": batch, "steps": steps}
    defaults |= {"model": model, "dropout": round(dropout, 1), "cell": _ONLY_CELL.get(model, "lstm")}
    return Recipe(**defaults | settings)


def _power_of_two(near: float, low: int, high: int) -> int:
    return min(max(2 ** round(math.log2(near)), low), high)
