"""The verdict on a backward pass of any style: find how to call it, compare, and look for a repair."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from minigrad.testing.checking import gradcheck
from minigrad.testing.learners.nests import detached
from minigrad.testing.learners.own_forward.calls import GuessedCall, GuessSlot
from minigrad.testing.learners.own_forward.fitting import RESTRICTIONS, Fitter, loops_over_time
from minigrad.testing.learners.own_forward.guesses import DEFAULT_SIZES
from minigrad.testing.learners.own_forward.matching import ClaimComparison, Delivery, backward
from minigrad.testing.learners.own_forward.objectives import ObjectiveKind, readings
from minigrad.testing.learners.own_forward.pairs import CELLS, LOSS, Pair
from minigrad.testing.learners.own_forward.slopes import Slopes
from minigrad.testing.learners.repair.functions import Editable, backward_code, restoring
from minigrad.testing.learners.repair.intended import switch_off
from minigrad.testing.learners.repair.search import Bench, Probe, find_repair
from minigrad.testing.learners.report import Change, Check, listed, rounded
from minigrad.testing.learners.sandbox import Crash, Unwritten
from minigrad.testing.learners.watching import Watch
from minigrad.testing.verdicts import GradientMismatch, Inconclusive

MOST_UNPROVEN = 12
SECONDS = 3.0  # of processor time, to find out how to call one pair
FRESH_SIZES = [{"N": 3, "T": 7, "D": 5, "H": 6, "Y": 4}, {"T": 7}, {}]  # the first that the code allows


class Uncallable(Exception):
    """No way was found to call a pair. The message says what came closest."""


@dataclass
class CallSearch:
    """Tries calls and readings until one is convincing."""

    pair: Pair
    restriction: str = ""
    unproven: list[ClaimComparison] = field(default_factory=list)  # those that gave gradients, and no right one
    crash: tuple[int, Crash] | None = None  # of the backward pass, with the number of lines that it got through

    def run(self) -> ClaimComparison:
        fitter = Fitter(self.pair, time.thread_time() + SECONDS)
        has_run = False
        for restriction in RESTRICTIONS:
            self.restriction = restriction
            unproven: list[ClaimComparison] = []
            for call in fitter.calls(self.restriction):
                has_run = True
                comparisons = []
                for comparison in self.comparisons(call, fitter.deadline):
                    if is_proven(comparison) and not comparison.wrong() and not comparison.unmatched():
                        return comparison
                    comparisons.append(comparison)
                if proven := list(filter(is_proven, comparisons)):
                    return max(proven, key=lambda comparison: (len(comparison.right()), len(comparison.places)))
                unproven += comparisons
            self.unproven += unproven
            closest = sorted(unproven, key=lambda comparison: -comparison.closeness())[:MOST_UNPROVEN]
            # A wrong reading can be close by chance, so the plainest ones, which came first, get a hearing too.
            heard = {id(c): c for c in [*closest, *unproven[:MOST_UNPROVEN]]}.values()
            if likely := next(chain(filter(is_proven_in_one_step, heard), filter(is_likely, closest)), None):
                return likely
        crash = self.crash if has_run else fitter.furthest
        if crash and crash[1].is_placeholder:
            raise Unwritten(f"it still holds a placeholder\n  {crash[1]}")
        if stub := self.pair.stub(with_steps=bool(crash and "NoneType" in str(crash[1].error))):
            raise Unwritten(f"{stub.__qualname__} is still a stub")
        if self.unproven and all(comparison.is_blank() for comparison in self.unproven):
            raise Unwritten("every gradient that it gives is still zero")
        if self.unproven:
            raise Uncallable(
                "it runs, but none of its gradients is right for any usual loss, so its loss is not known."
            )
        if not crash:
            raise Uncallable("it runs, but nothing that it returns or stores could be matched with its weights.")
        if self.pair.is_written_for_us:
            raise Uncallable(f"it failed here:\n  {crash[1]}")
        raise Uncallable(f"the best guess at its arguments ended here:\n  {crash[1]}")

    def comparisons(self, call: GuessedCall, deadline: float) -> Iterator[ClaimComparison]:
        """One for each reading that runs and gives the gradients of most of the weights."""
        with suppress(Crash):
            slopes, has_run = Slopes(call), False
            for group in sorted(readings(slopes) if slopes.live else (), key=lambda group: group[0].has_zero):
                # An upstream gradient of zero hides every slip on its way, so it is the last resort.
                if time.thread_time() > deadline or (has_run and group[0].has_zero):
                    return
                try:
                    found = backward(slopes, group[0])
                except Crash as crash:
                    if self.crash is None or len(crash.lines) > self.crash[0]:
                        self.crash = len(crash.lines), crash
                    continue
                has_run |= not group[0].has_zero
                comparisons = (ClaimComparison(slopes, reading, found) for reading in group)
                yield from (c for c in comparisons if c.floor and c.places and len(c.places) >= len(c.unmatched()))


def is_proven(comparison: ClaimComparison) -> bool:
    """One right gradient shows that the objective is the learner's, so the wrong ones are their slips and not ours."""
    return any(comparison.slopes.live[name].size > 1 for name in comparison.right())


def is_proven_in_one_step(comparison: ClaimComparison) -> bool:
    """A slip spreads to every gradient over many steps, but may spare one in a single step."""
    one_step = variation(comparison, [{"T": 1}], 0)
    return one_step is not None and is_proven(one_step)


def is_likely(comparison: ClaimComparison) -> bool:
    """Whether a reading with no right gradient is the learner's all the same."""
    reading, slopes = comparison.reading, comparison.slopes
    if reading.objective.kind is ObjectiveKind.OWN_LOSS and slopes.call.pair.is_joint:
        return bool(LOSS.search(reading.objective.text)) and not reading.objective.text.startswith("self.")
    if (
        reading.objective.kind is ObjectiveKind.UPSTREAM
    ):  # gradients are proportional to an upstream gradient, not to targets
        with suppress(Crash, KeyError):
            twice = backward(slopes, reading.doubled())
            return all(np.allclose(twice[p], 2 * comparison.found[p], 1e-3) for p in comparison.places.values())
    return False


def again(first: ClaimComparison, sizes: dict[str, int], seed: int) -> ClaimComparison:
    """The same reading on other numbers. Only arrays with a gradient are drawn anew: a zero state stays zero."""
    guesses = first.slopes.call.at("size")
    free = {
        GuessSlot("size", name): str(size)
        for name, size in sizes.items()
        if guesses[name] == str(DEFAULT_SIZES[name]) or name == "T"
    }
    slopes = Slopes(first.slopes.call.having(free), seed, first.places)
    reading = next((r for group in readings(slopes) for r in group if r.label == first.reading.label), None)
    if reading is None or slopes.live.keys() != first.places.keys():
        raise Uncallable("it behaves differently on other numbers.")
    return ClaimComparison(slopes, reading, backward(slopes, reading), first.places)


def variation(first: ClaimComparison, choices: list[dict[str, int]], seed: int) -> ClaimComparison | None:
    """`again` with the first of these sizes that the code allows."""
    for sizes in choices:
        with suppress(Crash, Uncallable):
            return again(first, sizes, seed)
    return None


def judge(pair: Pair) -> tuple[Check, set[str]]:
    """The verdict, and the code that it covers. Raises Uncallable or Unwritten if there is none."""
    functions = backward_code(pair.forward, pair.backward)
    with restoring(functions):
        functions, meant = switch_off(functions)
        search = CallSearch(pair)
        found = search.run()
        if found.is_blank() and (stub := pair.stub(with_steps=True)):
            raise Unwritten(f"{stub.__qualname__} is still a stub")
        comparison = variation(found, [{}], 0) or found
        if not comparison.wrong() and (larger := variation(found, FRESH_SIZES, 2)) and larger.wrong():
            comparison = larger  # with few units, a ReLU that is off can hide a slip
        with Watch() as watch:
            backward(comparison.slopes, comparison.reading, with_locals=False)
        covered = watch.functions
        check = report(pair, comparison)
        check.lines += [note for function, note in meant if function.function.__qualname__ in covered]
        # An optimizer's memory moves the weights that a joint pass leaves behind, but not its loss.
        unmatched = [name for name in found.unmatched() if not pair.is_joint or found.measured[name].any()]
        if unmatched := [name.removeprefix("self.") for name in unmatched]:
            check.lines.append(f"Not checked: no gradient was found for {listed(unmatched)}.")
        if search.restriction:
            check.lines.append(f"The check could get it to run only when {search.restriction}.")
        if check.wrong and (changes := repair(functions, comparison)):
            causes = {change.cause for change in changes}
            check.causes = sorted(filter(None, causes))
            check.cause = causes.pop() if len(causes) == 1 else None
            check.lines += [f"Cause: {cause}" for cause in check.causes]
            check.add_repair(changes)
        elif check.wrong:
            check.lines.append("Cause: unknown. No small edit was found that makes every gradient right.")
            check.lines += where_to_look(comparison)
    return check, covered


def where_to_look(comparison: ClaimComparison) -> list[str]:
    """A single step has nothing to carry, so it tells a slip within a step from one between steps."""
    one_step = variation(comparison, [{"T": 1}], 0) if loops_over_time(comparison.slopes.call) else None
    if one_step is None:
        return []
    if not one_step.right() and comparison.reading.objective.kind is ObjectiveKind.OWN_LOSS:
        return [
            "No gradient is right even for one step, so make sure that backward starts from the slope of this loss."
        ]
    if one_step.wrong():
        return ["It is wrong for a sequence of one step too, so look first at the formulas within a step."]
    return ["It is right for a sequence of one step, so look at what passes between steps, and at the sums over them."]


def report(pair: Pair, comparison: ClaimComparison) -> Check:
    """A line for each gradient."""
    names = CELLS.findall(f"{pair.title} {pair.forward.__code__.co_filename.rpartition('/')[2]}".lower())
    check = Check(next((name for name in names if name in ("lstm", "gru")), "rnn"), "own", pair.title)
    objective, factors, doubted = comparison.reading.objective, comparison.factors(), comparison.wrong()
    check.lines.append(f"Compared with the slopes of {in_their_words(objective.text, pair)} in your own forward pass.")
    labels = {name: str(place).replace("self.", "") for name, place in comparison.places.items()}
    width, unclear = max(map(len, labels.values())), 0
    for name, label in labels.items():
        verdict = second_opinion(comparison, name, factors[name]) if name in doubted else "right"
        summed = ", once summed over the steps" * comparison.is_by_step(name, comparison.places[name])
        check.lines.append(f"{label:{width}}  {verdict}{summed}")
        unclear += verdict.startswith("not checked")
        if verdict.startswith("WRONG"):
            is_update = comparison.places[name].way is Delivery.APPLIED
            check.wrong.append(name.removeprefix("self.") if is_update else re.sub(r"^\w+\['(d\w+)'\]$", r"\1", label))
    if unclear == len(labels):
        raise Uncallable("the slopes of its forward pass cannot be measured. Is it random?")
    check.ok = not check.wrong
    ways = {place.way for name, place in comparison.places.items() if comparison.slopes.is_weight(name)}
    shared = next(iter(factors.values()))
    if Delivery.LOCAL in ways:
        check.lines.append(
            "These were read from the variables of backward. What it then does with them was not checked."
        )
    if Delivery.APPLIED in ways and shared < 0:
        check.lines.append("The update goes up the slope, which is right only if the error is target minus output.")
    elif Delivery.APPLIED not in ways and abs(shared - 1) > 1e-3:
        check.lines.append(f"They share a factor of {shared:.4g}, which is taken to be part of your loss.")
    return check


def in_their_words(text: str, pair: Pair) -> str:
    """Puts the expression that forward returns in the place of `result[0]`, which is our name for it."""
    for k, expression in enumerate(pair.forward_returns):
        ours = f"result[{k}]" if len(pair.forward_returns) > 1 else "result"
        text = f"`{expression}`".join(re.split(rf"(?<![\w.]){re.escape(ours)}(?!\w)", text))
    return text


def second_opinion(comparison: ClaimComparison, name: str, factor: float) -> str:
    """Nothing is called wrong until `gradcheck` agrees, which knows about kinks, rounding and randomness."""
    slopes, upstream = comparison.slopes, comparison.reading.objective.upstream
    claimed, measured = comparison.claimed(name, comparison.places[name]), comparison.measured[name]
    if claimed is None or not np.isfinite(claimed).all():
        return "WRONG: has the wrong shape" if claimed is None else "WRONG: holds NaN or infinity"
    claim = claimed / factor
    # The mix of the directions along which the claim is furthest from the truth.
    mix = (claim - measured) / np.linalg.norm(claim - measured) / np.sqrt(slopes.live[name].size)
    direction = np.tensordot(mix, slopes.directions[name], 1)

    def objective(distance: float) -> np.floating:
        outputs = slopes.outputs_at({name: distance * direction})
        total = sum(np.sum(g * outputs[key]) for key, g in upstream.items())
        return np.float32(total) if slopes.is_coarse else np.float64(total)

    try:
        gradcheck(objective, 0.0, vjp=lambda g, distance: g * (mix @ claim))
    except (Inconclusive, Crash):
        return "not checked: its slopes cannot be measured"
    except GradientMismatch:
        if not claim.any():
            return "WRONG: all zeros"
        if ratio := comparison.ratio(name, comparison.places[name]):
            return f"WRONG: {ratio / factor:.4g} times the right one"
        error = np.linalg.norm(claim - measured) / max(np.linalg.norm(measured), np.linalg.norm(claim))
        return f"WRONG: off by about {rounded(100 * error)}%"
    return "right"


def repair(functions: list[Editable], comparison: ClaimComparison) -> list[Change]:
    def probe(start: ClaimComparison) -> Probe:
        with_locals = any(place.way is Delivery.LOCAL for place in start.places.values())

        def run() -> set[str]:
            found = backward(start.slopes, start.reading, with_locals)
            return set(ClaimComparison(start.slopes, start.reading, found, start.places).wrong())

        return run

    def confirm() -> bool:
        fresh = variation(comparison, FRESH_SIZES, 1)
        return fresh is not None and not fresh.wrong()

    def lost() -> set[str]:
        state = comparison.slopes.start.copy()
        held = state.arrays()
        backward(comparison.slopes, comparison.reading, with_locals=False, state=state)
        return detached(held, state.values())

    shorter = [variation(comparison, [{"T": steps}], 0) for steps in (1, 2)]
    return find_repair(functions, Bench([probe(start) for start in [*shorter, comparison] if start], confirm, lost))
