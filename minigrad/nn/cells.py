"""One step of the usual recurrent networks. Each is an ordinary cell: `scan` compiles it like any other."""

import numpy as np

from minigrad.engine.arraylike import Array
from minigrad.ops.elementwise import sigmoid

State = tuple[Array, Array]


def rnn_cell(state: Array, x: Array, Wx: Array, Wh: Array, b: Array) -> tuple[Array, Array]:
    """One step of a plain RNN, `h = tanh(x @ Wx + state @ Wh + b)`. It gives `(h, h)`: the new state and the output.

    For N examples, D inputs and H hidden units, `state` is (N, H) and x is (N, D). The weights are Wx (D, H),
    Wh (H, H) and b (H,).

    >>> h, y = mg.rnn_cell(np.zeros((4, 5)), np.ones((4, 3)), np.ones((3, 5)), np.ones((5, 5)), np.zeros(5))
    >>> y.shape
    (4, 5)
    """
    h = np.tanh(x @ Wx + state @ Wh + b)
    return h, h


def lstm_cell(state: State, x: Array, Wx: Array, Wh: Array, b: Array) -> tuple[State, Array]:
    """One step of an LSTM. It gives `((h, c), h)`: the new state and the output.

    For N examples, D inputs and H hidden units, `state` is a pair (h, c), each (N, H), and x is (N, D). Wx (D, 4H),
    Wh (H, 4H) and b (4H,) hold four blocks side by side: the forget gate f, the candidate g, the input gate i and the
    output gate o.

    >>> state = np.zeros((4, 5)), np.zeros((4, 5))
    >>> state, y = mg.lstm_cell(state, np.ones((4, 3)), np.ones((3, 20)), np.ones((5, 20)), np.zeros(20))
    >>> y.shape
    (4, 5)
    """
    if not isinstance(state, (tuple, list)):
        raise TypeError("the state of lstm_cell is a pair (h, c), each of shape (N, H)")
    h, c = state
    f, g, i, o = np.split(x @ Wx + h @ Wh + b, 4, axis=-1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    h = sigmoid(o) * np.tanh(c)
    return (h, c), h


def gru_cell(state: Array, x: Array, Wx: Array, Wh: Array, b: Array, bh: Array = 0) -> tuple[Array, Array]:
    """One step of a GRU, as torch defines it. It gives `(h, h)`: the new state and the output.

    For N examples, D inputs and H hidden units, `state` is (N, H) and x is (N, D). Wx (D, 3H), Wh (H, 3H) and b (3H,)
    hold three blocks side by side: the reset gate r, the update gate z and the candidate n. `bh` (3H,) is a second
    bias, which is added to `state @ Wh`, as torch's `bias_hh` is.

    >>> h, y = mg.gru_cell(np.zeros((4, 5)), np.ones((4, 3)), np.ones((3, 15)), np.ones((5, 15)), np.zeros(15))
    >>> y.shape
    (4, 5)
    """
    p_r, p_z, p_n = np.split(x @ Wx + b, 3, axis=-1)
    q = state @ Wh
    q_r, q_z, q_n = np.split(q if type(bh) is int and bh == 0 else q + bh, 3, axis=-1)
    r, z = sigmoid(p_r + q_r), sigmoid(p_z + q_z)
    n = np.tanh(p_n + r * q_n)
    h = (1 - z) * n + z * state
    return h, h
