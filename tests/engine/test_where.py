"""What `where` discards contributes exactly 0, and no other 0 × infinity does."""

import numpy as np
import pytest

import minigrad as mg

X = np.array([0.0, 4.0])
KEEP = X > 0


def twice(x):
    root = np.sqrt(x)
    return np.where(KEEP, root, 0) + np.where(~KEEP, 1, root)


def once_unmasked(x):
    root = np.sqrt(x)
    return np.where(KEEP, root, 0) + root * 0


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: np.where(KEEP, np.sqrt(x), 0), [0, 0.25]),
        (lambda x: np.where(KEEP, np.where(x < 9, np.sqrt(x) * 2, 0), x), [1, 0.5]),
        (lambda x: np.where(KEEP[::-1], np.sqrt(x).reshape(2, 1).T[0, ::-1], 0), [0, 0.25]),
        (lambda x: np.where(np.tile(KEEP, 2), np.concatenate([np.sqrt(x), x]), 0), [0, 1.25]),
        (lambda x: np.where(KEEP, np.sqrt(x) * np.ones((3, 1)), 0), [0, 0.75]),
        (lambda x: np.where(KEEP, mg.checkpoint(np.sqrt)(x), 0), [0, 0.25]),
        (lambda x: mg.checkpoint(lambda y: np.where(KEEP, y, 0))(np.sqrt(x)), [0, 0.25]),
        (twice, [0, 0.5]),
        (once_unmasked, [np.nan, 0.25]),
        (lambda x: np.sqrt(x) ** 2, [np.nan, 1]),
        (lambda x: np.where(~KEEP, np.sqrt(x) ** 2, 0), [np.nan, 0]),
    ],
)
def test_gradient(f, expected):
    np.testing.assert_array_equal(mg.grad(lambda x: f(x).sum())(X), expected)


def test_second_derivative():
    second = mg.grad(lambda x: mg.grad(lambda y: np.where(KEEP, np.sqrt(y), 0).sum())(x).sum())
    np.testing.assert_array_equal(second(X), [0, -1 / 32])
