"""Whether two contenders found the same results."""

import numpy as np

from benchmarks.problems import Nest

SAMPLE = 50_000  # elements of a larger array that are compared, spread evenly


def sampled(results: Nest) -> list[np.ndarray]:
    """Each array of the nest, flat and in float64."""
    if isinstance(results, dict):
        results = [results[key] for key in sorted(results)]
    if isinstance(results, (list, tuple)):
        return [array for part in results for array in sampled(part)]
    flat = np.ravel(np.asarray(results))
    return [flat[np.linspace(0, flat.size - 1, min(flat.size, SAMPLE), dtype=int)].astype(np.float64)]


def error(found: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The largest relative error of any array, in the Euclidean norm. It is NaN if any number is."""
    if [a.size for a in found] != [b.size for b in expected]:
        raise AssertionError("the results differ in number or size")
    # np.linalg.norm would wake the BLAS threads just before the timing.
    squares = [np.sum((a - b) ** 2) / max(np.sum(b**2), 1e-300) for a, b in zip(found, expected)]
    return float(np.sqrt(np.max(squares)))
