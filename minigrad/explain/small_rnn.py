"""An RNN of words that is small enough for the page to show every one of its matrices."""

from typing import NamedTuple

import numpy as np

import minigrad as mg

WORDS = "the", "cat", "sat", "down"  # the vocabulary, and also the sentence: step t reads word t
WEIGHTS = {
    "E": np.array([[1.0, 0.0], [0.5, 1.0], [-1.0, 0.5], [0.0, -1.0]]),  # (V, D)
    "Wx": np.array([[0.5, -1.0, 0.2], [1.0, 0.4, -0.6]]),  # (D, H)
    "Wh": np.array([[0.6, 0.0, -0.5], [0.3, 0.8, 0.0], [0.0, -0.4, 0.7]]),  # (H, H)
    "W": np.array([[0.0, 0.5, 1.0, -0.5], [1.0, -1.0, 0.5, 1.0], [0.5, 1.0, -1.0, -1.0]]),  # (H, V)
}


class Matrix(NamedTuple):
    """`lit` is the row and the column to point at, each or None."""

    name: str
    values: np.ndarray
    lit: tuple[int | None, int | None] = None, None


Equation = tuple[str, list[Matrix | str]]  # its meaning, and its matrices with the signs between them
Moment = list[Equation]


def small_rnn() -> dict[str, object]:
    """The equations of each step, with their numbers, in the order of the forward and then the backward pass."""
    E, Wx, Wh, W = WEIGHTS.values()
    hs, ps, moments = [np.zeros((1, len(Wh)))], [], []
    for t in range(len(WORDS) - 1):
        hs.append(np.tanh(E[[t]] @ Wx + hs[t] @ Wh))
        ps.append(mg.softmax(hs[-1] @ W))
        moments.append(_forward(t, hs[t], hs[-1], ps[t]))
    ds, dWh = np.zeros_like(hs[0]), np.zeros_like(Wh)
    for t in reversed(range(len(ps))):
        moment, ds, dWh = _backward(t, hs[t], hs[t + 1], ps[t], ds, dWh)
        moments.append(moment)
    return {"words": WORDS, "moments": moments}


def _forward(t: int, h_prev: np.ndarray, h: np.ndarray, p: np.ndarray) -> Moment:
    E, Wx, Wh, W = (Matrix(*named) for named in WEIGHTS.items())
    x, state, scores = Matrix("x", E.values[[t]]), Matrix("h", h), Matrix("scores", h @ W.values)
    chances, loss = Matrix("p", p, (None, t + 1)), Matrix("loss", -np.log(p[:, [t + 1]]))
    return [
        (
            f"A word becomes x. The table E has a row for each word, and “{WORDS[t]}” has row {t}.",
            [x, f"= row {t} of", E._replace(lit=(t, None))],
        ),
        (
            "x and the old state make the new state.",
            [state, "= tanh(", x, "@", Wx, "+", Matrix("h_prev", h_prev), "@", Wh, ")"],
        ),
        ("h gives each of the four words a score.", [scores, "=", state, "@", W]),
        (
            "Softmax turns scores into probabilities: it takes exp of each, and divides by the sum of those.",
            [chances, "= softmax(", scores, ")"],
        ),
        (
            f"The next word is really “{WORDS[t + 1]}”. The loss would be 0 if its probability were 1.",
            [loss, "= −log", Matrix(f"p[{t + 1}]", p[:, [t + 1]])],
        ),
    ]


def _backward(
    t: int, h_prev: np.ndarray, h: np.ndarray, p: np.ndarray, ds: np.ndarray, dWh: np.ndarray
) -> tuple[Moment, np.ndarray, np.ndarray]:
    """The equations of step t, and the ds and dWh that it leaves."""
    target = Matrix("target", np.eye(len(WORDS))[[t + 1]], (None, t + 1))
    W_T, Wh_T = Matrix("Wᵀ", WEIGHTS["W"].T), Matrix("Whᵀ", WEIGHTS["Wh"].T)
    dscores = Matrix("dscores", p - target.values)
    dy, slope = Matrix("dy", dscores.values @ W_T.values), Matrix("1 − h²", 1 - h**2)
    da = Matrix("da", (dy.values + ds) * slope.values)
    total, past = Matrix("dWh", dWh + h_prev.T @ da.values), Matrix("ds", da.values @ Wh_T.values)
    moment: Moment = [
        (
            f"The slope of the loss is p less the target, which is 1 for “{WORDS[t + 1]}” and 0 for the other words.",
            [dscores, "=", Matrix("p", p), "−", target],
        ),
        (
            "Going back through “@ W” is “@ Wᵀ”. This is dy, what h gets from its own loss.",
            [dy, "=", dscores, "@", W_T],
        ),
        (
            "Paths meet at h, and then each unit goes back through its tanh.",
            [da, "= (", dy, "+", Matrix("ds", ds), ") ×", slope],
        ),
        (
            "One more use of Wh: entry [i, j] gets h_prev[i] × da[j]. Wx, W and E add up their uses likewise.",
            [total, "=", Matrix("dWh so far", dWh), "+", Matrix("h_prevᵀ", h_prev.T), "@", da],
        ),
        ("What goes to the past, as the ds of the step before.", [past, "=", da, "@", Wh_T]),
    ]
    return moment, past.values, total.values
