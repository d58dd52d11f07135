"""From the bytes of an Excel workbook to the text of a table."""

import csv
import io
import logging
import zipfile

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from minigrad import InputError

log = logging.getLogger(__name__)

SIGNATURE = b"PK\x03\x04"  # a workbook is a zip archive


def sheet_as_text(raw: bytes, name: str, limit: int) -> str:
    """The first visible sheet that has cells, with tabs between them and quoted as a spreadsheet would save it.

    The workbook is refused if it unpacks to more than `limit` bytes, or its sheet to as many characters.
    """
    too_large = InputError(f"{name} unpacks to more than the limit of {limit >> 20} MB. Use a part of it.")
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(raw)).infolist()) > limit:
            raise too_large
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        loaded = (workbook.get_sheet_by_name(title, load_merged_cells=False) for title in visible)
        sheets = [sheet for sheet in loaded if sheet.height]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{name} is a zip archive, but not an Excel workbook that can be read ({str(error)[:100]!r}). "
            "Unpack it, or save its sheet as CSV."
        ) from None
    if not sheets:
        return ""
    if len(sheets) > 1:
        log.warning(f"{name} has {len(sheets)} sheets with cells. Only the first, {sheets[0].name!r}, is read.")
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t")
    for row in sheets[0].iter_rows():
        writer.writerow(map(_as_shown, row))
        if text.tell() > limit:  # a workbook stores a repeated cell only once
            raise too_large
    return text.getvalue()


def _as_shown(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)  # Excel keeps 15 digits, and 5 as 5.0
