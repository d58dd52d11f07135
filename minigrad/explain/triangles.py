"""The numbers that the page shows of one graph, from one backward pass per loss.

The whole triangle of a real model would take gigabytes, so each row is summarised and dropped.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.explain.measures import angle, joined, norm
from minigrad.explain.recording import Recording, Step

SHOWN = 3  # elements of a vector that are printed in an equation
MAX_LENGTHS = 40  # stops on the truncation slider


class Triangle:
    """The summary of one weight's contributions, with one of its elements followed in full."""

    def __init__(self, uses: Sequence[np.ndarray], lengths: np.ndarray) -> None:
        """`uses` is what one ordinary backward pass sends to the weight through each step."""
        T, gradient = len(uses), np.asarray(sum(uses))
        self.gradient, self.lengths, self.uses = gradient, lengths, [norm(g) for g in uses]
        spread = sum(np.abs(g) ** 0.1 for g in uses)  # a high root favours an element that many steps add to
        self.element = np.unravel_index(np.argmax(spread), gradient.shape)
        self.norms, self.values = np.zeros((T, T)), np.zeros((T, T))
        self.kept = {kind: np.zeros((len(lengths), *gradient.shape), gradient.dtype) for kind in ("blocks", "window")}

    def add_row(self, row: list[np.ndarray]) -> None:
        """Take in what the loss at step t sends through steps 0 to t."""
        t = len(row) - 1
        reach = {"blocks": t - t % self.lengths, "window": np.maximum(0, t + 1 - self.lengths)}
        tail = np.zeros_like(self.gradient)
        for k in range(t, -1, -1):
            self.norms[t, k], self.values[t, k] = norm(row[k]), row[k][self.element]
            tail += row[k]
            for kind, earliest in reach.items():
                for n in np.flatnonzero(earliest == k):
                    self.kept[kind][n] += tail

    def summary(self) -> dict[str, Any]:
        """The triangle, and for each kind and length of truncation how far it is from the full gradient."""
        full = self.gradient
        truncated = {
            kind: {
                "angle": [angle(g, full) for g in sums],
                "error": [np.divide(norm(g - full), norm(full)) for g in sums],
            }
            for kind, sums in self.kept.items()
        }
        triangle = {"norms": self.norms, "values": self.values, "uses": self.uses}
        return {"element": self.element, "total": full[self.element], "truncated": truncated} | triangle


def survey(graph: Recording, names: list[str]) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The page's data on the backward pass, the triangle and the inputs' influence; and the weights' gradients."""
    T = len(graph.steps)
    stops = np.arange(1, T + 1) if T <= MAX_LENGTHS else np.geomspace(1, T, MAX_LENGTHS)
    lengths = np.unique(stops.round().astype(int))
    flows, triangles = _whole_pass(graph, lengths)
    source = "x" if graph.steps[0].x else "weights"  # token ids have no gradient of their own
    influence = np.zeros((T, T))
    for t in np.flatnonzero(graph.scored):
        row = _backward(graph, [t])[: t + 1]
        for j, triangle in triangles.items():
            triangle.add_row([step.weights[j] for step in row])
        for k, step in enumerate(row):
            influence[t, k] = norm(*getattr(step, source))
            flows[k]["viaLoss" if k == t else "viaFuture"] += joined(step.state)[flows[k]["past"]["at"]]
    weights = [{"name": names[j]} | triangle.summary() for j, triangle in triangles.items()]
    data = {"flows": flows, "lengths": lengths, "weights": weights, "influence": influence, "influenceOn": source}
    return data, [triangle.gradient for triangle in triangles.values()]


def _whole_pass(graph: Recording, lengths: np.ndarray) -> tuple[list[dict[str, Any]], dict[int, Triangle]]:
    """From one ordinary backward pass: what flows in and out of each step, and an empty triangle per weight."""
    steps = _backward(graph, range(len(graph.steps)))
    futures = [step.state for step in steps[1:]] + [[np.zeros_like(part) for part in graph.states[-1].values()]]
    by_weight = zip(*[step.weights for step in steps])
    triangles = {j: Triangle(uses, lengths) for j, uses in enumerate(by_weight) if uses[0].size}
    return [_flow(step, future) for step, future in zip(steps, futures)], triangles


def _backward(graph: Recording, times: Any) -> list[Any]:
    return [Step._make([*parts.values()] for parts in step) for step in graph.backward(times)]


def _flow(step: Any, future: list[np.ndarray]) -> dict[str, Any]:
    flow = {"loss": _vector(step.y), "future": _vector(future), "past": _vector(step.state)}
    return flow | {part: np.zeros_like(flow["past"]["shown"]) for part in ("viaLoss", "viaFuture")}


def _vector(arrays: list[np.ndarray]) -> dict[str, Any]:
    v = joined(arrays)
    at = np.argsort(-np.abs(v), kind="stable")[:SHOWN]
    return {"norm": norm(v), "size": v.size, "at": at, "shown": v[at]}
