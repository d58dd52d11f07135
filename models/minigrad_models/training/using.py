"""What a trained checkpoint is for: sampling, answering questions, and being scored on a file."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from minigrad import InputError
from minigrad_models.archive import FilePath
from minigrad_models.corpus.datasets import Items, Lines, by_length, dataset, item_keys
from minigrad_models.corpus.reading import Reading, check_length
from minigrad_models.corpus.text import quoted
from minigrad_models.corpus.vocabulary import END, UNKNOWN
from minigrad_models.model import Rng
from minigrad_models.rnnlm import Rnnlm
from minigrad_models.sampling import Sampler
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
    rng: Rng = None,
) -> list[str]:
    """`n` names that begin with `prefix`, or the lines of a text in which `n` characters or words follow it.

    With `novel`, the names differ from each other and from all in the training file.
    """
    model, task, vocabulary = checkpoint.model, checkpoint.reading.task, checkpoint.vocabulary
    if not isinstance(model, Rnnlm):
        raise InputError("this model was trained on pairs, so it answers questions. Use `minigrad predict`.")
    if novel and task != "names":
        raise InputError(f"--novel is for models of names, and this one was trained with --task {task}. Leave it out.")
    n = _DEFAULT_COUNT[task] if n is None else n
    prompt = np.concatenate([[END], vocabulary.encode_known(checkpoint.reading.typed(prefix), "the prefix")])
    draw = Sampler(len(vocabulary), [UNKNOWN], temperature, top_k, rng)
    if task != "names":
        model.reset_state()
        drawn = model.continuation(prompt[None], n, draw)[0]
        return vocabulary.decode([*prompt[1:], *drawn]).split("\n")

    check_length(prefix, "the prefix")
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
        if novel:
            found = [name for name in dict.fromkeys(new_names(checkpoint, found)) if name not in taken]
            taken.update(found)
        names += found
        fruitless = 0 if found else fruitless + rows
        if fruitless > _PATIENCE:
            raise InputError(
                f"the model gave only {len(names):,} of {n:,} new names, and then {fruitless:,} known ones in a row. "
                "Ask for fewer, raise --temperature or --top-k, or leave out --novel."
            )
    return names[:n]


def new_names(checkpoint: Checkpoint, names: list[str]) -> list[str]:
    """Those of `names` that are not in the file that `checkpoint` was trained on."""
    keys, seen = item_keys(names), checkpoint.seen
    known = np.searchsorted(seen, keys, "right") > np.searchsorted(seen, keys, "left")
    return [name for name, is_known in zip(names, known) if not is_known]


def predict(checkpoint: Checkpoint, questions: Iterable[str], *, keep_case: bool | None = None) -> list[str]:
    """The most likely answer to each question, one character at a time. Unknown characters are refused."""
    if not isinstance(checkpoint.model, Seq2seq):
        raise InputError(
            f"this model was trained with --task {checkpoint.reading.task}, so it has no questions to answer. "
            "Use `minigrad sample`, or train with --task pairs."
        )
    reading = checkpoint.reading.but(keep_case=keep_case)
    questions = [
        reading.typed(question).strip() for question in ([questions] if isinstance(questions, str) else questions)
    ]
    for question in questions:
        if not question:
            raise InputError("a question is empty. Give it at least one character.")
        check_length(question, "the input")
        checkpoint.vocabulary.encode_known(question, f"the question {quoted(question)}")
    return answers(checkpoint, Lines.of(questions, checkpoint.vocabulary)) if questions else []


def questions_in(checkpoint: Checkpoint, text: str, name: str, **reading: Any) -> list[str]:
    """The questions in normalised `text`, read as in training but for the fields of `Reading` that are given."""
    is_table = bool(reading.get("column") or reading.get("separator"))
    return _reading(checkpoint, reading).questions(text, name, is_table, checkpoint.vocabulary.ids)


def answers(checkpoint: Checkpoint, questions: Lines) -> list[str]:
    """`predict` for questions that are already ids."""
    assert isinstance(checkpoint.model, Seq2seq)
    found = [""] * len(questions.starts)
    for rows in by_length(questions):
        xs, mask = questions[rows].as_questions()
        for row, ids in zip(rows, checkpoint.model.generate_batch(xs, END, 2 * checkpoint.longest, mask, END).tolist()):
            found[row] = checkpoint.vocabulary.decode(ids).split("\n")[0]
    return found


def evaluate(checkpoint: Checkpoint, file: FilePath, *, encoding: str | None = None, **reading: Any) -> Score:
    """The score of the best weights on `file`, read as in training but for the fields of `Reading` that are given."""
    how = _reading(checkpoint, reading)
    columns = how.read(file, encoding, as_before=not reading.get("column"))
    data = dataset(how.task, columns, checkpoint.vocabulary)
    score = mean_loss(checkpoint.model, data, checkpoint.vocabulary)
    if isinstance(data, Items) and data.questions is not None:
        right = sum(found == wanted for found, wanted in zip(answers(checkpoint, data.questions), columns[1]))
        score = replace(score, accuracy=right / len(data))
    return score


def _reading(checkpoint: Checkpoint, options: dict[str, Any]) -> Reading:
    trained, asked = checkpoint.reading.task, options.get("task") or checkpoint.reading.task
    if asked != trained and {asked, trained} != {"names", "text"}:
        raise InputError(f"a model trained with --task {trained} cannot be used with --task {asked}. Leave it out.")
    return checkpoint.reading.but(**options)
