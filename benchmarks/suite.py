"""The pytest-benchmark suite. `running.py` starts it once for each contender, with a plan of what to time."""

import os
import pickle
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from benchmarks import contenders, reference
from benchmarks.problems import Problem

NAME, PROBLEMS, FOLDER = pickle.loads(Path(os.environ["BENCHMARK_PLAN"]).read_bytes())
load = cache(contenders.load)


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_row(benchmark: Any, problem: Problem) -> None:
    job = problem.job(load(NAME))
    if job.rounds:
        with job.during():
            benchmark.pedantic(job.run, rounds=job.rounds)
    if job.results:  # the first call too, so it warms up the contender
        benchmark.extra_info["error"] = reference.error(problem, job.results(), FOLDER)
    if not job.rounds:
        benchmark(job.run)
    benchmark.extra_info |= job.notes | {"row": str(problem)}
