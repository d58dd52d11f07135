"""`scan` stops tracing a cell that can read nothing mutable. No change that the cell could see may be missed."""

import math
import sys
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import minigrad as mg
from minigrad.nn import compiling
from tests.compiler.agreement import assert_same, assert_scan_equals_unroll, normal

GAIN = 0.5
H0, XS, W, B = normal(3, 4), normal(3, 5, 4), normal(4, 4), normal(4)


@pytest.fixture(autouse=True)
def fresh_forms():
    compiling._forms.clear()
    compiling.space_for.cache_clear()


def is_traced(cell, *params, mask=None):
    """Whether the cell is still traced after many calls, all of which must agree with `unroll`."""
    for _ in range(9):
        assert_scan_equals_unroll(cell, H0, XS, *params, mask=mask)
    with pytest.MonkeyPatch.context() as patch:
        traces, trace = [], compiling.trace
        patch.setattr(compiling, "trace", lambda *args: traces.append(1) or trace(*args))
        assert_scan_equals_unroll(cell, H0, XS, *params, mask=mask)
    return bool(traces)


def scaled(h, x, W, gain):
    h = np.tanh(x + h @ W) * gain
    return h, h


def helper():
    return GAIN


def by_global(patch):
    return lambda h, x, W: scaled(h, x, W, GAIN), lambda: patch.setitem(globals(), "GAIN", 0.7)


def by_helper(patch):
    return lambda h, x, W: scaled(h, x, W, helper()), lambda: patch.setitem(globals(), "GAIN", 0.7)


def by_code(patch):
    return by_helper(patch)[0], lambda: patch.setattr(helper, "__code__", (lambda: 0.7).__code__)


def by_comprehension(patch):
    return lambda h, x, W: scaled(h, x, W, max([GAIN for _ in range(2)])), by_global(patch)[1]


def by_shadowing(patch):
    return lambda h, x, W: scaled(h, x, W, abs(0.5)), lambda: patch.setitem(globals(), "abs", lambda x: 0.7)


def by_closure(patch):
    gain = 0.5

    def change():
        nonlocal gain
        gain = 0.7

    return lambda h, x, W: scaled(h, x, W, gain), change


def by_default(patch):
    def cell(h, x, W, gain=0.5):
        return scaled(h, x, W, gain)

    return cell, lambda: setattr(cell, "__defaults__", (0.7,))


def by_keyword_default(patch):
    def cell(h, x, W, *, gain=0.5):
        return scaled(h, x, W, gain)

    return cell, lambda: cell.__kwdefaults__.update(gain=0.7)


def by_partial(patch):
    cell = partial(scaled, gain=0.5)
    return cell, lambda: cell.keywords.update(gain=0.7)


def by_function_attribute(patch):
    def cell(h, x, W):
        return scaled(h, x, W, cell.gain)

    cell.gain = 0.5
    return cell, lambda: setattr(cell, "gain", 0.7)


def by_nested_namespace(patch):
    config = ModuleType("config")
    config.layers = (SimpleNamespace(gain=0.5),)
    return lambda h, x, W: scaled(h, x, W, config.layers[0].gain), lambda: setattr(config.layers[0], "gain", 0.7)


def by_patching_a_library(patch):
    return lambda h, x, W: scaled(h, x, W, math.sqrt(0.25)), lambda: patch.setattr(math, "sqrt", lambda x: 0.7)


def by_list(patch):
    gains = [0.5]
    return lambda h, x, W: scaled(h, x, W, gains[0]), lambda: gains.insert(0, 0.7)


def by_array(patch):
    gains = np.array([0.5])
    return lambda h, x, W: scaled(h, x, W, float(gains[0])), lambda: gains.fill(0.7)


def by_class(patch):
    class Config:
        gain = 0.5

    config = Config()
    return lambda h, x, W: scaled(h, x, W, config.gain), lambda: setattr(Config, "gain", 0.7)


def by_lazy_module(patch):
    config, values = ModuleType("config"), {"gain": 0.5}
    config.__getattr__ = values.get
    return lambda h, x, W: scaled(h, x, W, config.gain), lambda: values.update(gain=0.7)


def by_import(patch):
    def cell(h, x, W):
        from a_config import gain

        return scaled(h, x, W, gain)

    patch.setitem(sys.modules, "a_config", config := SimpleNamespace(gain=0.5))
    return cell, lambda: setattr(config, "gain", 0.7)


def by_reflection(patch):
    return lambda h, x, W: scaled(h, x, W, helper.__globals__["GAIN"]), by_global(patch)[1]


WATCHED = [by_global, by_helper, by_code, by_comprehension, by_shadowing, by_closure, by_default, by_keyword_default]
WATCHED += [by_partial, by_function_attribute, by_nested_namespace, by_patching_a_library]
TRACED = [by_list, by_array, by_class, by_lazy_module, by_import, by_reflection]


@pytest.mark.parametrize("mask", [None, np.arange(15).reshape(3, 5) % 4])
@pytest.mark.parametrize("case", WATCHED + TRACED)
def test_a_change_is_seen_at_the_next_call(case, mask, monkeypatch):
    cell, change = case(monkeypatch)
    assert is_traced(cell, W, mask=mask) == (case in TRACED)
    change()
    assert_same(mg.scan(cell, H0, XS, W, mask=mask), mg.unroll(scaled, H0, XS, W, 0.7, mask=mask))


def branching(h, x, W, b):
    return scaled(h, x, W, 0.5 if b[0] > 0 else 0.7)


def converting(h, x, W, b):
    return scaled(h, x, W, b[0].item())


def catching(h, x, W, b):
    try:
        return branching(h, x, W, b)
    except:  # noqa: E722
        return scaled(h, x, W, 0.5)


def comparing(h, x, W, b):
    return scaled(h, x, W, b > 0)


@pytest.mark.parametrize("cell", [branching, converting, catching, comparing])
def test_a_cell_that_looks_at_its_params_values_is_always_traced(cell):
    assert is_traced(cell, W, abs(B))
    assert_scan_equals_unroll(cell, H0, XS, W, -abs(B))


def test_a_cell_that_asks_whether_two_params_are_one():
    def cell(h, x, W, V):
        return scaled(h, x, W, 0.5 if W is V else 0.7)

    assert is_traced(cell, W, W + 1)
    assert_same(mg.scan(cell, H0, XS, W, W), mg.unroll(cell, H0, XS, W, W))


@pytest.mark.parametrize("promise", [mg.pure, lambda cell: cell])
def test_what_a_cell_makes_of_its_params_is_made_again_at_each_call(promise):
    @promise
    def cell(h, x, W, b):
        return scaled(h, x * b[0], (W - W.T) @ W, mg.sigmoid(1 + b))

    assert not is_traced(cell, W, B)
    assert_scan_equals_unroll(cell, H0, XS, W * 2, -B)
    assert_same(mg.scan(cell, H0, XS, W * 3, B), mg.unroll(cell, H0, XS, W * 3, B))


def test_a_function_among_the_params_is_watched_too(monkeypatch):
    def cell(h, x, W, gain):
        return scaled(h, x, W, gain())

    for _ in range(9):
        mg.scan(cell, H0, XS, W, helper)
    monkeypatch.setitem(globals(), "GAIN", 0.7)
    assert_same(mg.scan(cell, H0, XS, W, helper), mg.unroll(scaled, H0, XS, W, 0.7))
