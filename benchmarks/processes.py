"""Problems whose figure is not the time of one call: first calls, memory, a busy neighbour, error, a whole command.

Their files go in the temporary folder, which `running.py` makes and removes.
"""

import os
import pickle
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import gettempdir, mkdtemp
from typing import Any

import numpy as np

from benchmarks.problems import Check, Contender, Problem, made_up_names
from benchmarks.samples import sampled
from minigrad.bench.agreement import error
from minigrad.bench.timing import durations

CHILD = "-m", "benchmarks.child"


def python(*args: str, **options: Any) -> bytes:
    """Run Python to its end. Returns what it printed."""
    done = subprocess.run([sys.executable, *args], capture_output=True, **options)
    if done.returncode:
        raise RuntimeError(f"python {' '.join(args)} failed:\n{done.stderr.decode(errors='replace')}")
    return done.stdout


@dataclass(frozen=True)
class About(Problem):
    """Another figure for a problem, under that problem's name."""

    problem: Problem

    def __str__(self) -> str:
        return str(self.problem)


@dataclass(frozen=True)
class FirstCall(About):
    """The seconds of a whole process that imports the library and makes one call, with or without a compile cache."""

    cached: bool

    def measure(self, contender: Contender, check: Check, seconds: float) -> float:
        cache = Path(gettempdir(), contender.name, str(self))
        env = os.environ | dict.fromkeys(["MINIGRAD_CACHE", "JAX_COMPILATION_CACHE_DIR"], str(cache))

        def run() -> None:
            python(*CHILD, "once", contender.name, input=pickle.dumps(self.problem), env=env)

        if not self.cached:
            shutil.rmtree(cache, ignore_errors=True)
        elif not cache.exists():
            run()
        return durations(run, seconds=0).item()


@dataclass(frozen=True)
class Memory(About):
    """The most megabytes that a fresh process holds during a few calls, over what it held after a tiny layer's."""

    def measure(self, contender: Contender, check: Check, seconds: float) -> float:
        import psutil

        check(self.problem.job(contender).results())  # fills the compile cache too
        command = [sys.executable, *CHILD, "memory", contender.name]
        env = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
        with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as child:
            child.stdin.write(pickle.dumps(self.problem))
            child.stdin.close()
            before, peak = int(child.stdout.readline()), 0
            while child.poll() is None:  # the system's own high-water mark would include making the inputs
                peak = max(peak, child.memory_info().rss)
                time.sleep(0.0005)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, command)
        return (peak - before) / 1e6


class Busy(About):
    """How many times as long a call takes while other processes spin. It uses means: a quartile would hide stalls."""

    def measure(self, contender: Contender, check: Check, seconds: float) -> float:
        job = self.problem.job(contender)
        check(job.results())
        quiet = durations(job.run, seconds=3 * seconds).mean()
        with _neighbours():
            return float(durations(job.run, seconds=6 * seconds).mean() / quiet)


@contextmanager
def _neighbours() -> Iterator[None]:
    spin = [sys.executable, "-uc", "import time\nprint()\nwhile time.process_time() < 60: pass"]
    spinners = [subprocess.Popen(spin, stdout=subprocess.PIPE) for _ in range(max((os.cpu_count() or 1) // 2, 1))]
    try:
        for spinner in spinners:
            assert spinner.stdout
            spinner.stdout.readline()
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.communicate()


class Rounding(About):
    """The error of float32 against the same library's float64, in units of 1e-7."""

    def measure(self, contender: Contender, check: Check, seconds: float) -> float:
        check(found := self.problem.job(contender).results())
        exact = sampled(replace(self.problem, dtype="float64").job(contender).results())
        return 1e7 * max(error(x, exact[name]) for name, x in sampled(found).items())


@dataclass(frozen=True)
class Train(Problem):
    """The seconds of `minigrad train` on a megabyte of made-up text, from the start of the process to its end."""

    steps: int

    def __str__(self) -> str:
        return f"train --task text --steps {self.steps}"

    def tolerance(self) -> float:
        return 0.01  # on the validation loss: the libraries drop different units

    def measure(self, contender: Contender, check: Check, seconds: float) -> float:
        folder = mkdtemp()
        text, model = (str(Path(folder, name)) for name in ("text.txt", "model.npz"))
        words = np.random.default_rng(0).choice(made_up_names(2000, 3, 9), (12_000, 12))
        Path(text).write_text("\n".join(map(" ".join, words.tolist())), encoding="utf-8")

        def run(steps: int) -> bytes:
            if contender.name == "torch":
                return python("-m", "benchmarks.contenders.torch_train", text, model, str(steps))
            main = "-c", "from minigrad.cli.main import main; main()"
            return python(*main, "train", text, "-o", model, "--task=text", f"--steps={steps}", "--overwrite")

        run(1)  # fills the compile cache
        start, printed, end = time.perf_counter(), run(self.steps), time.perf_counter()
        check(float(printed.split(b"validation loss ")[1].split(b",")[0]))
        return end - start
