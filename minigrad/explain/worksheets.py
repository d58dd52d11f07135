"""The arithmetic of each step, line by line, with the same units in the same order on every line.

A *unit* is one element of a state or an output, and a *worksheet* holds the lines of one set of units. The built-in
cells have a line for each of their equations. Of any other cell, only what enters and leaves it is known.
"""

from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from minigrad.explain.equations import EQUATIONS, Passes, Quantity, meeting
from minigrad.explain.labels import Labels, gate_names, place_name, state_names
from minigrad.explain.layers import built_in_name
from minigrad.explain.recording import Gradients, Place, StepArrays, TappedRun
from minigrad.explain.triangles import LossByLoss
from minigrad.tree import leaves

MAX_UNITS = 128
Series = Sequence[np.ndarray | None] | np.ndarray  # an array for each step, or None where a step has none


class Rail(NamedTuple):
    """A state that the chain draws. Its lines' keys end in `suffix`, and it starts afresh at the steps `restarts`."""

    name: str
    suffix: str = ""
    restarts: Sequence[int] = ()


class Worksheet(NamedTuple):
    """`steps` has the same lines for each step. `feeds` names the layer that reads the output, if the loss does not."""

    name: str
    rails: list[Rail]
    steps: list[Passes]
    feeds: str | None = None


def worksheets(recording: TappedRun, labels: Labels, whole: Gradients, split: LossByLoss) -> list[dict[str, object]]:
    """The page's worksheets. `whole` is the backward pass of all the losses."""
    names = state_names(recording, labels)
    if kind := built_in_name(recording.cell):
        sheets = [_layer(recording, whole, kind, i, list(names.values())) for i in range(len(recording.calls[0]))]
    else:
        gates = gate_names(recording, labels)
        sheets = [_any_state(recording, whole.steps, split, place, name, gates) for place, name in names.items()]
        sheets += _other_outputs(recording, whole.steps)
    return [data for data in map(_by_unit, sheets) if data["size"]]


def first_units(series: Sequence[Series]) -> tuple[list[tuple[int, ...]], int]:
    """The indices of the first units of these arrays, and how many there are in all. Shapes may change over time."""
    shapes = {np.shape(a) for arrays in series for a in arrays if a is not None}
    ndim = max(map(len, shapes))
    shape = tuple(map(max, zip(*[(1,) * (ndim - len(shape)) + shape for shape in shapes])))
    return list(islice(np.ndindex(shape), MAX_UNITS)), int(np.prod(shape))


def at_units(arrays: Series, units: list[tuple[int, ...]]) -> list[list[float | None] | None]:
    """For each step, the array's value at each unit. None stands for a unit or an array that is not there."""

    def row(a: np.ndarray) -> list[float | None]:
        return [float(a[unit]) if all(i < n for i, n in zip(unit, a.shape)) else None for unit in units]

    return [None if a is None else row(np.array(a, ndmin=len(units[0]) if units else 0)) for a in arrays]


def _by_unit(sheet: Worksheet) -> dict[str, object]:
    units, size = first_units([[line.value for line in forward + backward] for forward, backward in sheet.steps])

    def over_time(same: Sequence[Quantity]) -> dict[str, object]:
        key, formula, meaning, _ = same[0]
        return {"key": key, "formula": formula, "meaning": meaning, "values": at_units([s.value for s in same], units)}

    forward, backward = ([over_time(same) for same in zip(*lines)] for lines in zip(*sheet.steps))
    about = {"name": sheet.name, "rails": [rail._asdict() for rail in sheet.rails], "feeds": sheet.feeds}
    return about | {"units": units, "size": size, "forward": forward, "backward": backward}


def _layer(recording: TappedRun, whole: Gradients, kind: str, i: int, names: list[str]) -> Worksheet:
    """The worksheet of layer i. `names` are those of the states of all the layers."""
    calls, steps = [calls[i] for calls in recording.calls], []
    for call, gradients in zip(calls, whole.calls):
        zeros = np.zeros_like(leaves(call.after)[0])  # a bias, or a first state, may have fewer axes
        forward, backward = EQUATIONS[kind](call, *gradients[i])
        steps.append(([line._replace(value=line.value + zeros) for line in forward], backward))

    suffixes, rails = ["", "_c"] if kind == "LSTM" else [""], []
    for part, suffix in enumerate(suffixes):
        handovers = enumerate([(leaves(a.after)[part], leaves(b.before)[part]) for a, b in pairwise(calls)], 1)
        restarts = [t for t, (left, taken) in handovers if not np.array_equal(left, taken, equal_nan=True)]
        rails.append(Rail(names[i * len(suffixes) + part], suffix, restarts))
    is_top = i == len(recording.calls[0]) - 1
    return Worksheet(rails[0].name, rails[::-1], steps, None if is_top else f"layer {i + 2}")


def _any_state(
    recording: TappedRun, whole: list[StepArrays], split: LossByLoss, place: Place, name: str, gates: list[str]
) -> Worksheet:
    def passes(t: int) -> Passes:
        after, found, same = recording.states[t].get(place), recording.gates[t], recording.outputs_in_state[t]
        forward = [Quantity("before", f"{name}_prev", "before the step", recording.steps[t].state.get(place))]
        for i, gate in enumerate(gates):
            fits = i < len(found) and after is not None and found[i].shape == after.shape
            forward.append(Quantity(f"gate{i}", gate, "from 0 (shut) to 1 (open)", found[i] if fits else None))
        forward.append(Quantity("after", name, "after the step", after))

        no_future = None if after is None else np.zeros_like(after)
        ds = whole[t + 1].state.get(place) if t + 1 < len(whole) else no_future
        own, later = split.from_loss[t].get(place), split.from_future[t].get(place)
        backward = [
            *meeting(whole[t].y[same[place]] if place in same else None, ds, "dy + ds"),
            Quantity("via_loss", "via the loss", "this step’s loss, sent back through the cell", own),
            Quantity("via_future", "via the future", "all later losses, sent back likewise", later),
            Quantity("past", "ds_prev", "the sum of the last two lines. To the past", whole[t].state.get(place)),
        ]
        return forward, backward

    return Worksheet(name, [Rail(name)], [passes(t) for t in range(len(whole))])


def _other_outputs(recording: TappedRun, whole: list[StepArrays]) -> list[Worksheet]:
    """The parts of y that are not also parts of the state."""

    def passes(place: Place, step: StepArrays, gradients: StepArrays) -> Passes:
        output = Quantity("output", place_name(place, "y"), "the output", step.y.get(place))
        return [output], [Quantity("dy", "dy", "from this step’s loss", gradients.y.get(place))]

    pairs = zip(recording.steps, recording.outputs_in_state)
    others = dict.fromkeys(place for step, same in pairs for place in step.y if place not in same.values())
    return [
        Worksheet(place_name(place, "y"), [], [passes(place, *both) for both in zip(recording.steps, whole)])
        for place in others
    ]
