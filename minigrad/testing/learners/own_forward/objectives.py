"""What a backward pass might take, and what it would then be the gradient of.

Every objective is held as its gradient with respect to the forward pass's outputs, which is all that the chain rule
needs. A backward pass that takes targets has a loss built in, so the usual losses are each tried.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain, islice, product
from typing import Any

import numpy as np

from minigrad.testing.learners.nests import stacked
from minigrad.testing.learners.own_forward.calls import ForwardRun
from minigrad.testing.learners.own_forward.guesses import Role, role_of, size_hint
from minigrad.testing.learners.own_forward.pairs import LOSS
from minigrad.testing.learners.own_forward.slopes import Arrays, Slopes

MOST_READINGS = 300
GRADIENT = re.compile(r"(?i)(?!data)d|.*(grad|delta|err|diff|upstream)")
PARTS: dict[str, Any] = {"{}": ..., "the last step of {}": -1, "the last step of each {}": np.s_[:, -1]}


class ObjectiveKind(Enum):
    UPSTREAM = auto()  # backward is handed the gradient of an output
    OWN_LOSS = auto()  # the forward pass works out a loss
    GUESSED_LOSS = auto()  # backward is handed targets


@dataclass(frozen=True)
class Objective:
    kind: ObjectiveKind
    text: str
    upstream: Arrays


@dataclass(frozen=True)
class Argument:
    """One guess for one argument of the backward pass, with the objectives that it would imply."""

    label: str  # the same for other sizes
    value: Callable[[ForwardRun], Any]
    objectives: tuple[Objective, ...] = ()


@dataclass(frozen=True)
class Interpretation:
    """A guess for every argument of the backward pass, and one objective."""

    arguments: dict[str, Argument]
    objective: Objective

    @property
    def label(self) -> tuple[str, ...]:
        return self.objective.text, *(argument.label for argument in self.arguments.values())

    @property
    def has_zero(self) -> bool:
        return any(argument.label == "zero" for argument in self.arguments.values())

    def doubled(self) -> "Interpretation":
        """With twice the upstream gradient."""

        def twice(argument: Argument) -> Argument:
            return replace(argument, value=lambda run: 2 * argument.value(run)) if argument.objectives else argument

        return replace(self, arguments={name: twice(argument) for name, argument in self.arguments.items()})


def readings(slopes: Slopes) -> Iterator[list[Interpretation]]:
    """The readings, in groups that share their arguments."""
    pair, run = slopes.call.pair, slopes.run()
    parameters = [] if pair.is_joint else pair.parameters["backward"]
    options = {p.name: list(arguments_for(p.name, p.default is p.empty, slopes, run)) for p in parameters}
    options = {name: found for name, found in options.items() if found}
    for choice in islice(product(*options.values()), MOST_READINGS):
        implied = [argument.objectives for argument in choice if argument.objectives]
        if not implied:
            objectives = list(own_losses(slopes, run))
        elif len(implied) == 1:
            objectives = list(implied[0])
        else:
            firsts = [found[0] for found in implied]
            upstream = {key: g for objective in firsts for key, g in objective.upstream.items()}
            is_valid = len(upstream) == len(firsts) and all(o.kind is ObjectiveKind.UPSTREAM for o in firsts)
            objectives = (
                [Objective(ObjectiveKind.UPSTREAM, " and ".join(o.text for o in firsts), upstream)] if is_valid else []
            )
        if objectives:
            yield [Interpretation(dict(zip(options, choice)), objective) for objective in objectives]


def own_losses(slopes: Slopes, run: ForwardRun) -> Iterator[Objective]:
    """The numbers that the forward pass gives. If it was handed targets and gives no loss, the usual losses."""
    for key, output in slopes.outputs.items():
        if (output.size == 1 and key in run.returned()) or LOSS.search(key):
            # A loss that is worked out apart, for display, is often a mean where backward takes the sum.
            is_apart = not run.pair.is_joint and LOSS.search(run.pair.forward.__name__)
            yield Objective(
                ObjectiveKind.GUESSED_LOSS if is_apart else ObjectiveKind.OWN_LOSS, key, {key: np.ones(output.shape)}
            )
    for name, targets in slopes.start.arrays().items():
        for key, output in slopes.outputs.items():
            if role_of(name.split(".")[-1]) is Role.TARGET and targets.size == output.size:
                for text, g in losses(output, targets.reshape(output.shape), class_axes(output)[0]):
                    yield Objective(ObjectiveKind.GUESSED_LOSS, text.format(key), {key: g})


def arguments_for(name: str, is_required: bool, slopes: Slopes, run: ForwardRun) -> Iterator[Argument]:
    """The guesses for one argument of the backward pass. None at all leaves it at its default."""
    role, given, returned = role_of(name), run.state.arguments, run.returned()
    is_gradient = bool(GRADIENT.match(name)) and role not in (Role.SIZE, Role.RATE)
    results, inputs = list(map(result_named, returned)), list(map(input_named, given))
    known = [*results, *inputs]
    handed_on = [result for k, result in enumerate(results) if run.pair.handed_on.get(name) == k and not is_gradient]
    if same := handed_on or [a for a in known if a.label == name] or [a for a in known if is_alike(a.label, name)]:
        yield same[0]
        if name in given or not (role is Role.TARGET or re.search(r"(?i)out", name)):
            return  # a caller may also turn the output into its gradient, and pass it under the same name
    if not is_required and not (is_gradient or role is Role.TARGET):
        return
    if role is Role.RATE:
        yield Argument("rate", lambda run: 0.125)
    elif role in (Role.SIZE, Role.COUNT) and not is_gradient:
        size = slopes.call.sizes[size_hint(name) or "T"] if role is Role.SIZE else 1
        yield Argument("size", lambda run: size)
    elif is_gradient:
        yield from upstreams(name, slopes, run)
        yield Argument("zero", lambda run: 0.0)
    else:
        # What backward takes under forward's own name for it is not taken again under another.
        spare = [a for a in inputs if a.label not in [p.name for p in run.pair.parameters["backward"]]]
        alike = [argument for argument in spare if role_of(argument.label) is role]
        whole = [Argument("result", lambda run: run.result)] if len(results) > 1 else []
        arrays = [argument for argument in results if stacked(returned[argument.label]) is not None]
        caches = [argument for argument in results if argument not in arrays]
        if role is Role.STATE:  # an array is likelier than a cache, and one with a state's name likeliest
            arrays, caches = [*sorted(arrays, key=lambda a: role_of(a.label) is not role), *caches[::-1]], []
        is_prediction = re.search(r"(?i)pred|hat|prob|out", name)
        if role is Role.TARGET and not is_prediction:
            yield from alike or targets(name, slopes, run)
        elif role in (Role.INPUT, Role.PARAMETERS, Role.WEIGHT, Role.BIAS) and alike:
            yield from alike
        elif is_prediction and role in (Role.TARGET, Role.UNKNOWN) and arrays:
            yield from chain(arrays, caches[::-1], whole, alike, upstreams(name, slopes, run))
        else:
            yield from chain(caches[::-1], arrays, whole, alike)
            if role is Role.UNKNOWN or not (alike or role in (Role.STATE, Role.CACHE)):  # its name told us nothing
                yield from chain(upstreams(name, slopes, run), targets(name, slopes, run), spare)


def result_named(name: str) -> Argument:
    return Argument(name, lambda run: run.returned()[name])


def input_named(name: str) -> Argument:
    return Argument(name, lambda run: run.state.arguments[name])


def array_argument(label: str, array: np.ndarray, objectives: tuple[Objective, ...]) -> Argument:
    """A copy for each call, since backward may write into it. An array with no axes is given as a number."""
    return Argument(label, lambda run: array.copy()[()], objectives)


def is_alike(label: str, name: str) -> bool:
    """`h`, `hs` and `h_s` are alike, and so are `hidden_states` and `rnn_hidden_states`."""
    stems = {text.replace("_", "").rstrip("s") or text for text in (label, name)}
    return len(stems) == 1 or (len(label) > 3 and name.endswith(f"_{label}") and not GRADIENT.match(name))


def parts(outputs: Arrays) -> Iterator[tuple[str, str, Any, np.ndarray]]:
    """Each output whole and at its last step: its key, its description, the index, and the part."""
    for (text, index), (key, output) in product(PARTS.items(), outputs.items()):
        if index is ... or output.ndim > (1 if index == -1 else 2):
            yield key, text.format(key), index, output[index]


def placed(g: np.ndarray, index: Any, like: np.ndarray) -> np.ndarray:
    whole = np.zeros(like.shape)
    whole[index] = g
    return whole


def upstreams(name: str, slopes: Slopes, run: ForwardRun) -> Iterator[Argument]:
    """A random gradient for an output. What forward only stores counts if it returns no array."""
    returned = {key: output for key, output in slopes.outputs.items() if not key.startswith("self.")}
    for key, text, index, part in parts(returned or slopes.computed()):
        g = slopes.rng(name + key, 3).normal(size=part.shape)
        meanings = {text: g}
        # Backward often starts before a softmax or sigmoid, whose slope the loss has already taken care of.
        if (axis := probability_axis(part)) is not None:
            g = g - g.mean(axis=axis, keepdims=True)
            meanings = {text: g, f"{text} before its softmax": g / part}
        elif is_fractions(part):
            meanings[f"{text} before its sigmoid"] = g / (part * (1 - part))
        objectives = tuple(
            Objective(ObjectiveKind.UPSTREAM, t, {key: placed(m, index, slopes.outputs[key])})
            for t, m in meanings.items()
        )
        for form, value in forms(g, slopes):
            yield array_argument(f"gradient {form}", value, objectives)


def targets(name: str, slopes: Slopes, run: ForwardRun) -> Iterator[Argument]:
    """Targets for an output, as one-hot arrays and as indices."""
    for key, text, index, part in parts(slopes.computed()):
        for axis in class_axes(part):
            rng = slopes.rng(name + key, 4)
            scores = rng.random(part.shape)
            is_single = part.ndim == 0 or part.shape[axis] == 1
            wanted = np.asarray(scores > 0.5 if is_single else scores == scores.max(axis, keepdims=True), float)
            objectives = tuple(
                Objective(ObjectiveKind.GUESSED_LOSS, loss.format(text), {key: placed(g, index, slopes.outputs[key])})
                for loss, g in losses(part, wanted, axis)
            )
            indices = [] if is_single else squeezed(wanted.argmax(axis), slopes)
            for form, value in [*((f"indices {form}", value) for form, value in indices), *forms(wanted, slopes)]:
                yield array_argument(f"targets {axis} {form}", value, objectives)


def squeezed(array: np.ndarray, slopes: Slopes) -> list[tuple[str, np.ndarray]]:
    """The array without its axes of length 1. In a sequence of one step, any one of them may be time, and stay."""
    ones = {axis for axis, size in enumerate(array.shape) if size == 1}
    choices = [ones, *(ones - {axis} for axis in ones if slopes.call.sizes["T"] == 1)]
    return [(f"without axes {sorted(axes)}", np.squeeze(array, tuple(axes))) for axes in choices]


def forms(array: np.ndarray, slopes: Slopes) -> Iterator[tuple[str, np.ndarray]]:
    yield "as it is", array
    yield from ((form, value) for form, value in squeezed(array, slopes) if value.ndim < array.ndim)
    if array.ndim == 1:
        yield "as a column", array[:, None]


def losses(output: np.ndarray, wanted: np.ndarray, axis: int) -> Iterator[tuple[str, np.ndarray]]:
    """The usual losses, each with its gradient."""
    if probability_axis(output) is not None:
        yield "the cross-entropy of {}", -wanted / output
    elif output.ndim:
        e = np.exp(output - output.max(axis, keepdims=True))
        yield "the cross-entropy of the softmax of {}", e / e.sum(axis, keepdims=True) - wanted
    yield "half the squared error of {}", output - wanted
    if is_fractions(output):
        yield "the binary cross-entropy of {}", (output - wanted) / (output * (1 - output))
    else:
        yield "the binary cross-entropy of the sigmoid of {}", 1 / (1 + np.exp(-output)) - wanted


def is_fractions(array: np.ndarray) -> bool:
    return bool(np.all((array > 0) & (array < 1)))


def probability_axis(array: np.ndarray) -> int | None:
    """The axis along which the array holds probabilities, if it does."""
    axes = range(array.ndim) if is_fractions(array) else ()
    return next((axis for axis in axes if np.allclose(array.sum(axis), 1, atol=1e-4)), None)


def class_axes(array: np.ndarray) -> list[int]:
    if (axis := probability_axis(array)) is not None:
        return [axis]
    return [-1, -2] if array.ndim > 1 else [-1]
