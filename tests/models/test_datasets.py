from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minigrad_models.corpus.datasets import by_length, dataset
from minigrad_models.corpus.vocabulary import END, Vocabulary

ABC = Vocabulary.of("abc")
item = st.text("abc", min_size=1, max_size=9)
items = st.lists(item, min_size=2, max_size=60).filter(lambda found: len(set(found)) > 1)


def text_of(ids):
    return ABC.decode(ids[ids >= 0])


def names_in(batches):
    return Counter(name for batch in batches for name in text_of(batch.inputs["ts"]).split())


@given(items)
def test_no_held_out_name_is_trained_on(names):
    training, held_out = (names_in(part.scoring_batches()) for part in dataset("names", [names], ABC).split())
    assert held_out and set(held_out.values()) == {1}
    assert training and training == Counter(name for name in names if name not in held_out)


@given(items, st.integers(1, 20))
def test_an_epoch_has_each_name_once_after_its_start_marker(names, size):
    epoch = list(islice(dataset("names", [names], ABC).training_batches(size, 0, 0), -(-len(names) // size)))
    assert names_in(epoch) == Counter(names)
    assert np.mean([batch.weight for batch in epoch]) == pytest.approx(1)
    for batch in epoch:
        assert batch.tokens == np.sum(batch.inputs["ts"] >= 0)
        for xs, ts in zip(batch.inputs["xs"], batch.inputs["ts"]):
            assert text_of(xs[ts >= 0]) == "\n" + text_of(ts)[:-1]


@given(st.lists(st.tuples(item, item), min_size=1, max_size=40), st.integers(1, 9))
def test_an_epoch_has_each_pair_once(pairs, size):
    data, found = dataset("pairs", list(map(list, zip(*pairs))), ABC), []
    for batch in islice(data.training_batches(size, 0, 0), -(-len(pairs) // size)):
        xs, ts, mask = batch.inputs.values()
        assert (ts[:, 0] == END).all()
        found += [(text_of(x if mask is None else x[mask[n]])[::-1], text_of(ts[n])) for n, x in enumerate(xs)]
    found = [(question, answer) for question, answer in found if answer != "\n"]  # rows that only fill a batch
    assert Counter(found) == Counter((question, f"\n{answer}\n") for question, answer in pairs)


@pytest.mark.parametrize(
    ("question", "answer"), [("a", "b" * 1000), ("a" * 1000, "b"), ("a" * 1000, "b" * 1000)], ids=len
)
def test_one_long_pair_does_not_make_a_large_batch(question, answer):
    data, V, H = dataset("pairs", [["a"] * 127 + [question], ["b"] * 127 + [answer]], ABC), 20_000, 1024
    for batch in [next(data.training_batches(128, 0, 0)), *data.scoring_batches()]:
        pieces = batch.pieces(V, H)
        assert sum(piece.tokens for piece in pieces) == batch.tokens
        for xs, ts, _ in (piece.inputs.values() for piece in pieces):
            assert 4 * (ts.size * V + xs.size * 4 * H) < 2**28  # bytes of scores and gates


@given(st.lists(st.integers(1, 1001), min_size=1, max_size=600))
def test_groups_of_like_length_are_small_with_their_padding(lengths):
    groups = list(by_length(lengths := np.array(lengths)))
    assert sorted(np.concatenate(groups)) == list(range(len(lengths)))
    assert all(len(rows) * lengths[rows].max() <= 8192 for rows in groups)


def test_a_question_with_two_answers_stays_on_one_side():
    training, held_out = dataset("pairs", [["a", "b", "a", "b"], ["a", "b", "c", "cc"]], ABC).split()
    assert len(training) == 2 and not set(training.keys) & set(held_out.keys)


@pytest.mark.parametrize("length", [9, 700, 9001])
def test_running_text(length):
    text = "".join(np.random.default_rng(0).choice(list("abc"), length))
    data = dataset("text", [[text]], ABC)
    xs, ts = (np.hstack([batch.inputs[name] for batch in data.scoring_batches()]) for name in ("xs", "ts"))
    assert text_of(ts) == text + "\n" and text_of(xs[ts >= 0]) == "\n" + text
    training, held_out = data.split()
    assert len(held_out) and Counter(training.ids) + Counter(held_out.ids) == Counter(data.ids)
    first, second = (batch.inputs for batch in islice(training.training_batches(4, 0, 0), 2))
    assert np.array_equal(first["ts"][:, -1], second["xs"][:, 0])
    assert 1 < sum(batch.resets_state for batch in islice(training.training_batches(4, 0, 0), 100)) < 10


def test_pairs_of_many_lengths_are_padded_to_few():
    lines = ["a" * length for length in range(33, 129)]
    batches = list(islice(dataset("pairs", [lines, lines], ABC).training_batches(2, 0, 0), 200))
    for name in "xs", "ts":
        assert len({batch.inputs[name].shape for batch in batches}) <= 17
    assert all(batch.inputs["xs"].shape[1] <= 1.25 * batch.inputs["mask"].sum(1).max() for batch in batches)
