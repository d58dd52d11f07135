"""Random programs of loops that stop and of branches, held to Python's own `while` and `if` under each transform.

`pytest --random-cases=500` runs that many. A failure prints the program.
"""

import random
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np

import minigrad as mg
from minigrad.runtime import room
from tests.compiler import thresholds
from tests.compiler.guard_zones import can_guard, guard_zones
from tests.transforms.agreement import assert_same, compiled, normal, python_while

PYTHON = SimpleNamespace(
    while_loop=python_while,
    cond=lambda test, if_true, if_false, *operands: (if_true if test else if_false)(*operands),
    scan=mg.unroll,
)
# Each takes a vector v and a number s to new ones. The matrix W and the vector x are closed over.
STEPS = [
    "np.tanh(v @ W + x), s",
    "v * np.cos(s), np.sin(s + v @ x)",
    "np.sin(v[::-1] + x * s), s / 2 + np.max(v)",
    "x, s + 0.3",
    "v, np.tanh(s * W[0, 1])",
    "np.where(v > 0, v / 2, np.sin(v * x)), -s",
    "np.tanh(mg.stop_gradient(v) + (W * W) @ v), s",
]
# Each of these branches would give NaN, or raise, if it ran when its test is false.
GUARDED = [
    ("v[0] > 0.1", "v * np.sqrt(v[0] - 0.1), s"),
    ("s > 0", "v, np.tanh(np.log(s))"),
    ("v[1] > 0", "v + W[np.where(v[1] > 0, 2, 9)], s"),
]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("random_cases") or 24))


def block(rng, depth):
    """Lines that change v and s. At least the first is a loop or a branch, unless `depth` is 0."""
    lines = []
    for kind in rng.choice(["while", "while", "cond", "guarded", "scan"]) if depth else "step", "step":
        inner = (
            [f"    {line}" for line in block(rng, rng.randrange(depth))] if kind in ("while", "cond", "scan") else []
        )
        if kind == "step":
            lines.insert(rng.choice([0, len(lines)]), f"v, s = {rng.choice(STEPS)}")
        elif kind == "while":  # it takes from 0 to about 5 steps
            start = rng.choice(["0", "0.0", "np.sin(3 * s) * 2", "v[2]"])
            lines += ["def body(state):", "    v, s, t, n = state", *inner]
            lines += ["    return v, s, t + 0.6 + np.sin(v[0]) ** 2, n + 1"]
            lines += [f"v, s, _, n = ours.while_loop(lambda state: state[2] < 1.3, body, (v, s, {start}, 0))"]
            lines += ["s = s + 0.1 * n"]
        elif kind == "cond":
            lines += ["def branch(v, s):", *inner, "    return v, s"]
            branches = rng.sample(["branch", f"lambda v, s: ({rng.choice(STEPS)})"], 2)
            lines += [
                f"v, s = ours.cond({rng.choice(['s > 0', 'v @ x < 0', 'W[0, 0] > 0'])}, {', '.join(branches)}, v, s)"
            ]
        elif kind == "guarded":
            test, step = rng.choice(GUARDED)
            lines += [f"v, s = ours.cond({test}, lambda: ({step}), lambda: (v, s))"]
        else:
            lines += ["def cell(state, row):", "    v, s = state[0] + row, state[1]", *inner, "    return (v, s), s"]
            lines += ["(v, s), ys = ours.scan(cell, (v, s), W, axis=0)", "v = v + ys / 3"]
    return lines


def looped(f):
    return lambda W, xs: np.stack([f(W, x) for x in xs])


def gradient(f, W, x):
    dW, dx = mg.grad(lambda W, x: np.sum(np.sin(f(W, x))), (0, 1))(W, x)
    return dx + np.sum(dW * normal(3, 3), axis=0)


def batched(vmap, f, W, x):
    return np.sum(vmap(f)(W, np.stack([x, -x, x[::-1] * 2])) * normal(3, 1), axis=0)


def test_a_random_program_means_what_it_does_in_python(seed, monkeypatch):
    rng = random.Random(seed)
    lines = ["v, s = x, x[0]", *block(rng, rng.choice([1, 2, 2, 3])), f"return {rng.choice(['v * s', 'v', 'x * s'])}"]
    source = "def program(ours, W, x):\n" + "\n".join(f"    {line}" for line in lines)
    layers = rng.sample(["grad", "grad", "vmap", "jit"], rng.choice([1, 2, 2, 3, 4]))
    layers += (
        [] if "jit" in layers or ("vmap" in layers and "W[0, 0]" not in source) else ["jit"]
    )  # so that it compiles
    print(source, layers, sep="\n")
    exec(source, variables := {"np": np, "mg": mg})

    def run(ours, vmap, jit, nudge=1.0):
        f = partial(variables["program"], ours)
        for layer in layers:
            f = jit(f) if layer == "jit" else partial(gradient, f) if layer == "grad" else partial(batched, vmap, f)
        return f(normal(3, 3, seed=seed), normal(3, seed=seed) * nudge)

    monkeypatch.setattr(room, "FIRST_TAPE", rng.choice([1, 1 << 16, 1 << 16]))
    zones = guard_zones if rng.random() < 0.3 and can_guard else nullcontext
    with thresholds.lowered(*thresholds.draw(rng)), zones(), compiled():
        got = run(mg, partial(mg.vmap, in_axes=(None, 0)), mg.jit)
    assert np.isfinite(got).all()
    expected, nudged = [run(PYTHON, looped, lambda f: f, nudge) for nudge in (1.0, 1 + 1e-15)]
    rounding = np.max(abs(nudged - expected)) / max(1, np.max(abs(expected)))  # a chaotic loop magnifies it
    assert_same(got, expected, 1e-9 + 10 * rounding)
