"""The processes in which contenders are timed: one for each library and thread count."""

import io
import multiprocessing
import os
import warnings
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from benchmarks import contenders
from benchmarks.problems import Nest, Problem
from benchmarks.samples import Samples, sampled
from minigrad.bench.agreement import require_agreement
from minigrad.bench.timing import wait_until_quiet

Results = Samples | None

THREAD_COUNTS = "MINIGRAD_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PJRT_NPROC"
NO_AVX512 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2 --xla_cpu_experimental_ynn_fusion_type=",  # YNNPACK ignores the first
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
# For peers. Whether glibc hands freed memory back, to fault it in again at each call, depends on the rows before.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**31), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


class Form(NamedTuple):
    contender: str
    one_thread: bool = False


class Workers(ExitStack):
    """Processes start when they are first needed, and end with the `with` block. Only one works at a time."""

    def __init__(self, caches: Path, without_avx512: bool) -> None:
        super().__init__()
        self._pools: dict[tuple[str, bool], ProcessPoolExecutor] = {}
        self._env = {name: value for name, value in os.environ.items() if name not in THREAD_COUNTS}
        self._env |= NO_AVX512 if without_avx512 else {}
        self._env |= {
            "TMPDIR": self.enter_context(TemporaryDirectory()),
            "JAX_COMPILATION_CACHE_DIR": str(caches / "jax"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "TORCHINDUCTOR_CACHE_DIR": str(caches / "torch"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",  # its pool of compilers would start up during the timing
        }

    def measure(self, form: Form, problem: Problem, expected: Results, seconds: float) -> tuple[float, Results]:
        """The figure and the results. Raises, before any timing, if those differ from the `expected` ones."""
        key = package, _ = contenders.package(form.contender), form.one_thread
        if key not in self._pools:
            self._pools[key] = self.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
        env = self._env | dict.fromkeys(THREAD_COUNTS if form.one_thread else (), "1")
        with patch.dict(os.environ, env | ({} if package == "minigrad" else KEEP_FREED_MEMORY), clear=True):
            pending = self._pools[key].submit(measure, form.contender, problem, expected, seconds)  # starts the process
        try:
            return pending.result()
        except BrokenExecutor:
            del self._pools[key]
            raise


def measure(name: str, problem: Problem, expected: Results, seconds: float) -> tuple[float, Results]:
    """`Workers.measure`, in this process."""
    found: Results = None

    def check(results: Nest) -> None:
        nonlocal found
        found = sampled(results)
        require_agreement(found, expected or found, problem.tolerance())

    with redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.filterwarnings("error", ".* uncompiled")  # such a time would stand under a wrong name
        figure = problem.measure(contenders.load(name), check, seconds)
    wait_until_quiet()
    return figure, found
