import numpy as np
import pytest

import minigrad as mg
from minigrad.runtime import cache
from tests.runtime.processes import run
from tests.transforms.agreement import assert_scan_equals_unroll, lstm_arguments

SCRIPT = """
import sys, numpy as np, minigrad as mg
x = np.arange(6.0)
assert mg.jit(lambda x: (x - x.sum()) / x.max())(x).tolist() == [-3, -2.8, -2.6, -2.4, -2.2, -2]
assert ("numba" in sys.modules) in {}
"""


def test_it_survives_races_and_damage_and_spares_later_processes_numba(tmp_path):
    run(SCRIPT.format([True, False]), count=2, MINIGRAD_CACHE=str(tmp_path))
    entries = {path: path.read_bytes() for path in sorted(tmp_path.iterdir())}
    run(SCRIPT.format([False]), MINIGRAD_CACHE=str(tmp_path))

    first, second, third, *_ = entries
    first.write_bytes(entries[second])
    second.write_bytes(b"")
    third.write_bytes(entries[third][:200] + b"\xcc" * 64 + entries[third][264:])
    damaged = [path.read_bytes() for path in (first, second, third)]
    run(SCRIPT.format([True]), MINIGRAD_CACHE=str(tmp_path))
    assert sorted(tmp_path.iterdir()) == [*entries]
    assert all(path.read_bytes() != bad for path, bad in zip(entries, damaged))


@pytest.mark.parametrize("setting", [{"NUMBA_DISABLE_JIT": "1"}, {"NUMBA_OPT": "0"}], ids=str)
def test_neither_numbas_settings_nor_an_unwritable_folder_stop_a_first_compile(setting, tmp_path):
    (tmp_path / "file").touch()
    run(SCRIPT.format([True]), MINIGRAD_CACHE=str(tmp_path / "file" / "folder"), **setting)


def test_new_shapes_compile_nothing():
    def kernels_after(*sizes):
        assert_scan_equals_unroll(mg.lstm_cell, *lstm_arguments(*sizes, np.float32), tolerance=1e-5)
        return cache.loop_kernel.cache_info().currsize

    assert kernels_after(3, 4, 5, 6) == kernels_after(2, 7, 9, 11) == kernels_after(4, 5, 7, 13)
