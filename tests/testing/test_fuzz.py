from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.extra.numpy import arrays

import minigrad as mg
from minigrad.testing import GradientMismatch, Inconclusive, Report, fuzz, gradcheck
from minigrad.testing.fuzzing import target
from tests.testing.corpus import assigned, first_max_vjp, relu, scatter, sort_vjp


def affine(x, W, b):
    return x @ W + b


def affine_vjp(g, x, W, b):
    return g @ W.T, x.T @ g, g.sum(0)


def squeezes(g, x, W, b):
    return g @ W.T, x.T @ g, g.squeeze().sum(0) * np.ones_like(b)


def mixes_up_sizes(g, x):
    return (np.broadcast_to(g[:, None], x.shape) / len(x),)


def failure(*args, **options):
    with pytest.raises(GradientMismatch) as caught:
        fuzz(*args, **options)
    return str(caught.value)


def test_a_numpy_vjp():
    assert fuzz(affine, "x: N D, W: D 2*H, b: 2*H", affine_vjp).passed == settings().max_examples


def test_a_bug_at_size_one_only():
    assert "has N=1, D=1, H=2." in failure(affine, "x: N D, W: D H, b: H", squeezes, max_examples=100)


def test_a_bug_only_where_two_sizes_differ():
    assert "has N=1, D=2." in failure(lambda x: x.mean(1), "x: N D", mixes_up_sizes)


def test_a_bug_only_under_broadcasting():
    shapes = "x: N D, y: N D"
    fuzz(np.add, shapes, lambda g, x, y: (g, g))
    assert "The gradient of y has shape (1, 1), but" in failure(np.add, f"{shapes} | broadcast", lambda g, x, y: (g, g))


def test_a_bug_only_on_repeated_ids():
    shapes = "E: V D, ids: T | <V"
    fuzz(lambda E, ids: E[ids], shapes, lambda g, E, ids: (scatter(g, E, ids), None))
    message = failure(lambda E, ids: E[ids], shapes, lambda g, E, ids: (assigned(g, E, ids), None))
    assert "has V=1, D=1, T=2." in message and "np.add.at" in message and "constant factor" not in message


def test_a_bug_only_at_ties():
    def vjp(g, x):
        return (g * (x == x.max()),)

    assert "tied elements" in failure(np.max, "x: N", vjp, max_examples=200)
    assert fuzz(np.max, "x: N", vjp, ties=False).inconclusive == 0


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_printed_lines_repeat_the_failure(dtype, capsys):
    with pytest.raises(GradientMismatch) as named:
        fuzz(affine, "x: N D, W: D H, b: H", squeezes, dtype=dtype, max_examples=100)
    with pytest.raises(GradientMismatch) as anonymous:
        fuzz(np.sin, "x: N", lambda g, x: (g * np.sin(x),), dtype=dtype)
    printed = capsys.readouterr().out
    for caught in (named, anonymous):
        message, _, lines = str(caught.value).split("\n\n")
        with pytest.raises(GradientMismatch) as again:
            exec(lines, dict(globals()))
        assert str(again.value) == message and len(lines.splitlines()) <= 6 and lines in printed


KINKED = {
    "relu": (relu, lambda g, x: (g * (x > 0),)),
    "abs": (np.abs, lambda g, x: (g * np.sign(x),)),
    "max": (np.max, first_max_vjp),
    "sort": (np.sort, sort_vjp),
}


@pytest.mark.parametrize("name", KINKED)
def test_kinked_functions_raise_no_false_alarm_in_many_examples(name):
    f, vjp = KINKED[name]
    count = 4 * settings().max_examples
    tally = fuzz(f, "x: N", vjp, max_examples=count)
    assert (tally.passed, tally.inconclusive) == (count, 0)


@pytest.mark.parametrize("f", [mg.relu, np.abs, np.max, np.sort])
@given(x=arrays(float, st.integers(1, 5), elements=st.floats(-1e100, 1e100)))
def test_nor_on_hypothesiss_own_floats(f, x):
    assert gradcheck(f, x).uncertainty


def test_too_many_inconclusive_examples_fail():
    with pytest.raises(Inconclusive, match=r"(?s)of 25 examples were inconclusive.*not finite.*\| positive"):
        fuzz(np.log, "x: N D", max_examples=25)
    assert fuzz(np.log, "x: N D | positive").inconclusive == 0


@pytest.mark.parametrize("decidable", [13, 12])
def test_half_is_the_most_that_may_be_inconclusive(decidable, monkeypatch):
    verdicts = [Report({})] * decidable + [Inconclusive("too noisy")] * (25 - decidable)
    monkeypatch.setattr(target, "gradcheck", mock.Mock(side_effect=verdicts))
    with nullcontext() if decidable == 13 else pytest.raises(Inconclusive, match="13 of 25"):
        assert fuzz(np.sin, "x: 3 | 0..1", max_examples=25).inconclusive == 12


def test_an_error_in_f_comes_with_its_smallest_example():
    with pytest.raises(ValueError, match="has N=1, D=2"):
        fuzz(lambda x: x @ x, "x: N D")


def test_the_traceback_of_a_backward_pass_begins_in_the_callers_code():
    with pytest.raises(GradientMismatch) as caught:
        fuzz(np.sin, "x: 2", lambda g, x: 1 / 0, max_examples=1)
    assert caught.value.__cause__.__traceback__.tb_frame.f_code.co_filename == __file__


def test_the_database_replays_a_failure_to_its_own_test_only():
    saving = settings(derandomize=False, database=InMemoryExampleDatabase(), max_examples=200)
    replaying = settings(saving, phases=[Phase.reuse])
    failure(affine, "x: N D, W: D H, b: H", squeezes, settings=saving)
    assert fuzz(lambda x, W, b: x @ W + b, "x: N D, W: D H, b: H", settings=saving, max_examples=2).passed == 2
    assert "H=2" in failure(affine, "x: N D, W: D H, b: H", squeezes, settings=replaying)


def times(factor):
    return lambda g, x: factor * g


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ((lambda x: x * x, lambda g, x: g * x), (lambda x: 3 * x, lambda g, x: 3 * g)),
        ((np.negative, times(1)), (np.negative, times(-1))),
        ((partial(np.multiply, 2), times(3)), (partial(np.multiply, 3), times(3))),
    ],
    ids=["lambdas", "closures", "partials"],
)
def test_a_check_that_passes_leaves_the_saved_failure_of_another(wrong, right):
    def run(f, vjp, **options):
        return fuzz(f, "x: N", vjp, settings=settings(derandomize=False, database=database, **options))

    database = InMemoryExampleDatabase()
    with pytest.raises(GradientMismatch):
        run(*wrong)
    run(*right)
    with pytest.raises(GradientMismatch):
        run(*wrong, phases=[Phase.reuse])


@pytest.mark.parametrize("vjp", [lambda g, x, W: (g @ W.T, g.T @ x), lambda g, x, W: (g @ W, x.T @ g)])
def test_a_bug_that_shows_in_two_ways_is_one_mismatch(vjp):
    assert "The smallest example has N=1" in failure(np.matmul, "x: N D, W: D H", vjp, max_examples=100)


def test_a_constant_needs_no_gradient():
    assert "gradient of y" in failure(np.multiply, "x: N, y: N", lambda g, x, y: (g * y, None))
    for vjp in (lambda g, x, y: (g * y, None), lambda g, x, y: g * y):
        assert fuzz(np.multiply, "x: N, y: N | constant", vjp, max_examples=5).passed == 5


def test_a_bug_only_on_a_negative_axis():
    def vjp(g, x, axis):
        return np.broadcast_to(g.reshape(*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.shape)

    assert "\naxis = -1\n" in failure(np.sum, "x: N D, axis: axis of x", vjp)


def test_second_order():
    cube = mg.primitive(lambda x: x**3, lambda g, out, x: 3 * g * x * mg.tensor(getattr(x, "data", x)))
    assert "order=2" in failure(cube, "x: N", order=2)


@pytest.mark.parametrize("slope", [2, 2.001])
def test_a_torch_function_in_a_numpy_wrapper(slope):
    torch = pytest.importorskip("torch")

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, g):
            return slope * ctx.saved_tensors[0] * g

    def f(x):
        return Square.apply(torch.from_numpy(x))

    def vjp(g, x):
        x = torch.tensor(x, requires_grad=True)
        return torch.autograd.grad(Square.apply(x), x, torch.from_numpy(g))

    if slope == 2:
        assert fuzz(f, "x: N D", vjp, max_examples=3).passed == 3
    else:
        assert "constant factor 1.0005" in failure(f, "x: N D", vjp)


@pytest.mark.parametrize("slope", [2, 2.001])
def test_a_jax_function_on_numpy_arrays(slope):
    jax = pytest.importorskip("jax")

    @jax.custom_vjp
    def square(x):
        return jax.numpy.square(x)  # in float32, unless JAX is told otherwise

    square.defvjp(lambda x: (square(x), x), lambda x, g: (slope * x * g,))

    def vjp(g, x):
        return jax.vjp(square, x)[1](g)

    if slope == 2:
        assert fuzz(square, "x: N", vjp, sizes={"N": 2}, max_examples=3).passed == 3
    else:
        assert "constant factor 1.0005" in failure(square, "x: N", vjp, sizes={"N": 2})


def test_the_functions_own_names_are_passed_by_name_and_others_by_position():
    assert fuzz(affine, "b: H, x: N D, W: D H", affine_vjp, max_examples=5).passed == 5
    assert fuzz(affine, "W: N D, x: D H, bias: H", affine_vjp, max_examples=5).passed == 5
