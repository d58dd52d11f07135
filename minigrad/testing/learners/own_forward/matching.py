"""Finds which array is the gradient of which, whether backward returns it, stores it, or applies it at once."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from typing import NamedTuple

import numpy as np

from minigrad.testing.learners.nests import arrays_in
from minigrad.testing.learners.own_forward.calls import ForwardRun, ForwardState, named
from minigrad.testing.learners.own_forward.objectives import GRADIENT, Interpretation, ObjectiveKind
from minigrad.testing.learners.own_forward.slopes import DIRECTIONS, Slopes
from minigrad.testing.learners.watching import variables_at_return

TOLERANCE, COARSE_TOLERANCE = 1e-4, 1e-3  # of a gradient's size. The second is for a forward pass in float32.
CONTAINERS = re.compile(r"(?i)self|result|model|net|p|.*param(eter)?s?|weights?|d?grad(ient)?s?|deriv\w*|steps|sums")
MARKS = re.compile(
    r"(?i)^(d_?[lejc](oss)?_?d_?|grad(ient)?s?_?|delta_?|d_?|g_?)|_?(grad(ient)?s?|diff|delta|update|d)$"
)


class Delivery(Enum):
    RETURNED = "returned"
    STORED = "stored"
    APPLIED = "applied"  # the change in the weight itself
    LOCAL = "local"  # a variable of the backward pass, which an optimizer then used up


class GradientPlace(NamedTuple):
    way: Delivery
    name: str

    def __str__(self) -> str:
        return f"the update of {self.name}" if self.way is Delivery.APPLIED else self.name


Found = dict[GradientPlace, np.ndarray]


def backward(
    slopes: Slopes, reading: Interpretation, with_locals: bool = True, state: ForwardState | None = None
) -> Found:
    """Runs both passes, by default on a copy of the starting state, and gives every array that could be a gradient."""
    pair = slopes.call.pair
    state = state or slopes.start.copy()
    run = None if pair.is_joint else ForwardRun(pair, state)
    arguments = {name: argument.value(run) for name, argument in reading.arguments.items() if run}
    if run and pair.loss:
        run.call(pair.loss, arguments)
        arguments = {}
    with ExitStack() as stack:
        variables = stack.enter_context(variables_at_return(pair.backward.__code__)) if with_locals else {}
        result = run.call(pair.backward, arguments) if run else ForwardRun(pair, state).result
    variables.pop("self", None)
    found = {
        GradientPlace(Delivery.RETURNED, k): a for k, a in arrays_in(named(result, pair.backward_returns), True).items()
    }
    for name, array in arrays_in(state.values(), stacks=True).items():
        if name not in slopes.live:
            found[GradientPlace(Delivery.STORED, name)] = array
        elif is_moved(array, slopes.live[name]) and (slopes.is_weight(name) or name in slopes.tables):
            found[GradientPlace(Delivery.APPLIED, name)] = slopes.live[name] - array
    return found | {GradientPlace(Delivery.LOCAL, name): array for name, array in arrays_in(variables).items()}


def is_moved(array: np.ndarray, original: np.ndarray) -> bool:
    return array.shape == original.shape and not np.array_equal(array, original)


@cache
def stem(name: str) -> str:
    """`Wf` for `self.params['Wf']` and for `p.W_f.v`."""
    words = re.findall(r"\w+", name)
    if len(words) > 1 and name.endswith((".v", ".value", ".data", ".val")):
        words.pop()
    return "".join([word for word in words if not CONTAINERS.fullmatch(word)] or words[-1:]).replace("_", "")


@cache
def is_named_for(gradient: str, weight: str) -> bool:
    """Whether a name is that of the weight's gradient, as `dWf`, `grads['Wf']` and `p.W_f.d` are."""
    words = re.findall(r"\w+", gradient)
    unmarked = [" ".join([*words[:k], MARKS.sub("", word, count=1), *words[k + 1 :]]) for k, word in enumerate(words)]
    is_marked = [text for text in unmarked if text != " ".join(words)]
    is_in_container = any(re.fullmatch(r"(?i)d?grad\w*|deriv\w*|steps|sums|result", word) for word in words[:-1])
    stems = {stem(text) for text in [*is_marked, *[gradient] * is_in_container] if text.strip()}
    return stem(weight) in stems or (len(stem(weight)) > 1 and stem(weight).lower() in {s.lower() for s in stems})


def has_same_key(gradient: str, weight: str) -> bool:
    """Whether two names end in the same key of a dict, as `result[1]['Wf']` and `P['Wf']` do."""
    return weight.endswith("']") and gradient.endswith(weight[weight.rindex("[") :])


@dataclass
class ClaimComparison:
    """The claimed gradients of one reading, beside the slopes of its objective."""

    slopes: Slopes
    reading: Interpretation
    found: Found
    places: dict[str, GradientPlace] = field(default_factory=dict)  # where each array's gradient is

    def __post_init__(self) -> None:
        upstream = self.reading.objective.upstream
        self.measured = {name: self.slopes.along_directions(name, upstream) for name in self.slopes.live}
        self.tolerance = COARSE_TOLERANCE if self.slopes.is_coarse else TOLERANCE
        self.floor = max(map(np.linalg.norm, self.measured.values()), default=0) * self.tolerance * 1e-2
        self.places = self.places or self._match()

    def claimed(self, name: str, place: GradientPlace) -> np.ndarray | None:
        """The slopes that an array claims along the directions, or None if its shape does not fit."""
        weight = self.slopes.live[name]
        array = self.found.get(place, np.zeros_like(weight) if place.way is Delivery.APPLIED else None)
        if array is not None and self.is_by_step(name, place):
            array = array.sum(axis=0)
        if array is None or np.squeeze(array).shape != np.squeeze(weight).shape:
            return None
        return self.slopes.directions[name].reshape(DIRECTIONS, -1) @ np.asarray(array, float).ravel()

    def is_by_step(self, name: str, place: GradientPlace) -> bool:
        """Whether a weight's gradient is kept as one share for each step, which the update then adds up."""
        shape = (self.slopes.call.sizes["T"], *self.slopes.live[name].shape)
        return np.shape(self.found.get(place, ())) == shape and is_named_for(place.name, name)

    def agrees(self, name: str, place: GradientPlace, factor: float) -> bool:
        claimed, measured = self.claimed(name, place), self.measured[name]
        allowed = self.tolerance * np.linalg.norm(measured) + self.floor
        return claimed is not None and bool(np.linalg.norm(claimed / factor - measured) <= allowed)

    def ratio(self, name: str, place: GradientPlace) -> float | None:
        """The factor by which a claim is a multiple of the truth, if it is one."""
        claimed, measured = self.claimed(name, place), self.measured[name]
        if claimed is None or np.linalg.norm(measured) <= self.floor or self.slopes.live[name].size == 1:
            return None
        factor = float(claimed @ measured / (measured @ measured))
        return factor if factor and self.agrees(name, place, factor) else None

    def is_scaled(self, place: GradientPlace) -> bool:
        """An update has a learning rate in it, and a loss that we guessed may be a mean or a sum."""
        return place.way is Delivery.APPLIED or self.reading.objective.kind is ObjectiveKind.GUESSED_LOSS

    def factors(self) -> dict[str, float]:
        """What each gradient may be multiplied by: 1, or the factor that most of its kind share."""
        factors = dict.fromkeys(self.places, 1.0)
        for is_update in (False, True):
            group = {
                n: p for n, p in self.places.items() if self.is_scaled(p) and (p.way is Delivery.APPLIED) == is_update
            }
            ratios = [ratio for name, place in group.items() if (ratio := self.ratio(name, place))]
            if ratios:
                shared = max(
                    ratios, key=lambda ratio: (sum(self.agrees(*item, ratio) for item in group.items()), abs(ratio))
                )
                factors |= dict.fromkeys(group, shared)
        return factors

    def wrong(self) -> list[str]:
        factors = self.factors()
        return [name for name, place in self.places.items() if not self.agrees(name, place, factors[name])]

    def right(self) -> list[str]:
        """Those that are right and not zero, which is evidence that the reading is the true one."""
        wrong = self.wrong()
        return [name for name in self.places if name not in wrong and np.linalg.norm(self.measured[name]) > self.floor]

    def is_blank(self) -> bool:
        """Whether every gradient is all zeros."""
        return not any(np.any(self.found.get(place, 0)) for place in self.places.values())

    def closeness(self) -> float:
        """How nearly the claims point along the truth: the sum of their squared cosines."""
        pairs = [(self.claimed(name, place), self.measured[name]) for name, place in self.places.items()]
        return float(np.nansum([(a @ b) ** 2 / (a @ a * (b @ b)) for a, b in pairs if a is not None]))

    def _match(self) -> dict[str, GradientPlace]:
        """By name first, so that two gradients in each other's places count as wrong. Then by value, then by shape."""
        places: dict[str, GradientPlace] = {}
        updates = [place for place in self.found if place.way is Delivery.APPLIED]
        is_descent = any(self.ratio(place.name, place) for place in updates)
        for rule in (self._by_name, self._by_value, self._by_update if is_descent else self._by_local, self._by_shape):
            for name in (name for name in self.slopes.live if name not in places):
                free = (place for place in rule(name) if not any(self._overlap(place, p) for p in places.values()))
                if place := next(free, None):
                    places[name] = place
        return {name: places[name] for name in self.slopes.live if name in places}

    def _overlap(self, place: GradientPlace, taken: GradientPlace) -> bool:
        """Whether a place holds an array that is taken, or is the list that it is in."""
        return self.found[place] is self.found[taken] or taken.name.startswith(f"{place.name}[")

    def _fitting(self, name: str, *ways: Delivery) -> list[GradientPlace]:
        return [place for place in self.found if place.way in ways and self.claimed(name, place) is not None]

    def _by_name(self, name: str) -> Iterator[GradientPlace]:
        is_updated = GradientPlace(Delivery.APPLIED, name) in self.found
        for place in self._fitting(name, Delivery.RETURNED, Delivery.STORED):
            # After an update, a stored gradient has often been cleared for the next batch.
            if is_named_for(place.name, name) and (self.found[place].any() or not is_updated):
                yield place
        for place in self._fitting(name, Delivery.RETURNED) if not is_updated else ():
            # What backward returns holds gradients, whatever it is called.
            is_under_its_name = has_same_key(place.name, name) or is_named_for(place.name.partition("[")[2], name)
            if is_under_its_name and not np.array_equal(self.found[place], self.slopes.live[name]):
                yield place

    def _by_value(self, name: str) -> Iterator[GradientPlace]:
        return (
            place for place in self._fitting(name, Delivery.RETURNED, Delivery.STORED) if self._is_multiple(name, place)
        )

    def _is_multiple(self, name: str, place: GradientPlace) -> bool:
        """With one output, its weights' gradient is a multiple of the hidden state, which claims nothing."""
        may_be_state = np.squeeze(self.slopes.live[name]).ndim < 2 and not self._looks_like_gradient(place)
        return bool(self.ratio(name, place)) and (not may_be_state or self.agrees(name, place, 1))

    def _looks_like_gradient(self, place: GradientPlace) -> bool:
        is_unnamed = place.name.startswith("result") and not self.slopes.call.pair.is_joint
        return is_unnamed or bool(GRADIENT.match(place.name.removeprefix("self.")))

    def _by_update(self, name: str) -> Iterator[GradientPlace]:
        return (place for place in [GradientPlace(Delivery.APPLIED, name)] if place in self.found)

    def _by_local(self, name: str) -> Iterator[GradientPlace]:
        places = self._fitting(name, Delivery.LOCAL) if name not in self.slopes.start.arguments else []
        named = [place for place in places if is_named_for(place.name, name)]
        return iter([*(place for place in places if self._is_multiple(name, place)), *named])

    def _by_shape(self, name: str) -> Iterator[GradientPlace]:
        """Anything that looks like a gradient. An input's must be returned, since much is stored in its shape."""
        for place in self._fitting(name, Delivery.RETURNED, *[Delivery.STORED] * self.slopes.is_weight(name)):
            is_in_cache = place.way is Delivery.STORED and (place.name.count(".") > 1 or not self.found[place].any())
            if self._looks_like_gradient(place) and not is_in_cache:
                yield place
        # A sequence's gradient that was stacked along the wrong axis must count as wrong, and not as absent.
        shape, others = self.slopes.live[name].shape, {array.shape for array in self.slopes.live.values()}
        for place, array in self.found.items() if len(shape) > 2 and not self.slopes.is_weight(name) else ():
            is_permuted = np.shape(array) not in others and sorted(np.shape(array)) == sorted(shape)
            if is_permuted and place.way is Delivery.RETURNED and self._looks_like_gradient(place):
                yield place

    def unmatched(self) -> list[str]:
        """The weights for which no gradient was found."""
        return [name for name in self.slopes.live if name not in self.places and self.slopes.is_weight(name)]
