"""Cells whose equations the page knows: minigrad's own, and those that are made of them."""

from abc import ABC, abstractmethod

import numpy as np

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.transforms.unroll import Cell
from minigrad.tree import Nest

BUILT_IN: dict[str, Cell] = {"RNN": mg.rnn_cell, "GRU": mg.gru_cell, "LSTM": mg.lstm_cell}


class Layered(ABC):
    """A cell that calls a built-in one, `layer`, the same number of times in every step. `names` are its params'."""

    def __init__(self, layer: Cell, names: list[str]) -> None:
        self.layer, self.names = layer, names

    @abstractmethod
    def step(self, layer: Cell, state: Nest, x: Nest, *params: Nest) -> tuple[Nest, Nest]:
        """One step, made with the given stand-in for `self.layer`, so that a recording sees each of its calls."""

    def __call__(self, state: Nest, x: Nest, *params: Nest) -> tuple[Nest, Nest]:
        return self.step(self.layer, state, x, *params)


class Stack(Layered):
    """Layers of which each reads the output of the one below. The state and the weights have a part for each."""

    def __init__(self, layer: Cell, height: int) -> None:
        super().__init__(layer, [f"layer{i + 1}" for i in range(height)])

    def step(self, layer: Cell, state: Nest, x: Nest, *params: Nest) -> tuple[Nest, Nest]:
        new = []
        for part, weights in zip(state, params):
            part, x = layer(part, x, *weights.values())
            new.append(part)
        return new, x


def built_in_name(cell: Cell) -> str | None:
    """Which of minigrad's own cells this is, or is made of, if any."""
    layer = cell.layer if isinstance(cell, Layered) else cell
    return next((name for name, known in BUILT_IN.items() if layer is known), None)


def zero_state(cell: Cell, Wh: Array, N: int = 1) -> Nest:
    """The state that a built-in cell starts from: zeros (N, H), or a pair of them for the LSTM."""
    h = np.zeros((N, len(Wh)), Wh.dtype)
    return (h, h) if cell is mg.lstm_cell else h


def by_name(weights: Nest) -> dict[str, Array]:
    """A layer's three weights, under the names that the page shows."""
    return dict(zip(["Wx", "Wh", "b"], weights, strict=True))
