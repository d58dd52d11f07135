"""`predict`: the answers of a model of pairs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

from minigrad import InputError
from minigrad_models.corpus.datasets import Lines, by_length
from minigrad_models.corpus.reading import check_length
from minigrad_models.corpus.text import quoted, read_document
from minigrad_models.corpus.vocabulary import END
from minigrad_models.seq2seq import Seq2seq
from minigrad_models.training.checkpoint import Checkpoint

MAX_BEAM = 1000


class Answer(NamedTuple):
    """A question as the model read it, and its answer. If there can be none, `problem` is a sentence that says why."""

    question: str
    text: str = ""
    problem: str = ""


def predict(
    checkpoint: Checkpoint, questions: Iterable[str], *, keep_case: bool | None = None, beam: int = 1
) -> list[str]:
    """The answer of `checkpoint`, a model of pairs, to each of `questions`, taking the likeliest character each time.

    A `beam` above 1 keeps that many answers in the making, and gives the one that is likeliest as a whole. `keep_case`
    overrides whether questions are lower-cased as in training. A question that is empty, or has characters that the
    model does not know, raises `InputError`.

    >>> from pathlib import Path
    >>> from minigrad_models import train
    >>> _ = Path("sums.txt").write_text("1+1\\t2\\n1+2\\t3\\n2+1\\t3\\n2+2\\t4\\n")
    >>> first, second = predict(train("sums.txt", "sums.npz", task="pairs", steps=2), ["1+2", "2+2"])
    """
    answers = answer_each(checkpoint, [questions] if isinstance(questions, str) else questions, keep_case, beam)
    for answer in answers:
        if answer.problem:
            raise InputError(answer.problem)
    return [answer.text for answer in answers]


def answer_each(
    checkpoint: Checkpoint, questions: Iterable[str], keep_case: bool | None = None, beam: int = 1
) -> list[Answer]:
    """`predict`, which goes on past a question that has no answer."""
    if not isinstance(checkpoint.model, Seq2seq):
        raise InputError(
            f"this model was trained with --task {checkpoint.reading.task}, so it has no questions to answer. "
            "Use `minigrad sample`, or train with --task pairs."
        )
    if not 1 <= beam <= MAX_BEAM:
        raise InputError(f"the beam must be from 1 to {MAX_BEAM:,}, but is {beam}")
    reading, answers = checkpoint.reading.but(keep_case=keep_case), []
    for number, typed in enumerate(questions, 1):
        check_length(question := reading.typed(typed).strip(), "the input")
        if not question:
            answers.append(Answer(question, problem=f"question {number} is empty"))
        elif unknown := checkpoint.vocabulary.unknown_in(question):
            answers.append(Answer(question, problem=f"question {number}, {quoted(question)}, has {unknown}"))
        else:
            answers.append(Answer(question))
    asked = [answer.question for answer in answers if not answer.problem]
    found = iter(answer_lines(checkpoint, Lines.of(asked, checkpoint.vocabulary), beam) if asked else [])
    return [answer if answer.problem else answer._replace(text=next(found)) for answer in answers]


def questions_in(checkpoint: Checkpoint, file: BinaryIO, name: str, encoding: str | None, **options: Any) -> list[str]:
    """The questions in `file`, read as in training but for the fields of `Reading` that are given."""
    reading = checkpoint.reading.for_trained_model(**options)
    document = read_document(file, name, encoding, replace(reading, target=None).has_its_columns)
    return reading.questions(
        document, bool(options.get("column") or options.get("separator")), checkpoint.vocabulary.ids
    )


def answer_lines(checkpoint: Checkpoint, questions: Lines, beam: int = 1) -> list[str]:
    """`predict` for questions that are already ids."""
    assert isinstance(checkpoint.model, Seq2seq)
    found = [""] * len(questions.starts)
    for rows in by_length(questions.lengths, copies=beam):
        xs, mask = questions[rows].as_questions()
        answers = checkpoint.model.generate_batch(xs, END, 2 * checkpoint.longest, mask, END, beam=beam)
        for row, ids in zip(rows, answers.tolist()):
            found[row] = checkpoint.vocabulary.decode(ids).split("\n")[0]
    return found
