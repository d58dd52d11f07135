"""One run: the contenders take turns on each row, and the figures are saved as JSON."""

import json
import os
import platform
from collections.abc import Mapping
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import TypedDict

import click

from benchmarks.contenders import CONTENDERS, installed, package
from benchmarks.families import Family
from benchmarks.problems import Problem
from benchmarks.workers import Form, Results, Workers

TOO_LARGE_FOR_ONE_THREAD = 5e9  # operations in a row
Figures = dict[str, float]  # by column


class Run(TypedDict):
    processor: str
    versions: str
    date: str
    figures: dict[str, dict[str, dict[str, Figures]]]  # by vectors (the widest first), family and row
    failures: list[str]


def run(families: Mapping[str, Family], folder: Path, seconds: float, both_widths: bool) -> tuple[Run, Path]:
    """Measure every row, and save the run in a new file under `folder`. A row that fails has no figures."""
    processor, widths = _processor()
    now = datetime.now()
    result = Run(processor=processor, versions=_versions(), date=str(now.date()), figures={}, failures=[])
    file, forms_file = folder / "runs" / f"{now:%Y-%m-%d-%H%M%S}.json", folder / "forms.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    known = json.loads(forms_file.read_bytes()) if forms_file.exists() else {}
    for width in widths if both_widths else widths[:1]:
        narrowed = width != widths[0]
        with Workers(folder.resolve() / "compiled" / width, narrowed) as workers:
            for name, family in families.items():
                if family.slow and narrowed:
                    continue
                click.echo(f"{datetime.now():%H:%M:%S} {width}: {name}", err=True)
                rows = result["figures"].setdefault(width, {}).setdefault(name, {})
                for row in family.rows:
                    title = f"{width}, {name}, {row}"
                    try:
                        rows[str(row)] = measure_row(workers, family, row, known.setdefault(title, {}), seconds)
                    except RowError as error:
                        result["failures"].append(f"{title}: {error}")
                        click.echo(result["failures"][-1], err=True)
                file.write_text(json.dumps(result, indent=1), encoding="utf-8")
                if seconds:  # a single call is too little to choose a form by
                    forms_file.write_text(json.dumps(known, indent=1), encoding="utf-8")
    return result, file


class RowError(Exception):
    """A contender raised an error, or its results were not minigrad's."""


def measure_row(workers: Workers, family: Family, row: Problem, best: dict[str, Form], seconds: float) -> Figures:
    """Each column's figure. A column that is not in `best` tries all its forms, and its best one is put there."""
    figures: Figures = {}
    expected: Results = None
    for column, names in {**family.ours, **family.peers}.items():
        either = column in family.peers and family.is_speed and row.flops() < TOO_LARGE_FOR_ONE_THREAD
        forms = [Form(name, one) for name in names if installed(name) for one in {False, either}]
        if column in best and Form(*best[column]) in forms:
            forms = [Form(*best[column])]
        tried = {}
        for form in forms:
            try:
                tried[form], results = workers.measure(form, row, expected, seconds)
            except Exception as error:
                raise RowError(f"{form.contender}: {type(error).__name__}: {error}") from error
            expected = expected or results
        if tried:
            best[column] = min(tried, key=tried.__getitem__)
            figures[column] = tried[best[column]]
    return figures


def _processor() -> tuple[str, list[str]]:
    """Its description, and the kinds of vectors that it can be timed with, the widest first."""
    from cpuinfo import get_cpu_info

    cpu = get_cpu_info()
    widths = [name for flag, name in (("avx512f", "AVX-512"), ("avx2", "AVX2")) if flag in cpu.get("flags", ())]
    model = f" (family {cpu['family']}, model {cpu['model']})" if cpu.get("family") and cpu.get("model") else ""
    name = cpu.get("brand_raw") or platform.machine()
    return f"{name}{model}, {os.cpu_count()} CPUs, {platform.system()}", widths or [platform.machine()]


def _versions() -> str:
    peers = sorted({package(name) for name in CONTENDERS if installed(name)} - {"minigrad"})
    others = [f"{name} {version(name)}" for name in ("numpy", "numba", *peers)]
    return ", ".join([f"Python {platform.python_version()}", *others])
