"""Seeded inputs for `loops.py` and `steps.py`."""

import numpy as np


class Draws:
    """Arrays of one dtype. Two of these give the same numbers for the same calls."""

    def __init__(self, dtype: str) -> None:
        self.dtype, self.rng = dtype, np.random.default_rng(0)

    def normal(self, *shape: int, scale: float = 1.0) -> np.ndarray:
        return (scale * self.rng.normal(size=shape)).astype(self.dtype)

    def uniform(self, low: float, high: float, *shape: int) -> np.ndarray:
        return self.rng.uniform(low, high, shape).astype(self.dtype)

    def zeros(self, *shape: int) -> np.ndarray:
        return np.zeros(shape, self.dtype)

    def weight(self, *shape: int) -> np.ndarray:
        return self.normal(*shape) * shape[0] ** -0.5

    def ids(self, count: int, *shape: int) -> np.ndarray:
        return self.rng.integers(count, size=shape)
