"""One recurrent layer of any built-in cell: its weights, its run over a sequence, and the state that it carries."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.tree import Nest
from minigrad_models.model import Params, Rng, affine_weights

Cell = Callable[..., tuple[Nest, Array]]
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
    if E is not None and 4 * E.shape[0] <= xs.size:
        Wx = mg.linear(E, Wx)  # E[xs] @ Wx = (E @ Wx)[xs], which is less work for a small V. xs stays ids.
    elif E is not None:
        xs = mg.embed(E, xs)
    if keep is not None:
        keep = keep[:, :, None].astype(Wh.dtype)
    first = cell_state(cell, state, xs.shape[0], Wh)
    last, hs = mg.scan(_layer_step, first, (xs, keep), cell, Wx, Wh, b, mask=mask)
    return as_pair(last), hs


def _layer_step(state: Nest, inputs: tuple[Array, Array], cell: Cell, *weights: Array) -> tuple[Nest, Array]:
    """`cell` on x, which is vectors (N, D) or ids (N,). A row whose `keep` (N, 1) is 0 starts from a zero state."""
    x, keep = inputs
    if keep is not None:
        state = mg.tree_map(lambda part: part * keep, state)
    return cell(state, _OneHot(x) if x.ndim == 1 else x, *weights)


class _OneHot:
    """One-hot rows, known by their ids (N,): their product with a matrix is a look-up."""

    def __init__(self, ids: Array) -> None:
        self.ids = ids

    def __matmul__(self, table: Array) -> Array:
        return mg.embed(table, self.ids)


def cell_state(cell: Cell, state: State, N: int, Wh: Array) -> Nest:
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


def as_pair(state: Nest) -> State:
    """The inverse of `cell_state`."""
    return state if isinstance(state, tuple) else (state, None)


class CarriedState:
    """What one layer remembers between calls: `h` and `c`, each (N, H), or None when fresh."""

    def __init__(self, dtype: DTypeLike) -> None:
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
