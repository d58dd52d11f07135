"""MyGrad."""

import sys
from collections.abc import Callable
from typing import Any

import mygrad
import numpy as np
from mygrad.nnet.activations import sigmoid

from benchmarks.contenders.base import Library, Namespace
from benchmarks.problems import Array, Job

mygrad.turn_memory_guarding_off()  # its documented switch for speed
sys.setrecursionlimit(20_000)  # its backward pass recurses through the graph


def _split(a: Array, parts: int, axis: int) -> list[Array]:
    """Along the last axis."""
    width = a.shape[-1] // parts
    return [a[..., i * width : (i + 1) * width] for i in range(parts)]


class MyGrad(Library):
    xp = Namespace(mygrad, sigmoid=sigmoid, split=_split)

    def differentiate(
        self, f: Callable[..., Array], arrays: list[np.ndarray], g: np.ndarray, phase: str = "both"
    ) -> Job:
        def run() -> list[Any]:
            leaves = [mygrad.tensor(a, copy=False) for a in arrays]
            out = f(*leaves)
            out.backward(g)
            return [out.data, *(leaf.grad for leaf in leaves)]

        return Job(run, run)
