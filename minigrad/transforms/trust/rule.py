"""Tracing a function once, and judging by its state whether the trace can stand for it."""

import pickle
import random
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.graphs.tracing import line_of
from minigrad.engine.arraylike import Array
from minigrad.engine.tensor import Tensor, value_of
from minigrad.hiding import holds
from minigrad.transforms.trust.guards import Whereabouts
from minigrad.transforms.trust.reach import Reach


class Finished(Protocol):
    """What the rule must know of a finished trace."""

    depth: int
    may_not_run: bool  # it must then have no effects at all
    was_formatted: bool  # whether a symbol has been written into a string

    @property
    def draws_masks(self) -> bool: ...


T = TypeVar("T")


def traced_once(
    reach: Reach, operands: Sequence[Array], trace: Finished, run: Callable[[], T]
) -> tuple[T, NotCompilable | None]:
    """What `run` gives, and what it changed. If it changed anything, it serves only this one call or step.

    If it cannot serve even that, all that it did is undone, and `NotCompilable` is raised.
    """
    if reach.opaque:
        raise NotCompilable(reach.opaque.reason, reach.opaque.line)
    before = Baseline(reach, trace.depth)
    try:
        traced = run()
        if (change := before.change(trace, operands)) and trace.may_not_run:
            raise change
        return traced, change
    except BaseException as error:
        before.undo()
        if isinstance(error, NotCompilable) or not isinstance(error, Exception):
            raise
        # If the function is at fault, it will raise this again when it runs uncompiled.
        raise NotCompilable(f"tracing it raised {type(error).__name__}: {error}".rstrip("."), line_of(error)) from error


class Baseline:
    """All that a walk found, before the trace."""

    def __init__(self, reach: Reach, depth: int) -> None:
        self._reach, self._depth = reach, depth
        self._generators = {k: _state_of(generator) for k, generator in reach.generators.items()}
        self._tensors = {k: (x.value, x.node) for k in reach.boxes if type(x := reach.nodes[k]) is Tensor}

    def change(self, trace: Finished, operands: Sequence[Array]) -> NotCompilable | None:
        reach = self._reach
        for k in self._assigned():
            raise self._refusal(k, "it changes the tensor {} in place (return the new value instead)")
        changes = reach.guards.changes(reach.nodes)
        for k, new in changes.items():
            if type(reach.nodes[k]) is tuple and type(new) is dict and new:  # a namespace has new names
                name, line = reach.places[k]
                reach.places[k] = Whereabouts(".".join(filter(None, [name, min(new)])), line)
            if holds([new], self._is_symbol, known=[*map(id, reach.nodes)]):
                raise self._refusal(k, "it stores a traced value in {} (return the value instead)")
            if trace.was_formatted:
                raise self._refusal(k, "it may have written a traced value into a string, and changes {}")
            if isinstance(old := reach.nodes[k], np.ndarray) and any(_may_share(old, x) for x in operands):
                raise self._refusal(k, "it changes {}, which is also one of its arguments")
        for k in self._drawn_from():
            refusal = self._refusal(
                k, "it draws random numbers from {} (draw them outside and pass them in, or use mg.dropout)"
            )
            if trace.draws_masks:  # those would be drawn out of turn
                raise refusal
            return refusal
        return next(
            (self._refusal(k, "it changes {} (pass the value in, and return the new one)") for k in changes), None
        )

    def undo(self) -> None:
        reach = self._reach
        for k in self._assigned():
            reach.nodes[k].value, reach.nodes[k].node = self._tensors[k]
        for k in self._drawn_from():
            _set_state(reach.generators[k], pickle.loads(self._generators[k]))
        reach.guards.undo(reach.nodes)

    def _assigned(self) -> list[int]:
        return [k for k, (value, _) in self._tensors.items() if self._reach.nodes[k].value is not value]

    def _drawn_from(self) -> list[int]:
        return [k for k, state in self._generators.items() if _state_of(self._reach.generators[k]) != state]

    def _is_symbol(self, x: object) -> bool:
        return isinstance(x := value_of(x), Symbol) and x.level.depth >= self._depth

    def _refusal(self, k: int, reason: str) -> NotCompilable:
        name, line = self._reach.places[k]
        return NotCompilable(reason.format(name), line)


def _may_share(array: np.ndarray, operand: Array) -> bool:
    return isinstance(operand, np.ndarray) and np.may_share_memory(array, operand)


def _state_of(generator: Any) -> bytes:
    if isinstance(generator, random.Random):
        return pickle.dumps(generator.getstate())
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(generator.bit_generator.state)


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state
