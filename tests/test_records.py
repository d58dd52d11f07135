"""Dataclasses, namespaces and subclasses of the built-in containers are nests, under every transform."""

from collections import namedtuple
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace

import numpy as np
import pytest

import minigrad as mg
from tests.transforms.agreement import assert_same, compiled, normal

W, XS = normal(3), normal(4, 3)


@dataclass(frozen=True)
class Net:
    w: np.ndarray
    gain: float = 2.0
    depth: int = 2
    act: object = np.tanh
    name: str = "net"

    def __post_init__(self):
        assert isinstance(self.depth, int), "rebuilding must not come here"

    @cached_property
    def doubled(self):
        return 2 * self.w

    def __call__(self, x):
        for _ in range(self.depth):
            x = self.act(x * self.doubled) * self.gain
        return x.sum()


@dataclass(slots=True)
class State:
    h: np.ndarray
    steps: int = 0
    name: str = "state"


class Opaque:
    def __init__(self, w):
        self.w = w


def by_parts(w, gain):
    return Net(w, gain)(XS)


@pytest.mark.parametrize("jit", [mg.jit, lambda f: f])
def test_grad_gives_the_floats_gradients_and_passes_the_rest_through(jit):
    net = Net(W)
    net(XS)  # which fills the cached property
    with compiled(times=jit is mg.jit):
        g = jit(mg.grad(lambda net: net(XS)))(net)
    assert (type(g), g.depth, g.act, g.name) == (Net, 2, np.tanh, "net")
    assert_same([g.w, g.gain], mg.grad(by_parts, (0, 1))(W, 2.0))


@pytest.mark.parametrize("optimizer", [mg.SGD(0.1, momentum=0.5), mg.Adam(0.1)])
def test_a_compiled_training_step_trains_the_floats_alone(optimizer):
    def train(params, loss, jit):
        step = jit(lambda p, state: optimizer.step(p, mg.clipped(mg.grad(loss)(p), 0.5)[0], state))
        state = optimizer.init(params)
        for _ in range(3):
            params, state = step(params, state)
        return params

    with compiled(times=3):
        net = train(Net(W), lambda net: net(XS), mg.jit)
    assert (net.depth, net.act, net.name) == (2, np.tanh, "net")
    assert_same([net.w, net.gain], train([W, 2.0], lambda p: by_parts(*p), lambda f: f))


def test_update_changes_a_records_arrays_in_place():
    state = State(np.ones(2), 5)
    mg.SGD(0.25).update(state, mg.grad(lambda s: np.sum(s.h**2))(state))
    assert (state.h.tolist(), state.steps) == ([0.5, 0.5], 5)


@pytest.mark.parametrize("make", [Net, lambda w: SimpleNamespace(w=w)])
def test_stop_gradient_stops_a_target_network(make):
    assert_same(mg.grad(lambda w: np.sum((2 * w - mg.stop_gradient(make(w)).w) ** 2))(W), 4 * W)


def test_vmap_maps_over_a_record_and_returns_one():
    got = mg.vmap(lambda state: replace(state, h=state.h * state.steps))(State(XS, 2))
    assert type(got) is State and got.name == "state"
    assert_same(got.h, 2 * XS)


def test_a_record_is_carried_with_its_ints():
    def cell(state, x, net):
        return replace(state, h=net.act(state.h + x) * net.gain, steps=state.steps + 1), State(x * state.steps)

    for name, act in ("a", np.tanh), ("b", np.sin):
        arguments = cell, State(W, 1, name), XS, Net(W, act=act)
        with compiled():
            last, ys = mg.scan(*arguments, axis=0)
        assert (type(last), last.steps, last.name, type(ys)) == (State, 5, name, State)
        assert_same([last, ys], mg.unroll(*arguments, axis=0))


def test_a_method_that_changes_its_dataclass_runs_uncompiled():
    @dataclass
    class Counter:
        count: int = 0

        @mg.jit
        def scaled(self, x):
            self.count += 1
            return x * self.count

    counter = Counter()
    with pytest.warns(mg.NotCompiledWarning, match="changes a field"):
        assert_same([counter.scaled(W), counter.scaled(W)], [W, 2 * W])


def test_a_record_that_holds_itself_runs_uncompiled():
    node = SimpleNamespace(w=W)
    node.parent = node
    with pytest.warns(mg.NotCompiledWarning, match="holds itself"):
        assert_same(mg.jit(lambda node: node.parent.w * 2)(node), 2 * W)


@pytest.mark.parametrize(
    "call",
    [
        lambda: mg.grad(lambda p: p.w.sum())(Opaque(W)),
        lambda: mg.vmap(lambda p: p.w)(Opaque(XS)),
        lambda: mg.vmap(Opaque)(XS),
        lambda: mg.vmap(lambda w: SimpleNamespace(inner=Opaque(w)))(XS),
        lambda: mg.grad(lambda w: mg.stop_gradient(Opaque(w)).w.sum())(W),
        lambda: mg.grad(lambda w: mg.stop_gradient(SimpleNamespace(inner=Opaque(w))).inner.w.sum())(W),
        lambda: mg.scan(lambda state, x: (state, None), Opaque(W), XS, axis=0),
    ],
)
def test_any_other_object_is_refused_by_the_name_of_its_class(call):
    with pytest.raises(TypeError, match="Opaque"):
        call()


def test_subclasses_keep_their_class_and_attributes():
    class Layers(list):
        def __init__(self, size):
            super().__init__([np.ones(size)])
            self.first, self.size = self[0], size

    class Attributes(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self

    class Pair(namedtuple("Pair", "w count")):
        def __new__(cls, size):
            return super().__new__(cls, np.ones(size), size)

    doubled = mg.tree_map(lambda w: 2 * w, Layers(2))
    assert doubled.first is doubled[0]

    def loss(nest):
        return np.sum(nest[0].first * nest[0].size + nest[1].w * 3 + nest[2].w * nest[2].count)

    for f in mg.grad(loss), mg.jit(mg.grad(loss)):
        layers, named, pair = f([Layers(2), Attributes(w=np.ones(2)), Pair(2)])
        assert (type(layers), layers.size, type(named), type(pair), pair.count) == (Layers, 2, Attributes, Pair, 2)
        assert named.w is named["w"]
        assert_same([layers[0], named.w, pair.w], [np.full(2, k) for k in (2.0, 3.0, 2.0)])


def test_load_gives_the_saved_values_in_the_classes_of_like(tmp_path):
    mg.save(path := tmp_path / "net.npz", {"net": Net(W, 3.0, 5, name="saved"), "state": State(XS)})
    assert mg.load(path)["net"].keys() == {"w", "gain", "depth", "name"}
    got = mg.load(path, like={"net": Net(0 * W, act=np.sin), "state": State(None)})
    assert (got["net"].gain, got["net"].depth, got["net"].name, got["net"].act) == (3, 5, "saved", np.sin)
    assert_same([got["net"].w, got["state"].h], [W, XS])
    with pytest.raises(mg.InputError, match=r"nest\['state'\] does not have the form"):
        mg.load(path, like={"net": Net(W), "state": Net(W)})
    with pytest.raises(TypeError, match="Opaque"):
        mg.save(path, SimpleNamespace(layer=Opaque(W)))
