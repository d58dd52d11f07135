"""The bookkeeping that every layer shares. There is no calculus here."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class Layer:
    """Holds `params`, their `grads`, and what the last `forward` saved for `backward`."""

    def __init__(self, *params: np.ndarray) -> None:
        for p in params:
            if not isinstance(p, np.ndarray) or p.dtype.kind != "f":
                found = p.dtype if isinstance(p, np.ndarray) else type(p).__name__
                raise TypeError(
                    f"{type(self).__name__}: weights must be float arrays, not {found}. Use np.array(w, float)."
                )
        self.params = list(params)
        self.grads = [np.zeros_like(p) for p in params]
        self.cache: tuple[Any, ...] | None = None

    def _saved(self) -> tuple[Any, ...]:
        if self.cache is None:
            raise RuntimeError(f"{type(self).__name__}: call forward before backward.")
        return self.cache

    def _set_grads(self, *grads: np.ndarray) -> None:
        # In place, because optimizers and enclosing models hold on to these arrays.
        for held, grad in zip(self.grads, grads, strict=True):
            held[...] = grad

    def _shaped(self, name: str, value: ArrayLike, *shape: int | str) -> np.ndarray:
        """A copy of `value`, which must have this shape: broadcasting would hide the slip. A letter is any size."""
        array = np.array(value)
        if array.ndim != len(shape) or any(isinstance(n, int) and n != m for n, m in zip(shape, array.shape)):
            expected = ", ".join(map(str, shape))
            raise ValueError(f"{type(self).__name__}: {name} must have shape ({expected}), not {array.shape}.")
        return array

    def _check_ids(self, name: str, ids: np.ndarray, V: int) -> None:
        if ids.dtype.kind not in "iu":
            raise TypeError(f"{type(self).__name__}: {name} must hold integer ids, not {ids.dtype}.")
        outside = ids[(ids < 0) | (ids >= V)]
        if outside.size:
            raise ValueError(f"{type(self).__name__}: {name} holds the id {outside[0]}, but ids run from 0 to {V - 1}.")


class Recurrent(Layer):
    """A layer that carries a hidden state `h` (N, H) from step to step.

    With `stateful=True`, each `forward` starts from the state in which the last one ended. Otherwise it starts from
    zeros, unless `set_state` was called since. Gradients stop at the start of a call, and `dh` is what arrived there.
    """

    blocks = 1  # how many (., H) blocks the weights hold side by side

    def __init__(self, Wx: np.ndarray, Wh: np.ndarray, b: np.ndarray, stateful: bool = False) -> None:
        super().__init__(Wx, Wh, b)
        width = self.blocks * len(self._shaped("Wh", Wh, "H", f"{self.blocks}H"))
        self._shaped("Wh", Wh, len(Wh), width)
        self._shaped("Wx", Wx, "D", width)
        self._shaped("b", b, width)
        self.stateful = stateful
        self.h: np.ndarray | None = None
        self.dh: np.ndarray | None = None
        self._state_was_set = False

    def set_state(self, h: np.ndarray | None) -> None:
        """Start the next `forward` from h (N, H). None means zeros."""
        self.h, self._state_was_set = h, True

    def reset_state(self) -> None:
        """Start the next `forward` from zeros."""
        self.set_state(None)

    def _begin(self, xs: ArrayLike, **states: np.ndarray | None) -> list[np.ndarray]:
        """Copies of xs, Wx, Wh and b, then one (N, T + 1, H) history per state, with the initial state at [:, 0]."""
        Wx, Wh, b = (p.copy() for p in self.params)
        xs = self._shaped("xs", xs, "N", "T", len(Wx))
        (N, T, _), H = xs.shape, len(Wh)
        histories = [np.zeros((N, T + 1, H), np.result_type(xs, Wx, Wh, b)) for _ in states]
        for history, (name, state) in zip(histories, states.items()):
            if state is not None and (self.stateful or self._state_was_set):
                history[:, 0] = self._shaped(f"the state {name}, which reset_state() clears,", state, N, H)
        self._state_was_set = False
        return [xs, Wx, Wh, b, *histories]
