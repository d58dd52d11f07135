"""`train`: from a file and options to a new or a resumed run."""

from dataclasses import replace
from typing import Any

import numpy as np

from minigrad import InputError
from minigrad.files import FilePath, Readers, sole_writer
from minigrad_models.corpus.datasets import Dataset, Items, dataset
from minigrad_models.corpus.reading import Reading, given
from minigrad_models.corpus.source import SourceFile, fingerprint, read_again
from minigrad_models.corpus.text import in_chunks
from minigrad_models.corpus.vocabulary import Vocabulary
from minigrad_models.training.checkpoint import Checkpoint, load
from minigrad_models.training.loop import Watch, fit
from minigrad_models.training.output import Output
from minigrad_models.training.recipe import check_fits, recipe_for


def train(
    file: FilePath,
    output: FilePath,
    *,
    task: str | None = None,
    column: str | int | None = None,
    target: str | int | None = None,
    separator: str | None = None,
    header: bool | None = None,
    quotes: bool | None = None,
    keep_case: bool | None = None,
    encoding: str | None = None,
    model: str | None = None,
    cell: str | None = None,
    wordvec_size: int | None = None,
    hidden_size: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    dropout: float | None = None,
    weight_decay: float | None = None,
    stop_early: bool | None = None,
    seed: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    watch: Watch | None = None,
) -> Checkpoint:
    """Train a model on `file`, keep its checkpoint in `output`, and return that checkpoint.

    An option that is None follows from the data or, with `resume`, from the checkpoint. Bad input raises `InputError`.

    How the file is read:
    - `task` is "names" for a list, "text" or "words" for running text, or "pairs" for questions and answers.
    - `column` and `target` are a table's columns of items or questions and of answers, by name or by number from 1.
    - `separator` stands between its cells. `header` says whether its first row names the columns, and `quotes` whether
      quotation marks enclose cells.
    - `keep_case` keeps capital letters, which by default only names lose. `encoding` is for text that is not UTF-8.

    What is trained:
    - `model` is "Rnnlm", "SimpleRnnlm" or "BetterRnnlm" or, for pairs, "Seq2seq", "PeekySeq2seq" or "AttentionSeq2seq".
    - `cell` is "lstm", "gru" or "rnn". It has `hidden_size` units, and a token's embedding has `wordvec_size` numbers.
    - The run takes `steps` steps of Adam, each on `batch_size` items or rows of text. `learning_rate` is the highest
      rate, `weight_decay` is Adam's, and `dropout` is the share of a language model's outputs that are dropped.
    - `stop_early` ends a run whose validation loss keeps rising. It is on unless `steps` is given.
    - `seed` decides the first weights, the batches and the dropout.

    An `output` that exists is refused, unless `resume` goes on with its run or `overwrite` starts a new one. `watch` is
    called with a `Progress` after each step.

    >>> from pathlib import Path
    >>> _ = Path("moons.csv").write_text("name,planet\\nIo,Jupiter\\nEuropa,Jupiter\\nTitan,Saturn\\nRhea,Saturn\\n")
    >>> train("moons.csv", "moons.npz", column="name", steps=2).step
    2
    """
    reading = given(
        task=task, column=column, target=target, separator=separator, header=header, quotes=quotes, keep_case=keep_case
    )
    settings = given(model=model, cell=cell, wordvec_size=wordvec_size, hidden_size=hidden_size, dropout=dropout)
    settings |= given(steps=steps, batch_size=batch_size, stop_early=stop_early, seed=seed)
    settings |= given(learning_rate=learning_rate, weight_decay=weight_decay)
    with sole_writer(output):
        destination = Output(output, file, resume, overwrite)
        if resume:
            checkpoint, data = _resumed(file, output, encoding, reading, settings)
        else:
            implied = Reading("pairs" if "target" in reading else "names")
            checkpoint, data = start(file, implied.but(**reading), encoding, **settings)
        fit(checkpoint, data, destination, watch)
    return checkpoint


def start(file: FilePath, reading: Reading, encoding: str | None = None, **settings: Any) -> tuple[Checkpoint, Dataset]:
    """An untrained checkpoint for `file`, and the data to `fit` it on. `settings` are fields of `Recipe`."""
    if "model" in settings:
        check_fits(settings["model"], reading.task)
    columns = reading.read(file, encoding)
    vocabulary = Vocabulary.of(
        (part for column in columns for part in in_chunks(column)), of_words=reading.task == "words"
    )
    data = dataset(reading.task, columns, vocabulary)
    settings.setdefault("stop_early", "steps" not in settings)
    recipe = recipe_for(reading.task, data, len(vocabulary), **settings)
    longest = int(data.targets.lengths.max()) if isinstance(data, Items) else 0
    source, readers, seen = SourceFile.of(file, encoding), Readers.of(file), _names_seen(reading, data)
    return Checkpoint(reading, recipe, vocabulary, fingerprint(columns), longest, source, readers, seen), data


def _resumed(
    file: FilePath, output: FilePath, encoding: str | None, reading: dict[str, Any], settings: dict[str, Any]
) -> tuple[Checkpoint, Dataset]:
    checkpoint = load(output)
    steps = settings.pop("steps", checkpoint.recipe.steps)
    fixed = {name: (value, getattr(checkpoint.recipe, name)) for name, value in settings.items()}
    fixed["task"] = reading.get("task", checkpoint.reading.task), checkpoint.reading.task
    for name, (asked, kept) in fixed.items():
        if asked != kept:
            option = "--" + name.replace("_", "-")
            raise InputError(f"{output} was started with {option} {kept}, not {asked}. Leave {option} out to resume.")
    if steps < checkpoint.step:
        raise InputError(f"{output} has had {checkpoint.step:,} steps, and --steps counts those too. Ask for more.")
    if steps != checkpoint.recipe.steps:
        checkpoint.recipe = replace(checkpoint.recipe, steps=steps, stop_early=False)
    checkpoint.reading = checkpoint.reading.but(**reading)
    if (columns := read_again(file, checkpoint.reading, encoding, checkpoint.fingerprint)) is None:
        raise InputError(
            f"{file} is not the data that {output} was trained on. Give the same file and columns, "
            "or start a new run without --resume."
        )
    data = dataset(checkpoint.reading.task, columns, checkpoint.vocabulary)
    checkpoint.source = SourceFile.of(file, encoding)
    checkpoint.readers, checkpoint.seen = Readers.of(file), _names_seen(checkpoint.reading, data)
    return checkpoint, data


def _names_seen(reading: Reading, data: Dataset) -> np.ndarray | None:
    return np.unique(data.keys) if isinstance(data, Items) and reading.task == "names" else None
