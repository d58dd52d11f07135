"""Ordinary Python in and around a traced function must not change its result."""

import array
from collections import ChainMap, OrderedDict, UserDict, defaultdict
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
import pytest

import minigrad as mg
from tests.transforms.agreement import assert_jit_equals, compiled, normal


def dose(t):
    return t * {1: 10.0}.get(t, 0.0)


def test_a_look_up_in_a_dict_finds_its_key_or_is_an_error():
    with compiled():
        assert [*map(mg.jit(dose), [1.0, 2.0, 1.0])] == [10, 0, 10]
    with pytest.warns(mg.NotCompiledWarning, match="dict or a set"):
        assert mg.scan(lambda total, t: (total + dose(t), None), 0.0, np.arange(3), axis=0)[0] == 10
    assert mg.grad(dose)(1.0) == 10
    with pytest.raises(TypeError, match="a dict"):
        mg.vmap(dose)(np.arange(3))


class Differences:
    def __init__(self):
        self.last, self.calls, self.log = 0.0, 0, []

    def __call__(self, total, x):
        step, self.last = x - self.last, x
        self.calls += 1
        self.log.append(step)
        return total + step, step


def test_a_cell_that_stores_what_it_is_given_runs_as_under_unroll():
    cell = Differences()
    with pytest.warns(mg.NotCompiledWarning, match="stores a traced value"):
        total, steps = mg.scan(cell, 0.0, np.array([1.0, -2, 3]), axis=0)
    assert (total, steps.tolist()) == (3, [1, -3, 5])
    assert vars(cell) == {"last": 3, "calls": 3, "log": [1, -3, 5]}


def test_a_cell_that_stores_only_in_a_later_call_stores_numbers():
    stored = []

    def cell(h, x, stores):
        stored.extend([x] * stores)
        return h + x, None

    with compiled():
        mg.scan(cell, 0.0, np.ones(3), False, axis=0)
    with pytest.warns(mg.NotCompiledWarning, match="stores a traced value in stored"):
        mg.scan(cell, 0.0, np.arange(3.0), True, axis=0)
    assert stored == [0, 1, 2]


def test_jit_sees_what_a_constructor_reads():
    scale = 2.0

    @dataclass
    class Model:
        def __post_init__(self):
            self.k = scale

    f = mg.jit(lambda x: x * Model().k)
    with compiled():
        assert f(1.0) == 2
        scale = 3.0
        assert f(1.0) == 3


@pytest.mark.parametrize("wrap", [ChainMap, MappingProxyType, lambda d: (u := UserDict(), setattr(u, "data", d))[0]])
def test_jit_sees_into_a_librarys_containers(wrap):
    settings = wrap(plain := {0: 2.0})
    numbers, objects = array.array("d", [1.0]), np.array([np.ones(1), None], object)
    f = mg.jit(lambda x: x * settings[0] * numbers[0] * objects[0][0])
    with compiled():
        assert f(1.0) == 2
        for k, container in enumerate([plain, numbers, objects[0]]):
            container[0] *= 2
            assert f(1.0) == 4 << k


def test_a_generator_is_spawned_at_each_call():
    rng = np.random.default_rng(0)
    jitted = mg.jit(lambda x: x + rng.spawn(1)[0].normal())
    with pytest.warns(mg.NotCompiledWarning, match="spawn"):
        assert jitted(1.0) != jitted(1.0)


def test_a_product_is_rounded_before_it_is_added():
    a, w = normal(40), np.array(0.3)
    with compiled():
        assert not mg.jit(lambda a, b: a * a - b * b)(a, a.copy()).any()
        assert not mg.jit(lambda a, b: np.tanh(a) - np.tanh(b))(a, a.copy()).any()
        assert mg.jit(mg.grad(lambda w, x, y: np.abs(x * w - y).sum()))(w, a, a * w) == 0


def test_a_series_keeps_its_own_arithmetic():
    series = pytest.importorskip("pandas").Series([1.0, np.nan, 4.0])
    for f in (lambda x: (series - x).std()), (lambda x: np.mean(x * series)):
        with pytest.warns(mg.NotCompiledWarning):
            assert mg.jit(f)(np.ones(3)) == f(np.ones(3))


def test_a_string_is_returned_with_its_numbers():
    with pytest.warns(mg.NotCompiledWarning, match=r"returns a string.*See .*line \d+"):
        assert mg.jit(lambda x: f"{x.sum()}")(np.ones(2)) == "2.0"


class Attributes(dict):
    __getattr__ = dict.__getitem__


class MadeFromASize(dict):
    def __init__(self, size):
        super().__init__(w=np.ones(size))


def test_a_dict_keeps_its_class_if_that_can_be_made_from_its_items():
    for given in Attributes(w=np.ones(2)), OrderedDict(w=np.ones(2)), defaultdict(float, w=np.ones(2)):
        for result in mg.jit(lambda p: p)(given), mg.grad(lambda p: p["w"].sum())(given):
            assert type(result) is type(given) and result["w"].tolist() == [1, 1]
    assert_jit_equals(mg.grad(lambda p: np.sum(p.w**2)), Attributes(w=normal(2)))
    assert mg.grad(lambda p: p["w"].sum())(MadeFromASize(2))["w"].tolist() == [1, 1]
