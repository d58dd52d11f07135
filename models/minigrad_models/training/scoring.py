"""A model's loss over a whole dataset."""

import math
from dataclasses import dataclass

import numpy as np

from minigrad_models.corpus.datasets import Dataset
from minigrad_models.corpus.vocabulary import UNKNOWN
from minigrad_models.rnnlm import Rnnlm
from minigrad_models.seq2seq import Seq2seq
from minigrad_models.training.checkpoint import Checkpoint


@dataclass(frozen=True)
class Score:
    """`loss` is in nats a token over `tokens` targets, end markers included, of which `unknown` are not known."""

    loss: float
    tokens: int
    unknown: int
    accuracy: float | None = None  # the share of whole answers that are right, for pairs

    @property
    def perplexity(self) -> float:
        return math.exp(min(self.loss, 700))  # beyond that a float overflows


def mean_loss(model: Rnnlm | Seq2seq, data: Dataset, checkpoint: Checkpoint) -> Score:
    """Score every token of `data` with one of the models of `checkpoint`. This replaces its carried state."""
    vocabulary, H = checkpoint.vocabulary, checkpoint.recipe.hidden_size
    total, tokens, unknown = 0.0, 0, 0
    for batch in (piece for whole in data.scoring_batches() for piece in whole.pieces(len(vocabulary), H)):
        if batch.resets_state and isinstance(model, Rnnlm):
            model.reset_state()
        total += model.evaluate(**batch.inputs) * batch.tokens
        tokens += batch.tokens
        unknown += int(np.count_nonzero(batch.inputs["ts"] == UNKNOWN))
    # The rare words share UNKNOWN's probability. Giving each all of it would reward a text for being strange.
    total += unknown * math.log(max(vocabulary.left_out, 1))
    return Score(total / tokens, tokens, unknown)
