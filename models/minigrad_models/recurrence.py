"""One recurrent layer of any built-in cell: its weights, its run over a sequence, and the state that it carries."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import minigrad as mg
from minigrad_models.model import Array, Params, Rng, affine_weights

Cell = Callable[..., tuple[Any, Array]]
State = tuple[Array, Array]  # (h, c), each (N, H) or None for zeros. Only the LSTM has a c.
FRESH: State = (None, None)
CELLS: dict[str, Cell] = {"rnn": mg.rnn_cell, "gru": mg.gru_cell, "lstm": mg.lstm_cell}
_GATES = {"rnn": 1, "gru": 3, "lstm": 4}


def layer_weights(cell: str, D: int, H: int, rng: Rng) -> list[np.ndarray]:
    """[Wx (D, G*H), Wh (H, G*H), b (G*H,)] for a cell with G gates."""
    if cell not in CELLS:
        raise ValueError(f"cell must be one of {', '.join(CELLS)}, but is {cell!r}")
    Wx, _ = affine_weights(D, _GATES[cell] * H, rng)
    return [Wx, *affine_weights(H, _GATES[cell] * H, rng)]


def run_layer(
    cell: Cell, weights: Params, state: State, xs: Array, mask: np.ndarray | None = None, keep: np.ndarray | None = None
) -> tuple[State, Array]:
    """The last state and the outputs (N, T, H) for xs (N, T, D).

    Steps where `mask` (N, T) is false are skipped. Steps where `keep` (N, T) is false start from a zero state.
    """
    first = cell_state(cell, state, xs.shape[0], weights[1])
    if keep is None:
        last, hs = mg.scan(cell, first, xs, *weights, mask=mask)
    else:
        last, hs = mg.scan(_restarting(cell), first, (xs, keep[:, :, None].astype(xs.dtype)), *weights, mask=mask)
    return as_pair(last), hs


def cell_state(cell: Cell, state: State, N: int, Wh: Array) -> Any:
    """`state` as `cell` takes it, for N rows and the recurrent weight Wh (H, G*H)."""
    shape, parts = (N, Wh.shape[0]), []
    for part in state if cell is mg.lstm_cell else state[:1]:
        if part is not None and part.shape != shape:
            raise ValueError(
                f"the state has shape {part.shape}, but this batch needs (N, H) = {shape}. "
                "State carries over between calls: call reset_state() before changing the batch size."
            )
        parts.append(np.zeros(shape, Wh.dtype) if part is None else part)
    return tuple(parts) if cell is mg.lstm_cell else parts[0]


def as_pair(state: Any) -> State:
    """The inverse of `cell_state`."""
    return state if isinstance(state, tuple) else (state, None)


@cache
def _restarting(cell: Cell) -> Cell:
    def restarting_cell(state: Any, inputs: tuple[Array, Array], *weights: Array) -> tuple[Any, Array]:
        x, keep = inputs
        return cell(tuple(part * keep for part in state) if isinstance(state, tuple) else state * keep, x, *weights)

    return restarting_cell


class CarriedState:
    """What one layer remembers between calls: `h` and `c`, each (N, H), or None when fresh."""

    def __init__(self, dtype: Any) -> None:
        self._dtype = dtype
        self.reset_state()

    def set_state(self, h: np.ndarray | None, c: np.ndarray | None = None) -> None:
        """Start the next call from copies of `h` and `c`. None stands for zeros."""
        self.h, self.c = (None if part is None else np.array(part, self._dtype) for part in (h, c))

    def reset_state(self) -> None:
        """Start the next call from zeros."""
        self.set_state(None)
