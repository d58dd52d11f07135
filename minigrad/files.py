"""Replacing a file safely: all at once, by one writer at a time, and for no more readers than its source had."""

import errno
import glob
import os
import secrets
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from filelock import AcquireReturnProxy, FileLock, SoftFileLock, Timeout

from minigrad.errors import InputError

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Readers:
    """Who could read a file at some moment. `places` holds the status of the file, and of each folder above it."""

    places: dict[Path, os.stat_result]

    @classmethod
    def of(cls, path: FilePath) -> "Readers":
        real = Path(os.path.realpath(path))
        folders = real.parents if real.exists() else ()  # a pipe is in no folder
        return cls({real: os.stat(path)} | {folder: folder.stat() for folder in folders})

    def widest_mode(self, target: Path, group: int) -> int:
        """The permissions that let nobody else in to a file at `target` that belongs to `group`."""
        mode = 0o777
        for place, status in self.places.items():
            if place in target.parents:  # this folder guards both files
                continue
            needed = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
            by_group, by_others = status.st_mode & (needed << 3), status.st_mode & needed
            if not (by_group and by_others):
                mode &= 0o770 if by_group and status.st_gid == group else 0o700
        return mode


@contextmanager
def sole_writer(path: FilePath, wait: float = 0) -> Iterator[None]:
    """Keep other writers away from `path`, and remove what a killed one left. A rival gets `wait` seconds to finish."""
    target = _target(path)
    lock_file = target.with_name(f".{target.name}.lock")
    with _reporting_failure(path):
        target.parent.stat()  # the lock would create a folder whose name was mistyped
        try:
            held = _acquire(lock_file, wait)
        except Timeout as rival:
            raise InputError(
                f"another run is writing {path}, and holds {Path(rival.lock_file).name} beside it. "
                "Wait for it to end, or choose another name."
            ) from None
    with held:
        try:
            prefix = _partial_prefix(target)
            for partial in target.parent.glob(f"{glob.escape(prefix)}*.partial"):
                if partial.stem.removeprefix(prefix).isdigit():
                    partial.unlink()
            yield
        finally:
            with suppress(OSError):  # Windows refuses this, and there the lock removes its own file
                lock_file.unlink()


def _acquire(lock_file: Path, wait: float) -> AcquireReturnProxy:
    """The system's lock, which ends with its process. Some network drives have none, and there a file stands for it."""
    try:
        return FileLock(lock_file, fallback_to_soft=False).acquire(timeout=wait)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP):
            raise
    lock_file.unlink(missing_ok=True)
    return SoftFileLock(lock_file.with_suffix(".held")).acquire(timeout=wait)


def replace_file(path: FilePath, write: Callable[[BinaryIO], object], readers: Readers | None = None) -> None:
    """Make `path` hold what `write` writes. Whatever goes wrong, it holds either its old content or the new.

    The new file can be read by nobody who could not read the old one, or who is not among `readers`.
    """
    target = _target(path)
    partial = target.with_name(f"{_partial_prefix(target)}{secrets.randbits(48)}.partial")
    try:
        with _reporting_failure(path):
            mode = _mode_for(target, partial, readers)
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                if target.exists():  # the umask may have taken bits that its owner gave it
                    partial.chmod(mode)
                write(file)
                file.flush()
                os.fsync(file.fileno())
            _rename(partial, target)
    finally:
        if os.path.exists(partial):
            partial.unlink()


def _partial_prefix(target: Path) -> str:
    """How the names of the file's unfinished copies begin. A long name is cut, so that theirs are not too long."""
    return f".{target.name[:200]}."


def _target(path: FilePath) -> Path:
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        kind = "a folder" if target.is_dir() else "not a regular file"
        raise InputError(f"{path} is {kind}. Give the name of a file, such as model.npz.")
    return target


def _mode_for(target: Path, partial: Path, readers: Readers | None) -> int:
    partial.touch()  # only a new file shows the mode and the group that this folder gives
    fresh = partial.stat()
    partial.unlink()
    mode = fresh.st_mode
    if target.exists():
        mode = target.stat().st_mode & Readers.of(target).widest_mode(target, fresh.st_gid)
    return mode & (readers.widest_mode(target, fresh.st_gid) if readers else 0o777)


def _rename(partial: Path, target: Path) -> None:
    """Windows refuses this while any program has either file open, as virus scanners do for a moment."""
    for _ in range(9):
        with suppress(PermissionError):
            return os.replace(partial, target)
        time.sleep(0.1)
    os.replace(partial, target)


@contextmanager
def _reporting_failure(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = f"cannot be written ({error.strerror}). Anything saved there earlier is unchanged."
        raise OSError(error.errno or errno.EIO, reason, os.fspath(path)) from error
