"""What is fuzzed, and how one example of it is checked."""

import inspect
import re
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minigrad.testing.adapters.backward_passes import copies, on_numpy
from minigrad.testing.adapters.layers import call_of
from minigrad.testing.adapters.libraries import Library, PreparedCall, is_torch_op, library_for
from minigrad.testing.arguments import Function
from minigrad.testing.checking import gradcheck
from minigrad.testing.fuzzing import values
from minigrad.testing.fuzzing.examples import DrawnExample
from minigrad.testing.fuzzing.reproduction import ByName, Caller, reproduction
from minigrad.testing.verdicts import Report

DEFAULTS = {name: parameter.default for name, parameter in inspect.signature(gradcheck).parameters.items()}


class Case(NamedTuple):
    """An example, and the keywords of `gradcheck` that it has to itself, such as a layer's weights."""

    example: DrawnExample
    options: Mapping[str, Any] = {}

    @property
    def size(self) -> int:
        return sum(getattr(x, "nbytes", 1) for x in self.example.values())


@dataclass
class FuzzTarget:
    """A function or a layer, with the keywords of `gradcheck` that all its examples share."""

    f: Any
    options: dict[str, Any]
    caller: Caller

    def ordered(self, arguments: Mapping[str, Any]) -> DrawnExample:
        """In the order of f's parameters, if they are all named after those. Otherwise, in the order given."""
        parameters = _parameters_of(getattr(self.f, "forward", self.f))
        names = sorted(arguments, key=list(parameters).index) if arguments.keys() <= parameters.keys() else arguments
        described = arguments if isinstance(arguments, DrawnExample) else DrawnExample()
        return described.holding({name: arguments[name] for name in names})

    def check(self, case: Case) -> Report:
        f, options = self._call(case)
        return gradcheck(f, *case.example.values(), names=list(case.example), **options)

    def lines(self, case: Case) -> str:
        """Python that repeats `check`."""
        return reproduction(case.example, *self._call(case), self.caller)

    def _call(self, case: Case) -> tuple[Any, dict[str, Any]]:
        """The function for `gradcheck`, and the keywords that differ from its defaults."""
        example = case.example
        options = self.options | dict(case.options)
        for key, names in {"constant": example.constant, "symmetric": example.symmetric}.items():
            options[key] = tuple(i for i, name in enumerate(example) if name in names)
        f = _by_position(self.f, list(example))
        if f is not self.f:
            options["vjp"] = _by_position(options["vjp"], list(example), takes_g=True)
            options["like"] = _by_position(options["like"], list(example))
        return f, {key: value for key, value in options.items() if value != DEFAULTS[key]}

    def _prepared(self, example: DrawnExample) -> tuple[PreparedCall, Library]:
        f, args = _by_position(self.f, list(example)), list(example.values())
        library = library_for(f, args, self.options["library"])
        return call_of(f, args, library, self.options["vjp"])[0], library

    def weights(self, example: DrawnExample, reach: float, seed: int) -> dict[str, np.ndarray]:
        """New values for a layer's or a module's weights, near its own. Those that are frozen are left out."""
        call, rng = self._prepared(example)[0], np.random.default_rng(seed)
        own = {call.names[k]: x for k, x in enumerate(call.args) if k >= len(example) and (k,) not in call.constant}
        return {name: values.moved(rng, x, reach) if reach else np.array(x) for name, x in own.items()}

    def forward_error(self, example: DrawnExample) -> Exception | None:
        """What f itself raises for this example, when no gradient is asked for."""
        try:
            with np.errstate(all="ignore"):
                call, library = self._prepared(example)
                on_numpy(call.f, library)(*copies(call.args))
        except Exception as error:
            return error
        return None


def is_refusal(error: Exception) -> bool:
    """Whether someone meant this error: it comes from a `raise` statement, or says that a matrix is singular.

    Any other, such as an index that is out of range, may well be a bug. A failed assertion always says that it is one.
    """
    line = traceback.extract_tb(error.__traceback__)[-1].line  # empty if the source cannot be read
    is_meant = "LinAlgError" in type(error).__name__ or not line or re.search(r"\braise\b", line)
    return bool(is_meant) and not isinstance(error, AssertionError)


def _parameters_of(f: Function) -> dict[str, inspect.Parameter]:
    try:
        parameters = inspect.signature(f).parameters
    except (TypeError, ValueError):  # some built-in functions do not say
        return {}
    return {name: p for name, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _by_position(f: Any, names: list[str], takes_g: bool = False) -> Any:
    """f, made to take these arguments by position if they are its parameters but not its first positional ones."""
    parameters = [*_parameters_of(f).values()][takes_g:] if callable(f) else []
    if not set(names) <= {p.name for p in parameters}:
        return f
    in_place = [p.name == name and p.kind is not p.KEYWORD_ONLY for p, name in zip(parameters, names)]
    if all(in_place) or is_torch_op(f) or hasattr(f, "forward"):
        return f
    return ByName(f, ["g_"] * takes_g + names, takes_g + in_place.index(False))
