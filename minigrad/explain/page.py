"""Putting the page together: the template, its style and scripts, Plotly, and the numbers as JSON."""

import html
import json
import math
from collections.abc import Sequence
from importlib.resources import files
from itertools import zip_longest
from string import Template
from typing import Any

import numpy as np

from minigrad.explain.clipping import clipping
from minigrad.explain.decay import decay
from minigrad.explain.labels import Labels, gate_names, state_names, weight_names
from minigrad.explain.recording import Cell, Recording
from minigrad.explain.triangles import survey
from minigrad.tree import tree_map

SCRIPTS = "common", "unrolled", "triangle", "decay", "clipping", "influence"  # then one per section, in order
MAX_UNITS = 64  # rows in the picture of a gate


def render(cell: Cell, graph: Recording, labels: Labels) -> str:
    """The whole document."""
    from plotly.offline import get_plotlyjs

    name = getattr(cell, "__name__", type(cell).__name__)
    data = json.dumps(tree_map(_plain, page_data(cell, graph, labels)), ensure_ascii=False, separators=(",", ":"))
    document = Template(_asset("page.html")).substitute(
        about=html.escape(labels.about or f"The cell {name}, unrolled over {len(graph.steps)} steps."),
        style=_asset("page.css"),
        data=data.replace("<", "\\u003c"),  # no text can close the script element
        plotly=get_plotlyjs(),
        script="\n".join(_asset(f"{script}.js") for script in SCRIPTS),
    )
    return document.encode("utf-8", "replace").decode("utf-8")  # a lone surrogate could not be written


def page_data(cell: Cell, graph: Recording, labels: Labels) -> dict[str, Any]:
    """Every number and name that the page's script uses."""
    with np.errstate(all="ignore"):  # gradients that vanish or explode are the subject here, not an accident
        data, gradients = survey(graph, weight_names(cell, graph.params))
        data |= {"decay": decay(), "clipping": clipping(gradients)}
        data["gates"] = _pictures(graph.gates, labels.gates or gate_names(cell), "gate")
        data["states"] = _pictures([[*s.values()] for s in graph.states], labels.states or state_names(cell), "state")
    scored = [graph.scored[t] for t in range(len(graph.steps))]
    return data | {
        "tokens": list(labels.tokens),
        "focus": labels.focus,
        "losses": graph.losses,
        "scored": scored,
    }


def _pictures(arrays: list[list[np.ndarray]], names: Sequence[str], kind: str) -> list[dict[str, Any]]:
    """For each gate, or each part of the state: the first sequence's units at every step, and their mean."""
    pictures = []
    for i, steps in enumerate(zip_longest(*arrays, fillvalue=np.empty(0))):
        units = [np.ravel(a[:1] if np.ndim(a) > 1 else a) for a in steps]
        pictures.append(
            {
                "name": names[i] if i < len(names) else f"{kind} {i}",
                "units": [u[:MAX_UNITS] for u in units],
                "size": max(u.size for u in units),
                "means": [u.mean() if u.size else None for u in units],
            }
        )
    return pictures


def _plain(x: Any) -> Any:
    """x as JSON can hold it: lists, six digits, and null for what is not finite."""
    if isinstance(x, np.ndarray | np.generic):
        return tree_map(_plain, x.astype(float).tolist())
    if isinstance(x, float):
        return float(f"{x:.6g}") if math.isfinite(x) else None
    return x


def _asset(name: str) -> str:
    return (files("minigrad.explain") / "assets" / name).read_text(encoding="utf-8")
