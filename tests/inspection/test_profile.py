from collections import Counter
from functools import reduce

import numpy as np
import pytest

import minigrad as mg
from tests.transforms.agreement import lstm_arguments


def test_counts_calls_and_each_buffer_once():
    x = mg.tensor(np.ones(1000), requires_grad=True)
    with mg.profile() as p:
        y = np.tanh(np.tanh(x))
        (y.reshape(10, 100) * y[:100] * np.ones(100)).sum().backward()
    np.tanh(x)
    assert (p["tanh"].calls, p["tanh"].bytes, p["getitem"].bytes, p["multiply"].bytes) == (2, 16000, 0, 800)
    assert p["tanh"].forward > 0 and p["tanh"].backward > 0
    assert "16,000" in str(p) and {row.op for row in p.rows} >= {"tanh", "sum"}


def test_nothing_is_held_where_nothing_is_recorded():
    x = mg.tensor(np.ones(1000), requires_grad=True)
    with mg.profile() as p:
        np.exp(x.detach())
        with mg.no_grad():
            np.tanh(x)
    assert [(p[op].calls, p[op].bytes) for op in ("exp", "tanh")] == [(1, 0), (1, 0)]


def test_scan_is_one_op_and_a_pullback_can_be_profiled_alone():
    state, *args = lstm_arguments(8, 20, 4, 16)
    with mg.profile() as forward:
        ys, pullback = mg.vjp(lambda *args: mg.scan(mg.lstm_cell, state, *args)[1], *args)
    with mg.profile() as backward:
        pullback(ys)
    assert forward["scan"].calls == 1 and forward["scan"].bytes > ys.nbytes
    assert [(row.op, row.calls, row.backward > 0) for row in backward.rows] == [("scan", 0, True)]


def gated(h, x, Wx, Wh):
    a = x @ Wx
    b = h @ Wh
    h = np.tanh(a + b)
    return h, h


@pytest.mark.parametrize("wrap", [lambda f: f, mg.jit])
def test_it_sees_the_products_and_loops_inside_compiled_code_with_their_lines(wrap):
    N, T, D, H = 4, 6, 3, 8
    args = np.ones((N, T, D)), np.ones((D, H)), np.ones((H, H))
    gradient = wrap(mg.grad(lambda args: np.sum(mg.scan(gated, np.zeros((N, H)), *args)[1])))
    with mg.profile() as p:
        gradient(args)
    first = gated.__code__.co_firstlineno
    products = Counter()
    for part in p.parts:
        if part.what.startswith("product"):
            assert part.file == __file__ and part.seconds > 0 and part.gflops > 0
            products[part.is_backward, part.line - first] += part.operations
    into, recurrent = 2 * N * T * D * H, 2 * N * T * H * H
    assert products == {(False, 1): into, (False, 2): recurrent, (True, 1): 2 * into, (True, 2): 2 * recurrent}
    assert any("tanh" in part.what and (part.is_backward, part.line - first) == (False, 3) for part in p.parts)
    assert f"test_profile.py:{first + 2}" in str(p)


def test_the_peak_falls_with_checkpoints_although_more_is_saved_in_all():
    def block(h):
        for _ in range(20):
            h = np.tanh(h)
        return h

    def profiled(block):
        with mg.profile() as p:
            mg.grad(lambda h: reduce(lambda h, _: block(h), range(10), h).sum())(np.ones(1000))
        return p

    plain, forgetful = profiled(block), profiled(mg.checkpoint(block))
    assert plain.peak_bytes // 8000 in range(200, 205) and forgetful.peak_bytes // 8000 in range(30, 35)
    assert forgetful["tanh"].bytes > plain["tanh"].bytes and f"at most {forgetful.peak_bytes:,} bytes" in str(forgetful)


def test_a_notebook_shows_only_the_slowest_ops():
    functions = np.sin, np.cos, np.tan, np.exp, np.tanh, np.sinh, np.cosh, np.log, np.sqrt, np.log1p
    with mg.profile() as p:
        for f in functions:
            f(mg.tensor(1.0, requires_grad=True))
    shown = p._repr_html_()
    assert [f">{row.op}<" in shown for row in p.rows] == [True] * 8 + [False] * 2 and ">2 more<" in shown
