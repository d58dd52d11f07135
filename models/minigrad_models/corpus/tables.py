"""From the text of a table to its chosen columns, without the title and the header."""

import csv
import io
import logging
import re
from collections import Counter
from dataclasses import dataclass

from minigrad import InputError
from minigrad_models.corpus.text import normalised, quoted

log = logging.getLogger(__name__)

_SEPARATORS = "\t;,"  # in order of preference: a table with semicolons has decimal commas in every row
_SAMPLE = 1000  # rows that the layout is judged from
_PAIR_LABELS = ("question", "answer"), ("source", "target"), ("input", "output")
_LABELS = {"name", "names"}.union(*_PAIR_LABELS)
_TOTALS = {"total", "totals", "grand total", "sum", "합계", "총계"}
_LETTER, _LATIN = re.compile(r"[^\W\d_]"), re.compile("[A-Za-z]")
_MARK_OF_DATA = re.compile(r"[\d.?!]")
Row = tuple[int, list[str]]  # its line number, and its cells up to the last one that is filled


def find_separator(text: str, share: float) -> str | None:
    """The tab, semicolon or comma that stands outside quotes in the most lines, if in at least `share` of them."""
    lines = [line for line in map(str.strip, text[:100_000].split("\n")[:_SAMPLE]) if line]
    bare = [re.sub(r'(^|(?<=[\t;,])) *"([^"]|"")*" *($|(?=[\t;,]))', "", line) for line in lines]
    counts = {separator: sum(separator in line for line in bare) for separator in _SEPARATORS}
    needed = max(0.9 * max(counts.values()), share * len(lines), 1)
    return next((separator for separator in _SEPARATORS if counts[separator] >= needed), None)


def is_position(column: str) -> bool:
    """Whether `column` is a column's number. A longer number, such as a year, is a name."""
    return bool(re.fullmatch(r"\d{1,3}", column))


@dataclass
class Table:
    """The filled rows of a table. `name` is the file's, for messages."""

    name: str
    separator: str
    rows: list[Row]

    @classmethod
    def parse(cls, text: str, name: str, separator: str) -> "Table":
        """Split `text`. Quoting is a spreadsheet's, except in a file whose quotation marks cannot be that."""
        try:
            rows = _quoted_rows(text, separator)
        except csv.Error as error:
            if separator in (",", ";"):
                raise InputError(f'{name}, {error}. Close each quoted cell, and write "" for a " in it.') from None
            rows = [(n, _filled(line.split(separator))) for n, line in enumerate(text.split("\n"), 1)]
        return cls(name, separator, [row for row in rows if row[1]])

    @property
    def width(self) -> int:
        """The most usual number of cells in a row."""
        counts = Counter(len(cells) for _, cells in self.rows[:_SAMPLE])
        return max(counts, key=lambda width: (counts[width], width), default=0)

    def header_holding(self, column: str) -> int | None:
        """The index of the first row with a cell that is `column`, in any letter case."""
        key = _key(column)
        return next((i for i, (_, cells) in enumerate(self.rows[:_SAMPLE]) if key in map(_key, cells)), None)

    def columns(self, wanted: list[str | None], header: bool | None, expect_header: bool) -> list[list[str]]:
        """The cells under each of `wanted`: a name, a number from 1, or None for the first free column.

        `header` says whether the first row is one. If it is None and the rows give no sign, `expect_header` decides.
        """
        names = [column for column in wanted if column is not None and not is_position(column)]
        top = self._named_header(names[0]) if names else self._top()
        first = self.rows[top][1]
        if names:
            header = True
        elif header is None:
            header = self._is_header(top, expect_header)
        width = max(self.width, len(wanted), len(first) if header else 0)
        if None in wanted and width > len(wanted) and (header or len(wanted) == 1):
            options = "one with --column" if len(wanted) == 1 else "two with --column and --target"
            pairs = ", or use --task pairs" if len(wanted) == 1 else ""
            raise InputError(
                f"{self.name} is a table with {width} columns ({_listed(first)}). "
                f"Choose {options}, by name or number{pairs}."
            )
        chosen = self._positions(wanted, first)
        if not names and header:
            log.warning(f"Line {self.rows[top][0]} ({_listed(first)}) is taken as a header. If it is data: --no-header")
        elif not names and top:
            log.warning(f"The lines above line {self.rows[top][0]} are taken as a title.")
        rows = self._data_rows(top, header)
        if header or None in wanted:
            self._check_widths(rows, width)
        return [[cells[i] if i < len(cells) else "" for _, cells in rows] for i in chosen]

    def _named_header(self, column: str) -> int:
        top = self.header_holding(column)
        if top is None:
            raise self._no_such_column(column, self.rows[self._top()][1])
        return top

    def _no_such_column(self, column: str, first: list[str]) -> InputError:
        return InputError(
            f"{self.name} has no column {quoted(column)}: its first row is {_listed(first)}. Give --column or --target "
            "a name from the header or a number from 1, or name the --separator."
        )

    def _top(self) -> int:
        """The index of the table's first row, below any title."""
        width = min(self.width, 2)
        wide = [i for i, (_, cells) in enumerate(self.rows[:_SAMPLE]) if len(cells) >= width]
        return next((i for i in wide[:10] if self._has_label(i) and self._stands_out(i)), wide[0])

    def _has_label(self, i: int) -> bool:
        return any(_key(cell) in _LABELS for cell in self.rows[i][1])

    def _stands_out(self, i: int) -> bool:
        """Whether row i has a word above a column that is written otherwise: in numbers, or in another script."""
        for j, cell in enumerate(self.rows[i][1]):
            below = [cells[j] for _, cells in self.rows[i + 1 : i + 21] if j < len(cells)]
            script = _LATIN if _LATIN.search(cell) and len(below) >= 5 else _LETTER
            is_word = _LETTER.search(cell) and not _MARK_OF_DATA.search(cell)
            if is_word and sum(not script.search(other) for other in below) > 0.8 * len(below):
                return True
        return False

    def _is_header(self, i: int, expect_header: bool) -> bool:
        if self._has_label(i) or self._stands_out(i):
            return True
        marked = [bool(_MARK_OF_DATA.search("".join(cells))) for _, cells in self.rows[i : i + 21]]
        return expect_header and not (marked[0] and sum(marked) > 0.5 * len(marked))

    def _positions(self, wanted: list[str | None], first: list[str]) -> list[int]:
        if wanted == [None, None] and tuple(map(_key, reversed(first))) in _PAIR_LABELS:
            return [1, 0]
        given = {column: self._position(column, first) for column in wanted if column is not None}
        free = (i for i in range(len(wanted)) if i not in given.values())
        chosen = [next(free) if column is None else given[column] for column in wanted]
        if len(set(chosen)) < len(chosen):
            raise InputError("--column and --target are the same column. Choose two different ones.")
        return chosen

    def _position(self, column: str, first: list[str]) -> int:
        if is_position(column) and 1 <= int(column) <= max(len(cells) for _, cells in self.rows):
            return int(column) - 1
        found = [i for i, cell in enumerate(first) if _key(cell) == _key(column) and not is_position(column)]
        if not found:
            raise self._no_such_column(column, first)
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns called {quoted(column)}. Choose one by its number.")
        return found[0]

    def _data_rows(self, top: int, header: bool) -> list[Row]:
        rows = self.rows[top:]
        if header:  # tables that were joined repeat it
            labels = [cell.lower() for cell in rows[0][1]]
            rows = [row for row in rows if row[1][0].lower() != labels[0] or [c.lower() for c in row[1]] != labels]
        if header and rows and _key(rows[-1][1][0]) in _TOTALS and re.search(r"\d", "".join(rows[-1][1])):
            log.warning(f"Line {rows.pop()[0]} is taken as a row of totals, and left out.")
        return rows

    def _check_widths(self, rows: list[Row], width: int) -> None:
        for line, cells in rows:
            if len(cells) > width:
                raise InputError(
                    f"{self.name}, line {line}, has {len(cells)} cells where the table has {width} ({_listed(cells)}). "
                    "Put a cell that holds the separator in double quotes, or name another --separator."
                )


def _quoted_rows(text: str, separator: str) -> list[Row]:
    if len(separator) > 1 or separator == '"':
        raise csv.Error("no spreadsheet writes this separator")
    if separator != " ":
        text = re.sub(f'" +(?={re.escape(separator)}|$)', '"', text, flags=re.MULTILINE)  # strict mode minds these
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            if reader.line_num > line and separator not in ",;" and separator in "".join(cells):
                raise csv.Error("a quotation mark that opens a sentence has swallowed the next rows")
            rows.append((line, _filled(cells)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: {error}") from None
    return rows


def _filled(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _key(cell: str) -> str:
    return " ".join(normalised(cell).casefold().split())


def _listed(cells: list[str]) -> str:
    return ", ".join([*map(quoted, cells[:6]), *["…"] * (len(cells) > 6)])
