"""Runs the check of a file in a process of its own, which lives in a throwaway folder and runs no finalizers."""

import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from minigrad.errors import InputError
from minigrad.testing.learners.file_guard import read_only
from minigrad.testing.learners.throwaway import Throwaway

Result = TypeVar("Result")
Twin = Callable[[str | Path], Path]  # gives what stands in for a path

START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"


def in_own_process(job: Callable[[Path, Twin], Result], path: Path) -> Result:
    """What `job(path, twin)` returns or raises there. Any twin that it mentions is given as the real path."""
    with TemporaryDirectory(prefix="minigrad-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        (folder / "job").write_bytes(pickle.dumps((job, path)))
        command = [sys.executable, "-c", START, str(folder), *map(str, sys.path)]
        process = subprocess.run(command, input=b"", capture_output=True, check=False)
        answer = folder / "answer"
        if not answer.exists():
            raise RuntimeError(f"The check could not start Python:\n{process.stderr.decode(errors='replace')}")
        if not answer.stat().st_size:
            raise InputError(
                f"{path.name} ended the Python that ran it, with status {process.returncode}. "
                'Put its demo or training code under `if __name__ == "__main__":`.'
            )
        with answer.open("rb") as file:
            result = AnswerReader(file).load()
    if isinstance(result, Exception):
        raise result
    return result


def serve(name: str) -> None:
    """The other process: does the job in the folder of this name, and leaves the answer beside it."""
    folder = Path(name)
    job, path = pickle.loads((folder / "job").read_bytes())
    throwaway = Throwaway(folder / "twins")

    class AnswerWriter(pickle.Pickler):
        def persistent_id(self, value: object) -> str | None:  # pickle's way to store one thing for another
            return throwaway.with_real_paths(value) if isinstance(value, str) else None

    with (folder / "answer").open("wb") as file, read_only():
        sys.argv = [path.name]
        throwaway.move_in(path.parent)
        try:
            result = job(path, throwaway.twin)
        except (InputError, OSError, MemoryError) as error:
            result = error
        except BaseException:
            result = RuntimeError(f"The check itself failed:\n{traceback.format_exc()}")
        AnswerWriter(file).dump(result)
        file.flush()
        os._exit(0)  # at once, so that no finalizer or `atexit` function of the learner's gets to save anything


class AnswerReader(pickle.Unpickler):
    def persistent_load(self, text: str) -> str:
        return text
