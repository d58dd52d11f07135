"""Habits of real files that make it hard to find how to call the code, or which array is which gradient."""

import pytest

from minigrad import InputError
from minigrad.testing import diagnose
from tests.testing.learners.specimens import changed
from tests.testing.learners.styles import HEADER, PARAMETER_OBJECTS, SCRIPT, TRUNCATED, UPDATES

pytestmark = pytest.mark.usefixtures("no_repairs")

SHARES = """
class RNN:
    def __init__(self, n_in, n_hidden):
        self.U, self.R = np.random.randn(n_in, n_hidden), np.eye(n_hidden)

    def forward(self, x):
        self.x, self.hs = x, [np.zeros((x.shape[1], len(self.R)))]
        for row in x:
            self.hs.append(np.tanh(row @ self.U + self.hs[-1] @ self.R))
        return self.hs[-1]

    def backward(self, dh):
        dU, dR = (np.zeros((len(self.x), *w.shape)) for w in (self.U, self.R))
        for t in reversed(range(len(self.x))):
            dz = dh * (1 - self.hs[t + 1] ** 2)
            dU[t], dR[t], dh = self.x[t].T @ dz, self.hs[t].T @ dz, dz @ self.R.T
        return dU, dR
"""

LARGE = """
hidden_size = 100_000

def rnn_fwd(x, U, W):
    hs = [np.zeros((len(x), hidden_size))]
    for t in range(x.shape[1]):
        hs.append(np.tanh(x[:, t] @ U + hs[-1] @ W))
    return hs[-1], (x, hs, W)

def rnn_bwd(dh, cache):
    (x, hs, W), dU, dW = cache, 0, 0
    for t in reversed(range(x.shape[1])):
        dz = dh * (1 - hs[t + 1] ** 2)
        dU, dW, dh = dU + x[:, t].T @ dz, dW + hs[t].T @ dz, dz @ W.T
    return dU, dW
"""

LATE = """
class Layer:
    def __init__(self, n_units, input_shape=None):
        self.n_units, self.input_shape, self.U, self.R = n_units, input_shape, None, None

    def load(self, path):
        self.U, self.R = np.load(path)

    def prepare(self, optimizer):
        steps, width = self.input_shape
        self.U, self.R, self.optimizer = np.ones((width, self.n_units)), np.eye(self.n_units), optimizer
""" + SHARES[SHARES.index("\n    def forward") :].replace("return dU", "self.optimizer.step(dU)\n        return dU")

# Backward sees only the last step's values, which is right for a sequence of one step and for no other.
FORGETFUL = """
class RNN:
    def __init__(self, n_in, n_hidden):
        self.U, self.W = np.random.randn(n_hidden, n_in), np.random.randn(n_hidden, n_hidden)

    def forward(self, xs, h):
        hs = []
        for x in xs:
            self.x, self.before = x.reshape(-1, 1), h
            self.after = h = np.tanh(self.U @ self.x + self.W @ h)
            hs.append(h)
        return hs, h

    def backward(self, dhs):
        totals, dh = {"dW": 0, "dU": 0}, 0
        for t in reversed(range(len(dhs))):
            dz = (dhs[t] + dh) * (1 - self.after**2)
            totals = {"dW": totals["dW"] + dz @ self.before.T, "dU": totals["dU"] + dz @ self.x.T}
            dh = self.W.T @ dz
        return totals
"""


@pytest.fixture
def check(tmp_path):
    def check(text):
        (tmp_path / "mine.py").write_text(HEADER + text, encoding="utf-8")
        (result,) = diagnose(tmp_path / "mine.py").checks
        return result

    return check


HABITS = {
    "a list that a method must start": changed(
        SHARES,
        ("    def forward", "    def begin(self):\n        self.seen = []\n\n    def forward"),
        ("        for row in x:", "        self.seen.append(1)\n        for row in x:"),
    ),
    "a setting that may stay None": changed(
        SHARES,
        ("\n    def forward", "        self.mask = None\n\n    def forward"),
        ("    def forward", "    def hide(self, mask):\n        self.mask = mask\n\n    def forward"),
        ("return self.hs[-1]", "return self.hs[-1] * (1 if self.mask is None else self.mask)"),
    ),
    "weights that a later method makes": LATE,
    "inputs and targets that are named like weights": changed(
        TRUNCATED,
        ("bptt(self, x, y):", "bptt(self, words, wanted):\n        x, y = words, wanted"),
        ("propagation(self, x):", "propagation(self, words):\n        x = words"),
    ),
    "a large global size": LARGE,
    "a size that is None by default": changed(UPDATES, ("n_in, n_out,", "n_out, width=None,"), ("n_in", "width")),
    "a list of sizes": changed(
        UPDATES,
        (
            "n_in, n_out, n_hidden=64, learning_rate=0.01):",
            "plan, learning_rate=0.01):\n        n_in, n_hidden, n_out = plan",
        ),
    ),
    "steps is no epsilon": changed(
        UPDATES,
        (
            "n_out, n_hidden=64, learning_rate=0.01):",
            "n_out, time_steps, n_hidden=64, learning_rate=0.01):\n        range(time_steps)",
        ),
    ),
    "a state whose size and shape tell only together": changed(
        SCRIPT,
        ("hprev", "hp"),
        (
            "Wxh[:, [inputs[t]]] + np.dot(Whh, hs[t - 1])",
            "np.hstack([Wxh[:, [inputs[t]]], Whh]) @ np.vstack([1, hs[t - 1]])",
        ),
        ("np.zeros_like(hp)", "np.zeros((hidden_size, 1))"),
    ),
    "a result whose name ends in result": changed(
        UPDATES, ("self.prediction", "self.last_result"), ("return self.last_result", "return None")
    ),
}


@pytest.mark.parametrize("habit", HABITS)
def test_right_code_with_an_awkward_habit_is_checked_whole(check, habit):
    result = check(HABITS[habit])
    assert result.ok and "ot checked" not in str(result) and "_`" not in str(result)


def test_a_gradient_that_is_kept_step_by_step_is_summed(check):
    assert str(check(SHARES)).count("right, once summed over the steps") == 2
    assert check(changed(SHARES, ("self.hs[t].T", "self.hs[t + 1].T"))).wrong == ["dR"]


def test_code_with_no_right_gradient_is_judged_on_the_output_that_fits_one_step(check):
    result = check(FORGETFUL)
    assert sorted(result.wrong) == ["dU", "dW"]
    assert "slopes of hs in" in str(result) and "right for a sequence of one step" in str(result)


def test_sums_that_stop_after_one_step_are_wrong_although_the_loss_is_guessed(check):
    predict = "    def predict(self, x):\n        return self.forward_propagation(x)[0].argmax(1)\n\n    def bptt"
    text = changed(
        TRUNCATED,
        ("    def bptt", predict),
        ("miss.T @ s[:-1]", "np.zeros_like(self.V)"),
        ("delta = self.V.T", "dLdV += np.outer(miss[t], s[t]); delta = self.V.T"),
    )
    assert check(text).ok
    assert check(changed(text, ("return [dLdU", "    return [dLdU"))).wrong == ["dLdU", "dLdV", "dLdW"]


BACKWARD_BODY = UPDATES[UPDATES.index("miss =") :]
STEP_BODY = PARAMETER_OBJECTS[PARAMETER_OBJECTS.index("dv = y") : PARAMETER_OBJECTS.index("\ndef forward_backward")]
STUBS = {
    "pass": changed(UPDATES, (BACKWARD_BODY, "pass")),
    "blanks": changed(UPDATES, (BACKWARD_BODY, "dWx, dWh = None, None\n        return dWx, dWh")),
    "zeros": changed(UPDATES, (BACKWARD_BODY, "dWx, dWh = 0 * self.Wx, 0 * self.Wh\n        return dWx, dWh")),
    "a step": changed(PARAMETER_OBJECTS, (STEP_BODY, "pass")),
    "both passes": "def gru_forward(x, h0, W): ...\ndef gru_backward(dh, cache): print('to do')",
    "a loss": "def lossFun(inputs, targets, hprev):\n    pass",
}


@pytest.mark.usefixtures("short_searches")
@pytest.mark.parametrize("stub", STUBS)
def test_a_stub_is_called_one_and_no_lines_are_asked_for(check, stub):
    with pytest.raises(InputError, match="no finished backward pass") as refusal:
        check(STUBS[stub])
    assert "minigrad_check" not in str(refusal.value)


def test_a_loss_that_is_not_the_one_that_backward_follows_is_pointed_out(check):
    result = check(changed(SCRIPT, ("np.log(ps[t][targets[t], 0])", "ps[t][targets[t], 0]")))
    assert not result.ok and "starts from the slope of this loss" in str(result)


@pytest.mark.usefixtures("short_searches")
def test_a_crash_within_numpys_compiled_code_is_shown_at_the_learners_line(check):
    with pytest.raises(InputError, match=r"mine\.py, line \d+: TypeError"):
        check(changed(SHARES, ("randn(n_in,", "randn(None,")))
