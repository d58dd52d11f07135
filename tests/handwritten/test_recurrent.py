"""Five routes to one gradient: the hand-written backward pass, the engine on the hand-written forward pass, `unroll`,
`scan` and finite differences.
"""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
import minigrad.numpy
from minigrad.engine.arraylike import NUMPY
from minigrad.handwritten import TimeGRU, TimeLSTM, TimeRNN
from minigrad.testing import GradientMismatch, gradcheck, strategies
from minigrad.tree import leaves

CELLS = {TimeRNN: mg.rnn_cell, TimeLSTM: mg.lstm_cell, TimeGRU: mg.gru_cell}
each_layer = pytest.mark.parametrize("Layer", CELLS)


def problems(Layer, most=5, **options):
    G = f"{Layer.blocks}*H"
    shapes = f"xs: N T D, h: N H, c: N H, Wx: D {G} | -1..1, Wh: H {G} | -1..1, b: {G}, dhs: N T H"
    return strategies.arguments(shapes, sizes=dict.fromkeys("NTDH", (1, most)), **options)


def one_problem(Layer, dtype=np.float64):
    rng, G = np.random.default_rng(0), 2 * Layer.blocks
    shapes = {"xs": (2, 3, 4), "h": (2, 2), "c": (2, 2), "Wx": (4, G), "Wh": (2, G), "b": (G,), "dhs": (2, 3, 2)}
    return {name: rng.standard_normal(shape).astype(dtype) for name, shape in shapes.items()}


def weights(p):
    return p["Wx"], p["Wh"], p["b"]


def first_state(Layer, p):
    return (p["h"], p["c"]) if issubclass(Layer, TimeLSTM) else p["h"]


def started(Layer, p):
    layer = Layer(*weights(p), stateful=True)
    layer.set_state(*leaves(first_state(Layer, p)))
    return layer


def by_hand(layer, xs, dhs):
    hs = layer.forward(xs)
    dxs = layer.backward(dhs)
    names = "hc" if isinstance(layer, TimeLSTM) else "h"
    return [hs, *[getattr(layer, s) for s in names], *[getattr(layer, f"d{s}") for s in names], dxs, *layer.grads]


def by_engine(run, cell, state, xs, params, dhs):
    hs, pullback, final = mg.vjp(lambda *args: run(cell, *args)[::-1], state, xs, *params, has_aux=True)
    return final, leaves([hs, final, pullback(dhs)])


def assert_routes_agree(Layer, cell, p, from_zeros=False, runs=(mg.unroll, mg.scan), tolerance=1e-12):
    """Over two calls, of which the second starts from the state that the first one left."""
    for run in runs:
        layer, state = started(Layer, p), first_state(Layer, p)
        if from_zeros:
            layer.reset_state()
            state = first_state(Layer, {name: np.zeros_like(p[name]) for name in "hc"})
        for xs in (p["xs"], p["xs"][:, ::-1]):
            state, found = by_engine(run, cell, state, xs, weights(p), p["dhs"])
            for ours, theirs in zip(by_hand(layer, xs, p["dhs"]), found, strict=True):
                np.testing.assert_allclose(theirs, ours, 0, tolerance * np.abs(ours).max(initial=1), strict=True)


@each_layer
@given(data=st.data(), from_zeros=st.booleans())
def test_hand_written_equals_unroll_equals_scan(Layer, data, from_zeros):
    assert_routes_agree(Layer, CELLS[Layer], data.draw(problems(Layer, 9)), from_zeros)


@each_layer
@settings(max_examples=5)
@given(data=st.data(), compiles=st.booleans())
def test_the_hand_written_forward_pass_differentiates_to_its_own_backward_pass(Layer, data, compiles):
    p = data.draw(problems(Layer, 3))
    expected = by_hand(started(Layer, p), p["xs"], p["dhs"])

    def run(_, state, xs, *params):
        layer = Layer(*params)
        layer.set_state(*leaves(state))
        hs = layer.forward(xs)
        return (layer.h, layer.c) if Layer is TimeLSTM else layer.h, hs

    def results(*args):
        return by_engine(run, None, *args)[1]

    with pytest.MonkeyPatch.context() as patch:
        for name in Layer.__module__, "minigrad.handwritten.layer", "minigrad.handwritten.activations":
            patch.setattr(sys.modules[name], "np", minigrad.numpy)
        found = (mg.jit(results) if compiles else results)(first_state(Layer, p), p["xs"], weights(p), p["dhs"])
    for ours, theirs in zip(expected, found, strict=True):
        np.testing.assert_allclose(theirs, ours, 0, 1e-12 * np.abs(ours).max(initial=1), strict=True)


@each_layer
def test_float32_stays_float32_on_every_route(Layer):
    assert_routes_agree(Layer, CELLS[Layer], one_problem(Layer, np.float32), tolerance=1e-5)


@each_layer
@settings(max_examples=5)
@given(data=st.data())
def test_every_route_agrees_with_finite_differences(Layer, data):
    p = data.draw(problems(Layer, 3))
    layer = started(Layer, p)
    layer.forward(p["xs"])  # so the check starts from a carried state
    assert "h" in gradcheck(layer, p["xs"]).uncertainty
    for run in (mg.unroll, mg.scan):
        gradcheck(lambda *args, run=run: run(CELLS[Layer], *args), first_state(Layer, p), p["xs"], *weights(p))


@each_layer
def test_a_planted_slip_in_a_layer_is_caught(Layer):
    class Slipped(Layer):
        def backward(self, dhs):
            dxs = super().backward(dhs)
            self.dh = self.dh * (1 + 1e-3)
            return dxs

    p = one_problem(Layer)
    with pytest.raises(AssertionError, match="Not equal"):
        assert_routes_agree(Slipped, CELLS[Layer], p)
    with pytest.raises(GradientMismatch, match="gradient of h is wrong"):
        gradcheck(started(Slipped, p), p["xs"])


@pytest.mark.parametrize("run", [mg.unroll, mg.scan])
def test_a_planted_rule_in_the_engine_is_caught(run, monkeypatch):
    monkeypatch.setitem(NUMPY, np.tanh, lambda x: mg.primitive(lambda x: 2 * mg.sigmoid(2 * x) - 1, slipped)(x))

    def slipped(g, out, x):
        return g * (1 - out)

    def cell(*args):  # a new function, so that nothing traced before is reused
        return mg.rnn_cell(*args)

    p = one_problem(TimeRNN)
    with pytest.raises(AssertionError, match="Not equal"):
        assert_routes_agree(TimeRNN, cell, p, runs=[run])
    with pytest.raises(GradientMismatch):
        gradcheck(lambda *args: run(cell, *args), p["h"], p["xs"], *weights(p))


@each_layer
def test_only_a_stateful_layer_carries_its_state(Layer):
    p = one_problem(Layer)
    layer = Layer(*weights(p))
    from_zeros = layer.forward(p["xs"])
    np.testing.assert_array_equal(layer.forward(p["xs"]), from_zeros)
    layer.set_state(*leaves(first_state(Layer, p)))
    np.testing.assert_array_equal(layer.forward(p["xs"]), started(Layer, p).forward(p["xs"]))
    np.testing.assert_array_equal(layer.forward(p["xs"]), from_zeros)


@each_layer
def test_changes_after_forward_do_not_reach_the_gradient(Layer):
    p = one_problem(Layer)
    expected = started(Layer, p)
    expected.forward(p["xs"])
    dxs = expected.backward(p["dhs"])
    layer = started(Layer, p)
    grads = list(layer.grads)
    for array in (layer.forward(p["xs"]), layer.h, p["xs"], p["h"], p["c"], *layer.params):
        array[...] = np.nan
    for _ in range(2):
        np.testing.assert_array_equal(layer.backward(p["dhs"]), dxs)
    for held, wanted in zip(grads, expected.grads):
        np.testing.assert_array_equal(held, wanted)


@each_layer
def test_no_steps_and_huge_inputs(Layer):
    p = one_problem(Layer)
    layer = started(Layer, p)
    assert layer.backward(layer.forward(p["xs"][:, :0])).shape == (2, 0, 4)
    np.testing.assert_array_equal(layer.h, p["h"])
    assert np.isfinite(layer.backward(layer.forward(1e6 * p["xs"]))).all()


@each_layer
def test_mistakes_are_named(Layer):
    p = one_problem(Layer)
    layer = started(Layer, p)
    with pytest.raises(RuntimeError, match="call forward before backward"):
        layer.backward(p["dhs"])
    with pytest.raises(ValueError, match=r"xs must have shape \(N, T, 4\), not \(2, 4\)"):
        layer.forward(p["xs"][:, 0])
    with pytest.raises(ValueError, match="reset_state"):
        layer.forward(p["xs"][:1])
    layer.forward(p["xs"])
    with pytest.raises(ValueError, match="dhs must have shape"):
        layer.backward(p["dhs"][:1])
    with pytest.raises(ValueError, match="b must have shape"):
        Layer(p["Wx"], p["Wh"], p["b"][:1])
    with pytest.raises(TypeError, match="weights must be float arrays"):
        Layer(p["Wx"].astype(int), p["Wh"], p["b"])
