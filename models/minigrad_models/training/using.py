"""What a trained checkpoint is for: sampling, answering questions, and being scored on a file."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from minigrad import InputError
from minigrad_models.corpus.datasets import Items, Lines, by_length, dataset, item_keys
from minigrad_models.corpus.reading import Reading, check_length
from minigrad_models.corpus.source import read_again
from minigrad_models.corpus.text import Document, quoted
from minigrad_models.corpus.vocabulary import END, UNKNOWN
from minigrad_models.model import Rng
from minigrad_models.rnnlm import Rnnlm
from minigrad_models.sampling import Sampler
from minigrad_models.saving import FilePath
from minigrad_models.seq2seq import Seq2seq
from minigrad_models.training.checkpoint import Checkpoint
from minigrad_models.training.scoring import Score, mean_loss

_DEFAULT_COUNT = {"names": 10, "text": 500, "words": 100}
_PATIENCE = 2000  # draws in a row that bring no new name, before `novel` gives up


def sample(
    checkpoint: Checkpoint,
    n: int | None = None,
    *,
    prefix: str = "",
    temperature: float = 1.0,
    top_k: int | None = None,
    novel: bool = False,
    training_file: FilePath | None = None,
    rng: Rng = None,
) -> list[str]:
    """`n` names that begin with `prefix`, or the lines of a text in which `n` characters or words follow it.

    `n` is by default 10 names, 500 characters or 100 words. A `temperature` below 1 favours likely tokens, and 0 always
    takes the likeliest. `top_k` draws among that many of the likeliest only. `rng` makes the draws repeatable.

    With `novel`, the names differ from each other and from all in the training file, which is read again for this.
    `training_file` says where that file is, if it has moved.

        sample(load("dinos.npz"), 5, prefix="tyr", novel=True)
    """
    model, task, vocabulary = checkpoint.model, checkpoint.reading.task, checkpoint.vocabulary
    if not isinstance(model, Rnnlm):
        raise InputError("this model was trained on pairs, so it answers questions. Use `minigrad predict`.")
    if novel and task != "names":
        raise InputError(f"--novel is for models of names, and this one was trained with --task {task}. Leave it out.")
    if training_file is not None and not novel:
        raise InputError("--training-file tells --novel where the known names are. Add --novel, or leave it out.")
    n = _DEFAULT_COUNT[task] if n is None else n
    prompt = np.concatenate([[END], vocabulary.encode_known(checkpoint.reading.typed(prefix), "the prefix")])
    draw = Sampler(len(vocabulary), [UNKNOWN], temperature, top_k, rng)
    if task != "names":
        model.reset_state()
        drawn = model.continuation(prompt[None], n, draw)[0]
        return vocabulary.decode([*prompt[1:], *drawn]).split("\n")

    check_length(prefix, "the prefix")
    seen = _names_seen(checkpoint, training_file) if novel else None
    blank = [END, UNKNOWN, vocabulary.ids.get(" ", END)]
    draw_first = draw if len(prompt) > 1 else Sampler(len(vocabulary), blank, temperature, top_k, rng)
    names: list[str] = []
    taken: set[str] = set()
    fruitless = 0
    while len(names) < n:
        rows = 256 if novel else min(n - len(names), 256)
        model.reset_state()
        first = model.continuation(np.tile(prompt, (rows, 1)), 1, draw_first, END)
        endings = np.hstack([first, model.continuation(first, 2 * checkpoint.longest, draw, END)]).tolist()
        found = [vocabulary.decode([*prompt[1:], *ids]).split("\n")[0].strip() for ids in endings]
        if seen is not None:
            found = [name for name in dict.fromkeys(new_names(found, seen)) if name not in taken]
            taken.update(found)
        names += found
        fruitless = 0 if found else fruitless + rows
        if fruitless > _PATIENCE:
            raise InputError(
                f"the model gave only {len(names):,} of {n:,} new names, and then {fruitless:,} known ones in a row. "
                "Ask for fewer, raise --temperature or --top-k, or leave out --novel."
            )
    return names[:n]


def _names_seen(checkpoint: Checkpoint, training_file: FilePath | None) -> np.ndarray:
    """The sorted `item_keys` of the names that `checkpoint` was trained on."""
    if training_file is None and checkpoint.seen is not None:
        return checkpoint.seen
    source = checkpoint.source
    places = [place for place in source.places if os.path.isfile(place)] if training_file is None else [training_file]
    for place in places:
        if columns := read_again(place, checkpoint.reading, source.encoding, checkpoint.fingerprint):
            return np.unique(item_keys(columns[0]))
    if places:
        raise InputError(
            f"--novel needs the names that the model was trained on, but {places[0]} has changed or is another file. "
            "Give a copy of the original with --training-file, or leave out --novel."
        )
    was = f"is no longer at {os.fspath(source.places[0])!r}" if source.places else "this checkpoint does not name"
    raise InputError(f"--novel reads the training file, which {was}. Say where it is with --training-file.")


def new_names(names: list[str], seen: np.ndarray) -> list[str]:
    """Those of `names` whose `item_keys` are not in the sorted array `seen`."""
    keys = item_keys(names)
    known = np.searchsorted(seen, keys, "right") > np.searchsorted(seen, keys, "left")
    return [name for name, is_known in zip(names, known) if not is_known]


def predict(checkpoint: Checkpoint, questions: Iterable[str], *, keep_case: bool | None = None) -> list[str]:
    """The answer of a model of pairs to each of `questions`, taking the likeliest character each time.

    `keep_case` overrides whether questions are lower-cased as in training. A question that is empty, or has characters
    that the model does not know, raises `InputError`.

        predict(load("sums.npz"), ["57+5", "628+521"])  # ["62", "1149"]
    """
    found, problems = answer_each(checkpoint, [questions] if isinstance(questions, str) else questions, keep_case)
    if problems:
        raise InputError(problems[0])
    return found


def answer_each(
    checkpoint: Checkpoint, questions: Iterable[str], keep_case: bool | None = None
) -> tuple[list[str], list[str]]:
    """An answer for each question, which is "" where there can be none, and a sentence about each of those."""
    if not isinstance(checkpoint.model, Seq2seq):
        raise InputError(
            f"this model was trained with --task {checkpoint.reading.task}, so it has no questions to answer. "
            "Use `minigrad sample`, or train with --task pairs."
        )
    reading = checkpoint.reading.but(keep_case=keep_case)
    questions = [reading.typed(question).strip() for question in questions]
    answerable, problems = {}, []
    for i, question in enumerate(questions):
        check_length(question, "the input")
        if not question:
            problems.append(f"question {i + 1} is empty")
        elif unknown := checkpoint.vocabulary.unknown_in(question):
            problems.append(f"question {i + 1}, {quoted(question)}, has {unknown}")
        else:
            answerable[i] = question
    found = answers(checkpoint, Lines.of([*answerable.values()], checkpoint.vocabulary)) if answerable else []
    by_number = dict(zip(answerable, found))
    return [by_number.get(i, "") for i in range(len(questions))], problems


def questions_in(checkpoint: Checkpoint, document: Document, **reading: Any) -> list[str]:
    """The questions in `document`, read as in training but for the fields of `Reading` that are given."""
    is_table = bool(reading.get("column") or reading.get("separator"))
    return _reading(checkpoint, reading).questions(document, is_table, checkpoint.vocabulary.ids)


def answers(checkpoint: Checkpoint, questions: Lines) -> list[str]:
    """`predict` for questions that are already ids."""
    assert isinstance(checkpoint.model, Seq2seq)
    found = [""] * len(questions.starts)
    for rows in by_length(questions.lengths):
        xs, mask = questions[rows].as_questions()
        for row, ids in zip(rows, checkpoint.model.generate_batch(xs, END, 2 * checkpoint.longest, mask, END).tolist()):
            found[row] = checkpoint.vocabulary.decode(ids).split("\n")[0]
    return found


def evaluate(checkpoint: Checkpoint, file: FilePath, *, encoding: str | None = None, **reading: Any) -> Score:
    """The `Score` of the best weights on `file`: its `loss`, its `perplexity` and, for pairs, its `accuracy`.

    The file is read as the training file was, except for the options in `reading` (column, separator, ...).
    `encoding` is that of `file`, if it is not UTF-8.

        evaluate(load("sums.npz"), "more-sums.txt").accuracy
    """
    how = _reading(checkpoint, reading)
    columns = how.read(file, encoding, as_before=not reading.get("column"))
    data = dataset(how.task, columns, checkpoint.vocabulary)
    score = mean_loss(checkpoint.model, data, checkpoint)
    if isinstance(data, Items) and data.questions is not None:
        right = sum(found == wanted for found, wanted in zip(answers(checkpoint, data.questions), columns[1]))
        score = replace(score, accuracy=right / len(data))
    return score


def _reading(checkpoint: Checkpoint, options: dict[str, Any]) -> Reading:
    trained, asked = checkpoint.reading.task, options.get("task") or checkpoint.reading.task
    if asked != trained and {asked, trained} != {"names", "text"}:
        raise InputError(f"a model trained with --task {trained} cannot be used with --task {asked}. Leave it out.")
    return checkpoint.reading.but(**options)
