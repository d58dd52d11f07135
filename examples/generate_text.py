"""The book's text generation: train an RnnlmGen on words with truncated BPTT, and let it write.

With no FILE it learns from made-up sentences. The book uses ptb.train.txt, which needs some --steps 5000.
"""

import argparse
from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad_models import RnnlmGen

N, T = 20, 35

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="UTF-8 text, with spaces between its words")
parser.add_argument("--steps", type=int, default=300)
args = parser.parse_args()
rng = np.random.default_rng(0)


def sentence():
    animal, sound = rng.choice([("cat", "purrs"), ("dog", "barks"), ("owl", "hoots"), ("frog", "croaks")])
    return f"the {animal} {rng.choice(['in', 'behind', 'near'])} the {rng.choice(['barn', 'garden', 'shed'])} {sound}\n"


text = args.file.read_text(encoding="utf-8-sig") if args.file else "".join(sentence() for _ in range(2000))
words = [word for line in text.splitlines() if line.strip() for word in [*line.split(), "<eos>"]]
if not words:
    parser.error(f"{args.file} has no words")
vocabulary = {word: i for i, word in enumerate(dict.fromkeys(words))}
corpus = np.array([vocabulary[word] for word in words])

model, optimizer = RnnlmGen(len(vocabulary), rng=rng), mg.Adam(0.01)
starts = np.arange(N)[:, None] * (len(corpus) // N)
for step in range(args.steps):
    # Each row goes on where it stopped, so the state that the model carries over belongs to it.
    ids = corpus[(starts + step * T + np.arange(T + 1)) % len(corpus)]
    loss = model.forward(ids[:, :-1], ids[:, 1:])
    model.backward()
    mg.clip_by_norm(model.grads, 0.25)
    optimizer.update(model.params, model.grads)
    if step % 100 == 0 or step == args.steps - 1:
        print(f"step {step:4}: perplexity {np.exp(loss):.2f}")

model.reset_state()
model.predict(corpus[None, : words.index("<eos>")])  # read one line, to write on from there
skipped = [vocabulary[word] for word in ("<unk>", "N", "$") if word in vocabulary]  # the Penn Treebank's stand-ins
drawn = model.generate(vocabulary["<eos>"], skipped, sample_size=43, rng=rng)
print(" ".join(np.array(list(vocabulary))[drawn]).replace("<eos> ", "\n").removesuffix(" <eos>").strip())
