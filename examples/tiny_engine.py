"""A whole autograd engine, built as minigrad's is, and an RNN that it trains. docs/architecture.md walks through it."""

from itertools import count, pairwise

import numpy as np

# For each NumPy function, a rule for each operand: its share of g, which is the gradient of the result `out`.
RULES = {
    np.add: [lambda g, out, x, y: g, lambda g, out, x, y: g],
    np.subtract: [lambda g, out, x, y: g, lambda g, out, x, y: -g],
    np.multiply: [lambda g, out, x, y: g * y, lambda g, out, x, y: g * x],
    np.divide: [lambda g, out, x, y: g / y, lambda g, out, x, y: -g * out / y],
    np.matmul: [lambda g, out, x, y: g @ np.matrix_transpose(y), lambda g, out, x, y: np.matrix_transpose(x) @ g],
    np.negative: [lambda g, out, x: -g],
    np.exp: [lambda g, out, x: g * out],
    np.log: [lambda g, out, x: g / x],
    np.sin: [lambda g, out, x: g * np.cos(x)],
    np.cos: [lambda g, out, x: -g * np.sin(x)],
    np.tanh: [lambda g, out, x: g * (1 - out * out)],
    np.matrix_transpose: [lambda g, out, x: np.matrix_transpose(g)],
    np.reshape: [lambda g, out, x, shape: np.reshape(g, x.shape)],
    np.sum: [lambda g, out, x, axis=None, keepdims=False: spread(g, x.shape, axis)],
}
births, tapes = count(), count(1)  # both are numbered in the order in which they are made


class Tensor(np.lib.mixins.NDArrayOperatorsMixin):  # the mixin turns a * b into np.multiply(a, b), and so on
    """A value, with an edge to each tensor that it was made from. An edge is that parent, and a rule for its share."""

    def __init__(self, value, tape, edges=()):
        self.value, self.tape, self.edges = value, tape, edges
        self.shape, self.birth = getattr(value, "shape", ()), next(births)

    # NumPy hands a call over to one of these two whenever an operand is a tensor.
    def __array_ufunc__(self, function, method, *operands):
        return apply(function, operands, {}) if method == "__call__" else NotImplemented

    def __array_function__(self, function, types, operands, options):
        return apply(function, operands, options)


def apply(function, operands, options):
    """The forward pass, for one call: unwrap the tensors of the newest tape, compute, and wrap the result."""
    tape = max(x.tape for x in operands if isinstance(x, Tensor))
    values = [x.value if is_on(tape, x) else x for x in operands]
    out = function(*values, **options)

    def edge(parent, rule):
        return parent, lambda g: rule(g, out, *values, **options)

    return Tensor(out, tape, [edge(x, rule) for x, rule in zip(operands, RULES[function]) if is_on(tape, x)])


def is_on(tape, x):
    return isinstance(x, Tensor) and x.tape == tape


def backward(result):
    """The backward pass: the gradient of `result` for each tensor that it was made from, under that tensor's birth."""
    grads, pending = {result.birth: np.ones(())}, {result.birth: result}
    while pending:
        tensor = pending.pop(max(pending))  # the newest, so all that used it have handed in their shares
        for parent, rule in tensor.edges:
            share = fit(rule(grads[tensor.birth]), parent.shape)  # along a path, slopes multiply
            grads[parent.birth] = grads.get(parent.birth, 0) + share  # where paths meet, they add
            pending[parent.birth] = parent
    return grads


def fit(share, shape):
    """An operand that was broadcast was used many times, so sum its share back to its own shape."""
    added = len(share.shape) - len(shape)
    stretched = [added + axis for axis, size in enumerate(shape) if size == 1]
    return np.reshape(np.sum(share, axis=(*range(added), *stretched)), shape)


def spread(g, shape, axis):
    """Give the gradient of a sum to each element that went into it."""
    ones = np.ones(shape)
    return np.reshape(g, np.sum(ones, axis, keepdims=True).shape) * ones


def gradients(f, *values):
    """The gradient of the number `f(*values)` for each of the values."""
    tape = next(tapes)
    leaves = [Tensor(value, tape) for value in values]
    result = f(*leaves)
    grads = backward(result) if is_on(tape, result) else {}
    return [grads.get(leaf.birth, np.zeros(leaf.shape)) for leaf in leaves]


def grad(f):
    return lambda value: gradients(f, value)[0]


# That is the engine. The rest is plain NumPy: an RNN that learns to predict each next character of a text.

TEXT = "the cat sat on the mat."
CHARACTERS = sorted(set(TEXT))
ONE_HOT = {character: np.eye(len(CHARACTERS))[[i]] for i, character in enumerate(CHARACTERS)}  # each (1, V)


def step(h, character, Wx, Wh, b, W):
    """The new state (1, H), and the probability (1, V) of each character that may come next."""
    h = np.tanh(ONE_HOT[character] @ Wx + h @ Wh + b)
    odds = np.exp(h @ W)
    return h, odds / np.sum(odds)


def loss(Wx, Wh, b, W):
    h, total = np.zeros(b.shape), 0
    for character, target in pairwise(TEXT):
        h, p = step(h, character, Wx, Wh, b, W)
        total = total - np.log(np.sum(p * ONE_HOT[target]))
    return total / (len(TEXT) - 1)


if __name__ == "__main__":
    rng, V, H = np.random.default_rng(0), len(CHARACTERS), 16
    weights = [rng.normal(0, 0.2, shape) for shape in [(V, H), (H, H), (1, H), (H, V)]]
    for update in range(201):
        weights = [w - 0.3 * g for w, g in zip(weights, gradients(loss, *weights))]
        if update % 50 == 0:
            print(f"update {update}: loss {loss(*weights):.3f}")

    h, written = np.zeros((1, H)), TEXT[0]
    while len(written) < len(TEXT):
        h, p = step(h, written[-1], *weights)
        written += CHARACTERS[p.argmax()]
    print(f"Given {TEXT[0]!r}, it writes: {written}")
