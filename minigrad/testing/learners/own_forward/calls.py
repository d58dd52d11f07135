"""Calls a learner's forward and backward pass on guessed arguments, starting from the same state each time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from minigrad.testing.learners.nests import arrays_in, is_data, stacked
from minigrad.testing.learners.own_forward.guesses import AS_IT_IS, DICTIONARY, compiled, maker
from minigrad.testing.learners.own_forward.pairs import Pair, setup_place
from minigrad.testing.learners.sandbox import guarded


class GuessSlot(NamedTuple):
    """Something that must be guessed."""

    place: str  # "size", "setup" (whether to call one), "key" (of the dict of parameters), "global", or what takes it
    name: str


@dataclass(frozen=True)
class GuessedCall:
    """A guess for every slot."""

    pair: Pair
    guesses: Mapping[GuessSlot, str]

    def having(self, guesses: Mapping[GuessSlot, str]) -> "GuessedCall":
        return replace(self, guesses={**self.guesses, **guesses})

    def at(self, place: str) -> dict[str, str]:
        return {slot.name: guess for slot, guess in self.guesses.items() if slot.place == place}

    @cached_property
    def sizes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for name, guess in self.at("size").items():  # one may be given by those before it, as G is by H
            sizes[name] = eval(compiled(guess), {}, sizes)
        return sizes


@dataclass
class ForwardState:
    """All that a forward pass reads: its object, its arguments and its global data."""

    owner: Any
    arguments: dict[str, Any]
    globals: dict[str, Any]

    def values(self) -> dict[str, Any]:
        return self.arguments | {"self": self.owner} | self.globals

    def arrays(self) -> dict[str, np.ndarray]:
        return arrays_in(self.values())

    def copy(self) -> "ForwardState":
        with guarded():
            return deepcopy(self, {id(np): np})


def build(call: GuessedCall, seed: int) -> ForwardState:
    """The learner's object and arguments. Raises Crash if their constructor does."""
    pair, namespace = call.pair, call.pair.forward.__globals__
    make = maker(call.sizes, np.random.default_rng(seed), namespace)
    keys = {name: make(guess) for name, guess in call.at("key").items()}
    data = {name: namespace[name] for name in sorted(pair.names_read & namespace.keys()) if is_data(namespace[name])}

    def arguments(place: str) -> Iterator[tuple[str, Any]]:
        for parameter in pair.parameters[place]:
            name, guess = parameter.name, call.guesses.get(GuessSlot(place, parameter.name), AS_IT_IS)
            if guess == DICTIONARY:
                names = pair.unpacked.get(name)
                yield name, [keys[key] for key in names] if names else keys
            elif guess != AS_IT_IS:
                with guarded():
                    value = make(guess)
                yield name, value
            elif parameter.default is parameter.empty:
                yield name, namespace[name]

    missing = {name: make(guess) for name, guess in call.at("global").items()}
    state = ForwardState(None, dict(arguments("forward")), data | missing).copy()
    if pair.owner:
        with running(pair, state):
            state.owner = pair.owner(**dict(arguments("init")))
            for method in pair.setups:
                if call.at("setup").get(place := setup_place(method)):
                    method(state.owner, **dict(arguments(place)))
    return state


@contextmanager
def running(pair: Pair, state: ForwardState) -> Iterator[None]:
    """Lends the state's globals to the learner's module, and makes any dropout draw the same mask each time."""
    namespace = pair.forward.__globals__
    saved = dict(namespace)
    # A notebook's backward pass often reads, as a global, what was last passed to forward under the same name.
    namespace.update(state.globals | {name: value for name, value in state.arguments.items() if name in pair.strays})
    bind_defaults(pair)
    np.random.seed(0)
    try:
        with guarded():
            yield
    finally:
        state.globals = {name: namespace.get(name) for name in state.globals}
        for name in namespace.keys() - saved.keys():
            state.globals[name] = namespace.pop(name)
        state.globals = {name: value for name, value in state.globals.items() if name not in pair.strays}
        namespace.update(saved)
        bind_defaults(pair)


def bind_defaults(pair: Pair) -> None:
    """Makes each default that is a global follow that global."""
    for function, k, name in pair.bound_defaults:
        defaults = function.__defaults__ or ()
        function.__defaults__ = (*defaults[:k], pair.forward.__globals__[name], *defaults[k + 1 :])


class ForwardRun:
    """One forward pass, which uses up `state`."""

    def __init__(self, pair: Pair, state: ForwardState) -> None:
        self.pair, self.state = pair, state
        if pair.by_step and state.arguments:
            name, steps = next(iter(state.arguments.items()))
            with guarded():
                results = [self.call(pair.forward, state.arguments | {name: step}) for step in steps]
            self.result = tuple(map(list, zip(*results))) if isinstance(results[0], tuple) else results
        else:
            self.result = self.call(pair.forward, state.arguments)

    def call(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
        with running(self.pair, self.state):
            return function(self.state.owner, **arguments) if self.pair.takes_self(function) else function(**arguments)

    def returned(self) -> dict[str, Any]:
        """What the forward pass returned, by the names in its `return`."""
        return named(self.result, self.pair.forward_returns)

    def outputs(self) -> dict[str, np.ndarray]:
        """The arrays that the forward pass returned, and then those that it stored."""
        stored = {f"self.{name}": value for name, value in getattr(self.state.owner, "__dict__", {}).items()}
        values = self.returned()
        for name, value in list(values.items()):
            if isinstance(value, dict) and len(values) == 1:
                values |= {f"{name}[{key!r}]": part for key, part in value.items() if isinstance(key, str)}
        arrays = {name: stacked(value) for name, value in (values | stored).items()}
        return {name: array for name, array in arrays.items() if array is not None}


def named(result: Any, names: list[str]) -> dict[str, Any]:
    """The parts of a result, under the names that the `return` has for them where those are plain."""
    is_several = isinstance(result, tuple) or (isinstance(result, list) and len(result) == len(names) > 1)
    parts = list(result) if is_several else [result]
    names = names if len(names) == len(parts) else [""] * len(parts)
    plain = [name.removeprefix("self.") if "(" not in name and " " not in name else "" for name in names]
    return {
        name or ("result" if len(parts) == 1 else f"result[{k}]"): part
        for k, (name, part) in enumerate(zip(plain, parts))
    }
