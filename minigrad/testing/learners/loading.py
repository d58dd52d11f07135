"""Loads a learner's file and its helpers one statement at a time, so that a broken demo costs only itself."""

import __future__

import ast
import builtins
import copy
import linecache
import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from unittest.mock import MagicMock

import numpy as np

from minigrad.testing.learners import stand_ins
from minigrad.testing.learners.file_guard import Refused, can_write_unseen
from minigrad.testing.learners.functions import globals_read
from minigrad.testing.learners.own_process import Twin
from minigrad.testing.learners.reading import Source, read
from minigrad.testing.learners.sandbox import Crash, TooSlow, guarded, tick

DEMO_SECONDS = 0.5
INERT = {"matplotlib", "pylab", "seaborn", "IPython", "atexit", "signal"}  # these draw, or run code after the check
TICK = "__minigrad_tick__"


class Loader:
    """Imports the learner's modules under private names, so they neither shadow nor meet anyone else's.

    They are read from the `twin` that stands in for each path, so that no `__file__` leads to a real folder.
    """

    def __init__(self, path: Path, twin: Twin) -> None:
        self.path, self.twin = twin(path), twin
        self.failures: list[str] = []  # a note on each top-level statement that did not finish
        self.lost: set[str] = set()  # the names in those statements, which later ones may miss
        self.seconds = DEMO_SECONDS  # for one statement
        self.notes: list[str] = []
        self.modules: dict[Path, ModuleType] = {}
        self.sources: list[Source] = []
        self.installed = list(sys.path)
        ours = {"__import__": self.import_, "open": partial(stand_ins.open_or_make_up, self.notes), TICK: tick}
        self.builtins = vars(builtins) | stand_ins.HELPERS | stand_ins.PYTHON_2 | stand_ins.JUPYTER | ours

    def load(self, path: Path, demos: bool = True) -> ModuleType:
        """The module in a file, or the package in a folder. Without `demos`, only its definitions are run."""
        if path not in self.modules:
            module = self.modules[path] = ModuleType(f"minigrad_learner_{len(self.modules)}")
            sys.modules[module.__name__] = module  # dataclasses and pickle look for it there
            file = path / "__init__.py" if path.is_dir() else path
            vars(module).update(__file__=str(file), __builtins__=self.builtins)
            for source in read(file) if file.is_file() else ():
                self.run(source, module, demos)
        return self.modules[path]

    def run(self, source: Source, module: ModuleType, demos: bool) -> None:
        """Runs each top-level statement, and goes on after those that fail."""
        self.sources.append(source)
        linecache.cache[source.name] = len(source.text), None, [f"{line}\n" for line in source.lines], source.name
        self.notes += [f"Python cannot read one part, which was left out. {fault}" for fault in source.unreadable]
        for statement in compile_statements(source, demos):
            try:
                with guarded(self.seconds):
                    exec(statement, vars(module))
            except Crash as crash:
                self.note_failure(crash, source)
                self.lost.update(statement.co_names)

    def note_failure(self, crash: Crash, source: Source) -> None:
        """Says what was passed over, unless it only follows from an earlier failure."""
        error, place = crash.error, f"{Path(source.name).name}, line {crash.first_number}"
        if isinstance(error, TooSlow):
            self.seconds = DEMO_SECONDS / 10  # what follows a training loop is seldom needed
            self.failures.append(f"{place} was stopped early. The check does not need a trained model.")
        elif isinstance(error, Refused):
            self.failures.append(f"{place} was passed over, because {error}.")
        elif not (isinstance(error, NameError) and error.name in self.lost):
            self.failures.append(f"A statement failed and was passed over. {crash}")

    def supply_missing(self, module: ModuleType) -> None:
        """Takes the functions that a module lacks, such as its forward pass, from the files beside it."""
        names = vars(module)
        used = globals_read(names)
        for name in sorted(used & stand_ins.HELPERS.keys() - names.keys()):
            self.notes.append(f"{name} is not defined, so the usual one was used.")
        wanted = used | {name.replace("backward", "forward") for name in names}
        missing = wanted - names.keys() - self.builtins.keys()
        for neighbour in sorted(self.path.parent.glob("*.py")) if missing else ():
            defined = re.findall(rb"^def (\w+)", neighbour.read_bytes(), re.MULTILINE) if neighbour.is_file() else []
            found = missing & {name.decode() for name in defined}
            # A neighbour with a backward pass of its own is another attempt, whose cache would not fit this one.
            if found and not any(name.encode() in defined for name in names if "backward" in name):
                theirs = vars(self.load(neighbour, demos=False))
                for name in sorted(found & theirs.keys()):
                    names[name] = theirs[name]
                    missing.remove(name)
                    self.notes.append(f"{name} is not defined here, and was taken from {neighbour.name}.")

    def import_(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        """The `__import__` of the learner's code."""
        importer = Path((globals or {}).get("__file__", self.path))
        parts = name.split(".") if name else []
        folder = importer.parents[level - 1] if level else self.folder_of(parts[0], importer)
        if folder is None:
            if parts[0] in INERT:
                return MagicMock()
            if name == "cupy":  # the same calls, on a graphics card
                self.notes.append("NumPy stood in for CuPy.")
                return np
            library = PathFinder.find_spec(parts[0], self.installed)
            if library and parts[0] not in sys.stdlib_module_names and can_write_unseen(library):
                raise ImportError(f"{parts[0]} is not loaded, because it could change files unseen")
            return builtins.__import__(name, globals, locals, fromlist, level)
        path, chain = folder, [] if parts else [self.load(folder)]
        for part in parts:
            if not (found := find(path, part)):
                raise ModuleNotFoundError(f"No module named {name!r}")
            path = found
            chain.append(self.load(path))
        for package, part, module in zip(chain, parts[1:], chain[1:]):
            vars(package).setdefault(part, module)
        for part in fromlist or ():
            if not hasattr(chain[-1], part) and (found := find(path, part)):
                setattr(chain[-1], part, self.load(found))
        return chain[-1] if fromlist else chain[0]

    def folder_of(self, name: str, importer: Path) -> Path | None:
        """The learner's folder that holds the top-level module `name`, or None if a library is meant."""
        if name in sys.stdlib_module_names or name in ("numpy", "minigrad"):
            return None
        near = [importer.parent, *(self.twin(entry) for entry in sys.path if entry not in self.installed)]
        found = {
            folder: path
            for folder in [*near, *self.path.parents[:3]]
            if (path := find(folder, name)) and path != importer
        }
        modules = [folder for folder, path in found.items() if path.is_file() or (path / "__init__.py").is_file()]
        library = PathFinder.find_spec(name, [entry for entry in self.installed if entry])
        if library and library.origin:  # as in Python, only a module on the script's own path comes before it
            return next((folder for folder in modules if folder in near), None)
        return next(iter([*modules, *found]), None)


def find(folder: Path, name: str) -> Path | None:
    """The file or folder in `folder` that `import name` means."""
    if (folder / f"{name}.py").is_file():
        return folder / f"{name}.py"
    return folder / name if (folder / name).is_dir() else None


def compile_statements(source: Source, demos: bool) -> Iterator[CodeType]:
    """The top-level statements, with a call of `tick` at the top of each loop."""
    tree = ast.parse(source.text, source.name)
    for loop in ast.walk(tree):
        if isinstance(loop, ast.For | ast.While):
            call = ast.Expr(ast.Call(ast.Name(TICK, ast.Load()), [], []))
            loop.body.insert(0, ast.fix_missing_locations(ast.copy_location(call, loop)))
    for statement in tree.body:
        for piece in one_name_each(statement) if demos or is_definition(statement) else ():
            # Annotations are left unevaluated, so that a type which is missing costs no function.
            yield compile(ast.Module([piece], []), source.name, "exec", __future__.annotations.compiler_flag)


def is_definition(statement: ast.stmt) -> bool:
    """An import, a function, a class or a constant."""
    is_constant = isinstance(statement, ast.Assign) and not any(isinstance(n, ast.Call) for n in ast.walk(statement))
    return is_constant or isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)


def one_name_each(statement: ast.stmt) -> Iterator[ast.stmt]:
    """Splits `import missing, numpy`, so that one missing name does not take the others with it."""
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        yield statement
        return
    for alias in statement.names:
        piece = copy.copy(statement)
        piece.names = [alias]
        yield piece
