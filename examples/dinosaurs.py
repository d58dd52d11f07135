"""The dinosaur model of the course Sequence Models: a plain RNN, clipped by value, that makes up names.

With no FILE it learns from the genera that come with minigrad. The course uses dinos.txt, with --steps 22001.
"""

import argparse
from pathlib import Path

from minigrad_models import dino
from minigrad_models.demo import GENERA

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", type=Path, default=GENERA, metavar="FILE", help="UTF-8 text, one name a line")
parser.add_argument("--steps", type=int, default=8001)
args = parser.parse_args()

names = [line.strip() for line in args.file.read_text(encoding="utf-8-sig").lower().splitlines()]
ix_to_char = dict(enumerate(sorted({"\n", *"".join(names)})))
char_to_ix = {char: i for i, char in ix_to_char.items()}
dino.model(names, ix_to_char, char_to_ix, num_iterations=args.steps, vocab_size=len(ix_to_char))
