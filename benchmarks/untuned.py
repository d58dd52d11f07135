"""Loops that the compiler has never been tuned to, in the form of `steps.py`. To tune to one, first move it out."""

from benchmarks.draws import Draws
from benchmarks.problems import Array, Module, Nest
from benchmarks.steps import Call


def river(np: Module, mg: Module, basins: int = 200, days: int = 730) -> Call:
    """Rain fills the soil of each basin, and drains through a quick store and a slow one."""
    draw = Draws("float64")

    def day(stores: Nest, weather: Nest, rates: Array) -> tuple[Nest, Array]:
        (soil, quick, slow), (rain, sun) = stores, weather
        runoff = rain * np.minimum(soil / 100, 1) ** (1 + rates[:, 0])
        soil = np.maximum(soil + rain - runoff - sun * np.tanh(soil / 50), 1e-3)
        quick, slow = quick + rates[:, 1] * runoff, slow + (1 - rates[:, 1]) * runoff
        flow = rates[:, 2] * quick + 0.02 * slow
        return (soil, quick * (1 - rates[:, 2]), 0.98 * slow), flow

    def loss(rates: Array, weather: Nest) -> Array:
        return np.mean(mg.scan(day, (np.full(basins, 30.0),) * 3, weather, rates, axis=0)[1] ** 2)

    weather = draw.uniform(0, 6, days, basins), draw.uniform(0, 4, days, basins)
    return mg.value_and_grad(loss), (draw.uniform(0.2, 0.8, basins, 3), weather)


def ratings(np: Module, mg: Module, players: int = 500, games: int = 5000) -> Call:
    """Elo's ratings, updated game by game, with the gradient for the size of an update and the first ratings."""
    draw = Draws("float64")

    def game(skill: Array, pair: Array, step: Array) -> tuple[Array, Array]:
        surprise = 1 - mg.sigmoid(skill[pair[0]] - skill[pair[1]])
        sides = (np.arange(players) == pair[0]) * 1.0 - (np.arange(players) == pair[1])
        return skill + step * surprise * sides, surprise

    def loss(weights: Nest, pairs: Array) -> Array:
        return np.mean(mg.scan(game, weights[0], pairs, weights[1], axis=0)[1] ** 2)

    return mg.value_and_grad(loss), ((draw.normal(players), draw.uniform(0.1, 0.2)), draw.ids(players, games, 2))


def coating(np: Module, mg: Module, layers: int = 40, colours: int = 400) -> Call:
    """The light that a stack of thin films lets through, by a product of 2 by 2 matrices for each wavelength."""
    draw = Draws("float64")

    def film(M: Array, layer: Array, waves: Array) -> tuple[Array, None]:
        c, s = np.cos(layer[0] * layer[1] * waves), np.sin(layer[0] * layer[1] * waves)
        return M @ np.stack([np.stack([c, s / layer[1]], -1), np.stack([-s * layer[1], c], -1)], -2), None

    def loss(stack: Array, waves: Array) -> Array:
        M = mg.scan(film, np.zeros((colours, 2, 2)) + np.eye(2), stack, waves, axis=0)[0]
        return np.mean(4 / (2 + np.sum(M**2, axis=(1, 2))))

    return mg.value_and_grad(loss), (draw.uniform(1.2, 2, layers, 2), draw.uniform(0.5, 1.5, colours))


def messages(np: Module, mg: Module, nodes: int = 1000, neighbours: int = 8, H: int = 32, rounds: int = 12) -> Call:
    """A graph network that passes messages along fixed edges, round after round."""
    draw = Draws("float32")

    def step(h: Array, _: None, weights: Nest, edges: Array) -> tuple[Array, None]:
        return np.tanh(h @ weights[0] + np.mean(h[edges], axis=1) @ weights[1]), None

    def loss(weights: Nest, h: Array, edges: Array) -> Array:
        return np.mean(mg.scan(step, h, None, weights, edges, axis=0, length=rounds)[0] ** 2)

    weights = draw.weight(H, H), draw.weight(H, H)
    return mg.value_and_grad(loss), (weights, draw.normal(nodes, H), draw.ids(nodes, nodes, neighbours))


def sparse_code(np: Module, mg: Module, N: int = 128, D: int = 256, atoms: int = 512, rounds: int = 16) -> Call:
    """Learning a dictionary through unrolled steps of shrinkage."""
    draw = Draws("float32")

    def shrink(code: Array, _: None, A: Array, x: Array) -> tuple[Array, None]:
        code = code + 0.1 * (x - code @ A) @ A.T
        return np.maximum(code - 0.01, 0) + np.minimum(code + 0.01, 0), None

    def loss(A: Array, x: Array) -> Array:
        return np.mean((mg.scan(shrink, np.zeros((N, atoms), "f4"), None, A, x, axis=0, length=rounds)[0] @ A - x) ** 2)

    return mg.value_and_grad(loss), (draw.weight(atoms, D), draw.normal(N, D))


def queue(np: Module, mg: Module, customers: int = 20000) -> Call:
    """The mean wait at one counter, by Lindley's recursion, with the gradient for the speed of service."""
    draw = Draws("float64")

    def arrive(wait: Array, times: Array, speed: Array) -> tuple[Array, Array]:
        return np.maximum(wait + times[0] / speed - times[1], 0), wait

    def loss(speed: Array, times: Array) -> Array:
        return np.mean(mg.scan(arrive, np.zeros(()), times, speed, axis=0)[1])

    return mg.value_and_grad(loss), (draw.uniform(1.1, 1.2), draw.uniform(0, 2, customers, 2))


UNTUNED = [
    (river, "float64"),
    (ratings, "float64"),
    (coating, "float64"),
    (messages, "float32"),
    (sparse_code, "float32"),
    (queue, "float64"),
]
