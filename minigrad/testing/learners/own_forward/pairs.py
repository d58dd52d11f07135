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

from minigrad.testing.learners.functions import definition, names_in, reachable, returned_names, their_functions
from minigrad.testing.learners.repair.functions import runs_backwards

WRITTEN_FOR_US = "minigrad_check"  # the function that a learner adds when we cannot find out what to call
BACKWARD = re.compile(r"(?i)(?!.*(check|clip|zero|reset|numer|test|callback|init|apply))(.*(back|bptt|bprop|bwd))")
FORWARD = re.compile(r"(?i)(?!.*back).*(forward|fwd|fprop|feed|predict|__call__)")
CELLS = re.compile(r"(?i)lstm|gru|rnn|recurr")


@dataclass(frozen=True)
class Pair:
    """Two functions, or two methods of `owner`. They are one and the same where a single function does both."""

    owner: type | None
    forward: FunctionType
    backward: FunctionType

    @property
    def is_joint(self) -> bool:
        return self.forward is self.backward

    @property
    def title(self) -> str:
        names = dict.fromkeys(function.__name__ for function in (self.forward, self.backward))
        return (f"{self.owner.__name__}." if self.owner else "") + " and ".join(names)

    @cached_property
    def is_recurrent(self) -> bool:
        return bool(CELLS.search(self.title)) or has_backward_loop(self.backward)

    @cached_property
    def names_read(self) -> set[str]:
        """Every global that a call may read."""
        return {name for start in (self.forward, self.backward) for f in reachable(start) for name in names_in(f)}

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
    forwards = [function for function in functions if FORWARD.match(function.__name__)]
    for backward in functions:
        is_named = BACKWARD.match(backward.__name__)
        if is_named or (has_backward_loop(backward) and backward not in forwards):
            name = re.sub(r"back(ward)?s?", "forward", backward.__name__.lower())
            ranked = sorted(forwards, key=lambda f: -SequenceMatcher(None, name, f.__name__.lower()).ratio())
            twins = [forward for forward in ranked if forward.__name__.lower() == name]
            pairs, joint = [Pair(owner, f, backward) for f in twins or ranked[:2]], Pair(owner, backward, backward)
            if is_named and "forward" not in backward.__name__.lower():
                yield pairs if twins else [*pairs, joint]
            else:
                yield [joint, *pairs]


def has_backward_loop(function: FunctionType) -> bool:
    """Whether the function counts down and adds things up or multiplies matrices, as a backward pass does."""
    tree = definition(function)
    if tree is None:
        return "reversed" in names_in(function)
    loops = [node for node in ast.walk(tree) if isinstance(node, ast.For) and runs_backwards(node)]
    return any(re.search(r"dot\(|@|matmul|outer|back", ast.unparse(loop)) for loop in loops)
