"""Every row of the op table through `as_jax`. JAX is then one more witness to each of our gradients."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings

import minigrad as mg
from minigrad.interop import as_jax
from minigrad.tree import leaves
from tests.ops.table import ROWS
from tests.ops.test_table import assert_same, each_row

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.usefixtures("quick_xla")


@pytest.fixture(autouse=True)
def in_float64():
    with jax.enable_x64():
        yield


def distinct_example(row):
    """One whose floats all differ, since JAX and minigrad may split a gradient differently at a tie or a kink."""
    found = []
    sizes = {name: 2 + k % 2 for k, name in enumerate(row.size_names)}
    settings(max_examples=8)(given(row.examples(sizes))(lambda example: found.append(example)))()
    return max(found[::-1], key=lambda example: sum(len(np.unique(x[x != 0])) for x in example[1]))


def is_refused(row):
    """The shape of its result depends on the values, or it draws random numbers."""
    return not (row.batches or row.compiles) or row.op is mg.dropout


@each_row([row for row in ROWS if is_refused(row)])
def test_a_row_that_has_no_counterpart(row):
    f, args = distinct_example(row)
    with pytest.raises(
        TypeError, match=r"as_jax cannot carry .* because it (uses dropout|turns a traced|returns x.mask)"
    ):
        as_jax(f)(*args)


@each_row([row for row in ROWS if not is_refused(row)])
def test_row(row):
    f, args = distinct_example(row)
    floats = tuple(k for k, x in enumerate(args) if x.dtype.kind == "f" and row.differentiable)

    def number(*args):
        return sum(np.sum(np.sin(y + 0.25 * k)) for k, y in enumerate(leaves(f(*args))))

    def by_jax(*args):
        gradients = [jax.grad(as_jax(number), floats), as_jax(mg.grad(number, floats))] if floats else []
        return [leaves(as_jax(f)(*args)), *[gradient(*args) for gradient in gradients]]

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        expected = [f(*args), *[mg.grad(number, floats)(*args) for _ in range(2 * bool(floats))]]
    assert_same(jax.jit(by_jax)(*args), expected, 1e-8)
