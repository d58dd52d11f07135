"""From the bytes of an Excel workbook to the text of a table."""

import csv
import io
import logging
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from minigrad import InputError

log = logging.getLogger(__name__)

SIGNATURE = b"PK\x03\x04"  # a workbook is a zip archive
MAX_CELLS = 10_000_000  # in the rectangle around a sheet's filled cells, all of which calamine holds in memory


def sheet_as_text(raw: bytes, name: str, limit: int, fits: Callable[[str], bool]) -> str:
    """The first visible sheet whose text `fits`, or else the first that has cells.

    The text has tabs between the cells, which are quoted as a spreadsheet would save them. The workbook is refused if
    it unpacks to more than `limit` bytes, or its sheet to as many characters.
    """
    with _refusing_damage(name):
        book = _Workbook(raw, name, limit)
        titles = [title for title in book.visible if book.has_cells(title)]
        if not titles:
            return ""
        for title in titles:
            text = book.text(title)
            if len(titles) == 1 or fits(text):
                break
        else:
            title, text = titles[0], book.text(titles[0])
    if len(titles) > 1:
        which = "the first" if title == titles[0] else "the first that has the chosen columns"
        log.warning(f"{name} has {len(titles)} sheets with cells. Only {which}, {title!r}, is read.")
    return text


class _Workbook:
    """Calamine's workbook, which measures a sheet before it loads it."""

    def __init__(self, raw: bytes, name: str, limit: int) -> None:
        self.name, self.limit = name, limit
        self.archive = zipfile.ZipFile(io.BytesIO(raw))
        self._check_size(sum(member.file_size for member in self.archive.infolist()))
        self.parts = _sheet_parts(self.archive)
        self.book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        self.visible = [sheet.name for sheet in self.book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]

    def has_cells(self, title: str) -> bool:
        if title in self.parts:
            return any(_filled_cells(self.archive, self.parts[title]))
        return self.book.get_sheet_by_name(title, load_merged_cells=False).height > 0

    def text(self, title: str) -> str:
        if title in self.parts:
            self._check_extent(title)
        rows = self.book.get_sheet_by_name(title, load_merged_cells=False).iter_rows()
        text = io.StringIO()
        writer, done = csv.writer(text, delimiter="\t"), 0
        try:
            for row in rows:
                writer.writerow(map(_as_shown, row))
                self._check_size(text.tell())  # a workbook stores a repeated cell only once
                done += 1
        except BaseException as error:
            if not (isinstance(error, OverflowError) or _is_panic(error)):
                raise
            raise InputError(
                f"{self.name}, row {done + 1} of sheet {title!r}, has a number that is formatted as a date or a time, "
                "and is too large for one. Format that cell as a number."
            ) from None
        return text.getvalue()

    def _check_size(self, size: int) -> None:
        if size > self.limit:
            raise InputError(f"{self.name} unpacks to more than the limit of {self.limit >> 20} MB. Use a part of it.")

    def _check_extent(self, title: str) -> None:
        first_column, last_column, last_row = MAX_CELLS, 0, 0
        for row, column in _filled_cells(self.archive, self.parts[title]):
            first_column, last_column = min(first_column, column), max(last_column, column)
            last_row = max(last_row, row)
            if last_row * (last_column - first_column + 1) > MAX_CELLS:
                raise InputError(
                    f"sheet {title!r} of {self.name} reaches to row {last_row:,} and column {last_column:,}, past the "
                    f"limit of {MAX_CELLS:,} cells. Delete any stray cell far from the table, or save it as CSV."
                )


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """For each sheet's title, the member of an `.xlsx` archive that holds its cells. Other formats give none."""
    members = {member.replace("\\", "/").lower(): member for member in archive.namelist()}
    if "xl/workbook.xml" not in members:
        return {}
    book = ElementTree.fromstring(archive.read(members["xl/workbook.xml"]))
    links = ElementTree.fromstring(archive.read(members["xl/_rels/workbook.xml.rels"]))
    targets = {link.attrib["Id"]: link.attrib["Target"].lower().lstrip("/").removeprefix("xl/") for link in links}
    return {
        sheet.attrib["name"]: members[f"xl/{targets[value]}"]
        for sheet in book.iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.attrib.items()
        if key.endswith("}id") and value
    }


def _filled_cells(archive: zipfile.ZipFile, part: str) -> Iterator[tuple[int, int]]:
    """The row and the column, from 1, of each cell with a value. One that does not say where it is follows the last."""
    row = column = 0
    finished = ElementTree.Element("row")
    with archive.open(part) as file:
        for _, element in ElementTree.iterparse(file, ["start"]):
            tag = element.tag.rpartition("}")[2]
            if tag == "row":
                finished.clear()
                row, column, finished = int(element.get("r", row + 1)), 0, element
            elif tag == "c" and (place := re.fullmatch(r"([A-Za-z]+)(\d+)", element.get("r", ""))):
                row, column = int(place[2]), _column_number(place[1].upper())
            elif tag == "c":
                column += 1
            elif tag in ("v", "is"):
                yield row, column


@cache
def _column_number(letters: str) -> int:
    return 26 * _column_number(letters[:-1]) + ord(letters[-1]) - ord("A") + 1 if letters else 0


@contextmanager
def _refusing_damage(name: str) -> Iterator[None]:
    """Damage can surface as nearly any exception."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except BaseException as error:
        if not (isinstance(error, Exception) or _is_panic(error)):
            raise
        raise InputError(
            f"{name} is a zip archive, but not an Excel workbook that can be read ({str(error)[:100]!r}). "
            "Unpack it, or save its sheet as CSV."
        ) from None


def _is_panic(error: BaseException) -> bool:
    """Whether calamine's Rust code gave up. The class cannot be imported, and is no `Exception`."""
    return type(error).__name__ == "PanicException"


def _as_shown(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)  # Excel keeps 15 digits, and 5 as 5.0
