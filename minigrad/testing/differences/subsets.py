"""A gradient must stay the same when other arguments need none, and when some outputs are not used.

torch tells a backward pass of both: by `ctx.needs_input_grad`, and by None in place of an output's gradient. The
branches that read these never run in a test that uses everything.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from minigrad.testing.adapters.backward_passes import Linearize
from minigrad.testing.arguments import ArraySlot, named_leaves
from minigrad.testing.differences.trials import Trial, Wording
from minigrad.testing.verdicts import GradientMismatch, first_few
from minigrad.tree import refill

T = TypeVar("T")
MOST = 12  # of more arguments or outputs than this, an evenly spread sample is tried


def _subsets(every: Sequence[T]) -> Iterator[list[T]]:
    """Each one alone, and all but each one."""
    for one in every[:: len(every) // (MOST + 1) + 1] if len(every) > 1 else ():
        yield [one]
        if len(every) > 2:
            yield [other for other in every if other is not one]


def freeze_arguments(trial: Trial, linearize_for: Callable[[Sequence[ArraySlot]], Linearize]) -> Iterator[str]:
    """Notes on what could not be tried. `linearize_for(slots)` differentiates with respect to those alone."""
    slots = trial.function.arguments.slots
    for kept in _subsets(slots):
        frozen = first_few([slot.name for slot in slots if slot not in kept])
        when = f"no gradient is needed for {frozen}"
        advice = "Check what the backward pass does with ctx.needs_input_grad."
        try:
            _require_same(
                trial, partial(trial.run, trial.inputs(), linearize_for(kept)), trial.inputs, kept, when, advice
            )
        except GradientMismatch:
            raise
        except Exception:  # refusing is loud, and so does no harm
            yield f"f refuses to run when {when}, so that was not checked."


def leave_outputs_unused(trial: Trial) -> None:
    """None for an output's gradient must give what zeros do."""
    function = trial.function
    names, slots = [name for name, _ in function.output_spans()], function.arguments.slots

    def inputs(unused: list[str], blank: Callable[[np.ndarray], Any]) -> list[Any]:
        *args, g = trial.inputs()
        parts = [blank(part) if name in unused else part for name, part in named_leaves("output", g).items()]
        return [*args, refill(g, parts)]

    for used in _subsets(names):
        unused = [name for name in names if name not in used]
        when = f"no use is made of {first_few(unused)}"
        advice = "After ctx.set_materialize_grads(False), the gradient of an unused output is None."
        run = partial(trial.run, inputs(unused, lambda _: None))
        _require_same(trial, run, partial(inputs, unused, np.zeros_like), slots, when, advice)


def _require_same(
    trial: Trial,
    run: Callable[[], tuple[np.ndarray, np.ndarray]],
    inputs: Callable[[], list[Any]],
    slots: Sequence[ArraySlot],
    when: str,
    advice: str,
) -> None:
    """Require `run` to give these slots the gradient that an ordinary run on the `inputs` does."""
    y, expected = trial.run(inputs())
    advice = f"This happens only when {when}. {advice}"
    try:
        other_y, found = run()
    except GradientMismatch as error:
        error.args = (f"{error}\n{advice}",)
        raise
    if np.isfinite(expected).all() and trial.is_same_output(other_y, y):
        trial.require_same(found, expected, slots, inputs, Wording("is wrong", "right value", "backward pass", advice))
