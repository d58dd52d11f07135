"""The one rule: compile what is transparent and unchanged by its own trace, and run anything else as it is."""

import contextvars
import functools
import gc
import logging
import math
import os
import re
import threading
import time
import tracemalloc
import warnings
import weakref
from collections import deque
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import minigrad as mg
from minigrad import buffers
from tests.transforms.agreement import (
    assert_jit_equals,
    assert_same,
    compiled,
    compiled_scan,
    executions,
    normal,
    trace_counter,
)

X, XS = normal(3), normal(6, 3)
SCALE = 1.0


class Loader:
    def __init__(self):
        self.i, self.data = 0, np.arange(90.0)

    def __call__(self):
        self.i += 3
        return self.data[self.i - 3 : self.i]


class Slotted:
    __slots__ = ("count",)

    def __call__(self):
        self.count = getattr(self, "count", 0) + 1
        return self.count


def warm_up():
    t = 0

    def rate():
        nonlocal t
        t += 1
        return min(1, t / 100)

    return rate


def counting_in_a_class():
    class Counter:
        calls = 0

    def count():
        Counter.calls += 1
        return Counter.calls

    return count


def counting_by_name():
    counts = SimpleNamespace()

    def count(name="calls"):
        setattr(counts, name, getattr(counts, name, 0) + 1)
        return getattr(counts, name)

    return count


def counting_in_an_array():
    count = np.zeros(1)
    return lambda: np.add(count, 1, out=count).copy()


def counting_on_a_function():
    def count():
        count.calls = getattr(count, "calls", 0) + 1
        return count.calls

    return count


def counting_in_a_descriptor():
    class Count:
        calls = 0

        def __get__(self, instance, owner):
            self.calls += 1
            return self.calls

    class Owner:
        count = Count()

    owner = Owner()
    return lambda: owner.count


def drawing():
    rng = np.random.default_rng(0)
    return lambda: rng.normal(size=3)


SOURCES = {
    "changes .*\\.i": Loader,
    "changes .*count": Slotted,
    "changes t ": warm_up,
    "changes Counter.calls": counting_in_a_class,
    "changes counts": counting_by_name,
    "changes count ": counting_in_an_array,
    "changes .*\\.calls": counting_on_a_function,
    "changes owner.count.calls": counting_in_a_descriptor,
    "changes": lambda: [*np.arange(30.0)].pop,
    "random numbers from rng": drawing,
    "an iterator": lambda: functools.partial(next, iter(range(30))),
}


@pytest.mark.parametrize("transform", ["jit", "scan", "scan under jit", "scan under grad", "scan under vmap"])
@pytest.mark.parametrize("cause", SOURCES)
def test_a_function_with_state_has_its_own_results_and_effects(cause, transform):
    def run(jit, loop):
        source = SOURCES[cause]()

        def looped(x):
            return loop(lambda h, x: (np.sin(h + x * source()), h), x, XS, axis=0)[1].sum()

        f = {
            "jit": jit(lambda x: x * source()),
            "scan": looped,
            "scan under jit": jit(looped),
            "scan under grad": mg.grad(looped),
            "scan under vmap": lambda x: mg.vmap(looped)(np.stack([x, -x])),
        }[transform]
        return [f(X) for _ in range(4)], source()

    with pytest.warns(mg.NotCompiledWarning) as caught:
        got = run(mg.jit, mg.scan)
    assert_same(got, run(lambda f: f, mg.unroll))
    assert re.search(f"{cause}.*See {re.escape(__file__)}", str(caught[0].message))


def test_a_refusal_is_remembered_so_the_function_is_not_traced_again():
    note, calls = trace_counter()
    jitted, source = mg.jit(lambda x: note() or x[x > source()]), warm_up()
    with pytest.warns(mg.NotCompiledWarning):
        jitted(X), jitted(X)
        calls.clear()
        jitted(X), jitted(X)
    assert len(calls) == 2


@pytest.mark.parametrize("transform", ["jit", "scan"])
def test_a_memo_that_fills_once_compiles(transform):
    memo, (note, traces) = {}, trace_counter()

    def f(x):
        note()
        return x * memo.setdefault(len(x), np.arange(3.0))

    run = mg.jit(f) if transform == "jit" else lambda x: mg.scan(lambda h, _: (f(h), None), x, None, length=5)[0]
    for _ in range(4):
        with compiled():
            assert_same(run(X), X * np.arange(3.0) ** (1 if transform == "jit" else 5))
    assert len(traces) == (2 if transform == "jit" else 3)


def test_noise_that_is_turned_on_and_off_between_calls():
    def simulate(loop, rng):
        def cell(h, x):
            h = h + x + (0 if rng is None else rng.normal(size=3))
            return h, h

        return loop(cell, X, XS, axis=0)[1]

    for _ in range(2):
        assert_same(simulate(compiled_scan, None), simulate(mg.unroll, None))
        with pytest.warns(mg.NotCompiledWarning, match="random"):
            assert_same(*[simulate(loop, np.random.default_rng(0)) for loop in (mg.scan, mg.unroll)])


def hidden_settings(patch, folder):
    variable, values, box = contextvars.ContextVar("scale", default=1), {"scale": 1}, np.ones(1)
    cached, reference, local = functools.lru_cache(lambda: values["scale"]), weakref.ref(box), threading.local()
    patch.setenv("SCALE", "1")
    np.savetxt(path := folder / "scale.txt", box)
    local.scale = 1
    return {
        "os.environ": (lambda: float(os.environ["SCALE"]), lambda: patch.setenv("SCALE", "2")),
        "ContextVar": (lambda: variable.get(), lambda: variable.set(2)),
        "lru_cache": (lambda: cached(), lambda: (values.update(scale=2), cached.cache_clear())),
        "ReferenceType": (lambda: reference()[0], lambda: box.fill(2)),
        "_local": (lambda: local.scale, lambda: setattr(local, "scale", 2)),
        "np.loadtxt": (lambda: np.loadtxt(str(path)), lambda: path.write_text("2")),
        "path": (lambda: float(path.read_text()), lambda: path.write_text("2")),
        "time.time": (lambda: time.time() // 1e10 + 1, lambda: patch.setattr(time, "time", lambda: 1e10)),
    }


@pytest.mark.parametrize(
    "name", "os.environ ContextVar lru_cache ReferenceType _local np.loadtxt path time.time".split()
)
def test_what_cannot_be_seen_into_is_read_at_each_call(name, monkeypatch, tmp_path):
    scale, change = hidden_settings(monkeypatch, tmp_path)[name]
    jitted = mg.jit(lambda x: x * scale())
    with pytest.warns(mg.NotCompiledWarning, match="cannot see into") as caught:
        assert_same(jitted(X), X)
        change()
        assert_same(jitted(X), 2 * X)
    assert name in str(caught[0].message) or name == "np.loadtxt"


def test_pure_waives_what_is_hidden_and_only_that(monkeypatch):
    table = functools.lru_cache(np.arange)

    @mg.pure
    def scaled(x):
        return x * table(3) * SCALE

    jitted = mg.jit(lambda x: scaled(x) + 1)
    for scale in 1.0, 2.0:
        monkeypatch.setitem(globals(), "SCALE", scale)
        with compiled(times=2):
            assert_same(jitted(X), X * np.arange(3) * scale + 1)
            assert_same(mg.scan(lambda h, x: (h, scaled(x)), X, XS, axis=0)[1], XS * np.arange(3) * scale)
    with pytest.warns(mg.NotCompiledWarning, match="lru_cache"):
        mg.jit(lambda x: scaled(x) + table(3))(X)


def test_a_promise_that_comes_after_the_warning_is_heeded():
    table = functools.lru_cache(np.arange)
    jitted = mg.jit(lambda x: x * table(3))
    with pytest.warns(mg.NotCompiledWarning, match="lru_cache"):
        jitted(X)
    mg.pure(table)
    with compiled():
        assert_same(jitted(X), X * np.arange(3))


def test_a_comparison_of_a_type_takes_pythons_branch():
    for f in (lambda k: 2 if type(k) is float else 1), (lambda k: 1 + (type(k) != np.ndarray)):  # noqa: E721
        with pytest.warns(mg.NotCompiledWarning, match="isinstance"):
            assert mg.jit(f)(0.5) == 2


def test_a_number_that_is_logged_is_logged_once_and_with_no_complaint(capsys):
    log = logging.Logger("loss")
    log.addHandler(logging.StreamHandler())
    with pytest.warns(mg.NotCompiledWarning):
        mg.jit(lambda x: log.warning("%.1f", x.sum()))(np.ones(2))
    assert capsys.readouterr().err == "2.0\n"


def test_a_change_that_another_thread_makes_during_a_trace_is_kept():
    progress, log = {"steps": 0}, logging.Logger("trace")
    log.addFilter(lambda _: (worker := threading.Thread(target=advance), worker.start(), worker.join()) is None)

    def advance():
        progress["steps"] += 1

    def cell(h, x):
        log.warning("step")
        return h + x * len(progress), None

    with pytest.warns(mg.NotCompiledWarning, match="changes progress"):
        assert_same(mg.scan(cell, X, XS, axis=0)[0], X + XS.sum(0))
    assert progress == {"steps": 6}


@dataclass
class Record:
    loss: float


@pytest.mark.parametrize("wrap", [Record, lambda y: SimpleNamespace(loss=y), lambda y: lambda: y, "{}".format])
def test_a_log_gets_numbers_once_for_each_call(wrap):
    def run(jit):
        log = []
        step = jit(lambda x: log.append(wrap(x.sum())))
        step(X), step(2 * X)
        return [entry() if callable(entry) else entry for entry in log]

    with pytest.warns(mg.NotCompiledWarning):
        assert run(mg.jit) == run(lambda f: f)


def test_a_change_in_a_class_is_seen():
    class Base:
        scale = 1

        def act(self, x):
            return x

        def __call__(self, x):
            return x

    class Net(Base):
        pass

    def f(x):
        return net(net.act(x)) * net.scale

    net, jitted = Net(), mg.jit(f)
    for owner, name in (Base, "__call__"), (Net, "act"), (Net, "scale"), (net, "scale"):
        assert_jit_equals(f, X, jitted=jitted)
        setattr(owner, name, 2 + (owner is net) if name == "scale" else lambda self, x: 2 * x)
    assert_same(assert_jit_equals(f, X, jitted=jitted), 12 * X)


class Sequential(list):
    training = True

    def __call__(self, x):
        return x * self[0] * (0.5 if self.training else 1)


class Model(NamedTuple):
    w: np.ndarray

    def __call__(self, x):
        return x * self.w / SCALE


def test_a_nest_of_a_class_of_its_own_keeps_its_attributes_and_its_methods_are_watched(monkeypatch):
    def apply(model, x):
        return model(x)

    jitted, net = mg.jit(apply), Sequential([X])
    for net.training, scale in (False, 1.0), (True, 2.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert_jit_equals(apply, net, X, jitted=jitted)
        assert_jit_equals(apply, Model(X), X, jitted=jitted)


@pytest.mark.parametrize(
    ("f", "other"),
    [
        (lambda x, k: x * 2 if hasattr(k, "__len__") else x, 1.0),
        (lambda x, k: x * len(getattr(k, "shape", "ab")), 1.0),
        (lambda x, k: x * 2 if x is k else x, X),
        (lambda x, k: x * 2 if x is k else x, X.copy()),
    ],
)
def test_a_test_of_what_an_argument_is_takes_the_same_branch(f, other):
    jitted = mg.jit(f)
    jitted(X, X), jitted(X, X + 1)
    assert_jit_equals(f, X, other, jitted=jitted)


@pytest.mark.parametrize("kind", [np.array, functools.partial(mg.tensor, requires_grad=True)])
@pytest.mark.parametrize("order", [[0, 1, 0], [1, 0, 1]])
def test_an_argument_may_be_an_array_of_the_state_itself(kind, order):
    W, bias, twin = kind(X), kind(X + 1), kind(X + 1)

    def decay(weights):
        return sum(np.sum(w * w) for w in weights if w is not bias)

    def cell(h, x, w):
        return h + x * (2 if w is bias else w), h

    jitted = mg.jit(decay)
    for w in [[bias, twin][k] for k in order]:
        with compiled(2):
            results = jitted([W, w]), mg.scan(cell, X, XS, w, axis=0)[0]
        for result, expected in zip(results, [decay([W, w]), mg.unroll(cell, X, XS, w, axis=0)[0]]):
            np.testing.assert_allclose(getattr(result, "value", result), getattr(expected, "value", expected))


def test_a_function_that_tests_identity_may_still_write_to_an_argument():
    def doubled(x):
        x *= 2 if x is not X else 3

    x = X.copy()
    with compiled():
        mg.jit(doubled)(x)
    assert np.array_equal(x, 2 * X)


@pytest.mark.parametrize("by_position", [False, True])
def test_a_pattern_sees_an_attribute_of_the_class(by_position):
    class Settings:
        __match_args__ = ("rate",)
        rate = 1.0

    def by_keyword(x, settings):
        match settings:
            case Settings(rate=rate):
                return x * rate

    def positional(x, settings):
        match settings:
            case Settings(rate):
                return x * rate

    jitted = mg.jit(positional if by_position else by_keyword)
    for Settings.rate in 1.0, 2.0:
        with compiled():
            assert np.array_equal(jitted(X, Settings()), Settings.rate * X)


def _named(name):
    def g():
        pass

    g.__name__ = name
    return g


@pytest.mark.parametrize(
    ("read", "first", "second"),
    [
        (lambda g: len(g.__name__), _named("relu"), _named("sigmoid")),
        (lambda a: a.ravel("K")[1], XS, np.asfortranarray(XS)),
        (lambda queue: queue.maxlen, deque([1], 3), deque([1], 5)),
        (lambda g: g([3])[0], np.vectorize(math.sqrt, otypes="d"), np.vectorize(math.sqrt, otypes="l")),
        (lambda p: p[0] == p[1], *[[SimpleNamespace(k=1), SimpleNamespace(k=k)] for k in (1, 2)]),
    ],
)
def test_what_native_code_reads_of_an_object_is_watched(read, first, second):
    held = [first]
    jitted = mg.jit(lambda x: x * read(held[0]))
    assert read(first) != read(second)
    for held[0] in first, second:
        with compiled():
            assert np.array_equal(jitted(X), X * read(held[0]))


@dataclass
class _Record:
    kind: object

    def label(self):
        return f"{self}"


class _Shown:
    def __init__(self, kind):
        self.kind = kind

    def __repr__(self):
        return self.kind


TEMPLATE = "<%s>"


@pytest.mark.parametrize(
    "make",
    [_Record, _Shown, lambda k: SimpleNamespace(kind=k), lambda k: _Record(_Shown(k)), lambda k: [_Record(k)]],
)
@pytest.mark.parametrize(
    "show",
    [
        *(lambda y: str(y), lambda y: repr(y), lambda y: format(y), lambda y: f"<{y}>", lambda y: y.__str__()),
        *(lambda y: "<{}>".format(y), lambda y: "<%s>" % y, lambda y: TEMPLATE % y, str),  # noqa: UP031, UP032
    ],
)
def test_what_an_object_shows_as_text_is_watched(make, show):
    held = [None]
    jitted = mg.jit(lambda x: x * len(show(held[0])))
    for held[0] in make("relu"), make("sigmoid"):
        with compiled():
            assert np.array_equal(jitted(X), X * len(show(held[0])))


def test_a_method_may_show_its_own_object():
    record = _Record(None)
    jitted = mg.jit(lambda x: x * len(record.label()))
    for record.kind in "relu", "sigmoid":
        with compiled():
            assert np.array_equal(jitted(X), X * len(record.label()))


def test_messages_and_keys_do_not_make_an_unused_field_state(capsys):
    record, settings, weights = _Record(0), SimpleNamespace(rate=2.0, epoch=0), {"W1": 3.0}

    @mg.jit
    def with_messages(x):
        print(f"traced with {record}")
        logging.getLogger("quiet").debug("%s and %s", record, str(record))
        if isinstance(x, str):
            raise TypeError(f"{record} takes no text")
        return 2 * x

    @mg.jit
    def with_keys(x, layer):
        print("traced")
        return x * weights[f"W{layer}"] * settings.rate

    for record.kind in range(3):
        settings.epoch += 1
        with compiled():
            assert np.array_equal(with_messages(X), 2 * X)
            assert np.array_equal(with_keys(X, 1), 6 * X)
    assert capsys.readouterr().out.count("traced") == 2


def _by_handler(g):
    try:
        return g.scale
    except AttributeError:
        return 1.0


def _by_pattern(g):
    match g:
        case object(scale=scale):
            return scale
    return 1.0


@pytest.mark.parametrize(
    "scale_of", [lambda g: getattr(g, "scale", 1.0), lambda g: 1.0 + hasattr(g, "scale"), _by_handler, _by_pattern]
)
@pytest.mark.parametrize("make", [lambda: lambda: 0, lambda: functools.partial(abs, 0)])
def test_a_function_that_gains_an_attribute_is_seen(scale_of, make):
    g = make()
    jitted = mg.jit(lambda x: x * scale_of(g))
    with compiled(2):
        before = jitted(X)
        g.scale = 2.0
        assert np.array_equal(before, X) and np.array_equal(jitted(X), 2 * X)


@pytest.mark.parametrize(
    ("f", "values"),
    [
        (lambda x, rate: x * rate if 2 * rate > 0 else x, [0.5, -1.0]),
        (lambda x, rate: x * math.exp(rate), [0.0, 1.0]),
        (lambda x, rate: x * rate.is_integer(), [0.5, 1.0]),
        (lambda x, n: mg.scan(lambda h, _: (h * 2, None), x, None, length=n)[0], np.arange(3, 5)),
    ],
)
def test_a_number_whose_value_is_needed_chooses_the_program(f, values):
    note, traces = trace_counter()
    jitted = mg.jit(lambda *args: note() or f(*args))
    for k, value in enumerate([*values, *values]):
        traces.clear()
        with compiled():
            got = jitted(X, value)
        assert_same(got, f(X, value))
        assert bool(traces) == (k < 2)


@pytest.mark.parametrize("cause", ["argument step", "argument rate", "config.gain"])
def test_a_function_that_is_traced_at_every_call_says_why_once(cause):
    config = SimpleNamespace(gain=1.0)

    @mg.jit
    def update(step, x, rate):
        return x * config.gain if rate > 0 else x

    with pytest.warns(mg.NotCompiledWarning, match=f"traces update again.*{cause} keeps changing") as caught:
        for k in range(1, 40):
            config.gain = k if "gain" in cause else 1
            update(k if "step" in cause else 0, X, float(k if "rate" in cause else 1))
    assert len(caught) == 1


def test_a_new_closure_over_new_tensors_is_not_traced_again():
    note, traces = trace_counter()

    def loss(W, loop):
        return loop(lambda h, x: note() or (np.tanh(h @ (W * 2) + x), h), X, XS, axis=0)[1].sum()

    for seed in range(3):
        expected = mg.grad(loss)(normal(3, 3, seed=seed), mg.unroll)
        traces.clear()
        with compiled(times=2):
            assert_same(mg.grad(loss)(normal(3, 3, seed=seed), mg.scan), expected)
        assert len(traces) == (seed == 0)


def test_a_cell_that_branches_on_a_weight_sees_it_change():
    weight = mg.tensor([1.0, 1.0], requires_grad=True)
    for sign in 1, -1:
        weight.assign([sign, sign])
        got = compiled_scan(lambda h, x: (h + x if weight[0] > 0 else h - x, None), X, XS, axis=0)[0]
        assert_same(np.asarray(mg.stop_gradient(got)), X + sign * XS.sum(0))


def test_a_new_generator_or_optimizer_at_each_call_is_the_one_that_is_used():
    note, traces = trace_counter()

    def step(x, rng, sgd):
        note()
        return sgd.step(x, mg.dropout(x, 0.5, rng), sgd.init(x))[0]

    jitted, x = mg.jit(step), normal(40)
    with compiled(times=3):
        got = [jitted(x, np.random.default_rng(k), mg.SGD(k + 1.0)) for k in range(3)]
    assert len(traces) == 1
    assert_same(got, [step(x, np.random.default_rng(k), mg.SGD(k + 1.0)) for k in range(3)])


def test_dropout_at_a_ratio_of_0_draws_nothing():
    rng = np.random.default_rng(0)
    mg.jit(mg.dropout)(X, 0.0, rng)
    assert rng.random() == np.random.default_rng(0).random()


def test_no_argument_is_kept_alive_nor_a_copy_of_its_large_arrays():
    class Batch:
        def __init__(self, seed):
            self.x = np.full((250, 500), float(seed)) + np.arange(500)

    jitted = mg.jit(lambda w, batch: (batch.x * w).sum())
    jitted(np.ones(500), Batch(0)), jitted(np.ones(500), Batch(1))
    tracemalloc.start()
    try:
        batches = [Batch(seed) for seed in range(8)]
        with compiled(times=8):
            totals = [jitted(np.ones(500), batch) for batch in batches]
        assert_same(totals, [batch.x.sum() for batch in batches])
        first = weakref.ref(batches[0])
        del batches
        gc.collect()
        buffers.release()
        assert first() is None and tracemalloc.get_traced_memory()[0] < 1e6
    finally:
        tracemalloc.stop()


def test_an_error_that_the_function_handles_is_handled():
    def root(A):
        try:
            return np.linalg.cholesky(A)
        except np.linalg.LinAlgError:
            return np.zeros_like(A)

    jitted = mg.jit(root)
    assert_jit_equals(root, np.eye(2), jitted=jitted)
    with pytest.warns(mg.NotCompiledWarning, match="positive definite"):
        assert not jitted(-np.eye(2)).any()
    with pytest.raises(ZeroDivisionError):
        mg.jit(lambda x, rate: x * (1 / rate))(X, 0.0)


@pytest.mark.parametrize(
    "step",
    [
        lambda a, b: (b, a + b),
        lambda a, b: (a - 7 * b, b * 3),
        lambda a, b: (a + 1, b << 1),
        lambda a, b: (a + 1, 2**a),
    ],
)
def test_python_ints_in_a_state_have_no_bound(step):
    def cell(state, _):
        return step(*state), None

    assert compiled_scan(cell, (0, 1), None, length=20) == mg.unroll(cell, (0, 1), None, length=20)
    with pytest.warns(mg.NotCompiledWarning, match="64 bits"):
        assert mg.scan(cell, (0, 1), None, length=100) == mg.unroll(cell, (0, 1), None, length=100)


def test_a_counter_in_the_state_can_be_compared_and_needs_no_new_program():
    def cell(state, x):
        return (state[0] + np.where(state[1] < 3, x, 0), state[1] + 1), None

    with executions() as ran:
        assert [mg.scan(cell, (0.0, k), np.ones(9), axis=0)[0] for k in range(3)] == [(3, 9), (2, 10), (1, 11)]
    assert len(ran) == 3 and len(set(ran)) == 1


class Activation(Enum):
    TANH, RELU = "tanh", "relu"


@dataclass(frozen=True)
class Config:
    depth: int = 2
    rate: float = 0.1
    activation: Activation = Activation.TANH
    folder: Path = Path("runs")
    sizes: list = field(default_factory=lambda: [3, 3])


class Dense:
    def __init__(self, size):
        self.W = np.random.default_rng(size).normal(size=(size, size))

    def __call__(self, x):
        return x @ self.W

    def save(self, path):
        np.save(path, self.W)


def test_an_error_that_the_function_asks_numpy_for_is_raised():
    def f(x):
        try:
            with np.errstate(divide="raise"):
                return 1 / x
        except FloatingPointError:
            return x

    with pytest.warns(mg.NotCompiledWarning, match="errstate"):
        assert mg.jit(f)(np.zeros(1)) == 0


REAL, REALS, FACTORS = float, (int, float), {float: 2}


def keeps_the_type(x):
    kind = type(x)
    return x * 2 if kind is float else x


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * 2 if type(x) in (int, float) else x,
        lambda x: x if type(x) not in [np.ndarray, float] else x * 2,
        lambda x: x * 2 if type(x) is REAL else x,
        lambda x: x * 2 if type(x) in REALS else x,
        lambda x: x * 2 if float is type(x) else x,
        lambda x: x * 2 if type([x][0]) is float else x,
        lambda x: x * 2 if type(x).__name__ == "float" else x,
        lambda x: x * FACTORS.get(type(x), 1),
        lambda x: x * 2 if [*map(type, [x])] == [float] else x,
        keeps_the_type,
    ],
)
def test_a_choice_by_type_takes_its_true_branch(f):
    with pytest.warns(mg.NotCompiledWarning, match="isinstance"):
        assert mg.jit(f)(1.0) == 2


def complains_of_the_type(x):
    if not hasattr(x, "shape"):
        raise TypeError(f"expected an array, got {type(x)}")
    return x * 2


class Doubler:
    def __call__(self, x):
        kind = type(self)
        return x * 2 if kind is Doubler else x


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[0] if type(x) in (list, tuple) else x * 2,
        lambda x: x if type(x) is Doubler else x * 2,
        lambda x: x if isinstance(x, type) else x * 2,
        lambda x: type([x])(y * 2 for y in [x]),
        complains_of_the_type,
        Doubler(),
    ],
)
def test_other_uses_of_type_compile(f):
    assert_jit_equals(f, X)


def test_a_variable_among_the_built_ins_is_watched(monkeypatch):
    def f(x):
        return x * ADDED_TO_BUILT_INS  # noqa: F821

    jitted = mg.jit(f)
    for scale in 2.0, 3.0:
        monkeypatch.setattr("builtins.ADDED_TO_BUILT_INS", scale, raising=False)
        assert_jit_equals(f, X, jitted=jitted)


def test_ordinary_code_compiles(capsys):
    layers, log = [Dense(3), np.sin], logging.getLogger(__name__)

    def f(x, config):
        from math import sqrt

        assert x.shape == (3,), type(config).__name__
        print("tracing")
        log.debug("%s", x.shape)
        act = {Activation.TANH: np.tanh, Activation.RELU: mg.relu}[config.activation]
        for _ in range(config.depth):
            for layer in layers:
                x = act(layer(x)) if isinstance(layer, Dense) else layer(x)
        if config.rate > 0:
            x = getattr(np, config.activation.value)(x) * replace(config, rate=2.0).rate
        return functools.reduce(np.add, [x, x]) / sqrt(sum(config.sizes)), config

    jitted = mg.jit(f)
    with warnings.catch_warnings(action="error"):
        for config in Config(), Config(depth=1, folder=Path("other")), Config(folder=Path("other")):
            with compiled():
                got, same = jitted(X, config)
            assert same == config and same.folder is config.folder
            assert_same(got, f(X, config)[0])
    assert "tracing" in capsys.readouterr().out
