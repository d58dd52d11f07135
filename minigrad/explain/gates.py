"""Finding the gates of any cell, by watching its ops."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.op import Op


class _Sigmoids(mode.Watcher):
    def __init__(self) -> None:
        self.results: list[np.ndarray] = []

    def forward(self, op: Op, values: Sequence[Array], run: Callable[[], Array]) -> Array:
        result = run()
        if op.name == "sigmoid":
            self.results.append(np.asarray(result))
        return result


@contextmanager
def sigmoids() -> Iterator[list[np.ndarray]]:
    """A list that gets the result of each `mg.sigmoid` of a tensor within this block."""
    with mode.watched_by(watcher := _Sigmoids()):
        yield watcher.results
