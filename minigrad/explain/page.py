"""Putting the page together: the template, its style and scripts, Plotly, and the numbers."""

import html
import json
from collections.abc import Sequence
from importlib.resources import files
from itertools import zip_longest
from string import Template
from typing import NamedTuple

import numpy as np

from minigrad.explain.clipping import clipping
from minigrad.explain.decay import decay
from minigrad.explain.labels import Labels, about, gate_names, state_names, weight_names
from minigrad.explain.layers import built_in_name
from minigrad.explain.recording import TappedRun
from minigrad.explain.small_rnn import small_rnn
from minigrad.explain.triangles import LossByLoss
from minigrad.explain.worksheets import Series, at_units, first_units, worksheets
from minigrad.tree import tree_map

SHARED_SCRIPTS = "common", "charts", "chain"
SECTION_SCRIPTS = "one-unit", "descent", "small-rnn", "unrolled", "triangle", "path", "influence", "decay", "clipping"


class WholeModel(NamedTuple):
    """A model beyond its cell: the gradient of all its weights, and the equations before and after the cell's."""

    gradient: list[np.ndarray]
    before: str
    after: str


class LabelledRun(NamedTuple):
    """A recording, and what to call its parts."""

    recording: TappedRun
    labels: Labels
    model: WholeModel | None = None


def render(*runs: LabelledRun) -> str:
    """The whole document. The reader can switch between `runs`: one model on texts of the same length."""
    from plotly.offline import get_plotlyjs

    recording, labels, _ = runs[0]
    with np.errstate(all="ignore"):  # gradients that vanish or explode are the subject here, not an accident
        data = {"runs": [run_data(*run) for run in runs], "decay": decay(), "small": small_rnn()}
    # This is read as JavaScript, which unlike JSON has Infinity and NaN.
    literal = json.dumps(tree_map(_plain, data), ensure_ascii=False, separators=(",", ":"))
    document = Template(_asset("page.html")).substitute(
        about=html.escape(about(recording, labels)),
        style=_asset("page.css"),
        data=literal.replace("<", "\\u003c"),  # no text can close the script element
        plotly=get_plotlyjs(),
        script="\n".join(_asset(f"{script}.js") for script in SHARED_SCRIPTS + SECTION_SCRIPTS),
    )
    return document.encode("utf-8", "replace").decode("utf-8")  # a lone surrogate could not be written


def run_data(recording: TappedRun, labels: Labels, model: WholeModel | None) -> dict[str, object]:
    """Every number and name that the page's script uses of one run."""
    whole = recording.backward(range(len(recording.steps)))
    split, names = LossByLoss(recording, whole.steps), weight_names(recording)
    states = state_names(recording, labels)
    return {
        "cell": built_in_name(recording.cell),
        "model": model and {"before": model.before, "after": model.after},
        "tokens": list(labels.tokens),
        "focus": labels.focus,
        "decoderStart": labels.decoder_start,
        "attention": labels.attention,
        "losses": recording.losses,
        "scored": recording.scored,
        "worksheets": worksheets(recording, labels, whole, split),
        "startsFromZero": not any(part.any() for part in recording.steps[0].state.values()),
        "weights": [{"name": names[place]} | triangle.summary() for place, triangle in split.triangles.items()],
        "paths": {"dy": split.dy, "leaving": split.leaving, "afterTanh": split.after_tanh},
        "influence": split.influence,
        "influenceOn": split.influence_on,
        "gates": _pictures(gate_names(recording, labels), list(zip_longest(*recording.gates))),
        "states": _pictures(list(states.values()), [[state.get(at) for state in recording.states] for at in states]),
        "clipping": clipping(model.gradient if model else [triangle.gradient for triangle in split.triangles.values()]),
    }


def _pictures(names: Sequence[str], series: Sequence[Series]) -> list[dict[str, object]]:
    """For each gate or part of the state: its first units at every step, and the mean of all its units."""
    pictures: list[dict[str, object]] = []
    for name, arrays in zip(names, series):
        means = [a.mean() if a is not None and a.size else None for a in arrays]
        if any(mean is not None for mean in means):
            units, size = first_units([arrays])
            values = at_units(arrays, units)
            pictures.append({"name": name, "units": units, "size": size, "values": values, "means": means})
    return pictures


def _plain(x: object) -> object:
    """x without NumPy, and to six digits."""
    if isinstance(x, np.ndarray | np.generic):
        return tree_map(_plain, (x.astype(float) if x.dtype.kind == "f" else x).tolist())
    return float(f"{x:.6g}") if isinstance(x, float) else x


def _asset(name: str) -> str:
    return (files("minigrad.explain") / "assets" / name).read_text(encoding="utf-8")
