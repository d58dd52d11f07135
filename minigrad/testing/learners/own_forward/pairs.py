"""Finds the backward passes in a module, and the forward passes that they may belong to."""

import ast
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from types import FunctionType
from typing import Any

from minigrad.testing.learners.functions import (
    definition,
    globals_of,
    names_in,
    reachable,
    returned_names,
    their_functions,
)
from minigrad.testing.learners.own_forward.nests import is_data
from minigrad.testing.learners.repair.functions import runs_backwards

WRITTEN_FOR_US = "minigrad_check"  # the function that a learner adds when we cannot find out what to call
BACKWARD = re.compile(
    r"(?i)(?!.*(check|clip|zero|reset|numer|test|callback|init|apply|update|norm|sig|tanh|relu)).*(back|bptt|bprop|bwd|grad(ient)?s?$)"
)
FORWARD = re.compile(r"(?i)(?!.*back).*(forward|fwd|fprop|feed|predict|__call__)")
LOSS = re.compile(r"(?i)loss|cost")
CELLS = re.compile(r"(?i)lstm|gru|rnn|recurr")


@dataclass(frozen=True)
class Pair:
    """Two functions, or two methods of `owner`. They are one and the same where a single function does both."""

    owner: type | None
    forward: FunctionType
    backward: FunctionType
    by_step: bool = False  # whether forward is called once for each step, and backward once for them all

    @property
    def is_joint(self) -> bool:
        return self.forward is self.backward

    @property
    def title(self) -> str:
        names = dict.fromkeys(function.__name__ for function in (self.forward, self.backward))
        return (f"{self.owner.__name__}." if self.owner else "") + " and ".join(names)

    @cached_property
    def is_recurrent(self) -> bool:
        return bool(CELLS.search(self.title)) or has_backward_loop(self.backward) or "bptt" in self.title

    @cached_property
    def names_read(self) -> set[str]:
        """Every global that a call may read."""
        return {name for f in self.functions for name in names_in(f)} | {name for *_, name in self.bound_defaults}

    @cached_property
    def functions(self) -> list[FunctionType]:
        return list(dict.fromkeys([*reachable(self.forward), *reachable(self.backward)]))

    @cached_property
    def bound_defaults(self) -> list[tuple[FunctionType, int, str]]:
        """Each default that is a global, as in `def forward(x, p=parameters)`: its function, position and name."""
        names = {id(value): name for name, value in self.forward.__globals__.items() if is_data(value)}
        defaults = ((f, k, value) for f in self.functions for k, value in enumerate(f.__defaults__ or ()))
        return [(function, k, names[id(value)]) for function, k, value in defaults if id(value) in names]

    @cached_property
    def strays(self) -> set[str]:
        """The arguments of the forward pass that the backward pass reads as globals."""
        return set() if self.is_joint else set(argument_names(self.forward)) & globals_of(self.backward)

    @cached_property
    def forward_returns(self) -> list[str]:
        return returned_names(self.forward)

    @cached_property
    def backward_returns(self) -> list[str]:
        return returned_names(self.backward)

    def parameters(self, place: str) -> list[inspect.Parameter]:
        """What "init", "forward" or "backward" takes, without `self`."""
        init = inspect.getattr_static(self.owner, "__init__") if self.owner else None
        function = {"init": init, "forward": self.forward, "backward": self.backward}[place]
        if not isinstance(function, FunctionType):
            return []
        is_method = self.owner and not isinstance(inspect.getattr_static(self.owner, function.__name__), staticmethod)
        every = list(inspect.signature(function).parameters.values())[bool(is_method) :]
        return [p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def find_pairs(namespace: dict[str, Any]) -> list[list[Pair]]:
    """For each backward pass, its likely pairs. One that calls another comes before it."""
    if ours := their_functions(namespace.get(WRITTEN_FOR_US)):
        return [[Pair(None, ours[0], ours[0])]]
    values = list(namespace.values())
    functions = list(
        dict.fromkeys(f for value in values if not isinstance(value, type) for f in their_functions(value))
    )
    classes = dict.fromkeys(value for value in values if isinstance(value, type))
    found = [*pairs_among(None, functions), *(p for c in classes for p in pairs_among(c, their_functions(c)))]
    found = [pairs for pairs in found if pairs[0].backward.__globals__ is namespace] or found
    return sorted(found, key=lambda pairs: (not pairs[0].is_recurrent, -len(reachable(pairs[0].backward))))


def pairs_among(owner: type | None, functions: list[FunctionType]) -> Iterator[list[Pair]]:
    for backward in functions:
        name, joint = backward.__name__.lower(), Pair(owner, backward, backward)
        if BACKWARD.match(name) and "forward" not in name:
            pairs = [Pair(owner, forward, backward) for forward in forwards_for(backward, functions)]
            if owner and pairs and has_loop(backward) and not has_loop(pairs[0].forward):
                pairs.append(Pair(owner, pairs[0].forward, backward, by_step=True))
            yield [*pairs, joint]
        elif BACKWARD.match(name) or (has_backward_loop(backward) and not FORWARD.match(name)):
            yield [joint, *(Pair(owner, forward, backward) for forward in forwards_for(backward, functions))]


def forwards_for(backward: FunctionType, functions: list[FunctionType]) -> list[FunctionType]:
    """The function with the matching name. Failing that, the two nearest, and any loss that takes the same things."""
    name = re.sub(r"back(ward)?s?", "forward", backward.__name__.lower())
    others = [function for function in functions if function is not backward]
    if twins := [function for function in others if function.__name__.lower() == name]:
        return twins
    forwards = [function for function in others if FORWARD.match(function.__name__)]
    forwards.sort(key=lambda function: -SequenceMatcher(None, name, function.__name__.lower()).ratio())
    losses = [f for f in others if LOSS.search(f.__name__) and argument_names(f) == argument_names(backward)]
    return [*forwards[:1], *losses, *forwards[1:2]]


def argument_names(function: FunctionType) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def has_loop(function: FunctionType) -> bool:
    tree = definition(function)
    return tree is not None and any(isinstance(node, ast.For | ast.While) for node in ast.walk(tree))


def has_backward_loop(function: FunctionType) -> bool:
    """Whether the function counts down and adds things up or multiplies matrices, as a backward pass does."""
    tree = definition(function)
    if tree is None:
        return "reversed" in names_in(function)
    loops = [node for node in ast.walk(tree) if isinstance(node, ast.For | ast.While) and runs_backwards(node)]
    return any(re.search(r"dot\(|@|matmul|outer|back", ast.unparse(loop)) for loop in loops)
