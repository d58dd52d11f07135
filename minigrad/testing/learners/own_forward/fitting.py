"""Finds arguments on which a forward pass runs, by changing one guess at a time while that gets the code further."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from inspect import Parameter
from typing import Any, NamedTuple

from minigrad.testing.learners.functions import has_loop, reachable
from minigrad.testing.learners.nests import arrays_in
from minigrad.testing.learners.own_forward import guesses
from minigrad.testing.learners.own_forward.calls import ForwardRun, GuessedCall, GuessSlot, build
from minigrad.testing.learners.own_forward.guesses import AS_IT_IS, CALLED, DEFAULT_SIZES, DICTIONARY, Role, role_of
from minigrad.testing.learners.own_forward.pairs import Pair, setup_place
from minigrad.testing.learners.sandbox import Crash
from minigrad.testing.learners.watching import Watch

# Sizes are made alike, or 1, only if the code runs in no other way, because that can hide a slip.
RESTRICTIONS = {
    "": {},
    "the output is as large as the input": {"Y": "D"},
    "there is one output": {"Y": "1"},
    "there is one input and one output": {"D": "1", "Y": "1"},
    "the batch holds one example": {"N": "1"},
    "the input size D equals the hidden size H": {"H": "D", "Y": "D"},
}


class Headway(NamedTuple):
    """How far a forward pass got. Of two, the greater got further."""

    finished: bool
    lines: int  # different ones
    within_line: int


class Fitter:
    """Holds the options for each slot, and the crash that came latest in the code."""

    def __init__(self, pair: Pair, deadline: float) -> None:
        self.pair, self.deadline = pair, deadline
        self.options: dict[GuessSlot, list[str]] = {}
        self.inputs = ""  # the guess for the first argument that holds data
        self.furthest: tuple[Headway, Crash] | None = None

    def calls(self, restriction: str) -> Iterator[GuessedCall]:
        """A call that runs for each form of the inputs that allows one. Those that loop over T, if any do."""
        is_step = not self.pair.by_step and not any(map(has_loop, reachable(self.pair.forward)))
        forms = [*guesses.ONE_STEP, *guesses.SEQUENCES] if is_step else [*guesses.SEQUENCES, *guesses.ONE_STEP]
        forms.append("1")  # the index of one letter
        if self.pair.by_step:
            forms = sorted((form for form in forms if "(T" in form), key=lambda form: "N" in form)
        timeless, has_yielded = [], False
        for inputs in forms if self.input_name() else [""]:
            self.inputs = inputs
            call = self.fit(RESTRICTIONS[restriction])
            if call and (is_step or loops_over_time(call)):
                has_yielded = True
                yield call
            elif call:
                timeless.append(call)
        if not has_yielded:
            yield from sorted(timeless, key=lambda call: not is_one_step(call))

    def fit(self, restriction: dict[str, str]) -> GuessedCall | None:
        """A call that runs with the object as its constructor leaves it, or else after the setups that it lacks."""
        for with_setups in (False, True) if any(self.pair.setups.values()) else (False,):
            if not self.is_hopeless() and (call := self.climb(self.first_call(restriction, with_setups))):
                return call
        return None

    def is_hopeless(self) -> bool:
        """Whether time is up, or the code lacks a name, which no argument can mend."""
        lacks_name = self.furthest is not None and type(self.furthest[1].error) in (NameError, ModuleNotFoundError)
        return lacks_name or time.thread_time() > self.deadline

    def input_name(self) -> str | None:
        """The argument of the forward pass that holds the data. If it takes none, the constructor's."""
        for place in ("forward", "init"):
            names = [p.name for p in self.pair.parameters[place] if p.default is p.empty or p.default is None]
            likely = [name for name in names if role_of(name) is Role.INPUT]
            if place == "forward":
                likely += [name for name in names if role_of(name) in (Role.UNKNOWN, Role.WEIGHT, Role.BIAS)]
            if likely:
                return likely[0]
        return None

    def first_call(self, restriction: dict[str, str], with_setups: bool) -> GuessedCall:
        """Sets the options, and gives the first of each."""
        self.options = {}
        if not arrays_in(read := self.globals_read()):  # then no weights hold a global size to its large value
            for name, value in sizes_among(read).items():
                self.options[GuessSlot("global", name)] = [str(value), guesses.sizes(name)[0]]
        self.options |= {GuessSlot("size", name): [str(size)] for name, size in DEFAULT_SIZES.items()}
        self.options |= {GuessSlot("size", name): [guess] for name, guess in restriction.items()}
        self.options[GuessSlot("size", "G")] = ["H", "4 * H", "3 * H"]  # the width of the gates together
        places = ["init", "forward"]
        for method, is_lacking in self.pair.setups.items():
            place = setup_place(method)
            if is_lacking and with_setups:
                self.options[GuessSlot("setup", place)] = [CALLED]
                places.append(place)
            elif not self.pair.parameters[place]:
                self.options[GuessSlot("setup", place)] = ["", CALLED]
        for place in places:
            for position, parameter in enumerate(self.pair.parameters[place]):
                options = self.options_for(parameter, place, position)
                self.options[GuessSlot(place, parameter.name)] = list(dict.fromkeys(options))
                for key in self.pair.unpacked.get(parameter.name, []) if DICTIONARY in options else ():
                    self.add(GuessSlot("key", key))
        return GuessedCall(self.pair, {slot: options[0] for slot, options in self.options.items()})

    def options_for(self, parameter: Parameter, place: str, position: int) -> list[str]:
        """The guesses for one parameter of the constructor, a setup or the forward pass, the likeliest first."""
        name, role, namespace = parameter.name, role_of(parameter.name), self.pair.forward.__globals__
        is_building = place != "forward"  # then `hidden` or `inputs` is usually a count
        is_size = role is Role.SIZE or (is_building and role in (Role.STATE, Role.INPUT, Role.TARGET, Role.UNKNOWN))
        if name == self.input_name() and not (is_building and guesses.size_hint(name) and len(name) > 3):
            return [self.inputs]
        counts = guesses.sizes(name, position) if is_size or is_building else []
        shapes = ["(T, D)"] if "shape" in name else []
        if parameter.default is not parameter.empty:
            options = self.options_beside_default(name, parameter.default, is_size)
            return options + counts + shapes if parameter.default is None else options
        options = guesses.made_by_their_code(name, namespace)
        if place not in ("init", "forward") and role is Role.UNKNOWN:
            options.append("Mock()")  # for a helper, such as an optimizer. It fails where a number is needed.
        by_name = guesses.options(name, role, self.inputs)
        options += (counts + by_name if is_size else by_name + counts) + shapes
        if name in namespace:
            is_their_model = role is Role.PARAMETERS and not isinstance(namespace[name], dict | list | tuple)
            options.insert(0 if is_their_model else len(options), AS_IT_IS)
        return options

    def options_beside_default(self, name: str, default: object, is_size: bool) -> list[str]:
        """A default stays, unless it makes the model large or slow, or leaves out the targets."""
        role = role_of(name)
        if role is Role.COUNT and re.search("epoch|iter", name):
            return ["1"]
        if default is None and role is Role.TARGET:
            return [*guesses.options(name, role, self.inputs), AS_IT_IS]
        if default is None and role is Role.STATE:
            return [AS_IT_IS, *guesses.options(name, role, self.inputs)]
        if is_size and type(default) is int and guesses.size_hint(name) and "trunc" not in name:
            return [guesses.sizes(name)[0], AS_IT_IS]
        return [AS_IT_IS]

    def add(self, slot: GuessSlot) -> None:
        """A key or a global that the code turned out to need."""
        role = role_of(slot.name)
        if slot.place == "key" and role not in (Role.BIAS, Role.SIZE, Role.RATE):
            role = Role.BIAS if re.search(r"(?i)bias|_b$", slot.name) else Role.WEIGHT
        self.options[slot] = guesses.options(slot.name, role, self.inputs)

    def climb(self, call: GuessedCall) -> GuessedCall | None:
        """The call that runs, if single changes lead to one."""
        call, progress = self.attempt(call)
        if not progress.finished:
            other, further = self.attempt(call.having(self.sizes_reconciled()))
            if further >= progress:  # a size may tell only once another guess is right too
                call, progress = other, further
            self.offer_their_sizes(call)
        while not progress.finished:
            changes = [
                {slot: guess}
                for slot, options in self.options.items()
                for guess in options
                if slot in call.guesses and guess != call.guesses[slot]
            ]
            for change in changes:
                if self.is_hopeless():
                    return None
                other, further = self.attempt(call.having(change))
                if further > progress:
                    call, progress = other, further
                    break
            else:
                return None
        return call

    def globals_read(self) -> dict[str, Any]:
        namespace = self.pair.forward.__globals__
        return {name: namespace[name] for name in sorted(self.pair.names_read & namespace.keys())}

    def sizes_reconciled(self) -> dict[GuessSlot, str]:
        """Our hidden size follows theirs if the weights are global. Otherwise their global sizes follow ours."""
        read = self.globals_read()
        stated = sizes_among(read)
        if arrays_in(read):
            return {
                GuessSlot("size", "H"): str(size) for name, size in stated.items() if guesses.size_hint(name) == "H"
            }
        return {GuessSlot("global", name): guesses.sizes(name)[0] for name in stated}

    def offer_their_sizes(self, call: GuessedCall) -> None:
        """Weights that are global, or of a fixed size, dictate the sizes. Our own must not, or axes would mix."""
        values = self.globals_read()
        with suppress(Crash):
            state = build(call, 0)
            guessed = {name for name, guess in call.at("forward").items() if not is_made_by_them(guess)}
            values |= {name: value for name, value in state.values().items() if name not in guessed}
            values |= getattr(state.owner, "__dict__", {})
        numbers = [value for value in values.values() if type(value) is int]
        numbers += [size for array in arrays_in(values).values() for size in array.shape]
        ours = {*call.sizes.values(), call.sizes["D"] + call.sizes["H"], 4 * call.sizes["H"]}
        if any(number > 1 and number not in ours for number in numbers) or not self.pair.parameters["init"]:
            theirs = [str(number) for number in dict.fromkeys(numbers) if 0 < number <= 10_000][:8]
            for name in DEFAULT_SIZES:
                self.options[GuessSlot("size", name)] += [
                    size for size in theirs if name in "DHY" or 1 < int(size) <= 128
                ]

    def attempt(self, call: GuessedCall) -> tuple[GuessedCall, Headway]:
        """Runs the forward pass, adding a slot for each key or global that it misses."""
        watch = Watch()
        try:
            with watch:
                ForwardRun(self.pair, build(call, 0))
        except Crash as crash:
            if (slot := missing_slot(call, crash)) and slot not in call.guesses:
                self.add(slot)
                return self.attempt(call.having({slot: self.options[slot][0]}))
            progress = Headway(False, len(watch.visits), crash.where.tb_lasti if crash.where else 0)
            if self.furthest is None or progress > self.furthest[0]:
                self.furthest = progress, crash
            return call, progress
        return call, Headway(True, 0, 0)


def sizes_among(values: dict[str, Any]) -> dict[str, int]:
    return {name: value for name, value in values.items() if type(value) is int and role_of(name) is Role.SIZE}


def is_made_by_them(guess: str) -> bool:
    return guess == AS_IT_IS or guess.startswith("theirs.")


def missing_slot(call: GuessedCall, crash: Crash) -> GuessSlot | None:
    """What the code looked for in vain, if it is something that can be made up."""
    error = crash.error
    if isinstance(error, KeyError) and isinstance(error.args[0], str) and DICTIONARY in call.guesses.values():
        return GuessSlot("key", error.args[0])
    is_guessable = (Role.SIZE, Role.WEIGHT, Role.BIAS, Role.RATE, Role.VOCABULARY)
    if type(error) is NameError and error.name and role_of(error.name) in is_guessable:
        return None if f"{error.name}(" in "".join(crash.lines[-1:]) else GuessSlot("global", error.name)
    return None


def is_one_step(call: GuessedCall) -> bool:
    return any(guess in guesses.ONE_STEP for slot, guess in call.guesses.items() if role_of(slot.name) is Role.INPUT)


def loops_over_time(call: GuessedCall) -> bool:
    """Whether a longer sequence takes more lines. If not, the code may have taken our T for its batch."""
    if call.sizes["T"] != DEFAULT_SIZES["T"]:  # the code insists on a length of its own
        return True
    lines = []
    for steps in (call.sizes["T"], call.sizes["T"] + 1):
        with suppress(Crash):
            state = build(call.having({GuessSlot("size", "T"): str(steps)}), 0)
            with Watch() as watch:
                ForwardRun(call.pair, state)
            lines.append(watch.steps)
    return len(lines) == 2 and lines[1] > lines[0]
