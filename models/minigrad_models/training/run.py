"""`train`: from a file and options to a new or a resumed run."""

import hashlib
import os
from dataclasses import fields, replace
from typing import Any

import numpy as np

from minigrad import InputError
from minigrad_models.archive import FilePath
from minigrad_models.corpus.datasets import Items, Stream, dataset
from minigrad_models.corpus.reading import Columns, Reading
from minigrad_models.corpus.vocabulary import Vocabulary
from minigrad_models.training.checkpoint import Checkpoint, load
from minigrad_models.training.loop import Watch, fit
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
    """Train a model on `file`, keeping its checkpoint in `output`, and return that.

    `options` are fields of `Reading` (task, column, ...) and of `Recipe` (cell, steps, seed, ...). Any that is left
    out or None follows from the data or, with `resume`, from the checkpoint. `watch` is called after each step.
    """
    settings = {name: value for name, value in options.items() if value is not None}
    reading = {f.name: settings.pop(f.name) for f in fields(Reading) if f.name in settings}
    _check_output(file, output, resume, overwrite)
    if resume:
        checkpoint, data = _resumed(file, output, encoding, reading, settings)
    else:
        implied = Reading("pairs" if "target" in reading else "names")
        checkpoint, data = start(file, implied.but(**reading), encoding, **settings)
    fit(checkpoint, data, output, watch)
    return checkpoint


def start(
    file: FilePath, reading: Reading, encoding: str | None = None, **settings: Any
) -> tuple[Checkpoint, Items | Stream]:
    """An untrained checkpoint for `file`, and the data to `fit` it on. `settings` are fields of `Recipe`."""
    columns = reading.read(file, encoding)
    vocabulary = Vocabulary.of("\n".join(map("\n".join, columns)), of_words=reading.task == "words")
    data = dataset(reading.task, columns, vocabulary)
    recipe = default_recipe(reading.task, data, len(vocabulary))
    recipe = replace(replace(recipe, stop_early="steps" not in settings), **settings)
    longest = int(data.targets.lengths.max()) if isinstance(data, Items) else 0
    seen = np.unique(data.keys) if isinstance(data, Items) and reading.task == "names" else np.zeros(0, np.uint64)
    return Checkpoint(reading, recipe, vocabulary, _fingerprint(columns), longest, seen), data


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
    columns = checkpoint.reading.but(**reading).read(file, encoding)
    if _fingerprint(columns) != checkpoint.fingerprint:
        raise InputError(
            f"{file} is not the data that {output} was trained on. Give the same file and columns, "
            "or start a new run without --resume."
        )
    return checkpoint, dataset(checkpoint.reading.task, columns, checkpoint.vocabulary)


def _check_output(file: FilePath, output: FilePath, resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("--resume continues a run and --overwrite starts a new one. Give only one of them.")
    if not os.path.exists(output):
        if resume:
            raise InputError(f"there is no {output} to resume. Check the name, or leave out --resume to start a run.")
    elif os.path.isdir(output):
        raise InputError(f"{output} is a folder. Give -o the name of a file, such as model.npz.")
    elif os.path.samefile(file, output):
        raise InputError(f"{output} is the training file itself. Give -o another name, such as model.npz.")
    elif not (resume or overwrite):
        raise InputError(f"{output} already exists. Give -o another name, or add --resume or --overwrite.")
    elif not os.access(output, os.W_OK):
        raise InputError(f"{output} is read-only. Make it writable, or give -o another name.")


def _fingerprint(columns: Columns) -> str:
    return hashlib.sha256("\0".join(map("\n".join, columns)).encode()).hexdigest()
