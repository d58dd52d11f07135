"""`minigrad.numpy` is NumPy, and inside a transform its arrays take tensors."""

import copy
import pickle
import subprocess
import sys

import numpy
import pytest
from scipy.linalg import expm

import minigrad as mg
import minigrad.numpy as np
from tests.transforms.agreement import compiled, normal

X = normal(2, 3)


def inside(f):
    """What f gives when it is called inside a transform."""
    results = []
    mg.grad(lambda x: results.append(f()) or x)(1.0)
    return results[0]


@pytest.mark.parametrize(("ours", "theirs"), [(np, numpy), (np.linalg, numpy.linalg), (np.random, numpy.random)])
def test_it_has_every_name(ours, theirs):
    for name in {*theirs.__all__} - {"linalg", "random", "shuffle", "r_", "c_"} & {*vars(theirs)}:
        assert getattr(ours, name) is getattr(theirs, name) or getattr(ours, name) == getattr(theirs, name), name


@pytest.mark.parametrize(
    "text",
    [
        *("np.zeros((2, 3), 'f')", "np.array([[1, 2]], ndmin=3)", "np.r_[0:3, 5.0]", "np.c_[X, X]", "np.add.reduce(X)"),
        *("np.full_like(X, 2)", "np.linalg.norm(X, axis=0)", "np.fft.rfft(np.ones(4))", "np.array(['a', 'b'])"),
        *("np.unique(np.array([2, 1, 2]))", "np.histogram(np.arange(5), 2)[0]", "np.eye(3).cumsum(0) ** 2 @ X.T"),
        *("np.ones((2, 3)).T.reshape(-1)[::2]", "np.arange(4).astype(complex)", "X[np.arange(2), np.array([2, 0])]"),
        *("np.where(np.arange(3) > 0)[0]", "np.meshgrid(np.arange(2), X[0])[1]", "np.ones(3)[np.arange(3) > 0]"),
        "expm(np.eye(2))",
    ],
)
def test_on_plain_arrays_it_gives_what_numpy_does(text):
    ours, theirs = (lambda module=module: eval(text, {"X": X, "expm": expm, "np": module}) for module in (np, numpy))
    assert type(ours()) is numpy.ndarray
    for result in ours(), inside(ours):
        numpy.testing.assert_array_equal(numpy.asarray(result), theirs(), strict=True)


def test_its_functions_can_be_pickled_and_inspected():
    assert pickle.loads(pickle.dumps(np.add))(1, 2) == 3 and isinstance(np.add, np.ufunc) and np.add.nin == 2
    assert np.sum.__doc__ == numpy.sum.__doc__ and np.ndarray is numpy.ndarray


def test_an_array_acts_as_a_plain_one_until_a_tensor_is_written_in():
    def f(x):
        a = np.arange(4.0)
        tail, alias = a[2:], numpy.asarray(a)
        a[3] = 7
        a += 1
        np.maximum.at(a, [0], 5)
        a[:2].sort()
        assert isinstance(a, numpy.ndarray) and a.flags.c_contiguous and a[0] == 2 and a.any()
        assert tail.tolist() == alias[2:].tolist() == [3, 8] and f"{np.array(1.5):.2f}" == "1.50"
        assert "abc"[np.array(1)] == "b" and repr(a) == repr(alias) and type(pickle.loads(pickle.dumps(a))) is type(X)
        with pytest.raises(ValueError, match="writable"):
            numpy.random.default_rng(0).random(out=alias)
        before = copy.deepcopy(a)
        a[2] = x
        with pytest.raises(TypeError, match="drop its graph"):
            numpy.asarray(tail)
        return tail[0] * before[2]

    assert mg.grad(f)(1.0) == 3


MAKERS = [
    *("np.zeros(3)", "np.empty(3)", "np.ndarray(3)", "np.full(3, 2.0)", "np.eye(3)[1]", "np.array([1.0, 2, 3])"),
    *("np.copy(X[0])", "np.ones(3) * 2 + X[0]", "np.exp(X[0])", "np.linspace(0, 1, 3)", "np.ones(3).copy()"),
    *("np.zeros_like(X[0])", "numpy.ones_like(x)", "numpy.full_like(x, 2)", "np.r_[1.0, 2, 3]", "np.random.rand(3)"),
    *("np.linalg.inv(np.eye(3))[0]", "mg.sigmoid(np.zeros(3))", "np.ones(5)[[0, 1, 2]]", "np.tile(X[0, :1], 3)"),
]


@pytest.mark.parametrize("maker", MAKERS)
def test_what_it_makes_takes_tensors(maker):
    def f(x):
        a = eval(maker, globals(), {"x": x})
        view = a[:2]
        a[1:] = x[:2] ** 2
        a += x
        return view.sum()

    assert mg.grad(f)(numpy.array([3.0, 1, 1])).tolist() == [7, 1, 0]


LISTS = [
    *("np.array([[a, 0], [0, b]])", "np.array((a, b), 'f4', ndmin=2)", "np.sum([a, b])", "np.exp([a, b])"),
    *("np.mean([x[0], x[1]], axis=0)", "np.dot([a, b], x)", "np.linalg.norm([a, b, 1])", "np.diag([a, b])"),
    *("np.concatenate([[a], x[0], [1, b]])", "np.vstack([[a, b, 1], x])", "np.block([[a, 0], [0, b]])"),
    *("np.r_[a, 0:2, x[0]]", "np.c_[x, [a, b]]", "np.r_['1,2,0', x[0], x[1]]", "np.asarray(x)", "np.asarray(a)"),
    *("np.full((2, 2), a)", "np.full_like(X, b)", "np.ascontiguousarray(x.T)", "np.add.reduce([a, b])"),
    *("np.where(X[0] > 0, [a, b, a], 0)", "np.select([X > 0, X < 0], [x, a])", "np.linalg.multi_dot([x, X.T, x])"),
]


@pytest.mark.parametrize("text", LISTS)
def test_a_list_of_tensors_stands_for_an_array(text):
    def f(x):
        return eval(text, globals(), {"x": x, "a": x[0, 0] ** 2, "b": x[1, 2]})

    expected, step = f(X), 1e-3 * numpy.cos(X)
    value, slope = mg.jvp(f, (X,), (step,))
    numpy.testing.assert_allclose(value, expected, 1e-6, strict=True)
    numpy.testing.assert_allclose(slope, (f(X + step) - f(X - step)) / 2, 1e-3, 1e-8)
    numpy.testing.assert_allclose(mg.vmap(f)(X[None])[0], expected, 1e-6, strict=True)
    assert f(mg.tensor(X, requires_grad=True)).requires_grad


def test_array_copies_and_asarray_does_not():
    def f(x):
        np.array(x)[0] = 0
        np.asarray(x)[1] = 0
        return x.sum()

    assert mg.grad(f)(X).tolist() == [[1, 1, 1], [0, 0, 0]]


def test_shuffle_keeps_every_row():
    def f(x):
        rows = np.arange(12.0).reshape(6, 2)
        for a in rows, x:
            np.random.shuffle(a)
        assert sorted(rows[:, 0]) == [0, 2, 4, 6, 8, 10]
        return x.sum()

    assert (mg.grad(f)(numpy.ones((6, 2))) == 1).all()


SHUFFLES = """
import pytest
import minigrad as mg
import minigrad.numpy as np

X = np.arange(12.0).reshape(6, 2)
for rng in np.random.default_rng(0), np.random.RandomState(0):
    def given(x):
        rng.shuffle(y := x * 1)
        return y.sum()

    def made(x):
        rng.shuffle(rows := np.arange(12.0).reshape(6, 2))
        return rows.sum() + 0 * x.sum()

    def as_the_docs_say(x):
        y = x * 1
        y[...] = y[rng.permutation(len(y))]
        return y.sum()

    for f in given, made:
        for transformed in mg.grad(f), lambda x: mg.vmap(f)(x[None]):
            with pytest.raises(UserWarning, match="you are shuffling"):
                transformed(X)
        assert mg.jit(f)(X) == 66
    assert mg.value_and_grad(as_the_docs_say)(X)[0] == 66
"""


def test_a_generators_shuffle_never_loses_a_row():
    """In a process of its own, which has Python's default warning filters."""
    result = subprocess.run([sys.executable, "-c", SHUFFLES], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_what_a_transform_gives_back_is_plain():
    def f(x):
        return np.ones(2), np.zeros(3)[1:]

    with compiled():
        results = [mg.vjp(f, X)[0], mg.vmap(f)(X), mg.jit(f)(X), mg.scan(lambda h, x: f(x), np.ones(2), X, axis=0)]
    assert {type(y) for y in mg.tree.leaves(results)} == {numpy.ndarray}


def test_a_copy_of_an_argument_with_no_gradient_takes_tensors():
    def f(k, start):
        u = start.copy()
        u[0] *= k
        return np.sum(u)

    assert mg.grad(f)(2.0, X) == X[0].sum()
    assert numpy.allclose(mg.vmap(f, (0, None))(numpy.ones(2), X), X.sum())


def test_the_argument_itself_does_not():
    with pytest.raises(TypeError, match="make the array inside the function"):
        mg.grad(lambda k, out: np.copyto(out, k))(2.0, X.copy())


def test_a_function_that_does_not_use_it_gets_its_arguments_themselves():
    assert mg.grad(lambda k, x: k * (x is X))(2.0, X) == 1


def test_the_forward_of_a_primitive_gets_plain_arrays():
    def forward(x):
        out = np.zeros(x.shape)
        numpy.random.default_rng(0).random(out=out)
        return x + 0 * out

    assert mg.grad(lambda x: mg.primitive(forward, lambda g, out, x: g)(x).sum())(X).sum() == X.size


def test_a_plain_array_that_was_given_out_shows_no_old_number():
    def f(x):
        a = np.ones(3)
        plain = numpy.asarray(a[1:])
        a[2] = x
        assert plain[0] == 1 and np.isnan(plain[1])
        return a @ a

    assert mg.value_and_grad(f)(3.0) == (11, 6)
