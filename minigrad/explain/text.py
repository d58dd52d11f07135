"""Tracing a whole model on a text: its recurrent layers, and the weights before and after them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.explain.labels import Labels
from minigrad.explain.layers import Cell, Stack, by_name, zero_state
from minigrad.explain.page import LabelledRun, WholeModel
from minigrad.explain.recording import StepLoss, TappedRun
from minigrad.explain.tracing import Trace
from minigrad.tree import Nest, tree_map

MAX_TOKENS = 100  # the triangle has one entry for each pair of tokens
EMBEDDING, PREDICTION = "x = E[token]", "p = softmax(h @ W + by)"


class Unrolling(NamedTuple):
    """A model on one text, as the arguments of `trace`. `params` are the weights of its recurrent layers."""

    cell: Cell
    state: Nest
    xs: Nest
    params: tuple[Nest, ...]
    step_loss: StepLoss


def check_length(count: int, unit: str = "characters", least: int = 2) -> None:
    """Refuse a text of `count` tokens if it is too long for the triangle, or too short to predict anything."""
    if count > MAX_TOKENS:
        raise mg.InputError(f"the text has {count:,} {unit}, and the triangle's limit is {MAX_TOKENS}. Shorten it")
    if count < least:
        raise mg.InputError(f"the text is too short: the number of {unit} is {count}, and the least is {least}")


def trace_model(
    unrolling: Callable[[Sequence[Array]], Unrolling],
    params: Sequence[np.ndarray],
    labels: Labels,
    before: str = EMBEDDING,
    after: str = PREDICTION,
) -> Trace:
    """The trace of `unrolling(params)`, with the gradient of all `params`.

    `before` and `after` are the equations that make a step's input, and its prediction.
    """

    def summed_loss(params: Sequence[Array]) -> Array:
        cell, state, xs, weights, step_loss = unrolling(params)
        total = 0
        for t in range(len(labels.tokens) - 1):
            state, y = cell(state, tree_map(lambda x, t=t: x[:, t], xs), *weights)
            total = total + step_loss(y, t)
        return total

    whole = WholeModel(mg.grad(summed_loss)(list(params)), before, after)
    return Trace(LabelledRun(TappedRun(*unrolling(params)), labels, whole))


def language_model(cell: Cell, params: Sequence[Array], ids: Sequence[int]) -> Unrolling:
    """The prediction of each of `ids` from those before.

    `params` is E (V, D), then Wx, Wh and b for each layer, then W (H, V) and by (V,).
    """
    E, *recurrent, W, by = params
    xs, layers = E[np.array([ids[:-1]])], [recurrent[i : i + 3] for i in range(0, len(recurrent), 3)]
    states = [zero_state(cell, Wh) for _, Wh, _ in layers]

    def step_loss(h: Array, t: int) -> Array:
        return mg.cross_entropy(h @ W + by, np.array([ids[t + 1]]))

    if len(layers) == 1:
        return Unrolling(cell, states[0], xs, tuple(recurrent), step_loss)
    return Unrolling(Stack(cell, len(layers)), states, xs, tuple(map(by_name, layers)), step_loss)
