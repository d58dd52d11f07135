import weakref

import numpy as np
import pytest

import minigrad as mg


def test_intermediate_values_are_freed_and_computed_again():
    calls, inner = [], []
    counted = mg.primitive(lambda x: calls.append(1) or np.sin(x), lambda g, out, x: g * np.cos(x))

    @mg.checkpoint
    def f(x):
        y = counted(x)
        inner.append(weakref.ref(y))
        return y * y

    x = mg.tensor(0.5, requires_grad=True)
    y = f(x)
    assert inner[0]() is None and len(calls) == 1
    y.backward()
    assert len(calls) == 2
    np.testing.assert_allclose(x.grad, np.sin(1))


def test_closures_dropout_nesting_and_several_outputs():
    def gradients(wrap):
        rng, scale = np.random.default_rng(0), np.arange(8.0)
        w, x = (mg.tensor(np.linspace(1, k, 8), requires_grad=True) for k in (2, 3))

        def f(x, power):
            y = mg.dropout(wrap(np.sin)(x * w), 0.5, rng) * scale
            return {"y": y, "same": y, "z": y**power, "x": x, "label": "text"}

        out = wrap(f)(x, power=2)
        scale[:] = 0
        w.assign(np.zeros(8))
        (out["y"] + out["same"] * out["z"] + out["x"]).sum().backward()
        return w.grad, x.grad

    np.testing.assert_allclose(gradients(mg.checkpoint), gradients(lambda f: f), rtol=1e-14)


def block(x):
    y = np.where(x > 0, np.sqrt(abs(x)), x)
    return y + y[::-1] * x


def looped(f):
    return lambda x: mg.scan(lambda h, _: (f(h), h), x, np.zeros((3, 2)))[0]


def total(f):
    return lambda x: np.sum(np.sin(f(x)))


NESTINGS = {
    "twice": lambda keep: mg.hessian(total(keep(block))),
    "grad of vmap": lambda keep: mg.grad(total(lambda x: mg.vmap(keep(block))(np.outer(x, x)))),
    "vmap of grad": lambda keep: lambda x: mg.vmap(mg.grad(total(keep(block))))(np.outer(x, x)),
    "around vmap": lambda keep: mg.grad(total(keep(lambda x: mg.vmap(block)(np.outer(x, x))))),
    "around grad": lambda keep: mg.grad(total(keep(mg.grad(total(block))))),
    "around scan": lambda keep: mg.grad(total(keep(looped(block)))),
    "inside scan": lambda keep: mg.grad(total(looped(keep(block)))),
    "around jit": lambda keep: mg.grad(total(keep(mg.jit(block)))),
    "inside jit": lambda keep: mg.jit(mg.grad(total(keep(block)))),
    "around jit's trace": lambda keep: mg.hessian(mg.jit(total(keep(block)))),
    "around vmap's trace": lambda keep: mg.grad(mg.jit(total(mg.vmap(keep(np.sin))))),
    "as a cell": lambda keep: mg.hessian(
        lambda x: mg.scan(keep(lambda h, t: (block(h) * t, h[0])), x, x, axis=0)[1].sum()
    ),
    "with a large solve": lambda keep: mg.grad(mg.jit(keep(lambda x: np.linalg.det(np.eye(40) * x[1]) * x[0]))),
    "inside itself": lambda keep: mg.hessian(total(keep(lambda x: keep(block)(keep(block)(x)) * x))),
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_it_nests_with_the_other_transforms(nesting):
    x = np.array([0.5, -1.0, 2.0])
    np.testing.assert_allclose(NESTINGS[nesting](mg.checkpoint)(x), NESTINGS[nesting](lambda f: f)(x), rtol=1e-12)


def test_work_on_closed_over_weights_is_forgotten_too():
    w, inner = mg.tensor([1.0, 2.0], requires_grad=True), []

    @mg.checkpoint
    def f(data):
        y = np.exp(w * data)
        inner.append(weakref.ref(y.value))
        return np.sum(y)

    loss = f(np.ones(2))
    assert inner[0]() is None
    loss.backward()
    np.testing.assert_allclose(w.grad, np.exp([1, 2]))


def test_the_gradients_of_two_inputs_share_no_memory():
    dx, dy = mg.grad(lambda x, y: np.sum(3 * x + mg.checkpoint(np.add)(x, y) * [1, 2]), (0, 1))(np.ones(2), np.ones(2))
    assert (dx.tolist(), dy.tolist()) == ([4, 5], [1, 2])
