"""From the text of a table to its chosen columns, without the title and the header."""

import logging
import re
from collections import Counter
from dataclasses import dataclass

from minigrad import InputError
from minigrad_models.corpus.cells import SAMPLE, Row, split_rows
from minigrad_models.corpus.text import normalised, quoted

log = logging.getLogger(__name__)

_PAIR_LABELS = ("question", "answer"), ("source", "target"), ("input", "output")
_LABELS = {"name", "names"}.union(*_PAIR_LABELS)
_LIST_LABEL = re.compile(  # what else may head a list of one column
    r"((first|given|last|family|full|baby|user|nick|sur)[ _-]?)?names?|words?|items?|text|title|column ?1"
    r"|nom|prénom|nombre|nome|vorname|이름|성명|名前|氏名|姓名|имя"
)
_TOTALS = {"total", "totals", "grand total", "sum", "합계", "총계"}
_LETTER, _LATIN = re.compile(r"[^\W\d_]"), re.compile("[A-Za-z]")
_MARK_OF_DATA = re.compile(r"[\d.?!]")


def is_label(cell: str) -> bool:
    """Whether `cell` is a usual header for a list of one column."""
    return _key(cell) in _LABELS or bool(_LIST_LABEL.fullmatch(_key(cell)))


def question_label(text: str) -> str | None:
    """The name of the column of questions, if one of the first lines is a usual header for questions and answers."""
    rows = [[cell.strip('" ') for cell in re.split("[\t;,]", line)] for line in text[:10_000].split("\n")[:10]]
    return next((labels[0] for labels in map(_pair_labels, rows) if labels), None)


def _pair_labels(cells: list[str]) -> tuple[str, str] | None:
    """The usual labels of a column of questions and one of answers, if both are among `cells`."""
    return next((labels for labels in _PAIR_LABELS if set(labels) <= set(map(_key, cells))), None)


def is_position(column: str) -> bool:
    """Whether `column` is a column's number. A longer number, such as a year, is a name."""
    return bool(re.fullmatch(r"\d{1,3}", column))


@dataclass
class Table:
    """`rows` are those that are not blank, up to their last filled cell. `name` is the file's, for messages."""

    name: str
    rows: list[Row]
    written: list[int]  # how many cells each of `rows` had, with the empty ones at its end
    blank_lines: list[int]

    @classmethod
    def parse(cls, text: str, name: str, separator: str, quotes: bool | None = None) -> "Table":
        """Split `text` at each `separator`. `quotes` is as for `split_rows`."""
        table = cls(name, [], [], [])
        for line, cells in split_rows(text, name, separator, quotes):
            written, cells[:] = len(cells), _filled(cells)
            if cells:
                table.rows.append((line, cells))
                table.written.append(written)
            else:
                table.blank_lines.append(line)
        return table

    @property
    def width(self) -> int:
        """The most usual number of cells in a row."""
        return _most_usual([len(cells) for _, cells in self.rows[:SAMPLE]])

    def header_holding(self, column: str) -> int | None:
        """The index of the first row with a cell that is `column`, in any letter case."""
        key = _key(column)
        return next((i for i, (_, cells) in enumerate(self.rows[:SAMPLE]) if key in map(_key, cells)), None)

    def columns(self, wanted: list[str | None], header: bool | None, expect_header: bool) -> list[list[str]]:
        """The cells under each of `wanted`: a name, a number from 1, or None for the first free column.

        `header` says whether the first row is one. If it is None and the rows give no sign, `expect_header` decides.
        """
        top, header, chosen = self._layout(wanted, header, expect_header)
        self._report_title(top)
        rows = self._without_labels(self.rows[top:]) if header else self.rows[top:]
        return [[_cell(cells, i) for _, cells in rows] for i in chosen]

    def column_in_step(self, wanted: str, header: bool | None) -> list[str]:
        """The cell under `wanted` in every row below the header, blank rows too, so that results match the rows."""
        if not self.rows:
            return ["" for _ in self.blank_lines]
        top, header, (i,) = self._layout([wanted], header, expect_header=False)
        self._report_title(top if header else 0)
        header_line = self.rows[top][0] if header else 0
        rows = sorted(self.rows + [(line, []) for line in self.blank_lines])
        return [_cell(cells, i) for line, cells in rows if line > header_line]

    def _layout(
        self, wanted: list[str | None], header: bool | None, expect_header: bool
    ) -> tuple[int, bool, list[int]]:
        """The index of the table's first row, whether that is a header, and the index of each of `wanted`."""
        names = [column for column in wanted if column is not None and not is_position(column)]
        top = self._named_header(names[0]) if names else self._top()
        line, first = self.rows[top]
        header = bool(names) or (self._is_header(top, expect_header) if header is None else header)
        if header and wanted == [None, None] and (labels := _pair_labels(first)):
            wanted = [*labels]
        width = max(self.width, len(wanted), len(first) if header else 0)
        if None in wanted and width > len(wanted):
            options = "one with --column" if len(wanted) == 1 else "two with --column and --target"
            problem = f"{self.name} is a table with {width} columns ({_listed(first)})."
            if header or len(wanted) == 1:
                pairs = ", or use --task pairs" if len(wanted) == 1 else ""
                raise InputError(f"{problem} Choose {options}, by name or number{pairs}.")
            log.warning(f"{problem} Only two are read. To choose others: --column and --target")
        chosen = self._positions(wanted, first)
        if header and not names:
            log.warning(f"Line {line} ({_listed(first)}) is taken as a header. If it is data: --no-header")
        if header or wanted == [None]:
            self._check_widths(top, width)
        else:
            self._check_widths_without_header(top, max(chosen) + 1)
        return top, header, chosen

    def _report_title(self, top: int) -> None:
        if top:
            log.warning(f"The lines above line {self.rows[top][0]} are taken as a title.")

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
        wide = [i for i, (_, cells) in enumerate(self.rows[:SAMPLE]) if len(cells) >= width]
        return next((i for i in wide[:10] if self._heads_a_table(i)), wide[0])

    def _heads_a_table(self, i: int) -> bool:
        line, cells = self.rows[i]
        if self.width == len(cells) == 1:  # only a blank line tells a list's title from its items
            return is_label(cells[0]) and (i == 0 or line - 1 in self.blank_lines[:SAMPLE])
        return self._has_label(i) and self._stands_out(i)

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
        if self.width == len(self.rows[i][1]) == 1:
            return is_label(self.rows[i][1][0])
        if self._has_label(i) or self._stands_out(i):
            return True
        marked = [bool(_MARK_OF_DATA.search("".join(cells))) for _, cells in self.rows[i : i + 21]]
        return expect_header and not (marked[0] and sum(marked) > 0.5 * len(marked))

    def _positions(self, wanted: list[str | None], first: list[str]) -> list[int]:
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

    def _without_labels(self, rows: list[Row]) -> list[Row]:
        """`rows` without their first, its repeats, which tables that were joined have, and a last row of totals."""
        labels = [cell.lower() for cell in rows[0][1]]
        data: list[Row] = []
        repeats: list[Row] = []
        for row in rows[1:]:
            is_repeat = row[1][0].lower() == labels[0] and [cell.lower() for cell in row[1]] == labels
            (repeats if is_repeat else data).append(row)
        if repeats:
            log.warning(f"{len(repeats):,} repeat(s) of the header are left out, the first on line {repeats[0][0]}.")
        if data and _key(data[-1][1][0]) in _TOTALS and re.search(r"\d", "".join(data[-1][1])):
            log.warning(f"Line {data.pop()[0]} is taken as a row of totals, and left out.")
        return data

    def _check_widths(self, top: int, width: int) -> None:
        for row in self.rows[top:]:
            if len(row[1]) > width:
                raise self._too_wide(row, width)

    def _check_widths_without_header(self, top: int, needed: int) -> None:
        """No header says how wide the table is, so the narrowest row that has the `needed` cells decides."""
        written = self.written[top:]
        usual = max(_most_usual(written[:SAMPLE]), needed)
        width = min(usual, min((count for count in written if count >= max(needed, 2)), default=usual))
        filled = min(self.width, width)  # less than `width` if the rows end in a separator
        for row, count in zip(self.rows[top:], written):
            if count > width and len(row[1]) > max(filled, needed):
                raise self._too_wide(row, max(filled, needed))

    def _too_wide(self, row: Row, width: int) -> InputError:
        line, cells = row
        return InputError(
            f"{self.name}, line {line}, has {len(cells)} cells where the table has {width} ({_listed(cells)}). "
            "Put a cell that holds the separator in double quotes, even out the rows, or name another --separator."
        )


def _most_usual(widths: list[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _cell(cells: list[str], i: int) -> str:
    return cells[i] if i < len(cells) else ""


def _filled(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _key(cell: str) -> str:
    return " ".join(normalised(cell).casefold().split())


def _listed(cells: list[str]) -> str:
    return ", ".join([*map(quoted, cells[:6]), *["…"] * (len(cells) > 6)])
