"""Results in a form that is small enough to send between processes, for `minigrad.bench` to compare."""

import numpy as np

from benchmarks.problems import Nest

SAMPLE = 50_000  # elements of a larger array that are compared, spread evenly
Samples = dict[str, np.ndarray]


def sampled(results: Nest) -> Samples:
    """Each array of the nest, flat and in float64."""
    arrays = [x[np.linspace(0, x.size - 1, min(x.size, SAMPLE), dtype=int)] for x in _flat(results)]
    return {f"array {k}": x.astype(np.float64) for k, x in enumerate(arrays)}


def _flat(results: Nest) -> list[np.ndarray]:
    if isinstance(results, dict):  # JAX sorts the keys
        results = [results[key] for key in sorted(results)]
    if isinstance(results, (list, tuple)):
        return [array for part in results for array in _flat(part)]
    return [np.ravel(np.asarray(results))]
