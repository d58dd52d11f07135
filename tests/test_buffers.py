import subprocess
import sys
from collections import defaultdict, deque

import numpy as np

from minigrad import buffers
from minigrad.compiler import threads


def test_memory_is_reused_but_never_while_a_view_of_it_lives(monkeypatch):
    monkeypatch.setattr(buffers, "_pool", defaultdict(deque))  # with none of the blocks that other tests left

    def make():
        return buffers.empty((77_777,), np.dtype(float))

    array = make()
    address, view = array.ctypes.data, array[5:].reshape(-1, 2).T
    assert buffers.address(array) == address and address % 64 == 0
    del array
    assert make().ctypes.data != address
    del view
    assert make().ctypes.data == address


def test_importing_and_small_inputs_load_nothing_heavy():
    script = """
import sys, numpy as np, minigrad as mg
mg.grad(mg.linear_cross_entropy)(np.ones((2, 3)), np.ones((3, 4)), np.ones(4), [0, 1])
assert not {"numba", "llvmlite", "hypothesis", "plotly", "rich", "click"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_threaded_copy_is_used_only_where_it_is_right():
    threads.wake(1)  # copies are threaded once there are workers
    source = np.arange(60_002.0).reshape(2, -1)
    for view in source, source.T, source[:, ::2], source[::-1]:
        np.testing.assert_array_equal(buffers.copy(view), view)
