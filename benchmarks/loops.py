"""Loops as people write them, from the published equations.

Each function takes `np` (NumPy or `jax.numpy`), `mg` (minigrad, or JAX's functions under its names) and sizes, and
gives the arguments of one `scan`. The default sizes are the benchmark's rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy

from benchmarks.draws import Draws
from benchmarks.problems import Array, Module, Nest


class Case(NamedTuple):
    cell: Callable[..., tuple[Nest, Array]]
    state: Nest
    xs: Nest
    params: list[Nest]
    axis: int = 1
    reverse: bool = False
    length: int | None = None


def selective_ssm(np: Module, mg: Module, N: int = 8, T: int = 128, D: int = 128, S: int = 16) -> Case:
    """Mamba's scan."""
    draw = Draws("float32")

    def cell(h: Array, x: Nest, A: Array) -> tuple[Nest, Array]:
        u, dt, B, C = x
        h = np.exp(dt[:, :, None] * A) * h + (dt * u)[:, :, None] * B[:, None, :]
        return h, np.einsum("nds,ns->nd", h, C)

    xs = draw.normal(N, T, D), draw.uniform(0.01, 0.2, N, T, D), draw.normal(N, T, S), draw.normal(N, T, S)
    return Case(cell, draw.zeros(N, D, S), xs, [-draw.uniform(0.5, 4, D, S)])


def delta_net(np: Module, mg: Module, N: int = 8, T: int = 128, heads: int = 4, K: int = 32) -> Case:
    """A matrix memory for each head, written by the delta rule."""
    draw = Draws("float32")

    def cell(M: Array, x: Nest) -> tuple[Nest, Array]:
        q, k, v, beta = x
        k = k / np.linalg.norm(k, axis=-1, keepdims=True)
        error = v - np.einsum("nhk,nhkv->nhv", k, M)
        M = M + k[..., None] * (beta[..., None] * error)[..., None, :]
        return M, (q[..., None, :] @ M)[..., 0, :]

    xs = *(draw.normal(N, T, heads, K) for _ in range(3)), draw.uniform(0, 1, N, T, heads)
    return Case(cell, draw.zeros(N, heads, K, K), xs, [])


def mlstm(np: Module, mg: Module, N: int = 8, T: int = 128, heads: int = 4, K: int = 32) -> Case:
    """xLSTM's matrix cell, with its stabiliser."""
    draw = Draws("float32")

    def cell(state: Nest, x: Nest) -> tuple[Nest, Array]:
        (C, n, m), (q, k, v, i, f) = state, x
        log_f = -mg.softplus(-f)
        m_new = np.maximum(log_f + m, i)
        i, f = np.exp(i - m_new)[..., None], np.exp(log_f + m - m_new)[..., None]
        C = f[..., None] * C + np.einsum("nhk,nhv->nhkv", i * k, v)
        n = f * n + i * k
        scale = np.maximum(np.abs(np.sum(n * q, axis=-1)), np.exp(-m_new))
        return (C, n, m_new), np.einsum("nhk,nhkv->nhv", q, C) / scale[..., None]

    xs = (
        *(draw.normal(N, T, heads, K, scale=K**-0.5) for _ in range(3)),
        draw.normal(N, T, heads),
        2 + draw.normal(N, T, heads),
    )
    return Case(cell, (draw.zeros(N, heads, K, K), draw.zeros(N, heads, K), draw.zeros(N, heads)), xs, [])


def slstm(np: Module, mg: Module, N: int = 16, T: int = 100, heads: int = 4, K: int = 32) -> Case:
    """xLSTM's scalar cell, with one recurrent matrix for each head."""
    draw = Draws("float32")

    def cell(state: Nest, x: Nest, R: Array) -> tuple[Nest, Array]:
        h, c, n, m = state
        z, i, f, o = np.split(x + np.einsum("nhk,hkg->nhg", h, R), 4, axis=-1)
        m_new = np.maximum(f + m, i)
        i, f = np.exp(i - m_new), np.exp(f + m - m_new)
        c, n = f * c + i * np.tanh(z), f * n + i
        h = mg.sigmoid(o) * c / n
        return (h, c, n, m_new), h

    return Case(
        cell, (draw.zeros(N, heads, K),) * 4, draw.normal(N, T, heads, 4 * K), [draw.normal(heads, K, 4 * K, scale=0.1)]
    )


def attention_decoder(np: Module, mg: Module, N: int = 32, T: int = 20, S: int = 30, H: int = 128) -> Case:
    """Additive attention over a memory, whose context feeds the next step."""
    draw = Draws("float32")

    def cell(h: Array, x: Nest, memory: Array, keys: Array, Wq: Array, v: Array, W: Array) -> tuple[Nest, Array]:
        scores = np.tanh(keys + (h @ Wq)[:, None, :]) @ v
        context = np.sum(mg.softmax(scores, axis=1)[:, :, None] * memory, axis=1)
        z, n = np.split(np.concatenate([x, context, h], axis=1) @ W, 2, axis=1)
        h = h + mg.sigmoid(z) * (np.tanh(n) - h)
        return h, h

    weights = (
        draw.normal(H, H, scale=H**-0.5),
        draw.normal(H, scale=H**-0.5),
        draw.normal(3 * H, 2 * H, scale=(3 * H) ** -0.5),
    )
    return Case(cell, draw.zeros(N, H), draw.normal(N, T, H), [draw.normal(N, S, H), draw.normal(N, S, H), *weights])


def spiking(np: Module, mg: Module, N: int = 32, T: int = 100, H: int = 128) -> Case:
    """Leaky integrate-and-fire neurons, with a surrogate slope for the spike."""
    draw = Draws("float32")

    def cell(state: Nest, x: Nest, W: Array, leak: Array) -> tuple[Nest, Array]:
        v, spikes = state
        v = leak * v * (1 - mg.stop_gradient(spikes)) + x + spikes @ W
        soft = mg.sigmoid(4 * (v - 1))
        spikes = (v > 1).astype(v.dtype) + (soft - mg.stop_gradient(soft))
        return (v, spikes), spikes

    return Case(
        cell,
        (draw.zeros(N, H),) * 2,
        draw.normal(N, T, H, scale=0.5),
        [draw.normal(H, H, scale=0.02), draw.uniform(0.7, 0.95, H)],
    )


def crf(np: Module, mg: Module, N: int = 32, T: int = 50, K: int = 17) -> Case:
    """The forward algorithm of a linear-chain CRF, read from the last step to the first."""
    draw = Draws("float32")

    def cell(alpha: Array, emission: Array, transition: Array) -> tuple[Nest, Array]:
        alpha = mg.logsumexp(alpha[:, :, None] + transition, axis=1) + emission
        return alpha, mg.logsumexp(alpha, axis=1)

    return Case(cell, draw.zeros(N, K), draw.normal(N, T, K), [draw.normal(K, K)], reverse=True)


def kalman(np: Module, mg: Module, T: int = 1000, D: int = 4, M: int = 2) -> Case:
    """A Kalman filter's log-likelihood."""
    draw = Draws("float64")

    def cell(state: Nest, y: Array, F: Array, H: Array, Q: Array, R: Array) -> tuple[Nest, Array]:
        m, P = F @ state[0], F @ state[1] @ F.T + Q
        S, r = H @ P @ H.T + R, y - H @ m
        gain = np.linalg.solve(S, H @ P).T
        return (m + gain @ r, P - gain @ S @ gain.T), -0.5 * (r @ np.linalg.solve(S, r) + np.linalg.slogdet(S)[1])

    params = [
        0.7 * numpy.eye(D) + draw.normal(D, D, scale=0.05),
        draw.normal(M, D),
        0.1 * numpy.eye(D),
        0.5 * numpy.eye(M),
    ]
    return Case(cell, (draw.zeros(D), numpy.eye(D)), draw.normal(T, M), params, axis=0)


def hmm(np: Module, mg: Module, T: int = 2000, K: int = 8) -> Case:
    """A hidden Markov model's filter, with normal emissions."""
    draw = Draws("float64")

    def cell(p: Nest, y: Array, A: Array, means: Array, scales: Array) -> tuple[Nest, Array]:
        p = (p @ A) * np.exp(-0.5 * ((y - means) / scales) ** 2) / scales
        return p / np.sum(p), np.log(np.sum(p))

    return Case(
        cell,
        numpy.full(K, 1 / K),
        draw.normal(T),
        [draw.uniform(0.1, 1, K, K) / K, draw.normal(K), draw.uniform(0.5, 2, K)],
        axis=0,
    )


def garch(np: Module, mg: Module, T: int = 20000) -> Case:
    """A state that is one Python number."""
    draw = Draws("float64")

    def cell(variance: Array, r: Array, p: Nest) -> tuple[Nest, Array]:
        return p["omega"] + p["alpha"] * r**2 + p["beta"] * variance, np.log(variance) + r**2 / variance

    return Case(
        cell,
        1.0,
        draw.normal(T),
        [{"omega": numpy.array(0.1), "alpha": numpy.array(0.1), "beta": numpy.array(0.8)}],
        axis=0,
    )


def predator_prey(np: Module, mg: Module, T: int = 2000, dt: float = 0.01) -> Case:
    """Fourth-order Runge-Kutta, with no inputs."""

    def slope(z: Array, p: Array) -> Array:
        return np.stack([z[0] * (p[0] - p[1] * z[1]), z[1] * (p[3] * z[0] - p[2])])

    def cell(z: Array, _: None, p: Nest) -> tuple[Nest, Array]:
        a = slope(z, p)
        b = slope(z + dt / 2 * a, p)
        c = slope(z + dt / 2 * b, p)
        z = z + dt / 6 * (a + 2 * b + 2 * c + slope(z + dt * c, p))
        return z, z

    return Case(cell, numpy.array([1.0, 0.5]), None, [numpy.array([1.1, 0.4, 0.4, 0.1])], axis=0, length=T)


def wave(np: Module, mg: Module, T: int = 1000, X: int = 256) -> Case:
    """A string whose speed differs from place to place."""
    draw = Draws("float64")

    def cell(state: Nest, source: Array, speed: Array) -> tuple[Nest, Array]:
        u, before = state
        after = 2 * u - before + speed**2 * (np.roll(u, 1) - 2 * u + np.roll(u, -1)) + source * (np.arange(X) == 3)
        return (after, u), after[::32]

    return Case(cell, (draw.zeros(X),) * 2, draw.normal(T, scale=0.01), [draw.uniform(0.4, 0.8, X)], axis=0)


def char_rnn(np: Module, mg: Module, T: int = 25, V: int = 65, H: int = 100) -> Case:
    """The smallest character model, with its vectors as columns."""
    draw = Draws("float64")

    def cell(h: Array, x: Nest, Wxh: Array, Whh: Array, Why: Array, bh: Array, by: Array) -> tuple[Nest, Array]:
        h = np.tanh(Wxh[:, x[0]][:, None] + Whh @ h + bh)
        return h, -mg.log_softmax(Why @ h + by, axis=0)[x[1], 0]

    ids = Draws("float64").ids(V, 2, T)
    params = [
        draw.normal(H, V, scale=0.1),
        draw.normal(H, H, scale=0.1),
        draw.normal(V, H, scale=0.1),
        draw.zeros(H, 1),
        draw.zeros(V, 1),
    ]
    return Case(cell, draw.zeros(H, 1), tuple(ids), params, axis=0)


MEMORY = selective_ssm, delta_net, mlstm, slstm, attention_decoder, spiking, crf  # batched, in float32
SMALL = kalman, hmm, garch, predator_prey, wave, char_rnn  # one series, in float64
