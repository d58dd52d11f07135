"""Finds what can be checked in a learner's file, and checks it."""

import os
from contextlib import closing
from pathlib import Path
from types import ModuleType

from minigrad.errors import InputError
from minigrad.testing.learners.conventions import ACCEPTED, Unwritten, recognise
from minigrad.testing.learners.judging import judge
from minigrad.testing.learners.loading import Loader
from minigrad.testing.learners.report import Diagnosis, printable
from minigrad.testing.learners.running import Crash, isolated

SHOWN = 3  # one failed line of a demo makes most of the following ones fail


def diagnose(module_or_path: ModuleType | str | os.PathLike[str]) -> Diagnosis:
    """Checks the RNN and LSTM backward passes in a module or a .py file, which is run.

    Printing the result gives the report of `minigrad check`. Raises InputError if there is nothing to check.
    """
    if not isinstance(module_or_path, str | os.PathLike):
        with isolated(None):
            return check_module(module_or_path, getattr(module_or_path, "__name__", "the module"), [])
    path = Path(module_or_path).resolve()
    if not path.is_file():
        raise InputError(f"{module_or_path} is {'a folder' if path.is_dir() else 'not there'}. Give a .py file.")
    if path.suffix == ".ipynb":
        raise InputError(f"{path.name} is a notebook. Export it with `jupyter nbconvert --to script`, and check that.")
    with isolated(path), closing(Loader(path)) as loader:
        return check_module(loader.load(path), path.name, loader.failures)


def check_module(module: ModuleType, name: str, failures: list[Crash]) -> Diagnosis:
    """Judges each implementation. `failures` are the module's top-level statements that did not run."""
    conventions, notes = recognise(module)
    checks = []
    for convention in conventions:
        try:
            checks.append(judge(convention))
        except Unwritten as reason:
            notes.append(f"The {convention.cell.upper()} was not checked: {reason}")
    notes += [f"A top-level statement failed and was passed over. {failure}" for failure in failures[:SHOWN]]
    if len(failures) > SHOWN:
        notes.append(f"{len(failures) - SHOWN} more top-level statements failed.")
    if checks:
        return Diagnosis(checks, notes)
    if conventions:
        heading = f"{name} has no finished backward pass to check."
    else:
        heading = f"{name} holds no RNN or LSTM in a known style. These are accepted:\n{ACCEPTED}"
    raise InputError(printable("\n".join([heading, *notes])))
