"""The state that a function can reach: whether it still holds, what has changed, and how to put it back.

A *guard* reads one thing, a *node*, from an earlier one, and tests it. Node 0 is the list of roots. An object is tested
by its class and by the nodes that are read from it, and not by its identity. So the guards keep no object alive, and
they hold for a new closure or a new object that is like the old one.
"""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from operator import attrgetter, getitem, is_, itemgetter
from types import EllipsisType, MappingProxyType, NoneType
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.graphs.lines import Line
from minigrad.compiler.graphs.origins import origin_of
from minigrad.engine.tensor import Tensor, outside, value_of

MISSING = object()
Nodes = list[Any]
Read = Callable[[Any, Any], Any]  # (the parent node, a key) -> the node
Test = Callable[[Any, Any, Nodes], bool]  # (the node, what was expected, the earlier nodes) -> whether it passes
_VALUES = {NoneType, EllipsisType, bool, int, float, complex, str, bytes, range, Fraction, Decimal}
MAPPINGS = OrderedDict, dict, MappingProxyType
_layout = attrgetter("shape", "dtype", "strides")
_UNREADABLE = (AttributeError, LookupError, TypeError, ValueError)


class Guard(NamedTuple):
    parent: int
    read: Read
    key: Any
    test: Test
    expected: Any  # a node that is this very object passes with no test


class Whereabouts(NamedTuple):
    """For messages: how the code spells a node, such as `loader.count`, and the line that led to it."""

    name: str
    line: Line


def is_value(x: object) -> bool:
    """Whether x cannot change, so that an equal one is as good."""
    kind = type(x)
    if kind in _VALUES or issubclass(kind, np.dtype) or (issubclass(kind, np.generic) and kind is not np.void):
        return True
    if isinstance(x, slice):
        return all(map(is_value, (x.start, x.stop, x.step)))
    return (kind is tuple or kind is frozenset) and all(map(is_value, x))  # type: ignore[call-overload]


def same_value(x: Any, expected: Any, _: object = None) -> bool:
    """Unlike `==`, it tells 1 from True, and 0.0 from -0.0."""
    if x is expected:
        return True
    if type(x) is not type(expected):
        return False
    if type(x) is tuple or type(x) is list:
        return len(x) == len(expected) and (not x or all(map(is_, x, expected)) or all(map(same_value, x, expected)))
    if isinstance(x, np.generic):
        return x.dtype == expected.dtype and x.tobytes() == expected.tobytes()
    return repr(x) == repr(expected) if type(x) in (float, complex, slice) else x == expected


def never(*_: object) -> bool:
    return False


def always(*_: object) -> bool:
    return True


def is_equal(x: object, expected: object, _: Nodes) -> bool:
    return type(x) is type(expected) and x == expected


def has_class(x: object, kind: type, _: Nodes) -> bool:
    return type(x) is kind


def has_length(x: Sequence[object], length: int, _: Nodes) -> bool:
    return len(x) == length


def is_node(x: object, position: list[int], nodes: Nodes) -> bool:
    return x is nodes[position[0]]


def is_referent(x: object, reference: Callable[[], object], _: Nodes) -> bool:
    return x is reference()


def box_type(x: Any) -> tuple[object, ...]:
    """All that a trace knows of a tensor or of another box, since its numbers are an input."""
    is_tensor = type(x) is Tensor
    truth = is_tensor and x.size == 1 and isinstance(value := value_of(x), (np.ndarray, np.generic)) and bool(value)
    return type(x), type(outside(x)), x.shape, x.dtype, is_tensor and type(x.node), origin_of(x), truth


def has_box_type(x: object, expected: tuple[object, ...], _: Nodes) -> bool:
    return type(x) is expected[0] and box_type(x) == expected


class Snapshot:
    """The bytes that an array holds now. An equal array that is laid out alike passes too."""

    def __init__(self, source: Any) -> None:
        array = np.asarray(source)
        self.kind, self.layout, self.bytes = type(source), _layout(array), bytearray(array.tobytes())

    def restore(self, source: Any) -> None:
        shape, dtype, _ = self.layout
        np.asarray(source)[...] = np.frombuffer(self.bytes, dtype).reshape(shape)


def has_bytes(x: Any, snapshot: Snapshot, _: object = None) -> bool:
    if type(x) is not snapshot.kind or _layout(array := np.asarray(x)) != snapshot.layout:
        return False
    # A bytearray compares itself with any block of memory, at the speed of memcmp. A small array is quicker to copy.
    return snapshot.bytes.__eq__(array.tobytes() if array.size < 512 else array.ravel().view(np.uint8)) is True


_snapshots: weakref.WeakValueDictionary[int, Snapshot] = weakref.WeakValueDictionary()


def snapshot_of(array: Any) -> Snapshot:
    """Traces share the snapshot of an array that has not changed."""
    known = _snapshots.get(id(array))
    known = _snapshots[id(array)] = known if known is not None and has_bytes(array, known) else Snapshot(array)
    return known


def contents(container: Any, base: Any) -> list[object]:
    """A container's items, by the methods of its built-in class. For a dict they are its keys, and then its values."""
    if base is np.ndarray:
        return [container.shape, *container.flat]
    return [*base.__iter__(container), *base.values(container)] if base in MAPPINGS else [*base.__iter__(container)]


def present(namespace: Mapping[str, object], names: frozenset[str] | None) -> tuple[str, ...]:
    """Which of these names the namespace has. None stands for all."""
    if names is None:
        return tuple(namespace)
    return () if namespace.keys().isdisjoint(names) else tuple(names & {*namespace})


def field(owner: object, name: str) -> object:
    """A slot of an object, or the contents of a closure's cell. Either may be empty."""
    try:
        return object.__getattribute__(owner, name)
    except (AttributeError, ValueError):
        return MISSING


def through(x: object, function: Callable[[object], object]) -> object:
    return function(x)


class Guards:
    def __init__(
        self,
        guards: Sequence[Guard],
        places: Sequence[Whereabouts],
        distinct: Iterable[int],
        fixed: Mapping[int, object],
    ) -> None:
        """Guard k gives node k + 1. The `distinct` nodes must be different objects, since `is` would tell.

        The `fixed` nodes, such as `np.tanh`, are taken never to change, so calls do not read them.
        """
        self._guards, self._places, self._fixed = guards, places, fixed
        others = [k for k in distinct if k not in fixed]
        self._distinct: Callable[[Nodes], Sequence[object]] = itemgetter(0, *others) if others else itemgetter(slice(0))
        self._blank = [fixed.get(k) for k in range(len(guards) + 1)]
        self._at_each_call = [(k, *_quickest(guard)) for k, guard in enumerate(guards, 1) if k not in fixed]

    def nodes(self, roots: Sequence[object]) -> Nodes | None:
        """The nodes as they are now, or None if a guard fails."""
        nodes: Nodes = self._blank.copy()
        nodes[0] = roots
        try:
            for k, parent, read, key, test, expected in self._at_each_call:
                x = nodes[k] = read(nodes[parent], key)
                if test is always or x is expected:
                    continue
                if not (type(x) is expected if test is has_class else test(x, expected, nodes)):
                    return None
        except _UNREADABLE:
            return None
        distinct = self._distinct(nodes)
        return nodes if len({*map(id, distinct)}) == len(distinct) else None

    def failures(self, roots: Sequence[object]) -> list[int]:
        """The nodes whose guards fail, or that lie behind one that does."""
        nodes: Nodes = [roots]
        failed: dict[int, None] = {}
        for parent, read, key, test, expected in self._guards:
            x = MISSING if parent in failed else _read(read, nodes[parent], key)
            if parent in failed or not (x is expected or (x is not MISSING and test(x, expected, nodes))):
                failed[len(nodes)] = None
            nodes.append(x)
        return [*failed]

    def first_failure(self, roots: Sequence[object]) -> Whereabouts | None:
        return next((self._places[k] for k in self.failures(roots)), None)

    def narrowed(self, roots: Sequence[object]) -> "Guards":
        """Those of the guards that hold now."""
        failed, nothing = set(self.failures(roots)), Guard(0, never, None, always, False)
        kept = [nothing if k in failed else guard for k, guard in enumerate(self._guards, 1)]
        return Guards(kept, self._places, (), self._fixed)

    def changes(self, nodes: Nodes) -> dict[int, Any]:
        """The nodes whose places hold other things now, with those. For new names in a namespace, that is a dict."""
        changed = {}
        for k, (parent, read, key, test, expected) in enumerate(self._guards, 1):
            old, new = nodes[k], _read(read, nodes[parent], key)
            if test is has_bytes and (new is old or read is through):
                is_same = has_bytes(new, expected)
            elif read is contents:
                is_same = isinstance(new, list) and len(new) == len(old) and all(map(_is_unchanged, new, old))
            else:
                is_same = _is_unchanged(new, old) or key == "__dict__"  # a class gives a new view of its own each time
            if not is_same:
                changed[k] = {name: nodes[parent].get(name) for name in {*new} ^ {*old}} if read is present else new
        return changed

    def undo(self, nodes: Nodes) -> None:
        """Put back what `changes` finds."""
        for k, new in self.changes(nodes).items():
            parent, read, key, test, expected = self._guards[k - 1]
            holder, old = nodes[parent], nodes[k]
            owner = nodes[self._guards[parent - 1][0]]  # whose attributes they are, if the holder is a `__dict__`
            if read is contents:
                _refill(holder, key, old)
            elif read is present:
                for name in {*new} - {*old}:
                    _put(holder, owner, name, MISSING)
            elif read is getitem and new is not old:
                _put(holder, owner, key, old)
            elif read in (field, getattr) and new is not old:
                object.__delattr__(holder, key) if old is MISSING else object.__setattr__(holder, key, old)
            if test is has_bytes and read is not through and not has_bytes(old, expected):
                expected.restore(old)


def _quickest(guard: Guard) -> Guard:
    """An equal guard for `Guards.nodes`, where an error counts as a failure."""
    is_filled = guard.read is field and guard.expected is not MISSING
    return guard._replace(read=object.__getattribute__) if is_filled else guard


def _read(read: Read, parent: object, key: object) -> Any:
    try:
        return read(parent, key)
    except _UNREADABLE:
        return MISSING


def _is_unchanged(new: object, old: object) -> bool:
    return new is old or (is_value(old) and same_value(new, old))


def _put(namespace: Any, owner: Any, name: str, value: object) -> None:
    if isinstance(owner, type):  # a class lends only a read-only view of its attributes
        type.__delattr__(owner, name) if value is MISSING else type.__setattr__(owner, name, value)
    elif value is MISSING:
        namespace.pop(name, None)
    else:
        namespace[name] = value


def _refill(container: Any, base: Any, old: list[object]) -> None:
    if base is np.ndarray:
        for k, item in enumerate(old[1:]):
            container.flat[k] = item
    elif hasattr(base, "clear"):
        base.clear(container)
        if issubclass(base, dict):
            for key, item in zip(old, old[len(old) // 2 :]):
                base.__setitem__(container, key, item)
        else:
            (base.update if base is set else base.extend)(container, old)
