"""Expressions with known gradients, most of them after a public bug report against another library."""

import json
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
from minigrad.engine.arraylike import NUMPY

CASES = json.loads(Path(__file__).with_name("gradients.json").read_text(encoding="utf-8"))


def check(case):
    inputs = {name: np.array(value, float) for name, value in case["inputs"].items()}
    with np.errstate(all="ignore"):  # discarded branches may divide by 0
        value, grads = mg.value_and_grad(lambda inputs: eval(case["expr"], {"np": np, **inputs}))(inputs)
    np.testing.assert_allclose(value, case["value"], 1e-12, 1e-12)
    for name, expected in case["grads"].items():
        np.testing.assert_allclose(grads[name], np.array(expected, float), 1e-9, 1e-12, strict=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    check(case)


def test_the_cases_catch_a_planted_rule(monkeypatch):
    first_wins = mg.primitive(np.maximum, lambda g, out, x, y: g * (x >= y), lambda g, out, x, y: g * (x < y))
    monkeypatch.setitem(NUMPY, np.maximum, first_wins)
    with pytest.raises(AssertionError, match="Not equal"):
        check(next(case for case in CASES if case["name"] == "maximum_tie_with_zero"))
