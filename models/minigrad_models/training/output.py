"""The output file of a run: whether it may be written, and when the run's checkpoint goes into it."""

import logging
import os
from itertools import count
from pathlib import Path

from minigrad import InputError
from minigrad.files import FilePath
from minigrad_models.training.checkpoint import Checkpoint

log = logging.getLogger(__name__)


class Output:
    """Where a run on `file` keeps its checkpoint. The caller must be the `sole_writer` of `path`."""

    def __init__(self, path: FilePath, file: FilePath, resume: bool, overwrite: bool) -> None:
        exists = os.path.exists(path)
        if resume and overwrite:
            raise InputError("--resume continues a run and --overwrite starts a new one. Give only one of them.")
        if resume and not exists:
            raise InputError(f"there is no {path} to resume. Check the name, or leave out --resume to start a run.")
        if exists and os.path.samefile(file, path):
            raise InputError(f"{path} is the training file itself. Give -o another name, such as model.npz.")
        if exists and not (resume or overwrite):
            raise InputError(f"{path} already exists. Give -o another name, or add --resume or --overwrite.")
        if exists and not os.access(path, os.W_OK):
            raise InputError(f"{path} is read-only. Make it writable, or give -o another name.")
        self.path = path
        self.holds_this_run = resume
        self.guards_old_model = exists and overwrite

    @property
    def content(self) -> str:
        """A sentence for the user of a run that stops, on what the file now holds."""
        if self.holds_this_run:
            return f"{self.path} keeps the last good weights."
        return f"{self.path} is unchanged." if self.guards_old_model else "Nothing was saved."

    def save(self, checkpoint: Checkpoint, is_last: bool) -> None:
        """Write `checkpoint`, unless it has learned nothing yet and would replace another model.

        Windows cannot replace a file that a program has open. The run then goes on, and if this `is_last` of its
        saves, it is written under another name.
        """
        if self.guards_old_model and not checkpoint.has_learned:
            return
        try:
            checkpoint.save(self.path)
            self.holds_this_run = True
        except PermissionError as error:
            problem = f"{self.path} cannot be replaced, perhaps because another program has it open."
            if is_last:
                checkpoint.save(spare := self._spare_name())
                raise InputError(f"{problem} This run is saved in {spare} instead.") from error
            log.warning(f"{problem} Training goes on, and will try again.")

    def _spare_name(self) -> Path:
        path = Path(self.path)
        names = (path.with_name(f"{path.stem}-{n}{path.suffix}") for n in count(2))
        return next(name for name in names if not os.path.lexists(name))
