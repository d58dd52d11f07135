"""Each promise of `while_loop` and `cond`."""

import signal
from dataclasses import dataclass, replace

import numpy as np
import pytest

import minigrad as mg
from minigrad.runtime import room
from minigrad.runtime.executable import Linked
from tests.runtime.test_signals import signalled
from tests.transforms.agreement import assert_jit_equals, assert_same, compiled, normal, python_while, trace_counter

X = normal(3)
UNDER = {"nothing": lambda f: f, "jit": mg.jit, "vmap": lambda f: lambda x: mg.vmap(f)(np.array([x]))[0]}


def root(a, loop=mg.while_loop, **options):
    return loop(lambda r: abs(r * r - a) > 1e-14 * a, lambda r: (r + a / r) / 2, a, **options)


def sines(x, steps, loop=mg.while_loop):
    return np.sum(loop(lambda s: s[1] < steps, lambda s: (np.sin(s[0]) + x / 9, s[1] + 1), (x, 0))[0])


def test_derivatives_of_any_order_in_both_modes():
    ours, pythons = root, lambda a: root(a, python_while)
    for _ in range(3):
        ours, pythons = mg.grad(ours), mg.grad(pythons)
        with compiled():
            assert_same(ours(np.array(4.0)), pythons(np.array(4.0)))
    with compiled():
        assert_same(mg.jvp(root, (4.0,), (1.0,)), (2.0, 0.25))
        assert_same(mg.hessian(sines)(X, 5), mg.hessian(sines)(X, 5, python_while))


def test_a_loop_is_traced_once_however_many_steps_it_takes():
    note, traces = trace_counter()

    def halvings(x):
        return mg.while_loop(lambda s: s[0] > 1, lambda s: note() or (s[0] / 2, s[1] + 1), (x, 0))[1]

    with compiled(times=3):
        counts = [halvings(x) for x in (8.0, 0.5, 1024.0, 3.0)]
    assert counts == [3, 0, 10, 2] and {*map(type, counts)} == {int} and len(traces) == 1
    for f in halvings, mg.jit(halvings):
        assert mg.vmap(f)(np.array([8.0, 0.5, 1024.0])).tolist() == [3, 0, 10]
        assert mg.vmap(f)(np.zeros(0)).shape == (0,)


@pytest.mark.parametrize("under", UNDER)
def test_needing_more_than_max_steps_is_an_error(under):
    def count_down(most):
        return UNDER[under](mg.grad(lambda x: mg.while_loop(lambda x: x > 0, lambda x: x - 1, x, max_steps=most)))

    assert count_down(3)(3.0) == count_down(0)(0.0) == 1
    for most in 2, 0:
        with pytest.raises(RuntimeError, match="max_steps"):
            count_down(most)(3.0)


def test_a_long_loop_gets_a_larger_tape_and_a_short_one_keeps_the_first(monkeypatch):
    monkeypatch.setattr(room, "FIRST_TAPE", 1000)
    gradient, arenas, run = mg.jit(mg.grad(lambda x, n: 2 * sines(x, n))), [], Linked.run
    monkeypatch.setattr(Linked, "run", lambda self, call: arenas.append(self.arena_bytes) or run(self, call))
    sizes = []
    for steps in 5.0, 900.0, 5.0:
        arenas.clear()
        with compiled():
            assert_same(gradient(X, steps), 2 * mg.grad(sines)(X, steps, python_while))
        sizes.append([*arenas])
    assert sizes[0] == sizes[2] == sizes[1][:1] and len(sizes[1]) > 1


def test_a_tape_that_outgrows_memory_is_a_memory_error(monkeypatch):
    monkeypatch.setattr(room, "FIRST_TAPE", 1000)
    monkeypatch.setattr(room, "most_memory", lambda: 10**5)
    with pytest.raises(MemoryError, match="while_loop"):
        mg.jit(mg.grad(sines))(X, np.inf)


def test_ctrl_c_stops_a_loop_that_never_ends(monkeypatch):
    with compiled():
        expected = sines(X, np.array(9.0))
    with signalled(signal.default_int_handler, monkeypatch), pytest.raises(KeyboardInterrupt):
        sines(X, np.array(np.inf))
    assert sines(X, np.array(9.0)) == expected


def test_an_error_in_a_step_ends_the_loop():
    table = np.arange(1.0, 5.0)
    with pytest.raises(IndexError):
        mg.while_loop(lambda s: s[0] > 0, lambda s: (table[s[1]], s[1] + 1), (1.0, 0))


@pytest.mark.parametrize("under", ["jit", "vmap"])
def test_what_does_not_run_raises_nothing_and_spoils_no_gradient(under):
    def f(x):
        steep, singular = np.sqrt(x), np.stack([np.stack([x, x])] * 2)
        endless = lambda: mg.while_loop(lambda y: y > -1, lambda y: y + steep, x)  # noqa: E731
        unsolvable = lambda y: y + np.linalg.inv(singular).sum() + steep  # noqa: E731
        return 3 * mg.cond(x > 0, endless, lambda: x) + mg.while_loop(lambda y: y > 0, unsolvable, x)

    with compiled(), np.errstate(divide="ignore", invalid="ignore"):
        assert UNDER[under](mg.grad(f))(np.array(0.0)) == 4


@pytest.mark.parametrize(
    ("branch", "x", "is_merged"),
    [
        (np.sqrt, [4.0, -1.0], True),
        (lambda n: 7 << n, [4, -1], True),
        (lambda n: 2**n, [4, -1], False),
        (lambda n: np.reciprocal(n), [1, 0], False),
        (lambda n: mg.embed(np.arange(5), n), [4, -1], False),
        (lambda x: np.sum(np.exp(x * np.arange(99))), [1.0, -1.0], False),
    ],
)
def test_only_tiny_branches_that_cannot_fail_both_run(branch, x, is_merged):
    with compiled() as ran:
        got = mg.jit(mg.vmap(lambda x: mg.cond(x > 0, branch, np.negative, x)))(np.array(x))
    np.testing.assert_allclose(got, [branch(np.array(x[0])), -x[1]])
    assert ("while" not in ran[0].text) == is_merged


def test_closed_over_weights_get_gradients_by_backward():
    w = mg.tensor(X, requires_grad=True)

    def loss(loop):
        w.grad = None
        loop(lambda y: y @ y < 50, lambda y: y * (1.5 + w**2), np.ones(3)).sum().backward()
        return w.grad

    with compiled(times=2):
        assert_same(loss(mg.while_loop), loss(python_while))


@dataclass
class State:
    y: np.ndarray
    total: float = 0
    name: str = "state"


@pytest.mark.parametrize("is_first_test_known", [True, False])
def test_a_state_of_any_form_whose_dtypes_widen(is_first_test_known):
    def f(x, loop=mg.while_loop):
        def body(state):
            y = state.y.copy()
            y[0] += 1
            return replace(state, y=y, total=state.total + y.sum())

        return loop(lambda s: (s.total if is_first_test_known else s.y[0]) < 4, body, State(x))

    x = X.astype("f4")
    assert_same(assert_jit_equals(f, x, tolerance=1e-6), f(x, python_while), 1e-6)


def test_a_body_may_give_a_python_number_for_one_of_numpys():
    def f(x):
        return mg.while_loop(lambda s: s[0] > 0, lambda s: (s[0] - 1, 0), (x, x))[1]

    assert mg.vmap(f)(np.array([-1.5, 2.0])).tolist() == [-1.5, 0]


def test_branches_of_different_dtypes_give_that_of_where():
    f = mg.jit(lambda x: mg.cond(x > 0, lambda: (x, 1, 1), lambda: (0.0, 2.5, 2)))
    with compiled():
        got = f(np.float32(-1))
    assert got == (0, 2.5, 2) and [*map(type, got)] == [np.float32, float, int]


def counting():
    calls = []
    return calls, lambda x: calls.append(1) or x - 1


def test_a_body_with_effects_has_them_at_each_step():
    for jit in mg.jit, lambda f: f:
        calls, body = counting()
        with pytest.warns(mg.NotCompiledWarning, match="changes calls"):
            assert jit(lambda x, body=body: mg.while_loop(lambda x: x > 0, body, x))(np.array(5.0)) == 0
        assert len(calls) == 5


def test_a_branch_with_effects_has_them_only_when_it_is_taken():
    calls, branch = counting()
    f = mg.jit(lambda x: mg.cond(x > 0, branch, np.negative, x))
    with pytest.warns(mg.NotCompiledWarning, match="changes calls"):
        assert [f(np.array(x)) for x in (-2.0, 2.0, -3.0)] == [2, 1, 3]
    assert len(calls) == 1


def test_a_branch_that_writes_into_an_outer_array_does_so_only_when_it_is_taken():
    def f(x):
        y = x * 2
        mg.cond(x[0] > 0, lambda: y.fill(0), lambda: None)
        return y

    jitted = mg.jit(f)
    with pytest.warns(mg.NotCompiledWarning, match="writes into"):
        assert_same([jitted(abs(X)), jitted(-abs(X))], [0 * X, -2 * abs(X)])


def test_branches_of_different_shapes_run_uncompiled():
    with pytest.warns(mg.NotCompiledWarning, match=r"shapes \(3,\) and \(2,\)"):
        assert_same(mg.jit(lambda x: mg.cond(x[0] > 9, lambda: x, lambda: x[1:]))(X), X[1:])


def test_under_vmap_an_effect_is_an_error_and_is_undone():
    calls, f = counting()
    for g in lambda x: mg.cond(x > 0, f, np.negative, x), lambda x: mg.while_loop(lambda x: x > 0, f, x):
        with pytest.raises(TypeError, match=r"under vmap.*changes calls"):
            mg.vmap(g)(X)
    assert not calls


@pytest.mark.parametrize("under", ["nothing", "jit"])
def test_a_test_must_be_one_value(under):
    for f in lambda x: mg.cond(x > 0, np.sin, np.cos, x), lambda x: mg.while_loop(lambda x: x > 0, np.sin, x):
        with pytest.raises(ValueError, match=r"one value, got shape \(3,\)"):
            UNDER[under](f)(X)


def test_the_warning_for_pythons_own_names_them():
    with pytest.warns(mg.NotCompiledWarning, match=r"mg\.cond.*mg\.while_loop"):
        mg.jit(lambda a: root(a, python_while))(np.array(4.0))
