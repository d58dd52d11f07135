"""What `diagnose` returns, as objects, text, JSON and a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import ndiff
from html import escape
from pathlib import Path
from textwrap import dedent, indent
from typing import Any, NamedTuple

from minigrad.tables import html_table


class Finding(NamedTuple):
    """A slip that was found: its label, what happens, and the keys of the equations that put it right."""

    cause: str
    text: str
    equations: tuple[str, ...] = ()


class Change(NamedTuple):
    """Lines of the learner's as they are and as they should be, and why."""

    file: str  # for a notebook, with the cell
    line: int  # the first of them, from 1
    before: str
    after: str
    why: str
    cause: str | None
    function: str  # the name of the one that holds them

    @property
    def place(self) -> str:
        return f"{Path(self.file).name}, line {self.line}, in {self.function}"

    @property
    def difference(self) -> str:
        """The lines, with - before those that go and + before those that come."""
        both, count = dedent(f"{self.before}\n{self.after}").split("\n"), self.before.count("\n") + 1
        lines = ndiff(both[:count], [line for line in both[count:] if line != "pass"])
        return "\n".join(line for line in lines if not line.startswith("?"))

    def __str__(self) -> str:
        return f"Change {self.place}:\n" + indent(f"{self.difference}\n{self.why}", "    ")


@dataclass
class Check:
    """The verdict on one backward pass. Print it to read its part of the report.

        (check,) = diagnose("my_rnn.py").checks
        print(check.wrong, check.cause, check.line)  # ['dWh'] overwritten-not-accumulated 54

    Attributes:
        cell: "rnn", "lstm" or "gru".
        convention: The course whose style it has, "book", "cs231n" or "coursera", or "own" for any other style.
        title: The names of the functions that were checked, outside the course styles.
        ok: Whether everything that was checked is right.
        wrong: The names of the wrong gradients.
        cause: The name of the slip, if exactly one kind was found.
        causes: Every kind of slip that was found.
        error: Why the code could not be run to the end, if it could not.
        lines: The lines of the report.
        is_plain_cell: Whether the forward pass is known to be the plain RNN's or LSTM's.
        changes: The edits that make every gradient right. Each has `file`, `line`, `before`, `after` and `why`.
        line: The line to change, from 1, if one line of the checked file is all that it takes.
        repair: That line as it should be.
    """

    cell: str
    convention: str
    title: str = ""
    ok: bool = False
    wrong: list[str] = field(default_factory=list)
    cause: str | None = None
    causes: list[str] = field(default_factory=list)
    error: str | None = None
    lines: list[str] = field(default_factory=list)
    is_plain_cell: bool = False
    changes: list[Change] = field(default_factory=list)
    line: int | None = None
    repair: str | None = None

    def add_repair(self, changes: list[Change]) -> None:
        """Shows the changes in the report."""
        self.changes = changes
        self.lines += map(str, changes)
        these = "this change" if len(changes) == 1 else "these changes"
        self.lines.append(f"With {these} every gradient is right, also on fresh numbers. Your file was not changed.")

    @property
    def _heading(self) -> tuple[str, str]:
        verdict = "right" if self.ok else "does not run" if self.error and not self.wrong else "WRONG"
        return self.title or f"{self.cell.upper()}, {self.convention} style", verdict

    def __str__(self) -> str:
        return printable(": ".join(self._heading) + "\n" + indent("\n".join(self.lines), "  "))

    def _repr_html_(self) -> str:
        return Diagnosis([self], [])._repr_html_()


@dataclass
class Diagnosis:
    """What `diagnose` returns. Print it to read the report of `minigrad check`. A notebook shows it as a table.

        diagnosis = diagnose("my_rnn.py")
        assert diagnosis.ok, diagnosis

    Attributes:
        checks: A `Check` for each backward pass that was judged.
        notes: What in the file could not be run or checked.
    """

    checks: list[Check]
    notes: list[str]

    @property
    def ok(self) -> bool:
        """Whether everything that was checked is right."""
        return all(check.ok for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        """What `minigrad check --json` prints."""
        keys = ("cell", "convention", "ok", "wrong", "cause", "line", "repair")
        return {"ok": self.ok, "checks": [{key: getattr(check, key) for key in keys} for check in self.checks]}

    def __str__(self) -> str:
        return "\n\n".join([*map(str, self.checks), *(printable(f"Note: {note}") for note in self.notes)])

    def _repr_html_(self) -> str:
        """A row for each backward pass, above the whole report, which opens with a click."""
        rows = []
        for check in self.checks:
            repair = "\n".join(f"{change.place}\n{change.difference}" for change in check.changes)
            rows.append([*check._heading, ", ".join(check.wrong), check.error or ", ".join(check.causes), repair])
        table = html_table(["Code", "Verdict", "Wrong gradients", "Cause", "Repair"], rows)
        summary = "The whole report" + ", with notes on what was not run or checked" * bool(self.notes)
        return f"{table}<details><summary>{summary}</summary><pre>{escape(str(self))}</pre></details>"


def printable(text: str) -> str:
    """Spells out control characters, so that a learner's text cannot steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def listed(items: Sequence[str], noun: str = "") -> str:
    """`a, b and c`, after the noun in the singular or plural if one is given."""
    words = items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
    return f"{noun}{'s' * (len(items) > 1)} {words}" if noun else words


def rounded(number: float) -> str:
    """Two significant digits, with an exponent only where one is needed."""
    return f"{float(f'{number:.2g}'):g}"
