"""Other processors than this one, and fewer of them."""

import builtins
import io
import os
import sys

import pytest

import minigrad as mg
from minigrad.runtime import threads
from minigrad.runtime.cpu import cpu
from tests.runtime.processes import run

CHECK = """
import numpy as np, minigrad as mg
from tests.transforms.agreement import *
assert_scan_equals_unroll(mg.lstm_cell, *lstm_arguments(13, 4, 5, 19, np.float32), tolerance=2e-6)
"""


@pytest.mark.skipif("+avx2" not in cpu().features, reason="needs a processor that can also run the narrower vectors")
def test_the_vectors_of_avx2():
    script = f"from minigrad.runtime.cpu import cpu\nassert cpu().machine.vector_bytes == 32\n{CHECK}"
    run(script, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma", MINIGRAD_THREADS="1")


def test_the_tiles_of_arm_on_the_plainest_instructions():
    script = """
import minigrad.runtime.cpu as module
module.Machine = lambda *sizes, Machine=module.Machine: Machine(16, 5, 4)
assert module.cpu().machine[:3] == (16, 5, 4)
"""
    run(script + CHECK, NUMBA_CPU_NAME="generic", MINIGRAD_THREADS="1")


def test_neither_we_nor_numba_generate_code_for_a_snapdragon(tmp_path):
    """LLVM aborts on that model. So it does on x86, which has no processor of that name."""
    script = """
import llvmlite.binding as llvm, numba, numpy as np, minigrad as mg
llvm.get_host_cpu_name = lambda: "oryon-1"
theirs = numba.njit(lambda: 0)  # never called, but Numba chooses its target here
assert mg.jit(lambda x: x + x)(np.arange(3.0)).tolist() == [0, 2, 4]
"""
    run(script, MINIGRAD_CACHE=str(tmp_path), NUMBA_CPU_FEATURES="")
    assert any(tmp_path.iterdir())


@pytest.fixture
def unset(monkeypatch):
    monkeypatch.setattr(threads, "_count", 0)
    monkeypatch.delenv("MINIGRAD_THREADS", raising=False)


@pytest.mark.skipif(sys.platform != "linux", reason="quotas are Linux's")
@pytest.mark.parametrize(("quota", "count"), [("250000 100000", 3), ("50000 100000", 1), ("max 100000", 64)])
def test_a_containers_quota_limits_the_threads(quota, count, unset, monkeypatch):
    import loky  # noqa: F401  # before files are faked

    path, exists, opened = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(os.path, "exists", lambda name: name == path or ("cgroup" not in str(name) and exists(name)))
    monkeypatch.setattr(builtins, "open", lambda f, *a, **k: io.StringIO(quota) if f == path else opened(f, *a, **k))
    assert mg.get_threads() == count


def test_the_environment_sets_the_threads(unset, monkeypatch):
    for bad in "0", "-1", "two", "1.5":
        monkeypatch.setenv("MINIGRAD_THREADS", bad)
        with pytest.raises(mg.InputError, match="MINIGRAD_THREADS"):
            mg.get_threads()
    monkeypatch.setenv("MINIGRAD_THREADS", "7")
    assert mg.get_threads() == 7
