"""`trace`, and its result."""

import html
import os
from pathlib import Path

import numpy as np

from minigrad.explain import page, saving
from minigrad.explain.labels import Labels
from minigrad.explain.recording import Cell, Nest, Recording, StepLoss, is_float, places
from minigrad.tree import leaves, tree_map


class Trace:
    """One run of a cell over T steps, with its gradient split by the step of the loss and the step of the use."""

    def __init__(self, run: page.Run) -> None:
        self.run = run

    @property
    def losses(self) -> np.ndarray:
        """The loss at each step, (T,)."""
        return self.run.recording.losses.copy()

    def contributions(self, i: int) -> Nest:
        """`(T, T, *params[i].shape)`: entry [t, k] is what the loss at step t sends to `params[i]` through step k.

        Entries with k > t are 0. A list, tuple or dict of weights is mirrored. For example,
        `result.contributions(1).sum(axis=(0, 1))` is the gradient of the summed loss with respect to `params[1]`.
        """
        recording, T = self.run.recording, len(self.losses)
        params = recording.params
        if not -len(params) <= i < len(params):
            raise IndexError(f"the cell was given {len(params)} params, so there is no params[{i}]")
        if not all(map(is_float, leaves(params[i]))):
            raise TypeError(f"params[{i}] is not floating-point, so it has no gradient. Use .astype(float)")
        result = tree_map(lambda w: np.zeros((T, T, *np.shape(w)), np.result_type(w)), params[i])
        for t in range(T):
            for k, step in enumerate(recording.backward([t])[: t + 1]):
                for place, triangle in places(result, (i % len(params),)):
                    triangle[t, k] = step.weights[place]
        return result

    def html(self) -> str:
        """The page, as one document that works offline. It takes T backward passes, so time grows as T²."""
        return page.render(self.run)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write the page to `path`. An earlier page is replaced, unless it was edited. No other file is."""
        saving.save(Path(path), self.html())

    def _repr_html_(self) -> str:
        """The page in a frame of its own, which keeps its style and its keys apart from the notebook's."""
        style = "width: 100%; height: 50rem; border: 0"
        return f'<iframe title="Backprop through time" style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'

    def __repr__(self) -> str:
        return f"<Trace of {len(self.losses)} steps, loss {self.losses.sum():.4g}>"


def trace(cell: Cell, state: Nest, xs: Nest, *params: Nest, step_loss: StepLoss, labels: Labels | None = None) -> Trace:
    """Run `cell` as `unroll` does, over xs (N, T, ...), and keep what is needed to take its gradient apart.

    `step_loss(y, t)` is the scalar loss of the cell's output y at step t, or 0 where there is none. A weight that
    `step_loss` or the cell closes over counts as a constant. No tensor's `grad` is changed. For example:

        trace(mg.rnn_cell, h, xs, Wx, Wh, b, step_loss=lambda y, t: np.sum(y**2)).save_html("bptt.html")
    """
    recording, labels = Recording(cell, state, xs, params, step_loss), labels or Labels()
    labels.check(len(recording.steps))
    return Trace(page.Run(recording, labels))
