"""The file that a model was trained on: where it was, and how to know it again."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from minigrad import InputError
from minigrad.files import FilePath
from minigrad_models.corpus.reading import Columns, Reading
from minigrad_models.corpus.text import in_chunks


@dataclass(frozen=True)
class Source:
    """`places` are the paths where the file may be, the likeliest first. `encoding` is the one that was asked for."""

    places: tuple[Path, ...] = ()
    encoding: str | None = None

    def as_settings(self, checkpoint: FilePath) -> dict[str, list[str] | str | None]:
        """What a checkpoint stores: a full path, for when it is moved alone, and one that starts from its folder."""
        paths = list(self.places[:1])
        folder = Path(os.path.realpath(checkpoint)).parent
        if paths and paths[0].drive == folder.drive:
            paths.insert(0, Path(os.path.relpath(paths[0], folder)))
        return {"paths": [path.as_posix() for path in paths], "encoding": self.encoding}

    @classmethod
    def from_settings(cls, checkpoint: FilePath, paths: list[str], encoding: str | None) -> "Source":
        """The inverse of `as_settings`."""
        folder = Path(os.path.realpath(checkpoint)).parent
        places = dict.fromkeys(Path(os.path.normpath(folder / path)) for path in paths)
        return cls(tuple(sorted(places, key=lambda place: not os.path.isfile(place))), encoding and str(encoding))


def fingerprint(columns: Columns) -> str:
    """The SHA-256 of `columns`, with a newline between two cells and a zero byte between two columns."""
    digest = hashlib.sha256()
    for i, column in enumerate(columns):
        digest.update(b"\0" if i else b"")
        for j, chunk in enumerate(in_chunks(column)):
            digest.update((("\n" if j else "") + chunk).encode())
    return digest.hexdigest()


def read_again(file: FilePath, reading: Reading, encoding: str | None, wanted: str) -> Columns | None:
    """The columns of `file`, or None if their fingerprint is not the `wanted` one.

    A checkpoint does not say what was guessed about the header and the quotation marks, and the guesses depend on the
    file's name and on the version of minigrad. So where `reading` leaves those open, the other answers are tried too.
    """
    headers = [None, True, False] if reading.header is None else [reading.header]
    quotings = [None, False] if reading.quotes is None else [reading.quotes]
    refusal = None
    for tried in (replace(reading, header=header, quotes=quotes) for quotes in quotings for header in headers):
        try:
            with _no_remarks():  # the run that first read the file has made them
                columns = tried.read(file, encoding)
            if fingerprint(columns) == wanted:
                return columns
        except InputError as error:
            refusal = error if tried == reading else refusal
    if refusal:
        raise refusal
    return None


@contextmanager
def _no_remarks() -> Iterator[None]:
    log = logging.getLogger(__package__)
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
