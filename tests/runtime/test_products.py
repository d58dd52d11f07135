"""The tuned matrix product, at sizes that cross the edges of its tiles, panels and blocks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minigrad as mg
from tests.compiler.thresholds import lowered
from tests.transforms.agreement import assert_same, compiled, normal

sizes = st.integers(1, 40) | st.sampled_from([64, 65, 193, 400, 600])
flags = st.booleans()


def product(a, b, a_flipped=False, b_flipped=False, packed=False):
    """a @ b, from matrices that may lie transposed. A weight that a loop uses at each step is packed."""

    def f(a, b):
        a, b = a.T if a_flipped else a, b.T if b_flipped else b
        return mg.scan(lambda h, _: (h, h @ b), a, None, length=2, axis=0)[1][1] if packed else a @ b

    with compiled():
        return mg.jit(f)(a.T.copy() if a_flipped else a, b.T.copy() if b_flipped else b)


@given(sizes, sizes, sizes, flags, flags, flags, st.sampled_from("fd"), st.integers(1, 5))
def test_any_size_layout_and_thread_count(M, K, N, a_flipped, b_flipped, packed, dtype, threads):
    a, b = normal(M, K, dtype=dtype), normal(K, N, seed=1, dtype=dtype)
    with lowered(threads, {"passes.machine.WORTH_A_THREAD": 1000}):
        assert_same(product(a, b, a_flipped, b_flipped, packed), a @ b, tolerance=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize(("M", "K", "N"), [(20, 37, 21), (150, 200, 170), (330, 150, 70)])
def test_where_a_begins_with_zeros(M, K, N, flipped):
    for zeros in np.s_[:9], np.s_[:, :9], np.s_[:], np.s_[:9, 1:], np.s_[1:, :9]:
        for odd in 1.0, np.nan, np.inf:
            a, b = normal(M, K), normal(K, N, seed=1)
            a[zeros], b[5, -1] = 0, odd
            with np.errstate(invalid="ignore"):
                assert_same(product(a, b, flipped), np.einsum("ik,kj->ij", a, b))
