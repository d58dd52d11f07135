"""A torch function's own `jvp`, held to its backward pass, which has been found right by then.

A `jvp` gives the rate at which the outputs move when the arguments move along v. For any upstream gradient g, the
product g · jvp(v) is the slope of g · f along v, and so is the product of v with what the backward pass gives for g.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.testing.arguments import ArraySlot
from minigrad.testing.differences import probes
from minigrad.testing.differences.flat_function import FlatFunction
from minigrad.testing.verdicts import GradientMismatch, without_our_frames
from minigrad.tree import leaves, paths

# From the arguments, and a direction or None for each of their leaves, to the rate of each leaf of the output.
PushForward = Callable[[tuple[Any, ...], list[np.ndarray | None]], list[np.ndarray]]


def require_right_jvp(function: FlatFunction, push: PushForward, rng: np.random.Generator) -> None:
    """Move each argument alone, and then all of them. Raises NotImplementedError if some op in f has no `jvp`."""
    arguments = function.arguments
    for moved in [[slot] for slot in arguments.slots] + [arguments.slots] * (len(arguments.slots) > 1):
        if not (slopes := _disagreement(function, push, arguments.x, moved, rng)):
            continue
        # At a kink the two may choose different sides, so only a gap that is also found nearby counts.
        step = max(1e-3, 100 * function.claim_eps) * probes.signed(rng, arguments.x.size)
        nearby = [arguments.rounded(arguments.x + sign * step * probes.magnitudes(arguments.x)) for sign in (1, -1)]
        inside = [x for x in nearby if np.isfinite(function.value(x)).all()]
        if inside and all(_disagreement(function, push, x, moved, rng) for x in inside):
            raise GradientMismatch(
                f"The backward pass is right, but the jvp is wrong. Along a random direction in "
                f"{', '.join(slot.name for slot in moved)}, the slope of a random mix of the outputs is:\n"
                f"  {'by the jvp':20} {slopes[0]:.9g}\n  {'by the backward pass':20} {slopes[1]:.9g}",
                moved[0].name if len(moved) == 1 else None,
            )


def _disagreement(
    function: FlatFunction, push: PushForward, x: np.ndarray, moved: list[ArraySlot], rng: np.random.Generator
) -> tuple[float, float] | None:
    """The slope by the `jvp` and by the backward pass, if they differ."""
    arguments, v = function.arguments, np.zeros(x.size)
    for slot in moved:
        v[slot.span] = probes.signed(rng, slot.array.size)
    v, g = arguments.rounded(v), probes.signed(rng, function.size).astype(function.dtype).astype(float)
    moves = dict(zip(paths(arguments.tree), leaves(arguments.build(v))))
    directions = [d if any(slot.path == path for slot in moved) else None for path, d in moves.items()]
    try:
        rates = push(arguments.build(x), [d if d is None else np.nan_to_num(d, posinf=0, neginf=0) for d in directions])
    except NotImplementedError:
        raise
    except Exception as error:
        raise GradientMismatch(f"The jvp raised {type(error).__name__}: {error}") from without_our_frames(error)
    claim = function.claims(x, [g])[0]
    forward, backward = np.delete(g * function.flat_output(rates), function.masked), claim * v
    rounding = 100 * function.claim_eps * (np.abs(claim).max(initial=0) + np.abs(function.y).max(initial=0) + 1)
    allowed = max(2e-4, 1e3 * function.claim_eps) * np.linalg.norm(np.concatenate([forward, backward])) + rounding
    agrees = abs(forward.sum() - backward.sum()) <= allowed < np.inf
    return None if agrees or not np.isfinite(claim).all() else (forward.sum(), backward.sum())
