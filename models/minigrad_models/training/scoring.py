"""`evaluate`, and a model's loss over a whole dataset."""

import math
from dataclasses import dataclass, replace

import numpy as np

from minigrad.files import FilePath
from minigrad_models.corpus.datasets import Dataset, Items, dataset
from minigrad_models.corpus.vocabulary import UNKNOWN
from minigrad_models.rnnlm import LanguageModel, keeping_state
from minigrad_models.seq2seq import Seq2seq
from minigrad_models.training.answers import answer_lines
from minigrad_models.training.checkpoint import Checkpoint


@dataclass(frozen=True)
class Score:
    """How well a model predicts a file, as `evaluate` returns it.

    `loss` is the mean of -ln(p) over the file's `tokens` tokens, where p is the probability that the model gave each.
    The end of a name, line or answer counts as a token. `unknown` of the tokens are not in the model's vocabulary.
    For pairs, `accuracy` is the share of answers that are wholly right.

    >>> Score(loss=0.0, tokens=10, unknown=0).perplexity
    1.0
    """

    loss: float
    tokens: int
    unknown: int
    accuracy: float | None = None

    @property
    def perplexity(self) -> float:
        """`exp(loss)`: the model is as unsure as if it chose among this many equally likely tokens."""
        return math.exp(min(self.loss, 700))  # beyond that a float overflows


def evaluate(
    checkpoint: Checkpoint,
    file: FilePath,
    *,
    task: str | None = None,
    column: str | int | None = None,
    target: str | int | None = None,
    separator: str | None = None,
    header: bool | None = None,
    quotes: bool | None = None,
    keep_case: bool | None = None,
    encoding: str | None = None,
) -> Score:
    """The `Score` of the best weights of `checkpoint` on `file`: its `loss`, `perplexity` and, for pairs, `accuracy`.

    The options say how the file is read, as they do for `train`. One that is None is as it was in training, except for
    `encoding`, which is then UTF-8. `task` can only change from "names" to "text", or the reverse.

    >>> from pathlib import Path
    >>> from minigrad_models import train
    >>> _ = Path("sums.txt").write_text("1+1\\t2\\n1+2\\t3\\n2+1\\t3\\n2+2\\t4\\n")
    >>> 0 <= evaluate(train("sums.txt", "sums.npz", task="pairs", steps=2), "sums.txt").accuracy <= 1
    True
    """
    reading = checkpoint.reading.for_trained_model(
        task=task, column=column, target=target, separator=separator, header=header, quotes=quotes, keep_case=keep_case
    )
    columns = reading.read(file, encoding, as_before=column is None)
    data = dataset(reading.task, columns, checkpoint.vocabulary)
    score = mean_loss(checkpoint.model, data, checkpoint)
    if isinstance(data, Items) and data.questions is not None:
        right = sum(found == wanted for found, wanted in zip(answer_lines(checkpoint, data.questions), columns[1]))
        score = replace(score, accuracy=right / len(data))
    return score


def mean_loss(model: LanguageModel | Seq2seq, data: Dataset, checkpoint: Checkpoint) -> Score:
    """Score every token of `data` with one of the models of `checkpoint`."""
    vocabulary, H = checkpoint.vocabulary, checkpoint.recipe.hidden_size
    total, tokens, unknown = 0.0, 0, 0
    with keeping_state(model):
        for batch in (piece for whole in data.scoring_batches() for piece in whole.pieces(len(vocabulary), H)):
            if batch.resets_state and isinstance(model, LanguageModel):
                model.reset_state()
            total += model.evaluate(**batch.inputs) * batch.tokens
            tokens += batch.tokens
            unknown += int(np.count_nonzero(batch.inputs["ts"] == UNKNOWN))
    # The rare words share UNKNOWN's probability. Giving each all of it would reward a text for being strange.
    total += unknown * math.log(max(vocabulary.left_out, 1))
    return Score(total / tokens, tokens, unknown)
