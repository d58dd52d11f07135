"""A cell of your own: fuzzed, compiled, trained to average a signal, and explained in own_cell.html."""

import numpy as np

import minigrad as mg
from minigrad.explain import trace
from minigrad.testing import fuzz

T, H = 30, 8


def blend_cell(h, x, Wx, Wh, b):
    """One gate blends the old state with a candidate. x is (N, D), h is (N, H), and the weights are 2H wide."""
    keep, new = np.split(x @ Wx + h @ Wh + b, 2, axis=-1)
    keep = mg.sigmoid(keep)
    h = keep * h + (1 - keep) * np.tanh(new)
    return h, h


def outputs(h, xs, Wx, Wh, b):
    return mg.scan(blend_cell, h, xs, Wx, Wh, b)[1]


print(fuzz(outputs, "h: N H, xs: N T D, Wx: D 2*H, Wh: H 2*H, b: 2*H", max_examples=20))

rng = np.random.default_rng(0)
xs = rng.normal(size=(64, T, 1))
means = np.cumsum(xs[..., 0], axis=1) / np.arange(1, T + 1)
h = np.zeros((len(xs), H))
params = [rng.normal(0, 0.3, shape) for shape in [(1, 2 * H), (H, 2 * H), (2 * H,), (H,)]]
*weights, readout = params


def loss(params):
    return np.mean((outputs(h, xs, *params[:3]) @ params[3] - means) ** 2)


optimizer = mg.Adam(0.03)
for step in range(301):
    value, grads = mg.value_and_grad(loss)(params)
    optimizer.update(params, grads)
    if step % 100 == 0:
        print(f"step {step:3}: loss {value:.4f}")

result = trace(blend_cell, h[:1], xs[:1], *weights, step_loss=lambda y, t: (y @ readout - means[0, t]) ** 2)
result.save_html("own_cell.html")
print("Wrote own_cell.html")
