"""The words on the page: what the steps, weights and gates of a trace are called."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from minigrad import gru_cell, lstm_cell, rnn_cell
from minigrad.explain.recording import Cell, is_float


@dataclass(frozen=True)
class Labels:
    """What the page calls things. Whatever is left out is taken from the cell, or numbered.

    `tokens` is for a model of text with T steps: T + 1 strings, where step t reads token t and its loss is the
    cross-entropy of token t + 1. `gates` names the cell's sigmoids in the order of their calls, and `states` the parts
    of its state. `focus` is the step whose prediction is shown first.
    """

    about: str = ""
    tokens: Sequence[str] = ()
    gates: Sequence[str] = ()
    states: Sequence[str] = ()
    focus: int | None = None


def gate_names(cell: Cell) -> list[str]:
    """The sigmoids of a built-in cell, in the order in which it computes them."""
    names = ["forget", "input", "output"] if cell is lstm_cell else ["reset", "update"] if cell is gru_cell else []
    return [f"{name} gate" for name in names]


def state_names(cell: Cell) -> list[str]:
    """The parts of a built-in cell's state."""
    return ["state h", "state c"] if cell is lstm_cell else ["state h"] if cell in (rnn_cell, gru_cell) else []


def weight_names(cell: Cell, params: Sequence[Any]) -> list[str]:
    """A name for each floating-point array in `params`, from the cell's own signature where it has one."""
    arguments = inspect.signature(cell).parameters.values()
    names = [a.name for a in arguments if a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD)][2:]
    names += [f"params[{i}]" for i in range(len(names), len(params))]
    return [path for name, param in zip(names, params) for path in _paths(name, param)]


def _paths(name: str, tree: Any) -> Iterator[str]:
    if isinstance(tree, dict):
        for key, part in tree.items():
            yield from _paths(f"{name}.{key}", part)
    elif isinstance(tree, tuple | list):
        for i, part in enumerate(tree):
            yield from _paths(f"{name}[{i}]", part)
    elif is_float(tree):
        yield name
