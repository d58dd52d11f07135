"""Logarithms of the gamma function at positive float64 numbers, by Stirling's series.

Unlike `special.gammaln`, these are made of NumPy calls, so the distributions compile and need no SciPy.
"""

import math

import numpy as np

from minigrad.engine.arraylike import Array

SHIFT = 8  # from here on, the series is right to the last digit. A smaller x gets there by Γ(x + 1) = x Γ(x).
SERIES = [1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12]  # times 1/x¹³, ..., 1/x³, 1/x


def log_gamma(x: Array) -> Array:
    """log Γ(x)."""
    z, log_product = _shifted(x, x < SHIFT)
    return (z - 0.5) * np.log(z) - z + 0.5 * math.log(math.tau) + _series(z) - log_product


def log_beta(a: Array, b: Array) -> Array:
    """log(Γ(a) Γ(b) / Γ(a + b)). The large terms are cancelled by hand, so that a may dwarf b or b dwarf a."""
    small: Array = np.where(a < b, a, b)
    large: Array = np.where(a < b, b, a)
    (z, below), (total, above) = _shifted(large, large < SHIFT), _shifted(large + small, large < SHIFT)
    growth = (z - 0.5) * np.log1p(small / z) + small * (np.log(total) - 1) + _series(total) - _series(z)
    return log_gamma(small) - growth + above - below


def _shifted(x: Array, is_small: Array) -> tuple[Array, Array]:
    """x + SHIFT where x `is_small`, and the logarithm of the factor by which that raises Γ(x)."""
    small = np.where(is_small, x, 1)
    product = math.prod([small + k for k in range(1, SHIFT)], start=small)
    return np.where(is_small, x + SHIFT, x), np.where(is_small, np.log(product), 0)


def _series(z: Array) -> Array:
    return np.polyval(SERIES, np.square(1 / z)) / z
