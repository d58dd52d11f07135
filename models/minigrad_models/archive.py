"""Arrays on disk: `.npz` files, and the book's pickles, which are read without running them."""

import os
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from minigrad import InputError
from minigrad.files import FilePath, Readers, replace_file

MAX_ARCHIVE_BYTES = 2**30


def write_npz(path: FilePath, arrays: Mapping[str, Any], readers: Readers | None = None) -> None:
    """Write `arrays` to exactly `path`, as `replace_file` does."""
    replace_file(path, lambda file: np.savez(file, **arrays), readers)


def write_pickle(path: FilePath, weights: list[np.ndarray]) -> None:
    """Write `weights` as the book does, but in full precision."""
    replace_file(path, lambda file: pickle.dump(weights, file, protocol=4))


def is_pickle_name(path: FilePath) -> bool:
    """Whether `path` is named like one of the book's files."""
    return Path(path).suffix.lower() in (".pkl", ".pickle")


@contextmanager
def refusing_damage(path: FilePath, expected: str) -> Iterator[None]:
    """Report any failure to make sense of `path` as an `InputError`: damage can surface as nearly any exception."""
    with open(path, "rb"):  # a missing or unreadable file keeps its own error
        pass
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = repr(str(error)[:100] or type(error).__name__)
        raise InputError(f"{path} is damaged or is not {expected} ({cause}). Use another copy of it.") from error


@contextmanager
def open_npz(path: FilePath) -> Iterator[Mapping[str, np.ndarray]]:
    """The arrays of an `.npz` file, each read when it is asked for. Nothing is unpickled."""
    with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        assert arrays.zip is not None
        _check_size(path, sum(member.file_size for member in arrays.zip.infolist()))
        yield arrays


def numbered(prefix: str, arrays: list[np.ndarray]) -> dict[str, np.ndarray]:
    """`arrays` under the names prefix0, prefix1, ..."""
    return {f"{prefix}{i}": array for i, array in enumerate(arrays)}


def read_numbered(prefix: str, arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """The inverse of `numbered`."""
    found: list[np.ndarray] = []
    while (name := f"{prefix}{len(found)}") in arrays:
        found.append(arrays[name])
    return found


def read_weights(path: FilePath) -> list[np.ndarray]:
    """The arrays p0, p1, ... of an `.npz` file, or the arrays in a pickled list."""
    with refusing_damage(path, "an .npz file or a pickled list of float arrays"), open(path, "rb") as file:
        if file.peek().startswith(b"PK"):  # every zip archive does, and no pickle of a list
            with open_npz(path) as arrays:
                return read_numbered("p", arrays)
        _check_size(path, os.path.getsize(path))
        return [pickled.array for pickled in _ArrayUnpickler(file).load()]


def _check_size(path: FilePath, unpacked: int) -> None:
    """Weights hardly compress, so a small file that unpacks to a great deal is no model either."""
    limit = min(MAX_ARCHIVE_BYTES, 20 * os.path.getsize(path) + 2**26)
    if unpacked > limit:
        raise InputError(
            f"{path} is too large for a model: it unpacks to {unpacked >> 20:,} MB, past the limit of "
            f"{limit >> 20:,} MB. Check that it is the right file."
        )


class _PickledDtype:
    def __init__(self, code: str, *flags: bool) -> None:
        self.dtype = np.dtype({"f2": "f2", "f4": "f4", "f8": "f8"}[code])

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _PickledArray:
    def __init__(self, *args: Any) -> None:
        if len(args) >= 4:  # protocol 5 passes the content here, and older ones to __setstate__
            self._fill(*args)

    def _fill(self, raw: bytes, dtype: _PickledDtype, shape: Any, order: Any, axes: Any = None) -> None:
        flat = np.frombuffer(raw, dtype.dtype)  # with order "K", it lies in memory as `shape`, before a transpose
        self.array = flat.reshape(shape).transpose(axes) if order == "K" else flat.reshape(shape, order=order)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, raw = state
        self._fill(raw, dtype, shape, "F" if is_fortran else "C")


class _ArrayUnpickler(pickle.Unpickler):
    """Hands out stand-ins, since even NumPy's own constructors can be made to build arrays of raw pointers."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _PickledDtype if name == "dtype" else _PickledArray
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 spells bytes
            return lambda text, encoding: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")
