"""Tensors beside other libraries' types, by NumPy's protocols for ufuncs (NEP 13) and for functions (NEP 18)."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special

import minigrad as mg

W = mg.tensor([1.0, 2.0, 3.0], requires_grad=True)


class OptsOut:
    __array_ufunc__ = None

    def __rmul__(self, other):
        return "theirs"


class Overrides:
    """Like an array with units, it could be made a plain array, but that would lose something."""

    def __array__(self, dtype=None, copy=None):
        return np.ones(3)

    def __array_ufunc__(self, *args, **options):
        return "theirs"

    def __array_function__(self, *args):
        return "theirs"


def test_another_type_gets_its_turn():
    results = W * OptsOut(), W * Overrides(), Overrides() * W, np.add(W, Overrides()), np.stack([W, Overrides()])
    assert results == ("theirs",) * 5


@pytest.mark.parametrize("difference", [lambda y, w: y - w, lambda y, w: w - y, np.subtract])
def test_a_series_is_an_array(difference):
    y = pd.Series([1.0, 2.0, 3.0])
    assert mg.grad(lambda w: np.sum(difference(y, w) ** 2))(np.zeros(3)).tolist() == [-2, -4, -6]


def test_comparisons_with_what_is_no_array():
    assert W.sum() == pytest.approx(6) and W.sum() != pytest.approx(7)
    assert (W.sum() != pytest.approx(6)) is False
    assert (W == "a", W != None, 1.0 in W.reshape(1, 3), np.size(a=W)) == (False, True, True, 3)  # noqa: E711
    with pytest.raises(TypeError, match="unsupported operand"):
        W + "a"


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (special.zetac, "support scipy.special.zetac"),
        (special.logsumexp, "from minigrad.scipy import special"),
        (np.spacing, "numpy.spacing"),
    ],
)
def test_a_refusal_names_the_library_or_the_cure(function, text):
    with pytest.raises(TypeError, match=text) as caught:
        function(W)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
