"""Random programs of views and writes have NumPy's values, and the gradients of those, under each transform."""

import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, reject, settings

import minigrad as mg
from minigrad.engine import memory
from tests.engine.writing_programs import X, Y, programs

DX, DY = np.cos(3 * X), np.sin(5 * Y)
UNKNOWN_ORDER = "whether reshape or ravel made a copy"


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def assert_close(got, expected, program):
    tolerance = 1e-3 if "single" in program else 1e-9
    np.testing.assert_allclose(got, expected, tolerance, tolerance)


def check(program, value_and_grad, x=X, y=Y):
    try:
        value, (dx, dy) = value_and_grad(program.function())(x.copy("K"), y.copy("K"))
    except (TypeError, mg.NotCompiledWarning) as error:
        if UNKNOWN_ORDER not in str(error):
            raise
        reject()
    assert_close(value, program.value(x, y), program)
    assert_close(np.sum(dx * DX) + np.sum(dy * DY), program.slope(x, y, DX, DY), program)


def by_grad(f):
    return mg.value_and_grad(f, (0, 1))


def second_of_two(f):
    return lambda x, y: mg.tree_map(lambda z: z[1], mg.vmap(f)(np.stack([-x, x]), np.stack([2 * y, y])))


def one_step(f, loop):
    return lambda x, y: loop(lambda total, xy: (total + f(*xy), None), np.float64(0), (x[None], y[None]), axis=0)[0]


def by_backward(f):
    """Only the arrays of `minigrad.numpy` change with `+=` here, and those are made only inside a transform."""

    def both(x, y):
        weights = mg.tensor(x, requires_grad=True), mg.tensor(y, requires_grad=True)
        loss = mg.vmap(lambda x, y: f(x, y))(*[w[None] for w in weights]).sum()
        if getattr(loss, "requires_grad", False):
            loss.backward()
        return loss.item(), [0 if w.grad is None else w.grad for w in weights]

    return both


UNCOMPILED = {
    "grad": by_grad,
    "vmap of grad": lambda f: second_of_two(by_grad(f)),
    "grad of vmap": lambda f: by_grad(second_of_two(f)),
    "jacobian": lambda f: (
        lambda x, y: (
            mg.vjp(f, x, y)[0],
            mg.tree_map(lambda rows: rows[0], mg.jacobian(lambda x, y: f(x, y) * np.ones(2), (0, 1))(x, y)),
        )
    ),
    "checkpoint": lambda f: by_grad(mg.checkpoint(f)),
    "unroll": lambda f: by_grad(one_step(f, mg.unroll)),
    "backward": by_backward,
}
COMPILED = {
    "jit of grad": lambda f: mg.jit(by_grad(f)),
    "grad of jit": lambda f: by_grad(mg.jit(f)),
    "grad of scan": lambda f: by_grad(one_step(f, mg.scan)),
}


@pytest.mark.parametrize("way", UNCOMPILED)
@examples(40)
@given(programs())
def test_uncompiled(way, program):
    check(program, UNCOMPILED[way])


@pytest.mark.parametrize("way", COMPILED)
@examples(6)
@given(programs(longest=7))
def test_compiled(way, program):
    with warnings.catch_warnings(action="error", category=mg.NotCompiledWarning):
        check(program, COMPILED[way])


@examples(60)
@given(programs())
def test_with_every_view_found_in_its_root(program):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "NEAR", -(10**6))
        check(program, by_grad)


@examples(40)
@given(programs().filter(lambda program: "single" not in program))
def test_second_derivatives(program):
    def slope(x, y):
        dx, dy = mg.grad(program.function(), (0, 1))(x, y)
        return np.sum(dx * DX) + np.sum(dy * DY)

    try:
        dx, dy = mg.grad(slope, (0, 1))(X, Y)
    except TypeError as error:
        assert UNKNOWN_ORDER in str(error)
        reject()
    ahead, behind = (program.slope(X + h * X, Y + h * Y, DX, DY) for h in (1e-8, -1e-8))
    np.testing.assert_allclose(np.sum(dx * X) + np.sum(dy * Y), (ahead - behind) / 2e-8, 1e-4, 1e-4)
