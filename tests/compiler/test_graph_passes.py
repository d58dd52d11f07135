"""Each pass from graph to graph, on its own: that it does its job, and that the interpreter finds no other change."""

from dataclasses import replace

import numpy as np
import pytest

import minigrad as mg
from minigrad.compiler.graphs.graph import Graph, Value
from minigrad.compiler.graphs.scans import as_it_is
from minigrad.compiler.passes.arrange import arrange
from minigrad.compiler.passes.hoist import Hoisting
from minigrad.compiler.passes.parallel_axes import Axes
from minigrad.compiler.passes.prune import prune
from minigrad.compiler.passes.simplify import simplify
from minigrad.engine.op import ArrayType
from tests.compiler.graphs import F64, assert_same_function, graph_of, names, scan_of, scans_in, whole
from tests.compiler.thresholds import lowered


def rnn(h, x, U, W):
    """Its last result is summed over the steps, like the gradient of a weight."""
    new = np.tanh(x @ U + h @ W)
    return new, new, h.T @ new


def rnn_scan(N=4, T=6, H=5, **options):
    return scan_of(rnn, [(N, H)], [(N, 3)], [(3, H), (H, H)], T, stacked=1, **options)


@pytest.mark.parametrize("wrong", [ArrayType((2, 4), F64), ArrayType((2, 3), np.dtype(np.float32))])
def test_the_checker_finds_a_wrong_type_even_inside_a_scan(wrong):
    graph = graph_of(np.sin, (2, 3))
    graph.check()
    (y,) = graph.outputs
    broken = Graph(graph.inputs, [y, Value(y.op, y.args, y.options, wrong)])
    with pytest.raises(AssertionError, match="sin has type"):
        broken.check()
    with pytest.raises(AssertionError, match="sin has type"):
        whole(replace(scan_of(np.sin, [(2, 3)], []), body=broken)).check()


def test_the_checker_finds_a_stray_input_a_changing_carry_and_a_short_sequence():
    graph = graph_of(np.add, (2,), (2,))
    with pytest.raises(AssertionError, match="not among its inputs"):
        Graph(graph.inputs[:1], graph.outputs).check()
    with pytest.raises(AssertionError, match="carry changes"):
        whole(scan_of(lambda h: h[1:], [(3,)], [])).check()
    with pytest.raises(AssertionError, match="was given"):
        graph_of(scan_of(np.add, [(3,)], [(3,)], length=6), (3,), (5, 3)).check()


def test_graphs_are_equal_if_they_do_the_same():
    forms = [lambda x, y: x - y, lambda x, y: y - x, lambda x, y: x.sum(0), lambda x, y: x.sum(1)]
    forms += [lambda x, y: x + 0.0, lambda x, y: x + -0.0]
    graphs = [graph_of(f, *[shape] * 2) for f in forms * 2 for shape in ((2, 2), (3, 3))]
    assert len(set(graphs)) == len(graphs) // 2


@pytest.mark.parametrize(
    ("f", "left"),
    [
        (lambda x: np.sin(mg.stop_gradient(+x * 1)[:].transpose(0, 1)), ["sin"]),
        (lambda x: x.reshape(12).reshape(2, 6), ["reshape"]),
        (lambda x: np.sin(np.broadcast_to(x, (5, 3, 4))), ["sin", "broadcast_to"]),
        (lambda x: x**3, ["multiply", "multiply"]),
        (lambda x: (x * x)[:1], ["getitem", "multiply"]),
        (lambda x: x[::-1], ["getitem"]),
    ],
)
def test_simplify(f, left):
    graph = graph_of(f, (3, 4))
    assert names(simplify(graph)) == left
    assert_same_function(simplify(graph), graph)


@pytest.mark.parametrize(("second", "op"), [(np.s_[3:5], "concatenate"), (np.s_[1:3], "place"), (np.s_[3::2], "place")])
def test_slices_gradients_are_joined_only_if_they_lie_side_by_side(second, op):
    graph = graph_of(mg.grad(lambda x: np.sum(np.sin(x[:2]) * x[second])), (6,))
    assert {"concatenate", "place"} & set(names(simplify(graph))) == {op}
    assert_same_function(simplify(graph), graph)


def test_simplify_takes_what_never_changes_out_of_a_scan():
    graph = whole(scan_of(lambda h, x, w: (h * np.exp(w) + x, x), [(3,)], [(3,)], [(3,)], stacked=1))
    simple = simplify(graph)
    assert names(simple) == ["exp", "scan"] and names(scans_in(simple)[0].body) == ["multiply", "add"]
    assert simple.outputs[1] is simple.inputs[1]
    assert_same_function(simple, graph)


def test_prune_keeps_a_carry_only_if_a_result_needs_it():
    def body(a, b, c, unused, x, other):
        return a + b, np.sin(c), c + x, np.cos(unused) + other, a, a, np.exp(a)

    scan = scan_of(body, [(2,)] * 4, [(2,)] * 2, stacked=3)
    graph = whole(scan, lambda scan, xs: scan(*xs)[4:6])
    (pruned,) = scans_in(prune(graph))
    assert (pruned.carries, pruned.sequences_in, pruned.sequences_out) == (3, 1, 1)
    assert names(pruned.body) == ["add", "sin", "add"]
    assert_same_function(prune(graph), graph)


def running_sum(h):
    return scan_of(lambda total, x: (total + x, total), [(4,)], [(4,)], length=4, stacked=1)(h[0] * 0, h)[1]


@pytest.mark.parametrize(
    ("f", "parallel"),
    [
        (lambda h, w: np.tanh(h) * w, [0, 1]),
        (lambda h, w: h @ w, [0]),
        (lambda h, w: w @ h, [1]),
        (lambda h, w: h.T, []),
        (lambda h, w: (h.T * w).T, [0, 1]),
        (lambda h, w: h - h.mean(0), [1]),
        (lambda h, w: h - h.max(1, keepdims=True), [0]),
        (lambda h, w: h + h.sum(1), []),
        (lambda h, w: h[::-1], [1]),
        (lambda h, w: np.roll(h, 1, 1), [0]),
        (lambda h, w: np.cumsum(h, 0), [1]),
        (lambda h, w: h.reshape(4, 2, 2).swapaxes(1, 2).reshape(4, 4), [0]),
        (lambda h, w: h * np.arange(4.0), [0]),
        (lambda h, w: h[(w[:, 0] > 0).astype(int)], [1]),
        (lambda h, w: running_sum(h), [1]),
    ],
)
def test_parallel_axes_are_found_though_all_sizes_coincide(f, parallel):
    scan = scan_of(f, [(4, 4)], [], [(4, 4)])
    axes = Axes(scan)
    found = [i for i in range(2) if axes.partial_sums(axes.class_of((scan.body.inputs[0], i))) is not None]
    assert found == parallel


@pytest.mark.parametrize(
    ("after", "is_parallel"),
    [
        (lambda s, w: s, True),
        (lambda s, w: (s * w)[::-1] / w - s, True),
        (lambda s, w: s + w, False),
        (lambda s, w: s * s, False),
        (lambda s, w: w / s, False),
        (lambda s, w: np.sin(s), False),
        (lambda s, w: s.astype(int), False),
    ],
)
def test_a_sum_over_a_parallel_axis_may_only_go_on_to_be_added_up(after, is_parallel):
    scan = scan_of(lambda h, w: (np.sin(h), after(h.sum(0), w)), [(4, 3)], [], [(3,)])
    axes = Axes(scan)
    sums = axes.partial_sums(axes.class_of((scan.body.inputs[0], 0)))
    assert (sums is not None and scan.body.outputs[1] in sums) == is_parallel


@pytest.mark.parametrize("reverse", [False, True])
def test_hoisting_leaves_only_the_product_that_the_state_waits_for(reverse):
    scan = rnn_scan(reverse=reverse)
    hoisted = whole(scan, lambda scan, xs: Hoisting(scan, is_tiny=False).apply(xs, as_it_is))
    assert names(scans_in(hoisted)[0].body).count("matmul") == 1 and names(hoisted).count("matmul") == 2
    assert_same_function(hoisted, whole(scan))


def test_nothing_is_hoisted_if_the_state_waits_for_all():
    assert not Hoisting(scan_of(lambda h, x, W: (h + x) @ W, [(4, 5)], [(4, 5)], [(5, 5)]), is_tiny=False)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("length", "lengths"), [(12, [4, 3]), (13, [4, 3, 1])])
def test_chunks(length, lengths, reverse):
    scan = rnn_scan(T=length, reverse=reverse)
    chunked = whole(scan, lambda scan, xs: scan.in_chunks(xs, 4, as_it_is))
    assert [inner.length for inner in scans_in(chunked)] == lengths
    assert_same_function(chunked, whole(scan))


@pytest.mark.parametrize(("threads", "tasks"), [(1, 0), (2, 2), (3, 3), (9, 7)])
def test_arrange_gives_each_thread_some_rows(threads, tasks):
    graph = whole(rnn_scan(N=7))
    with lowered(thresholds={"passes.machine.WORTH_A_THREAD": 1}):
        arranged = arrange(graph, threads)
    assert sum(scan.length for scan in scans_in(arranged) if scan.tasks) == tasks
    assert_same_function(arranged, graph)


def test_arrange_shares_neither_little_work_nor_rows_that_are_mixed():
    assert not any(scan.tasks for scan in scans_in(arrange(whole(rnn_scan()), 4)))
    mixing = whole(scan_of(lambda h, w: (h - h.mean(0)) @ w, [(8, 8)], [], [(8, 8)]))
    with lowered(thresholds={"passes.machine.WORTH_A_THREAD": 1}):
        assert not any(scan.tasks for scan in scans_in(arrange(mixing, 4)))


def test_arrange_cuts_a_large_state_into_tiles():
    graph = whole(scan_of(lambda h, x: np.sin(h) + x, [(101, 300)], [(101, 1)], length=3))
    arranged = arrange(graph, 1)
    assert max(scan.body.outputs[0].shape[0] for scan in scans_in(arranged) if scan.carries) < 20
    assert_same_function(arranged, graph)


@pytest.mark.parametrize(("size", "length", "in_registers"), [(3, 5000, True), (3, 5, False), (500, 5000, False)])
def test_only_a_long_scan_of_a_tiny_body_runs_in_registers(size, length, in_registers):
    graph = whole(scan_of(lambda h, x: h * x + x, [(size,)], [(size,)], length=length))
    assert scans_in(arrange(graph, 1))[0].in_registers == in_registers
