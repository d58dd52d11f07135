"""Arrays on disk: `.npz` files that are written atomically, and the book's pickles, read without running them."""

import os
import pickle
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from minigrad import InputError

FilePath = str | os.PathLike[str]
MAX_ARCHIVE_BYTES = 2**30


def write_npz(path: FilePath, arrays: Mapping[str, Any]) -> None:
    """Write `arrays` to exactly `path`. Whatever goes wrong, `path` holds either its old content or the new."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a regular file. Give the name of a file, such as model.npz.")
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with open(partial, "wb") as file:
            if target.exists():  # a file that its owner made private stays so
                shutil.copymode(target, partial)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        reason = f"cannot be written ({error.strerror}). Anything saved there earlier is unchanged."
        raise OSError(error.errno, reason, os.fspath(path)) from error
    finally:
        if os.path.exists(partial):
            partial.unlink()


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
    with refusing_damage(path, "an .npz file or a pickled list of float arrays"):
        if zipfile.is_zipfile(path):
            with open_npz(path) as arrays:
                return read_numbered("p", arrays)
        _check_size(path, os.path.getsize(path))
        with open(path, "rb") as file:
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
        if len(args) == 4:  # protocol 5 passes the content here, and older ones to __setstate__
            raw, dtype, shape, order = args
            self.array = np.frombuffer(raw, dtype.dtype).reshape(shape, order=order)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, raw = state
        self.array = _PickledArray(raw, dtype, shape, "F" if is_fortran else "C").array


class _ArrayUnpickler(pickle.Unpickler):
    """Hands out stand-ins, since even NumPy's own constructors can be made to build arrays of raw pointers."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _PickledDtype if name == "dtype" else _PickledArray
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 spells bytes
            return lambda text, encoding: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")
