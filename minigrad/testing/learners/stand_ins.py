"""What a learner's file expects and may not find: a course's helpers, older names, and the text that it trains on."""

import functools
import io
import os
from typing import IO, Any
from unittest.mock import MagicMock

import numpy as np

from minigrad.testing.learners.file_guard import open_without_writing

TEXT = "the quick brown fox\njumps over the lazy dog\n" * 30


def sigmoid(x: np.ndarray) -> np.ndarray:
    """The logistic function."""
    return 1 / (1 + np.exp(-x))


def softmax(x: np.ndarray) -> np.ndarray:
    """Probabilities down each column, as in Coursera's helpers."""
    e = np.exp(x - np.max(x, axis=0))
    return e / e.sum(axis=0)


def open_or_make_up(notes: list[str], file: Any, mode: str = "r", *args: Any, **options: Any) -> IO[Any]:
    """`open`, with a few words for a missing text, since a character model sizes its weights by its alphabet."""
    is_text = isinstance(file, str | os.PathLike) and mode in ("r", "rt", "rU", "r+")
    if is_text and not os.path.exists(file):
        notes.append(f"{os.path.basename(file)} is not there, so a short text stood in for it.")
        return io.StringIO(TEXT)
    return open_without_writing(file, mode.replace("U", ""), *args, **options)


HELPERS = {"sigmoid": sigmoid, "softmax": softmax, "tanh": np.tanh, "np": np}
PYTHON_2 = {"xrange": range, "unicode": str, "long": int, "raw_input": input, "reduce": functools.reduce}
JUPYTER = {"display": print, "get_ipython": MagicMock}  # a notebook that is saved as a script calls these
NUMPY_1 = {
    "float": float,
    "int": int,
    "float_": np.float64,
    "NaN": np.nan,
    "Inf": np.inf,
    "infty": np.inf,
    "product": np.prod,
    "row_stack": np.vstack,
    "mat": np.asmatrix,
    "asscalar": np.ndarray.item,
}
