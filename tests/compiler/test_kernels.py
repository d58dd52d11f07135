import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from minigrad.compiler.cpu import cpu
from minigrad.compiler.products import matmul

import minigrad as mg
from tests.transforms.agreement import assert_same, normal

FUNCTIONS = [
    np.exp,
    np.expm1,
    np.log,
    np.log1p,
    np.tanh,
    mg.sigmoid,
    np.sqrt,
    np.sign,
    lambda x: np.logaddexp(x, x * x),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_are_accurate_everywhere(dtype):
    info = np.finfo(dtype)
    sizes = [
        *np.geomspace(float(info.smallest_subnormal), info.max / 2, 3000),
        *np.linspace(0, 30, 5000),
        np.inf,
        np.nan,
    ]
    sizes += [*np.linspace(85, 106, 500), *np.linspace(705, 750, 500), *np.linspace(0.99, 1.01, 500)]
    x = np.concatenate([sizes, np.negative(sizes)]).astype(dtype)
    ys = mg.scan(lambda h, x: (h, [f(x) for f in FUNCTIONS]), (), x[None, None])[1]
    with np.errstate(all="ignore"):
        for f, y in zip(FUNCTIONS, ys):
            expected = (f(x) if f is FUNCTIONS[-1] else f(x.astype(np.longdouble))).astype(dtype)
            np.testing.assert_allclose(
                y[0, 0], expected, rtol=4 * info.eps, atol=info.tiny * (f is mg.sigmoid) + 2 * info.smallest_subnormal
            )


sizes = st.integers(1, 40) | st.sampled_from([64, 65, 193, 600])


@given(sizes, sizes, sizes, st.sampled_from("CF"), st.sampled_from("CF"), st.booleans(), st.sampled_from("fd"))
def test_matmul(M, K, N, a_order, b_order, constant, dtype):
    a, b = np.asarray(normal(M, K), dtype, a_order), np.asarray(normal(K, N, seed=1), dtype, b_order)
    assert_same([matmul(a, b, constant)], [a @ b], tolerance=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("zeros", [np.s_[:9], np.s_[:, :9], np.s_[:], np.s_[:9, 1:], np.s_[1:, :9]])
@pytest.mark.parametrize("odd", [1.0, np.nan, np.inf])
@pytest.mark.parametrize(("M", "K", "N"), [(20, 37, 21), (150, 200, 170), (330, 150, 70)])
def test_matmul_where_a_begins_with_zeros(M, K, N, odd, zeros, order):
    a, b = np.array(normal(M, K), order=order), normal(K, N, seed=1)
    a[zeros], b[5, -1] = 0, odd
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(matmul(a, b), (a[:, :, None] * b).sum(1), atol=1e-12)


CHECK = """
import numpy as np, minigrad as mg
from tests.transforms.agreement import *
assert_scan_equals_unroll(mg.lstm_cell, *lstm_arguments(13, 4, 5, 19, np.float32), tolerance=2e-6)
"""


def start(script, **environment):
    return subprocess.Popen(
        [sys.executable, "-W", "error", "-c", script],
        env=os.environ | environment,
        cwd=os.path.dirname(__file__) + "/../..",
    )


@pytest.mark.skipif("+avx2" not in cpu().features, reason="needs a CPU that can also run the narrower vectors")
@pytest.mark.parametrize(("name", "features", "width"), [("haswell", "+avx,+avx2,+fma", 32), ("generic", "", 16)])
def test_narrower_vectors(name, features, width):
    script = f"{CHECK}\nfrom minigrad.compiler.cpu import cpu\nassert cpu().vector_bytes == {width}"
    assert start(script, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features).wait() == 0


def test_the_tile_shape_of_arm_processors():
    patch = "import minigrad.compiler.cpu as c; c.Cpu.tile_rows, c.Cpu.tile_vectors, c.Cpu.vector_bytes = 5, 4, 16"
    assert start(f"{patch}\n{CHECK}", MINIGRAD_CACHE=os.devnull).wait() == 0


UPDATE = """
import sys, numpy as np, minigrad as mg
p = np.ones(20000)
mg.set_threads(1)
mg.SGD(0.25).update([p], [p * 2])
assert (p == 0.5).all() and ("numba" in sys.modules) in {}
"""


def test_the_cache_survives_races_and_damage_and_spares_later_processes_numba(tmp_path):
    def run(compiles, count=1, folder=tmp_path):
        processes = [start(UPDATE.format(compiles), MINIGRAD_CACHE=str(folder)) for _ in range(count)]
        assert [process.wait() for process in processes] == [0] * count

    run([True, False], count=3)
    run([False])
    first, second, third, *_ = sorted(tmp_path.iterdir())
    first.write_bytes(second.read_bytes())
    second.write_bytes(b"")
    third.write_bytes(third.read_bytes()[:200] + b"\xcc" * 64 + third.read_bytes()[264:])
    run([True])
    run([False])
    run([True], folder=first / "not a folder")
