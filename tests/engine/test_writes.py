"""A function that changes arrays means what it does in NumPy, or is refused with the way out."""

import copy
import tracemalloc
import warnings
from argparse import Namespace
from contextlib import suppress
from itertools import product
from operator import attrgetter, methodcaller

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import minigrad as mg
from minigrad import buffers
from minigrad.engine.arraylike import NUMPY
from minigrad.testing import gradcheck
from tests.transforms.agreement import compiled, normal

X = normal(2, 4)


def halve(a):
    a *= 0.5


def by_a_helper(x):
    a = x * 2
    halve(a)
    return a.sum()


def in_a_list(x):
    parts = [x * 2, x * 3]
    for part in parts:
        part += 1
    return np.sum(parts[0] * parts[1])


def through_a_view(x):
    a = x * 2
    left, _ = np.split(a, 2, axis=-1)
    left *= left
    return a.sum()


def under_views(x):
    a = x.copy()
    last, windows, diagonal = a.T[-2:], sliding_window_view(a, 2, axis=1), np.diag(a)
    a[:, 1:] *= a[:, :-1]
    return last.sum() * windows.sum() + diagonal.sum()


def through_einsum(x):
    a = (x.T @ x).copy()
    np.einsum("ii->i", a)[:] = x[0]
    return np.sum(a * a)


def read_by_a_loop(x):
    a = x * 2
    a[0] = a[1] ** 2
    return mg.scan(lambda h, x: (h + x * a[0, 0], None), np.zeros(()), a[0], axis=0)[0]


def read_by_an_inner_grad(x):
    a = x * 2
    halve(a)
    return mg.grad(lambda y: np.sum(y * a * a))(1.0)


def read_by_a_checkpoint(x):
    a = x * 2
    a[0, 0] = 1
    kept = mg.checkpoint(lambda: np.sin(a[1, :2]).sum())()
    a[1] = 7
    return kept + a.sum()


def filled_in_a_checkpoint(x):
    def filled(a):
        b = a * 2
        b[0] = np.sin(b[1])
        a[1, 0] = b[0, 0]
        return b, a[1]

    b, row = mg.checkpoint(filled)(a := x * 3)
    row[1] = 0
    return np.sum(a * b)


def by_flat(x):
    a = x.T * 2
    a.flat[::3] = x.flat[1:3]
    return sum(element**2 for element in a.flat)


def saved_and_then_overwritten(x):
    a = x * 2
    a[0, 0] = 1
    small, large = np.sin(a[1, :2]), np.sin(a)
    a[1] = 7
    a[0] = 8
    return small.sum() * large.sum() + a.sum()


def copies(x):
    a = x * 2
    for b in a.copy(), a.flatten(), np.roll(a, 0), np.tile(a, 1), np.concatenate([a]), np.sum(a, ()), +a, a[[0, 1]]:
        b += 1
    return np.sum(a * b)


def scalars(x):
    total = first = x[0, 0]
    total += np.sum(first)
    return total * first


def with_no_axes(x):
    a = x * 2
    element = a[0, 1, ...]
    element *= element
    return a.sum()


def by_out(x):
    a, sums = np.zeros_like(x), np.ones_like(x[0])
    np.multiply(x, x, out=a, where=X > 0)
    np.sum(a, 0, None, sums)
    np.cumsum(sums, out=a[1])
    a[0, :2].fill(sums[0])
    return np.sum(a * x)


def by_a_mask(x):
    a = x * 2
    a[a > 0] = 0
    a[:, x[0] > 0] = x[1, 0]
    return np.sum(a * x)


def by_a_mask_on_both_sides(x):
    a, b = x * 2, np.zeros_like(x)
    a[a < 0] *= 0.01
    b[x > 0] = np.log(x[x > 0]) * a[x > 0]
    return np.sum(a + b)


def by_a_computed_index(x):
    a = x * 2
    a[0, np.argmax(x[1])] = x[0, 0]
    a[np.argmin(x, axis=0), np.arange(4)] += x[1]
    return np.sum(a * a)


def in_a_cell(x):
    def cell(h, x):
        h += x
        h[0] = h[1] * x[0]
        return h, h

    first = x[:, 0] * 2
    return np.sum(mg.unroll(cell, first, x.T, axis=0)[1]) + np.sum(mg.scan(cell, first, x.T, axis=0)[1] * first)


def in_a_cell_with_a_plain_state(x):
    def cell(state, x):
        ring, t = state
        ring[t % 3] += x[0] * ring[(t + 2) % 3]
        return (ring, t + 1), ring.sum()

    return sum(loop(cell, (np.ones(3), 0), x.T, axis=0)[1].sum() for loop in (mg.unroll, mg.scan))


def deep_copies(x):
    nest = copy.deepcopy({"w": [x, x]})
    nest["w"][0][0] *= x[1]
    return np.sum(nest["w"][1] * x)


FOLLOWED = [
    *(by_a_helper, in_a_list, through_a_view, under_views, through_einsum, read_by_a_loop, read_by_an_inner_grad),
    *(filled_in_a_checkpoint, by_flat),
    *(read_by_a_checkpoint, saved_and_then_overwritten, copies, scalars, with_no_axes, by_out, by_a_mask),
    *(by_a_mask_on_both_sides, by_a_computed_index, in_a_cell, in_a_cell_with_a_plain_state, deep_copies),
]
WAYS = {
    "grad": lambda f: mg.value_and_grad(f)(X),
    "vmap": lambda f: mg.tree_map(lambda y: y[1], mg.vmap(mg.value_and_grad(f))(np.stack([-X, X]))),
    "jit of grad": lambda f: mg.jit(mg.value_and_grad(f))(X),
    "grad of jit": lambda f: mg.value_and_grad(mg.jit(f))(X),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("f", FOLLOWED)
def test_the_value_and_gradient_are_numpys(f, way):
    with compiled() if "jit" in way else warnings.catch_warnings():
        value, gradient = WAYS[way](f)
    step = 1e-6 * np.cos(X)
    assert np.isclose(value, f(X))
    assert np.isclose(np.sum(gradient * step), (f(X + step) - f(X - step)) / 2, 1e-6, 1e-14)


@pytest.mark.parametrize("wrap", [lambda f: f, mg.checkpoint, mg.jit, lambda f: lambda x: mg.vmap(f)(x[None])[0]])
def test_a_view_that_is_returned_has_the_later_writes(wrap):
    def f(x):
        row = (a := x * 2)[1]
        a[1, :2] = x[0, :2] ** 2
        return row

    y, pullback = mg.vjp(wrap(f), X)
    assert np.allclose(y, f(X)) and np.allclose(pullback(np.ones(4))[0], [[*2 * X[0, :2], 0, 0], [0, 0, 2, 2]])


@pytest.mark.parametrize("transform", [mg.grad, lambda f: mg.jit(mg.grad(f))])
def test_what_is_overwritten_contributes_exactly_nothing(transform):
    def f(x):
        roots, others = np.sqrt(x), np.zeros_like(x)
        last = roots[2]
        roots[0] = roots[1]
        others[[1, 1]] = np.sqrt(x[:2])
        others[2] = np.sqrt(x[0])
        others[2] = 1
        return roots.sum() + last + others.sum()

    assert transform(f)(np.array([0.0, 1.0, 4.0])).tolist() == [0, 1.5, 0.5]


def test_an_operator_keeps_the_dtype_and_shape():
    def add(a, b):
        a += b
        return a

    single = X.astype(np.float32)
    assert mg.vjp(add, single, X)[0].dtype == np.float32
    with pytest.raises(ValueError, match=r"shape \(2, 4\) into an array of shape \(4,\)"):
        mg.vjp(add, X[0].copy(), X)
    with pytest.raises(TypeError, match="float64 into an array of int64"):
        mg.vjp(lambda x: add(np.zeros_like(x, np.int64), x), X)


@pytest.mark.parametrize("view", [lambda a: np.broadcast_to(a, (3, 2, 4)), np.diagonal])
def test_a_view_that_numpy_makes_read_only_is(view):
    with pytest.raises(ValueError, match="read-only"):
        mg.vjp(lambda x: halve(view(x * 2)), X)


def _attribute(name):
    return methodcaller(name) if callable(getattr(np.ndarray, name)) else attrgetter(name)


@pytest.mark.filterwarnings("ignore")
def test_each_function_and_method_shares_memory_just_where_numpys_does():
    functions = [f for f in NUMPY if getattr(f, "__module__", "").startswith("numpy") and f is not np.empty_like]
    functions += [_attribute(name) for name in dir(mg.Tensor) if name[0] != "_" and hasattr(np.ndarray, name)]
    tried, unlike = 0, set()
    for f, shape, options in product(functions, [(3,), (3, 3), (1, 3, 2)], [(), (0,), (1,), (-1,), (0, 0), (float,)]):

        def after_a_write(x, f=f, options=options):
            result = f(a := x * 1, *options)
            a *= 2
            return np.sum(1.0 * (result[0] if isinstance(result, list | tuple) else result))

        x = np.arange(1.0, 1 + np.prod(shape)).reshape(shape)
        with suppress(Exception):  # most of these options suit only a few functions
            unlike |= set() if np.allclose(after_a_write(x), mg.vjp(after_a_write, x)[0], equal_nan=True) else {f}
            tried += 1
    assert tried > 1000 and not unlike


TRANSFORMS = [mg.vjp, lambda f, *args: mg.vmap(f)(*args)]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_the_callers_array_is_left_alone(transform):
    x = X.copy()
    result = mg.tree.leaves(transform(lambda a: halve(a) or a, x))[0]
    assert np.array_equal(x, X) and np.array_equal(result, X / 2)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_write_to_an_argument_that_is_also_reached_otherwise_is_refused(transform):
    x = X.copy()
    for f, args in [
        (lambda a, b: halve(a) or b, (x, x)),
        (lambda a, b: halve(a) or b, (x[:, :3], x[:, 2:])),
        (lambda a: halve(a) or x, (x,)),
        (lambda a: halve(a) or X, (X,)),
        (lambda a: mg.vjp(lambda b: halve(b) or a, a[1:]), (x,)),
    ]:
        with pytest.raises(TypeError, match=r"shares memory.*x = x\.copy\(\)"):
            transform(f, *args)
    transform(lambda a, b: halve(a) or b, x[:, ::2], x[:, 1::2])


def test_an_attribute_is_not_taken_for_the_global_of_its_name():
    assert np.allclose(mg.grad(lambda a, settings: halve(a) or a.sum() * settings.X)(X, Namespace(X=2)), 1)


def test_gradcheck_takes_a_function_that_writes_to_its_argument():
    assert gradcheck(lambda a: halve(a) or a * a, X.copy()).uncertainty["a"] < 1e-6


def test_a_write_to_an_argument_that_is_also_given_without_a_gradient_is_refused():
    with pytest.raises(TypeError, match="shares memory"):
        mg.grad(lambda a, b: halve(a) or np.sum(a * b))(X, X)


def test_a_write_that_depends_on_whether_reshape_copied_is_refused():
    def f(x, written, read):
        arrays = [a := x * 2, a.reshape(-1)]
        halve(arrays[written])
        return arrays[read].sum()

    in_columns = np.asfortranarray(X)
    for k in 0, 1:
        assert np.allclose(mg.grad(f)(in_columns, k, k), 1) and np.allclose(mg.grad(f)(X, k, 1 - k), 1)
        with pytest.raises(TypeError, match=r"reshape or ravel made a copy.*\.copy\(\)"):
            mg.grad(f)(in_columns, k, 1 - k)


def test_a_write_of_examples_into_an_array_from_outside_vmap_is_refused():
    def f(w):
        outside = np.zeros_like(w)
        return mg.vmap(lambda x: np.copyto(outside, x))(X)

    with pytest.raises(TypeError, match="made outside vmap"):
        mg.vjp(f, X[0])


def test_examples_can_be_written_into_what_is_computed_from_a_shared_tensor():
    def f(w, x):
        y = w * 2
        y[0] = x[0] * w[1]
        return y

    gradient = mg.grad(lambda w: mg.vmap(f, (None, 0))(w, X).sum())(np.ones(4))
    assert np.allclose(gradient, [0, 4 + X[:, 0].sum(), 4, 4])


class TestBackward:
    def test_a_tensor_is_filled(self):
        w, ys = mg.tensor(0.5, requires_grad=True), mg.tensor(np.ones(4))
        tail = ys[2:]
        for t in range(3):
            ys[t + 1] = w * ys[t]
        tail.sum().backward()
        assert ys.requires_grad and tail.data.tolist() == [0.25, 0.125] and w.grad == 2 * 0.5 + 3 * 0.25
        assert "updated" in mg.to_dot(ys)

    def test_backward_can_be_called_twice(self):
        w = mg.tensor([1.0, 2.0], requires_grad=True)
        y, seed = w * w, np.ones(2)
        y[0] = y[1]
        y.backward(seed)
        y.backward(seed)
        assert w.grad.tolist() == [0, 16] and seed.tolist() == [1, 1]

    def test_an_operator_leaves_the_other_names_their_value(self):
        a = b = mg.tensor([1.0], requires_grad=True) * 2
        b += 1
        a[0] += 3
        assert (a.item(), b.item()) == (5, 3)

    def test_data_keeps_the_value_that_it_had(self):
        t = mg.tensor(np.zeros(8))
        t[0] = 1
        whole, part = t.data, t[:2].data
        t[0] = t[1] = 2
        assert whole[:2].tolist() == part.tolist() == [1, 0]

    def test_a_weight_is_written_to_only_under_no_grad(self):
        w = mg.tensor([1.0, 2.0], requires_grad=True)
        view, squares = w[:1], np.sum(w * w)
        with pytest.raises(TypeError, match="while recording"):
            view[0] = 0
        with mg.no_grad():
            w[0] -= 4
            assert view.item() == -3
        (squares + np.sum(view**2)).backward()
        assert w.data.tolist() == [-3, 2] and w.grad.tolist() == [2 - 6, 4]

    def test_under_no_grad_what_is_written_or_viewed_is_a_constant(self):
        w = mg.tensor([1.0, 2.0, 3.0], requires_grad=True)
        y = w * 2
        with mg.no_grad():
            view = y[1:]
            y[0] = w[1]
        (y.sum() + view.sum()).backward()
        assert w.grad.tolist() == [0, 2, 2]


@pytest.mark.parametrize("order", [1, 2])
def test_a_loop_of_writes_allocates_in_proportion_to_its_length(order, monkeypatch):
    def f(w, T):
        y = np.zeros_like(w, shape=(1000, T + 1)).T
        y[0] = w
        for t in range(T):
            y[t + 1] += np.sin(y[t] * y[:, 0][t])
        return y.sum()

    sizes, empty = [], buffers.empty
    monkeypatch.setattr(buffers, "empty", lambda shape, dtype: sizes.append(np.prod(shape)) or empty(shape, dtype))
    slope = mg.grad(f) if order == 1 else mg.grad(lambda w, T: mg.grad(f)(w, T).sum())
    tracemalloc.start()
    try:
        slope(np.ones(1000), 60)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 61_000 <= sum(sizes) < 20 * 61_000 and peak < 30 * 8 * 61_000


@pytest.mark.parametrize("jit", [mg.jit, lambda f: f])
def test_results_of_checkpoint_that_show_one_array_still_do(jit):
    def parts(x):
        a = np.sin(x)
        return a, a[1:], a[::2]

    def f(x, wrap):
        whole, tail, even = wrap(parts)(x)
        tail[1] = x[0] ** 2
        return np.sum(whole * [1, 2, 3]) + even @ even

    x = np.array([0.3, 0.5, 0.9])
    got, expected = jit(mg.value_and_grad(f))(x, mg.checkpoint), mg.value_and_grad(f)(x, lambda f: f)
    assert np.isclose(got[0], f(x, lambda f: f)) and np.allclose(got[1], expected[1])
