"""A signal's handler runs while compiled code does, and an error that it raises stops the call, as Ctrl-C does."""

import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import minigrad as mg
from minigrad.runtime.executable import Linked
from tests.compiler.thresholds import lowered
from tests.transforms.agreement import assert_jit_equals, compiled, normal

ENDLESS = 10**12


@contextmanager
def signalled(handler, monkeypatch):
    """SIGINT comes shortly after compiled code has started."""
    timer, run = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]), Linked.run
    before = signal.signal(signal.SIGINT, handler)
    with monkeypatch.context() as patches:
        patches.setattr(Linked, "run", lambda *args: (timer.start(), run(*args)))
        try:
            yield
        finally:
            timer.cancel()
            signal.signal(signal.SIGINT, before)


def sines(h, length):
    return mg.scan(lambda h, _: (np.sin(h) + 1, None), h, None, length=length)[0]


def mixed_rows(h, length):
    return mg.scan(lambda h, _: (np.tanh(h @ h.T), None), h, None, length=length)[0]


def sorts(h, length):
    return mg.scan(lambda h, _: (np.sort(np.sin(h) + 1), None), h, None, length=length)[0]


def nested(h, length):
    return mg.scan(lambda h, _: (sines(h, 3) / 2, None), h, None, length=length)[0]


@pytest.mark.parametrize(
    ("loop", "shape", "threads"),
    [
        (sines, (), 1),
        (sines, (300,), 1),
        (sines, (6, 300), 3),
        (mixed_rows, (200, 200), 2),
        (nested, (300,), 1),
        (sorts, (50,), 1),
    ],
)
def test_ctrl_c_stops_a_scan_and_the_next_call_works(loop, shape, threads, monkeypatch):
    h = normal(*shape)
    with lowered(threads):
        with compiled():
            expected = loop(h, 50)
        with signalled(signal.default_int_handler, monkeypatch), pytest.raises(KeyboardInterrupt):
            loop(h, ENDLESS)
        with compiled():
            np.testing.assert_array_equal(loop(h, 50), expected)


def test_a_handler_that_raises_nothing_leaves_the_call_running(monkeypatch):
    calls = []

    def handler(*_):
        calls.append(None)
        if len(calls) == 3:
            raise TimeoutError
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()

    with signalled(handler, monkeypatch), pytest.raises(TimeoutError):
        sines(0.0, ENDLESS)
    assert len(calls) == 3


def all_pairs(x):
    distances = abs(x[:, None] - x)
    return np.sum(np.sin(distances)), distances.max(0), distances.sum(1)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_one_huge_loop(threads, monkeypatch):
    with lowered(threads), signalled(signal.default_int_handler, monkeypatch), pytest.raises(KeyboardInterrupt):
        mg.jit(lambda x: np.sum(np.sin(x[:, None] - x)))(normal(1_000_000))


@pytest.mark.parametrize("longest", [100, 3000, 20_000])
def test_a_loop_in_stretches_gives_what_it_gives_whole(longest):
    with lowered(thresholds={"lowering.stretches.LONGEST": longest}):
        assert_jit_equals(all_pairs, normal(37))
