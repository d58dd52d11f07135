"""Finds what can be checked in a learner's file, and checks it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType

from minigrad.errors import InputError
from minigrad.testing.learners.courses import judging as courses
from minigrad.testing.learners.courses.conventions import Book, Convention, recognise
from minigrad.testing.learners.courses.repairing import functions_run, repair
from minigrad.testing.learners.functions import their_functions
from minigrad.testing.learners.loading import Loader
from minigrad.testing.learners.own_forward import judging as own_forward
from minigrad.testing.learners.own_forward.instructions import instructions
from minigrad.testing.learners.own_forward.judging import Uncallable
from minigrad.testing.learners.own_forward.pairs import WRITTEN_FOR_US, Pair, find_pairs
from minigrad.testing.learners.own_process import Twin, in_own_process
from minigrad.testing.learners.report import Check, Diagnosis, listed, printable
from minigrad.testing.learners.sandbox import Unwritten, isolated

SHOWN = 3  # one failed line of a demo makes most of the following ones fail


def diagnose(module_or_path: ModuleType | str | os.PathLike[str]) -> Diagnosis:
    """Checks the hand-written backward passes in a module, a .py file or a notebook.

        >>> from minigrad import handwritten
        >>> diagnosis = diagnose(handwritten.rnn)  # or a file of yours, such as "my_rnn.py"
        >>> diagnosis.ok, diagnosis.checks[0].cell
        (True, 'rnn')

    Args:
        module_or_path: The path of a .py or .ipynb file, or a module that is already imported. In a notebook,
            `sys.modules["__main__"]` is the module that holds the cells that have run.

    Returns a `Diagnosis`, with one `Check` for each backward pass. Raises `InputError` if there is nothing to check.
    A file is run in a process of its own, among throwaway copies of the files that it reads. A module is checked in
    this process, whose standard streams are shut off meanwhile, so check modules from one thread at a time.
    """
    if not isinstance(module_or_path, str | os.PathLike):
        with isolated():
            return Examination(module_or_path).run(getattr(module_or_path, "__name__", "the module"))
    path = Path(module_or_path).resolve()
    if not path.is_file():
        problem = "a folder" if path.is_dir() else "not there"
        raise InputError(f"{module_or_path} is {problem}. Give a .py file or a notebook.")
    return in_own_process(examine_file, path)


def examine_file(path: Path, twin: Twin) -> Diagnosis:
    """Loads a file into this process, and judges what is in it."""
    with isolated():
        loader = Loader(path, twin)
        module = loader.load(loader.path)
        loader.supply_missing(module)
        notes = [*dict.fromkeys(loader.notes), *failure_notes(loader.failures)]
        return Examination(module).run(path.name, notes, is_whole=not any(s.unreadable for s in loader.sources))


def failure_notes(failures: list[str]) -> list[str]:
    """The first few, and a count of the others."""
    if len(failures) <= SHOWN:
        return failures
    return [*failures[:SHOWN], f"{len(failures) - SHOWN} more statements were passed over."]


class Examination:
    """Judges what is written in a course's style, and then every other recurrent backward pass."""

    def __init__(self, module: ModuleType) -> None:
        self.module = module
        self.checks: list[Check] = []
        self.notes: list[str] = []
        self.covered: set[str] = set()  # the qualified names of the functions that have been dealt with
        self.uncallable: list[Pair] = []

    def run(self, name: str, notes_on_loading: Sequence[str] = (), is_whole: bool = True) -> Diagnosis:
        """The verdicts. `is_whole` says whether Python could read all of the code."""
        for convention in recognise(self.module) if not hasattr(self.module, WRITTEN_FOR_US) else ():
            self.check_course(convention)
        candidates = find_pairs(vars(self.module))
        has_recurrent = bool(self.covered) or any(pairs[0].is_recurrent for pairs in candidates)
        others = []
        for pairs in candidates:
            if pairs[0].backward.__qualname__ in self.covered:
                continue
            if pairs[0].is_recurrent or not has_recurrent:
                self.check_own(pairs)
            else:
                others.append(pairs[0].backward.__qualname__)
        if others:
            names = listed(list(dict.fromkeys(others)))
            self.notes.append(f"Not checked, since not recurrent: {names}. gradcheck can check such layers.")
        for check in self.checks:
            self.name_the_line(check)
        notes = [*self.notes, *notes_on_loading]
        advice = [instructions(pair) for pair in self.uncallable[:1]]
        if self.checks:
            return Diagnosis(self.checks, [*notes, *advice])
        if not is_whole:  # the other troubles may only follow from what was left out
            heading, notes = f"{name} could not be checked. Mend its syntax first.", [*notes_on_loading, *self.notes]
        elif self.uncallable:
            heading, notes = f"{name} could not be checked.", [*notes, *advice]
        elif self.notes:
            heading = f"{name} has no finished backward pass to check."
        else:
            heading, notes = f"No backward pass was found in {name}.", [*notes, instructions(None)]
        raise InputError(printable("\n".join([heading, *notes])))

    def check_course(self, convention: Convention) -> None:
        try:
            check = courses.judge(convention)
        except Unwritten as reason:
            self.notes.append(f"The {convention.cell.upper()} was not checked: {reason}")
            with suppress(Unwritten):
                self.covered.add(convention.function("backward").__qualname__)
            return
        pair = pair_of(convention)
        if pair and not check.is_plain_cell and (variant := check_variant(pair, check)):
            check = variant
        elif not check.ok and (changes := repair(convention, check)):
            check.add_repair(changes)
        self.checks.append(check)
        if pair and check.error:  # its helpers would only fail in the same way
            self.covered |= {f.__qualname__ for f in pair.functions if "." not in f.__qualname__}
        self.covered |= functions_run(convention) | ({pair.backward.__qualname__} if pair else set())

    def check_own(self, pairs: list[Pair]) -> None:
        reasons: list[tuple[Pair, Exception]] = []
        for pair in pairs:
            try:
                check, covered = own_forward.judge(pair)
            except (Uncallable, Unwritten) as reason:
                reasons.append((pair, reason))
            else:
                self.checks.append(check)
                self.covered |= covered
                return
        pair, why = reasons[0]
        self.notes.append(f"{pair.backward.__qualname__} was not checked: {why}")
        if isinstance(why, Uncallable):
            self.uncallable.append(pair)
        # A method of it that takes nothing is a part of it, and cannot be called alone.
        parts = their_functions(pair.owner)
        self.covered |= {f.__qualname__ for f in pair.functions if f in parts and f.__code__.co_argcount == 1}

    def name_the_line(self, check: Check) -> None:
        """`line` and `repair` speak of the file that was given, and of a single change."""
        file = getattr(self.module, "__file__", "")
        if len(check.changes) == 1 and check.changes[0].file.startswith(file):
            check.line, check.repair = check.changes[0].line, check.changes[0].after


def pair_of(convention: Convention) -> Pair | None:
    """A course's two functions, if both are written in plain Python."""
    with suppress(Unwritten):
        forward, backward = convention.function("forward"), convention.function("backward")
        if isinstance(forward, FunctionType) and isinstance(backward, FunctionType):
            return Pair(convention.layer if isinstance(convention, Book) else None, forward, backward)
    return None


def check_variant(pair: Pair, as_plain: Check) -> Check | None:
    """Code with a course's names may be another cell on purpose. It is, if its backward pass matches its forward."""
    with suppress(Uncallable, Unwritten):
        check, _ = own_forward.judge(pair)
        if check.ok or check.changes or as_plain.error:
            check.cell, check.convention = as_plain.cell, as_plain.convention
            cell = check.cell.upper()
            check.lines.append(f"This is not the course's plain {cell}, so its forward pass was taken as meant.")
            if not check.ok and not as_plain.error:
                check.lines.append(f"If you meant the plain {cell}, leave backward alone and mend the forward pass:")
                check.lines += [f"  {line}" for line in as_plain.lines]
            return check
    return None
