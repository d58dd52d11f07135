"""The arithmetic of each step, line by line, with the same units in the same order on every line.

A *unit* is one element of a state or an output, and a *worksheet* holds the lines of one set of units. The RNN and the
LSTM have a line for each of their equations. Of any other cell, only what enters and leaves it is known.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

import minigrad as mg
from minigrad.explain.labels import Labels, built_in_name, gate_names, name_of, state_names
from minigrad.explain.recording import Parts, Place, Recording, Step
from minigrad.explain.triangles import LossByLoss

MAX_UNITS = 128
Series = Sequence[np.ndarray | None] | np.ndarray  # an array for each step, or None where a step has none


class Line(NamedTuple):
    """One quantity at every step. The page finds it by `key`, which also gives it its colour."""

    key: str
    formula: str
    meaning: str
    values: Series


class Worksheet(NamedTuple):
    """`rails` are the states that the chain draws: each one's name, and the suffix of its lines' keys."""

    name: str
    rails: dict[str, str]
    forward: list[Line]
    backward: list[Line]


def worksheets(recording: Recording, labels: Labels, whole: list[Step], split: LossByLoss) -> list[dict[str, object]]:
    """The page's worksheets. `whole` is the backward pass of all the losses."""
    names, kind = state_names(recording, labels), built_in_name(recording.cell)
    if kind == "RNN" and _is_regular(recording):
        sheets = [_rnn(recording, whole, names[()])]
    elif kind == "LSTM" and _is_regular(recording):
        sheets = [_lstm(recording, whole, names[(0,)], names[(1,)])]
    else:
        gates = gate_names(recording, labels)
        sheets = [_any_state(recording, whole, split, place, name, gates) for place, name in names.items()]
        sheets += _other_outputs(recording, whole)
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
    units, size = first_units([line.values for line in sheet.forward + sheet.backward])
    passes = {
        direction: [line._asdict() | {"values": at_units(line.values, units)} for line in lines]
        for direction, lines in [("forward", sheet.forward), ("backward", sheet.backward)]
    }
    return {"name": sheet.name, "rails": list(sheet.rails.items()), "units": units, "size": size} | passes


def _is_regular(recording: Recording) -> bool:
    """Whether a built-in cell was given floats throughout, and a first state that is not broadcast."""
    first, after = recording.steps[0], recording.states[0]
    shapes = [{place: a.shape for place, a in state.items()} for state in (first.state, after)]
    return list(first.weights) == [(0,), (1,), (2,)] and () in first.x and shapes[0] == shapes[1]


def _stacked(parts: Sequence[Parts], place: Place) -> np.ndarray:
    return np.array([part[place] for part in parts])


def _through_state(whole: list[Step], place: Place) -> tuple[np.ndarray, np.ndarray]:
    """What each step gets from the future, and what it sends to the past: one is the other, a step later."""
    past = _stacked([step.state for step in whole], place)
    return np.concatenate([past[1:], np.zeros_like(past[:1])]), past


def _meeting(dy: Series, ds: Series, formula: str) -> list[Line]:
    """The two gradients of a state that is also the output, and their sum."""
    total = [None if a is None or b is None else a + b for a, b in zip(dy, ds)]
    return [
        Line("dy", "dy", "from this step’s loss", dy),
        Line("ds", "ds", "from the future", ds),
        Line("dh", formula, "where paths meet, they add", total),
    ]


def _rnn(recording: Recording, whole: list[Step], name: str) -> Worksheet:
    Wx, Wh, b = recording.steps[0].weights.values()
    x, before = _stacked([s.x for s in recording.steps], ()), _stacked([s.state for s in recording.steps], ())
    h, dy = _stacked(recording.states, ()), _stacked([s.y for s in whole], ())
    ds, past = _through_state(whole, ())
    forward = [
        Line("before", "h_prev", "the state before", before),
        Line("input", "x @ Wx", "from the input", x @ Wx),
        Line("recurrent", "h_prev @ Wh", "from all the units before", before @ Wh),
        Line("bias", "b", "the bias", np.broadcast_to(b, h.shape)),
        Line("a", "a = x @ Wx + h_prev @ Wh + b", "", x @ Wx + before @ Wh + b),
        Line("after", "h = tanh(a)", "the new state, and the output", h),
    ]
    backward = [
        *_meeting(dy, ds, "dh = dy + ds"),
        Line("factor", "tanh′ = 1 − h²", "the first factor, at most 1", 1 - h**2),
        Line("da", "da = dh × tanh′", "", (dy + ds) * (1 - h**2)),
        Line("past", "da @ Whᵀ", "the second factor mixes all the units. To the past", past),
    ]
    return Worksheet(name, {name: ""}, forward, backward)


def _lstm(recording: Recording, whole: list[Step], h_name: str, c_name: str) -> Worksheet:
    Wx, Wh, b = recording.steps[0].weights.values()
    x, dy = _stacked([s.x for s in recording.steps], ()), _stacked([s.y for s in whole], ())
    h_before, c_before = (_stacked([s.state for s in recording.steps], (i,)) for i in range(2))
    h, c = (_stacked(recording.states, (i,)) for i in range(2))
    (ds, past), (ds_c, past_c) = (_through_state(whole, (i,)) for i in range(2))
    f, g, i, o = np.split(x @ Wx + h_before @ Wh + b, 4, axis=-1)
    f, g, i, o = mg.sigmoid(f), np.tanh(g), mg.sigmoid(i), mg.sigmoid(o)
    through_h = (dy + ds) * o * (1 - np.tanh(c) ** 2)
    forward = [
        Line("before", "h_prev", "the output before", h_before),
        Line("before_c", "c_prev", "the memory before", c_before),
        Line("f", "f", "the forget gate: how much to keep", f),
        Line("i", "i", "the input gate: how much to take in", i),
        Line("g", "g", "what there is to take in", g),
        Line("after_c", "c = f × c_prev + i × g", "the new memory", c),
        Line("o", "o", "the output gate: how much to show", o),
        Line("after", "h = o × tanh(c)", "the output", h),
    ]
    backward = [
        *_meeting(dy, ds, "dh = dy + ds"),
        Line("through_h", "dh × o × (1 − tanh(c)²)", "what reaches c through h", through_h),
        Line("ds_c", "ds_c", "from the future, along c", ds_c),
        Line("dc", "dc", "the sum of the last two lines", through_h + ds_c),
        Line("factor", "f", "the only factor along c", f),
        Line("past_c", "dc × f", "to the past, along c", past_c),
        Line("past", "da @ Whᵀ", "to the past along h. da comes from f, g, i and o of all the units", past),
    ]
    return Worksheet(h_name, {c_name: "_c", h_name: ""}, forward, backward)


def _any_state(
    recording: Recording, whole: list[Step], split: LossByLoss, place: Place, name: str, gates: list[str]
) -> Worksheet:
    after = [state.get(place) for state in recording.states]
    past = [step.state.get(place) for step in whole]
    ds = [*past[1:], None if after[-1] is None else np.zeros_like(after[-1])]
    dy = [step.y[same[place]] if place in same else None for step, same in zip(whole, recording.outputs_in_state)]
    forward = [Line("before", f"{name}_prev", "before the step", [s.state.get(place) for s in recording.steps])]
    for i, gate in enumerate(gates):
        values = [
            found[i] if i < len(found) and a is not None and found[i].shape == a.shape else None
            for found, a in zip(recording.gates, after)
        ]
        forward.append(Line(f"gate{i}", gate, "from 0 (shut) to 1 (open)", values))
    forward.append(Line("after", name, "after the step", after))
    backward = [
        *_meeting(dy, ds, "dy + ds"),
        Line("via_loss", "via the loss", "this step’s loss, sent back through the cell", _at(split.from_loss, place)),
        Line("via_future", "via the future", "all later losses, sent back likewise", _at(split.from_future, place)),
        Line("past", "ds_prev", "the sum of the last two lines. To the past", past),
    ]
    return Worksheet(name, {name: ""}, forward, backward)


def _other_outputs(recording: Recording, whole: list[Step]) -> list[Worksheet]:
    """The parts of y that are not also parts of the state."""
    pairs = zip(recording.steps, recording.outputs_in_state)
    others = dict.fromkeys(place for step, same in pairs for place in step.y if place not in same.values())
    return [
        Worksheet(
            name_of(place, "y"),
            {},
            [Line("output", name_of(place, "y"), "the output", _at([s.y for s in recording.steps], place))],
            [Line("dy", "dy", "from this step’s loss", _at([s.y for s in whole], place))],
        )
        for place in others
    ]


def _at(parts: Sequence[Parts], place: Place) -> Series:
    return [part.get(place) for part in parts]
