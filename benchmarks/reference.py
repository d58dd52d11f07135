"""The results that every contender is held to: minigrad's in float64, and through `unroll` for a layer."""

import hashlib
import io
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contenders import load
from benchmarks.problems import Layer, Problem

SAMPLE = 50_000  # elements of a larger array that are compared, spread evenly


def sampled(results: list[Any]) -> list[np.ndarray]:
    flat = [np.ravel(result) for result in results]
    return [a[np.linspace(0, a.size - 1, min(a.size, SAMPLE), dtype=int)].astype(np.float64) for a in flat]


def solve(problem: Problem) -> list[np.ndarray]:
    job = replace(problem, dtype="float64").job(load("unroll" if type(problem) is Layer else "minigrad"))
    assert job.results
    with redirect_stdout(io.StringIO()):
        if job.rounds:
            job.run()
        return sampled(job.results())


def path(problem: Problem, folder: Path) -> Path:
    """Where `solve(problem)` is kept. The name changes with the files that define the problems."""
    source = b"".join(Path(__file__).with_name(f"{n}.py").read_bytes() for n in ("cells", "functions", "problems"))
    return folder / "references" / f"{hashlib.sha256(source + str(problem).encode()).hexdigest()[:20]}.npz"


def prepare(problem: Problem, folder: Path) -> None:
    if problem.checked and not (file := path(problem, folder)).exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(partial := file.with_name("partial.npz"), *solve(problem))
        partial.replace(file)


def error(problem: Problem, results: list[Any], folder: Path) -> float:
    """The largest relative error, in the Euclidean norm, of any of the results. Raises if it is too large."""
    with np.load(path(problem, folder)) as file:
        pairs = list(zip(sampled(results), file.values(), strict=True))
    # Not np.linalg.norm, which would wake the BLAS threads just before the timing.
    errors = [np.sqrt(np.sum((a - b) ** 2) / max(np.sum(b**2), 1e-300)) for a, b in pairs]
    if not np.max(errors) <= problem.tolerance():
        raise AssertionError(f"{problem}: the results are off by {', '.join(f'{e:.1e}' for e in errors)}")
    return float(max(errors))
