"""NumPy with no autograd: minigrad's hand-written layers, and the dinosaur exercise as its learners write it."""

from typing import Any

import numpy as np

from benchmarks.problems import Dino, Job, Layer, made_up_names
from minigrad import handwritten


class Handwritten:
    def layer(self, p: Layer) -> Job:
        (xs, *weights), g = p.arrays(), p.upstream()
        layer = getattr(handwritten, f"Time{p.cell.upper()}")(*weights)

        def run() -> list[Any]:
            return [layer.forward(xs), layer.backward(g), *layer.grads]

        return Job(run, run)


class Numpy:
    def dino(self, p: Dino) -> Job:
        names = made_up_names(1000, 7, 17)
        np.random.RandomState(0).shuffle(names)

        def train() -> list[np.ndarray]:
            rng = np.random.RandomState(1)
            Wax, Waa, Wya = (rng.standard_normal(shape) * 0.01 for shape in [(50, 27), (50, 50), (27, 50)])
            params, a = [Waa, Wax, Wya, np.zeros((50, 1)), np.zeros((27, 1))], np.zeros((50, 1))
            for j in range(p.steps):
                ids = [ord(letter) - ord("a") + 1 for letter in names[j % len(names)]]
                _, grads, a = _dino_step([None, *ids], [*ids, 0], a, params)
                for param, grad in zip(params, grads):
                    param -= 0.01 * np.clip(grad, -5, 5)
            return params

        return Job(train, train)


def _dino_step(X: list[Any], Y: list[int], a: np.ndarray, params: list[np.ndarray]) -> tuple[float, Any, np.ndarray]:
    """The loss, the gradients and the last state, one character at a time."""
    Waa, Wax, Wya, b, by = params
    loss, steps = 0.0, []
    for index, target in zip(X, Y):
        x = np.zeros_like(by)
        if index is not None:
            x[index] = 1
        a_prev, a = a, np.tanh(Wax @ x + Waa @ a + b)
        scores = Wya @ a + by
        dy = np.exp(scores - scores.max())
        dy /= dy.sum()
        loss -= np.log(dy[target, 0])
        dy[target] -= 1
        steps.append((x, a_prev, a, dy))
    dWaa, dWax, dWya, db, dby = grads = [np.zeros_like(param) for param in params]
    da = np.zeros_like(a)
    for x, a_prev, a_next, dy in reversed(steps):
        dz = (Wya.T @ dy + da) * (1 - a_next * a_next)
        dWya += np.dot(dy, a_next.T)
        dWax += np.dot(dz, x.T)
        dWaa += np.dot(dz, a_prev.T)
        dby += dy
        db += dz
        da = Waa.T @ dz
    return loss, grads, a
