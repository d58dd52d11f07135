"""From bytes to clean text."""

import re
import unicodedata
from typing import BinaryIO

from minigrad import InputError

MAX_FILE_BYTES = 256 * 2**20
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_INVISIBLE = re.compile("[\ufeff\u200b]")  # byte-order marks, also inside joined files, and zero-width spaces
_LINE_END = re.compile("\r+\n|[\r\f\v]")
_OTHER_ENCODING = "If it is text, name its encoding, such as --encoding cp949 or --encoding utf-16."


def read_text(file: BinaryIO, name: str, encoding: str | None = None) -> str:
    """The content of `file`, normalised. It is UTF-8 unless `encoding` says otherwise. Messages call it `name`."""
    raw = file.read(MAX_FILE_BYTES + 1)
    if len(raw) > MAX_FILE_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 20} MB. Use a part of it.")
    try:
        text = normalised(raw.decode(encoding or "utf-8"))
    except LookupError:
        raise InputError(f"{encoding!r} is not a text encoding. Try --encoding cp949, utf-16 or cp1252.") from None
    except UnicodeError:
        raise InputError(f"{name} is binary, or is not {encoding or 'UTF-8'} text. {_OTHER_ENCODING}") from None
    if control := CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(
            f"{name} is binary, or has a stray control character: U+{ord(control[0]):04X} on line {line}. "
            f"{_OTHER_ENCODING[:-1]}, or remove that character."
        )
    return text


def normalised(text: str) -> str:
    """`text` with plain newlines and spaces, no byte-order marks, and accents and Hangul composed."""
    text = _INVISIBLE.sub("", _LINE_END.sub("\n", text)).replace("\u00a0", " ")
    return unicodedata.normalize("NFC", text)


def quoted(text: str) -> str:
    """The start of a user's `text`, fit for a one-line message."""
    return repr(text if len(text) <= 40 else text[:40] + "…")
