"""The numbers in an example. They have few digits, so that a failing example is short to paste."""

import numpy as np
from numpy.typing import DTypeLike

from minigrad.testing.fuzzing.shapes import Spec

# Hypothesis's own floats are mostly extremes and repeats, which hide more bugs than they show. So it draws a seed
# and a style: normal numbers, numbers of many magnitudes, or small round ones with ties and zeros.
STYLES = ("normal", "normal", "normal", "normal", "wide", "round")
# How far a layer's weights are moved from its own, as a share of their size. The nearer ones keep their signs.
REACHES = (0.0, 0.4, 0.4, 1.5, 1.5)


def floats(rng: np.random.Generator, style: str, shape: tuple[int, ...], spec: Spec, dtype: DTypeLike) -> np.ndarray:
    if spec.spd:
        return _positive_definite(rng, shape).astype(dtype)
    low, high = spec.between
    z = rng.integers(-2, 3, shape) / 2 if style == "round" else rng.standard_normal(shape)
    if style == "wide":
        z = z * 10 ** rng.uniform(-2, 1, shape)
    elif style == "small":  # for long axes, whose sums would saturate a gate and hide its slopes
        z = z * 0.4
    if spec.nonzero or np.isfinite(low):
        z = np.where(z == 0, 0.5, z)
    if np.isfinite(high):
        z = low + (high - low) * (0.5 + 0.49 * np.tanh(z))
    elif np.isfinite(low):
        z = low + np.abs(z) + 0.01
    digits = 3 - np.floor(np.log10(min(high - low, 1)))
    z = np.round(z, int(digits))
    return np.array(np.where(spec.nonzero & (z == 0), 10**-digits, z + 0.0), dtype)


def _positive_definite(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Symmetric matrices whose eigenvalues are all near 0.5 or above it."""
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise ValueError(f"'spd' means square matrices, but the shape is {shape}")
    root = rng.standard_normal(shape)
    return np.round(root @ root.mT / max(shape[-1], 1) + 0.5 * np.eye(shape[-1]), 3)


def with_large_elements(rng: np.random.Generator, x: np.ndarray, largest: float) -> np.ndarray:
    """x, with half of its elements between three quarters of `largest` and `largest`."""
    x = x.copy()
    x.flat[rng.permutation(x.size)[::2]] = np.round(largest * rng.uniform(0.75, 1, (x.size + 1) // 2), 1)
    return x


def moved(rng: np.random.Generator, weight: np.ndarray | float, reach: float) -> np.ndarray:
    """A weight with each element changed by up to `reach` times its size. Zeros get the size of the others."""
    w = np.asarray(weight)
    finite = np.abs(w[np.isfinite(w) & (w != 0)])
    size = finite.mean(dtype=float) if finite.size else 0.5
    z = w + reach * rng.uniform(-1, 1, w.shape) * np.where(np.isfinite(w) & (w != 0), np.abs(w), size)
    return np.array([float(f"{x:.3g}") for x in z.flat], w.dtype).reshape(w.shape)
