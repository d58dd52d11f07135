"""The guard zones themselves, and the faults that they have found."""

from unittest.mock import patch

import numpy as np
import pytest

import minigrad as mg
from minigrad.runtime import job_layout
from minigrad.runtime.executable import Linked
from minigrad.runtime.linking import Linker
from tests.compiler.guard_zones import can_guard, guard_zones
from tests.compiler.thresholds import lowered
from tests.transforms.agreement import assert_jit_equals, compiled

pytestmark = pytest.mark.skipif(not can_guard, reason="needs mprotect")


def test_a_kernel_that_writes_beyond_a_buffer_of_the_arena_is_caught():
    address = Linker._address

    def one_further(linker, view):
        address(linker, view.strided(view.strides, view.buffer.argument is None))

    with patch.object(Linker, "_address", one_further), guard_zones(), pytest.raises(AssertionError, match="outside"):
        mg.jit(lambda x: x / np.sum(x))(np.ones(5))


def test_a_result_that_numpy_gave_after_a_false_alarm_does_not_count_as_compiled():
    def alarming(linked, call):
        call[job_layout.TEMPLATE] = 1

    with patch.object(Linked, "run", alarming), pytest.raises(AssertionError, match="NumPy gave"), compiled():
        mg.jit(lambda x: x + x)(np.ones(3))


@pytest.mark.parametrize(("wide", "narrow"), [("f4", "f2"), ("i8", "i4"), ("i8", "i1"), ("i4", "u2"), ("f8", "f4")])
@pytest.mark.parametrize("row", [2, 9, 17])
def test_narrowing_the_last_element_of_a_compiled_in_row_writes_no_more_than_that(wide, narrow, row):
    with lowered(thresholds={"lowering.to_kernel.MANY_ROWS": 1}), guard_zones():
        assert_jit_equals(lambda x: np.maximum(x, x[0]).astype(narrow), np.arange(row, dtype=wide))


@pytest.mark.parametrize("bad", [5, -6])
def test_an_id_out_of_range_is_an_error_even_if_only_a_gradient_is_asked_for(bad):
    with guard_zones(), pytest.raises(IndexError, match="out of bounds"):
        mg.jit(mg.grad(lambda table, ids: np.sum(table[ids])))(np.ones((5, 3)), np.array([0, bad]))
