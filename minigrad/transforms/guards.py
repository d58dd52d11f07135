"""Noticing that something that a function can reach has changed since it was traced."""

from collections.abc import Iterable, Mapping, MutableMapping
from contextlib import suppress
from operator import is_
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from minigrad.compiler.graphs.symbols import Symbol
from minigrad.engine.arraylike import Array
from minigrad.engine.tensor import Tensor, Weight, value_of
from minigrad.transforms.reach import MISSING, Reach, field_of
from minigrad.tree import leaves

_READS_NUMBERS = {"data", "item"}  # the attributes by which a weight's numbers get past the trace


class Snapshot:
    """An array, and the bytes that it holds now. It may be of another library's kind, such as a table of pandas."""

    def __init__(self, source: Array) -> None:
        array = np.asarray(source)
        self.source, self._type, self._bytes = source, (array.shape, array.dtype), bytearray(array.tobytes())

    def holds(self) -> bool:
        array = np.asarray(self.source)
        # A bytearray compares itself with any block of memory, at the speed of memcmp and with no copy.
        return (array.shape, array.dtype) == self._type and self._bytes.__eq__(np.ascontiguousarray(array)) is True

    def restore(self) -> None:
        array = self.source
        if isinstance(array, np.ndarray) and array.flags.writeable and not array.dtype.hasobject:
            array[...] = np.frombuffer(self._bytes, array.dtype).reshape(array.shape)


_snapshots: WeakValueDictionary[int, Snapshot] = WeakValueDictionary()  # so that traces share those of large arrays


def snapshots(arrays: Iterable[Array]) -> list[Snapshot]:
    found = []
    for array in arrays:
        with suppress(TypeError, ValueError, RuntimeError):  # it will not give its numbers to NumPy, so f has none
            known = _snapshots.get(id(array))
            found.append(known if known is not None and known.holds() else Snapshot(array))
            _snapshots[id(array)] = found[-1]
    return found


def _contents(container: Any) -> list[object]:
    return [*container, *container.values()] if isinstance(container, Mapping) else [*container]


def _has_contents(container: Any, contents: list[object]) -> bool:
    now = _contents(container)
    return len(now) == len(contents) and all(map(is_, now, contents))


class Guards:
    """What a `Reach` found, as it is now."""

    def __init__(self, reach: Reach) -> None:
        self._entries, self._fields = [*reach.entries], [*reach.fields]
        self._containers = [(container, _contents(container)) for container in reach.containers]
        self._arrays = snapshots(reach.arrays)
        self._tensors = [(x, x.value) for x in reach.boxes if type(x) is Tensor]
        # A weight is an operand of the program, so `assign` needs no new trace.
        reads_weights = not _READS_NUMBERS.isdisjoint(reach.attributes)
        self._fields += [(x, "value", v) for x, v in self._tensors if reads_weights or type(x.node) is not Weight]
        self.are_needed = bool(self._entries or self._fields or self._containers or self._arrays)

    def hold(self) -> bool:
        """Whether nothing has changed. This runs at every call, and plain loops are the quickest way."""
        for namespace, name, value in self._entries:
            if namespace.get(name, MISSING) is not value:
                return False
        try:
            for owner, name, value in self._fields:
                if getattr(owner, name) is not value:
                    return False
        except (AttributeError, ValueError):  # it has been deleted
            return False
        for container, contents in self._containers:
            if not _has_contents(container, contents):
                return False
        return not self._arrays or all(map(Snapshot.holds, self._arrays))

    def undo_writes(self) -> bool:
        """Give the arrays and the weights their numbers back, and say whether any had been changed."""
        changed = [snapshot for snapshot in self._arrays if not snapshot.holds()]
        assigned = [(x, value) for x, value in self._tensors if x.value is not value]
        for snapshot in changed:
            snapshot.restore()
        for x, value in assigned:
            x.value = value
        return bool(changed or assigned)

    def undo_stores(self, now: Reach, depth: int) -> bool:
        """Take the symbols of traces from this depth inwards out of wherever they have been stored since.

        Says whether there were any.
        """

        def is_symbol(x: object) -> bool:
            return isinstance(x := value_of(x), Symbol) and x.level.depth >= depth

        def is_spoilt(value: object) -> bool:
            return any(map(is_symbol, leaves(value)))

        if not any(map(is_symbol, now.boxes)):
            return False
        for container, contents in self._containers:
            if is_spoilt(_contents(container)) and not _has_contents(container, contents):
                _refill(container, contents)
        for owner, name, value in self._fields:
            if is_spoilt(field_of(owner, name)):
                setattr(owner, name, value)
        earlier = {(id(namespace), name): value for namespace, name, value in self._entries}
        for namespace, name, _ in now.entries:
            if isinstance(namespace, MutableMapping) and is_spoilt(namespace.get(name)):
                _put(namespace, name, earlier.get((id(namespace), name), MISSING))
        return True

    def undo_all(self) -> None:
        """Give every guarded array, container, attribute and variable its old contents."""
        self.undo_writes()
        for container, contents in self._containers:
            if not _has_contents(container, contents):
                _refill(container, contents)
        for owner, name, value in self._fields:
            if field_of(owner, name) is not value:
                setattr(owner, name, value)
        for namespace, name, value in self._entries:
            if isinstance(namespace, MutableMapping) and namespace.get(name, MISSING) is not value:
                _put(namespace, name, value)

    def ignore_side_effects(self, before: "Guards") -> None:
        """Stop guarding the counters and logs that the function has changed, or each trace would outdate the last."""
        counters = {(id(space), name) for space, name, old in before._entries if _counted(old, space.get(name))}
        counters |= {(id(owner), name) for owner, name, old in before._fields if _counted(old, field_of(owner, name))}
        self._entries = [entry for entry in self._entries if (id(entry[0]), entry[1]) not in counters]
        self._fields = [field for field in self._fields if (id(field[0]), field[1]) not in counters]
        logs = {id(log): contents for log, contents in before._containers if not _has_contents(log, contents)}
        for log, _ in self._containers:
            if id(log) in logs and isinstance(log, Mapping):  # its other items may be settings
                kept = set(map(id, logs[id(log)]))
                self._entries += [(log, key, value) for key, value in log.items() if id(value) in kept]
        self._containers = [guard for guard in self._containers if id(guard[0]) not in logs]


def _counted(old: object, new: object) -> bool:
    return type(old) is int and type(new) is int and old != new


def _put(namespace: MutableMapping[str, object], name: str, value: object) -> None:
    if value is MISSING:
        del namespace[name]
    else:
        namespace[name] = value


def _refill(container: Any, contents: list[object]) -> None:
    container.clear()
    if isinstance(container, dict):
        container.update(zip(contents, contents[len(contents) // 2 :]))
    elif isinstance(container, set):
        container.update(contents)
    else:
        container.extend(contents)
