"""The material of `minigrad demo`: four routes to one LSTM's gradient, and a list of dinosaurs to train on.

The list, genera.txt, is of real genera. A language model wrote it from memory, so it is no scientific source.
"""

import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad.handwritten import TimeLSTM

GENERA = Path(__file__).with_name("genera.txt")
SHAPE = N, T, D, H = 4, 20, 8, 8


@dataclass(frozen=True)
class TimedRoute:
    """`difference` is the largest from the hand-written gradient, as a share of that one's largest element."""

    name: str
    difference: float
    seconds: float


def compare_routes() -> list[TimedRoute]:
    """Find the gradient of an LSTM's weights in four independent ways, in float64."""
    rng = np.random.default_rng(0)
    xs, dhs, Wx, Wh, b = (rng.normal(0, 0.5, s) for s in [(N, T, D), (N, T, H), (D, 4 * H), (H, 4 * H), (4 * H,)])
    layer, state = TimeLSTM(Wx, Wh, b), (np.zeros((N, H)), np.zeros((N, H)))

    def by_hand() -> list[np.ndarray]:
        layer.forward(xs)
        layer.backward(dhs)
        return layer.grads

    def by_differences() -> list[np.ndarray]:
        return [_central_differences(lambda: np.sum(layer.forward(xs) * dhs), w) for w in layer.params]

    def by_engine(loop: Callable[..., tuple]) -> list[np.ndarray]:
        return mg.vjp(lambda *w: loop(mg.lstm_cell, state, xs, *w)[1], Wx, Wh, b)[1](dhs)

    def flat(route: Callable[[], list[np.ndarray]]) -> np.ndarray:
        return np.concatenate([g.ravel() for g in route()])

    routes: dict[str, Callable[[], list[np.ndarray]]] = {
        "finite differences": by_differences,
        "hand-written layer": by_hand,
        "unroll, through the graph": partial(by_engine, mg.unroll),
        "scan, compiled": partial(by_engine, mg.scan),
    }
    reference, found = flat(by_hand), []
    for name, route in routes.items():
        difference = np.abs(flat(route) - reference).max() / np.abs(reference).max()  # this call also compiles
        seconds = min(timeit.repeat(route, number=1, repeat=1 if route is by_differences else 20))
        found.append(TimedRoute(name, float(difference), seconds))
    return found


def _central_differences(loss: Callable[[], float], weight: np.ndarray, step: float = 1e-5) -> np.ndarray:
    gradient = np.empty_like(weight)
    for index, value in np.ndenumerate(weight.copy()):
        weight[index] = value + step
        above = loss()
        weight[index] = value - step
        gradient[index] = (above - loss()) / (2 * step)
        weight[index] = value
    return gradient
