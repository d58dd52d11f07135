"""From bytes to clean text."""

import codecs
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import webencodings

from minigrad import InputError
from minigrad_models.corpus import workbook

MAX_FILE_BYTES = 256 * 2**20
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_INVISIBLE = re.compile("[\ufeff\u200b]")  # byte-order marks, also inside joined files, and zero-width spaces
_LINE_END = re.compile("\r+\n|[\r\f\v]")
_OTHER_ENCODING = "If it is text, name its encoding, such as --encoding cp1252 (Western Windows), cp949 or utf-16-le"


@dataclass(frozen=True)
class Document:
    """The normalised `text` of an input, which messages call `name`."""

    name: str
    text: str
    is_workbook: bool = False  # then the text is its sheet, with tabs between the cells
    is_utf16: bool = False  # as is Excel's "Unicode text"

    @property
    def is_spreadsheet(self) -> bool:
        return self.is_workbook or self.name.lower().endswith((".csv", ".tsv"))


def read_document(file: BinaryIO, name: str, encoding: str | None, fits: Callable[[str], bool]) -> Document:
    """The content of `file`. Text is UTF-8, unless `encoding` or a byte-order mark says otherwise.

    `fits` chooses among the sheets of a workbook, by their text.
    """
    raw = file.read(MAX_FILE_BYTES + 1)
    if len(raw) > MAX_FILE_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 20} MB. Use a part of it.")
    is_workbook = raw.startswith(workbook.SIGNATURE)
    text = normalised(
        workbook.sheet_as_text(raw, name, MAX_FILE_BYTES, fits) if is_workbook else _decode(raw, name, encoding)
    )
    if control := CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(
            f"{name} is binary, or has a stray control character: U+{ord(control[0]):04X} on line {line}. "
            f"{_OTHER_ENCODING}, or remove that character."
        )
    return Document(name, text, is_workbook, raw.startswith(codecs.BOM_UTF16_LE))


def _decode(raw: bytes, name: str, encoding: str | None) -> str:
    try:
        return raw.decode(encoding) if encoding else webencodings.decode(raw, "utf-8", errors="strict")[0]
    except LookupError:
        raise InputError(f"{encoding!r} is not a text encoding. Try --encoding cp1252, cp949 or utf-16-le.") from None
    except UnicodeError:
        raise InputError(f"{name} is binary, or is not {encoding or 'UTF-8'} text. {_OTHER_ENCODING}.") from None


def normalised(text: str) -> str:
    """`text` with plain newlines and spaces, no byte-order marks, and accents and Hangul composed."""
    text = _INVISIBLE.sub("", _LINE_END.sub("\n", text)).replace("\u00a0", " ")
    return unicodedata.normalize("NFC", text)


def in_chunks(lines: list[str]) -> Iterator[str]:
    """`lines` joined by newlines, some thousands at a time, so that no second copy of a large file is made."""
    return ("\n".join(lines[start : start + 4096]) for start in range(0, len(lines), 4096))


def quoted(text: str) -> str:
    """The start of a user's `text`, fit for a one-line message."""
    return repr(text if len(text) <= 40 else text[:40] + "…")
