"""Every row of the table: its value and two derivatives, under `vmap`, and as a traced graph."""

import dataclasses
import warnings
from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import minigrad as mg
from minigrad.compiler.graphs.graph import Graph, NotCompilable, type_of
from minigrad.compiler.graphs.tracing import retrace
from minigrad.engine.arraylike import NUMPY
from minigrad.engine.memory import memory_of
from minigrad.engine.op import ArrayType, Rule
from minigrad.engine.refusals import name_of
from minigrad.engine.tensor import value_of
from minigrad.testing import GradientMismatch, Inconclusive, gradcheck
from minigrad.tree import leaves
from tests.ops.table import DEFINITIONS, ROWS


def each_row(rows=ROWS):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.id)


def for_examples(row, check, shrink=True):
    """`check(row, f, args)` on small arrays, from size 1 up; then with all sizes different; then on empty arrays."""
    names = row.size_names
    runs = [((1, 3), settings().max_examples // 10), ({name: 2 + k % 3 for k, name in enumerate(names)}, 2)]
    runs += [({**dict.fromkeys(names, 2), name: 0}, 1) for name in "ABCK" if name in names]
    for sizes, count in runs:

        @settings(max_examples=count, report_multiple_bugs=False, phases=list(Phase) if shrink else [Phase.generate])
        @given(row.examples(sizes))
        def run(example):
            with warnings.catch_warnings(action="ignore"):  # NumPy warns about the mean of nothing
                check(row, *example)

        run()


def tensors(args):
    return [mg.tensor(x, requires_grad=x.dtype.kind == "f") if x.dtype.kind != "i" else x for x in args]


def assert_same(found, expected, tolerance=1e-12):
    for y, wanted in zip(leaves(found), leaves(expected), strict=True):
        np.testing.assert_allclose(np.asarray(value_of(y)), np.asarray(wanted), tolerance, tolerance, strict=True)


def expected_value(row, f, args):
    name = row.op.__name__
    if getattr(mg, name, None) is not row.op or name not in DEFINITIONS:
        return f(*args)
    if row.call is row.op:
        return DEFINITIONS[name](*args)
    with mock.patch.object(mg, name, DEFINITIONS[name]):
        return f(*args)


def with_gradients(row, f):
    """f's results, and the gradient of one number that depends on them all, for each floating-point argument."""

    def number(*args):
        return sum(np.sum(np.sin(y + 0.25 * k)) for k, y in enumerate(leaves(f(*args))))

    def both(*args):
        floats = [k for k, x in enumerate(args) if x.dtype.kind == "f"]
        return leaves([f(*args), mg.grad(number, floats)(*args) if row.differentiable else []])

    return both


def check_value_and_derivatives(row, f, args):
    single = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in args]
    expected = [expected_value(row, f, xs) for xs in (args, single)]
    for xs, wanted, tolerance in zip((args, single), expected, (1e-12, 1e-4)):
        inputs = tensors(xs)
        found = leaves(f(*inputs))
        assert_same(found, wanted, tolerance)
        if not row.differentiable:
            assert all(y is value_of(y) for y in found), "a result with no gradient must be plain"
            continue
        sum(y.sum() for y in found).backward()
        for x in inputs:
            assert getattr(x, "grad", None) is None or (x.grad.shape, x.grad.dtype) == (x.shape, x.dtype)
    if row.differentiable and all(np.isfinite(y).all() for y in leaves(expected[0])):
        try:
            gradcheck(lambda *xs: f(*xs), *args, order=2)
        except Inconclusive as reason:
            assert "second-order" in str(reason) and "jumps" in str(reason)  # as a gradient does at a kink


def check_batching(row, f, args):
    """With all the arguments batched, and then with only the first or the last."""
    both = with_gradients(row, f)
    unchanged = both(*args)
    for batched in {tuple(range(len(args))), (0,), (len(args) - 1,)}:
        axes = [0 if k in batched else None for k in range(len(args))]
        batches = [np.stack([x, np.flip(x), np.roll(x, 1), x]) if k in batched else x for k, x in enumerate(args)]
        between = [both(*[x[n] if k in batched else x for k, x in enumerate(batches)]) for n in (1, 2)]
        expected = [np.stack(results) for results in zip(unchanged, *between, unchanged)]
        for size in (4, 0):  # the shared arguments are tensors, since NumPy cannot index its own arrays by ours
            given = [x[:size] if k in batched else mg.tensor(x) for k, x in enumerate(batches)]
            assert_same(mg.vmap(both, axes)(*given), [y[:size] for y in expected], 1e-10)


def check_sharing(row, f, args):
    """A result counts as a view of an argument if NumPy's is one, so that writes to either reach the other."""
    if not all(x.ndim for x in args):
        return
    args = [np.array(x, order="C") for x in args]
    inputs = tensors(args)
    for y, wanted in zip(leaves(f(*inputs)), leaves(expected_value(row, f, args))):
        if isinstance(y, mg.Tensor) and y.ndim and y.size:
            shared = [isinstance(x, mg.Tensor) and memory_of(x) is memory_of(y) for x in inputs]
            assert shared == [np.shares_memory(wanted, x) for x in args]


def traced(row, f, args):
    return retrace(lambda trace, *xs: trace.run(with_gradients(row, f), *xs), [*map(type_of, args)])


def check_tracing(row, f, args):
    """The graph gives the eager results, and each of its ops gives the shape and dtype that its `infer` said."""
    graph = traced(row, f, args)
    with np.errstate(all="ignore"):
        assert_same(graph(*args), with_gradients(row, f)(*args), 1e-10)
        for value, result in zip(graph.values, Graph(graph.inputs, graph.values)(*args)):
            assert type_of(result) == value.type, f"the shape rule of {value.op.name} is wrong"


def check_all(row, f, args):
    try:
        expected_value(row, f, args)
    except ValueError:  # NumPy refuses, as with the maximum of nothing, and so must we
        with pytest.raises(ValueError):
            f(*tensors(args))
        return
    check_value_and_derivatives(row, f, args)
    check_sharing(row, f, args)
    if row.batches:
        check_batching(row, f, args)
    if row.compiles:
        check_tracing(row, f, args)


@each_row()
def test_row(row):
    for_examples(row, check_all)


def one_example(row):
    found = []
    settings(max_examples=1)(given(row.examples((2, 2)))(lambda example: found.append(example)))()
    return found[0]


@each_row([row for row in ROWS if not row.compiles])
def test_a_row_that_is_marked_eager_does_not_compile(row):
    with pytest.raises(NotCompilable):
        traced(row, *one_example(row))


# Everything else that `minigrad` exports is an op, and needs a row.
NOT_OPS = """
    tensor Tensor InputError NotCompiledWarning primitive grad value_and_grad vjp jvp jacobian hessian no_grad
    stop_gradient checkpoint detect_anomaly profile to_dot unroll scan scan_source pure jit vmap rnn_cell lstm_cell
    gru_cell SGD Adam clip_by_norm clip_by_value clipped get_threads set_threads save load tree_map cond while_loop
"""


def public_ops():
    return {getattr(mg, name) for name in set(mg.__all__) - set(NOT_OPS.split())}


def key_of(op):
    return name_of(op) if isinstance(op, np.ufunc) and op not in NUMPY else op


def without_a_row():
    """`stop_gradient` has none, since finite differences would contradict it. `+=` and `out=` are no functions."""
    return {*NUMPY, *public_ops()} - {key_of(row.op) for row in ROWS} - {"stop_gradient", "in place", "out"}


def test_every_op_has_a_row():
    assert {mg.sigmoid, mg.softmax, mg.cross_entropy} <= public_ops()
    assert without_a_row() == set()


def test_an_op_without_a_row_is_noticed(monkeypatch):
    monkeypatch.setitem(NUMPY, np.spacing, np.spacing)
    assert without_a_row() == {np.spacing}


def first_row(op):
    return next(row for row in ROWS if row.op is op)


@each_row([first_row(op) for op in dict.fromkeys(row.op for row in ROWS) if key_of(op) in NUMPY])
def test_a_row_reaches_its_op(row, monkeypatch):
    class Reached(Exception):
        pass

    f, args = one_example(row)
    monkeypatch.setitem(NUMPY, key_of(row.op), mock.Mock(side_effect=Reached))
    with pytest.raises(Reached):
        f(*tensors(args))


def altered_sin(**fields):
    return dataclasses.replace(NUMPY[np.sin], **fields)


sin = mg.primitive(np.sin, lambda g, out, x: g * np.cos(x))
PLANTED = {
    "value": (lambda x: sin(x * 1.001), AssertionError, "Not equal"),
    "dtype": (lambda x: sin(x).astype(float), AssertionError, "dtype"),
    "first derivative": (altered_sin(rules=[Rule(lambda g, out: g * np.cos(out))]), GradientMismatch, "is wrong"),
    "second derivative": (
        altered_sin(rules=[Rule(lambda g, x: g * np.cos(mg.stop_gradient(x)))]),
        GradientMismatch,
        "second-order",
    ),
    "batching": (altered_sin(batch=lambda _, x: np.sin(x[::-1])), AssertionError, "Not equal"),
    "shape rule": (altered_sin(infer=lambda x: ArrayType(x.shape, np.dtype("f4"))), AssertionError, "rule|Not equal"),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_the_table_catches_a_planted_fault(fault, monkeypatch):
    op, error, text = PLANTED[fault]
    monkeypatch.setitem(NUMPY, np.sin, op)
    with pytest.raises(error, match=text):
        for_examples(first_row(np.sin), check_all, shrink=False)
