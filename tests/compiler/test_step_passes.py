"""From a graph to steps, and from steps to kernels and places in memory. Nothing here runs compiled code."""

import random
from itertools import combinations

import numpy as np
import pytest

import minigrad as mg
from minigrad.compiler.lowering import arena
from minigrad.compiler.lowering.steps import Loop, Parallel, Product, Repeat, kernel_steps, text, writes
from minigrad.compiler.lowering.to_kernel import to_kernel
from minigrad.compiler.lowering.views import Buffer, View
from minigrad.compiler.schedule import optimise, schedule
from minigrad.runtime.linking import Linker
from tests.compiler.graphs import F64, MACHINE, graph_of, scan_of, whole


def steps_of(graph, threads=1):
    machine = MACHINE._replace(threads=threads)
    return schedule(optimise(graph, machine), machine)


@pytest.mark.parametrize(
    ("f", "loops"),
    [
        (lambda x: np.tanh(x * x + 1) * np.exp(-x), 1),
        (lambda x: np.sum(np.sin(x) * x), 1),
        (lambda x: (np.sin(x), np.cos(x)), 1),
        (lambda x: x - np.sin(x).sum(), 2),
        (lambda x: (y := np.sin(x)) / y.T, 2),
        (lambda x: (y := np.sin(x)) / y[::-1], 2),
    ],
)
def test_loops_fuse_if_they_pass_on_elements_one_for_one(f, loops):
    assert [type(step) for step in steps_of(graph_of(f, (8, 8)))] == [Loop] * loops


def test_a_fused_loop_stores_only_its_result_and_has_one_axis():
    (loop,) = steps = steps_of(graph_of(lambda x: np.tanh(x * x + 1), (3, 4, 5)))
    assert loop.sizes == (60,) and len(writes(loop)) == 1 and arena.Arena(steps).size == 0
    assert "tanh" in text(steps)


def test_the_parts_of_a_concatenation_are_made_in_place():
    steps = steps_of(graph_of(lambda x, w: np.concatenate([np.sin(x), x @ w], 1), (9, 8), (8, 16)))
    assert sorted(type(step).__name__ for step in steps) == ["Loop", "Product"] and arena.Arena(steps).size == 0


def test_a_weight_is_packed_once_before_the_repeat():
    steps = steps_of(whole(scan_of(lambda h, w: np.tanh(h @ w), [(8, 32)], [], [(32, 32)])))
    (repeat,) = [step for step in steps if isinstance(step, Repeat)]
    assert [step.a for step in steps if isinstance(step, Product)] == [None]
    assert [step.is_packed for step in repeat.steps if isinstance(step, Product)] == [True]


@pytest.mark.parametrize(("f", "combines"), [(np.sin, False), (np.sum, True)])
def test_only_a_large_loop_is_shared_among_the_threads(f, combines):
    parallel, *rest = steps_of(graph_of(f, (1_000_003,)), threads=3)
    assert isinstance(parallel, Parallel) and len(parallel.tasks) == 3 and len(rest) == combines
    assert sum(loop.sizes[0] for loop in kernel_steps([parallel])) == 1_000_003
    assert [type(step) for step in steps_of(graph_of(f, (1000,)), threads=3)] == [Loop]


def test_things_that_are_needed_at_once_never_overlap():
    for rng in map(random.Random, range(50)):
        starts = sorted(rng.choices(range(12), k=15))
        spans = {k: range(start, start + rng.randint(1, 5)) for k, start in enumerate(starts)}
        sizes = {k: rng.randint(0, 6) for k in spans}
        taken = {k: set(range(start, start + sizes[k])) for k, start in arena.place(spans, sizes).items()}
        assert not any(taken[a] & taken[b] and set(spans[a]) & set(spans[b]) for a, b in combinations(spans, 2))


def test_a_longer_chain_needs_no_more_memory():
    def size(length):
        def chain(x):
            for _ in range(length):
                x = mg.softmax(x) @ x
            return x

        return arena.Arena(steps_of(graph_of(chain, (32, 32)))).size

    assert size(20) < 1.5 * size(4)


def kernel_of(f, *shapes, rounds=1):
    (loop,) = steps_of(graph_of(f, *shapes))
    return to_kernel(loop, MACHINE.vector_bytes, rounds)[0]


def test_a_kernel_does_not_depend_on_sizes_or_on_numbers():
    kernels = {kernel_of(lambda x, y: x * c + y, (n, m), (m,)) for n, m, c in [(3, 4, 2.5), (50, 7, -3.0)]}  # noqa: B023
    assert len(kernels) == 1 and kernel_of(lambda x, y: x * 2.5 + y, (3, 4), (3, 1)) not in kernels


@pytest.mark.parametrize(("row", "rounds", "compiled_in"), [(7, 1, None), (7, 10**6, 7), (700, 10**6, None)])
def test_a_short_row_is_compiled_in_if_it_runs_often(row, rounds, compiled_in):
    assert kernel_of(np.add, (3, row), (row,), rounds=rounds).row == compiled_in


@pytest.mark.parametrize("move", [-1, 1])
def test_the_linker_refuses_a_view_that_leaves_its_buffer(move):
    (loop,) = steps_of(graph_of(np.sin, (5,)))
    with pytest.raises(AssertionError, match="of a buffer of 5"):
        Linker([loop.with_views(lambda view: view.strided(view.strides, move), loop.sizes)], MACHINE)


def test_a_view_is_reshaped_as_numpy_would_without_a_copy():
    memory = np.arange(48.0)
    cube = memory.reshape(4, 3, 4)
    for x in cube, cube.T, cube[::-1], cube[:, :, ::2], cube[::2], cube[:, :1], cube[..., 1:3]:
        view = View(Buffer(48, F64), int(x.flat[0]), tuple(s // 8 for s in x.strides), frozenset())
        for shape in (-1,), (2, -1), (-1, 2), (2, 1, -1, 2):
            expected = x.reshape(shape)
            reshaped = view.reshaped(x.shape, expected.shape)
            assert (reshaped is not None) == np.shares_memory(expected, memory)
            if reshaped:
                places = reshaped.offset + np.tensordot(reshaped.strides, np.indices(expected.shape), 1)
                np.testing.assert_array_equal(places, expected)
