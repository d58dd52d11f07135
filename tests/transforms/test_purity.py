"""`scan` sees every change that a cell could see, and notices a cell that does not do the same at each step."""

import gc
import random
import sys
import weakref
from functools import partial
from inspect import CO_GENERATOR
from itertools import count

import numpy as np
import pytest

import minigrad as mg
from minigrad.transforms import loops
from tests.transforms.agreement import assert_same, assert_scan_equals_unroll, compiled, compiled_scan, normal
from tests.transforms.changes import CHANGES

H0, XS, W, B = normal(3, 4), normal(3, 5, 4), normal(4, 4), normal(4)


def scaled(h, x, W, gain):
    h = np.tanh(x + h @ W) * gain
    return h, h


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_is_seen_at_the_next_call(case, monkeypatch):
    gain, change = case(monkeypatch)
    for expected in 0.5, 0.7:
        got = compiled_scan(lambda h, x, W: scaled(h, x, W, gain()), H0, XS, W)
        assert_same(got, mg.unroll(scaled, H0, XS, W, expected))
        change()


def catching(h, x, W, b):
    try:
        return scaled(h, x, W, 0.5 if b[0] > 0 else 0.7)
    except Exception:
        return scaled(h, x, W, 0.5)


@pytest.mark.parametrize("promise", [mg.pure, lambda cell: cell])
@pytest.mark.parametrize(
    "cell",
    [
        catching,
        lambda h, x, W, b: scaled(h, x, W, b[0].item()),
        lambda h, x, W, b: scaled(h, x, W, b > 0),
        lambda h, x, W, b: scaled(h, x, W, b[b > -9]),
        lambda h, x, W, b: scaled(h, x * b[0], (W - W.T) @ W, mg.sigmoid(1 + b)),
    ],
)
def test_a_cell_may_do_anything_with_its_params_alone(cell, promise):
    cell = promise(partial(cell))
    for b in abs(B), -abs(B):
        assert_scan_equals_unroll(cell, H0, XS, W, b)


def resetting(period):
    steps = count(1)
    return lambda h, x: (h * 0.0 if next(steps) % period == 0 else h + x, h)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_cell_that_counts_its_calls_is_called_once_for_each_step(reverse):
    ours, theirs = resetting(4), resetting(4)
    for _ in range(3):
        with pytest.warns(mg.NotCompiledWarning, match="an iterator"):
            got = mg.scan(ours, H0, XS, reverse=reverse)
        assert_same(got, mg.unroll(theirs, H0, XS, reverse=reverse))


def test_a_cell_that_first_changes_late_gets_the_results_of_unroll():
    def make():
        day = 0

        def cell(h, x):
            nonlocal day
            day += 1
            return h + x * (day < 300), None

        return cell

    with pytest.warns(mg.NotCompiledWarning, match="changes day"):
        assert mg.scan(make(), 0.0, np.ones(365), axis=0)[0] == 299


@pytest.mark.parametrize("ratios", [[0.5, 0.5], [1.0, 0.9, 0.5]])
@pytest.mark.parametrize("source", ["random", "np.random", "generator"])
def test_teacher_forcing_flips_a_coin_at_each_step(source, ratios):
    cells = {
        "random": lambda h, x, ratio: (x if random.random() < ratio else h * 0, h),
        "np.random": lambda h, x, ratio: (x if np.random.rand() < ratio else h * 0, h),
        "generator": lambda h, x, ratio: (x if rng.uniform() < ratio else h * 0, h),
    }
    cell = cells[source]
    cell.__code__ = cell.__code__.replace(co_name=f"from_{ratios[0]}")  # a cell that `scan` has not seen
    found = []
    with pytest.warns(mg.NotCompiledWarning, match="random") as caught:
        for loop in mg.scan, mg.unroll:
            random.seed(0)
            np.random.seed(0)
            rng = np.random.default_rng(0)
            found.append([loop(cell, H0, XS, ratio) for ratio in ratios])
    assert_same(*found)
    assert len(caught) == len(ratios)


def test_a_coin_that_is_flipped_only_in_training_is_noticed_after_evaluation():
    rng = np.random.default_rng(0)

    def cell(h, x, training):
        return x + 0 if not training or rng.random() < 0.99 else h, h

    compiled_scan(cell, H0, XS, False)
    with pytest.warns(mg.NotCompiledWarning, match="random"):
        mg.scan(cell, H0, XS, True)


def test_impure_cells_are_noticed_even_after_a_pure_one_of_the_same_form():
    rng, calls = np.random.default_rng(0), count()
    h, xs = np.zeros((2, 3)), np.ones((2, 50, 3))

    def noisy(noise):
        return lambda h, x: (h, x + noise())

    for pure, impure in (lambda: np.ones(3), lambda: rng.normal(size=3)), (lambda: -1, lambda: next(calls)):
        compiled_scan(noisy(pure), h, xs)
        with pytest.warns(mg.NotCompiledWarning, match="random numbers|an iterator"):
            assert len(np.unique(mg.scan(noisy(impure), h, xs)[1][0, :, 0])) == 50
        compiled_scan(noisy(pure), h, xs)
    with pytest.warns(mg.NotCompiledWarning, match="random"):
        assert mg.scan(lambda h, x: (h, mg.dropout(x, 0.5, rng)), h, xs)[1].std(axis=1).all()


def test_impurity_in_work_on_weights_alone_is_noticed():
    weight, calls = mg.tensor(W, requires_grad=True), count(7)
    compiled_scan(lambda h, x, W: (h, x @ (W * 7)), H0, XS, weight)
    with pytest.warns(mg.NotCompiledWarning, match="an iterator"):
        _, ys = mg.scan(lambda h, x, W: (h, x @ (W * next(calls))), H0, XS, weight)
    assert_same(ys.data, XS @ W * np.arange(7, 12)[:, None])


def test_an_array_that_the_cell_overwrites_is_noticed():
    rng, noise = np.random.default_rng(0), np.empty(4)
    with pytest.warns(mg.NotCompiledWarning, match="random numbers from rng"):
        mg.scan(lambda h, x: (h, x + rng.random(out=noise)), H0, XS)

    def fading(h, x, gain):
        gain *= 0.5
        return h + x * gain, h

    with pytest.warns(mg.NotCompiledWarning, match="changes its params"):
        assert_same(mg.scan(fading, H0, XS, np.ones(4)), mg.unroll(fading, H0, XS, np.ones(4)))


def test_a_pure_cell_is_not_kept_alive():
    def run():
        cell = mg.pure(lambda h, x, W: scaled(h, x, W, 1.0))
        compiled_scan(cell, H0, XS, W)
        return weakref.ref(cell)

    cells = [run() for _ in range(3)]
    gc.collect()
    assert not any(cell() for cell in cells)


@pytest.mark.parametrize("transform", ["scan", "jit"])
def test_ctrl_c_at_any_point_leaves_the_compiler_working(transform):
    def cell(h, x):
        return h + x, h

    def run():
        loops._slot.cache_clear()  # so that the cell is traced
        return mg.scan(cell, H0, XS) if transform == "scan" else mg.jit(lambda h: mg.scan(cell, h, XS))(H0)

    def interrupt(frame, event, _):
        if "minigrad" in frame.f_code.co_filename and not frame.f_code.co_flags & CO_GENERATOR and next(calls) == 0:
            raise KeyboardInterrupt  # but not in a generator, whose closing would swallow it

    expected, tracer = run(), sys.gettrace()
    for target in count(0, 23):
        calls = count(-target)
        sys.settrace(interrupt)
        try:
            run()
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        with compiled():
            assert_same(run(), expected)
    assert target > 50


def with_an_alias(h, x):
    old = h
    h += x
    return h, old


def with_a_view(h, x):
    first = h[:, :2]
    h *= x
    return h, first + 1


def with_a_wider_dtype(h, x):
    h = h.astype(np.float32)
    h += x
    return h.astype(float), h


@pytest.mark.parametrize("cell", [with_an_alias, with_a_view, with_a_wider_dtype])
def test_an_operator_in_place_gives_what_unroll_does(cell):
    args = np.ones((2, 3)), np.arange(24.0).reshape(2, 4, 3) / 7
    with compiled():
        np.testing.assert_array_equal(mg.scan(cell, *args)[1], mg.unroll(cell, *args)[1], strict=True)


def test_an_operator_in_place_on_one_of_several_slices_compiles():
    def cell(h, x):
        a, b = np.split(x * 2, 2, axis=1)
        a += h
        h += a * b
        return h, a

    args = np.ones((2, 2)), np.arange(32.0).reshape(2, 4, 4) / 9
    with compiled():
        np.testing.assert_allclose(mg.scan(cell, *args)[1], mg.unroll(cell, *args)[1])


def test_a_param_that_a_cell_changes_in_place_is_changed_once_for_each_step():
    def cell(h, x, rate):
        rate *= 0.5
        return h + rate * x, h

    args = np.zeros((1, 2)), np.ones((1, 4, 2))
    with pytest.warns(mg.NotCompiledWarning):
        np.testing.assert_array_equal(mg.scan(cell, *args, np.ones(2))[1], mg.unroll(cell, *args, np.ones(2))[1])
