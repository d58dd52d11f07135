"""Turns a script or a notebook into text that today's Python can parse, with every line where it was."""

import json
import re
from dataclasses import dataclass, field
from importlib.util import decode_source
from pathlib import Path

import webencodings

from minigrad.errors import InputError

# What to make of a line that Python rejects: a web page's non-breaking space, a notebook's magic, or Python 2.
REWRITES = [
    (re.compile("\xa0"), " "),
    (re.compile(r"^(\s*)%time\s+"), r"\1"),
    (re.compile(r"^(\s*)(?:[%!?]|\w+\s*=\s*[%!]|pip install |[\w.]+\?+$).*"), r"\1pass"),
    (re.compile(r"^(\s*except\s+[\w.]+)\s*,\s*(\w+\s*:)"), r"\1 as \2"),
    (re.compile(r"^(\s*raise\s+\w+)\s*,.*"), r"\1"),
]
OLD_PRINT = re.compile(r"^((?:.*?[:;])??\s*)print\b(?!\s*\(.*\)\s*$).*")
NOT_PYTHON = re.compile(r"\s*%%(?!time|capture|prun|python|writefile|file)")  # a cell of %%bash, %%html and so on
TOP_LEVEL = re.compile(r"(?!else\b|elif\b|except\b|finally\b)[A-Za-z_@]")


@dataclass
class Source:
    """A script, or one cell of a notebook."""

    name: str  # what tracebacks call it
    lines: list[str]
    unreadable: list[str] = field(default_factory=list)  # a message for each part that was left out

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"


def read(path: Path) -> list[Source]:
    """The code in a file, in the order in which it runs."""
    text = decoded(path)
    if path.suffix.lower() != ".ipynb":
        return [parsable(str(path), text)]
    try:
        notebook = json.loads(text)
        cells = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
        code = {
            number: "".join(cell.get("source", cell.get("input", "")))
            for number, cell in enumerate(cells, 1)
            if cell["cell_type"] == "code"
        }
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        where = f": its JSON breaks at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{path.name} is not a whole notebook{where}. Save it again from Jupyter.") from error
    return [parsable(f"{path}, cell {number}", text) for number, text in code.items() if not NOT_PYTHON.match(text)]


def decoded(path: Path) -> str:
    """The file's text. Bytes that Python rejects are nearly always in comments, where any reading will do."""
    data = path.read_bytes()
    try:
        text = decode_source(data)
    except (SyntaxError, UnicodeError):
        text, _ = webencodings.decode(data, "utf-8")
    if "\0" in text:
        raise InputError(f"{path.name} is not text. Save it as a .py file in UTF-8.")
    return text


def parsable(name: str, text: str) -> Source:
    """Rewrites each line that Python rejects or, failing that, leaves out the top-level statement around it."""
    source = Source(name, re.split(r"\r\n?|\n", text))
    while error := syntax_error(source):
        at = min(error.lineno or 1, len(source.lines)) - 1
        before = list(source.lines)
        if isinstance(error, TabError):
            source.lines = [line.expandtabs() for line in source.lines]
        else:
            rewrite(source.lines, at)
        if source.lines == before:
            source.unreadable.append(f"{Path(name).name}, line {at + 1}: {type(error).__name__}: {error.msg}")
            leave_out(source.lines, at)
    return source


def syntax_error(source: Source) -> SyntaxError | None:
    """The first thing that Python cannot read."""
    try:
        compile(source.text, "<learner>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error
    return None


def rewrite(lines: list[str], at: int) -> None:
    """Applies the first rewrite that fits the line."""
    for pattern, replacement in REWRITES:
        if pattern.search(lines[at]):
            lines[at] = pattern.sub(replacement, lines[at])
            return
    if match := OLD_PRINT.match(lines[at]):
        last, statement = at, lines[at]
        while is_unfinished(statement) and last + 1 < len(lines):
            last += 1
            statement += lines[last]
        lines[at : last + 1] = [f"{match[1]}pass", *[""] * (last - at)]


def is_unfinished(statement: str) -> bool:
    """Whether a statement goes on in the next line."""
    code = re.sub(r"""'[^']*'|"[^"]*"|#.*""", "", statement)
    return code.endswith("\\") or sum(map(code.count, "([{")) > sum(map(code.count, ")]}"))


def leave_out(lines: list[str], at: int) -> None:
    """Blanks the top-level statement that holds a line."""
    starts = [number for number, line in enumerate(lines) if TOP_LEVEL.match(line)]
    first = max((start for start in starts if start <= at), default=0)
    end = min((start for start in starts if start > at), default=len(lines))
    if not any(lines[first:end]):  # the fault lies further up, as with a decorator that has lost its function
        first = 0
    lines[first:end] = [""] * (end - first)
