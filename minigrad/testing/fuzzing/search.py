"""The search for a failing example, and the count of those that did not fail."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import hypothesis
from hypothesis import Phase
from hypothesis import strategies as st
from hypothesis.errors import Flaky, Unsatisfiable, UnsatisfiedAssumption

from minigrad.testing.fuzzing.examples import LARGEST, LAST_SEED, DrawnExample, Examples
from minigrad.testing.fuzzing.target import Case, FuzzTarget, is_refusal
from minigrad.testing.fuzzing.values import REACHES
from minigrad.testing.verdicts import GradientMismatch, Inconclusive, Report, without_our_frames

SAMPLE_ABOVE = 32  # elements, in an example with a long axis. Checking each one would take longer than all the rest.
GROSS = 0.25  # the share of a slope by which a gradient must be wrong to fail at very large values
NARROW = "To keep to f's domain, add an option to the shapes: 'x: N | positive', 'p: N | 0..1', 'A: N N | spd'."
LONG_WEIGHT = 64  # elements. A failure is shown without a longer weight's values, if it can be.


@dataclass
class Tally:
    """What `fuzz` returns when no example failed.

        >>> from minigrad.testing import fuzz
        >>> fuzz(np.sin, "x: N", max_examples=3)
        Tally(passed=3, inconclusive=0, partly_checked=0, set_aside=0, notes=())

    Attributes:
        passed: How many examples had a right gradient.
        inconclusive: How many could not be decided.
        partly_checked: How many of those that passed had something left unchecked.
        set_aside: How many draws f refused, or failed a `hypothesis.assume`. Others were drawn in their place.
        notes: What failed no test and is worth knowing, such as a gradient that is NaN for very large values.
        reports: The `Report` of each one that passed.
    """

    passed: int = 0
    inconclusive: int = 0
    partly_checked: int = 0
    set_aside: int = 0
    notes: tuple[str, ...] = ()
    reports: list[Report] = field(default_factory=list, repr=False, compare=False)


class FuzzFinding(NamedTuple):
    case: Case
    error: Exception


class _Failed(Exception):
    """One kind of failure for Hypothesis, so that it shrinks to the smallest example that fails in any way."""


class FuzzSearch:
    """`name` is what Hypothesis saves failures under. `varies_weights` is for layers and modules."""

    def __init__(self, target: FuzzTarget, settings: hypothesis.settings, name: str, varies_weights: bool) -> None:
        self.target, self.settings, self.name, self.tally = target, settings, name, Tally()
        self._moves = st.tuples(st.sampled_from(REACHES), st.integers(0, LAST_SEED)) if varies_weights else st.none()
        self._varies_weights = varies_weights
        self.with_long_axes: list[Report] = []  # these count as passed, but cannot make up for the usual examples
        self._undecided: list[FuzzFinding] = []
        self._refused: list[FuzzFinding] = []
        self._notes: dict[str, str] = {}  # by their topics, so that each is said once

    def draw(self, strategy: st.SearchStrategy[Mapping[str, Any]], count: int, **settings: Any) -> FuzzFinding | None:
        """Check so many of the strategy's examples. Gives the smallest that fails."""
        failed: list[FuzzFinding] = []

        def check(drawn: tuple[Mapping[str, Any], tuple[float, int] | None]) -> None:
            if not isinstance(drawn[0], Mapping):
                raise TypeError(f"the strategy must draw a dict of arguments by name, not {type(drawn[0]).__name__}")
            case, result = self._outcome(self.target.ordered(drawn[0]), drawn[1])
            if isinstance(result, Report):
                self._count(result)
            elif isinstance(result, Inconclusive):
                self._undecided.append(FuzzFinding(case, result))
            elif self._sets_aside(case, result):
                self.tally.set_aside += 1
                hypothesis.reject()
            else:
                failed.append(FuzzFinding(case, result))
                raise _Failed

        # Hypothesis files saved examples, and seeds a derandomized run, under a digest of the test's signature.
        check.__annotations__["drawn"] = self.name
        with suppress(_Failed, Flaky, Unsatisfiable):  # each is reported later, clear of Hypothesis's frames and notes
            _run(
                check,
                st.tuples(strategy, self._moves),
                hypothesis.settings(self.settings, max_examples=count, **settings),
            )
        return failed[-1] if failed else None  # Hypothesis replays the smallest one last

    def try_long_axes(self, examples: Examples, most: int) -> FuzzFinding | None:
        """The caller did not ask for these sizes, so f may refuse them by any error."""
        for name, example in examples.with_long_axes(most):
            move = (REACHES[1], 0) if self._varies_weights else None
            case, result = self._outside_a_draw(example, move, {"sample_above": SAMPLE_ABOVE})
            if isinstance(result, Report):
                self.with_long_axes.append(result)
            elif isinstance(result, GradientMismatch) and not _is_assumption(result):
                return FuzzFinding(case, result)
            else:
                self._note(name, f"{name}={example.sizes[name]} could not be checked. {_summary(result)}")
        return None

    def shrink_long_axis(self, examples: Examples, found: FuzzFinding) -> FuzzFinding:
        """The smallest failure with this long axis, if Hypothesis finds one. Otherwise the one that is known."""
        sizes = found.case.example.sizes
        ranges = {name: (sizes[name] if sizes[name] > LARGEST else 1, sizes[name]) for name in examples.free}
        smaller = self.draw(examples.strategy(ranges), 10, database=None)
        return smaller if smaller and isinstance(smaller.error, GradientMismatch) else found

    def try_large_values(self, examples: Examples, most: int) -> FuzzFinding | None:
        """Much right code overflows here, or loses digits, so only a gradient that is finite and far off fails."""
        plain = {"like": None, "order": 1, "layouts": False, "subsets": False}
        for name, largest_first in examples.with_large_values(most):
            for example in largest_first:
                case, result = self._outside_a_draw(example, None, plain)
                if isinstance(result, Report):
                    break
                if isinstance(result, GradientMismatch) and (result.gap or 0) > GROSS:
                    return FuzzFinding(case, result)
                verdict = f"the gradient {'breaks down' if isinstance(result, GradientMismatch) else 'was not checked'}"
                self._note(verdict, f"With very large values in {name}, {verdict}. {_summary(result)}")
        return None

    def finished(self, failure: FuzzFinding | None) -> Tally:
        """The tally. Raises the failure instead, or an error if too few examples could be checked."""
        __tracebackhide__ = True
        tally, refused = self.tally, self._refused
        tally.inconclusive = len(self._undecided)
        if failure:
            case, error = self._without_long_weights(failure)
            if isinstance(error, GradientMismatch):
                error.args = (f"{error}\n\n{self._explained(case)}",)
                raise error.with_traceback(None)
            error.add_note(f"\n{self._explained(case)}")
            raise without_our_frames(error)
        if refused:
            case, error = min(refused, key=lambda finding: finding.case.size)
            if len(refused) > 3 * tally.passed:
                error.add_note(f"\nf refused {len(refused)} draws, and {tally.passed} passed. {NARROW}")
                error.add_note(f"\n{self._explained(case)}")
                raise without_our_frames(error)
            self._note("refused", f"f refused {len(refused)} of the draws. {_summary(error)}")
        if tally.inconclusive > tally.passed:
            case, reason = min(self._undecided, key=lambda finding: finding.case.size)
            raise Inconclusive(
                f"{tally.inconclusive} of {tally.inconclusive + tally.passed} examples were inconclusive. One reason:\n"
                f"{reason}\n{NARROW}\n\n{self._explained(case)}"
            )
        if tally.set_aside and not tally.passed:
            raise Inconclusive(f"All {tally.set_aside} draws failed an `assume`, so nothing was checked. {NARROW}")
        for report in self.with_long_axes if tally.passed else ():
            self._count(report)
        tally.notes = tuple(self._notes.values())
        return tally

    def _outcome(
        self, example: DrawnExample, move: tuple[float, int] | None, options: Mapping[str, Any] = {}
    ) -> tuple[Case, Report | Exception]:
        """`move` is the reach and the seed of new weights. If those leave f's domain, its own weights are used."""
        case = Case(example, options)
        try:
            if move and (weights := self.target.weights(example, *move)):
                case = Case(example, {**options, "weights": weights})
            return case, self.target.check(case)
        except Exception as error:
            if isinstance(error, GradientMismatch) or not (move and move[0]):
                return case, error
            reason = _summary(error)
        case, result = self._outcome(example, (0, 0), options)
        if isinstance(result, Report):
            self._note("weights", f"Some examples could be checked only with the layer's own weights. {reason}")
        return case, result

    def _outside_a_draw(self, example: DrawnExample, *others: Any) -> tuple[Case, Report | Exception]:
        """`_outcome`, inside a Hypothesis test of its own, since f may call `assume`."""
        found = []
        once = hypothesis.settings(self.settings, max_examples=1, database=None, phases=[Phase.generate])
        _run(lambda drawn: found.append(self._outcome(self.target.ordered(example), *others)), st.none(), once)
        return found[0]

    def _sets_aside(self, case: Case, error: Exception) -> bool:
        if _is_assumption(error):
            return True
        own = None if isinstance(error, GradientMismatch) else self.target.forward_error(case.example)
        if own is None or not is_refusal(own):
            return False
        self._refused.append(FuzzFinding(case, own))
        return True

    def _count(self, report: Report) -> None:
        self.tally.passed += 1
        self.tally.partly_checked += bool(report.unchecked)
        self.tally.reports.append(report)

    def _note(self, topic: str, text: str) -> None:
        self._notes.setdefault(topic, text)

    def _without_long_weights(self, found: FuzzFinding) -> FuzzFinding:
        for name, weight in found.case.options.get("weights", {}).items():
            if weight.size > LONG_WEIGHT:
                rest = {other: x for other, x in found.case.options["weights"].items() if other != name}
                case, result = self._outside_a_draw(found.case.example, None, {**found.case.options, "weights": rest})
                found = FuzzFinding(case, result) if isinstance(result, type(found.error)) else found
        return found

    def _explained(self, case: Case) -> str:
        lines = self.target.lines(case)
        if "PYTEST_CURRENT_TEST" in os.environ:  # pytest puts an E before each line of an error, which spoils pasting
            print(lines)
        named = ", ".join(f"{name}={n}" for name, n in case.example.sizes.items())
        return f"The smallest example{f' has {named}' * bool(named)}. To repeat it:\n\n{lines}"


def _run(test: Callable[..., None], strategy: st.SearchStrategy[Any], settings: hypothesis.settings) -> None:
    settings(hypothesis.given(drawn=strategy)(test))()


def _is_assumption(error: Exception) -> bool:
    """Whether `hypothesis.assume` failed, in f or in its backward pass."""
    return isinstance(error, UnsatisfiedAssumption) or isinstance(error.__cause__, UnsatisfiedAssumption)


def _summary(error: Exception) -> str:
    """An error in one sentence."""
    if isinstance(error, GradientMismatch) and error.gap:
        return f"The gradient of {error.argument} is off by {error.gap:.2%}."
    kind = "" if isinstance(error, (GradientMismatch, Inconclusive)) else f"It raised {type(error).__name__}: "
    return f"{kind}{error}".split("\n")[0].split(". ")[0].rstrip(".: ") + "."
