"""HIPS autograd."""

from collections.abc import Callable
from typing import Any

import autograd  # type: ignore[import-untyped]
import autograd.numpy as anp  # type: ignore[import-untyped]
import numpy as np

from benchmarks.contenders.base import Library, Namespace
from benchmarks.problems import Array, Job


class Autograd(Library):
    xp = Namespace(anp, sigmoid=lambda a: 1 / (1 + anp.exp(-a)))

    def differentiate(
        self, f: Callable[..., Array], arrays: list[np.ndarray], g: np.ndarray, phase: str = "both"
    ) -> Job:
        record = autograd.make_vjp(f, tuple(range(len(arrays))))

        def run() -> list[Any]:
            pullback, out = record(*arrays)
            return [out, *pullback(g)]

        return Job(run, run)
