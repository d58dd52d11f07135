import numpy as np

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
