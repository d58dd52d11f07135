"""A name generator in the style of Mamba, a selective state-space model. Each training step is one call of `jit`.

Each of D channels keeps S numbers that decay at rates of their own. The input decides how fast, what is written to them
and what is read. With no FILE it learns from the dinosaur genera that come with minigrad.
"""

import argparse
from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad_models.demo import GENERA

N, D, S = 32, 48, 8

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", type=Path, default=GENERA, metavar="FILE", help="UTF-8 text, one name a line")
parser.add_argument("--steps", type=int, default=400)
args = parser.parse_args()

names = [line.strip() for line in args.file.read_text(encoding="utf-8-sig").lower().splitlines() if line.strip()]
if not names:
    parser.error(f"{args.file} has no names")
letters = ["\n", *sorted(set("".join(names)))]
V, T = len(letters), max(map(len, names)) + 1
targets = np.array([[*map(letters.index, name), 0] + [-1] * (T - 1 - len(name)) for name in names])  # -1 is ignored
inputs = np.maximum(np.roll(targets, 1, axis=1), 0)  # the letter before each target; id 0 starts and ends a name


def selective_cell(h, x, A):
    """The state h is (N, D, S). The input u and the step size dt are (N, D), and B and C are (N, S)."""
    u, dt, B, C = x
    h = np.exp(dt[:, :, None] * A) * h + (dt * u)[:, :, None] * B[:, None, :]
    return h, np.einsum("nds,ns->nd", h, C)


def scores(p, h, ids):
    """The last state, and scores (N, T, V) for the letter after each of the ids (N, T)."""
    x = mg.embed(p["E"], ids)
    u, gate, dt, B, C = np.split(x @ p["W_in"], [D, 2 * D, 3 * D, 3 * D + S], axis=-1)
    h, y = mg.scan(selective_cell, h, (mg.silu(u), mg.softplus(dt - 1), B, C), -np.exp(p["log_rates"]))
    return h, (x + y * mg.silu(gate)) @ p["W_out"]


@mg.jit
def train_step(p, state, ids, wanted):
    h = np.zeros((N, D, S), np.float32)
    loss, grads = mg.value_and_grad(lambda p: mg.cross_entropy(scores(p, h, ids)[1], wanted))(p)
    return loss, *adam.step(p, mg.clipped(grads, 1.0)[0], state)


rng = np.random.default_rng(0)
p = {
    "E": rng.normal(size=(V, D)),
    "W_in": rng.normal(size=(D, 3 * D + 2 * S)) / np.sqrt(D),
    "log_rates": np.log(np.tile(np.geomspace(0.1, 4, S), (D, 1))),
    "W_out": np.zeros((D, V)),
}
p = mg.tree_map(np.float32, p)
adam = mg.Adam()
state = adam.init(p)
for step in range(args.steps):
    adam.lr = 0.02 * (1 - step / args.steps)  # `jit` reads it at each call
    rows = rng.integers(len(names), size=N)
    loss, p, state = train_step(p, state, inputs[rows], targets[rows])
    if step % 100 == 0 or step == args.steps - 1:
        print(f"step {step:4}: loss {loss:.3f}")

h, drawn = np.zeros((8, D, S), np.float32), np.zeros((8, 1), int)
for _ in range(T):
    h, logits = scores(p, h, drawn[:, -1:])
    noisy = logits / 0.7 + rng.gumbel(size=logits.shape)  # the largest of these is a draw from softmax(logits / 0.7)
    drawn = np.hstack([drawn, noisy.argmax(axis=-1)])
for row in drawn:
    print("".join(letters[i] for i in row[1:]).split("\n")[0].capitalize())
