"""A graph as something to call. For now it is interpreted."""

from collections.abc import Sequence

import numpy as np

from minigrad.compiler.graph import Graph


class Executable:
    def __init__(self, graph: Graph, flushes_denormals: bool) -> None:
        graph.check()
        self.graph = graph

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return [np.array(y) for y in self.graph(*arrays)]
