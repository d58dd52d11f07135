"""The book's protocol: params, grads, forward, backward, state and files."""

import copy
import itertools
import os
import pickle

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm
from minigrad_models.archive import read_weights

every_model = pytest.mark.parametrize(
    "cls", [mm.SimpleRnnlm, mm.Rnnlm, mm.BetterRnnlm, mm.Seq2seq, mm.PeekySeq2seq, mm.AttentionSeq2seq]
)
XS, TS = np.random.default_rng(0).integers(7, size=(2, 3, 5))


def same(a, b):
    return len(a) == len(b) and all(map(np.array_equal, a, b))


def gradients(model):
    model.backward()
    return copy.deepcopy(model.grads)


@every_model
def test_the_books_training_loop_learns(cls):
    np.random.seed(0)
    model = cls(7, 16, 16)
    params, grads, optimizer = list(model.params), list(model.grads), mg.Adam(0.03)
    losses = []
    for _ in range(60):
        losses.append(model.forward(XS, TS))
        model.backward()
        optimizer.update(params, grads)  # the lists from before the loop: nothing may be rebound
    assert type(losses[0]) is float and losses[0] == pytest.approx(np.log(7), abs=0.02)
    assert losses[-1] < 0.8 * losses[0]
    assert all(type(a) is np.ndarray and a.dtype == np.float32 for a in model.params + model.grads)


@every_model
def test_backward_repeats_and_ignores_later_changes(cls):
    model, xs, ts = cls(7, 4, 4), XS.copy(), TS.copy()
    model.forward(xs, ts)
    first = gradients(model)
    for array in [*model.params, xs, ts]:
        array[...] = 1
    assert same(gradients(model), first) and first[1].any()


@every_model
def test_the_global_seed_repeats_a_run_and_an_own_generator_leaves_it_alone(cls):
    def run(**options):
        model = cls(7, 4, 4, **options)
        model.forward(XS, TS)
        return gradients(model)

    np.random.seed(1)
    first, second = run(), run()
    np.random.seed(1)
    assert same(run(rng=np.random.default_rng(2)), run(rng=np.random.default_rng(2)))
    assert same(run(), first) and not same(first, second)


@every_model
def test_huge_scores_and_ignored_targets_give_finite_results(cls):
    model = cls(7, 4, 4)
    model.params[-1][0] = 1e6
    assert 1e5 < model.forward(XS, np.ones_like(TS)) < 1e7
    assert model.forward(XS, np.full_like(TS, -1)) == 0
    assert not any(g.any() for g in gradients(model))


@every_model
def test_mistakes_are_named(cls):
    model = cls(7, 4, 4)
    with pytest.raises(RuntimeError, match="call forward"):
        model.backward()
    with pytest.raises(ValueError, match=r"integer token ids of shape \(N, T\)"):
        model.forward(XS.astype(float), TS)
    for xs, ts in [(XS + 7, TS), (XS - 7, TS), (XS, TS + 7), (XS, TS - 9)]:
        with pytest.raises((ValueError, IndexError)):
            model.forward(xs, ts)


def test_state_carries_over_until_it_is_reset():
    model = mm.Rnnlm(7, 4, 6)
    whole = model.predict(XS)
    assert whole.shape == (3, 5, 7) and model.lstm_layer.h.shape == model.lstm_layer.c.shape == (3, 6)
    with pytest.raises(ValueError, match="reset_state"):
        model.predict(XS[:1])
    model.reset_state()
    halves = [model.predict(XS[:, :2]), model.predict(XS[:, 2:])]
    np.testing.assert_allclose(np.concatenate(halves, axis=1), whole, atol=1e-7)


def test_dropout_acts_only_in_training():
    model = mm.BetterRnnlm(7, 8, 8)

    def loss(**options):
        model.reset_state()
        return model.forward(XS, TS, **options)

    assert loss(train_flg=False) == loss(train_flg=False) != loss()


@every_model
def test_weights_survive_a_file_and_a_copy(cls, tmp_path):
    model, other = cls(7, 4, 4), cls(7, 4, 4)
    model.save_params(tmp_path / "weights")
    kept = list(other.params)
    other.load_params(tmp_path / "weights")
    assert same(kept, model.params) and os.listdir(tmp_path) == ["weights"]
    model.forward(XS, TS)
    assert same(pickle.loads(pickle.dumps(model)).params, model.params)


@pytest.mark.parametrize("protocol", range(2, 6))
def test_the_books_pickles_load(tmp_path, protocol):
    weights = [p.astype(np.float16) for p in mm.BetterRnnlm(7, 4, 4).params]
    (tmp_path / "w.pkl").write_bytes(pickle.dumps([*weights[:-1], weights[0].T, weights[-1]], protocol))
    model = mm.BetterRnnlm(7, 4, 4)
    model.load_params(tmp_path / "w.pkl")
    assert same(model.params, weights)


@pytest.mark.parametrize("protocol", range(2, 6))
def test_pickled_arrays_load_in_any_layout(tmp_path, protocol):
    block = np.arange(24.0).reshape(2, 3, 4)
    weights = [*map(block.transpose, itertools.permutations(range(3))), block[:, ::2], block.astype(">f4")]
    (tmp_path / "w.pkl").write_bytes(pickle.dumps(weights, protocol))
    assert same(read_weights(tmp_path / "w.pkl"), weights)


@every_model
def test_a_pkl_file_is_a_pickle_of_the_books_list(cls, tmp_path):
    model = cls(7, 4, 4)
    model.save_params(tmp_path / "w.pkl")
    tied = [model.params[0].T] if cls is mm.BetterRnnlm else []
    assert same(pickle.loads((tmp_path / "w.pkl").read_bytes()), [*model.params[:-1], *tied, model.params[-1]])


def test_with_no_name_the_books_file_is_loaded_unless_there_is_one_of_ours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, books, ours = (mm.Rnnlm(7, 4, 4) for _ in range(3))
    books.save_params("Rnnlm.pkl")
    model.load_params()
    assert same(model.params, books.params)
    ours.save_params()
    model.load_params()
    assert same(model.params, ours.params)


def test_attention_weights_are_those_of_the_last_forward():
    model, mask = mm.AttentionSeq2seq(7, 4, 6, dtype=float), np.arange(5) < np.array([[5], [3], [4]])
    assert model.decoder.attention.attention_weights == []
    model.encoder.params[0] *= 300
    memory = model.encoder.memory(model.encoder.params, XS, mask)
    contexts = model.decoder.features(model.decoder.params, TS[:, :2], memory, mask)[..., :6]
    model.forward(XS, TS[:, :3], mask)
    for param in model.params:  # as an optimizer would
        param += 1
    weights = model.decoder.attention.attention_weights
    assert type(weights) is list and np.shape(weights) == (2, 3, 5) and not np.array(weights)[:, ~mask].any()
    np.testing.assert_allclose(np.einsum("snt,nth->nsh", weights, memory), contexts)


def test_a_pickle_can_build_float_arrays_and_nothing_else(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content in [[MakesFolder()], [np.array([None])], [1.0], {"a": 1}]:
        (tmp_path / "w.pkl").write_bytes(pickle.dumps(content))
        with pytest.raises(mg.InputError, match="pickled list of float arrays"):
            mm.Rnnlm(7, 4, 4).load_params(tmp_path / "w.pkl")
    assert not (tmp_path / "made").exists()


def test_weights_are_set_all_together_or_not_at_all():
    model, other = mm.Rnnlm(7, 4, 4), mm.Rnnlm(7, 4, 4)
    before = copy.deepcopy(model.params)
    model.params[-1].flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        model.set_params(other.params)
    assert same(model.params, before)


def test_weights_of_other_sizes_change_nothing(tmp_path):
    mm.Rnnlm(7, 4, 5).save_params(tmp_path / "w.npz")
    model = mm.Rnnlm(7, 4, 4)
    before = copy.deepcopy(model.params)
    with pytest.raises(mg.InputError, match="shapes"):
        model.load_params(tmp_path / "w.npz")
    assert same(model.params, before)


@every_model
def test_loss_and_grads_is_forward_and_backward(cls):
    model = cls(7, 4, 4, rng=np.random.default_rng(0))
    other = copy.deepcopy(model)
    for _ in range(2):  # a language model's second batch starts from the first one's state
        loss, grads = other.loss_and_grads(XS, TS, dout=0.5)
        assert loss == pytest.approx(model.forward(XS, TS))
        model.backward(0.5)
        for found, expected in zip(grads, model.grads, strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-7, strict=True)


def test_a_changed_setting_is_noticed():
    model = mm.Rnnlm(7, 4, 4)

    def loss():
        model.reset_state()
        return model.forward(XS, TS)

    before = loss()
    model.dropout_ratio = 0.5
    assert len({before, loss(), loss()}) == 3


def test_a_models_loss_can_be_part_of_a_compiled_function():
    model, mask = mm.AttentionSeq2seq(7, 4, 4), np.arange(5) < np.array([[5], [3], [4]])
    ts = np.where(mask, TS, -1)
    assert mg.jit(model.loss)(model.params, XS, ts, mask) == pytest.approx(model.evaluate(XS, ts, mask))
