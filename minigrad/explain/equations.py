"""The equations of the built-in cells, worked line by line for one call.

The gradients that come into a call, dy and ds, are the engine's. The rest is worked out here, as a reader would.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import minigrad as mg
from minigrad.explain.recording import CellCall
from minigrad.tree import Nest


class Quantity(NamedTuple):
    """One quantity at one step, or None if it has none. The page finds it by `key`, which also sets its colour."""

    key: str
    formula: str
    meaning: str
    value: np.ndarray | None


Passes = tuple[list[Quantity], list[Quantity]]  # the lines of the forward pass, and of the backward pass


def meeting(dy: np.ndarray | None, ds: np.ndarray | None, formula: str = "dh = dy + ds") -> list[Quantity]:
    """The two gradients of a state that is also the output, and their sum."""
    return [
        Quantity("dy", "dy", "from this step’s loss", dy),
        Quantity("ds", "ds", "from the future", ds),
        Quantity("dh", formula, "where paths meet, they add", None if dy is None or ds is None else dy + ds),
    ]


def _rnn(call: CellCall, dy: np.ndarray, ds: Nest) -> Passes:
    h_prev, x, (Wx, Wh, b), h = call
    da = (dy + ds) * (1 - h**2)
    forward = [
        Quantity("before", "h_prev", "the state before", h_prev),
        Quantity("input", "x @ Wx", "from the input", x @ Wx),
        Quantity("recurrent", "h_prev @ Wh", "from all the units before", h_prev @ Wh),
        Quantity("bias", "b", "the bias", b),
        Quantity("a", "a = x @ Wx + h_prev @ Wh + b", "", x @ Wx + h_prev @ Wh + b),
        Quantity("after", "h = tanh(a)", "the new state, and the output", h),
    ]
    backward = [
        *meeting(dy, ds),
        Quantity("factor", "tanh′ = 1 − h²", "the first factor, at most 1", 1 - h**2),
        Quantity("da", "da = dh × tanh′", "", da),
        Quantity("past", "da @ Whᵀ", "the second factor mixes all the units. To the past", da @ Wh.T),
    ]
    return forward, backward


def _lstm(call: CellCall, dy: np.ndarray, from_future: Nest) -> Passes:
    (h_prev, c_prev), x, (Wx, Wh, b), (h, c) = call
    f, g, i, o = np.split(x @ Wx + h_prev @ Wh + b, 4, axis=-1)
    f, g, i, o = mg.sigmoid(f), np.tanh(g), mg.sigmoid(i), mg.sigmoid(o)
    ds, ds_c = from_future
    through_h = (dy + ds) * o * (1 - np.tanh(c) ** 2)
    dc = through_h + ds_c
    da = [dc * c_prev * f * (1 - f), dc * i * (1 - g**2), dc * g * i * (1 - i), (dy + ds) * np.tanh(c) * o * (1 - o)]
    forward = [
        Quantity("before", "h_prev", "the output before", h_prev),
        Quantity("before_c", "c_prev", "the memory before", c_prev),
        Quantity("f", "f", "the forget gate: how much to keep", f),
        Quantity("i", "i", "the input gate: how much to take in", i),
        Quantity("g", "g", "what there is to take in", g),
        Quantity("after_c", "c = f × c_prev + i × g", "the new memory", c),
        Quantity("o", "o", "the output gate: how much to show", o),
        Quantity("after", "h = o × tanh(c)", "the output", h),
    ]
    backward = [
        *meeting(dy, ds),
        Quantity("through_h", "dh × o × (1 − tanh(c)²)", "what reaches c through h", through_h),
        Quantity("ds_c", "ds_c", "from the future, along c", ds_c),
        Quantity("dc", "dc", "the sum of the last two lines", dc),
        Quantity("factor", "f", "the only factor along c", f),
        Quantity("past_c", "dc × f", "to the past, along c", dc * f),
        Quantity("past", "da @ Whᵀ", "to the past along h, through f, g, i and o", np.concatenate(da, axis=-1) @ Wh.T),
    ]
    return forward, backward


def _gru(call: CellCall, dy: np.ndarray, ds: Nest) -> Passes:
    h_prev, x, (Wx, Wh, b, *second_bias), h = call
    (x_r, x_z, x_n), (h_r, h_z, h_n) = (np.split(a, 3, axis=-1) for a in (x @ Wx + b, sum(second_bias, h_prev @ Wh)))
    r, z = mg.sigmoid(x_r + h_r), mg.sigmoid(x_z + h_z)
    n, dh = np.tanh(x_n + r * h_n), dy + ds
    dx_n = dh * (1 - z) * (1 - n**2)
    mixed = np.concatenate([dx_n * h_n * r * (1 - r), dh * (h_prev - n) * z * (1 - z), dx_n * r], axis=-1) @ Wh.T
    forward = [
        Quantity("before", "h_prev", "the state before", h_prev),
        Quantity("r", "r", "the reset gate: how much of the state n reads", r),
        Quantity("n", "n = tanh(x_n + r × h_n)", "what there is to take in", n),
        Quantity("z", "z", "the update gate: how much to keep", z),
        Quantity("after", "h = (1 − z) × n + z × h_prev", "the new state, and the output", h),
    ]
    backward = [
        *meeting(dy, ds),
        Quantity("dn", "dn = dh × (1 − z)", "what reaches n", dh * (1 - z)),
        Quantity("factor", "z", "the only factor on the direct path", z),
        Quantity("direct", "dh × z", "along the direct path", dh * z),
        Quantity("mixed", "through Wh", "by way of r, z and n of all the units", mixed),
        Quantity("past", "ds_prev", "the sum of the last two lines. To the past", dh * z + mixed),
    ]
    return forward, backward


EQUATIONS: dict[str, Callable[[CellCall, np.ndarray, Nest], Passes]] = {"RNN": _rnn, "LSTM": _lstm, "GRU": _gru}
