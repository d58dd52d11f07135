"""The book's addition: a Seq2seq reads "57+5" as characters and writes "62".

It uses the book's two improvements, a reversed question and a peeky decoder. The book's own task has three digits:
try --digits 3 --steps 6000.
"""

import argparse

import numpy as np

import minigrad as mg
from minigrad_models import PeekySeq2seq

CHARACTERS = "0123456789+ _"  # a space pads, and _ starts an answer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--digits", type=int, choices=[2, 3, 4], default=2)
parser.add_argument("--steps", type=int, default=600)
args = parser.parse_args()
rng = np.random.default_rng(0)


def encode(texts, width):
    return np.array([[CHARACTERS.index(c) for c in text.ljust(width)] for text in texts])


limit = 10**args.digits
pairs = [divmod(n, limit) for n in rng.choice(limit**2, min(limit**2, 50_000), replace=False)]
xs = encode([f"{a}+{b}" for a, b in pairs], 2 * args.digits + 1)[:, ::-1]
ts = encode([f"_{a + b}" for a, b in pairs], args.digits + 2)
held_out = len(pairs) // 10

model, optimizer = PeekySeq2seq(len(CHARACTERS), 16, 32 * args.digits, rng=rng), mg.Adam()
for step in range(args.steps):
    rows = rng.integers(held_out, len(pairs), size=128)
    loss = model.forward(xs[rows], ts[rows])
    model.backward()
    mg.clip_by_norm(model.grads, 5.0)
    optimizer.lr = 0.02 * (1 - step / args.steps)
    optimizer.update(model.params, model.grads)
    if step % 200 == 0:
        print(f"step {step:4}: loss {loss:.3f}")

guesses = model.generate_batch(xs[:held_out], CHARACTERS.index("_"), args.digits + 1)
for (a, b), guess in zip(pairs[:5], guesses):
    print(f"{a}+{b} = {''.join(CHARACTERS[i] for i in guess)}")
print(f"{np.all(guesses == ts[:held_out, 1:], axis=1).mean():.1%} of {held_out:,} unseen sums are right")
