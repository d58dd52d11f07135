"""What shows only at full size, with the compiler's thresholds as they are."""

import numpy as np
import pytest

import minigrad as mg
from tests.compiler.thresholds import lowered
from tests.transforms.agreement import assert_scan_equals_unroll, compiled, normal


@pytest.mark.parametrize("shape", [(2_000_000,), (500_000, 4), (2000, 1000), (2, 250_000, 4)], ids=str)
@pytest.mark.parametrize("threads", [1, 3])
def test_a_long_sum_of_float32_is_as_accurate_as_numpys(shape, threads):
    x, b = np.full(shape, 0.1, np.float32), np.zeros(shape[-1], np.float32)
    with lowered(threads), compiled():
        means = mg.jit(lambda x, b: np.mean(x + b, tuple(range(x.ndim))[-2:]))(x, b)
    np.testing.assert_allclose(means, 0.1, rtol=1e-6)


@pytest.mark.parametrize("shape", [(), (3, 5)])
def test_a_cell_of_a_thousand_ops(shape):
    def cell(h, x, w):
        for _ in range(334):
            h = np.tanh(h * w + x)
        return h, h

    assert_scan_equals_unroll(cell, normal(*shape), normal(3, *shape), normal(*shape, seed=1), axis=0)


def test_a_biases_gradient_in_float32_is_a_sum_of_short_sums():
    def gradient(dtype):
        xs, W, g = (x.astype("f4").astype(dtype) for x in (normal(16, 2000, 8), normal(8, 8) / 4, normal(16, 2000, 8)))
        b, h = np.zeros(8, dtype), np.zeros((16, 8), dtype)
        return mg.vjp(lambda b, W: mg.scan(mg.rnn_cell, h, xs, W, W, b)[1], b, W)[1](abs(g))[0]

    with lowered(), compiled():
        np.testing.assert_allclose(gradient("f4"), gradient("f8"), rtol=1e-6)
