"""The numbers in the page, and the file that holds it."""

import json
import re

import numpy as np
import pytest

import minigrad as mg
from minigrad.explain import Labels
from minigrad.explain.decay import BIASES, SCALES, decay
from minigrad.explain.measures import norm
from minigrad.explain.small_rnn import WEIGHTS, small_rnn
from minigrad.handwritten import TimeRNN
from tests.explain.cases import CASES, T, built_in, traced
from tests.explain.test_tracing import by_hand


def data_of(document, run=0):
    return json.loads(re.search(r'<script id="data">const data = (.*?);</script>', document)[1])["runs"][run]


def degrees(a, b):
    return np.degrees(np.arccos(min(1, np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b))))


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=1e-5)  # the page keeps six digits


@pytest.fixture(scope="module")
def lstm():
    return data_of(traced(CASES["lstm_cell"]).html())


@pytest.mark.parametrize("steps", [T, 45])
def test_truncation_equals_the_handwritten_layer(steps):
    case = built_in(mg.lstm_cell, steps)
    data, full = data_of(traced(case).html()), by_hand(case, "blocks", steps)
    for cut in "blocks", "window":
        for n in 0, 3, steps - 2:
            for weight, g, whole in zip(data["weights"], by_hand(case, cut, n + 1), full, strict=True):
                close(weight["truncated"][cut]["angle"][n], degrees(g, whole))
                close(weight["truncated"][cut]["error"][n], np.linalg.norm(g - whole) / np.linalg.norm(whole))
                close(weight["total"], whole[tuple(map(int, weight["element"]))])


def test_the_triangle_shows_the_contributions(lstm):
    triangle, weight = traced(CASES["lstm_cell"]).contributions(1), lstm["weights"][1]
    close(weight["norms"], np.linalg.norm(triangle, axis=(2, 3)))
    close(weight["values"], triangle[:, :, *map(int, weight["element"])])
    close(weight["uses"], np.linalg.norm(triangle.sum(axis=0), axis=(1, 2)))


def test_the_paths_and_influences_equal_the_handwritten_layer():
    _, h, xs, params, _ = CASES["rnn_cell"]
    data, layer = data_of(traced(CASES["rnn_cell"]).html()), TimeRNN(*params)
    layer.set_state(h)
    dhs = np.cos(layer.forward(xs) + np.arange(T)[:, None])
    close(data["paths"]["dy"], np.diag(np.linalg.norm(dhs, axis=(0, 2))))
    for t in range(T):
        dxs = layer.backward(dhs * (np.arange(T) == t)[:, None])
        close(data["influence"][t], np.linalg.norm(dxs, axis=(0, 2)))
        close(data["paths"]["leaving"][t][0], np.linalg.norm(layer.dh))


def test_a_norm_survives_squares_that_vanish_or_overflow():
    for scale in 1e-200, 1e200:
        assert norm(np.array([3 * scale]), np.array([4 * scale])) == pytest.approx(5 * scale, rel=1e-12, abs=0)


def test_a_custom_cells_sigmoids_are_its_gates_and_their_means_cover_the_batch():
    _, state, (xs, scales), (layer, gain), _ = CASES["nested"]
    h = np.tanh(xs[:, 0] @ layer["W"][0] + state["h"] @ layer["W"][1]) * gain
    (gate,) = data_of(traced(CASES["nested"], labels=Labels(gates=["mix"])).html())["gates"]
    assert gate["name"] == "mix"
    close(gate["means"][0], mg.sigmoid(h * scales[:, 0]).mean())


@pytest.mark.parametrize(("given", "names"), [((), ["fast", "slow"]), (["quick", "lazy"], ["quick", "lazy"])])
def test_the_names_of_a_dict_state_follow_its_keys(given, names):
    cell, state, xs, params, _ = CASES["dict_state"]
    after, _ = cell(state, xs[:, 0], *params)
    pictures = data_of(traced(CASES["dict_state"], labels=Labels(states=given)).html())["states"]
    assert [picture["name"] for picture in pictures] == names
    close([picture["values"][0] for picture in pictures], [after["fast"].ravel(), after["slow"].ravel()])


@pytest.mark.parametrize(
    ("name", "blocks"), [("lstm_cell", {"forget": 0, "input": 2, "output": 3}), ("gru_cell", {"reset": 0, "update": 1})]
)
def test_gates_have_their_right_names_and_values(name, blocks):
    _, state, xs, (Wx, Wh, b), _ = CASES[name]
    h = state[0] if name == "lstm_cell" else state
    expected = mg.sigmoid(xs[:, 0] @ Wx + h @ Wh + b).reshape(len(h), -1, len(Wh))
    gates = {gate["name"]: gate["values"][0] for gate in data_of(traced(CASES[name]).html())["gates"]}
    assert len(gates) == len(blocks)
    for gate, block in blocks.items():
        close(gates[f"{gate} gate"], expected[:, block].ravel())


def test_weights_are_named_after_the_cells_arguments():
    weights = data_of(traced(CASES["nested"]).html())["weights"]
    assert [weight["name"] for weight in weights] == ["layer.W[0]", "layer.W[1]", "gain"]


def test_clipping_by_value_turns_the_gradient_and_by_norm_does_not(lstm):
    g = np.concatenate([g.ravel() for g in by_hand(CASES["lstm_cell"], "blocks", T)])
    clipping = lstm["clipping"]
    assert clipping["value"][0]["angle"] > 10 and clipping["shares"][-1] > 1
    for share, by_value, by_norm in zip(clipping["shares"], clipping["value"], clipping["norm"], strict=True):
        limit = share * np.abs(g).max()
        assert by_value["angle"] == pytest.approx(degrees(g, np.clip(g, -limit, limit)), abs=1e-3)
        close([by_value["limit"], by_norm["limit"]], [limit, share * np.linalg.norm(g)])
        close([by_norm["angle"], by_norm["length"]], [0, min(1, share)])


@pytest.mark.parametrize("name", ["rnn_cell", "gru_cell", "lstm_cell", "gru_cell with two biases"])
def test_what_the_equations_send_to_the_past_is_what_the_engine_brings_from_the_future(name):
    cell, state, xs, params, step_loss = CASES[name.split()[0]]
    (sheet,) = data_of(traced((cell, state, xs, params + [params[2] ** 2] * (" " in name), step_loss)).html())[
        "worksheets"
    ]
    lines = {line["key"]: line["values"] for line in sheet["backward"]}
    for rail in sheet["rails"]:
        close(lines["past" + rail["suffix"]][1:], lines["ds" + rail["suffix"]][:-1])
        assert rail["restarts"] == []


def test_the_small_rnn_ends_with_the_engines_gradient():
    E, Wx, Wh, W = WEIGHTS.values()

    def loss(h, Wh):
        hs = mg.unroll(mg.rnn_cell, h, E[None, :-1], Wx, Wh, 0.0)[1]
        return mg.cross_entropy(hs @ W, np.array([[1, 2, 3]]), reduction="sum")

    results = [{terms[0].name: terms[0].values for _, terms in moment} for moment in small_rnn()["moments"]]
    value, (dh, dWh) = mg.value_and_grad(loss, (0, 1))(np.zeros((1, 3)), Wh)
    close(sum(result["loss"] for result in results[:3]), value)
    close(results[-1]["dWh"], dWh)
    close(results[-1]["ds"], dh)


def test_untrained_cells_vanish_or_explode_unless_a_gate_is_open():
    def after_50_steps(cell, scale, bias):
        return decay()["curves"][cell][SCALES.index(scale), BIASES.index(bias), 50]

    for cell in "RNN", "GRU", "LSTM":
        assert after_50_steps(cell, 1, 0) < 1e-3
        assert after_50_steps(cell, SCALES[-1], 0) > 1e6
    assert 0.1 < after_50_steps("LSTM", 1, 3) < 100 and 0.1 < after_50_steps("GRU", 1, 5) < 100
    assert after_50_steps("RNN", 1, 5) == pytest.approx(after_50_steps("RNN", 1, 0))
