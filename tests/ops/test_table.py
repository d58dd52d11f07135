"""Every row of the table: values against NumPy, and two orders of derivatives against finite differences."""

import inspect
import warnings
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import minigrad as mg
from minigrad.engine.arraylike import NUMPY
from minigrad.engine.tensor import value_of
from minigrad.testing import GradientMismatch, Inconclusive, gradcheck, strategies
from minigrad.testing.shapes import parse
from minigrad.tree import leaves
from tests.ops.table import DEFINITIONS, DIFFERENTIABLE, QUESTIONS


def signed(axes, ndim):
    """Each of these axes, counted from the front or from the back."""
    return st.tuples(*[st.sampled_from([axis, axis - ndim]) for axis in axes])


def one_axis(x):
    return st.integers(-x.ndim, x.ndim - 1) if x.ndim else st.nothing()


EXTRAS = {
    "axis": one_axis,
    "axes": lambda x: st.none() | one_axis(x) | hnp.valid_tuple_axes(x.ndim),
    "order": lambda x: st.permutations(range(x.ndim)).flatmap(lambda axes: signed(axes, x.ndim)),
    "keepdims": lambda x: st.booleans(),
    "basic": lambda x: hnp.basic_indices(x.shape, allow_newaxis=True),
    "fancy": lambda x: hnp.integer_array_indices(x.shape, result_shape=st.just((2, 3))) if x.size else st.just([]),
}


def rows(table):
    return [pytest.param(op, *row, id=f"{op.__name__}-{k}") for op in table for k, row in enumerate(table[op])]


def for_examples(shapes, call, check, thinning=3):
    """`check(f, args)` on small arrays, where Hypothesis begins with size 1, and then on empty ones."""
    names = [name for spec in parse(shapes) for name in spec.sizes]
    extras = [name for name in inspect.signature(call).parameters if name in EXTRAS] if is_lambda(call) else []
    runs = [(dict.fromkeys(names, (1, 3)), settings().max_examples // thinning)]
    runs += [({**dict.fromkeys(names, 2), name: 0}, 1) for name in "ABCK" if name in names]
    for sizes, count in runs:

        @settings(max_examples=count, report_multiple_bugs=False)
        @given(strategies.arguments(shapes, sizes=sizes), st.data())
        def run(example, data):
            args = list(example.values())
            options = {name: data.draw(EXTRAS[name](args[0]), label=name) for name in extras}
            with warnings.catch_warnings(action="ignore"):  # NumPy warns about the mean of nothing
                check(lambda *xs: call(*xs, **options), args)

        run()


def is_lambda(f):
    return getattr(f, "__name__", "") == "<lambda>"


def tensors(args):
    return [mg.tensor(x, requires_grad=x.dtype.kind == "f") if x.dtype.kind != "i" else x for x in args]


def expected_value(op, call, f, args):
    if op.__name__ not in DEFINITIONS:
        return f(*args)
    if call is op:
        return DEFINITIONS[op.__name__](*args)
    with mock.patch.object(mg, op.__name__, DEFINITIONS[op.__name__]):
        return f(*args)


def check_row(op, shapes, call):
    def check(f, args):
        single = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in args]
        try:
            expected = [expected_value(op, call, f, xs) for xs in (args, single)]
        except ValueError:  # NumPy refuses, as with the maximum of nothing, and so must we
            with pytest.raises(ValueError):
                f(*tensors(args))
            return
        for xs, wanted, tolerance in zip((args, single), expected, (1e-12, 1e-4)):
            inputs = tensors(xs)
            found = leaves(f(*inputs))
            for y, want in zip(found, leaves(wanted), strict=True):
                np.testing.assert_allclose(y.data, want, tolerance, tolerance, strict=True)
            sum(y.sum() for y in found).backward()
            for x in inputs:
                assert getattr(x, "grad", None) is None or (x.grad.shape, x.grad.dtype) == (x.shape, x.dtype)
        if all(np.isfinite(y).all() for y in leaves(expected[0])):
            try:
                gradcheck(f, *args, order=2)
            except Inconclusive as reason:
                assert "second-order" in str(reason) and "jumps" in str(reason)  # as a gradient does at a kink

    for_examples(shapes, call, check)


@pytest.mark.parametrize(("op", "shapes", "call"), rows(DIFFERENTIABLE))
def test_value_dtype_and_two_derivatives(op, shapes, call):
    check_row(op, shapes, call)


@pytest.mark.parametrize(("op", "shapes", "call"), rows(QUESTIONS))
def test_questions_give_plain_results(op, shapes, call):
    def check(f, args):
        try:
            expected = f(*args)
        except ValueError:
            with pytest.raises(ValueError):
                f(*tensors(args))
            return
        for found, wanted in zip(leaves(f(*tensors(args))), leaves(expected), strict=True):
            assert found is value_of(found)
            np.testing.assert_array_equal(found, wanted, strict=True)

    for_examples(shapes, call, check, thinning=6)


# Everything else that `minigrad` exports is an op, and needs a row.
NOT_OPS = """
    tensor Tensor InputError primitive grad value_and_grad vjp jvp jacobian hessian no_grad checkpoint detect_anomaly
    profile to_dot unroll scan scan_source pure rnn_cell lstm_cell gru_cell SGD Adam clip_by_norm clip_by_value
    get_threads set_threads
"""


def public_ops():
    return {getattr(mg, name) for name in set(mg.__all__) - set(NOT_OPS.split())}


def without_a_row():
    return {op.__name__ for op in {*NUMPY, *public_ops()} - {*DIFFERENTIABLE, *QUESTIONS}}


def test_every_op_has_a_row():
    assert {mg.sigmoid, mg.softmax, mg.cross_entropy} <= public_ops()
    assert without_a_row() == set()


def test_an_op_without_a_row_is_noticed(monkeypatch):
    monkeypatch.setitem(NUMPY, np.tan, np.tan)
    assert without_a_row() == {"tan"}


@pytest.mark.parametrize("op", [op for op in (*DIFFERENTIABLE, *QUESTIONS) if op in NUMPY], ids=lambda op: op.__name__)
def test_a_row_reaches_its_op(op, monkeypatch):
    class Reached(Exception):
        pass

    monkeypatch.setitem(NUMPY, op, mock.Mock(side_effect=Reached))
    shapes, call = {**DIFFERENTIABLE, **QUESTIONS}[op][0]

    def check(f, args):
        with pytest.raises(Reached):
            f(*tensors(args))

    for_examples(shapes, call, check, thinning=25)


sin = mg.primitive(np.sin, lambda g, out, x: g * np.cos(x))
PLANTED = {
    "value": (lambda x: sin(x * 1.001), AssertionError, "Not equal"),
    "dtype": (lambda x: sin(x).astype(float), AssertionError, "dtype"),
    "first derivative": (mg.primitive(np.sin, lambda g, out, x: g * np.cos(out)), GradientMismatch, "is wrong"),
    "second derivative": (
        mg.primitive(np.sin, lambda g, out, x: g * np.cos(value_of(x))),
        GradientMismatch,
        "second-order",
    ),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_the_table_catches_a_planted_rule(fault, monkeypatch):
    rule, error, text = PLANTED[fault]
    monkeypatch.setitem(NUMPY, np.sin, rule)
    with pytest.raises(error, match=text):
        check_row(np.sin, *DIFFERENTIABLE[np.sin][0])
