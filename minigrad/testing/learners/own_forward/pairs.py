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
    attributes_made,
    definition,
    globals_of,
    is_stub,
    members_of,
    names_in,
    reachable,
    returned_names,
    their_functions,
)
from minigrad.testing.learners.nests import is_data
from minigrad.testing.learners.own_forward.call_sites import handed_on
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
    loss: FunctionType | None = None  # a method between the two that is handed the targets, if backward takes nothing

    @property
    def is_joint(self) -> bool:
        return self.forward is self.backward

    @property
    def is_written_for_us(self) -> bool:
        return self.backward.__name__ == WRITTEN_FOR_US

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

    @cached_property
    def handed_on(self) -> dict[str, int]:
        """The parameters of backward that the learner's own calls fill with a result of forward, with its position."""
        return handed_on(self.forward, self.backward, [p.name for p in self.parameters["backward"]])

    @cached_property
    def setups(self) -> dict[FunctionType, bool]:
        """The other methods that set something which the forward pass reads, and whether it would lack it without."""
        methods = list(filter(self.takes_self, their_functions(self.owner)))
        starts = [self.forward, *(method for method in methods if method.__name__ == "__init__")]
        running = [function for start in starts for function in reachable(start) if function in methods]
        read = {name for function in reachable(self.forward) for name in names_in(function)}
        lacking = read.difference(*map(attributes_made, running))
        others = [f for f in methods if f not in running and not {self.forward, self.backward} & set(reachable(f))]
        setups = {}
        # One that takes the least comes first, so that `initialize()` is preferred to `load(path)`.
        for method in sorted(others, key=lambda method: (len(argument_names(method)), -len(attributes_made(method)))):
            made = attributes_made(method) & lacking
            is_reset = attributes_made(method, with_blanks=True) & read or "setattr" in names_in(method)
            if made or (is_reset and len(argument_names(method)) == 1):
                setups[method] = bool(made)
                lacking -= made
        return setups

    def stub(self, with_steps: bool) -> FunctionType | None:
        """A pass that is yet to be written, or a step of one. An abstract method would have raised, had it run."""
        steps = [f for f in self.functions if FORWARD.match(f.__name__) or BACKWARD.match(f.__name__)]
        steps = [f for f in steps if with_steps and "NotImplementedError" not in names_in(f)]
        passes = [] if self.is_written_for_us else [self.forward, self.backward]
        return next(filter(is_stub, [*passes, *steps]), None)

    def takes_self(self, function: object) -> bool:
        """Whether a function is a method of the owner, and not a static one."""
        return self.owner is not None and any(function is member for member in members_of(self.owner))

    @cached_property
    def unpacked(self) -> dict[str, list[str]]:
        """`{"params": ["U", "V", "W"]}` if the forward pass has the line `U, V, W = params`."""
        tree, found = definition(self.forward), dict[str, list[str]]()
        for node in ast.walk(tree) if tree else ():
            match node:
                case ast.Assign(targets=[ast.Tuple(elts=parts) | ast.List(elts=parts)], value=ast.Name(id=name)):
                    found.setdefault(name, [ast.unparse(part) for part in parts])
        return found

    @cached_property
    def parameters(self) -> dict[str, list[inspect.Parameter]]:
        """What "init", "forward", "backward" and each of the `setups` take, without `self`."""
        init = inspect.getattr_static(self.owner, "__init__") if self.owner else None
        functions = {"init": init, "forward": self.forward, "backward": self.loss or self.backward}
        functions |= {setup_place(setup): setup for setup in self.setups}
        return {place: self._parameters_of(function) for place, function in functions.items()}

    def _parameters_of(self, function: object) -> list[inspect.Parameter]:
        if not isinstance(function, FunctionType):
            return []
        every = list(inspect.signature(function).parameters.values())[self.takes_self(function) :]
        plain = [p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        if every and every[-1].kind is every[-1].VAR_KEYWORD and (tree := definition(function)):
            keys = dict.fromkeys(re.findall(rf"\b{every[-1].name}\['([A-Za-z]\w*)'\]", ast.unparse(tree)))
            plain += [inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY) for key in keys]
        return plain


def setup_place(method: FunctionType) -> str:
    """Its key in `Pair.parameters`, which cannot be taken for "init"."""
    return f"{method.__name__}()"


def find_pairs(namespace: dict[str, Any]) -> list[list[Pair]]:
    """For each backward pass, its likely pairs. One that calls another comes before it."""
    if ours := their_functions(namespace.get(WRITTEN_FOR_US)):
        return [[Pair(None, ours[0], ours[0])]]
    values = list(namespace.values())
    methods = {value: their_functions(value) for value in values if isinstance(value, type)}
    # Notebooks write a method as a function in a later cell, and then attach it: `LSTM.backward = backward`.
    attached = {f for functions in methods.values() for f in functions if argument_names(f)[:1] == ("self",)}
    functions = list(dict.fromkeys(f for value in values for f in their_functions(value) if f is value))
    found = list(pairs_among(None, [function for function in functions if function not in attached]))
    found += [pairs for owner, group in methods.items() for pairs in pairs_among(owner, group)]
    found = [pairs for pairs in found if pairs[0].backward.__globals__ is namespace] or found
    return sorted(found, key=lambda pairs: (not pairs[0].is_recurrent, -len(reachable(pairs[0].backward))))


def pairs_among(owner: type | None, functions: list[FunctionType]) -> Iterator[list[Pair]]:
    for backward in functions:
        name, joint = backward.__name__.lower(), Pair(owner, backward, backward)
        if BACKWARD.match(name) and "forward" not in name:
            pairs = [Pair(owner, forward, backward) for forward in forwards_for(backward, functions)]
            if owner and pairs and count_loops(backward) and not count_loops(pairs[0].forward):
                pairs.append(Pair(owner, pairs[0].forward, backward, by_step=True))
            if owner and pairs and len(argument_names(backward)) == 1:
                losses = [f for f in functions if LOSS.search(f.__name__) and len(argument_names(f)) > 1]
                pairs += [Pair(owner, pairs[0].forward, backward, loss=loss) for loss in losses[:1]]
            yield [*pairs, joint] if count_loops(backward) > 1 or not pairs else pairs
        elif (
            BACKWARD.match(name)
            or holds_backward_pass(backward)
            or (not owner and LOSS.search(name) and is_stub(backward))
        ):
            yield [joint, *(Pair(owner, forward, backward) for forward in forwards_for(backward, functions))]


def forwards_for(backward: FunctionType, functions: list[FunctionType]) -> list[FunctionType]:
    """The function with the matching name. Failing that, the two nearest, and any loss that takes the same things."""
    name = re.sub(r"back(ward)?s?", "forward", backward.__name__.lower())
    others = [function for function in functions if function is not backward]
    if twins := [function for function in others if function.__name__.lower() == name]:
        return twins
    forwards = [function for function in others if FORWARD.match(function.__name__)]
    forwards.sort(key=lambda function: -SequenceMatcher(None, name, function.__name__.lower()).ratio())
    forwards.sort(key=lambda function: function.__name__ not in names_in(backward))  # first one that it calls itself
    losses = [f for f in others if LOSS.search(f.__name__) and argument_names(f) == argument_names(backward)]
    return [*forwards[:1], *losses, *forwards[1:2]]


def argument_names(function: FunctionType) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def count_loops(function: FunctionType) -> int:
    tree = definition(function)
    return sum(isinstance(node, ast.For | ast.While) for node in ast.walk(tree)) if tree else 0


def holds_backward_pass(function: FunctionType) -> bool:
    """A function that is named as a forward pass may merely read its input both ways, so it must sum gradients too."""
    tree = definition(function)
    sums_gradients = tree is not None and bool(re.search(r"\b(d|grad)\S* \+=", ast.unparse(tree)))
    return has_backward_loop(function) and (sums_gradients or not FORWARD.match(function.__name__))


def has_backward_loop(function: FunctionType) -> bool:
    """Whether the function counts down and adds things up or multiplies matrices, as a backward pass does."""
    tree = definition(function)
    if tree is None:
        return "reversed" in names_in(function)
    loops = [node for node in ast.walk(tree) if isinstance(node, ast.For | ast.While) and runs_backwards(node)]
    return any(re.search(r"dot\(|@|matmul|outer|back", ast.unparse(loop)) for loop in loops)
