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
class SourceFile:
    """`places` are the paths where the file may be, the likeliest first. `encoding` is the one that was asked for."""

    places: tuple[Path, ...] = ()
    encoding: str | None = None

    @classmethod
    def of(cls, file: FilePath, encoding: str | None) -> "SourceFile":
        """The source that is at `file` now. A link stays a link, since it may lie where its target does not."""
        return cls((Path(os.path.realpath(Path(file).parent), Path(file).name),), encoding)

    def as_settings(self, checkpoint: FilePath) -> dict[str, list[str] | str | None]:
        """What a checkpoint stores: the path from its folder to a file in or below that, and of any other its name.

        The folders above would tell whoever gets the checkpoint about its owner.
        """
        folder = Path(os.path.realpath(checkpoint)).parent
        paths = [p.relative_to(folder).as_posix() if p.is_relative_to(folder) else p.name for p in self.places[:1]]
        return {"paths": paths, "encoding": self.encoding}

    @classmethod
    def from_settings(cls, checkpoint: FilePath, paths: list[str], encoding: str | None) -> "SourceFile":
        """The inverse of `as_settings`. A path may also start from the current folder."""
        folders = Path(os.path.realpath(checkpoint)).parent, Path(os.path.realpath(os.curdir))
        places = dict.fromkeys(Path(os.path.normpath(folder / path)) for folder in folders for path in paths)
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
