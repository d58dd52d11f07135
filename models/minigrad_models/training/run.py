"""`train`: from a file and options to a new or a resumed run."""

import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from minigrad import InputError
from minigrad_models.corpus.datasets import Items, Stream, dataset
from minigrad_models.corpus.reading import Reading
from minigrad_models.corpus.source import Source, fingerprint, read_again
from minigrad_models.corpus.text import in_chunks
from minigrad_models.corpus.vocabulary import Vocabulary
from minigrad_models.saving import FilePath, Readers, sole_writer
from minigrad_models.training.checkpoint import Checkpoint, load
from minigrad_models.training.loop import Watch, fit
from minigrad_models.training.output import Output
from minigrad_models.training.recipe import default_recipe


def train(
    file: FilePath,
    output: FilePath,
    *,
    resume: bool = False,
    overwrite: bool = False,
    encoding: str | None = None,
    watch: Watch | None = None,
    **options: Any,
) -> Checkpoint:
    """Train a model on `file`, keep its checkpoint in `output`, and return that checkpoint.

    An `output` that exists is refused, unless `resume` goes on with its run or `overwrite` starts a new one.
    `encoding` is that of `file`, if it is not UTF-8. `watch` is called with a `Progress` after each step.
    `options` are fields of `Reading` (task, column, ...) and of `Recipe` (cell, steps, seed, ...). Any that is left
    out or None follows from the data or, with `resume`, from the checkpoint.

        checkpoint = train("pupils.csv", "pupils.npz", column="name", steps=500)
    """
    settings = {name: value for name, value in options.items() if value is not None}
    reading = {f.name: settings.pop(f.name) for f in fields(Reading) if f.name in settings}
    with sole_writer(output):
        destination = Output(output, file, resume, overwrite)
        if resume:
            checkpoint, data = _resumed(file, output, encoding, reading, settings)
        else:
            implied = Reading("pairs" if "target" in reading else "names")
            checkpoint, data = start(file, implied.but(**reading), encoding, **settings)
        fit(checkpoint, data, destination, watch)
    return checkpoint


def start(
    file: FilePath, reading: Reading, encoding: str | None = None, **settings: Any
) -> tuple[Checkpoint, Items | Stream]:
    """An untrained checkpoint for `file`, and the data to `fit` it on. `settings` are fields of `Recipe`."""
    columns = reading.read(file, encoding)
    vocabulary = Vocabulary.of(
        (part for column in columns for part in in_chunks(column)), of_words=reading.task == "words"
    )
    data = dataset(reading.task, columns, vocabulary)
    recipe = default_recipe(reading.task, data, len(vocabulary))
    recipe = replace(replace(recipe, stop_early="steps" not in settings), **settings)
    longest = int(data.targets.lengths.max()) if isinstance(data, Items) else 0
    source, readers, seen = _source(file, encoding), Readers.of(file), _names_seen(reading, data)
    return Checkpoint(reading, recipe, vocabulary, fingerprint(columns), longest, source, readers, seen), data


def _resumed(
    file: FilePath, output: FilePath, encoding: str | None, reading: dict[str, Any], settings: dict[str, Any]
) -> tuple[Checkpoint, Items | Stream]:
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
    checkpoint.source = _source(file, encoding)
    checkpoint.readers, checkpoint.seen = Readers.of(file), _names_seen(checkpoint.reading, data)
    return checkpoint, data


def _source(file: FilePath, encoding: str | None) -> Source:
    return Source((Path(os.path.realpath(file)),), encoding)


def _names_seen(reading: Reading, data: Items | Stream) -> np.ndarray | None:
    return np.unique(data.keys) if isinstance(data, Items) and reading.task == "names" else None
