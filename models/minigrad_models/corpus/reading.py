"""How each task reads a file: as one column of lines, or for pairs as a column of questions and one of answers."""

import logging
import os
import re
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

from minigrad import InputError
from minigrad_models.archive import FilePath
from minigrad_models.corpus.tables import Table, find_separator, is_position
from minigrad_models.corpus.text import normalised, quoted, read_text

log = logging.getLogger(__name__)

TASKS = "names", "text", "words", "pairs"
MAX_ITEM_LENGTH = 1000
Columns = list[list[str]]
_CODE_FENCE = re.compile(r"^```\w*$", re.MULTILINE)  # around a list that was pasted from a chat or a README


@dataclass(frozen=True)
class Reading:
    """The options that say what to take from a file. A checkpoint keeps them, to read later files alike."""

    task: str = "names"
    column: str | None = None
    target: str | None = None
    separator: str | None = None
    header: bool | None = None
    keep_case: bool | None = None  # None: only names are lower-cased

    def __post_init__(self) -> None:
        if self.task not in TASKS:
            raise InputError(f"the task must be one of {', '.join(TASKS)}, but is {self.task!r}")
        if self.target is not None and self.task != "pairs":
            raise InputError(f"--target is the column of answers for --task pairs, but the task is {self.task}")
        if self.separator is not None and (not self.separator or "\n" in self.separator):
            raise InputError("--separator must be what stands between two cells of a line, such as , or _ or \\t")
        for option in "column", "target":
            if getattr(self, option) is not None:
                object.__setattr__(self, option, str(getattr(self, option)))

    def but(self, **options: Any) -> "Reading":
        """This reading with those of `options` that are not None."""
        return replace(self, **{name: value for name, value in options.items() if value is not None})

    def typed(self, text: str) -> str:
        """A prefix or a question as the model sees it. A space at its end stays."""
        text = self._cased(normalised(text))
        return re.sub(r"\s+", " ", text).lstrip() if self.task in ("names", "pairs") else text

    def _cased(self, text: str) -> str:
        keep = self.task != "names" if self.keep_case is None else self.keep_case
        return text if keep else normalised(text.lower())

    def read(self, path: FilePath, encoding: str | None = None, as_before: bool = False) -> Columns:
        """The columns of the file at `path`.

        `as_before` says that `column` was chosen for another file, so that it need not apply to a plain list.
        """
        name = os.fspath(path)
        with open(path, "rb") as file:
            text = read_text(file, name, encoding)
        if as_before and self.task != "pairs" and self.column is not None and not _is_spreadsheet(name):
            table = self._table(text, name, share=0.8)
            if table.width == 1 and table.header_holding(self.column) is None:
                return replace(self, column="1", header=False).parse(text, name)
        return self.parse(text, name)

    def parse(self, text: str, name: str) -> Columns:
        """The columns of normalised `text`, which came from a file called `name`."""
        if self.task in ("names", "pairs"):
            text = _CODE_FENCE.sub("", text)
        columns = [[self._cleaned(cell) for cell in column] for column in self._cells(text, name)]
        if self.task == "text":  # its blank lines and indents are part of what there is to learn
            columns = [self._cased("\n".join(columns[0])).strip().split("\n")]
        elif self.task == "pairs":
            columns = _whole_pairs(columns, name)
        else:
            columns = [[cell for cell in columns[0] if cell]]
        if not any(columns[0]):
            raise InputError(f"{name} is empty, or has no data in the chosen column. Give a file with text in it.")
        if self.task == "names" and self.column is None:
            _check_not_prose(columns[0], name)
        if self.task in ("names", "pairs"):
            for column in columns:
                check_length(max(column, key=len), name)
        return columns

    def questions(self, text: str, name: str, is_table: bool, alphabet: Container[str]) -> list[str]:
        """The questions in normalised `text`: one a line, or a column if it is laid out like the training file.

        It is if it has that file's header, or its separator and that is not in `alphabet`, the model's characters.
        """
        column, lines = self.column or ("2" if self.target == "1" else "1"), text.split("\n")
        separator = self._separator or "\t"
        if text.strip() and (is_table or self._header_line(text)):
            table = self._table(text, name, share=0.5)
            lines = table.columns([column], self.header, expect_header=False)[0] if table.rows else []
        elif is_position(column) and any(char not in alphabet for char in separator):
            rows = (line.strip().split(separator) for line in lines)
            lines = [cells[min(int(column), len(cells)) - 1] for cells in rows]
        return [question for question in map(self._cleaned, lines) if question]

    def _cleaned(self, cell: str) -> str:
        return cell.rstrip() if self.task == "text" else self._cased(" ".join(cell.split()))

    def _cells(self, text: str, name: str) -> Columns:
        wanted = [self.column, self.target] if self.task == "pairs" else [self.column]
        is_spreadsheet = _is_spreadsheet(name)
        if is_spreadsheet or self.task == "pairs" or any([self.column, self.separator, self.header]):
            table = self._table(text, name, share=0.5 if is_spreadsheet or self.column else 0.8)
        elif self.task == "names" and (separator := find_separator(text, share=0.8)):
            if separator != "\t":
                _check_not_prose(list(filter(None, map(str.strip, text.split("\n")))), name)
            table = self._table(text, name, share=0.8)
            if sum(len(cells) == table.width for _, cells in table.rows) < 0.8 * len(table.rows):
                return [text.split("\n")]  # commas, but not in columns
        else:
            return [text.split("\n")]
        if not table.rows:
            return [[] for _ in wanted]
        if self.task == "pairs" and max(len(cells) for _, cells in table.rows) < 2:
            raise InputError(
                f"{name} does not have two columns: its first line is {quoted(table.rows[0][1][0])}. "
                "Say what stands between a question and its answer, such as --separator _"
            )
        return table.columns(wanted, self.header, expect_header=is_spreadsheet)

    @property
    def _separator(self) -> str | None:
        return "\t" if self.separator in ("\\t", "tab") else self.separator

    def _table(self, text: str, name: str, share: float) -> Table:
        # Rows may leave out their empty cells, and then only the header shows the separator.
        separator = self._separator or find_separator(text, share) or find_separator(self._header_line(text), share)
        return Table.parse(text, name, separator or "\t")

    def _header_line(self, text: str) -> str:
        """The first line that seems to have `column` as a cell, or "" if there is none or `column` is a number."""
        if self.column is None or is_position(self.column):
            return ""
        edge = f"[\t;,{re.escape(self._separator or '')}]"
        cell = f'(^|{edge})[ "]*{re.escape(normalised(self.column).strip())}[ "]*($|{edge})'
        lines = text[:100_000].split("\n")
        return next((line for line in lines if re.search(cell, line, re.IGNORECASE)), "")


def check_length(item: str, name: str) -> None:
    """Refuse a name, question or answer that is past the limit."""
    if len(item) > MAX_ITEM_LENGTH:
        raise InputError(
            f"{name} has an item of {len(item):,} characters ({quoted(item)}), and the limit is {MAX_ITEM_LENGTH:,}. "
            "Shorten it, or train on running text with --task text."
        )


def _is_spreadsheet(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def _whole_pairs(columns: Columns, name: str) -> Columns:
    whole = [pair for pair in zip(*columns) if all(pair)]
    halves = [question or answer for question, answer in zip(*columns) if bool(question) != bool(answer)]
    if halves:
        problem = f"{name} has {len(halves):,} row(s) with no question or no answer, such as {quoted(halves[0])}"
        if len(halves) > max(len(whole) / 4, 2):
            raise InputError(f"{problem}. Check --separator, --column and --target, or remove those rows.")
        log.warning(f"{problem}. They are left out.")
    return [[question for question, _ in whole], [answer for _, answer in whole]]


def _check_not_prose(items: list[str], name: str) -> None:
    sample = items[:: len(items) // 1000 + 1]
    words = sum(item.count(" ") + 1 for item in sample) / len(sample)
    length = sum(map(len, sample)) / len(sample)
    stops = sum(item[-1] in ".,;:!?。，！？" for item in sample) / len(sample)
    if words > 8 or (stops > 0.25 and (words >= 4 or length > 30)):
        raise InputError(
            f"{name} reads like prose, not like a list of names. Use --task text or --task words, "
            "or --column 1 if each line really is one item."
        )
