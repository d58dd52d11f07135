"""Repairs in the course styles: they mend the line where the slip was made, and keep what callers rely on."""

import numpy as np
import pytest

from minigrad.testing import diagnose
from minigrad.testing.learners.repair import search
from tests.testing.learners.specimens import changed, module, repaired
from tests.testing.learners.styles import HEADER

pytestmark = pytest.mark.usefixtures("short_searches")

BOOK = """
class RNN:
    def __init__(self, Wx, Wh, b):
        self.params = [Wx, Wh, b]

    def forward(self, x, h_prev):
        Wx, Wh, b = self.params
        self.x, self.h_prev, self.h = x, h_prev, np.tanh(x @ Wx + h_prev @ Wh + b)
        return self.h

    def backward(self, dh):
        dz = dh * (1 - self.h**2)
        self.grads = [self.x.T @ dz, self.h_prev.T @ dz, dz.sum(axis=0)]
        return dz @ self.params[0].T, dz @ self.params[1].T

class TimeRNN:
    def __init__(self, Wx, Wh, b):
        self.params = [Wx, Wh, b]
        self.grads = [np.zeros_like(Wx), np.zeros_like(Wh), np.zeros_like(b)]

    def forward(self, xs):
        self.steps, hs = [], [np.zeros((len(xs), len(self.params[1])))]
        for x in xs.swapaxes(0, 1):
            self.steps.append(RNN(*self.params))
            hs.append(self.steps[-1].forward(x, hs[-1]))
        return np.stack(hs[1:], axis=1)

    def backward(self, dhs):
        dxs, dh, totals = np.zeros((*dhs.shape[:2], len(self.params[0]))), 0, [0, 0, 0]
        for t in reversed(range(len(self.steps))):
            step = self.steps[t]
            dxs[:, t], dh = step.backward(dhs[:, t] + dh)
            for i, share in enumerate(step.grads):
                totals[i] += share
        for i, total in enumerate(totals):
            self.grads[i][...] = total
        return dxs
"""

COURSERA = """
def lstm_forward(x, a0, parameters):
    p, a, c, states, caches = parameters, a0, np.zeros_like(a0), [], []
    for t in range(x.shape[2]):
        both, c_prev = np.vstack([a, x[:, :, t]]), c
        f, i, o = (sigmoid(p["W" + k] @ both + p["b" + k]) for k in "fio")
        g = np.tanh(p["Wc"] @ both + p["bc"])
        c = f * c_prev + i * g
        a = o * np.tanh(c)
        states.append(a)
        caches.append((both, c_prev, c, f, i, g, o, parameters))
    return np.stack(states, axis=2), (caches, x)

def lstm_cell_backward(da_next, dc_next, cache):
    both, c_prev, c, f, i, g, o, p = cache
    dc = dc_next + da_next * o * (1 - np.tanh(c) ** 2)
    dz = dc * c_prev * f * (1 - f), dc * g * i * (1 - i), dc * i * (1 - g**2), da_next * np.tanh(c) * o * (1 - o)
    dboth = np.vstack([p["Wf"], p["Wi"], p["Wc"], p["Wo"]]).T @ np.vstack(dz)
    step = {"da_prev": dboth[: len(c)], "dxt": dboth[len(c) :], "dc_prev": dc * f}
    return step | {"dW": np.array(dz) @ both.T, "db": np.sum(dz, axis=2, keepdims=True)}

def lstm_backward(da, caches):
    caches, x = caches
    dx, dW, db = np.zeros(x.shape), 0, 0
    da_prevt, dc_prevt = np.zeros(da.shape[:2]), np.zeros(da.shape[:2])
    for t in reversed(range(da.shape[2])):
        gradients = lstm_cell_backward(da[:, :, t] + da_prevt, dc_prevt, caches[t])
        dx[:, :, t] = gradients["dxt"]
        dW += gradients["dW"]
        db += gradients["db"]
        da_prevt = gradients["da_prev"]
        dc_prevt = gradients["dc_prev"]
    return dict(zip("dx da0 dWf dWi dWc dWo dbf dbi dbc dbo".split(), [dx, gradients["da_prev"], *dW, *db]))
"""


@pytest.fixture
def repair(tmp_path):
    def repair(text):
        (tmp_path / "mine.py").write_text(HEADER + text, encoding="utf-8")
        (check,) = diagnose(tmp_path / "mine.py").checks
        assert not check.ok
        return repaired(HEADER + text, check).removeprefix(HEADER)

    return repair


@pytest.mark.parametrize(
    "slip",
    [
        ("zeros_like(Wh)", "zeros_like(Wx)"),
        ("zeros_like(b)", "zeros_like(Wh)"),
        ("enumerate(step.grads)", "enumerate(self.grads)"),
        ("self.grads[i][...] =", "self.grads[i] +="),
    ],
    ids=lambda slip: slip[1],
)
def test_a_model_that_collected_the_grads_sees_them_after_a_repair(repair, slip):
    text = repair(changed(BOOK, slip))
    assert text == BOOK
    normal = np.random.default_rng(0).normal
    layer = module(HEADER + text).TimeRNN(normal(size=(5, 3)), normal(size=(3, 3)), np.zeros(3))
    collected = list(layer.grads)
    layer.backward(layer.forward(normal(size=(2, 4, 5))))
    assert all(grad.any() for grad in collected)


def test_no_repair_is_better_than_one_that_detaches_the_grads(repair):
    text = changed(BOOK, ("[np.zeros_like(Wx), np.zeros_like(Wh), np.zeros_like(b)]", "list(np.zeros((3, 1)))"))
    assert repair(text) == text


@pytest.mark.parametrize("slip", [("t] + dh)", "t])"), ("self.params[0].T", "self.params[0]")], ids=["wrong", "fails"])
def test_code_that_was_written_to_replace_its_grads_has_both_slips_repaired(repair, slip):
    text = changed(BOOK, ("[i][...] =", "[i] ="))
    assert repair(changed(text, slip)) == BOOK


@pytest.mark.parametrize(
    "ending",
    ["self.grads = totals", "self.grads = *totals,", "self.grads[0], self.grads[1], self.grads[2] = totals"],
)
def test_a_layer_that_replaces_its_grads_is_wrong_for_a_model_that_collected_them(tmp_path, ending):
    text = HEADER + changed(
        BOOK, ("for i, total in enumerate(totals):\n            self.grads[i][...] = total", ending)
    )
    (tmp_path / "mine.py").write_text(text, encoding="utf-8")
    (check,) = diagnose(tmp_path / "mine.py").checks
    assert (check.ok, check.cause, check.wrong) == (False, "grads-replaced", [])
    layer = module(repaired(text, check)).TimeRNN(np.eye(3), np.eye(3), np.zeros(3))
    collected = list(layer.grads)
    layer.backward(layer.forward(np.ones((2, 4, 3))))
    assert all(grad.any() for grad in collected)


def test_both_carries_and_the_sums_are_mended_together(repair, monkeypatch):
    monkeypatch.setattr(search, "PATIENCE", 0)  # no single edit will do
    carries = '        da_prevt = gradients["da_prev"]\n        dc_prevt = gradients["dc_prev"]\n'
    assert (
        repair(changed(COURSERA, (" + da_prevt", ""), (carries, ""), ("dW +=", "dW ="), ("db +=", "db ="))) == COURSERA
    )


def test_a_demos_globals_are_replaced_by_the_weights_in_the_cache(repair):
    demo = "Wf, Wi, Wc, Wo = np.ones((4, 5, 8))\n"
    assert repair(changed(COURSERA, ('p["Wf"], p["Wi"], p["Wc"], p["Wo"]', "Wf, Wi, Wc, Wo")) + demo) == COURSERA + demo
