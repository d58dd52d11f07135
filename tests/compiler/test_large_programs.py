"""What shows only at full size, with the compiler's thresholds as they are."""

import sys
import tracemalloc

import numpy as np
import pytest

import minigrad as mg
from minigrad import buffers
from tests.compiler.thresholds import UNROLLED, lowered
from tests.transforms.agreement import assert_jit_equals, assert_same, assert_scan_equals_unroll, compiled, normal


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

    with lowered(thresholds=UNROLLED):
        assert_scan_equals_unroll(cell, normal(*shape), normal(3, *shape), normal(*shape, seed=1), axis=0)


def test_a_biases_gradient_in_float32_is_a_sum_of_short_sums():
    def gradient(dtype):
        xs, W, g = (x.astype("f4").astype(dtype) for x in (normal(16, 2000, 8), normal(8, 8) / 4, normal(16, 2000, 8)))
        b, h = np.zeros(8, dtype), np.zeros((16, 8), dtype)
        return mg.vjp(lambda b, W: mg.scan(mg.rnn_cell, h, xs, W, W, b)[1], b, W)[1](abs(g))[0]

    with lowered(), compiled():
        np.testing.assert_allclose(gradient("f4"), gradient("f8"), rtol=1e-6)


def with_peak(f, *args):
    """The result of compiled code, and the most bytes that a second call takes."""
    with lowered(), compiled():
        f(*args)
        buffers._idle.clear()
        tracemalloc.start()
        try:
            return f(*args), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize(
    "cell",
    [
        lambda s, x, a: ((s[0] + x, s[1] + x), a * 2),
        lambda s, x, a: ((s[0] + x, s[1]), None),
        lambda s, x, a: ((s[0] + x, s[1]), s[1]),
        lambda s, x, a: ((np.sin(np.sin(np.sin(s[0] + x))), s[1] * x), None),
    ],
)
def test_tiles_do_not_each_copy_what_is_not_tied_to_them(cell):
    a, xs = normal(100_000), np.arange(3.0)
    got, peak = with_peak(lambda: mg.scan(cell, (a, a), xs, a, axis=0))
    assert_same(got, mg.unroll(cell, (a, a), xs, a, axis=0))
    assert peak < 20 * a.nbytes


def test_argmax_takes_no_memory_for_each_element():
    x = np.zeros(3_000_000, np.int8)
    x[[2_999_001, 2_999_500]] = 1
    got, peak = with_peak(mg.jit(lambda x: x.argmax()), x)
    assert got == 2_999_001 and peak < 1.5 * x.nbytes


@pytest.mark.parametrize("wrap", [lambda f: f, mg.jit], ids=["bare", "under jit"])
def test_a_scan_over_checkpointed_blocks_keeps_one_state_for_each(wrap):
    def block(h, xs, W):
        return mg.scan(lambda h, x, W: (np.tanh(h @ W + x), np.sum(h)), h, xs, W, axis=0)

    def gradient(cell):
        return wrap(mg.grad(lambda W, xs: np.sum(mg.scan(cell, np.ones((32, 32)), xs, W, axis=0)[1] ** 2)))

    args = normal(32, 32), normal(50, 50)
    (expected, plain), (got, saving) = (with_peak(gradient(cell), *args) for cell in (block, mg.checkpoint(block)))
    assert_same(got, expected)
    assert saving < min(plain / 2, 4 * 100 * 32 * 32 * 8)


def test_a_chain_longer_than_pythons_stack():
    length = sys.getrecursionlimit() + 200

    def chain(x):
        for _ in range(length):
            x = x + 1
        return x

    with lowered(thresholds={"lowering.fuse.LONGEST": 1, **UNROLLED}):  # each result takes over its operand's memory
        assert_jit_equals(chain, np.arange(2.0))
