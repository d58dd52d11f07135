"""The fresh process that solves a pickled problem for `FirstCall` and `Memory`. It imports only the library at hand."""

import gc
import os
import pickle
import sys

from benchmarks.contenders import load
from benchmarks.problems import Layer


def main(measure: str, name: str) -> None:
    problem, contender = pickle.load(sys.stdin.buffer), load(name)
    if measure == "once":
        problem.job(contender).run()
        return
    import psutil

    Layer("lstm", 2, 2, 8, 8).job(contender).run()  # loads the library's code
    before = psutil.Process().memory_info().rss
    job = problem.job(contender)
    gc.collect()
    print(before, flush=True)
    for _ in range(4):
        job.run()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
