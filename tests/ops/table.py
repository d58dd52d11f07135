"""The one table that drives the tests of every op.

A row is `op: [(shapes, call), ...]`. `call` runs on arrays and on tensors alike. Its parameters after the arrays are
drawn by Hypothesis according to their names: see `EXTRAS` in test_table.py.
"""

from operator import getitem

import numpy as np

import minigrad as mg

ANY = "x: ... A"
PAIR = "x: A B C | broadcast, y: A B C | broadcast"
CUBE = "x: A B C | broadcast"  # 0 to 3 axes
SOME = "x: ... A B"


def unary(op, options=""):
    return [(f"x: A B | broadcast {options}", op)]


def binary(op, x="", y=""):
    return [
        (f"x: A B | broadcast {x}, y: A B | broadcast {y}", op),
        (f"x: A | {x}", lambda x: op(x, 1.5)),
        (f"y: A | {y}", lambda y: op(0.5, y)),
    ]


def reduction(op, options=""):
    return [
        (f"{CUBE} {options}", lambda x, axes, keepdims: op(x, axis=axes, keepdims=keepdims)),
        (f"{SOME} | {options}", lambda x, axis: getattr(x, op.__name__.removeprefix("a"))(axis)),
    ]


def spread(op):
    return [
        (CUBE, lambda x, axes, keepdims: op(x, axis=axes, keepdims=keepdims)),
        ("x: A B+1", lambda x: op(x, axis=-1, ddof=1)),
        ("x: A B+1", lambda x: op(x, axis=1, correction=1, dtype=x.dtype)),
        ("x: A+1 B", lambda x: op(x, 0, None, None, 1, True)),
    ]


def einsum(subscripts, shapes):
    return shapes, lambda *xs: np.einsum(subscripts, *xs)


DIFFERENTIABLE = {
    **{op: unary(op) for op in (np.positive, np.negative, np.absolute, np.square, np.sin, np.cos, np.tanh)},
    **{op: unary(op, "-3..3") for op in (np.exp, np.expm1)},
    **{op: unary(op, "positive") for op in (np.sqrt, np.log, np.log1p)},
    **{op: unary(op) for op in (np.copy, mg.sigmoid, mg.relu)},
    np.reciprocal: unary(np.reciprocal, "nonzero"),
    **{op: binary(op) for op in (np.add, np.subtract, np.multiply, np.maximum, np.minimum, np.logaddexp)},
    np.divide: binary(np.divide, y="nonzero"),
    np.power: [
        *binary(np.power, "positive", "-3..3"),
        (ANY, lambda x: x**0 + x**1 + x**2 + x**3),
        ("x: A 4", lambda x: x ** np.arange(4)),
        ("x: A | nonzero", lambda x: x**-2),
    ],
    np.clip: [
        ("x: A B, low: A B | broadcast -2..0, high: A B | broadcast 0..2", np.clip),
        (ANY, lambda x: np.clip(x, a_min=None, a_max=0.3) + x.clip(min=-0.2)),
    ],
    np.where: [
        (f"c: A B C | broadcast bool, {PAIR}", np.where),
        (ANY, lambda x: np.where(x > 0.25, x * x, 0.0625)),
    ],
    np.astype: [(CUBE, lambda x: x.astype(np.float64)), (ANY, lambda x: np.astype(x, "f8", copy=False))],
    **{op: reduction(op) for op in (np.max, np.amax, np.min, np.amin)},
    **{
        op: [*reduction(op), (ANY, lambda x, op=op: op(x, -1, np.float64, None, True))]
        for op in (np.sum, np.mean, np.prod)
    },
    np.var: spread(np.var),
    np.std: spread(np.std),
    np.cumsum: [(ANY, lambda x, axis: np.cumsum(x, axis=axis)), (CUBE, lambda x: x.cumsum(dtype=np.float64))],
    np.linalg.norm: [
        (CUBE, lambda x, keepdims: np.linalg.norm(x, keepdims=keepdims)),
        (ANY, lambda x, axis, keepdims: np.linalg.norm(x, axis=axis, keepdims=keepdims)),
        ("x: A B+1", lambda x: [np.linalg.norm(x, p, -1) for p in (1, 2, 3, np.inf, -np.inf)]),
        ("x: A+1 B C+1", lambda x, keepdims: [np.linalg.norm(x, p, (-1, 0), keepdims) for p in ("fro", 1, -1, np.inf)]),
    ],
    mg.softmax: [(ANY, lambda x, axes: mg.softmax(x, axis=axes)), (ANY, mg.softmax)],
    mg.log_softmax: [(ANY, lambda x, axes: mg.log_softmax(x, axis=axes)), (ANY, mg.log_softmax)],
    mg.logsumexp: [(CUBE, lambda x, axes, keepdims: mg.logsumexp(x, axis=axes, keepdims=keepdims))],
    np.reshape: [
        (CUBE, lambda x: np.reshape(x, x.shape[::-1])),
        ("x: A 2*B", lambda x: x.reshape(2, -1)),
        ("x: A 2*B", lambda x: np.reshape(x, (2, -1), order="F")),
    ],
    np.ravel: [(CUBE, np.ravel), (CUBE, lambda x: x.T.flatten()), (CUBE, lambda x: np.ravel(x, "F"))],
    np.transpose: [(CUBE, lambda x: x.T), (CUBE, lambda x, order: np.transpose(x, axes=order))],
    np.swapaxes: [(SOME, lambda x, axis: np.swapaxes(x, axis1=axis, axis2=-1)), (CUBE, lambda x: x.mT)],
    np.moveaxis: [(ANY, lambda x, order: np.moveaxis(x, source=order[:2], destination=[-1, 0][: x.ndim]))],
    np.expand_dims: [(CUBE, lambda x: np.expand_dims(x, axis=(0, -1))), (ANY, lambda x, axis: np.expand_dims(x, axis))],
    np.squeeze: [(CUBE, np.squeeze), ("x: 1 A 1", lambda x: (np.squeeze(x, axis=-1), x.squeeze((0, 2))))],
    np.broadcast_to: [(PAIR, lambda x, y: np.broadcast_to(x, shape=(2, *np.broadcast_shapes(x.shape, y.shape))))],
    np.flip: [(CUBE, lambda x, axes: np.flip(x, axis=axes))],
    np.concatenate: [
        ("x: A B, y: A C", lambda x, y: np.concatenate([x, y, np.ones_like(x), x], axis=-1)),
        (PAIR, lambda x, y: np.concatenate((x, y), axis=None)),
    ],
    np.stack: [
        ("x: ... A, y: ... A", lambda x, y, axis: np.stack([x, y, x], axis=axis)),
        ("x: ()", lambda x: np.stack([x, x])),
    ],
    np.hstack: [("x: A B, y: A C", lambda *xs: np.hstack(xs)), ("x: (), y: A", lambda *xs: np.hstack(xs))],
    np.vstack: [("x: A B, y: B", lambda *xs: np.vstack(xs)), ("x: (), y: 1", lambda *xs: np.vstack(xs))],
    np.split: [
        ("x: A 3*B", lambda x: np.split(x, 3, axis=-1)),
        (ANY, lambda x, axis: np.split(x, indices_or_sections=[1, -1, 5], axis=axis)),
    ],
    np.tile: [("x: A B | broadcast", lambda x: [np.tile(x, reps=reps) for reps in (2, (2, 1, 2), (0, 1), ())])],
    np.repeat: [
        (CUBE, lambda x: np.repeat(x, 2)),
        (ANY, lambda x, axis: np.repeat(x, repeats=np.arange(x.shape[axis]), axis=axis)),
    ],
    np.pad: [
        ("x: A B", lambda x: [np.pad(x, width) for width in (1, (0, 2), [[1], [2]])]),
        ("x: A B", lambda x: np.pad(x, pad_width=((1, 0), (2, 1)), mode="constant", constant_values=(1.5, -2))),
        ("x: A B", lambda x: [np.pad(x, (1, 3), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]),
    ],
    getitem: [
        (CUBE, lambda x, basic: x[basic]),
        (ANY, lambda x, fancy: x[fancy]),
        ("x: V D, i: A B | <V", lambda x, i: x[i]),
        ("x: V A V, i: B | <V", lambda x, i: (x[i, :, -1 - i], x[i.tolist(), None, ..., 0])),
        ("x: A B, keep: A B | bool", lambda x, keep: (x[keep], x[keep.any(1)], x[:, keep.any(0)], x[True])),
    ],
    np.take_along_axis: [
        ("x: A V, i: A B | <V", lambda x, i: np.take_along_axis(x, indices=i, axis=-1)),
        ("x: V 1, i: B A | <V", lambda x, i: (np.take_along_axis(x, i, 0), np.take_along_axis(x, i.ravel(), None))),
    ],
    np.sort: [(ANY, lambda x, axis: np.sort(x, axis=axis, kind="stable")), (CUBE, lambda x: np.sort(x, axis=None))],
    np.matmul: [
        ("a: A K, b: K B", np.matmul),
        ("a: ... K, b: K", lambda a, b: a @ b),
        ("a: K, b: ... K B", lambda a, b: a @ b),
        ("a: ... A K, b: K B", lambda a, b: a @ b),
        ("a: C 1 A K, b: 2 K B", lambda a, b: a @ b),
    ],
    np.dot: [("a: ... K, b: K", np.dot), ("a: ... K, b: A K B", np.dot), ("a: (), b: ... A", lambda a, b: b.dot(a))],
    np.outer: [("a: A B | broadcast, b: C", np.outer)],
    np.tensordot: [
        ("a: A B C, b: B C", np.tensordot),
        ("a: A B C, b: C 2 A", lambda a, b: np.tensordot(a, b, axes=([-1, 0], [0, 2]))),
        ("a: A B, b: B", lambda a, b: [np.tensordot(a, b, axes) for axes in (0, 1, (1, 0))]),
    ],
    np.einsum: [
        einsum("ij,jk", "a: A B, b: B C"),
        einsum("ba", "a: A B"),
        einsum("iij->ji", "a: A A B"),
        einsum("ii,i->", "a: A A, b: A"),
        einsum("...i,...i->...", "a: ... A, b: 1 A"),
        einsum("bi, ij, bj -> b", "a: C A, w: A B, b: C B"),
        einsum("ij,k,->kj", "a: A B, b: C, s: ()"),
        einsum("ij,ij->i", "a: A 1, b: A B"),
    ],
    mg.dropout: [(CUBE, lambda x: mg.dropout(x, 0.4, rng=3))],
    mg.embed: [("E: V D, i: A B | <V", mg.embed)],
    mg.linear: [("h: ... H, W: H V, b: V", mg.linear)],
    mg.cross_entropy: [
        (
            "x: A B V, t: A B | <V+1",
            lambda x, t: [mg.cross_entropy(x, t - 1, reduction=r) for r in ("mean", "sum", "none")],
        )
    ],
    mg.linear_cross_entropy: [
        ("h: A H, W: H V, b: V, t: A | <V+1", lambda h, W, b, t: mg.linear_cross_entropy(h, W, b, t - 1))
    ],
}

COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
MASKS = "x: A B | bool, y: A B | bool broadcast"

# These have no gradient, and must give plain results.
QUESTIONS = {
    **{
        op: [(PAIR, op)]
        for op in (*COMPARISONS, np.logical_and, np.logical_or, np.isclose, np.allclose, np.array_equal)
    },
    **{op: [(MASKS, op)] for op in (np.bitwise_and, np.bitwise_or)},
    np.invert: [("x: A | bool", np.invert)],
    **{op: [(CUBE, op)] for op in (np.logical_not, np.isnan, np.isinf, np.isfinite, np.sign, np.shape, np.ndim)},
    **{op: [(CUBE, op)] for op in (np.size, np.result_type, np.zeros_like, np.ones_like)},
    **{
        op: [(ANY, lambda x, axis, op=op: op(x, axis=axis))]
        for op in (np.argmax, np.argmin, np.argsort, np.count_nonzero, np.any, np.all)
    },
    np.nonzero: [(ANY, np.nonzero)],
    np.empty_like: [(CUBE, lambda x: np.empty_like(x).shape)],
    np.full_like: [(CUBE, lambda x: (np.full_like(x, 2.5), np.full_like(x, 2, int)))],
}


def _log_softmax(x, axis=-1):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def _cross_entropy(x, t, reduction="mean"):
    losses = -(_log_softmax(x) * (t[..., None] == np.arange(x.shape[-1]))).sum(-1)
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / max(int((t >= 0).sum()), 1)}[reduction]


# What NumPy lacks, straight from the definitions. These stand in for `mg`'s own when the expected value is computed.
DEFINITIONS = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: x * (x > 0),
    "softmax": lambda x, axis=-1: np.exp(_log_softmax(x, axis)),
    "log_softmax": _log_softmax,
    "logsumexp": lambda x, axis, keepdims: np.log(np.exp(x).sum(axis, keepdims=keepdims)),
    "embed": lambda E, i: E[i],
    "linear": lambda h, W, b: h @ W + b,
    "cross_entropy": _cross_entropy,
    "linear_cross_entropy": lambda h, W, b, t: _cross_entropy(h @ W + b, t),
}
