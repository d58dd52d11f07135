"""A folder that stands in for the learner's disk, so that whatever their script saves lands in a copy.

Each real path has a *twin* within the folder. A twin is made only when the script looks at it, since the script may lie
beside a great deal of data. It is always a copy, because a write would pass through a link to the real file.
"""

import os
import re
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

from minigrad.testing.learners.file_guard import Refused, unguarded

MEGABYTES = 500  # the most that is copied for one script
# These raise no audit event. On Windows, those of os.path do not go through os.stat.
LOOKS = {os: ("stat", "lstat", "access"), os.path: ("exists", "isfile", "isdir")}


class Throwaway:
    """The twins under `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.anchors: dict[str, str] = {}  # "/", or each drive, by the name of its twin
        self.room = MEGABYTES * 10**6
        self.is_copying = False

    def twin(self, path: str | os.PathLike[str]) -> Path:
        """What stands in for a path. A twin is its own."""
        path = Path(os.path.abspath(path))
        if path.is_relative_to(self.root):
            return path
        top = self.root / re.sub(r"\W", "_", path.anchor)
        self.anchors[f"{top}{os.sep}"] = path.anchor
        return top / path.relative_to(path.anchor)

    def with_real_paths(self, text: str) -> str:
        """The text, with each twin in it replaced by the path that it stands for."""
        for top, anchor in self.anchors.items():
            text = text.replace(top, anchor)
        return text

    def move_in(self, folder: Path) -> None:
        """For the rest of this process, its folder and its home are twins, and so is any folder that it changes to."""
        chdir = os.chdir

        def change_to_twin(path: Any) -> None:
            self.fetch(twin := self.twin(os.fsdecode(path)))
            chdir(twin)

        os.chdir = change_to_twin
        for module, names in LOOKS.items():
            for name in names:
                setattr(module, name, self._fetching_first(getattr(module, name)))
        sys.addaudithook(self._audit)
        home = str(self.twin(os.path.expanduser("~")))
        os.chdir(folder)
        os.environ.update(HOME=home, USERPROFILE=home, PWD=os.getcwd())

    def fetch(self, path: Any, with_entries: bool = False) -> None:
        """Makes a twin like its original, if `path` is one. A folder's files are left empty until they are fetched."""
        if self.is_copying or not isinstance(path, str | bytes | os.PathLike):
            return
        twin = Path(os.path.abspath(os.fsdecode(path)))
        real = Path(self.with_real_paths(f"{twin}{os.sep}"))
        self.is_copying = True
        try:
            with unguarded():
                if twin.is_relative_to(self.root) and real != twin and make_empty(twin, real):
                    if real.is_file() and not twin.stat().st_size:
                        self._copy(real, twin)
                    for name in os.listdir(real) if with_entries else ():
                        make_empty(twin / name, real / name)
        finally:
            self.is_copying = False

    def _copy(self, real: Path, twin: Path) -> None:
        if real.stat().st_size > self.room:
            raise Refused(f"a script may read only {MEGABYTES} MB while it is checked, and {real.name} goes past that")
        shutil.copyfile(real, twin)
        self.room -= twin.stat().st_size

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            self.fetch(args[0])
        elif event in ("os.listdir", "os.scandir"):
            self.fetch(args[0] or os.curdir, with_entries=True)

    def _fetching_first(self, look: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(look)
        def fetch_and_look(path: Any, *args: Any, **options: Any) -> Any:
            with suppress(OSError):  # a file that cannot be copied is there all the same, and opening it says why
                self.fetch(path)
            return look(path, *args, **options)

        return fetch_and_look


def make_empty(twin: Path, real: Path) -> bool:
    """Makes a folder for a folder and a file for a file, if none is there yet. Says whether there is a twin."""
    if os.path.isdir(real):
        twin.mkdir(parents=True, exist_ok=True)
    elif os.path.isfile(real):
        twin.parent.mkdir(parents=True, exist_ok=True)
        twin.open("ab").close()
    return twin.exists()
