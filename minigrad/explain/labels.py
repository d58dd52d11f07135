"""The words on the page: what the steps, weights, states and gates of a trace are called."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minigrad.explain.layers import Layered, built_in_name
from minigrad.explain.recording import Place, TappedRun


@dataclass(frozen=True)
class Labels:
    """What the page calls things. Whatever is left out is taken from the cell, or numbered.

    - `about` is the page's opening sentence.
    - `tokens` is for a model of text with T steps: T + 1 strings, where step t reads token t and its loss is the
      cross-entropy of token t + 1.
    - `gates` names the cell's sigmoids, in the order of their calls.
    - `states` names the floating-point parts of the state, in the order that they have in the first state.
    - `focus` is the step whose prediction is shown first.
    - `decoder_start` is the first step after the encoder, in a model that has one.
    - `attention` (T - decoder_start, decoder_start) is the weight that each decoder step gives to each encoder step.

    >>> labels = Labels("My cell reads a word.", tokens="hello", gates=["keep gate"])
    >>> labels.check(T=4)
    """

    about: str = ""
    tokens: Sequence[str] = ()
    gates: Sequence[str] = ()
    states: Sequence[str] = ()
    focus: int | None = None
    decoder_start: int | None = None
    attention: np.ndarray | None = None

    def check(self, T: int) -> None:
        """Raise a ValueError if these labels cannot be those of a run of T steps."""
        if len(self.tokens) not in (0, T + 1):
            raise ValueError(f"labels.tokens must hold the {T} tokens read and the last target, got {len(self.tokens)}")
        for name, step, first in ("focus", self.focus, 0), ("decoder_start", self.decoder_start, 1):
            if step is not None and not first <= step < T:
                raise ValueError(f"labels.{name} must be a step from {first} to {T - 1}, got {step}")
        start = self.decoder_start or 0
        if self.attention is not None and (not start or np.shape(self.attention) != (T - start, start)):
            raise ValueError(
                "labels.attention needs a decoder_start, and the shape (T - decoder_start, decoder_start). "
                f"It has shape {np.shape(self.attention)}, with T = {T} and decoder_start = {self.decoder_start}"
            )


def about(recording: TappedRun, labels: Labels) -> str:
    """The opening sentence on this run."""
    name, T = getattr(recording.cell, "__name__", type(recording.cell).__name__), len(recording.steps)
    return labels.about or f"Here “{name}” is unrolled over {T} step{'s' * (T > 1)}."


def gate_names(recording: TappedRun, labels: Labels) -> list[str]:
    """A name for each sigmoid of the step that has the most."""
    known = {"LSTM": ["forget", "input", "output"], "GRU": ["reset", "update"]}.get(built_in_name(recording.cell) or "")
    given = labels.gates or _for_each_layer(recording, [f"{name} gate" for name in known or []], " of layer ")
    return [given[i] if i < len(given) else f"gate {i}" for i in range(max(map(len, recording.gates)))]


def state_names(recording: TappedRun, labels: Labels) -> dict[Place, str]:
    """A name for each part of the state. A name stays with its key, in whatever order the cell returns its keys."""
    parts = dict.fromkeys(place for state in [recording.steps[0].state, *recording.states] for place in state)
    names = {place: place_name(place, "state").removeprefix("state.") for place in parts}
    if kind := built_in_name(recording.cell):
        names = dict(zip(recording.states[0], _for_each_layer(recording, ["h", "c"] if kind == "LSTM" else ["h"])))
    return names | dict(zip(parts, labels.states))


def _for_each_layer(recording: TappedRun, names: list[str], joint: str = "") -> list[str]:
    layers = len(recording.calls[0])
    return [f"{name}{joint}{i + 1}" for i in range(layers) for name in names] if layers > 1 else names


def weight_names(recording: TappedRun) -> dict[Place, str]:
    """A name for each floating-point weight, from the cell's own signature where it has one."""
    if isinstance(recording.cell, Layered):
        names = recording.cell.names
    else:
        arguments = inspect.signature(recording.cell).parameters.values()
        names = [a.name for a in arguments if a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD)][2:]
    unnamed = [f"params[{i}]" for i in range(len(names), len(recording.params))]
    roots: dict[object, str] = dict(enumerate(names + unnamed))
    return {place: place_name(place[1:], roots[place[0]]) for place in recording.steps[0].weights}


def place_name(place: Place, root: str) -> str:
    """A place as one would write it, such as `layer.W[0]`."""
    return root + "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in place)
