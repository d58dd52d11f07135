"""From the text of a table to its records: finding the separator, and undoing a spreadsheet's quoting."""

import csv
import io
import logging
import re
from collections.abc import Iterator

from minigrad import InputError

log = logging.getLogger(__name__)

SAMPLE = 1000  # rows that a table's layout is judged from
_SEPARATORS = "\t;,"  # in order of preference: a table with semicolons has decimal commas in every row
Row = tuple[int, list[str]]  # the number of its first line, and its cells


def find_separator(text: str, share: float) -> str | None:
    """The tab, semicolon or comma that stands outside quotes in the most lines, if in at least `share` of them."""
    lines = [line for line in map(str.strip, text[:100_000].split("\n")[:SAMPLE]) if line]
    bare = [re.sub(r'(^|(?<=[\t;,])) *"([^"]|"")*" *($|(?=[\t;,]))', "", line) for line in lines]
    counts = {separator: sum(separator in line for line in bare) for separator in _SEPARATORS}
    needed = max(0.9 * max(counts.values()), share * len(lines), 1)
    return next((separator for separator in _SEPARATORS if counts[separator] >= needed), None)


def split_rows(text: str, name: str, separator: str, quotes: bool | None) -> list[Row]:
    """Every row of `text`, blank ones too. `quotes` says whether a cell may be quoted as spreadsheets do it.

    If it is None they may, except that with an unusual separator the marks are text when they cannot be quoting.
    """
    if quotes is False or '"' not in text or len(separator) > 1 or separator == '"':
        return _plain_rows(text, separator)
    is_sure = quotes or separator in ",;"
    try:
        rows = list(_quoted_rows(text, separator))
    except csv.Error as error:
        if is_sure:
            raise InputError(
                f'{name}, {error}. Close each quoted cell and write "" for a " in it, '
                "or add --no-quotes if quotation marks are ordinary text."
            ) from None
        log.warning(f"{name} is not quoted as a spreadsheet would be ({error}), so its quotation marks are kept.")
        return _plain_rows(text, separator)
    if not is_sure and '""' not in text:  # only a spreadsheet doubles its quotation marks
        _check_no_rows_swallowed(rows, name, separator)
    return rows


def lines_of(text: str) -> list[str]:
    """The lines of `text`. A final newline ends the last line, and does not start another."""
    return text.removesuffix("\n").split("\n") if text else []


def _plain_rows(text: str, separator: str) -> list[Row]:
    return [(number, line.split(separator)) for number, line in enumerate(lines_of(text), 1)]


def _quoted_rows(text: str, separator: str) -> Iterator[Row]:
    if separator != " ":  # the reader refuses spaces after a closing quotation mark
        edge = re.escape(separator)
        text = re.sub(f'(?:^|(?<={edge})) *+("(?:[^"]++|"")*+")(?: +(?={edge}|$))?', r"\1", text, flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line, usual_limit = 1, csv.field_size_limit(len(text))
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: {str(error).expandtabs(1)}") from None
    finally:
        csv.field_size_limit(usual_limit)


def _check_no_rows_swallowed(rows: list[Row], name: str, separator: str) -> None:
    """A quotation that opens in one sentence and closes some rows later looks like one quoted cell."""
    for line, cells in rows:
        lines = [part for part in separator.join(cells).split("\n") if part]
        if len(lines) > 1 and separator in "".join(cells) and all(separator in part for part in lines):
            raise InputError(
                f"{name}, line {line}, has a quotation mark that closes on a later line. Add --quotes if what stands "
                "between the two is one cell, or --no-quotes if each line is a row and the marks are ordinary text."
            )
