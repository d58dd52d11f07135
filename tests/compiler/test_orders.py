"""Short last axes: where they lie in memory, that loops have them written out, and that no result changes."""

from contextlib import nullcontext

import numpy as np
import pytest

import minigrad as mg
from minigrad.compiler.lowering.arena import Arena
from minigrad.compiler.lowering.steps import Loop, kernel_steps
from minigrad.compiler.passes.orders import Orders
from minigrad.runtime.executable import Executable
from tests.compiler.graphs import graph_of
from tests.compiler.guard_zones import can_guard, guard_zones
from tests.compiler.test_step_passes import steps_of
from tests.compiler.thresholds import lowered
from tests.transforms.agreement import assert_jit_equals, assert_scan_equals_unroll, executions, normal

N = 1001
MIXING = {
    "a norm": lambda x: x / np.sqrt(np.sum(x * x, -1, keepdims=True)),
    "a cross product": lambda x: np.cross(x, np.sin(x)),
    "a softmax of a stack": lambda x: mg.softmax(np.stack([x[:, 0], x[:, 1] * x[:, 2]], -1)),
    "small matrices": lambda x: (x[:, :, None] * x[:, None]) @ x[:, :, None],
    "a Jacobian": mg.vmap(mg.jacobian(lambda v: v[::-1] * (v @ v))),
    "running sums": lambda x: np.cumsum(x, 1) * np.cumprod(x, 1),
    "constant ids": lambda x: x[:, [2, 0, 0]] * x,
    "a gradient of slices": mg.grad(lambda x: np.sum(x[:, 1:] * np.sin(x[:, :-1]))),
}


@pytest.mark.parametrize("name", MIXING)
def test_a_function_of_short_rows_is_one_loop_along_the_long_axis(name):
    assert [step.sizes for step in steps_of(graph_of(MIXING[name], (N, 3)))] == [(N,)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", MIXING)
def test_it_gives_numpys_result(name, dtype):
    assert_jit_equals(MIXING[name], normal(N * 3, dtype=dtype).reshape(N, 3), tolerance=100 * np.finfo(dtype).eps)


def test_rows_that_are_treated_alike_stay_as_they_are():
    graph = graph_of(lambda x, y: np.sin(x) * y + 1, (N, 3), (N, 3))
    assert Orders(graph).of((N, 3)) == [0, 1] and [step.sizes for step in steps_of(graph)] == [(3 * N,)]


def test_a_function_too_large_to_write_out_still_has_long_vectors():
    with lowered(thresholds={"passes.orders.MOST_UNROLLED": 5}):
        steps = steps_of(graph_of(MIXING["a norm"], (N, 3)))
    assert len(steps) > 1 and {step.sizes[-1] for step in steps} == {N}


def test_the_state_and_the_tape_of_a_scan_have_their_long_axis_last():
    def cell(q, x):
        return np.cross(q, np.tanh(q * x)) + q / 2, np.sum(q)

    with lowered(), executions() as ran:
        assert_scan_equals_unroll(cell, normal(100, 3), normal(20), axis=0)
    forward, backward = (executable for executable in ran if isinstance(executable, Executable))
    assert (20, 3, 100) in [y.shape for y in forward.graph.outputs]
    for executable in forward, backward:
        loops = [step for step in kernel_steps(executable.steps(1)) if isinstance(step, Loop)]
        in_steps = [view for loop in loops if any(v.moves for v in loop.views("load")) for view in loop.views("load")]
        assert in_steps and {view.strides[-1] for view in in_steps if view.strides} <= {0, 1}


@pytest.mark.parametrize("dtype", ["?", "i1", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("columns", [2, 3, 4, 7])
@pytest.mark.parametrize("rows", [1024, 1025])
def test_interleaved_columns_are_read_and_written_within_their_arrays(rows, columns, dtype):
    x = (3 * normal(rows * columns)).round().astype(dtype).reshape(rows, columns)
    with guard_zones() if can_guard else nullcontext():
        for _ in range(3):  # the arrays lie against the end of their pages, and then against the start
            assert_jit_equals(lambda x: (np.maximum(x, np.roll(x, 1, 1)), x[:, -1] > x[:, 1]), x)


def test_a_narrow_axis_that_is_summed_gives_way_unless_the_caller_sees_it():
    def nearest(x, centres):
        return np.sum((x[:, None] - centres) ** 2, -1).min(1)

    assert Orders(graph_of(nearest, (N, 10), (20, 10))).of((N, 20, 10)) == [1, 2, 0]
    assert Orders(graph_of(lambda x: np.sum(x * x, -1), (N, 10))).of((N, 10)) == [0, 1]
    assert_jit_equals(nearest, normal(N, 10), normal(20, 10))


def test_the_differences_of_all_pairs_are_never_stored():
    gradient = mg.grad(lambda x, y: np.sum(np.min(np.sum((x[:, None] - y) ** 2, -1), 1)), 1)
    assert Arena(steps_of(graph_of(gradient, (300, 40), (50, 40)))).size < 300 * 50 * 40
    assert_jit_equals(gradient, normal(300, 40), normal(50, 40))


def test_a_write_at_constant_ids_among_short_rows():
    def f(x):
        y = np.cross(x, np.sin(x))
        y[:, [2, 0, 2]] = x
        return y * x

    assert_jit_equals(f, normal(N, 3))


def test_a_narrow_axis_stays_last_in_rows_that_are_looked_up():
    def lengths(table):
        return np.sum(table[np.arange(N) % 20] ** 2, -1)

    assert Orders(graph_of(lengths, (20, 10))).of((N, 10)) == [0, 1]


def test_a_tape_with_two_short_axes_is_put_back_in_order_for_the_backward_pass():
    def cell(q, x):
        return np.tanh(q * x + np.sum(q * q, -1, keepdims=True) / 9), np.sum(q)

    with lowered(), executions() as ran:
        assert_scan_equals_unroll(cell, normal(100, 2, 3), normal(20), axis=0)
    assert (20, 2, 3, 100) in [y.shape for y in ran[0].graph.outputs]


@pytest.mark.parametrize("axis", [1, 2])
def test_a_running_sum_along_either_of_two_short_axes(axis):
    def f(x):
        return np.cumsum(x, axis) * x[:, :, ::-1]

    assert Orders(graph_of(f, (N, 2, 3))).to_unroll((N, 2, 3)) == [1, 2]
    assert_jit_equals(f, normal(N, 2, 3))
