"""`predict`: the answers of a model of pairs."""

from collections.abc import Iterable
from typing import Any

from minigrad import InputError
from minigrad_models.corpus.datasets import Lines, by_length
from minigrad_models.corpus.reading import check_length
from minigrad_models.corpus.text import Document, quoted
from minigrad_models.corpus.vocabulary import END
from minigrad_models.seq2seq import Seq2seq
from minigrad_models.training.checkpoint import Checkpoint


def predict(checkpoint: Checkpoint, questions: Iterable[str], *, keep_case: bool | None = None) -> list[str]:
    """The answer of `checkpoint`, a model of pairs, to each of `questions`, taking the likeliest character each time.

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
    found = answer_lines(checkpoint, Lines.of([*answerable.values()], checkpoint.vocabulary)) if answerable else []
    by_number = dict(zip(answerable, found))
    return [by_number.get(i, "") for i in range(len(questions))], problems


def questions_in(checkpoint: Checkpoint, document: Document, **reading: Any) -> list[str]:
    """The questions in `document`, read as in training but for the fields of `Reading` that are given."""
    is_table = bool(reading.get("column") or reading.get("separator"))
    return checkpoint.reading.for_trained_model(**reading).questions(document, is_table, checkpoint.vocabulary.ids)


def answer_lines(checkpoint: Checkpoint, questions: Lines) -> list[str]:
    """`predict` for questions that are already ids."""
    assert isinstance(checkpoint.model, Seq2seq)
    found = [""] * len(questions.starts)
    for rows in by_length(questions.lengths):
        xs, mask = questions[rows].as_questions()
        for row, ids in zip(rows, checkpoint.model.generate_batch(xs, END, 2 * checkpoint.longest, mask, END).tolist()):
            found[row] = checkpoint.vocabulary.decode(ids).split("\n")[0]
    return found
