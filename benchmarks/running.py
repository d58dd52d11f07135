"""Running the suite in one process for each contender and thread count, and merging what it measures into a file."""

import json
import os
import pickle
import platform
import subprocess
import sys
import traceback
from collections.abc import Iterable
from datetime import date
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from benchmarks import reference
from benchmarks.contenders import CONTENDERS, installed
from benchmarks.families import Setting
from benchmarks.problems import Problem

ROOT = Path(__file__).parent.parent
Results = dict[str, Any]  # {"machine": {...}, "rows": {setting: {problem: record}}}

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


def read(folder: Path) -> Results:
    file = folder / "results.json"
    return json.loads(file.read_text(encoding="utf-8")) if file.exists() else {"machine": {}, "rows": {}}


def run(measurements: Iterable[tuple[Setting, Problem]], folder: Path, seconds: float) -> bool:
    """Take the measurements, saving after each process. Returns whether all of them succeeded."""
    plan: dict[Setting, dict[str, Problem]] = {}
    for setting, problem in measurements:
        plan.setdefault(setting, {})[str(problem)] = problem
    for name in sorted({setting.contender for setting in plan if not installed(setting.contender)}):
        click.echo(f"Skipping {name}: {CONTENDERS[name][0]} is not installed.", err=True)
    succeeded, machine = True, _machine(read(folder)["machine"])
    for setting, problems in plan.items():
        if installed(setting.contender):
            click.echo(f"{setting}: {len(problems)} to measure", err=True)
            records = _measure(setting, list(problems.values()), folder, seconds)
            results: Results = read(folder) | {"machine": machine}
            # A row that failed now must not keep its earlier figure.
            kept = {row: record for row, record in results["rows"].get(str(setting), {}).items() if row not in problems}
            results["rows"][str(setting)] = kept | records
            (folder / "results.json").write_text(json.dumps(results, indent=1), encoding="utf-8")
            succeeded &= len(records) == len(problems)
    return succeeded


def _measure(setting: Setting, problems: list[Problem], folder: Path, seconds: float) -> dict[str, Any]:
    folder.mkdir(parents=True, exist_ok=True)
    for problem in problems:
        try:
            reference.prepare(problem, folder)
        except Exception:  # the row fails for want of a reference, and the others go on
            traceback.print_exc()
    env = {k: v for k, v in os.environ.items() if k not in THREAD_COUNTS and not k.startswith("PYTEST_")}
    env |= dict.fromkeys(THREAD_COUNTS if setting.threads else (), str(setting.threads))
    env |= {} if setting.avx512 else NO_AVX512
    env |= {} if CONTENDERS[setting.contender][0] == "minigrad" else KEEP_FREED_MEMORY
    with TemporaryDirectory() as scratch:
        plan, output = Path(scratch, "plan"), Path(scratch, "times.json")
        plan.write_bytes(pickle.dumps((setting.contender, problems, folder.resolve())))
        env |= {"BENCHMARK_PLAN": str(plan), "TMPDIR": scratch, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        options = ["-q", "--tb=short", "--assert=plain", "-Wdefault", "-pno:cacheprovider", "-ppytest_benchmark.plugin"]
        options += ["--benchmark-quiet", f"--benchmark-max-time={seconds}", f"--benchmark-json={output}"]
        options += [f"--benchmark-min-rounds={5 if seconds else 1}"]
        command = [sys.executable, "-m", "pytest", "benchmarks/suite.py", *options]
        subprocess.run(command, cwd=ROOT, env=env, stdout=sys.__stderr__)
        timed = json.loads(output.read_bytes() or "{}").get("benchmarks", []) if output.exists() else []
    return {
        row["extra_info"].pop("row"): {"date": str(date.today())}
        | {name: row["stats"][name] for name in ("q1", "mean", "rounds")}
        | row["extra_info"]
        for row in timed
        if "row" in row["extra_info"]
    }


def _machine(known: dict[str, str]) -> dict[str, str]:
    from pytest_benchmark.plugin import get_cpu_info

    packages = dict.fromkeys(package for name, (package, _) in CONTENDERS.items() if installed(name))
    versions = [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in (*packages, "numba"))]
    if "hardware" not in known:
        cpu = get_cpu_info()
        vectors = [name for flag, name in (("avx512f", "AVX-512"), ("avx2", "AVX2")) if flag in cpu.get("flags", ())]
        parts = [cpu.get("brand_raw") or platform.machine(), f"{os.cpu_count()} CPUs", *vectors[:1], platform.system()]
        known = {"hardware": ", ".join(parts)}
    return known | {"versions": ", ".join(versions)}
