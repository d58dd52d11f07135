"""Whole functions for `jit` to compile, in float32.

Each takes `np` and `mg` as in `loops.py`, and gives a function and its arguments.
"""

from collections.abc import Callable

import numpy

from benchmarks.draws import Draws
from benchmarks.problems import Array, Module, Nest

Call = tuple[Callable[..., Nest], tuple[Nest, ...]]


def training(np: Module, mg: Module, loss: Callable[..., Array], params: Nest, *batch: Array) -> Call:
    """One step of clipped RMSprop, written out as a pure function."""

    def step(params: Nest, squares: Nest, *batch: Array) -> Nest:
        value, grads = mg.value_and_grad(loss)(params, *batch)
        scale = 1 / np.maximum(1, np.sqrt(sum(np.sum(g * g) for g in grads)))
        squares = [0.9 * s + 0.1 * (scale * g) ** 2 for s, g in zip(squares, grads)]
        return value, [p - 0.01 * scale * g / np.sqrt(s + 1e-6) for p, g, s in zip(params, grads, squares)], squares

    return step, (params, [numpy.zeros_like(p) for p in params], *batch)


def mlp(np: Module, mg: Module, N: int = 32, D: int = 64, H: int = 128, V: int = 10) -> Call:
    draw = Draws("float32")

    def loss(params: Nest, x: Array, targets: Array) -> Array:
        W1, b1, W2, b2, W3 = params
        return mg.cross_entropy(mg.relu(mg.relu(x @ W1 + b1) @ W2 + b2) @ W3, targets)

    return training(
        np,
        mg,
        loss,
        [draw.weight(D, H), draw.weight(H), draw.weight(H, H), draw.weight(H), draw.weight(H, V)],
        draw.normal(N, D),
        draw.ids(V, N),
    )


def small_lstm(np: Module, mg: Module, N: int = 8, T: int = 16, V: int = 27, H: int = 48) -> Call:
    draw = Draws("float32")

    def cell(state: Nest, x: Nest, W: Array, b: Array) -> tuple[Nest, Array]:
        f, g, i, o = np.split(np.concatenate([x, state[0]], axis=1) @ W + b, 4, axis=1)
        c = mg.sigmoid(f) * state[1] + mg.sigmoid(i) * np.tanh(g)
        h = mg.sigmoid(o) * np.tanh(c)
        return (h, c), h

    def loss(params: Nest, xs: Array, targets: Array) -> Array:
        E, W, b = params
        zero = np.zeros((N, H), "f4")
        return mg.cross_entropy(mg.scan(cell, (zero, zero), E[xs], W, b)[1] @ E.T, targets)

    return training(
        np,
        mg,
        loss,
        [draw.weight(V, H), draw.weight(2 * H, 4 * H), draw.weight(4 * H)],
        draw.ids(V, N, T),
        draw.ids(V, N, T),
    )


def mamba_block(np: Module, mg: Module, N: int = 8, T: int = 128, D: int = 64, S: int = 16, V: int = 65) -> Call:
    draw = Draws("float32")

    def cell(h: Array, x: Nest, A: Array) -> tuple[Nest, Array]:
        u, dt, B, C = x
        h = np.exp(dt[:, :, None] * A) * h + (dt * u)[:, :, None] * B[:, None, :]
        return h, np.einsum("nds,ns->nd", h, C)

    def loss(params: Nest, xs: Array, targets: Array) -> Array:
        E, W_in, taps, W_dt, W_bc, log_A, W_out = params
        x = E[xs]
        u, gate = np.split(x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-5) @ W_in, 2, axis=-1)
        padded = np.pad(u, ((0, 0), (3, 0), (0, 0)))
        u = mg.silu(sum(padded[:, k : k + T] * taps[k] for k in range(4)))
        inputs = u, mg.softplus(u @ W_dt - 3), *np.split(u @ W_bc, 2, axis=-1)
        y = mg.scan(cell, np.zeros((N, 2 * D, S), "f4"), inputs, -np.exp(log_A))[1]
        return mg.cross_entropy((x + (y * mg.silu(gate)) @ W_out) @ E.T, targets)

    shapes = (V, D), (D, 4 * D), (4, 2 * D), (2 * D, 2 * D), (2 * D, 2 * S), (2 * D, S), (2 * D, D)
    return training(np, mg, loss, [draw.weight(*shape) for shape in shapes], draw.ids(V, N, T), draw.ids(V, N, T))


def transformer_block(
    np: Module, mg: Module, N: int = 8, T: int = 64, D: int = 64, heads: int = 4, V: int = 65
) -> Call:
    draw = Draws("float32")

    def norm(x: Array) -> Array:
        return (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)

    def loss(params: Nest, xs: Array, targets: Array) -> Array:
        E, W_qkv, W_o, W1, W2 = params
        x = E[xs]
        q, k, v = (norm(x) @ W_qkv).reshape(N, T, 3, heads, -1).transpose(2, 0, 3, 1, 4)
        scores = np.where(np.tri(T, dtype=bool), q @ k.mT * (D / heads) ** -0.5, -np.inf)
        x = x + (mg.softmax(scores, axis=-1) @ v).swapaxes(1, 2).reshape(N, T, D) @ W_o
        return mg.cross_entropy(norm(x + mg.gelu(norm(x) @ W1) @ W2) @ E.T, targets)

    shapes = (V, D), (D, 3 * D), (D, D), (D, 4 * D), (4 * D, D)
    return training(np, mg, loss, [draw.weight(*shape) for shape in shapes], draw.ids(V, N, T), draw.ids(V, N, T))


def large_arrays(np: Module, mg: Module, R: int = 1000, C: int = 1000) -> Call:
    draw = Draws("float32")

    def f(x: Array, y: Array) -> Array:
        z = np.tanh(x * y + 1) * np.exp(-x * x) + np.log1p(y * y)
        return np.sum(mg.softmax(z, axis=1) * y) + np.sum(np.std(z, axis=0))

    return mg.value_and_grad(f, (0, 1)), (draw.normal(R, C), draw.normal(R, C))


def per_example_norms(np: Module, mg: Module, N: int = 64, D: int = 32, H: int = 64) -> Call:
    draw = Draws("float32")

    def f(params: Nest, xs: Array, ys: Array) -> Array:
        def loss(params: Nest, x: Array, y: Array) -> Array:
            return (np.tanh(x @ params[0]) @ params[1] - y) ** 2

        grads = mg.vmap(mg.grad(loss), in_axes=(None, 0, 0))(params, xs, ys)
        return np.sqrt(sum(np.sum(g.reshape(N, -1) ** 2, axis=1) for g in grads))

    return f, ([draw.weight(D, H), draw.weight(H)], draw.normal(N, D), draw.normal(N))


STEPS = mlp, small_lstm, mamba_block, transformer_block, large_arrays, per_example_norms
