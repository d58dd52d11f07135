"""The forward and the backward pass of each built-in cell, by each of minigrad's routes: `pytest benchmarks`.

The routes of one cell, size and pass make a group, so that pytest-benchmark sets them side by side.
"""

from functools import partial

import pytest

import minigrad as mg
from benchmarks.problems import Layer
from minigrad import bench, handwritten

CELLS = {
    "rnn": (mg.rnn_cell, handwritten.TimeRNN),
    "lstm": (mg.lstm_cell, handwritten.TimeLSTM),
    "gru": (mg.gru_cell, handwritten.TimeGRU),
}
SIZES = (1, 50, 32, 32), (16, 100, 64, 64)  # N, T, D, H
ROUTES = {"graph": "graph", "scan": "as written", "jit": "jit", "hand": "by hand"}  # by their names in a test's id

pytestmark = pytest.mark.parametrize(
    "problem",
    [pytest.param(Layer(cell, *s), id=f"{cell}-{'x'.join(map(str, s))}") for cell in CELLS for s in SIZES],
)


def states(cell, state, xs, Wx, Wh, b):
    return mg.scan(cell, state, xs, Wx, Wh, b)[1]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_pass(benchmark, problem, direction, route):
    (cell, layer), (xs, *weights) = CELLS[problem.cell], problem.arrays()
    call = (layer(*weights), xs) if route == "hand" else (partial(states, cell, problem.state()), xs, *weights)
    forward, backward = bench.passes(*call, route=ROUTES[route])
    benchmark.group = f"{problem}, {direction}"
    if direction == "forward":
        assert benchmark(forward).shape == (problem.N, problem.T, problem.H)
    else:
        assert [g.shape for g in benchmark(backward)] == [x.shape for x in (xs, *weights)]


def test_the_routes_agree(problem):
    cell, layer = CELLS[problem.cell]

    def vjp(g, xs, *weights):
        (written := layer(*weights)).forward(xs)
        return written.backward(g), *written.grads

    f, routes = partial(states, cell, problem.state()), list(ROUTES.values())
    result = bench.compare(f, *problem.arrays(), vjp=vjp, routes=routes, seconds=0)  # which raises unless they do
    assert list(result) == routes and not result.notes
