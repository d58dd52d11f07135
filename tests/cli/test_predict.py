"""`predict`, and `eval` on pairs."""

import html
import itertools
import json
import re

import numpy as np
import pytest

from minigrad import InputError
from minigrad_models import load, predict
from minigrad_models.charts import attention_chart
from minigrad_models.training.answers import Answer
from tests.cli.running import refused, run
from tests.models.test_training import VERSION_1

QUESTIONS = ["".join(letters) for length in range(1, 5) for letters in itertools.product("ab가", repeat=length)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Trained to answer with the question's first two letters in capitals."""
    folder = tmp_path_factory.mktemp("pairs")
    (folder / "pairs.txt").write_text("".join(f"{q:5}_{q[:2].upper():3}\n" for q in QUESTIONS), encoding="utf-8")
    options = "--task", "pairs", "--separator", "_", "--steps", 300, "--hidden-size", 32
    run("train", folder / "pairs.txt", "-o", folder / "model.npz", *options)
    return folder / "model.npz"


def test_questions_as_arguments(model):
    assert run("predict", model, "ba가a", " a ", "\u1100\u1161b").stdout == "BA\nA\n가B\n"


@pytest.mark.parametrize("stdin", ["abab\nb\n", "\ufeffabab \r\nb", "abab _AB \nb    _B  \n"])
def test_questions_on_standard_input(model, stdin):
    assert run("predict", model, stdin=stdin.encode()).stdout == "AB\nB\n"


@pytest.mark.parametrize("stdin", [None, "abab\n\nabz\nb\n", "abab_AB\n_A\nabz_AB\nb_B\n"])
def test_every_question_gets_a_line(model, stdin):
    result = run("predict", model, *([] if stdin else ["abab", " ", "abz", "b"]), stdin=stdin)
    assert result.stdout == "AB\n\n\nB\n"
    assert result.stderr.splitlines() == [
        "No answer: question 2 is empty.",
        "No answer: question 3, 'abz', has characters that the model does not know: 'z'.",
    ]


def test_from_python_a_question_with_no_answer_raises(model):
    with pytest.raises(InputError, match="question 2 is empty"):
        predict(load(model), ["ab", ""])


def test_options_given_anew(model):
    table = "id,Q\n1,ABAB\n2,B\n".encode("utf-16")
    options = "--column", "q", "--separator", ",", "--encoding", "utf-16", "--fold-case"
    assert run("predict", model, *options, stdin=table).stdout == "AB\nB\n"


def test_eval_reads_as_training_did_and_counts_whole_answers(model, tmp_path):
    (tmp_path / "test.txt").write_text("abab_AB\nb_B\nab_A\nba_BÉ\n", encoding="utf-8")
    result = run("eval", model, tmp_path / "test.txt", "--json")
    assert json.loads(result.stdout).items() >= {"accuracy": 0.5, "tokens": 10, "unknown": 1}.items()
    assert "1 of the tokens are not in the model's vocabulary" in result.stderr
    assert "accuracy 50.00%" in run("eval", model, tmp_path / "test.txt").stdout


def test_bad_input(model):
    assert "limit is 1,000" in refused("predict", model, "a" * 1001)
    assert "--encoding" in refused("predict", model, stdin="가".encode("cp949"))
    assert "minigrad predict" in refused("sample", model)
    assert "minigrad sample" in refused("predict", VERSION_1, "ab")


def test_a_beam(model):
    assert run("predict", model, "ba가a", "a", "--beam", 4).stdout == "BA\nA\n"
    assert "from 1 to 1,000" in refused("predict", model, "a", "--beam", 0)


def test_the_attention_page(model, tmp_path):
    pairs, attends, page = tmp_path / "pairs.tsv", tmp_path / "m.npz", tmp_path / "page.html"
    pairs.write_text("".join(f"<b>{q}\t{q[-1]}\n" for q in QUESTIONS), encoding="utf-8")
    run("train", pairs, "-o", attends, "--task", "pairs", "--model", "AttentionSeq2seq", "--steps", 60)
    assert "AttentionSeq2seq" in refused("predict", model, "a", "--attention", page)
    assert "left as it is" in refused("predict", attends, "a", "--attention", attends)
    first, second = run("predict", attends, "<b>ab", "z", "--attention", page).stdout.splitlines()
    assert re.findall("<h2>(.*?)</h2>", page.read_text("utf-8")) == [f"&lt;b&gt;ab → {html.escape(first)}"]
    assert not second

    checkpoint = load(attends)
    chart = attention_chart(checkpoint, Answer("<b>ab", first))
    assert chart.layout.xaxis.ticktext == ("&lt;", "b", "&gt;", "a", "b") and chart.layout.yaxis.ticktext[-1] == "↵"
    assert predict(checkpoint, "<b>ab") == [first]
    looked = np.concatenate(checkpoint.model.decoder.attention.attention_weights)  # at the reversed question
    np.testing.assert_allclose(chart.data[0].z, looked[: len(first) + 1, ::-1], atol=1e-5)
