"""Backward passes that are right only for contiguous arrays."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import minigrad as mg
from minigrad.testing import GradientMismatch, fuzz, gradcheck
from tests.testing.corpus import norm_layer, norm_layer_vjp, softmax, softmax_vjp, x5, x34


def in_memory_order(a):
    return a.ravel("K").reshape(a.shape)


def by_pointer(a):
    """What a C kernel reads if it takes the last axis to be contiguous."""
    return as_strided(a, a.shape, (*a.strides[:-1], a.itemsize)) if a.strides[-1] > a.itemsize and a.ndim == 1 else a


def ignoring_zero_strides(a):
    return as_strided(a, a.shape, a.copy().strides) if 0 in a.strides else a


READERS = {"transposed": (in_memory_order, x34), "strided": (by_pointer, x5), "broadcast": (ignoring_zero_strides, x34)}


@pytest.mark.parametrize("layout", READERS)
def test_a_misread_upstream_gradient(layout):
    read, x = READERS[layout]
    with pytest.raises(GradientMismatch, match=f"upstream gradient is {layout}"):
        gradcheck(np.square, x, vjp=lambda g, x: 2 * read(g) * x)
    gradcheck(np.square, x, vjp=lambda g, x: 2 * read(g) * x, layouts=False)


@pytest.mark.parametrize("layout", READERS)
def test_a_misread_argument(layout):
    read, x = READERS[layout]
    with pytest.raises(GradientMismatch, match=f"w is {layout}") as caught:
        gradcheck(lambda x, w: x * w, x, x, vjp=lambda g, x, w: (g * read(w), g * x))
    assert caught.value.argument == "x"


def test_a_misread_argument_in_the_forward_pass():
    with pytest.raises(GradientMismatch, match="changes f's output too"):
        gradcheck(lambda x: 2 * in_memory_order(x), x34, vjp=lambda g, x: 2 * g)


def test_two_passes_that_misread_alike_are_caught_by_a_reference():
    def f(x):
        return np.sum(in_memory_order(x) * x34)

    def vjp(g, x):
        return g * (x34 if not x.flags.f_contiguous else x34.reshape(x.shape[::-1]).T)

    assert "another output" in str(gradcheck(f, x34, vjp=vjp))
    with pytest.raises(GradientMismatch, match="reference"):
        gradcheck(f, x34, vjp=vjp, like=lambda x: np.sum(x * x34))


def test_fuzz_varies_layouts_for_a_primitive():
    double = mg.primitive(lambda x: 2 * x, lambda g, out, x: 2 * in_memory_order(g))
    with pytest.raises(GradientMismatch, match=r"(?s)depends on the memory layout.*N=2, D=2"):
        fuzz(double, "x: N D")


def test_a_function_that_refuses_a_layout_is_noted():
    def f(x):
        assert x.flags.c_contiguous
        return 2 * x

    assert "refuses a transposed x" in gradcheck(f, x34, vjp=lambda g, x: 2 * g).notes[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("f", "vjp"), [(softmax, softmax_vjp), (norm_layer, norm_layer_vjp)])
def test_another_order_of_summing_is_no_fault(f, vjp, dtype):
    assert fuzz(f, "x: N D", vjp, sizes={"N": (1, 2), "D": (8, 12)}, dtype=dtype, max_examples=8).passed == 8
