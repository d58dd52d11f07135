"""Every elementwise op, on every dtype, against its own eager form."""

import gc
import re
from itertools import product

import llvmlite.binding as llvm
import numpy as np
import pytest

from minigrad.compiler.source.elementwise import can_compute, cost
from minigrad.engine.op import Op
from minigrad.ops.elementwise import _fixed_power
from tests.compiler.test_maths import BINARY, UNARY, special
from tests.compiler.vectors import TARGETS, run, run_with_alarms, source

DTYPES = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")]
TESTED_APART = {"astype", "where", "alarm_if", "checked_ids"}
DROPPED = {"fragile"}  # only its gradient does anything
LEFT_TO_SCIPY = set("beta betaln erfcinv erfinv gamma gammaln logit ndtri polygamma psi".split())
# No one table lists the ops. Several may share a name, and so a compiled form, which must be right for each of them.
EVERY_OP = [op for op in gc.get_objects() if type(op) is Op and op.dtypes and op is not _fixed_power]
OPS = sorted([op for op in EVERY_OP if op.name not in TESTED_APART | DROPPED | LEFT_TO_SCIPY], key=lambda op: op.name)
each_target = pytest.mark.parametrize("target", TARGETS)


def values(dtype):
    rng = np.random.default_rng(0)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        return np.concatenate([special(dtype), np.array([0.1, 1.5, 7, -7, *rng.normal(0, 10, 20)], dtype)])
    info = np.iinfo(dtype)
    ends = np.array([info.min, info.min + 1, info.max - 1, info.max], dtype)
    return np.concatenate([np.arange(-7, 8).astype(dtype), ends, rng.integers(info.min, info.max, 20, dtype)])


def signatures(op):
    """The dtypes in which the op is ever computed, each followed by the result's."""
    found = set()
    for dtype in DTYPES:
        try:
            found.add(tuple(op.dtypes(*[dtype] * getattr(op.forward, "nin", len(op.rules)))))
        except TypeError:  # NumPy has no such op on this dtype
            continue
    return sorted(found, key=str)


def assert_identical(y, expected):
    np.testing.assert_array_equal(y, expected, strict=True)
    assert (np.signbit(y) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
@np.errstate(all="ignore")
def test_ops_agree_with_their_eager_forms(op):
    name, targets = op.name, list(TARGETS)
    assert signatures(op)
    for k, (*dtypes, result) in enumerate(signatures(op)):
        assert can_compute(name, tuple(dtypes))
        args = [grid.ravel() for grid in np.meshgrid(*map(values, dtypes))]
        y, alarms = run_with_alarms(name, args, result, targets[(k + len(name)) % len(targets)])
        left_to_numpy = {"power": args[-1] < 0, "reciprocal": args[0] == 0}.get(name, False) & (result.kind != "f")
        np.testing.assert_array_equal(alarms, left_to_numpy)
        y, expected = y[~alarms], op.forward(*[x[~alarms] for x in args])
        if result.kind == "f" and name in (*UNARY, *BINARY, "logaddexp"):
            info = np.finfo(result)
            near_0 = info.eps if name == "logaddexp" else info.tiny
            np.testing.assert_allclose(y, expected, rtol=8 * info.eps, atol=near_0, strict=True)
        elif name in ("maximum", "minimum"):  # NumPy's choice between 0 and -0 depends on the processor
            np.testing.assert_array_equal(y, expected, strict=True)
        else:
            assert_identical(y, expected)


@pytest.mark.parametrize("old", DTYPES, ids=str)
@np.errstate(all="ignore")
def test_conversions(old):
    for k, new in enumerate(DTYPES):
        x = values(old)
        if old.kind == "f" and new.kind in "iu":
            x = np.concatenate([x, np.array([np.iinfo(new).max * 0.75, np.iinfo(new).min], old)])
            fits = np.array([np.isfinite(v) and np.iinfo(new).min <= int(v) <= np.iinfo(new).max for v in x])
        else:
            fits = np.ones(len(x), bool)
        y = run("astype", [x], new, list(TARGETS)[(k + old.num) % len(TARGETS)])
        assert_identical(y[fits], x[fits].astype(new))


@each_target
def test_floats_that_fit_no_integer_give_the_same_on_every_processor(target):
    x = np.array([np.nan, np.inf, -np.inf, 1e30])
    assert (run("astype", [x], np.int64, target) == -(2**63)).all()
    assert run("astype", [np.array([-1.0, 300.0])], np.uint8, target).tolist() == [255, 44]


@each_target
@pytest.mark.parametrize("wide", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_every_float16_and_every_tie_between_two(wide, target):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_identical(run("astype", [halves], wide, target), halves.astype(wide))
    steps = np.append(np.sort(halves[np.isfinite(halves)]).astype(wide), wide(2**16))
    ties = (steps[1:] + steps[:-1]) / 2
    x = np.concatenate([halves.astype(wide), ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    assert_identical(run("astype", [x], np.float16, target), x.astype(np.float16))


def test_float16_needs_no_functions_of_a_compiler_runtime():
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine("generic")
    half, double = np.dtype(np.float16), np.dtype(np.float64)
    for case in ("add", (half, half), half), ("astype", (double,), half), ("where", (DTYPES[0], half, half), half):
        assert not re.search(r"__(extend|trunc|gnu)", machine.emit_assembly(llvm.parse_assembly(source(*case, 4))))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_where(dtype):
    x = values(dtype)
    args = [np.arange(len(x)) % 3 == 0, x, x[::-1]]
    assert_identical(run("where", args, dtype, "host-16"), np.where(*args))


@pytest.mark.parametrize(("dtype", "count"), list(product([np.int8, np.uint8, np.int64, np.uint64], [5, 300])))
def test_ids_out_of_range_set_off_an_alarm_and_become_harmless(dtype, count):
    ids = values(np.dtype(dtype))
    y, alarms = run_with_alarms("checked_ids", [ids, np.full(len(ids), count)], dtype, "host-16")
    assert alarms.tolist() == [not 0 <= i < count for i in ids.tolist()]
    assert_identical(y, np.where(alarms, 0, ids))


def test_alarm_if():
    x, condition = np.arange(3.0), np.array([False, True, False])
    np.testing.assert_array_equal(run_with_alarms("alarm_if", [x, condition], x.dtype, "host-1"), [x, condition])


def test_what_cannot_be_done_right_is_refused():
    assert not can_compute("less", (np.dtype(np.int64), np.dtype(np.uint64)))
    assert not can_compute("exp", (np.dtype(np.float64).newbyteorder(),))
    assert not can_compute("exp", (np.dtype(np.complex64),))


def test_only_scipys_ops_have_no_compiled_form():
    lacking = {op.name for op in EVERY_OP if not any(can_compute(op.name, (dtype,)) for dtype in DTYPES)}
    assert lacking - DROPPED == LEFT_TO_SCIPY


def test_costs_are_in_order():
    lowest = min(cost(op.name) for op in OPS)
    assert lowest == cost("add") == cost("where") < cost("exp") < cost("power") <= cost("cbrt")
