"""`fuzz`: `gradcheck` on shapes and values that Hypothesis draws and shrinks."""

import inspect
import os
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import hypothesis
import numpy as np
from hypothesis.errors import Flaky, Unsatisfiable
from hypothesis.vendor.pretty import pretty

import minigrad
from minigrad.engine.transforms import Function
from minigrad.testing.checking import gradcheck
from minigrad.testing.strategies import Example, Sizes, arguments
from minigrad.testing.verdicts import GradientMismatch, Inconclusive


@dataclass
class Tally:
    """How many examples passed, and how many could not be decided."""

    passed: int = 0
    inconclusive: int = 0


def fuzz(
    f: Any,
    shapes: str,
    vjp: Function | None = None,
    *,
    sizes: Sizes | None = None,
    dtype: Any = np.float64,
    ties: bool = True,
    order: int = 1,
    max_examples: int | None = None,
    settings: hypothesis.settings | None = None,
) -> Tally:
    """Run `gradcheck(f, *args, vjp=vjp, order=order)` on many arguments that fit `shapes`: "x: N T D, Wx: D 4*H".

    `shapes`, `sizes`, `dtype` and `ties` are those of `strategies.arguments`. The number of examples, the seed and the
    database come from Hypothesis's current profile, unless `max_examples` or `settings` is given.

    Raises `GradientMismatch` for the smallest failing shapes, with lines to paste that repeat the failure, and
    `Inconclusive` if more than half of the examples were.
    """
    __tracebackhide__ = True
    strategy = arguments(shapes, sizes=sizes, dtype=dtype, ties=ties)
    caller = sys._getframe(1)
    scope = ChainMap(dict(caller.f_locals), caller.f_globals)
    tally = Tally()
    undecided: list[tuple[Example, Exception]] = []
    failed: list[tuple[Example, Exception]] = []

    def check(example: Example) -> None:
        try:
            gradcheck(f, *example.values(), vjp=vjp, order=order, names=list(example))
            tally.passed += 1
        except Inconclusive as reason:
            tally.inconclusive += 1
            undecided.append((example, reason))
        except Exception as error:
            failed.append((example, error))
            raise _Failed from None

    def explained(example: Example) -> str:
        lines = _reproduction(example, _spelling(f, scope, "f"), vjp and _spelling(vjp, scope, "vjp"), order)
        if "PYTEST_CURRENT_TEST" in os.environ:  # pytest puts an E before each line of an error, which spoils pasting
            print(lines)
        named = ", ".join(f"{name}={n}" for name, n in example.sizes.items())
        return f"The smallest example{f' has {named}' * bool(named)}. To repeat it:\n\n{lines}"

    # Hypothesis files saved examples, and seeds a derandomized run, under a digest of the test's source and signature.
    identity = f"{caller.f_code.co_qualname} {getattr(f, '__qualname__', type(f))} {shapes} {sizes} {np.dtype(dtype)}"
    check.__annotations__["example"] = identity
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
        raise error
    if tally.inconclusive > tally.passed:
        example, reason = min(undecided, key=lambda pair: sum(x.size for x in pair[0].values()))
        raise Inconclusive(
            f"{tally.inconclusive} of {tally.inconclusive + tally.passed} examples were inconclusive. One reason:\n"
            f"{reason}\nTo keep to f's domain, add an option to the shapes: 'x: N | positive', 'p: N | 0..1'.\n\n"
            f"{explained(example)}"
        )
    return tally


class _Failed(Exception):
    """One kind of failure for Hypothesis, so that it shrinks to the smallest example that fails in any way."""


def _settings(given: hypothesis.settings | None, max_examples: int | None) -> hypothesis.settings:
    base = given or hypothesis.settings()
    return hypothesis.settings(
        base,
        max_examples=base.max_examples if max_examples is None else max_examples,
        deadline=None,  # one example is hundreds of calls of f
        phases=[phase for phase in base.phases if phase is not hypothesis.Phase.explain],
        suppress_health_check=list(hypothesis.HealthCheck),  # they advise on strategies, and these are ours
    )


def _spelling(f: Any, scope: Mapping[str, Any], fallback: str) -> str:
    """How the caller would write f."""
    modules = {"np.": vars(np), "np.linalg.": vars(np.linalg), "mg.": vars(minigrad)}
    for prefix, names in {**modules, "": scope}.items():
        if found := [name for name, value in names.items() if value is f and name.isidentifier()]:
            return prefix + (f.__name__ if getattr(f, "__name__", None) in found else found[0])
    source = pretty(f) if inspect.isfunction(f) else ""
    return source if source.startswith("lambda") and "<unknown>" not in source else fallback


def _reproduction(example: Example, f: str, vjp: str | None, order: int) -> str:
    def literal(x: np.ndarray) -> str:
        if not x.size:
            return f"np.zeros({x.shape}, np.{x.dtype})"
        numbers = x.astype(str).astype(float) if x.dtype.kind == "f" else x  # 0.1, not 0.10000000149
        return f"np.array({numbers.tolist()}" + (
            f", np.{x.dtype})" if x.dtype.kind == "f" and x.dtype != float else ")"
        )

    options = [f"vjp={vjp}"] * bool(vjp) + [f"order={order}"] * (order > 1)
    rows = ["import numpy as np", *["import minigrad as mg"] * ("mg." in f), "from minigrad.testing import gradcheck"]
    names = [f"{name}_" if name in (f, vjp, "np", "mg") else name for name in example]
    rows += [f"{name} = {literal(x)}  # shape {x.shape}" for name, x in zip(names, example.values())]
    return "\n".join([*rows, f"gradcheck({', '.join([f, *names, *options])})"])
