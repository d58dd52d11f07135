"""How each task reads a file: as one column of lines, or for pairs as a column of questions and one of answers."""

import logging
import os
import re
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

from minigrad import InputError
from minigrad.files import FilePath
from minigrad_models.corpus.cells import find_separator, lines_of
from minigrad_models.corpus.tables import Table, is_label, is_position, question_label
from minigrad_models.corpus.text import Document, normalised, quoted, read_document

log = logging.getLogger(__name__)

TASKS = "names", "text", "words", "pairs"
MAX_ITEM_LENGTH = 1000
Columns = list[list[str]]
_SEPARATOR_HINT = re.compile(r"\Asep=.(?=\n)")  # a first line that is meant for Excel, and is no row
_CODE_FENCE = re.compile(r"\A\s*```\w* *\n(.*\n)```\s*\Z", re.DOTALL)  # around a list that was pasted from a chat


@dataclass(frozen=True)
class Reading:
    """The options that say what to take from a file. A checkpoint keeps them, to read later files alike."""

    task: str = "names"
    column: str | None = None
    target: str | None = None
    separator: str | None = None
    header: bool | None = None
    keep_case: bool | None = None  # None: only names are lower-cased
    quotes: bool | None = None  # whether cells are quoted as spreadsheets do it. None: judge from the file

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
        return replace(self, **given(**options))

    def for_trained_model(self, **options: Any) -> "Reading":
        """`but`, where a model was trained with this reading, and so cannot take just any task."""
        asked = options.get("task") or self.task
        if asked != self.task and {asked, self.task} != {"names", "text"}:
            raise InputError(
                f"a model trained with --task {self.task} cannot be used with --task {asked}. Leave it out."
            )
        return self.but(**options)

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
        with open(path, "rb") as file:
            document = read_document(file, os.fspath(path), encoding, self.has_its_columns)
        if as_before and self.task != "pairs" and self.column is not None and not document.is_spreadsheet:
            table = self._table(document, share=0.8)
            if table.width == 1 and table.header_holding(self.column) is None:
                return replace(self, column="1", header=False if self.header is False else None).parse(document)
        return self.parse(document)

    def has_its_columns(self, sheet: str) -> bool:
        """Whether the text of a workbook's sheet has each column that was chosen by name."""
        names = [name for name in (self.column, self.target) if name is not None and not is_position(name)]
        table = Table.parse(sheet if names else "", "a sheet", "\t", quotes=True)
        return all(table.header_holding(name) is not None for name in names)

    def parse(self, document: Document) -> Columns:
        """The columns of `document`."""
        name = document.name
        if self.task in ("names", "pairs"):
            document = _without_fence(document)
        if document.is_spreadsheet:
            document = replace(document, text=_SEPARATOR_HINT.sub("", document.text))
        columns = self._cells(document)
        for column in columns:
            for i, cell in enumerate(column):  # in place, since a second copy of a large file may not fit
                column[i] = self._cleaned(cell)
        if self.task == "text":  # its blank lines and indents are part of what there is to learn
            columns = [_trimmed([line for cell in columns[0] for line in cell.split("\n")])]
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

    def questions(self, document: Document, is_table: bool, alphabet: Container[str]) -> list[str]:
        """The question of each line of `document`, empty ones too, or of each row if it is a table.

        It is a table if `is_table`, if it has the training file's header, or if it has that file's separator and
        this is not in `alphabet`, the model's characters.
        """
        document = _without_fence(document)
        text, separator = document.text, self._separator or "\t"
        first_line = text.lstrip().partition("\n")[0]
        column = self.column or question_label(text) or ("2" if self.target == "1" else "1")
        reading = replace(self, column=column)
        header = reading._header_line(text).strip()  # a lone word further down is a question, and not a header
        has_header = header and (header == first_line.strip() or find_separator(header, share=1))
        if is_table or has_header or document.is_workbook:
            table = reading._table(document, share=0.5)
        elif is_position(column) and separator in text and any(char not in alphabet for char in separator):
            table = Table.parse(text, document.name, separator, self.quotes)
        else:
            return list(map(self._cleaned, lines_of(text)))
        return list(map(self._cleaned, table.column_in_step(column, self.header)))

    def _cleaned(self, cell: str) -> str:
        return self._cased(cell.rstrip() if self.task == "text" else " ".join(cell.split()))

    def _cells(self, document: Document) -> Columns:
        wanted = [self.column, self.target] if self.task == "pairs" else [self.column]
        if (table := self._as_table(document)) is None:
            return [document.text.split("\n")]
        if not table.rows:
            return [[] for _ in wanted]
        if self.task == "pairs" and max(len(cells) for _, cells in table.rows) < 2:
            raise InputError(
                f"{document.name} does not have two columns: its first line is {quoted(table.rows[0][1][0])}. "
                "Say what stands between a question and its answer, such as --separator _"
            )
        columns = table.columns(wanted, self.header, expect_header=document.is_spreadsheet)
        if self.task in ("names", "words") and (empty := columns[0].count("")):
            log.warning(f"{document.name} has {empty:,} row(s) with nothing in the chosen column. They are left out.")
        return columns

    def _as_table(self, document: Document) -> Table | None:
        """The table in `document`, or None if it is plain lines."""
        text, is_spreadsheet = document.text, document.is_spreadsheet
        if is_spreadsheet or self.task == "pairs" or any([self.column, self.separator, self.header, self.quotes]):
            return self._table(document, share=0.5 if is_spreadsheet or self.column else 0.8)
        if self.task != "names":
            return None
        if separator := find_separator(text, share=0.8):
            if separator != "\t":
                _check_not_prose(list(filter(None, map(str.strip, text.split("\n")))), document.name)
            table = self._table(document, share=0.8)
            is_in_columns = sum(len(cells) == table.width for _, cells in table.rows) >= 0.8 * len(table.rows)
            return table if is_in_columns else None
        is_quoted = document.is_utf16 and '"' in text and self.quotes is None
        if is_quoted or (self.header is None and is_label(text[:1000].lstrip().partition("\n")[0])):
            return Table.parse(text, document.name, "\0", None if is_quoted else False)  # no text has this separator
        return None

    @property
    def _separator(self) -> str | None:
        return "\t" if self.separator in ("\\t", "tab") else self.separator

    def _table(self, document: Document, share: float) -> Table:
        text = document.text
        if document.is_workbook:
            return Table.parse(text, document.name, "\t", quotes=True)
        # Rows may leave out their empty cells, and then only the header shows the separator.
        separator = self._separator or find_separator(text, share) or find_separator(self._header_line(text), share)
        return Table.parse(text, document.name, separator or "\t", self.quotes)

    def _header_line(self, text: str) -> str:
        """The first line that seems to have `column` as a cell, or "" if there is none or `column` is a number."""
        if self.column is None or is_position(self.column):
            return ""
        edge = f"[\t;,{re.escape(self._separator or '')}]"
        cell = f'(^|{edge})[ "]*{re.escape(normalised(self.column).strip())}[ "]*($|{edge})'
        lines = text[:100_000].split("\n")
        return next((line for line in lines if re.search(cell, line, re.IGNORECASE)), "")


def given(**options: Any) -> dict[str, Any]:
    """Those of `options` that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def check_length(item: str, name: str) -> None:
    """Refuse a name, question or answer that is past the limit."""
    if len(item) > MAX_ITEM_LENGTH:
        raise InputError(
            f"{name} has an item of {len(item):,} characters ({quoted(item)}), and the limit is {MAX_ITEM_LENGTH:,}. "
            "Shorten it, or train on running text with --task text."
        )


def _without_fence(document: Document) -> Document:
    return replace(document, text=_CODE_FENCE.sub(r"\1", document.text))


def _trimmed(lines: list[str]) -> list[str]:
    """`lines` without the blank space before the first word and after the last."""
    start = next((i for i, line in enumerate(lines) if line.strip()), len(lines))
    del lines[:start]
    while lines and not lines[-1]:
        lines.pop()
    lines[:1] = [line.lstrip() for line in lines[:1]]
    return lines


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
