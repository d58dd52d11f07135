import copy
import json
import re

import numpy as np
import pytest

from minigrad import InputError
from minigrad import handwritten as hw
from minigrad_models import dino

CHARS = "\nabcdefghijklmnopqrstuvwxyz"
IX_TO_CHAR, CHAR_TO_IX = dict(enumerate(CHARS)), {char: i for i, char in enumerate(CHARS)}


def random_parameters():
    rng = np.random.default_rng(0)
    shapes = {"Wax": (6, 27), "Waa": (6, 6), "Wya": (27, 6), "b": (6, 1), "by": (27, 1)}
    return {name: rng.normal(size=shape) for name, shape in shapes.items()}


def test_the_exercises_losses_and_names(shared, capsys):
    reference = json.loads((shared / "reference" / "dino.json").read_text(encoding="utf-8"))
    names = (shared / "data" / "dinos.txt").read_text(encoding="utf-8").lower().split("\n")
    _, last_name = dino.model(names, IX_TO_CHAR, CHAR_TO_IX, 22_001)
    blocks = re.findall(r"Iteration: (\d+), Loss: (\S+)\n((?:\w+\n)+)", capsys.readouterr().out)
    printed = {step: {"loss": float(loss), "names": text.split()} for step, loss, text in blocks}
    for step, expected in reference["table"].items():
        assert printed[step] == {"loss": pytest.approx(expected["loss"], abs=2e-6), "names": expected["names"]}
    low, high = reference["loss_at_22000_between"]
    assert low < printed["22000"]["loss"] < high
    assert last_name == printed["22000"]["names"][-1] + "\n"


def test_optimize_equals_the_handwritten_layers():
    p, a_prev = random_parameters(), np.random.default_rng(1).normal(size=(6, 1))
    X, Y, before = [None, *[3] * 12], [3] * 12 + [0], copy.deepcopy(p)
    rnn = hw.TimeRNN(before["Wax"].T, before["Waa"].T, before["b"][:, 0], stateful=True)
    affine, softmax = hw.TimeAffine(before["Wya"].T, before["by"][:, 0]), hw.TimeSoftmaxWithLoss()
    rnn.set_state(a_prev.T)
    xs = np.vstack([np.zeros(27), np.eye(27)[X[1:]]])[None]
    expected_loss = softmax.forward(affine.forward(rnn.forward(xs)), np.array([Y])) * len(Y)
    rnn.backward(affine.backward(softmax.backward(len(Y))))

    loss, gradients, a_last = dino.optimize(X, Y, a_prev, p, learning_rate=0.1)
    assert loss == pytest.approx(expected_loss, rel=1e-12)
    np.testing.assert_allclose(a_last, rnn.h.T, strict=True)
    assert np.abs(gradients["dby"]).max() == 5
    for name, g in zip(["Wax", "Waa", "b", "Wya", "by"], rnn.grads + affine.grads):
        clipped = np.clip(np.atleast_2d(g).T, -5, 5)
        np.testing.assert_allclose(gradients[f"d{name}"], clipped, atol=1e-10, strict=True)
        np.testing.assert_allclose(p[name], before[name] - 0.1 * clipped, atol=1e-10)


def test_a_step_that_fails_changes_no_parameter():
    p = random_parameters()
    p["by"].flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        dino.optimize([None, *[3] * 12], [3] * 12 + [0], np.zeros((6, 1)), p)
    assert all(np.array_equal(p[name], before) for name, before in random_parameters().items())


def test_clip_returns_a_copy():
    gradients = {f"d{name}": 10 * p for name, p in random_parameters().items()}
    clipped = dino.clip(gradients, 2)
    assert clipped.keys() == gradients.keys()
    for name, g in gradients.items():
        assert np.abs(g).max() > 2 and np.array_equal(clipped[name], np.clip(g, -2, 2))


def test_a_name_ends_after_50_characters_and_the_global_generator_is_untouched():
    p = random_parameters()
    p["by"][0] = -1000
    np.random.seed(3)
    indices = dino.sample(p, CHAR_TO_IX, 0)
    assert len(indices) == 51 and indices.index(0) == 50
    assert np.random.random() == np.random.RandomState(3).random()


@pytest.mark.parametrize(
    ("names", "size", "message"), [([""], 27, "no names"), (["Rex"], 27, "lacks"), (["rex"], 30, "vocab_size=27")]
)
def test_bad_data_is_named(names, size, message):
    with pytest.raises(InputError, match=message):
        dino.model(names, IX_TO_CHAR, CHAR_TO_IX, 1, vocab_size=size)
