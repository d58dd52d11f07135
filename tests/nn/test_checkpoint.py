import weakref

import numpy as np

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
