"""`fuzz`: `gradcheck` on shapes and values that Hypothesis draws and shrinks."""

import inspect
import os
import sys
from collections import ChainMap
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import hypothesis
import numpy as np
from hypothesis.errors import Flaky, Unsatisfiable
from numpy.typing import DTypeLike

from minigrad.testing.adapters.libraries import as_dtype, library_for
from minigrad.testing.arguments import Function
from minigrad.testing.checking import gradcheck
from minigrad.testing.fuzzing.reproduction import reproduction, spelling
from minigrad.testing.fuzzing.shapes import in_order_of
from minigrad.testing.strategies import Example, Sizes, arguments
from minigrad.testing.verdicts import GradientMismatch, Inconclusive, Report, without_our_frames


@dataclass
class Tally:
    """What `fuzz` returns when no example failed.

        >>> fuzz(np.sin, "x: N", max_examples=3)
        Tally(passed=3, inconclusive=0, partly_checked=0)

    Attributes:
        passed: How many examples had a right gradient.
        inconclusive: How many could not be decided.
        partly_checked: How many of those that passed had something left unchecked.
        reports: The `Report` of each one that passed.
    """

    passed: int = 0
    inconclusive: int = 0
    partly_checked: int = 0
    reports: list[Report] = field(default_factory=list, repr=False, compare=False)


def fuzz(
    f: Any,
    shapes: str,
    vjp: Function | None = None,
    *,
    like: Function | None = None,
    library: str | None = None,
    sizes: Sizes | None = None,
    dtype: DTypeLike = np.float64,
    ties: bool = True,
    layouts: bool = True,
    order: int = 1,
    max_examples: int | None = None,
    settings: hypothesis.settings | None = None,
) -> Tally:
    """Run `gradcheck` on many arguments that fit `shapes`, and shrink any failure to the smallest example.

        >>> fuzz(np.matmul, "x: N D, W: D H", vjp=lambda g, x, W: (g @ W.T, x.T @ g), max_examples=5).passed
        5

    Args:
        f: A function or a layer.
        shapes: Each argument's name and sizes. `strategies.arguments` describes the language. If the names are those
            of f's parameters, each goes to its parameter. Otherwise they are passed in the order given.
        vjp: A hand-written backward pass, `vjp(g, *args)`. Without one, the library's own gradient is checked.
        like: A function of the same arguments, whose values f must give. It is written in NumPy or in f's library.
        library: "torch" or "jax", if f takes that library's arrays. A torch Function or Module needs none.
        sizes: For any named size, a number or a pair (least, most). The others run from 1 to 6.
        dtype: The dtype of the float arguments that name none.
        ties: Whether some examples are made of small round numbers, and so have zeros and equal elements.
        layouts: Whether to try transposed, strided and broadcast arguments and upstream gradients too.
        order: 2 also checks the gradient of the backward pass.
        max_examples: How many examples to try. By default Hypothesis's current profile decides.
        settings: Hypothesis settings to use in place of that profile.

    Returns a `Tally`. Raises `GradientMismatch` for the smallest failing example, with lines to paste that repeat the
    failure, and `Inconclusive` if more than half of the examples were.
    """
    __tracebackhide__ = True
    strategy = arguments(in_order_of(_parameters_of(f), shapes), sizes=sizes, dtype=dtype, ties=ties)
    library_for(f, (), library)  # a wrong name is no example's fault
    caller = sys._getframe(1)
    scope = ChainMap(dict(caller.f_locals), caller.f_globals)
    tally = Tally()
    undecided: list[tuple[Example, Exception]] = []
    failed: list[tuple[Example, Exception]] = []

    def options_for(example: Example) -> dict[str, Any]:
        """The keywords of `gradcheck` that differ from its defaults."""
        constant = tuple(i for i, name in enumerate(example) if name in example.constant)
        options = {
            "vjp": vjp,
            "like": like,
            "library": library,
            "constant": constant,
            "layouts": layouts,
            "order": order,
        }
        return {key: value for key, value in options.items() if value != GRADCHECK_OPTIONS[key].default}

    def check(example: Example) -> None:
        try:
            report = gradcheck(f, *example.values(), names=list(example), **options_for(example))
        except Inconclusive as reason:
            tally.inconclusive += 1
            undecided.append((example, reason))
            return
        except Exception as error:
            failed.append((example, error))
        else:
            tally.passed += 1
            tally.partly_checked += bool(report.unchecked)
            tally.reports.append(report)
            return
        raise _Failed  # outside the `except`, or Hypothesis would tell failures apart by the error behind them

    def explained(example: Example) -> str:
        options = options_for(example).items()
        sources = {key: spelling(value, scope, key) if callable(value) else repr(value) for key, value in options}
        lines = reproduction(example, spelling(f, scope, "f"), sources)
        if "PYTEST_CURRENT_TEST" in os.environ:  # pytest puts an E before each line of an error, which spoils pasting
            print(lines)
        named = ", ".join(f"{name}={n}" for name, n in example.sizes.items())
        return f"The smallest example{f' has {named}' * bool(named)}. To repeat it:\n\n{lines}"

    # Hypothesis files saved examples, and seeds a derandomized run, under a digest of the test's source and signature.
    what = (f, vjp, like, library, shapes, str(sizes), as_dtype(dtype).name, ties, layouts, order)
    check.__annotations__["example"] = f"{caller.f_code.co_qualname} {_identity(what)}"
    try:
        _settings(settings, max_examples)(hypothesis.given(example=strategy)(check))()
    except Unsatisfiable:
        raise ValueError(f"No sizes make every axis of {shapes!r} at least 1. Widen them with sizes=.") from None
    except (_Failed, Flaky):
        pass  # raised below instead, clear of Hypothesis's frames and notes
    if failed:
        example, error = failed[-1]  # Hypothesis replays the smallest one last
        if isinstance(error, GradientMismatch):
            error.args = (f"{error}\n\n{explained(example)}",)
            raise error.with_traceback(None)
        error.add_note(f"\n{explained(example)}")
        raise without_our_frames(error)
    if tally.inconclusive > tally.passed:
        example, reason = min(undecided, key=lambda pair: sum(map(np.size, pair[0].values())))
        raise Inconclusive(
            f"{tally.inconclusive} of {tally.inconclusive + tally.passed} examples were inconclusive. One reason:\n"
            f"{reason}\nTo keep to f's domain, add an option to the shapes: 'x: N | positive', 'p: N | 0..1'.\n\n"
            f"{explained(example)}"
        )
    return tally


GRADCHECK_OPTIONS = inspect.signature(gradcheck).parameters


class _Failed(Exception):
    """One kind of failure for Hypothesis, so that it shrinks to the smallest example that fails in any way."""


def _parameters_of(f: Any) -> list[str]:
    """The names of what a function, or a layer's `forward`, takes by position. Some built-in functions do not say."""
    try:
        parameters = inspect.signature(getattr(f, "forward", f)).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _identity(x: Any, depth: int = 5) -> str:
    """Text that tells x from other functions and settings, and is the same in the next run.

    Two checks with the same text share their saved failures, and the one that passes deletes the other's.
    """
    if isinstance(x, (bool, int, float, str, bytes, type(None))):
        return repr(x)
    name = getattr(x, "__qualname__", None) or getattr(x, "__name__", type(x).__qualname__)
    parts: list[Any] = []
    if isinstance(x, tuple):
        parts = list(x)
    elif isinstance(x, partial):
        parts = [x.func, *x.args, *x.keywords.items()]
    elif inspect.ismethod(x):
        parts = [x.__self__]
    elif inspect.iscode(x):
        parts = [x.co_code, x.co_names, x.co_consts]
    elif inspect.isfunction(x):  # a named function keeps its saved failures while its body is being mended
        parts = [x.__module__, x.__defaults__, x.__code__ if x.__name__ == "<lambda>" else None]
        for cell in x.__closure__ or ():
            with suppress(ValueError):  # the variable has no value yet
                parts.append(cell.cell_contents)
    elif not inspect.isclass(x):
        parts = [getattr(x, "__wrapped__", None)]
    return f"{name}({', '.join(_identity(part, depth - 1) for part in parts) if depth else ''})"


def _settings(given: hypothesis.settings | None, max_examples: int | None) -> hypothesis.settings:
    base = given or hypothesis.settings()
    return hypothesis.settings(
        base,
        max_examples=base.max_examples if max_examples is None else max_examples,
        deadline=None,  # one example is hundreds of calls of f
        phases=[phase for phase in base.phases if phase is not hypothesis.Phase.explain],
        suppress_health_check=list(hypothesis.HealthCheck),  # they advise on strategies, and these are ours
    )
