"""A tensor's named methods do what an array's do, and take the options that their signatures show."""

import inspect

import numpy as np
import pytest

import minigrad as mg
from minigrad.engine.methods import ArrayMethods
from minigrad.engine.tensor import value_of

REQUIRED = {"dot": [[1.0, 2.0]], "astype": ["f4"], "swapaxes": [0, 1], "repeat": [2], "take": [[1]], "reshape": [4]}
NAMES = [name for name, _ in inspect.getmembers(ArrayMethods, inspect.isfunction) if name[0] != "_"]


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("detach", "fill", "put", "sort")])
def test_a_method_with_the_defaults_that_it_shows_equals_numpys(name):
    x, args = np.array([[3.0, 0.0], [1.25, 2.0]]), REQUIRED.get(name, [])
    method = getattr(mg.tensor(x, requires_grad=True), name)
    shown = {p.name: p.default for p in inspect.signature(method).parameters.values() if p.default is not p.empty}
    expected = x if name == "clip" else getattr(x, name)(*args)  # older NumPy wants a bound
    for found in (method(*args), method(*args, **shown)):
        np.testing.assert_allclose(value_of(found), expected, 1e-15, strict=True)
