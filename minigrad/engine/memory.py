"""How a write reaches every name for an array, and every view of it, although no op ever changes a value.

    a = x * 2
    row = a[0]
    a[0, 1] = 5.0
    row.sum()

The box `a` is a *root*, and `row` is a view, which remembers how it was taken from `a`. The write gives the root a
`Memory`, which holds its current value: the result of the op `updated(a, 5.0, index=(0, 1))`. Each op begins by asking
for the `current` value of its operands, and `row` is then taken again from the new value. So the levels see only ops.

Copying the whole array at each write would make a loop of T writes take T² time. So the first write makes a buffer that
only the memory holds, and later ones overwrite it. Nobody may keep a piece of that buffer: whoever reads a small part
gets a copy, and whoever reads most of it gets the buffer for good, which the next write then copies.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from minigrad import buffers
from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.layouts import locate, new_probe
from minigrad.engine.levels import Box, Level, innermost
from minigrad.engine.refusals import Unsupported

Take = Callable[[Array], Array]  # a slice, a reshape or the like, of a box or a plain array
NEAR = 512  # elements of a view whose gradient takes no time to speak of


class ViewOf:
    """The place of a box that is `take(base)`. Until something is written, nothing is worked out from that."""

    __slots__ = ("base", "paused_below", "probe", "root", "take", "value", "version", "widest")

    def __init__(self, base: Box, take: Take) -> None:
        self.base, self.take, self.root = base, take, root_of(base)
        self.paused_below = mode.current().paused_below  # one that is taken under `no_grad` stays a constant
        self.value: Array = None  # what it was when last taken. None stands for the box's own.
        self.version = 0  # that of the memory then
        self.probe: np.ndarray | None = None  # see `layouts.py`
        self.widest = 0  # the size of the largest view on the way from the root

    def is_followed(self) -> bool:
        return self.root.place is not None


@dataclass
class Writes:
    """How many writes there have been. Memories share one if NumPy might have kept them in one array."""

    count: int


class Memory:
    """The place of a root that has been written to, or may be."""

    __slots__ = ("buffer", "probe", "value", "version", "writes")

    def __init__(self, root: Box, version: int = 0, writes: Writes | None = None) -> None:
        self.value: Array = root.content if root.is_plain else None  # None stands for the root's own
        self.version, self.writes = version, writes or Writes(version)
        self.buffer: np.ndarray | None = None  # the array inside `value`, for as long as nobody else holds it
        self.probe: np.ndarray | None = None

    def is_followed(self) -> bool:
        return True

    def replace(self, value: Array, buffer: np.ndarray | None = None) -> None:
        self.value, self.buffer = value, buffer
        self.version = self.writes.count = self.writes.count + 1

    def update(self, write: Callable[[], Array]) -> None:
        """Take the result of `write`, which calls an op that begins with `overwritable`."""
        lent = id(self.buffer)
        _lent.add(lent)
        try:
            value = write()
        finally:
            _lent.discard(lent)
        self.replace(value, buffer if type(buffer := contents(value)) is np.ndarray else None)

    def shared(self, part: Array) -> Array:
        """Some of the current value, in a form that later writes leave alone."""
        if self.buffer is not None and 2 * part.size > self.value.size:
            self.buffer = None
        return part if self.buffer is None else _copied(part)


_lent: set[int] = set()  # the ids of the buffers that are being written to


def overwritable(old: np.ndarray) -> np.ndarray:
    """For the `forward` of a write: `old` itself if its memory has lent it, and otherwise a copy."""
    if id(old) in _lent:
        return old
    new = buffers.empty(old.shape, old.dtype)
    new[...] = old
    return new


def contents(x: Array) -> Array:
    """What is inside all the boxes: a plain array or number, unless x is being traced."""
    while isinstance(x, Box):
        x = x.content
    return x


def _copied(x: Array) -> Array:
    if isinstance(x, Box):
        return x.holding(_copied(x.content))
    return buffers.copy(x) if type(x) is np.ndarray else x


def root_of(x: Box) -> Box:
    return x.place.root if type(x.place) is ViewOf else x


def is_followed(x: Array) -> bool:
    """Whether x is a box whose own value may be out of date."""
    return isinstance(x, Box) and x.place is not None and x.place.is_followed()


def current(x: Array) -> Array:
    """x as it is now. Anything but a box is given back as it is."""
    if not is_followed(x):
        return x
    memory = memory_of(x)
    if type(x.place) is ViewOf and is_far(x, x.size):
        return memory.shared(read_from_root(x))
    return memory.shared(latest(x))


def to_apply(operands: Sequence[Array]) -> tuple[Level | None, Sequence[Array]]:
    """The `innermost` level of an op's `current` operands, and those. Every op asks, so this is written for speed."""
    level = None
    for x in operands:
        if isinstance(x, Box):
            if x.place is not None and x.place.is_followed():
                operands = [*map(current, operands)]
                return innermost(operands) or x.level, operands
            if level is None or x.level.depth > level.depth:
                level = x.level
    return level, operands


def latest(x: Box) -> Array:
    """The current value, which may lie in the buffer. It is for an op that keeps nothing of it."""
    memory = memory_of(x)
    if memory.version != memory.writes.count:
        raise Unsupported(
            "a write whose effect depends on whether reshape or ravel made a copy",
            "Call .copy() on the array before you reshape it, to share its elements, or after, to keep them apart",
        )
    if memory.buffer is not None and mode.current().keeps_operands():
        memory.buffer = None
    if type(x.place) is not ViewOf:
        return x if memory.value is None else memory.value
    if (view := x.place).version != memory.version:
        takes = []
        while type(x.place) is ViewOf:
            takes.append(x.place.take)
            x = x.place.base
        value = x.bare() if memory.value is None else memory.value
        with _as_when_taken(view):
            for take in reversed(takes):
                value = take(value)
        view.value, view.version = value, memory.version
    elif view.value is None:
        view.value = x.bare()
    return view.value


def _as_when_taken(view: ViewOf) -> AbstractContextManager[None]:
    """A block in which to take a view again, whatever `no_grad` or trace has begun or ended since."""
    now = mode.current()
    if now.paused_below == view.paused_below and now.jit is None:
        return nullcontext()
    return mode.using(now._replace(paused_below=view.paused_below, jit=None))


def is_far(x: Box, size: int, through_x: bool = False) -> bool:
    """Whether this many elements of a view should be found in the root, and not by way of a much larger view.

    The gradient of each view on the way is written out in full. In a loop over `y[:, 0][t]` that would take T² time.
    """
    memory, view = memory_of(x), x.place
    if type(view) is not ViewOf or not isinstance(memory.value, Box):
        return False
    return size > 0 and max(view.widest, x.size if through_x else 0) > NEAR + 16 * size


def read_from_root(x: Box, ids: Sequence[np.ndarray] = ()) -> Array:
    """`x[ids]`, for a view that is `is_far`."""
    view = x.place
    assert type(view) is ViewOf
    whole = latest(view.root)
    with _as_when_taken(view):
        return locate(probe_of(x), probe_of(view.root), ids).read(whole)


def view_of(base: Array, take: Take) -> Array:
    """`take(base)`, as a view that follows the writes to `base`, and through which `base` can be written to."""
    if not isinstance(base, Box) or base.is_scalar():
        return take(base)
    if base.place is None or not base.place.is_followed():
        result = take(base)
        result.place = ViewOf(base, take)
        return result
    value = take(old.bare() if (old := latest(base)) is base else old)
    result, memory = value.bare() if isinstance(value, Box) else base.holding(value), memory_of(base)
    result.place = view = ViewOf(base, take)
    view.version = memory.version
    if (own := memory_of(result)) is not memory and isinstance(value, Box):  # NumPy would have made a copy
        own.value = memory.shared(value)
    return result


def memory_of(x: Box) -> Memory:
    """The memory of x's root. From here on, that root and its views are followed."""
    unknown = []
    link = x
    while type(link.place) is ViewOf and link.place.probe is None:
        unknown.append(link)
        link = link.place.base
    if link.place is None:
        link.place = Memory(link)
    for link in reversed(unknown):
        _find(link)
    memory = root_of(x).place
    assert type(memory) is Memory
    return memory


def _find(x: Box) -> None:
    """Work out where a view lies, given where its base does. If NumPy would copy, it becomes a root itself."""
    view = x.place
    assert type(view) is ViewOf
    base, root = view.base, root_of(view.base)
    probe = view.take(probe_of(base))
    if probe.size and not np.may_share_memory(probe, probe_of(base)):
        x.place = Memory(x, view.version, None if probe_of(root).flags.c_contiguous else memory_of(root).writes)
        return
    view.probe, view.root = probe, root
    if type(base.place) is ViewOf:
        view.widest = max(base.place.widest, base.size)
        view.paused_below = max(view.paused_below, base.place.paused_below)


def probe_of(x: Box) -> np.ndarray:
    """The probe of a root or view that `memory_of` has seen."""
    assert x.place is not None
    if x.place.probe is None:
        x.place.probe = new_probe(x.shape, x.size < 2 or x.is_in_c_order())
    return x.place.probe


def announce_write(target: Box, operands: Sequence[Array] = ()) -> None:
    """Tell the levels that may have to refuse it: that of the root, and those that began after the root was made."""
    memory_of(target)
    root, level = root_of(target), mode.current().enclosing
    while level is not None and level.depth > root.birth:
        level.check_outer_write(root, operands)
        level = level.outer
    root.level.check_write(root)
