"""Random Python loops, as source: they fill arrays, append to lists, swap buffers, run backward and nest."""

import ast
import random
from typing import NamedTuple

import numpy as np

import minigrad.numpy

READS = [  # each is a row of D numbers, or one number
    *("h", "c", "h[::-1]", "w @ h", "h[t % D]", "u", "total", "np.sin(0.1 * t)", "0.5"),
    *("x[t]", "x[T - 1 - t]", "x[order[t]]", "x[t : t + 2].sum(0)", "x[0]", "x[t][1]", "fixed[t]"),
    *("y[t]", "y[t + 1]", "y[t + 2]", "y[t + 3]", "y[t + 4]", "y[0]", "y[t + 1][1:].sum()", "y[t + 2, ::-1]"),
    *("y[t : t + 3].sum(0)", "y[t : t + 4 : 2, 0] @ h[:2]", "y[t + 3 : t : -1][0]", "y[T - t]"),
    *("z[:, 2 * t]", "z[:, 2 * t + 1]", "z[:, 2 * t + 3]", "z[0, 2 * t : 2 * t + 3].sum()"),
    *("hs[-1]", "hs[-3]", "hs[0]", "ring[t % 3]", "ring[(t + 1) % 3]"),
]
STATEMENTS = [
    *("h = {}", "h = {}", "c = c * 0.5 + {}", "h, c = c, {}", "hs.append({})", "total = total - np.sum({})"),
    *("y[t + 2] = {}", "y[t + 2] = {}", "y[t + 2, 1:] += ({})[1:]", "y[t + 1 : t + 3] *= {}", "y[t + 3][::-1] = {}"),
    *("z[:, 2 * t + 2] = {}", "z[:, 2 * t + 1 : 2 * t + 3] = ({})[:, None]", "z[1, 3 * t] = ({})[0]"),
    *("u[1:] = ({})[:-1]; u, v = v, u", "u[t % D] = ({})[0]", "ring[t % 3] = {}", "y[order[t]] += {}"),
    "kept.append(y[t + 2, 0]); y[t + 3] = {}",
    *(
        "h = {}; kept += [h[0], h[t % D]]",
        "u[1:] *= ({})[1:]; kept.append(u[1])",
        "y[t] = {}; kept.append(y[T - t, 1])",
    ),
    "for j in range(1, D): y[t + 2, j] = np.tanh(y[t + 2, j - 1] + y[t + 1, j] * h[j] + y[t + 1, j - 1]) + x[t, j]",
    "for j in range(D): c = np.tanh(c + w[j] * x[t, j] + 0.1 * j) * h",
]
STARTS = ["np.zeros(D)", "np.ones(D)", "start", "start * 2", "x[1]"]
RESULTS = [
    *("h", "c", "y", "y[T]", "z", "u", "v", "ring", "total", "hs[-2]", "hs[len(hs) // 2]", "sum(hs)"),
    *(
        "np.stack(hs)",
        "np.stack(hs[::-2], axis=1)",
        "np.concatenate(hs)",
        "np.array([*zip(hs, hs[1:])])",
        "np.array(kept)",
        "np.array(kept[::2])",
        "sum(kept)",
    ),
]
TEMPLATE = """
def f(x, w, start):
    h, c, total, kept = {}, {}, 0.0, [0.0]
    hs, u, v, ring = [{}] * 3, np.array({}), np.zeros(D), np.zeros((3, D))
    y, z = np.zeros((T + 5, D)) + {}, np.ones((D, 3 * T + 2))
    for t in {}:
        {}
    return [{}]
"""


class Case(NamedTuple):
    source: str
    function: object
    arguments: tuple


def _expression(rng):
    a, b, c = rng.choices(READS, k=3)
    return f"np.tanh({a} * start + ({b}) {rng.choice('+-*')} ({c}))"


def _unlike(statement, rng):
    """The statement with another op, constant, index or operand."""
    changes = [
        ("tanh", "sin"),
        ("* start", "* np.full(D, 0.25)"),
        ("0.5", "0.7"),
        ("t + 2", "t + 1"),
        ("[t]", "[t + 1]"),
    ]
    changes += [("(h)", "(c)"), ("(c)", "(h)"), ("* start", "* c"), ("hs[-1]", "hs[-2]")]
    return statement.replace(*rng.choice([(old, new) for old, new in changes if old in statement] or changes), 1)


def _on_one_line(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        node.lineno = node.end_lineno = 1
        node.col_offset = node.end_col_offset = 0
    return compile(tree, "<loop>", "exec")


def random_loop(seed):
    rng, draw = random.Random(seed), np.random.default_rng(seed)
    T, D = rng.choice([12, 17, 30]), rng.choice([3, 3, 7, 24])
    body = [rng.choice(STATEMENTS).format(_expression(rng)) for _ in range(rng.randint(1, 4))]
    if rng.random() < 0.4:
        k, step = rng.randrange(len(body)), rng.choice([0, 1, T // 2, T - 2, T - 1])
        body[k] = f"if t == {step}:\n            {_unlike(body[k], rng)}\n        else:\n            {body[k]}"
    steps = rng.choice(["range(T)"] * 3 + ["reversed(range(T))"] * 2 + ["range(0, T, 2)"])
    results = ", ".join(["h", "y", *rng.sample(RESULTS, 5)][rng.randrange(3) :])
    source = TEMPLATE.format(*rng.choices(STARTS, k=5), steps, "\n        ".join(body), results)
    names = {"np": minigrad.numpy, "T": T, "D": D, "order": draw.permutation(T + 1).tolist()}
    names["fixed"] = draw.normal(size=(T + 1, D))
    exec(compile(source, "<loop>", "exec"), names)
    if rng.random() < 0.7:  # so that nothing but the ops themselves can tell one step from another
        names["f"].__code__ = _on_one_line(source).co_consts[0]
    arguments = draw.normal(size=(T + 2, D)), draw.normal(size=(D, D)) / D, draw.normal(size=D) / 2
    return Case(f"T, D = {T}, {D}{source}", names["f"], arguments)
