"""Peak memory is true: it is held to what the system saw in a fresh process."""

import sys
import tracemalloc

import numpy as np
import pytest

from minigrad import bench, buffers
from tests.runtime.processes import run

FRESH = """
import re
from pathlib import Path
import numpy as np
import minigrad as mg
from minigrad import bench

def resident(key):
    return 1024 * int(re.search(key + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

def block(h):
    for _ in range(20):
        h = np.tanh(h)
    return h

def chain(h):
    for _ in range(10):
        h = mg.checkpoint(block)(h)
    return h.sum()

def loop(xs):
    return mg.scan(lambda h, x: (np.tanh(h * x + 1),) * 2, np.zeros(len(xs)), xs)[1].sum()

f, x = {case}
mg.grad(f)(x[:8])  # loads the code
Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
before = resident("VmRSS")
mg.grad(f)(x)
real = resident("VmHWM") - before
with mg.profile() as p:
    mg.grad(f)(x)
measured = bench.compare(f, x, routes=["as written"], seconds=0, progress=False)["as written"].peak_bytes
assert real > 3e7 and 0.8 < measured / real < 1.25 and 0.6 < p.peak_bytes / real < 1.1, (real, measured, p.peak_bytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("case", ["chain, np.ones(200_000)", "loop, np.ones((64, 50_000))"])
def test_both_peaks_are_near_that_of_a_fresh_process(case):
    run(FRESH.format(case=case))


def test_memory_that_is_used_again_counts_again():
    def borrow():
        return buffers.zeros((1_000_000,), np.dtype(float))

    borrow()
    assert all(8e6 < bench.peak_bytes(borrow) < 9e6 for _ in range(2))


def test_the_callers_own_tracing_goes_on():
    tracemalloc.start()
    try:
        held = np.ones(1_000_000)
        assert bench.peak_bytes(held.sum) < 1e5 and tracemalloc.is_tracing()
    finally:
        tracemalloc.stop()
