"""The inputs of a traced function besides its arguments: dropout masks, optimizers' settings and closed-over tensors.

They are *supplied* at each call, so they are not state, and a change in them needs no new trace.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.graphs.graph import NotCompilable, Value
from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Shape, as_array
from minigrad.engine.levels import Box
from minigrad.engine.tensor import Tensor, outside
from minigrad.transforms.trust.guards import Nodes
from minigrad.transforms.trust.kinds import is_generator
from minigrad.transforms.trust.reach import Reach


@dataclass(frozen=True, slots=True)
class Maker:
    """What `mode.supply` is given: a way to make an array of this dtype from a generator or an optimizer."""

    make: Callable[[Any, Shape], np.ndarray]
    source: Any
    dtype: np.dtype

    def __call__(self, shape: Shape) -> np.ndarray:
        return self.make(self.source, shape)


class Supply(NamedTuple):
    maker: Maker
    shape: Shape
    random: bool


class Extras:
    """All that a trace captured. Call it with the nodes of the function's state, for the operands of that call."""

    def __init__(self, captured: dict[Value, Array], supplies: dict[Value, Supply], reach: Reach) -> None:
        self._fixed = [*captured.values()]
        self._boxes: list[tuple[int, int]] = []  # each one's place among the extras, and its node
        self._supplies: list[tuple[int, Supply, int | None]] = []  # likewise, with the node of its source
        self.serve_later_calls = True
        for place, (value, x) in enumerate(captured.items()):
            if value in supplies:
                self._add_supply(place, supplies[value], reach)
            elif isinstance(x, Box):
                node = next((k for k in reach.boxes if _is_same_box(x, reach.nodes[k])), None)
                if node is None:  # it was computed during the trace
                    self.serve_later_calls = False
                else:
                    self._boxes.append((place, node))
                    self._fixed[place] = None

    def _add_supply(self, place: int, supply: Supply, reach: Reach) -> None:
        node = reach.node_of(supply.maker.source)
        if node is not None:
            supply = supply._replace(maker=replace(supply.maker, source=None))
        elif is_generator(supply.maker.source):
            raise NotCompilable("it makes a generator for dropout (make it outside, or give dropout a seed)")
        self._supplies.append((place, supply, node))

    def keep_settings(self) -> None:
        """Use the settings that the trace read, since the function has changed its state meanwhile."""
        self._supplies = [entry for entry in self._supplies if entry[1].random]

    def __call__(self, nodes: Nodes) -> Sequence[Array]:
        if not (self._boxes or self._supplies):
            return self._fixed
        extras = self._fixed.copy()
        for place, node in self._boxes:
            extras[place] = nodes[node]
        for place, (maker, shape, random), source in self._supplies:
            maker = maker if source is None else Maker(maker.make, nodes[source], maker.dtype)
            extras[place] = as_array(mode.supply(maker, shape, random))
        return extras


def _is_same_box(x: Box, other: Box) -> bool:
    """A tensor may have been captured as a frozen copy."""
    y = outside(other)
    return x is y or (type(x) is Tensor and type(y) is Tensor and x.node is y.node and x.value is y.value)
