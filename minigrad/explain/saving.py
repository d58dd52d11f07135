"""Writing a page to a file without destroying anyone's work.

A saved page ends with a seal: a comment that holds the checksum of all that comes before it. Only a file whose seal
still fits is replaced, so another HTML file is safe, and so is a page that someone has edited.
"""

import hashlib
import os
from pathlib import Path

import minigrad as mg
from minigrad.files import replace_file

SEAL_START = b"<!-- written by minigrad explain, sha256 "


def save(path: Path, document: str) -> None:
    """Write `document` to `path`, sealed."""
    check_destination(path)
    body = document.encode("utf-8")
    replace_file(path, lambda file: file.write(body + _seal(body)))


def check_destination(path: Path) -> None:
    """Refuse a path where the page cannot go, or where it would replace anything but an untouched earlier page."""
    if not path.parent.is_dir():
        raise mg.InputError(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_dir():
        raise mg.InputError(f"{path} is a folder. Name the page itself, such as {path / 'bptt.html'}")
    if path.is_file() and path.stat().st_size and not _is_sealed(path):
        raise mg.InputError(
            f"{path} is not a page as minigrad wrote it, so it was left as it is. "
            "Choose another name, or delete it first"
        )


def _seal(body: bytes) -> bytes:
    return SEAL_START + hashlib.sha256(body).hexdigest().encode() + b" -->\n"


def _is_sealed(path: Path) -> bool:
    length = len(_seal(b""))
    with path.open("rb") as file:
        body_length = file.seek(max(0, file.seek(0, os.SEEK_END) - length))
        seal = file.read()
        file.seek(0)
        return seal.startswith(SEAL_START) and seal == _seal(file.read(body_length))  # a stranger is never read whole
