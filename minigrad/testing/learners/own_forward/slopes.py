"""How the outputs of a forward pass move when each array that it reads is moved along a few random directions."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from zlib import crc32

import numpy as np

from minigrad.testing.learners.own_forward.calls import ForwardRun, ForwardState, GuessedCall, build
from minigrad.testing.learners.own_forward.guesses import Role, role_of
from minigrad.testing.learners.sandbox import Crash

DIRECTIONS = 4
Arrays = dict[str, np.ndarray]


class Slopes:
    """A call with fresh numbers in it. `live` holds the arrays that the outputs depend on.

    Weights are drawn anew, because the usual tiny starting weights make every activation linear, which hides slips.
    `redrawn` names those to draw, and is by default all that are live, except masks and one-hot `tables`.
    """

    def __init__(self, call: GuessedCall, seed: int = 0, redrawn: Collection[str] | None = None) -> None:
        self.call, self.seed = call, seed
        self.start = build(call, seed)
        names = list(redrawn) if redrawn is not None else self._live_names()
        self.tables = {name for name, array in self.start.arrays().items() if set(np.unique(array)) == {0, 1}}
        self._redraw(self.start, names if redrawn is not None else set(names) - self.tables)
        self.outputs = self.outputs_at({})
        self.live = {name: array for name, array in self.start.arrays().items() if name in names}
        self.directions = {name: self.rng(name, 1).normal(size=(DIRECTIONS, *a.shape)) for name, a in self.live.items()}
        self.is_coarse = self._is_coarse()
        self._moves: dict[str, Arrays] = {}

    def rng(self, name: str, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose, crc32(name.encode())])

    def computed(self) -> Arrays:
        """The outputs that the forward pass worked out, as against weights that its object merely holds."""
        arrays = self.start.arrays()
        return {key: output for key, output in self.outputs.items() if self._is_computed(key, output, arrays)}

    def is_weight(self, name: str) -> bool:
        """As against an input or a starting state, whose gradient is often not wanted."""
        role = role_of(re.findall(r"[A-Za-z_]\w*", name)[-1])
        is_named_so = role not in (Role.INPUT, Role.STATE, Role.SIZE, Role.SETTINGS) or "weight" in name.lower()
        return is_named_so and name not in self.tables and name not in self.carried

    @cached_property
    def carried(self) -> set[str]:
        """The arrays that the forward pass itself changes: states that it keeps for the next call."""
        after = self.live if self.call.pair.is_joint else self.run().state.arrays()
        return {name for name, array in self.live.items() if not np.array_equal(array, after.get(name, []))}

    def run(self) -> ForwardRun:
        return ForwardRun(self.call.pair, self.start.copy())

    def outputs_at(self, moves: Mapping[str, np.ndarray], start: ForwardState | None = None) -> Arrays:
        """The outputs after adding `moves` to the arrays of those names."""
        state = (start or self.start).copy()
        arrays = state.arrays() if moves else {}
        for name, move in moves.items():
            arrays[name] += move
        return ForwardRun(self.call.pair, state).outputs()

    def along_directions(self, name: str, upstream: Arrays) -> np.ndarray:
        """The slope of sum(upstream * outputs) along each of an array's directions."""
        if name not in self._moves:
            slopes = [self._slopes({name: direction}, self.is_coarse) for direction in self.directions[name]]
            self._moves[name] = {key: np.array([slope[key] for slope in slopes]) for key in slopes[0]}
        return sum(
            (self._moves[name][key].reshape(DIRECTIONS, -1) @ g.ravel() for key, g in upstream.items()),
            np.zeros(DIRECTIONS),
        )

    def _slopes(self, direction: Arrays, coarse: bool) -> Arrays:
        """Central differences. With float32 inside, the steps must be wide, and then two are needed."""
        step = 0.02 / max(np.sqrt(max(d.shape[1:], default=1)) for d in direction.values()) if coarse else 1e-6
        weights = {1: 2 / 3, -1: -2 / 3, 2: -1 / 12, -2: 1 / 12} if coarse else {1: 1 / 2, -1: -1 / 2}
        total = {key: np.zeros(output.shape) for key, output in self.outputs.items()}
        for multiple, weight in weights.items():
            moved = self.outputs_at({name: multiple * step * d for name, d in direction.items()})
            for key, output in self.outputs.items():
                total[key] += weight / step * (moved.get(key, output) - output)
        return total

    def _is_coarse(self) -> bool:
        """Whether the outputs are rounded as float32 is: then they are not smooth over a tiny step."""
        if any(array.dtype != np.float64 for array in self.live.values()):
            return True
        direction = {name: directions[0] for name, directions in self.directions.items()}
        ahead, behind = (self.outputs_at({n: step * d for n, d in direction.items()}) for step in (1e-7, -1e-7))
        bends = [np.abs(ahead[key] + behind[key] - 2 * output).max() for key, output in self.outputs.items()]
        return any(bend > 1e-9 for bend in bends) or any(a.dtype != np.float64 for a in self.outputs.values())

    def _live_names(self) -> list[str]:
        """Sums of gradients and an optimizer's memory are arrays too, but the forward pass does not read them."""
        state = self.start.copy()
        names = [name for name in state.arrays() if role_of(name.split(".")[-1]) is not Role.TARGET]
        self._redraw(state, names)
        arrays = state.arrays()
        before = self.outputs_at({}, state)
        live = []
        for name in names:
            with suppress(Crash):
                after = self.outputs_at({name: self.rng(name, 2).normal(0, 0.1, arrays[name].shape)}, state)
                # An array that is only stored shows up among the outputs as itself.
                moved = [key for key in before if not np.array_equal(before[key], after.get(key, []), equal_nan=True)]
                if any(self._is_computed(key, before[key], arrays) for key in moved):
                    live.append(name)
        return live

    @staticmethod
    def _is_computed(key: str, output: np.ndarray, arrays: Arrays) -> bool:
        parts = [array for name, array in arrays.items() if name == key or name.startswith(f"{key}[")]
        return not parts or not np.array_equal(np.concatenate([part.ravel() for part in parts]), output.ravel())

    def _redraw(self, state: ForwardState, names: Collection[str]) -> None:
        for name, array in state.arrays().items():
            if name in names and (name not in state.arguments or role_of(name) in (Role.WEIGHT, Role.UNKNOWN)):
                is_matrix = np.squeeze(array).ndim > 1
                array[...] = self.rng(name, 0).normal(
                    0, 1 / np.sqrt(max(array.shape)) if is_matrix else 0.3, array.shape
                )
