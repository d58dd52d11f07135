import sys
from contextlib import suppress
from copy import deepcopy
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import minigrad as mg
from minigrad.tree import leaves
from tests.transforms.agreement import assert_same, normal


@pytest.mark.parametrize(("shape", "order"), [((3,), "C"), ((301, 307), "C"), ((301, 307), "F")])
def test_adam_follows_the_paper(shape, order):
    p = np.asarray(normal(*shape), order=order)
    adam, expected, m, v = mg.Adam(0.1, 0.8, 0.9, 1e-3, weight_decay=0.5), p.copy(), 0, 0
    for t in 1, 2, 3:
        g = normal(*shape, seed=t)
        adam.update([p], [g])
        m, v = 0.8 * m + 0.2 * g, 0.9 * v + 0.1 * g * g
        expected -= 0.1 * (m / (1 - 0.8**t) / (np.sqrt(v / (1 - 0.9**t)) + 1e-3) + 0.5 * expected)
    assert_allclose(p, expected, atol=1e-14)


def test_sgd_takes_dicts_and_tensors():
    params = {"a": np.ones(2, np.float32), "b": mg.tensor([1.0], requires_grad=True)}
    mg.SGD(0.5).update(params, {"b": np.array([4.0]), "a": np.array([1.0, 2.0])})
    assert params["a"].tolist() == [0.5, 0] and params["b"].data.tolist() == [-1]


@pytest.mark.parametrize("optimizer", [mg.SGD, mg.Adam])
def test_a_bad_gradient_changes_nothing(optimizer):
    params = [np.ones(2), np.ones(2)]
    for grads in [np.ones(2), np.ones(1)], [np.ones(2), None], [np.ones(2)]:
        with pytest.raises(ValueError, match=r"grads\[1\]|2 parts"):
            optimizer().update(params, grads)
    assert_allclose(params, 1)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_clip_by_norm(scale):
    grads = [np.full((3000, 100), 3 * scale, np.float32), np.full(300_000, 4 * scale, np.float32)[::-1]]
    norm = 5 * scale * 300_000**0.5
    assert_allclose(mg.clip_by_norm(grads, 2 * norm), norm, rtol=1e-6)
    assert_allclose(mg.clip_by_norm(grads, norm / 2), norm, rtol=1e-6)
    assert_allclose([np.unique(g) for g in grads], [[1.5 * scale], [2 * scale]], rtol=1e-6)


def test_clip_by_value():
    grads = [np.array([-9, 0.5, 9, np.nan])]
    mg.clip_by_value(grads, 1)
    assert_allclose(grads, [[-1, 0.5, 1, np.nan]])


each_optimizer = pytest.mark.parametrize(
    "make", [lambda: mg.SGD(0.1), lambda: mg.SGD(0.1, 0.9), lambda: mg.Adam(0.1)], ids=["sgd", "momentum", "adam"]
)


def test_momentum():
    w, sgd = np.zeros(1), mg.SGD(0.1, momentum=0.5)
    for _ in range(3):
        sgd.update([w], [np.ones(1)])
    assert_allclose(w, -0.1 * (1 + 1.5 + 1.75))


@each_optimizer
def test_step_gives_what_update_does_and_changes_nothing(make):
    start = {"w": normal(3, 2, dtype=np.float32), "more": (normal(4), None, np.array(2.0))}
    in_place, updater, stepper = deepcopy(start), make(), make()
    params, state = start, stepper.init(start)
    for t in range(3):
        grads = mg.tree_map(np.cos, in_place)
        updater.lr = stepper.lr = 0.1 / (t + 1)
        updater.update(in_place, grads)
        given, before = (params, grads, state), deepcopy((params, grads, state))
        params, state = stepper.step(*given)
        assert_equal(given, before)
    assert_same(leaves(params), leaves(in_place), tolerance=0)
    assert state["iter"] == updater.iter == 3 and stepper.iter == 0


@each_optimizer
@pytest.mark.parametrize("again", [lambda w: w, lambda w: w[:], lambda w: w.T], ids=["itself", "view", "transposed"])
def test_a_weight_listed_twice_is_one_weight(make, again):
    alone, tied, one, two = normal(3, 3), normal(3, 3), make(), make()
    params = [tied.copy()]
    params.append(again(params[0]))
    state = two.init(params)
    for t in range(3):
        g, h = normal(3, 3, seed=t + 1), normal(3, 3, seed=t + 5)
        one.update([alone], [g + again(h)])
        two.update([tied, again(tied)], [g, h])
        params, state = two.step(params, [g, h], state)
    assert_equal([tied, *params], [alone, alone, again(alone)])


def test_parts_of_one_array_may_be_weights_unless_they_overlap():
    w = np.zeros((2, 3))
    mg.SGD(1).update([w[:, 0], w[:, 1]], [np.ones(2), np.full(2, 2.0)])
    with pytest.raises(ValueError, match=r"params\['a'\] and params\['b'\] overlap"):
        mg.SGD(1).update({"a": w[0], "b": w[:, 0]}, {"a": np.ones(3), "b": np.ones(2)})
    assert_equal(w, [[-1, -2, 0]] * 2)


@each_optimizer
def test_moments_follow_the_keys_of_a_dict(make):
    def run(second_order):
        params, grads, optimizer = {"w": np.zeros(2), "b": np.zeros(2)}, {"w": [9, 9], "b": [-0.1, -0.1]}, make()
        pure, state = deepcopy(params), optimizer.init(params)
        for order in "wb", second_order:
            optimizer.update({key: params[key] for key in order}, grads)
            pure, state = optimizer.step({key: pure[key] for key in order}, grads, state)
        return params, pure

    assert_equal(run("bw"), run("wb"))


def test_float16_weights_take_the_float32_step():
    w = np.ones(3, np.float16)
    mg.Adam(0.01).update([w], [np.array([0, 1e-4, 300], np.float16)])
    assert_equal(w, np.array([1, 0.99, 0.99], np.float16))
    grads = [np.full(4, 60_000, np.float16)]
    assert mg.clip_by_norm(grads, 1e-3) == 120_000
    assert_allclose(grads[0], 5e-4, rtol=1e-3)


def test_errors_name_the_key_at_fault():
    params, adam = {"out": [np.ones(2)]}, mg.Adam()
    adam.update(params, params)
    frozen = np.broadcast_to(1.0, 2)
    for bad_params, grads, message in [
        (params, {"out": [np.ones(3)]}, r"grads\['out'\]\[0\] must have shape \(2,\), got \(3,\)"),
        (params, {"in": [np.ones(2)]}, r"keys \['out'\], got the keys \['in'\]"),
        ({"out": [np.ones(2, int)]}, params, r"params\['out'\]\[0\] .* got int"),
        ({"out": [frozen]}, params, r"params\['out'\]\[0\] .* read-only"),
        ({"out": [np.ones(3)]}, {"out": [np.ones(3)]}, r"does not fit params\['out'\]\[0\]"),
        ({"in": [np.ones(2)]}, {"in": [np.ones(2)]}, r"does not fit params\['in'\]\[0\]"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            adam.update(bad_params, grads)
    assert adam.iter == 1


def test_a_state_without_the_moments_that_the_settings_need_is_refused():
    params, sgd = [np.ones(2)], mg.SGD()
    state = sgd.init(params)
    sgd.momentum = 0.9
    for optimizer, given in (sgd, state), (mg.Adam(), state), (sgd, mg.Adam().init(params)):
        with pytest.raises(ValueError, match="made by another optimizer"):
            optimizer.step(params, params, given)


def test_an_update_interrupted_at_any_line_is_taken_whole_or_not_at_all():
    def outcome(stop_at):
        params, adam, lines = [np.ones(2), mg.tensor([2.0], requires_grad=True)], mg.Adam(0.1), count()

        def interrupt(frame, event, _):
            if event == "line" and "nn" in Path(frame.f_code.co_filename).parts and next(lines) == stop_at:
                raise KeyboardInterrupt
            return interrupt

        previous = sys.gettrace()
        with suppress(KeyboardInterrupt):
            sys.settrace(interrupt)
            adam.update(params, [np.ones(2), np.ones(1)])
        sys.settrace(previous)
        return repr((params, adam.iter, adam.m, adam.v)), next(lines)

    (untouched, _), (whole, lines) = outcome(0), outcome(-1)
    assert {outcome(line)[0] for line in range(lines)} == {untouched, whole} and untouched != whole


@pytest.mark.parametrize("transform", [mg.grad, mg.vmap])
def test_changing_traced_values_in_place_names_the_pure_form(transform):
    for change, pure_form in [
        (lambda w: mg.SGD().update([w], [w]), r"optimizer\.step"),
        (lambda w: mg.clip_by_norm([w], 1), r"mg\.clipped"),
        (lambda w: mg.clip_by_value([w], 1), r"np\.clip"),
    ]:
        with pytest.raises(TypeError, match=pure_form):
            transform(change)(np.ones(2))


def test_a_learning_rate_can_be_swept_and_differentiated():
    def after(lr):
        sgd, w = mg.SGD(lr), np.array(1.0)
        return sgd.step(w, np.array(3.0), sgd.init(w))[0]

    assert_allclose(mg.vmap(after)(np.array([0.1, 0.2])), [0.7, 0.4])
    assert mg.grad(after)(0.1) == -3


@pytest.mark.parametrize(("g", "factor"), [([3.0, 4], 0.5), ([0.3, 0.4], 1), ([0.0, 0], 1), ([np.inf, 1], 1)])
def test_clipped_is_the_pure_form(g, factor):
    grads = {"g": np.array(g, np.float32)}
    result, norm = mg.clipped(grads, 2.5)
    assert_equal(grads["g"], np.float32(g))
    assert norm == mg.clip_by_norm(grads, 2.5) == pytest.approx(np.hypot(*g))
    assert_same([result["g"], grads["g"]], [np.float32(g) * factor] * 2, tolerance=0)


def test_a_gradient_listed_twice_is_scaled_once():
    g = np.array([3.0, 3.0])
    assert mg.clip_by_norm([g, g], 3) == 6 and g.tolist() == [1.5, 1.5]
