"""`trace`, and its result."""

import html
import os
from pathlib import Path

import numpy as np

from minigrad.explain import page, saving
from minigrad.explain.labels import Labels
from minigrad.explain.layers import Cell
from minigrad.explain.recording import StepLoss, TappedRun, places
from minigrad.ops.define import is_float
from minigrad.tree import Nest, leaves, tree_map


class Trace:
    """One run of a cell over T steps, as `trace` returns it.

    It splits the gradient by the step of the loss that sent it and by the step that used the weight. `contributions`
    gives that split as arrays, and `save_html` as a page. A notebook shows the page when a trace is a cell's result.

    >>> result = trace(lambda h, x, w: (w * h, w * h), 1.0, np.zeros((1, 3)), 0.5, step_loss=lambda y, t: y)
    >>> result.losses
    array([0.5  , 0.25 , 0.125])
    """

    def __init__(self, run: page.LabelledRun) -> None:
        self.run = run

    @property
    def losses(self) -> np.ndarray:
        """The loss at each step, (T,)."""
        return self.run.recording.losses.copy()

    def contributions(self, i: int) -> Nest:
        """An array `(T, T, *params[i].shape)`. Entry [t, k] is what the loss at step t sends to `params[i]` at step k.

        `params` are the weights that `trace` was given. Entries with k > t are 0, and the sum of all entries is the
        gradient of the summed loss. If `params[i]` is a nest of weights, so is the result.

        >>> result = trace(lambda h, x, w: (w * h, w * h), 1.0, np.zeros((1, 2)), 0.5, step_loss=lambda y, t: y)
        >>> result.contributions(0)  # the losses are w and w * w
        array([[1. , 0. ],
               [0.5, 0.5]])
        """
        recording, T = self.run.recording, len(self.losses)
        params = recording.params
        if not -len(params) <= i < len(params):
            raise IndexError(f"the cell was given {len(params)} params, so there is no params[{i}]")
        if not all(map(is_float, leaves(params[i]))):
            raise TypeError(f"params[{i}] is not floating-point, so it has no gradient. Use .astype(float)")
        result = tree_map(lambda w: np.zeros((T, T, *np.shape(w)), np.result_type(w)), params[i])
        for t in range(T):
            for k, step in enumerate(recording.backward([t]).steps[: t + 1]):
                for place, triangle in places(result, (i % len(params),)):
                    triangle[t, k] = step.weights[place]
        return result

    def html(self) -> str:
        """The page, as the text of one HTML document that works offline: `document = result.html()`.

        It takes a backward pass for each of the T losses, so its time grows as T².
        """
        return page.render(self.run)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write the page to `path`, as in `result.save_html("bptt.html")`.

        An earlier page there is replaced, unless it was edited. Any other file is kept, and raises `InputError`.
        """
        saving.save(Path(path), self.html())

    def _repr_html_(self) -> str:
        """The page in a frame of its own, which keeps its style and its keys apart from the notebook's."""
        style = "width: 100%; height: 50rem; border: 0"
        return f'<iframe title="Backprop through time" style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'

    def __repr__(self) -> str:
        return f"<Trace of {len(self.losses)} steps, loss {self.losses.sum():.4g}>"


def trace(cell: Cell, state: Nest, xs: Nest, *params: Nest, step_loss: StepLoss, labels: Labels | None = None) -> Trace:
    """Run `cell` as `unroll` does, and keep what is needed to take its gradient apart.

    `cell(state, x, *params)` gives `(state, y)`. It starts from `state`, and x is one step of `xs`, which is
    (N, T, ...). Each of these may be an array, or a nest of arrays.

    `step_loss(y, t)` is the scalar loss of the output y at step t, or 0 where there is none. `labels` says what the
    page calls things. A weight that `step_loss` or the cell closes over counts as a constant. No tensor's `grad` is
    changed.

    >>> h, xs, Wx, Wh, b = np.zeros((1, 4)), np.ones((1, 5, 3)), np.ones((3, 4)), np.eye(4), np.zeros(4)
    >>> result = trace(mg.rnn_cell, h, xs, Wx, Wh, b, step_loss=lambda y, t: np.sum(y**2))
    >>> result.contributions(1).shape  # of Wh
    (5, 5, 4, 4)
    """
    recording, labels = TappedRun(cell, state, xs, params, step_loss), labels or Labels()
    labels.check(len(recording.steps))
    return Trace(page.LabelledRun(recording, labels))
