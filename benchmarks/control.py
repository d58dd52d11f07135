"""Loops that stop on a condition, and branches, in the form of `steps.py`.

JAX cannot reverse its `while_loop`. So `max_steps` is the most steps that each loop takes on these inputs, and JAX
runs a `scan` of that length whose finished steps change nothing.
"""

from benchmarks.draws import Draws
from benchmarks.problems import Array, Module, Nest
from benchmarks.steps import Call


def adaptive_steps(np: Module, mg: Module, end: float = 15.0, max_steps: int = 1134) -> Call:
    """Heun's method on predators and prey, with a step size that follows the error."""

    def loss(p: Array) -> Array:
        def slope(y: Array) -> Array:
            return np.stack([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])

        def step(state: Nest) -> Nest:
            t, y, dt = state
            dt = np.minimum(dt, end - t)
            a = slope(y)
            b = slope(y + dt * a)
            error = mg.stop_gradient(np.max(np.abs(b - a)) * dt / 2) / 1e-3
            t, y = mg.cond(error <= 1, lambda: (t + dt, y + dt / 2 * (a + b)), lambda: (t, y))
            return t, y, dt * np.clip(0.9 / np.sqrt(error), 0.2, 2)

        _, y, _ = mg.while_loop(lambda state: state[0] < end - 1e-9, step, (0.0, np.ones(2), 0.01), max_steps)
        return np.sum(y**2)

    return mg.value_and_grad(loss), (np.array([1.5, 1.0, 1.0, 3.0]),)


def equilibrium(np: Module, mg: Module, N: int = 32, H: int = 96, max_steps: int = 55) -> Call:
    """A layer that is applied until its output stops changing."""
    draw = Draws("float64")

    def loss(W: Array, x: Array) -> Array:
        def step(state: Nest) -> Nest:
            z = np.tanh(state[0] @ W + x)
            return z, np.max(np.abs(z - state[0]))

        return np.sum(mg.while_loop(lambda state: state[1] > 1e-8, step, (np.zeros((N, H)), 1.0), max_steps)[0] ** 2)

    return mg.value_and_grad(loss), (draw.normal(H, H, scale=0.08), draw.normal(N, H, scale=0.5))


def sinkhorn(np: Module, mg: Module, A: int = 80, B: int = 120, max_steps: int = 93) -> Call:
    """The cost of moving one cloud of points onto another."""
    draw = Draws("float64")

    def loss(x: Array, y: Array) -> Array:
        cost = np.sum((x[:, None] - y) ** 2, axis=2)
        K = np.exp(-cost / 0.3)

        def step(state: Nest) -> Nest:
            u = 1 / A / (K @ state[1])
            return u, 1 / B / (u @ K)

        def is_off(state: Nest) -> Array:
            return np.sum(np.abs(state[0] * (K @ state[1]) - 1 / A)) > 1e-7

        u, v = mg.while_loop(is_off, step, (np.ones(A), np.ones(B)), max_steps)
        return u @ (K * cost) @ v

    return mg.value_and_grad(loss), (draw.normal(A, 2), draw.normal(B, 2))


def pondering(np: Module, mg: Module, T: int = 200, H: int = 24, max_steps: int = 11) -> Call:
    """An RNN that repeats each step until it is sure enough: a `while_loop` inside a `scan`."""
    draw = Draws("float64")

    def loss(p: Nest, xs: Array) -> Array:
        def cell(h: Array, x: Array) -> tuple[Array, Array]:
            def think(state: Nest) -> Nest:
                h = np.tanh(state[0] @ p["W"] + x)
                return h, state[1] + mg.sigmoid(h @ p["halt"] - 1)

            h, _ = mg.while_loop(lambda state: state[1] < 1, think, (h, 0.0), max_steps)
            return h, h

        return np.sum(mg.scan(cell, np.zeros(H), xs, axis=0)[1] ** 2)

    weights = {"W": draw.normal(H, H, scale=0.15), "halt": draw.normal(H, scale=0.2)}
    return mg.value_and_grad(loss), (weights, draw.normal(T, H))


def rare_updates(np: Module, mg: Module, T: int = 400, H: int = 64) -> Call:
    """A slow state that is updated, at some cost, only when a fast one crosses a threshold."""
    draw = Draws("float64")

    def loss(W: Array, xs: Array) -> Array:
        def cell(state: Nest, x: Array) -> tuple[Nest, Array]:
            fast = 0.9 * state[0] + x

            def update() -> Nest:
                return 0 * fast, np.tanh(np.tanh((state[1] + fast) @ W) @ W.T)

            new = mg.cond(np.sum(fast**2) > 4 * H, update, lambda: (fast, state[1]))
            return new, np.sum(new[1] ** 2)

        return np.sum(mg.scan(cell, (np.zeros(H), np.zeros(H)), xs, axis=0)[1])

    return mg.value_and_grad(loss), (draw.normal(H, H, scale=0.1), draw.normal(T, H))


CONTROL = [adaptive_steps, equilibrium, sinkhorn, pondering, rare_updates]
