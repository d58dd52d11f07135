import numpy as np
import pytest
from click.testing import CliRunner

import minigrad as mg
from minigrad.cli.main import main
from minigrad.handwritten import TimeLSTM
from minigrad_models import predict
from minigrad_models.corpus.datasets import Lines
from minigrad_models.corpus.reading import Reading
from minigrad_models.explaining import trace_checkpoint
from minigrad_models.training.run import start
from tests.explain.test_page import data_of

LINES = "Anna\t가나\nbob\t나가\ncat on mat\t가\n</script>\t나\n" * 3


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def saved(folder, task, **settings):
    """A checkpoint of random weights that claims to be trained, in model.npz."""
    (folder / "data.txt").write_text(LINES if task == "pairs" else LINES.replace("\t", "\n"), encoding="utf-8")
    checkpoint, _ = start("data.txt", Reading(task), **{"hidden_size": 6, "wordvec_size": 4} | settings)
    checkpoint.history += [(0, 1.0), (1, 0.5)]
    checkpoint.save("model.npz")
    return checkpoint


def explain(folder, *arguments):
    result = CliRunner().invoke(main, ["explain", *arguments])
    assert (result.exit_code, result.stdout) == (0, ""), result.output
    return (folder / "bptt.html").read_text(encoding="utf-8")


def check_whole_gradient(data, model):
    whole = np.concatenate([g.ravel() for g in model.grads])
    assert data["clipping"]["size"] == whole.size
    assert data["clipping"]["length"] == pytest.approx(np.linalg.norm(whole), rel=1e-4)


def test_with_no_arguments_the_model_has_learned_agreement(folder):
    page = explain(folder)
    for run, words in enumerate([("keys", "are"), ("key", "is")]):
        data = data_of(page, run)
        verb = data["focus"]
        assert (data["tokens"][1], data["tokens"][verb + 1]) == words
        assert np.exp(-data["losses"][verb]) > 0.55
        assert np.argmax(data["influence"][verb]) == 1  # the picture shows what the page says: the subject decides


def test_any_text_is_explained_with_no_model(folder):
    page = explain(folder, "--text", "</script> \u1112\u1161\u11ab\udcff")
    assert "".join(data_of(page)["tokens"]) == "</script> 한?"


@pytest.mark.parametrize(
    ("cell", "task", "text", "tokens"),
    [
        ("lstm", "names", " ANNA ", "\nanna\n"),
        ("gru", "text", "bob\n가", "\nbob\n가"),
        ("rnn", "words", "cat  on", ["\n", "cat", "on"]),
    ],
)
def test_a_language_model_shows_its_own_loss_and_gradient(folder, cell, task, text, tokens):
    checkpoint = saved(folder, task, cell=cell)
    ids = np.array([[checkpoint.vocabulary.ids[token] for token in tokens]])
    loss = checkpoint.model.forward(ids[:, :-1], ids[:, 1:], train_flg=False)
    checkpoint.model.backward(len(tokens) - 1)
    data = data_of(explain(folder, "--model", "model.npz", "--text", text))
    assert data["tokens"] == list(tokens)
    assert np.mean(data["losses"]) == pytest.approx(loss, rel=1e-4)
    for weight, g in zip(data["weights"], checkpoint.model.grads[1:4], strict=True):
        assert weight["total"] == pytest.approx(g[tuple(map(int, weight["element"]))], rel=1e-3)
    check_whole_gradient(data, checkpoint.model)


@pytest.mark.parametrize(
    ("cell", "model"),
    [("lstm", "Seq2seq"), ("lstm", "PeekySeq2seq"), ("lstm", "AttentionSeq2seq"), ("gru", "AttentionSeq2seq")],
)
def test_a_model_of_pairs_shows_its_own_loss_and_gradient(folder, cell, model):
    checkpoint = saved(folder, "pairs", cell=cell, model=model)
    xs, _ = Lines.of(["cat on"], checkpoint.vocabulary).as_questions()
    ts = Lines.of(predict(checkpoint, "cat on"), checkpoint.vocabulary).as_answers()
    total = checkpoint.model.forward(xs, ts) * (ts.size - 1)
    checkpoint.model.backward(ts.size - 1)
    result = trace_checkpoint(checkpoint, "model.npz", "cat on")
    assert result.losses.sum() == pytest.approx(total, rel=1e-5)
    for i, part in enumerate([checkpoint.model.encoder, checkpoint.model.decoder]):
        for triangle, g in zip(result.contributions(i).values(), part.grads[1:4], strict=True):
            np.testing.assert_allclose(triangle.sum(axis=(0, 1)), g, atol=1e-5)
    data = data_of(result.html())
    assert "".join(data["tokens"]).startswith("no tac\n")
    check_whole_gradient(data, checkpoint.model)


def test_the_lower_of_two_layers_gets_its_dy_from_the_upper(folder):
    checkpoint = saved(folder, "text", model="BetterRnnlm", wordvec_size=6)
    model, ids = checkpoint.model, checkpoint.encode("\nbob\nAnna")[None]
    model.forward(ids[:, :-1], ids[:, 1:], train_flg=False)
    model.backward(ids.size - 1)
    data = data_of(explain(folder, "--model", "model.npz", "--text", "bob\nAnna"))
    check_whole_gradient(data, model)
    for weight, g in zip(data["weights"], model.grads[1:7], strict=True):
        assert weight["total"] == pytest.approx(g[tuple(map(int, weight["element"]))], rel=1e-3)

    E, lower, upper = model.params[0], TimeLSTM(*model.params[1:4]), TimeLSTM(*model.params[4:7])
    hs = upper.forward(lower.forward(E[ids[:, :-1]]))
    dy = upper.backward((mg.softmax(hs @ E.T + model.params[-1]) - np.eye(len(E))[ids[:, 1:]]) @ E)
    sheet = data["worksheets"][0]
    assert (sheet["name"], sheet["feeds"], sheet["backward"][0]["key"]) == ("h1", "layer 2", "dy")
    np.testing.assert_allclose(sheet["backward"][0]["values"], dy[0], atol=1e-4)


def test_an_attention_model_shows_its_weights_beside_its_two_states(folder):
    checkpoint = saved(folder, "pairs", model="AttentionSeq2seq")
    model, (xs, _) = checkpoint.model, Lines.of(["cat on"], checkpoint.vocabulary).as_questions()
    ts = Lines.of(predict(checkpoint, "cat on"), checkpoint.vocabulary).as_answers()
    memory = model.encoder.forward(xs)
    contexts = model.decoder.features(model.decoder.params, ts[:, :-1], memory)[0, :, :6]
    data = data_of(explain(folder, "--model", "model.npz", "--text", "cat on"))
    np.testing.assert_allclose(data["attention"] @ memory[0], contexts, atol=1e-5)
    assert [picture["name"] for picture in data["states"]] == ["h", "c"]


@pytest.mark.parametrize("task", ["names", "text", "words"])
def test_with_no_text_a_model_reads_its_own_sample(folder, task):
    saved(folder, task)
    assert "a sample of its own" in explain(folder, "--model", "model.npz")


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("names", ["--text", "x" * 101], "101 characters, and the triangle's limit is 100"),
        ("names", ["--text", "x"], "too short"),
        ("names", ["--model", "model.npz", "--text", " "], "too short"),
        ("names", ["--model", "model.npz", "--text", "zz"], "does not know: 'z'"),
        ("words", ["--model", "model.npz", "--text", "cat " * 101], "101 words, and the triangle's limit is 100"),
        ("pairs", ["--model", "model.npz", "--text", "a" * 101], "limit is 100"),
        ("pairs", ["--model", "model.npz"], "needs a question"),
        ("names", ["--model", "missing.npz"], "missing.npz"),
        ("names", ["--model", "data.txt"], "data.txt"),
        ("names", ["--model", "model.npz", "-o", "model.npz"], "is not a page as minigrad wrote it"),
        ("names", ["-o", "data.txt"], "is not a page as minigrad wrote it"),
        ("names", ["-o", "index.html"], "is not a page as minigrad wrote it"),
        ("names", ["-o", "."], "is a folder"),
        ("names", ["-o", "nowhere/page.html"], "there is no folder nowhere"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(folder, task, arguments, message):
    saved(folder, task)
    (folder / "index.html").write_text("<!doctype html><p>my only copy")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = CliRunner().invoke(main, ["explain", *arguments])
    assert result.exit_code == 2
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
