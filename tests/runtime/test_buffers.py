import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minigrad as mg
from minigrad import buffers
from tests.runtime.processes import run

F64 = np.dtype(float)


@pytest.fixture
def idle(monkeypatch):
    """With none of the blocks that other tests left."""
    monkeypatch.setattr(buffers, "_idle", {})
    return buffers._idle


def test_memory_is_reused_but_never_while_a_view_of_it_lives(idle):
    array = buffers.empty((77_777,), F64)
    address, view = array.ctypes.data, array[5:].reshape(-1, 2).T
    assert address % 64 == 0
    del array
    assert buffers.empty((77_777,), F64).ctypes.data != address
    del view
    assert buffers.empty((77_777,), F64).ctypes.data == address


def test_a_block_is_as_large_as_was_asked(idle):
    for size in [*range(1, 300, 7), *range(65_000, 200_000, 997)]:
        block, _ = buffers.borrow(size)
        assert 0 <= block.address - block.memory.ctypes.data <= block.memory.size - size


def test_idle_memory_is_limited(idle, monkeypatch):
    monkeypatch.setattr(buffers, "KEPT", 1 << 21)
    for size in range(10_000, 600_000, 10_000):
        buffers.empty((size,), F64)
        assert sum(size * len(blocks) for size, blocks in idle.items()) <= buffers.KEPT


def test_threads_never_share_a_block():
    gradient = mg.grad(lambda x: np.sum(x * x))

    def work(k):
        xs = [np.full(n, k + 1.0) for n in (9000, 12000, 16000, 20000)]
        return all(np.array_equal(gradient(x), 2 * x) for x in xs * 60)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)


def test_copies_of_any_layout():
    source = np.arange(60_002.0).reshape(2, -1)
    for view in source, source.T, source[:, ::2], source[::-1], source.astype(">f8"):
        copy = buffers.copy(view)
        np.testing.assert_array_equal(copy, view, strict=True)
        assert not np.shares_memory(copy, view)


def test_importing_under_a_debugger_does_no_harm_and_loads_nothing_heavy():
    run("""
import sys, numpy as np
def tracer(frame, event, arg):
    if frame.f_code.co_filename.endswith("buffers.py"):
        frame.f_locals
        return tracer
sys.settrace(tracer)
import minigrad as mg
a, b = mg.tensor(np.full(20000, 1.0)), mg.tensor(np.full(20000, 7.0))
assert (a.data[0], b.data[0]) == (1, 7)
mg.grad(mg.linear_cross_entropy)(np.ones((2, 3)), np.ones((3, 4)), np.ones(4), [0, 1])
assert not {"numba", "llvmlite", "hypothesis", "plotly", "rich", "click"} & set(sys.modules)
""")
