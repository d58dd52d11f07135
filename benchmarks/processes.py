"""Problems that take a process of their own: start-up, first calls, peak memory, a busy neighbour, whole commands.

Their folders are made in a temporary one that `running.py` removes.
Run as a program, this is the child that solves a pickled problem for `FirstCall` and `Memory`.
"""

import gc
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from benchmarks.contenders import load
from benchmarks.problems import Job, Layer, Model, Problem, made_up_names

MINIGRAD = "-c", "from minigrad.cli.main import main; main()"
CHILD = "-m", "benchmarks.processes"


def python(*args: str, **options: Any) -> bytes:
    """Run Python to its end. Returns what it printed."""
    done = subprocess.run([sys.executable, *args], capture_output=True, **options)
    if done.returncode:
        raise RuntimeError(f"python {' '.join(args)} failed:\n{done.stderr.decode(errors='replace')}")
    return done.stdout


@dataclass(frozen=True)
class FirstCall(Problem):
    """A whole process that imports the library and makes one call, with an empty or a filled compile cache."""

    layer: Layer
    cached: bool
    checked = False

    def __str__(self) -> str:
        return f"{self.layer}, {'cached' if self.cached else 'empty cache'}"

    def job(self, contender: Any) -> Job:
        filled = mkdtemp()

        def run() -> None:
            cache = dict.fromkeys(["MINIGRAD_CACHE", "JAX_COMPILATION_CACHE_DIR"], filled if self.cached else mkdtemp())
            env = os.environ | cache | {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
            python(*CHILD, "once", contender.name, input=pickle.dumps(self.layer), env=env)

        if self.cached:
            run()
        return Job(run, rounds=2 if self.cached else 1)


@dataclass(frozen=True)
class NewShape(Problem):
    """Making the inputs and one call, at sizes that this process has not seen."""

    layer: Layer
    checked = False

    def __str__(self) -> str:
        return f"{self.layer}, then each size one more"

    def job(self, contender: Any) -> Job:
        p = self.layer
        layers = (replace(p, N=p.N + i, T=p.T + i, D=p.D + i, H=p.H + i) for i in count())
        job = Job(lambda: next(layers).job(contender).run(), rounds=3)
        job.run()
        return job


@dataclass(frozen=True)
class Memory(Problem):
    """The most that a fresh process holds during a few calls, over what it held after a tiny one."""

    problem: Layer | Model
    checked = False

    def __str__(self) -> str:
        return f"{self.problem}, memory"

    def job(self, contender: Any) -> Job:
        import psutil  # type: ignore[import-untyped]

        self.problem.job(contender).run()  # fills the compile cache
        notes: dict[str, float] = {}

        def watch() -> None:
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
            notes.update(bytes=peak - before, process_bytes=peak)

        return Job(watch, rounds=1, notes=notes)


@dataclass(frozen=True)
class Busy(Problem):
    """A problem solved while other processes spin, one for every two CPUs. The mean time without them is noted."""

    problem: Problem
    checked = False

    def __str__(self) -> str:
        return f"{self.problem}, busy"

    def job(self, contender: Any) -> Job:
        job = self.problem.job(contender)
        job.run()
        start, rounds = time.perf_counter(), 0
        while rounds < 3 or time.perf_counter() - start < 0.3:
            job.run()
            rounds += 1
        quiet = (time.perf_counter() - start) / rounds
        return Job(job.run, rounds=rounds, during=_neighbours, notes={"quiet": quiet})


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


@dataclass(frozen=True)
class Train(Problem):
    """`minigrad train` on a megabyte of made-up text, from the start of the process to its end."""

    steps: int

    def __str__(self) -> str:
        return f"train --task text --steps {self.steps}"

    def tolerance(self) -> float:
        return 0.01  # on the validation loss: the libraries drop different units

    def job(self, contender: Any) -> Job:
        folder, losses = mkdtemp(), []
        words = np.random.default_rng(0).choice(made_up_names(2000, 3, 9), (12_000, 12))
        Path(folder, "text.txt").write_text("\n".join(map(" ".join, words.tolist())), encoding="utf-8")

        def run(steps: int = self.steps) -> None:
            text, model = (str(Path(folder, name)) for name in ("text.txt", "model.npz"))
            if contender.name == "torch":
                printed = python("-m", "benchmarks.contenders.torch_train", text, model, str(steps))
            else:
                printed = python(
                    *MINIGRAD, "train", text, "-o", model, "--task=text", f"--steps={steps}", "--overwrite"
                )
            losses.append(float(printed.split(b"validation loss ")[1].split(b",")[0]))

        run(1)  # fills the compile cache
        return Job(run, lambda: [losses[-1]], rounds=1)


@dataclass(frozen=True)
class Startup(Problem):
    """A line of Python, or a `minigrad` command with next to nothing to do, with its compile cache filled."""

    line: str
    checked = False

    def __str__(self) -> str:
        return self.line

    def job(self, contender: Any) -> Job:
        folder = mkdtemp()
        names = made_up_names(50, 3, 6)
        files = {"names.txt": names, "pairs.txt": [f"{name}\t{name[::-1]}" for name in names]}
        for name, lines in files.items():
            Path(folder, name).write_text("\n".join(lines), encoding="utf-8")
        for task in "names", "pairs":
            if f"{task}.npz" in self.line:
                python(
                    *MINIGRAD,
                    "train",
                    f"{task}.txt",
                    "-o",
                    f"{task}.npz",
                    f"--task={task}",
                    "--steps=1",
                    cwd=folder,
                )
        Path(folder, "rnn.py").write_text("from minigrad.handwritten import TimeRNN\n", encoding="utf-8")
        program, *args = self.line.split()
        command = (*MINIGRAD, *args) if program == "minigrad" else ("-c", self.line)
        job = Job(lambda: python(*command, cwd=folder), rounds=2)
        job.run()
        return job


def _child(measure: str, name: str) -> None:
    problem, contender = pickle.load(sys.stdin.buffer), load(name)
    if measure == "once":
        problem.job(contender).run()
        return
    import psutil

    replace(problem, N=2, T=2, D=8, H=8).job(contender).run()  # loads the code
    before = psutil.Process().memory_info().rss
    job = problem.job(contender)
    gc.collect()
    print(before, flush=True)
    for _ in range(4):
        job.run()
    os._exit(0)


if __name__ == "__main__":
    _child(*sys.argv[1:])
