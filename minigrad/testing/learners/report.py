"""What `diagnose` returns, as objects, text and JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any, NamedTuple


class Finding(NamedTuple):
    """A slip that was found: its label, what happens, and the keys of the equations that put it right."""

    cause: str
    text: str
    equations: tuple[str, ...] = ()


@dataclass
class Check:
    """The verdict on one implementation of one cell."""

    cell: str  # "rnn" or "lstm"
    convention: str  # "book", "cs231n" or "coursera"
    ok: bool = False
    wrong: list[str] = field(default_factory=list)  # the names of the wrong gradients
    cause: str | None = None  # the one kind of slip that reproduces the numbers
    causes: list[str] = field(default_factory=list)  # every kind found, also where it takes two to reproduce them
    error: str | None = None  # why the code could not be run to the end
    lines: list[str] = field(default_factory=list)  # the report

    def __str__(self) -> str:
        verdict = "right" if self.ok else "does not run" if self.error and not self.wrong else "WRONG"
        title = f"{self.cell.upper()}, {self.convention} style: {verdict}"
        return printable(title + "\n" + indent("\n".join(self.lines), "  "))


@dataclass
class Diagnosis:
    """The verdicts on a file, and notes on what in it could not be run or checked."""

    checks: list[Check]
    notes: list[str]

    @property
    def ok(self) -> bool:
        """Whether everything that was checked is right."""
        return all(check.ok for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        """What `minigrad check --json` prints."""
        keys = ("cell", "convention", "ok", "wrong", "cause")
        return {"ok": self.ok, "checks": [{key: getattr(check, key) for key in keys} for check in self.checks]}

    def __str__(self) -> str:
        return "\n\n".join([*map(str, self.checks), *(printable(f"Note: {note}") for note in self.notes)])


def printable(text: str) -> str:
    """Spells out control characters, so that a learner's text cannot steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def listed(items: Sequence[str], noun: str = "") -> str:
    """`a, b and c`, after the noun in the singular or plural if one is given."""
    words = items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
    return f"{noun}{'s' * (len(items) > 1)} {words}" if noun else words
