"""Telling whether a function does the same thing each time that it is traced."""

import pickle
import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from minigrad.compiler.graphs.graph import INPUT, Value
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.engine.arraylike import Array
from minigrad.engine.batching import Example
from minigrad.engine.levels import Box
from minigrad.engine.tensor import value_of


class Draws:
    """The states of some random generators, as they are now."""

    def __init__(self, generators: Iterable[object]) -> None:
        self._states = [(generator, _state_of(generator)) for generator in generators]

    def were_made(self) -> bool:
        """Whether any of the generators has been used since."""
        return any(_state_of(generator) != state for generator, state in self._states)

    def undo(self) -> None:
        for generator, state in self._states:
            _set_state(generator, pickle.loads(state))


def global_generators() -> list[object]:
    """Those behind the functions of `random` and `np.random`."""
    return [module.random.__self__ for module in (random, np.random)]


def _state_of(generator: Any) -> bytes:
    if isinstance(generator, random.Random):
        return pickle.dumps(generator.getstate())
    if isinstance(generator, np.random.RandomState):
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(getattr(generator, "bit_generator", generator).state)


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        getattr(generator, "bit_generator", generator).state = state


def same_values(first: Sequence[Array], second: Sequence[Array]) -> bool:
    """Whether what two traces with equal graphs captured holds the same numbers."""
    return all(map(_same, first, second))


def _same(a: Array, b: Array) -> bool:
    a, b = value_of(a), value_of(b)
    if a is b:
        return True
    if not isinstance(a, Box) and not isinstance(b, Box):
        return a.shape == b.shape and a.tobytes() == b.tobytes()
    if isinstance(a, Example) and isinstance(b, Example):
        return a.level is b.level and _same(a.batch, b.batch)
    if isinstance(a, Symbol) and isinstance(b, Symbol):
        return a.level is b.level and _computed_alike(a.value, b.value, a.level.captured)
    return False


def _computed_alike(first: Value, second: Value, captured: dict[Value, Array]) -> bool:
    """Whether two values of an enclosing trace come from the same numbers by the same ops."""
    waiting, seen = [(first, second)], set()
    while waiting:
        a, b = pair = waiting.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if (a.op, a.options, len(a.args)) != (b.op, b.options, len(b.args)):
            return False
        if a.op is INPUT and not (a in captured and b in captured and _same(captured[a], captured[b])):
            return False
        waiting += zip(a.args, b.args)
    return True
