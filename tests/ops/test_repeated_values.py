"""The vectors of equal eigenvalues or singular values have no derivative. That matters only where they are used."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.testing import gradcheck

SQUARE, DIRECTION = np.diag([2.0, 2.0, 7.0]), np.array([1.0, 2.0, 3.0])
TALL = np.vstack([np.diag([7.0, 0.0, 0.0]), np.zeros(3)])


def eigh(a):
    return np.linalg.eigh((a + a.T) / 2)


def svd(a):
    return np.linalg.svd(a, full_matrices=False)


def whitened(a):
    values, vectors = eigh(a)
    order = np.argsort(-values)
    return (DIRECTION @ vectors[:, order][:, :1]) ** 2 / values[order][:1]


def best_of_rank_one(a):
    u, s, vh = svd(a)
    return (u * s)[:, :1] @ vh[:1]


UNUSED = {
    "one eigenvector": (lambda a: (eigh(a)[1][:, -1] @ DIRECTION) ** 2, SQUARE),
    "a row of the transpose, twice": (lambda a: (v := eigh(a)[1]).T[-1] * (v[:, -1] @ DIRECTION), SQUARE),
    "sorted, and with its value": (whitened, SQUARE),
    "square": (best_of_rank_one, SQUARE),
    "tall, with zeros": (best_of_rank_one, TALL),
    "wide, with zeros": (best_of_rank_one, TALL.T),
    "the null space of a tall matrix": (
        lambda a: (svd(a).Vh[-1] @ DIRECTION) ** 2,
        TALL + np.diag([0, 1, 0, 0])[:, :3],
    ),
}


@pytest.mark.parametrize("name", UNUSED)
def test_the_other_vectors_have_their_gradient(name):
    f, a = UNUSED[name]
    gradcheck(f, a)
    jacobian = mg.jacobian(f)(a)
    np.testing.assert_allclose(mg.jvp(f, (a,), (np.ones_like(a),))[1], jacobian.sum((-2, -1)), atol=1e-12)
    gradient = mg.grad(lambda a: f(a).sum())
    np.testing.assert_allclose(
        mg.vmap(gradient)(np.stack([a, a]))[1], jacobian.reshape(-1, *a.shape).sum(0), atol=1e-12
    )


def logarithm(a):
    values, vectors = eigh(a)
    return vectors * np.log(values) @ vectors.T


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: eigh(a)[1][0, 0], SQUARE),
        (lambda a: logarithm(a)[0, 1], np.eye(3)),  # each vector's gradient is 0, and the true slope is 1/2
        (lambda a: svd(a).U[1, 1], TALL),
        (lambda a: svd(a).U[2, 2], TALL + np.diag([0, 1, 0, 0])[:, :3]),
        (lambda a: mg.grad(lambda a: np.sum(eigh(a)[0] ** 2))(a)[0, 1], np.eye(3)),
    ],
)
def test_what_rests_on_an_arbitrary_vector_is_nan_and_never_a_wrong_number(f, a):
    assert np.isnan(mg.grad(f)(a)).any()
