"""The three styles that learners write in: how to recognise each, call it, and name its gradients."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, ClassVar, Self

import numpy as np

from minigrad.testing.learners.courses.problem import GATES, Problem, columns
from minigrad.testing.learners.functions import is_stub
from minigrad.testing.learners.sandbox import Unwritten, guarded

Gradients = dict[str, np.ndarray]


class Malformed(Exception):
    """A function returns something other than what its convention asks for."""


@dataclass(frozen=True)
class Convention:
    """A learner's forward and backward functions, and how they lay out their arrays."""

    cell: str
    namespace: Any
    order: str = GATES  # of the column blocks in the learner's weights

    name: ClassVar[str]
    step: ClassVar[str]  # the middle of the one-step helpers' names

    @property
    def names(self) -> dict[str, str]:
        """The learner's name for the gradient of each of x, h0, Wx, Wh and b that has one to itself."""
        return {"x": "dx", "h0": "dh0", "Wx": "dWx", "Wh": "dWh", "b": "db"}

    def key(self, name: str) -> str:
        """What a gradient belongs to: x, h0, Wx, Wh or b, or else W or b of a single gate."""
        return next((key for key in self.names if self.names[key] == name), name[1])

    def layouts(self) -> Iterator[Self]:
        """Each way that the weights may be laid out, the usual one first."""
        for order in permutations(self.order) if self.cell == "lstm" else [self.order]:
            yield replace(self, order="".join(order))

    def adapt(self, problem: Problem) -> Problem:
        """The problem, with zeros for the initial states that this code cannot be given."""
        return replace(problem, c0=np.zeros_like(problem.c0))

    def arrange(self, arrays: Gradients) -> Gradients:
        """Copies of arrays shaped like x, h0, Wx, Wh and b, in the learner's layout, under their gradients' names."""
        H = len(arrays["Wh"])
        picked = columns(self.order, H) if self.cell == "lstm" else np.arange(H)
        arrays = arrays | {key: arrays[key][..., picked] for key in ("Wx", "Wh", "b")}
        return {name: arrays[key].copy() for key, name in self.names.items()}

    def batch_first(self, array: np.ndarray) -> np.ndarray:
        """One of the learner's sequences as (N, T, size), or one of their states as (N, H)."""
        return array

    def upstream(self, dhs: np.ndarray) -> np.ndarray:
        """A copy of an (N, T, H) gradient in the learner's layout."""
        return dhs.copy()

    def function(self, direction: str) -> Callable[..., Any]:
        """The learner's forward or backward function."""
        name = f"{self.cell}_{direction}"
        helper = f"{self.cell}_{self.step}_{direction}"
        function = getattr(self.namespace, name, None)
        if not callable(function):
            raise Unwritten(f"there is no {name}")
        if helper in names_used(function) and is_stub(getattr(self.namespace, helper, None)):
            raise Unwritten(f"{helper} is still a stub")
        return function

    def forward(self, given: Gradients, problem: Problem, earlier: Any) -> tuple[Any, Any]:
        """The hidden states, and what backward needs. `given` is from `arrange`; `earlier` is the last such cache."""
        function = self.function("forward")
        with guarded():
            result = function(*self.arguments(given))
        if result is not None and not (isinstance(result, tuple | list) and len(result) > 1):
            raise Malformed(f"{self.cell}_forward must return the hidden states first and the cache last")
        return (None, None) if result is None else (result[0], result[-1])

    def arguments(self, given: Gradients) -> tuple[Any, ...]:
        """What the forward function takes."""
        return tuple(given.values())

    def backward(self, dhs: np.ndarray, cache: Any, like: Gradients) -> dict[str, Any]:
        """The gradients, under the names in `like`."""
        function = self.function("backward")
        with guarded():
            result = function(dhs, cache)
        return {} if result is None else self.unpack(result, like)

    def unpack(self, result: Any, like: Gradients) -> dict[str, Any]:
        """Names what the backward function returned."""
        if isinstance(result, Mapping):
            return by_name(result, like)
        if not isinstance(result, tuple | list) or len(result) != len(like):
            raise Malformed(f"{self.cell}_backward must return the gradients {', '.join(like)}")
        return dict(zip(like, result))


@dataclass(frozen=True)
class Cs231n(Convention):
    """Functions of batch-first arrays."""

    order: str = "ifog"
    name = "cs231n"
    step = "step"


@dataclass(frozen=True)
class Coursera(Convention):
    """Functions of (size, N, T) arrays and a dict of weights, with one matrix to a gate."""

    hidden_first: bool = True
    name = "coursera"
    step = "cell"

    @property
    def names(self) -> dict[str, str]:
        weights = {"Wx": "dWax", "Wh": "dWaa", "b": "dba"} if self.cell == "rnn" else {}
        return {"x": "dx", "h0": "da0"} | weights

    def layouts(self) -> Iterator[Self]:
        yield self
        yield replace(self, hidden_first=False)

    def arrange(self, arrays: Gradients) -> Gradients:
        Wx, Wh, b = arrays["Wx"].T, arrays["Wh"].T, arrays["b"][:, None]
        arranged = {"dx": arrays["x"].transpose(2, 0, 1), "da0": arrays["h0"].T}
        if self.cell == "rnn":
            arranged |= {"dWax": Wx, "dWaa": Wh, "dba": b}
        else:
            W = np.hstack([Wh, Wx] if self.hidden_first else [Wx, Wh])
            for letter, gate in zip("fico", "figo"):
                rows = columns(gate, Wh.shape[1])
                arranged |= {f"dW{letter}": W[rows], f"db{letter}": b[rows]}
        return {name: array.copy() for name, array in arranged.items()}

    def batch_first(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, 0, -1)

    def upstream(self, dhs: np.ndarray) -> np.ndarray:
        return dhs.transpose(2, 0, 1).copy()

    def arguments(self, given: Gradients) -> tuple[Any, ...]:
        parameters = {name[1:]: array for name, array in given.items()}
        x, a0 = parameters.pop("x"), parameters.pop("a0")
        Y = 6
        Wy = np.linspace(-1, 1, Y * len(a0)).reshape(Y, -1)
        return x, a0, parameters | {"Wya" if self.cell == "rnn" else "Wy": Wy, "by": np.zeros((Y, 1))}


@dataclass(frozen=True)
class Book(Convention):
    """A layer object that keeps its own state, cache and gradients."""

    name = "book"

    @property
    def names(self) -> dict[str, str]:
        return super().names | {"x": "dxs", "h0": "dh"}

    @property
    def layer(self) -> Any:
        """The learner's class."""
        return getattr(self.namespace, f"Time{self.cell.upper()}")

    @property
    def states(self) -> int:
        """How many of h and c the layer can be given."""
        setter = getattr(self.layer, "set_state", None)
        counts = (2, 1) if self.cell == "lstm" else (1,)
        return next((count for count in counts if takes(setter, 1 + count)), 0)

    def adapt(self, problem: Problem) -> Problem:
        return replace(problem, h0=problem.h0 * (self.states > 0), c0=problem.c0 * (self.states > 1))

    def function(self, direction: str) -> Callable[..., Any]:
        method = getattr(self.layer, direction, None)
        if not callable(method):
            raise Unwritten(f"Time{self.cell.upper()} has no {direction} method")
        step = getattr(self.namespace, self.cell.upper(), None)
        if direction in names_used(method) and is_stub(getattr(step, direction, None)):
            raise Unwritten(f"{self.cell.upper()}.{direction} is still a stub")
        return method

    def forward(self, given: Gradients, problem: Problem, earlier: Any) -> tuple[Any, Any]:
        xs, h, *weights = given.values()
        forward = self.function("forward")
        options = {"stateful": True} if self.states and takes(self.layer, 3, stateful=True) else {}
        with guarded():
            layer = self.layer(*weights, **options) if earlier is None else earlier
            if self.states:
                layer.set_state(*(h.copy(), problem.c0.copy())[: self.states])
            elif hasattr(layer, "reset_state"):
                layer.reset_state()
            return forward(layer, xs), layer

    def backward(self, dhs: np.ndarray, cache: Any, like: Gradients) -> dict[str, Any]:
        backward = self.function("backward")
        with guarded():
            dxs, dh, grads = backward(cache, dhs), getattr(cache, "dh", None), getattr(cache, "grads", [None] * 3)
        if not isinstance(grads, tuple | list) or len(grads) != 3:
            raise Malformed("backward must leave [dWx, dWh, db] in .grads")
        if dxs is None and not any(np.any(grad) for grad in grads):
            return {}
        return dict(zip(like, (dxs, dh, *grads)))


def recognise(namespace: Any) -> Iterator[Convention]:
    """The implementations in a module that have a course's names and numbers of arguments."""
    for cell in ("rnn", "lstm"):
        layer = getattr(namespace, f"Time{cell.upper()}", None)
        if takes(layer, 3):
            yield Book(cell, namespace)
        forward, backward = (getattr(namespace, f"{cell}_{direction}", None) for direction in ("forward", "backward"))
        if (backward is None or takes(backward, 2)) and (takes(forward, 3) or takes(forward, 5)):
            yield Coursera(cell, namespace) if takes(forward, 3) else Cs231n(cell, namespace)


def takes(function: Any, count: int, **keywords: Any) -> bool:
    """Whether `function` can be called with `count` positional arguments."""
    try:
        inspect.signature(function).bind(*range(count), **keywords)
    except (TypeError, ValueError):
        return False
    return True


def names_used(function: Any) -> tuple[str, ...]:
    """The globals and attributes that a function's body mentions."""
    return function.__code__.co_names if inspect.isfunction(function) else ()


def by_name(result: Mapping[Any, Any], like: Gradients) -> dict[str, Any]:
    """Picks the gradients out of a dict whose keys may be spelt otherwise, such as `da_0`."""
    aliases = {"dwg": "dwc", "dbg": "dbc", "dwu": "dwi", "dbu": "dbi"}
    spelt = {str(key).replace("_", "").lower(): value for key, value in result.items()}
    rest = {aliases.get(key, key): value for key, value in spelt.items()}
    named = {name: rest.pop(name.lower(), None) for name in like}
    for name in like:
        same_shape = [key for key, value in rest.items() if getattr(value, "shape", None) == like[name].shape]
        if named[name] is None and len(same_shape) == 1:
            named[name] = rest.pop(same_shape[0])
    return named
