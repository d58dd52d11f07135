"""The cache of machine code. A process that imports Numba is slow, so these tests start as few of those as they can."""

import errno
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import minigrad as mg
from minigrad.runtime import cache, linking
from tests.compiler.thresholds import lowered
from tests.runtime.processes import run
from tests.transforms.agreement import assert_scan_equals_unroll, lstm_arguments

ONE_LOOP = """
import sys, numpy as np, minigrad as mg
x = np.arange(6.0)
assert mg.jit(lambda x: x + x)(x).tolist() == [0, 2, 4, 6, 8, 10]
"""
MORE_LOOPS_WITHOUT_NUMBA = f"""{ONE_LOOP}
assert [mg.jit(f)(x) for f in (np.sum, np.max, np.min)] == [15, 5, 0]
assert "numba" not in sys.modules
"""


def test_it_survives_races_and_damage_and_spares_later_processes_numba(tmp_path):
    run(ONE_LOOP, count=2, MINIGRAD_CACHE=str(tmp_path))
    earlier = set(tmp_path.iterdir())
    run(MORE_LOOPS_WITHOUT_NUMBA, MINIGRAD_CACHE=str(tmp_path))
    entries = {path: path.read_bytes() for path in tmp_path.iterdir()}

    first, second, third = entries.keys() - earlier
    damage = {first: entries[second], second: b"", third: entries[third][:200] + b"\xcc" * 64 + entries[third][264:]}
    for path, bad in damage.items():
        path.write_bytes(bad)
    run(MORE_LOOPS_WITHOUT_NUMBA, MINIGRAD_CACHE=str(tmp_path))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == entries


def test_neither_numbas_settings_nor_an_unwritable_folder_stop_a_first_compile(tmp_path):
    (tmp_path / "file").touch()
    script = f"{ONE_LOOP}assert 'numba' in sys.modules"
    run(script, MINIGRAD_CACHE=str(tmp_path / "file" / "folder"), NUMBA_DISABLE_JIT="1", NUMBA_OPT="0")


@pytest.mark.parametrize("step", ["write_bytes", "replace"])
def test_a_write_that_fails_leaves_nothing(tmp_path, step):
    with patch.object(Path, step, side_effect=OSError(errno.ENOSPC, "No space left on device")) as failing:
        cache._write(tmp_path / "entry.bin", b"code")
    assert failing.called and not any(tmp_path.iterdir())


def test_new_shapes_need_no_new_kernels():
    """No side of a product is so narrow here that the product is turned round, which would take another loop."""

    def cell(*args):  # not marked `pure`, so no earlier test's program is kept for it
        return mg.lstm_cell(*args)

    def kernels_for(*sizes):
        with lowered(), patch.object(linking, "loop_kernel", wraps=linking.loop_kernel) as loop_kernel:
            assert_scan_equals_unroll(cell, *lstm_arguments(*sizes, np.float32), tolerance=1e-5)
        return {call.args for call in loop_kernel.call_args_list}

    assert kernels_for(2, 7, 9, 11) == kernels_for(5, 6, 10, 17) == kernels_for(9, 3, 12, 20) != set()
