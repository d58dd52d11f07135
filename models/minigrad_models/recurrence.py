"""One recurrent layer of any built-in cell: its weights, its run over a sequence, and the state that it carries."""

from collections.abc import Callable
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


@mg.jit
def run_layer(
    cell: Cell,
    weights: Params,
    state: State,
    xs: Array,
    mask: Array = None,
    keep: Array = None,
    E: Array = None,
) -> tuple[State, Array]:
    """The last state and the outputs (N, T, H) for xs (N, T, D), or for ids xs (N, T) and their embedding E (V, D).

    Steps where `mask` (N, T) is false are skipped. Steps where `keep` (N, T) is false start from a zero state.
    """
    Wx, Wh, b = weights
    first, cells = cell_state(cell, state, xs.shape[0], Wh), [cell]
    if E is not None and 4 * E.shape[0] <= xs.size:  # E[xs] @ Wx = (E @ Wx)[xs], which is less work for a small V
        Wx, cells = mg.linear(E, Wx), [_on_ids, *cells]
    elif E is not None:
        xs = mg.embed(E, xs)
    if keep is not None:
        xs, cells = (xs, keep[:, :, None].astype(Wh.dtype)), [_restarting, *cells]
    last, hs = mg.scan(cells[0], first, xs, *cells[1:], Wx, Wh, b, mask=mask)  # each cell wraps the next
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


def filled(cell: Cell, state: State, N: int, Wh: Array) -> State:
    """`state` with zeros for None, so that a fresh state and a carried one need only one compiled program."""
    return as_pair(cell_state(cell, state, N, Wh))


def as_pair(state: Any) -> State:
    """The inverse of `cell_state`."""
    return state if isinstance(state, tuple) else (state, None)


@mg.pure
def _restarting(state: Any, inputs: tuple[Array, Array], cell: Cell, *params: Any) -> tuple[Any, Array]:
    x, keep = inputs
    return cell(tuple(part * keep for part in state) if isinstance(state, tuple) else state * keep, x, *params)


@mg.pure
def _on_ids(state: Any, ids: Array, cell: Cell, *params: Any) -> tuple[Any, Array]:
    return cell(state, _OneHot(ids), *params)


class _OneHot:
    """One-hot rows, known by their ids (N,): their product with a matrix is a look-up."""

    def __init__(self, ids: Array) -> None:
        self.ids = ids

    def __matmul__(self, table: Array) -> Array:
        return mg.embed(table, self.ids)


class CarriedState:
    """What one layer remembers between calls: `h` and `c`, each (N, H), or None when fresh."""

    def __init__(self, dtype: Any) -> None:
        self._dtype = dtype
        self.reset_state()

    def set_state(self, h: np.ndarray | None, c: np.ndarray | None = None) -> None:
        """Start the next call from copies of `h` and `c`. None stands for zeros.

        Each is (N, H), as in `model.lstm_layer.set_state(np.zeros((N, H)))`.
        """
        self.h, self.c = (None if part is None else np.array(part, self._dtype) for part in (h, c))

    def reset_state(self) -> None:
        """Start the next call from zeros."""
        self.set_state(None)
