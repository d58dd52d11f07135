"""Rerun the experiments of *Deep Learning from Scratch 2* with the book's own recipes.

    python -m benchmarks.published FOLDER [RUN]...

FOLDER holds ptb.train.txt, ptb.valid.txt, ptb.test.txt and addition.txt. docs/models.md says where to get them.
"""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
import numpy as np

import minigrad as mg
from minigrad_models import BetterRnnlm, PeekySeq2seq, Rnnlm, Seq2seq
from minigrad_models.rnnlm import LanguageModel

WINDOW = 35
BOOK_SEED = 1984


def read_ptb(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The training, validation and test words, numbered by first appearance."""
    ids: dict[str, int] = {}
    texts = ((folder / f"ptb.{part}.txt").read_text(encoding="utf-8") for part in ("train", "valid", "test"))
    words = (text.replace("\n", " <eos> ").split() for text in texts)
    train, valid, test = (np.array([ids.setdefault(word, len(ids)) for word in part]) for part in words)
    return train, valid, test


def windows(corpus: np.ndarray, rows: int, epoch: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """One epoch of (xs, ts), each (rows, 35). The rows start evenly spaced, and wrap around the corpus."""
    size = len(corpus) - 1
    count = size // (rows * WINDOW)
    for i in range(epoch * count, (epoch + 1) * count):
        positions = (np.arange(rows)[:, None] * (size // rows) + i * WINDOW + np.arange(WINDOW)) % size
        yield corpus[positions], corpus[positions + 1]


def perplexity(model: LanguageModel, corpus: np.ndarray) -> float:
    """The book's measure: 10 rows, with the state carried, and whole batches only."""
    model.reset_state()
    loss = np.mean([model.evaluate(xs, ts) for xs, ts in windows(corpus, 10)])
    model.reset_state()
    return math.exp(loss)


def read_pairs(path: Path) -> tuple[np.ndarray, np.ndarray, int]:
    """Questions, answers that begin with `_`, and the vocabulary's size. The last 5,000 rows are the book's test."""
    ids: dict[str, int] = {}
    lines = path.read_text(encoding="utf-8").splitlines()
    rows = np.array([[ids.setdefault(char, len(ids)) for char in line] for line in lines])
    rows = rows[np.random.RandomState(BOOK_SEED).permutation(len(rows))]
    cut = lines[0].index("_")
    return rows[:, :cut], rows[:, cut:], len(ids)


def accuracy(model: Seq2seq, xs: np.ndarray, ts: np.ndarray) -> float:
    """The share of whole answers that are right."""
    return float((model.generate_batch(xs, ts[0, 0], ts.shape[1] - 1) == ts[:, 1:]).all(axis=1).mean())


def learn(
    model: LanguageModel | Seq2seq, optimizer: mg.SGD | mg.Adam, xs: np.ndarray, ts: np.ndarray, clip: float
) -> None:
    model.forward(xs, ts)
    model.backward()
    mg.clip_by_norm(model.grads, clip)
    optimizer.update(model.params, model.grads)


def language_model(build: Callable[[], LanguageModel], epochs: int, folder: Path) -> Iterator[str]:
    train, valid, test = read_ptb(folder)
    np.random.seed(0)
    model, optimizer, best = build(), mg.SGD(20), math.inf
    for epoch in range(epochs):
        for xs, ts in windows(train, 20, epoch):
            learn(model, optimizer, xs, ts, clip=0.25)
        found = perplexity(model, valid)
        if found >= best and isinstance(model, BetterRnnlm):
            optimizer.lr /= 4
        best = min(best, found)
        yield f"epoch {epoch + 1}: validation perplexity {found:.1f}"
    yield f"test perplexity {perplexity(model, test):.1f}"


def addition(build: type[Seq2seq], reverse: bool, folder: Path) -> Iterator[str]:
    xs, ts, V = read_pairs(folder / "addition.txt")
    xs = xs[:, ::-1] if reverse else xs
    np.random.seed(BOOK_SEED)  # the book's weights and batches come from the generator that made its split
    np.random.permutation(len(xs))
    model, optimizer, size = build(V, 16, 128), mg.Adam(), len(xs) - 5000
    for epoch in range(25):
        for rows in np.random.permutation(size)[: size - size % 128].reshape(-1, 128):
            optimizer.eps = 1e-7 / math.sqrt(1 - 0.999 ** (optimizer.iter + 1))  # the book's is not bias-corrected
            learn(model, optimizer, xs[rows], ts[rows], clip=5)
        yield f"epoch {epoch + 1}: {accuracy(model, xs[size:], ts[size:]):.2%} of whole answers"


RUNS: dict[str, Callable[[Path], Iterator[str]]] = {
    "rnnlm": partial(language_model, Rnnlm, 4),
    "addition": partial(addition, Seq2seq, False),
    "addition-reversed": partial(addition, Seq2seq, True),
    "addition-peeky": partial(addition, PeekySeq2seq, True),
    "better-rnnlm": partial(language_model, BetterRnnlm, 3),
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("runs", nargs=-1, type=click.Choice(list(RUNS)))
def main(folder: Path, runs: tuple[str, ...]) -> None:
    for name in runs or RUNS:
        start = time.process_time()
        for result in RUNS[name](folder):
            click.echo(f"{name}, {result} ({time.process_time() - start:.0f} CPU seconds)")


if __name__ == "__main__":
    main()
