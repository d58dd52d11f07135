"""What each loss sends to each earlier step, from one backward pass per loss.

The whole triangle of a real model would take gigabytes, so each row is summarised and dropped.
"""

from collections.abc import Sequence

import numpy as np

import minigrad as mg
from minigrad.explain.measures import angle, norm
from minigrad.explain.recording import Parts, StepArrays, TappedRun


class Triangle:
    """The summary of one weight's contributions, with one of its elements followed in full."""

    def __init__(self, uses: Sequence[np.ndarray]) -> None:
        """`uses` is what one ordinary backward pass sends to the weight through each step."""
        T, gradient = len(uses), np.asarray(sum(uses))
        self.gradient, self.uses = gradient, [norm(g) for g in uses]
        spread = sum(np.abs(g) ** 0.1 for g in uses)  # a high root favours an element that many steps add to
        self.element = np.unravel_index(np.argmax(spread), gradient.shape)
        self.norms, self.values = np.zeros((T, T)), np.zeros((T, T))
        self.kept = {kind: np.zeros((T, *gradient.shape), gradient.dtype) for kind in ("blocks", "window")}  # by length

    def add_row(self, row: list[np.ndarray]) -> None:
        """Take in what the loss at step t sends through steps 0 to t."""
        t, lengths = len(row) - 1, 1 + np.arange(len(self.norms))
        reach = {"blocks": t - t % lengths, "window": np.maximum(0, t + 1 - lengths)}
        tail = np.zeros_like(self.gradient)
        for k in range(t, -1, -1):
            self.norms[t, k], self.values[t, k] = norm(row[k]), row[k][self.element]
            tail += row[k]
            for kind, earliest in reach.items():
                for n in np.flatnonzero(earliest == k):
                    self.kept[kind][n] += tail

    def summary(self) -> dict[str, object]:
        """The triangle, and for each kind and length of truncation how far it is from the full gradient."""
        full, length = self.gradient, norm(self.gradient)
        truncated = {
            kind: {
                "angle": [angle(g, full) for g in sums],
                "error": [np.divide(norm(g - full), length) for g in sums],
            }
            for kind, sums in self.kept.items()
        }
        triangle = {"norms": self.norms, "values": self.values, "uses": self.uses}
        return {"element": self.element, "total": full[self.element], "truncated": truncated} | triangle


class LossByLoss:
    """The backward pass of a recording with its losses kept apart. Arrays (T, T) are indexed by loss, then step."""

    def __init__(self, recording: TappedRun, whole: list[StepArrays]) -> None:
        """`whole` is the ordinary backward pass, of all the losses at once. Its weights are used up, to free them."""
        T = len(whole)
        self.triangles = {
            place: Triangle([step.weights.pop(place) for step in whole])
            for place, weight in recording.steps[0].weights.items()
            if weight.size
        }
        # What each step sends to the past, split by where it came from.
        self.from_loss: list[Parts] = [{place: np.zeros(g.shape) for place, g in s.state.items()} for s in whole]
        self.from_future: list[Parts] = [{place: np.zeros(g.shape) for place, g in s.state.items()} for s in whole]
        self.influence_on = "x" if whole[0].x else "weights"  # token ids have no gradient of their own
        self.influence = np.zeros((T, T))
        self.dy = np.zeros((T, T))  # off the diagonal where a later step reads that output, as in attention
        self.leaving = np.zeros((T, T))  # the length of what the step sends to the past
        self.after_tanh = np.zeros((T, T)) if recording.cell is mg.rnn_cell else None
        for t in range(T):
            if recording.scored[t]:
                self._add_row(recording, recording.backward([t]).steps[: t + 1])

    def _add_row(self, recording: TappedRun, row: list[StepArrays]) -> None:
        t = len(row) - 1
        for place, triangle in self.triangles.items():
            triangle.add_row([step.weights[place] for step in row])
        for k, step in enumerate(row):
            self.influence[t, k] = norm(*getattr(step, self.influence_on).values())
            self.dy[t, k], self.leaving[t, k] = norm(*step.y.values()), norm(*step.state.values())
            for place, g in step.state.items():
                (self.from_loss if k == t else self.from_future)[k][place] += g
            if self.after_tanh is not None:
                dh = step.y[()] + (row[k + 1].state[()] if k < t else 0)
                self.after_tanh[t, k] = norm(dh * (1 - recording.states[k][()] ** 2))
