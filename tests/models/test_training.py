"""The loop, the checkpoint, and what is done with one."""

import copy
import errno
import itertools
import json
import math
import signal
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm
from minigrad_models import archive
from minigrad_models.corpus import datasets, vocabulary
from minigrad_models.demo import GENERA
from minigrad_models.training import loop

VERSION_1 = Path(__file__).with_name("version-1") / "genera.npz"
NAMES = GENERA.read_text(encoding="utf-8").lower().split()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    contents = {
        "names": "\n".join(NAMES),
        "text": " ".join(NAMES),
        "words": "\n".join(" ".join(name) for name in NAMES),
        "pairs": "\n".join(f"{name}\t{name[:2]}" for name in NAMES),
        "ragged": "\n".join(
            f"{name[:2] * 13}{name[-1] * (len(name) % 2)}\t{name[: len(name) // 8]}." for name in NAMES
        ),
    }
    for file, content in contents.items():
        Path(file).write_text(content, encoding="utf-8")


def train(task="names", output="model.npz", **options):
    return mm.train(task, output, **{"task": task, "hidden_size": 16, "batch_size": 48} | options)


def at_step(step, action):
    return lambda progress: progress.checkpoint.step == step and action(progress.checkpoint)


def ctrl_c(*_):
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("file", "task", "cell", "model"),
    [
        ("names", "names", "lstm", "Rnnlm"),
        ("text", "text", "lstm", "Rnnlm"),
        ("words", "words", "gru", "Rnnlm"),
        ("pairs", "pairs", "lstm", "PeekySeq2seq"),
        ("ragged", "pairs", "lstm", "AttentionSeq2seq"),
    ],
)
def test_interrupted_and_resumed_equals_unbroken(file, task, cell, model):
    handler = signal.getsignal(signal.SIGINT)
    options = {"task": task, "cell": cell, "steps": 20, "seed": 3, "hidden_size": 16, "batch_size": 48}
    whole = mm.train(file, "whole.npz", **options)
    assert whole.has_learned and whole.recipe.model == model
    with pytest.raises(KeyboardInterrupt):
        mm.train(file, "model.npz", **options, watch=at_step(13, ctrl_c))
    assert mm.load("model.npz").step == 13 and signal.getsignal(signal.SIGINT) is handler
    mm.train(file, "model.npz", resume=True)
    assert Path("model.npz").read_bytes() == Path("whole.npz").read_bytes()


def test_ctrl_c_between_the_weights_and_the_optimizers_state_lets_the_step_finish(monkeypatch):
    def interrupt_the_next_step(run):
        set_params = run.latest.set_params
        monkeypatch.setattr(run.latest, "set_params", lambda params: (set_params(params), ctrl_c()))

    train("text", "whole.npz", steps=20)
    with pytest.raises(KeyboardInterrupt, match="after step 13"):
        train("text", steps=20, watch=at_step(12, interrupt_the_next_step))
    mm.train("text", "model.npz", resume=True)
    assert Path("model.npz").read_bytes() == Path("whole.npz").read_bytes()


def learned(run):
    return copy.deepcopy([run.latest.params, run.optimizer_state])


@pytest.mark.parametrize("task", ["text", "pairs"])
def test_a_step_that_fails_leaves_the_weights_and_the_optimizers_state(task, monkeypatch):
    held_out = []
    run = train(task, steps=2, watch=lambda progress: held_out.append(progress.held_out))
    run.recipe = replace(run.recipe, steps=10)  # so that the next step has a learning rate
    before, batch = learned(run), next(held_out[0].training_batches(48, 0, 0))

    assert math.isnan(loop.take_step(run, replace(batch, weight=math.inf)))
    np.testing.assert_equal(learned(run), before)
    for stage, error in itertools.product(["_loss_and_grads", "_descend"], [MemoryError, KeyboardInterrupt]):
        with monkeypatch.context() as patch, pytest.raises(error):
            patch.setattr(loop, stage, partial(failing_after, getattr(loop, stage), error))
            loop.take_step(run, batch)
        np.testing.assert_equal(learned(run), before)

    loop.take_step(run, batch)
    assert run.step == 3 and not np.array_equal(run.latest.params[0], before[0][0])


def failing_after(stage, error, *arguments):
    stage(*arguments)
    raise error


def test_training_sampling_and_scoring_leave_the_best_model_ready_for_any_batch():
    run = train(steps=10)
    mm.sample(run, 3), mm.evaluate(run, "names")
    assert run.model.predict(run.encode("Ty")[None]).shape == (1, 2, len(run.vocabulary))


@pytest.mark.parametrize("task", ["names", "pairs"])
def test_batches_in_pieces_give_the_same_run(task, monkeypatch):
    whole = train(task, "whole.npz", steps=3, dropout=0)
    monkeypatch.setattr(datasets, "_FLOATS_AT_ONCE", 50_000)
    sizes, pieces = [], datasets.TokenBatch.pieces
    monkeypatch.setattr(datasets.TokenBatch, "pieces", lambda *a: sizes.append(len(pieces(*a))) or pieces(*a))
    in_pieces = train(task, steps=3, dropout=0)
    assert min(sizes) > 1
    np.testing.assert_allclose(in_pieces.history, whole.history, rtol=1e-5)
    for found, wanted in zip(*(run.optimizer_state["moments"]["m"] for run in (in_pieces, whole)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_a_run_on_nine_lines_ends_by_itself_and_keeps_its_best_weights():
    Path("nine").write_text("\n".join(NAMES[::63]), encoding="utf-8")
    held_out = []
    run = mm.train("nine", "model.npz", watch=lambda progress: held_out.append(progress.held_out))
    assert run.best[0] < run.step and run.best[1] < run.history[-1][1]
    (batch,) = held_out[0].scoring_batches()
    assert mm.load("model.npz").model.evaluate(**batch.inputs) == pytest.approx(run.best[1])
    assert len(mm.sample(run, 5)) == 5


def test_resuming_refuses_other_data_and_settings_but_takes_more_steps():
    train(steps=10)
    Path("other").write_text("\n".join(NAMES[1:]), encoding="utf-8")
    with pytest.raises(mg.InputError, match="not the data"):
        mm.train("other", "model.npz", resume=True)
    for options in [{"cell": "gru"}, {"seed": 1}, {"task": "text"}, {"steps": 9}]:
        with pytest.raises(mg.InputError, match=f"--{next(iter(options))}"):
            mm.train("names", "model.npz", resume=True, **options)
    assert train(resume=True, steps=15).step == mm.load("model.npz").step == 15


def test_a_loss_that_turns_nan_leaves_the_last_good_weights():
    with pytest.raises(mg.InputError, match=r"NaN.*last good weights"):
        train(steps=30, watch=at_step(15, lambda run: run.latest.params[2].fill(np.nan)))
    kept = mm.load("model.npz")
    assert kept.step == 10 and all(np.isfinite(p).all() for p in kept.model.params + kept.latest.params)


def test_a_full_disk_leaves_the_last_good_checkpoint(monkeypatch):
    def half_written(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = set(Path().iterdir())
    with pytest.raises(OSError, match="No space left"):
        train(steps=30, watch=at_step(15, lambda _: monkeypatch.setattr(np, "savez", half_written)))
    assert mm.load("model.npz").step == 10
    assert set(Path().iterdir()) - before == {Path("model.npz")}


def test_a_version_1_checkpoint_still_works():
    checkpoint = mm.load(VERSION_1)
    assert mm.sample(checkpoint, 1, prefix="T", temperature=0) == ["tenosaurus"]
    Path("few").write_text("Allosaurus\nZuul\n", encoding="utf-8")
    assert mm.evaluate(checkpoint, "few").loss == pytest.approx(2.00255, abs=1e-4)


def changed(**changes):
    """The arrays of the version-1 file with some replaced, or left out where the change is None."""
    with np.load(VERSION_1) as arrays:
        return {name: array for name, array in (dict(arrays) | changes).items() if array is not None}


def with_setting(part, **changes):
    settings = json.loads(changed()["settings"].tobytes())
    settings[part] |= changes
    return changed(settings=np.frombuffer(json.dumps(settings).encode(), np.uint8))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"weights": np.zeros(3)}, "not a checkpoint"),
        (lambda: changed(format_version=3), "newer format version 3"),
        (lambda: changed(p3=None), "damaged"),
        (lambda: changed(m0=None), "damaged"),
        (lambda: changed(p1=np.zeros((2, 2), "f")), "damaged"),
        (lambda: changed(p0=changed()["p0"] * np.nan), "not finite"),
        (lambda: changed(p0=np.array([None])), "damaged"),
        (lambda: changed(settings=np.zeros(3)), "damaged"),
        (lambda: with_setting("recipe", hidden_size=10**6), "damaged"),
        (lambda: with_setting("reading", task="pairs"), "damaged"),
        (lambda: with_setting("vocabulary", tokens=["\n", "", *"\x1bbcdefghijklmnopqrstuvwxyz"]), "damaged"),
    ],
)
def test_foreign_and_altered_checkpoints_are_refused(make, message):
    np.savez("bad.npz", **make())
    with pytest.raises(mg.InputError, match=message):
        mm.load("bad.npz")


def test_damaged_and_oversized_checkpoints_are_refused(monkeypatch):
    good = VERSION_1.read_bytes()
    with zipfile.ZipFile(VERSION_1) as members:
        inside = members.getinfo("p1.npy").header_offset + 300
    for bad in [b"", b"names\n", good[: len(good) // 2], good[:inside] + b"\1\2\3\4" + good[inside + 4 :]]:
        Path("bad.npz").write_bytes(bad)
        with pytest.raises(mg.InputError, match="damaged"):
            mm.load("bad.npz")
    np.savez_compressed("bad.npz", **changed(p0=np.zeros(2**23 + 2**21)))
    with pytest.raises(mg.InputError, match="too large"):
        mm.load("bad.npz")
    monkeypatch.setattr(archive, "MAX_ARCHIVE_BYTES", 1000)
    with pytest.raises(mg.InputError, match="too large"):
        mm.load(VERSION_1)


@pytest.mark.parametrize("task", ["names", "text"])
def test_the_loss_is_in_nats_a_token_with_end_markers(task):
    checkpoint = train(task, steps=10)
    lines = ["zuul", "tawa", "allosaurus", "zuul", "zoë"]
    Path("few").write_text("\n".join(lines), encoding="utf-8")
    losses = []
    for piece in lines if task == "names" else ["\n".join(lines)]:
        ids = checkpoint.vocabulary.encode(f"\n{piece}\n")
        checkpoint.model.reset_state()
        losses += list(-mg.log_softmax(checkpoint.model.predict(ids[None, :-1])[0])[range(len(ids) - 1), ids[1:]])
    score = mm.evaluate(checkpoint, "few")
    assert (score.loss, score.tokens, score.unknown) == (pytest.approx(np.mean(losses), rel=1e-5), 30, 1)
    assert score.perplexity == pytest.approx(math.exp(score.loss))


def test_unknown_words_never_flatter_a_model(monkeypatch):
    monkeypatch.setattr(vocabulary, "MAX_TOKENS", 3)  # most of the training text becomes the unknown token
    checkpoint = train("words", steps=20)
    Path("strange").write_text("never seen before " * 50, encoding="utf-8")
    assert mm.evaluate(checkpoint, "strange").loss > mm.evaluate(checkpoint, "words").loss
    assert set(" ".join(mm.sample(checkpoint, 50)).split()) == set(checkpoint.vocabulary.tokens[2:])


def test_novel_names():
    Path("few").write_text("\n".join(a + b for a in "abc" for b in "abc"), encoding="utf-8")
    checkpoint, known = mm.train("few", "model.npz", steps=60), set(Path("few").read_text(encoding="utf-8").split())
    assert set(mm.sample(checkpoint, 50)) & known
    names = mm.sample(checkpoint, 10, novel=True, temperature=2)
    assert len(set(names) - known) == 10
    with pytest.raises(mg.InputError, match="leave out --novel"):
        mm.sample(checkpoint, 10, novel=True, temperature=0)


@pytest.mark.parametrize(("model", "cell"), [("SimpleRnnlm", "rnn"), ("BetterRnnlm", "lstm"), ("RnnlmGen", "lstm")])
def test_each_language_model_trains_resumes_and_samples(model, cell):
    options = {"model": model, "dropout": 0.1, "steps": 30}
    whole = train("text", "whole.npz", **options)
    with pytest.raises(KeyboardInterrupt):
        train("text", watch=at_step(13, ctrl_c), **options)
    train("text", resume=True)
    assert Path("model.npz").read_bytes() == Path("whole.npz").read_bytes()
    loaded = mm.load("model.npz")
    assert (type(loaded.model).__name__, loaded.recipe.cell, loaded.model.dropout_ratio) == (model, cell, 0.1)
    assert whole.has_learned and len("\n".join(mm.sample(loaded, 20, top_p=0.9))) == 20


@pytest.mark.parametrize(
    ("task", "options", "cause"),
    [
        ("text", {"model": "Seq2seq"}, "model for --task text must be one of SimpleRnnlm, .* but is 'Seq2seq'"),
        ("pairs", {"model": "BetterRnnlm"}, "model for --task pairs must be one of Seq2seq"),
        ("pairs", {"dropout": 0.1}, "dropout must be 0 for PeekySeq2seq"),
        ("names", {"model": "BetterRnnlm", "cell": "gru"}, "cell must be lstm for BetterRnnlm"),
        ("names", {"model": "BetterRnnlm", "wordvec_size": 8}, "must be the hidden size, 16"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_for_the_real_cause(task, options, cause):
    with pytest.raises(mg.InputError, match=cause):
        train(task, **options)


def test_a_checkpoint_shows_as_a_short_table_and_as_a_curve():
    checkpoint = train(steps=20)
    for shown in repr(checkpoint), checkpoint._repr_html_():
        assert "Rnnlm with 16 LSTM units" in shown and "20 of 20" in shown and f"{checkpoint.best[1]:.4f}" in shown
    assert len(repr(checkpoint).splitlines()) == 6
    (line,) = mm.loss_curve(checkpoint).data
    assert [*zip(line.x, line.y)] == checkpoint.history
    (line,) = mm.loss_curve([mg.tensor(3.0, requires_grad=True), np.float32(2), 1]).data
    assert (line.x, line.y) == ((0, 1, 2), (3, 2, 1))
