from types import SimpleNamespace

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm
from minigrad_models.sampling import Sampler
from tests.transforms.agreement import compiled

generators = pytest.mark.parametrize("cls", [mm.RnnlmGen, mm.BetterRnnlmGen])


def lively(cls):
    model, rng = cls(6, 8, 8), np.random.default_rng(0)
    model.set_params([rng.normal(size=p.shape) for p in model.params])
    return model


def assert_frequencies(ids, p):
    counts = np.bincount(ids, minlength=len(p))
    assert (np.abs(counts - len(ids) * p) <= 4 * np.sqrt(len(ids) * p * (1 - p))).all()


def drawn_from(scores, **options):
    """Draws from a model whose scores are always these."""
    model = mm.Rnnlm(len(scores), 2, 2)
    model.params[-2][...], model.params[-1][...] = 0, scores
    sampler = Sampler(len(scores), **{"rng": np.random.default_rng(0)} | options)
    return model.continuation(np.zeros((1000, 1), int), 20, sampler).ravel()


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [1, 2, 3, 4, 5]),
        ({"skip_ids": [0, 4]}, [0, 2, 3, 4, 0]),
        ({"temperature": 0.5}, [1, 4, 9, 16, 25]),
        ({"top_p": 0.5}, [0, 0, 0, 4, 5]),
        ({"top_p": 0.61}, [0, 0, 3, 4, 5]),
        ({"top_p": 1e-9}, [0, 0, 0, 0, 1]),
        ({"top_p": 1}, [1, 2, 3, 4, 5]),
        ({"top_p": 0.7, "temperature": 0.5}, [0, 0, 0, 16, 25]),
        ({"top_p": 0.7, "top_k": 3}, [0, 0, 0, 4, 5]),
        ({"top_p": 0.65, "skip_ids": [4]}, [0, 0, 3, 4, 0]),
        ({"top_k": 2, "skip_ids": [4]}, [0, 0, 3, 4, 0]),
        ({"top_k": 4, "skip_ids": [2, 3, 4]}, [1, 2, 0, 0, 0]),
        ({"top_k": 99}, [1, 2, 3, 4, 5]),
        ({"temperature": 0, "skip_ids": [4]}, [0, 0, 0, 1, 0]),
        ({"temperature": 1e-320}, [0, 0, 0, 0, 1]),
    ],
)
def test_frequencies_match_the_masked_softmax(options, weights):
    assert_frequencies(drawn_from(np.log([1, 2, 3, 4, 5]) + 100, **options), np.array(weights) / sum(weights))


def test_frequencies_in_a_long_row():
    p = np.zeros(300)
    p[[0, 127, 128, 299]] = 0.1, 0.2, 0.3, 0.4
    assert_frequencies(drawn_from(np.log(p + 0.5 * (p == 0)), skip_ids=np.flatnonzero(p == 0)), p)


def test_skipping_nearly_all_the_probability_still_draws():
    assert set(drawn_from([1e30, 0, 0], skip_ids=[0])) == {1, 2}


@pytest.mark.parametrize("extreme", [0, 1 - 2**-53])
def test_no_draw_picks_a_skipped_id(extreme):
    rng = SimpleNamespace(random=lambda shape: np.full(shape, extreme))
    assert set(drawn_from(np.linspace(0, 1, 37), skip_ids=[0, 36], rng=rng)) == {35 if extreme else 1}


@generators
def test_generate_draws_from_the_models_scores(cls):
    model, rng = lively(cls), np.random.default_rng(0)
    p = mg.softmax(model.predict(np.array([[2]]))[0, 0].astype(float) / 2) * [1, 0, 1, 1, 1, 1]
    drawn = []
    for _ in range(300):
        model.reset_state()
        drawn.append(model.generate(2, [1], 2, temperature=2, rng=rng)[1])
    assert_frequencies(drawn, p / p.sum())


@generators
@pytest.mark.parametrize("top_k", [None, 3])
def test_generate_feeds_back_exactly_what_it_returns(cls, top_k):
    model = lively(cls)
    model.set_params([p / 3 for p in model.params])  # not chaotic, so rounding does not grow
    ids = model.generate(np.int64(3), [0, 5], 30, top_k=top_k)
    assert len(ids) == 30 and ids[0] == 3 and {type(i) for i in ids} == {int} and not {0, 5} & set(ids)
    state = model.get_state()
    model.reset_state()
    model.predict(np.array([ids[:-1]]))
    np.testing.assert_allclose(state, model.get_state(), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"temperature": 0}, {"top_k": 2}])
def test_diverged_weights_are_reported(options):
    model = lively(mm.RnnlmGen)
    model.params[-1][3] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        model.generate(0, **options)


@generators
def test_state_can_be_kept_and_restored(cls):
    model = lively(cls)
    fresh = model.get_state()
    assert fresh == ((None, None) if cls is mm.RnnlmGen else [(None, None)] * 2)
    model.generate(0, sample_size=5, rng=np.random.default_rng(1))
    state, runs = model.get_state(), []
    for start in (state, state, fresh):
        model.set_state(start)
        np.random.seed(0)
        runs.append(model.generate(1, sample_size=30))
    assert runs[0] == runs[1] != runs[2]
    model.set_state(fresh)
    assert model.generate(1, sample_size=30) != runs[2]  # nothing reseeded the generator


@pytest.mark.parametrize(
    "options",
    [
        {"start_id": 6},
        {"start_id": -1},
        {"skip_ids": [6]},
        {"skip_ids": [-1]},
        {"skip_ids": range(6)},
        {"temperature": -1},
        {"temperature": float("nan")},
        {"top_k": 0},
        {"sample_size": 0},
    ],
    ids=str,
)
def test_bad_arguments_raise_at_once(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        lively(mm.RnnlmGen).generate(**{"start_id": 0, "sample_size": 1} | options)


@pytest.mark.parametrize("cls", [mm.Seq2seq, mm.PeekySeq2seq, mm.AttentionSeq2seq])
def test_greedy_decoding(cls):
    model, xs = lively(cls), np.random.default_rng(0).integers(6, size=(9, 4))
    answers = model.generate_batch(xs, 1, 7)
    fed = np.hstack([np.ones((9, 1), int), answers[:, :-1]])
    assert np.array_equal(model.decoder.forward(fed, model.encoder.forward(xs)).argmax(axis=2), answers)
    assert model.decoder.generate(model.encoder.forward(xs[:1]), 1, 7) == answers[0].tolist()
    end = answers[0, 2]
    ended = np.where(np.maximum.accumulate(answers == end, axis=1), end, answers)
    assert np.array_equal(model.generate_batch(xs, 1, 7, end_id=end), ended)
    unused = min(set(range(6)) - set((long := model.generate_batch(xs[:1], 1, 20))[0]))
    assert np.array_equal(model.generate_batch(xs[:1], 1, 20, end_id=unused), long)
    with pytest.raises(ValueError, match="generate_batch"):
        model.generate(xs, 1, 7)
    with pytest.raises(ValueError, match="start_id"):
        model.generate(xs[:1], 6, 7)


@pytest.mark.parametrize("cls", [mm.Seq2seq, mm.PeekySeq2seq, mm.AttentionSeq2seq])
def test_decoding_is_one_compiled_loop(cls):
    model, xs = lively(cls), np.random.default_rng(0).integers(6, size=(9, 4))
    memory = model.encoder.forward(xs)
    with compiled() as ran:
        model.decoder.greedy(model.decoder.params, memory, 1, 7, xs > 0)
    assert len(ran) == 1


@generators
@pytest.mark.parametrize("options", [{}, {"top_k": 3}, {"top_p": 0.8}, {"top_k": 3, "top_p": 0.8}])
def test_sampling_is_one_compiled_loop(cls, options):
    with compiled() as ran:
        lively(cls).generate(0, sample_size=20, **options)
    assert len(ran) == 1
