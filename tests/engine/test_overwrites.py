"""With `+=` and its like, a transformed function gives what it does on arrays, or an error."""

import warnings

import numpy as np
import pytest

import minigrad as mg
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
    left *= 3
    return a.sum()


def under_a_view(x):
    a = x * 2
    last = a.T[-2:]
    a -= 1
    return last.sum()


def read_by_index(x):
    a = x * 2
    halve(a[..., :2])
    return a.ravel()[0]


def read_by_a_loop(x):
    a = x * 2
    halve(a)
    return mg.scan(lambda h, x: (h + x, None), np.zeros(()), a.ravel(), axis=0)[0]


def read_by_an_inner_grad(x):
    a = x * 2
    halve(a)
    return mg.grad(lambda y: np.sum(y * a))(1.0)


def one_name(x):
    a = x * 2
    squares = a * a
    a += 1
    a **= 2
    return np.sum(a + squares)


def separate_parts(x):
    a = x * 2
    gate = a[..., :2]
    gate += 1
    return np.sum(gate * a[..., 2:])


def copies(x):
    a = x * 2
    for b in a.copy(), a.flatten(), np.roll(a, 0), np.tile(a, 1), np.concatenate([a]), np.sum(a, ()), +a, a**1:
        b += 1
    return np.sum(a * b)


def scalars(x):
    total = first = x.ravel()[0]
    total += np.sum(first)
    return total * first


def in_a_cell(x):
    def cell(h, x):
        h += x
        return h, h

    first = x[..., 0] * 2
    return np.sum(mg.unroll(cell, first, x.T, axis=0)[1]) + np.sum(mg.scan(cell, first, x.T, axis=0)[1] * first)


VALUES = {  # each gives f(X), by way of some transforms
    "grad": lambda f: mg.value_and_grad(f)(X)[0],
    "vmap": lambda f: mg.vmap(f)(X[None])[0],
    "jit of grad": lambda f: mg.jit(mg.value_and_grad(f))(X)[0],
    "grad of jit": lambda f: mg.value_and_grad(mg.jit(f))(X)[0],
    "grad of scan": lambda f: mg.vjp(lambda x: mg.scan(lambda h, x: (f(x), h), 0.0, x, axis=0)[0], X[None])[0],
}
ALIASED = [by_a_helper, in_a_list, through_a_view, under_a_view, read_by_index, read_by_a_loop, read_by_an_inner_grad]


@pytest.mark.parametrize("way", VALUES)
@pytest.mark.parametrize("f", ALIASED)
def test_reading_what_another_name_has_changed_is_an_error(f, way):
    with warnings.catch_warnings(action="ignore"), pytest.raises(TypeError, match="another name"):
        VALUES[way](f)


@pytest.mark.parametrize("way", VALUES)
@pytest.mark.parametrize("f", [one_name, separate_parts, copies, scalars, in_a_cell])
def test_anything_else_gives_numpys_value(f, way):
    assert np.isclose(VALUES[way](f), f(X))


@pytest.mark.parametrize("f", [by_a_helper, in_a_list, one_name, separate_parts, copies, scalars, in_a_cell])
def test_jit_alone_follows_numpy(f):
    with compiled():
        assert np.isclose(mg.jit(f)(X), f(X))


@pytest.mark.parametrize("transform", [lambda f: mg.vjp(f, X), lambda f: mg.vmap(f)(X)])
def test_returning_what_has_been_changed_is_an_error(transform):
    def f(x):
        halve(a := x * 2)
        return a

    with pytest.raises(TypeError, match="another name"):
        transform(f)


def test_a_tensor_of_mg_tensor_keeps_its_value():
    a = b = mg.tensor([1.0], requires_grad=True) * 2
    b += 1
    assert (a + b).item() == 5
