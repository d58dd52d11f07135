"""A block: some rows of the batch on their way through one pass. It says where each of the pass's buffers lies."""

from typing import Any

from minigrad.compiler.chores import Chore
from minigrad.compiler.fields import CHECK, COPY, SUM, ZERO
from minigrad.compiler.layout import Layout, Place
from minigrad.compiler.program import differs_by_row, width
from minigrad.compiler.schedule import Buffer
from minigrad.compiler.script import At
from minigrad.compiler.standins import Symbol


class Block:
    """Each method places one buffer, and notes the chores that it needs `before` and `after` the pass.

    An `At` that a method takes is the start of one of the caller's arrays, which has rows for the whole batch.
    """

    def __init__(self, layout: Layout, rows: range, first: bool) -> None:
        self.layout, self.split, self.rows, self.first = layout, layout.split, rows, first
        self.places: dict[Any, Place] = {}  # by the buffers' names
        self.before: list[Chore] = []
        self.after: list[Chore] = []

    def _bytes(self, x: Symbol) -> int:
        return width(x) * self.split.dtype.itemsize

    def _ours(self, at: At, row: int) -> tuple[At, int]:
        return at.plus(self.rows.start * row), row

    def sequence(self, name: Any, x: Symbol, at: At) -> None:
        """An array (N, T, width)."""
        step = self._bytes(x)
        start, row = self._ours(at, self.split.T * step)
        self.places[name] = Place(start, self.split.span * step, step, row)

    def zeros(self, name: Any, x: Symbol) -> None:
        """A sequence that is 0 throughout: one row, read at every step."""
        self.places[name] = Place(self.layout.room(name, 1, width(x)).at)
        self.before.append(Chore(ZERO, 1, width(x), (self.places[name].at, 0)))

    def weight(self, x: Symbol, at: At) -> None:
        start, row = self._ours(at, self._bytes(x)) if differs_by_row(x) else (at, self._bytes(x) * (x.kind == "table"))
        self.places["in", x] = Place(start, row=row)

    def tape(self, buffer: Buffer, at: At, steps: int, row: int) -> None:
        """Each block has its own stretch of a tape, which it fills step after step."""
        start, step = self._ours(at, steps * row)[0], len(self.rows) * row
        place = self.places[buffer.name] = Place(start, self.split.span * step, step, row)
        if buffer.role == "carry":
            self.places["next", buffer.key[1]] = place._replace(at=start.plus(step))

    def carry(self, name: Any, x: Symbol, source: At | None, target: At | None, backward: bool) -> None:
        """Its tape, or else two copies of the rows, used in turn. It starts as `source`, or 0, and ends in `target`."""
        size, last = (len(self.rows), width(x)), self.split.T
        if name not in self.places:
            room, last = self.layout.room(name, 2 * self.split.rows, width(x)), last % 2
            self.places[name] = room._replace(step=self.split.rows * room.row)
        at, _, step, row = self.places[name]
        ends = [(at, row), (at.plus(last * step), row)]  # where it is at time 0, and at time T
        start, end = reversed(ends) if backward else ends
        if source is None:
            self.before.append(Chore(ZERO, *size, start))
        else:
            self.before.append(Chore(COPY, *size, start, self._ours(source, self._bytes(x))))
        if target is not None:
            self.after.append(Chore(COPY, *size, self._ours(target, self._bytes(x)), end))

    def check(self, x: Symbol, at: At, steps: int, alarm: At) -> None:
        """Sound the alarm if our rows of a result are not finite."""
        rows = self._ours(at, steps * self._bytes(x))
        self.after.append(Chore(CHECK, len(self.rows), steps * width(x), (alarm, 0), rows))

    def gradient_by_row(self, x: Symbol, target: At, alarm: At) -> None:
        """Summed over time in the loop. For a bias, `target` is this block's own row, for the sum over its rows."""
        at, _, _, row = self.places["d", x] = self.layout.room(("d", x), self.split.rows, width(x))
        size = len(self.rows), width(x)
        self.before.append(Chore(ZERO, *size, (at, row)))
        kind, rows = (COPY, self._ours(target, self._bytes(x))) if differs_by_row(x) else (SUM, (target, 0))
        self.after += [Chore(kind, *size, rows, (at, row)), Chore(CHECK, *size, (alarm, 0), (at, row))]

    def whole_gradient(self, x: Symbol, at: At) -> None:
        """That of a matrix or a table. All the blocks of a task add to the task's own, at `at`."""
        self.places["d", x] = Place(at, row=self._bytes(x))
        if self.first and x.kind == "table":
            self.before.append(Chore(ZERO, 1, x.size, (at, 0)))
