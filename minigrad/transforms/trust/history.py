"""What is kept of a function's calls: the traces that can stand for it, and the refusals that need no new trace."""

import weakref
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.compiler.graphs.lines import Line
from minigrad.transforms.trust.guards import Guards, Nodes, Whereabouts
from minigrad.transforms.trust.reach import Reach
from minigrad.transforms.trust.trusted import promises

T = TypeVar("T")
TRACES = 64  # kept for one signature, each for another state
LARGE = 1 << 16  # bytes. A trace has copies of the arrays that it read, so it is not to outlive one of this size.


class _Kept(NamedTuple, Generic[T]):
    guards: Guards
    traced: T
    large: list[weakref.ref[object]]
    roots: list[int]  # their ids


class _Refused(NamedTuple):
    guards: Guards
    cause: tuple[str, Line]
    is_final: bool
    promises: int | None  # if the cause is something hidden, how many `pure` had made by then
    large: list[weakref.ref[object]]


class History(Generic[T]):
    """That of the calls with one signature. Each list is replaced and never changed, so threads need no lock."""

    def __init__(self) -> None:
        self._kept: list[_Kept[T]] = []
        self._refused: _Refused | None = None  # the latest
        self._has_changed = False  # whether a trace has changed the state since the last that was kept
        self._misses = 0  # how many traces have been kept since one was last used again
        self.has_traced = False

    def find(self, roots: Sequence[object]) -> tuple[T, Nodes] | None:
        """A trace that is good in the present state, and that state's nodes."""
        for kept in self._kept:
            if (nodes := kept.guards.nodes(roots)) is not None:
                if kept is not self._kept[0]:
                    self._kept = [kept, *[other for other in self._kept if other is not kept]]
                self._misses = 0
                return kept.traced, nodes
        return None

    def refusal(self, roots: Sequence[object]) -> NotCompilable | None:
        """Why the function is not to be traced in the present state, if that is known."""
        last = self._refused
        if last and last.is_final and last.promises in (None, promises[0]) and last.guards.nodes(roots) is not None:
            return NotCompilable(*last.cause)
        return None

    def what_changed(self, roots: Sequence[object]) -> Whereabouts | None:
        """Since the latest trace."""
        return next((kept.guards.first_failure(roots) for kept in self._kept), None)

    def keep(self, traced: T, reach: Reach) -> None:
        roots = reach.root_ids
        others = [kept for kept in self._kept if not (kept.large and kept.roots == roots)]
        room = TRACES if self._misses < TRACES else 2  # a state that never comes back makes them a burden to search
        self._kept = [_Kept(reach.guards, traced, self._watch(reach), roots), *others[: room - 1]]
        self._misses += 1
        self.has_traced = True
        self._has_changed = False

    def doubt(self, change: NotCompilable, reach: Reach) -> bool:
        """Note that a trace changed the state, and say whether that is now a refusal.

        The first time is forgiven, for the sake of memos that fill once.
        """
        is_again, self._has_changed = self._has_changed, True
        self.refuse(change, reach, is_final=is_again)
        return is_again

    def refuse(self, refusal: NotCompilable, reach: Reach, is_final: bool = True) -> None:
        """Remember a refusal for this state. After a second like it, what differed between them does not count."""
        last, cause = self._refused, (refusal.reason, refusal.line)
        made = promises[0] if reach.opaque else None
        if last and (last.cause, last.promises) == (cause, made):
            self._refused = last._replace(guards=last.guards.narrowed(reach.nodes[0]), is_final=is_final)
        else:
            self._refused = _Refused(reach.guards, cause, is_final, made, self._watch(reach))

    def _watch(self, reach: Reach) -> list[weakref.ref[object]]:
        forget = _weakly(self._forget)
        return [weakref.ref(x, forget) for x in reach.arrays if getattr(x, "nbytes", 0) >= LARGE]

    def _forget(self) -> None:
        self._kept = [kept for kept in self._kept if all(x() is not None for x in kept.large)]
        if (last := self._refused) and any(x() is None for x in last.large):
            self._refused = None


def _weakly(method: Callable[[], None]) -> Callable[[object], None]:
    reference = weakref.WeakMethod(method)
    return lambda _: (reference() or (lambda: None))()
