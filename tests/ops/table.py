"""The one table that drives the tests of every op.

An entry is `op: [(shapes, call), ...]`, and `ROWS` has each as a `Row`: see rows.py. A row compiles and batches unless
it is marked `eager` or `needs_numbers`.
"""

from operator import getitem, setitem

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

import minigrad as mg
from tests.ops.rows import needs_numbers, rows_of

ANY = "x: ... A"
PAIR = "x: A B C | broadcast, y: A B C | broadcast"
CUBE = "x: A B C | broadcast"  # 0 to 3 axes
SOME = "x: ... A B"
SQUARE = "x: ... N N | -1..1"


def after(write, x, *args):
    """A copy of x, once `write` has changed it."""
    write(y := x.copy(), *args)
    return y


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
        (f"{SOME} | {options}", lambda x, axis: getattr(x, op.__name__)(axis)),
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


def off_the_steps(op):
    """For a function that jumps at round numbers, which is what Hypothesis likes to draw."""
    return [("x: A B | broadcast -9..9", lambda x: op(x * 1.37 + 0.123))]


def division(op):
    return [("x: A B | broadcast -9..9, y: A B | broadcast 1..3", lambda x, y: op(x * 1.37 + 0.123, y * -0.71))]


def with_holes(x):
    return np.where(np.arange(x.shape[-1]) == 1, x.dtype.type(np.nan), x)


def spaced(x):
    """Matrices whose eigenvalues and singular values are positive, and well apart."""
    rows, columns = x.shape[-2:]
    return x + (np.eye(rows, columns) * np.arange(1, columns + 1) * 3 * max(rows, columns)).astype(x.dtype)


def invertible(op):
    return [(SQUARE, lambda x: op(-spaced(x))), ("x: A N N | -1..1", lambda x: op(spaced(x)[:, ::-1]))]


def eigh(x, half):
    values, vectors = np.linalg.eigh(spaced(x), half)
    return values, vectors[..., None] * vectors.mT[..., None, :, :]  # their signs are arbitrary


def svd(x):
    u, s, vh = np.linalg.svd(spaced(x), full_matrices=False)
    return s, u[..., None] * vh[..., None, :, :]  # likewise, but they agree with each other


def if_numpy_has(name, *rows):
    return {getattr(np, name): rows} if hasattr(np, name) else {}


DIFFERENTIABLE = {
    **{op: unary(op) for op in (np.fabs, np.arctan, np.arcsinh, np.sinc, np.real, np.real_if_close, np.conjugate)},
    **{op: unary(op) for op in (np.deg2rad, np.radians, np.rad2deg, np.degrees)},
    **{op: unary(op, "-3..3") for op in (np.exp2, np.sinh, np.cosh, mg.softplus, mg.silu, mg.gelu, mg.erf)},
    **{op: unary(op, "-0.9..0.9") for op in (np.tan, np.arcsin, np.arccos, np.arctanh)},
    **{op: unary(op, "positive") for op in (np.log2, np.log10)},
    np.arccosh: unary(np.arccosh, "1.1..9"),
    np.cbrt: unary(np.cbrt, "nonzero"),
    **{op: binary(op) for op in (np.logaddexp2, np.fmax, np.fmin)},
    np.hypot: binary(np.hypot, "nonzero"),
    np.arctan2: binary(np.arctan2, "nonzero"),
    np.copysign: binary(np.copysign, y="nonzero"),
    np.float_power: binary(np.float_power, "positive", "-3..3"),
    **{op: off_the_steps(op) for op in (np.floor, np.ceil, np.trunc, np.rint, np.around)},
    np.fix: off_the_steps(np.fix),
    np.round: off_the_steps(lambda x: (x.round(), np.round(x, 1), np.round(x * 9, decimals=-1))),
    **{op: division(op) for op in (np.floor_divide, np.remainder, np.fmod, np.divmod)},
    np.heaviside: [("x: A | nonzero, y: A", lambda x, y: (np.heaviside(x, y), np.heaviside(np.zeros_like(x), y)))],
    np.select: [("c: A | bool, d: A | bool, x: A, y: B A", lambda c, d, x, y: np.select([c, d], [x, y], 0.5))],
    np.nan_to_num: [(ANY, lambda x: np.nan_to_num(with_holes(x), nan=2))],
    **{op: unary(op, "-3..3") for op in (special.expit, special.log_expit, special.erf, special.erfc, special.ndtr)},
    **{op: unary(op, "0.1..0.9") for op in (special.logit, special.erfinv, special.erfcinv, special.ndtri)},
    **{op: unary(op, "0.2..4") for op in (special.gamma, special.gammaln, special.psi)},
    special.log_ndtr: [*unary(special.log_ndtr, "-3..3"), *unary(special.log_ndtr, "-24..-18")],
    **{op: binary(op, "0.2..4", "0.2..4") for op in (special.beta, special.betaln)},
    **{op: binary(op, y="positive")[:1] for op in (special.xlogy, special.xlog1py)},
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
    **{
        op: [*reduction(op), ("x: A B, c: B | bool", lambda x, c, axes, op=op: op(x, axes, initial=0.3, where=c))]
        for op in (np.max, np.min)
    },
    **{op: reduction(op)[:1] for op in (np.amax, np.amin)},  # other names for the same two functions
    np.nansum: [
        (ANY, lambda x, axes, keepdims: np.nansum(with_holes(x), axes, keepdims=keepdims)),
        ("x: A B, c: B | bool", lambda x, c, axes: x.sum(axes, initial=0.3, where=c)),
    ],
    np.nanmean: [("x: A B+2", lambda x, keepdims: np.nanmean(with_holes(x), 1, keepdims=keepdims))],
    np.average: [
        ("x: A N, w: N | positive", lambda x, w, keepdims: np.average(x, 1, w, keepdims=keepdims)),
        (
            "x: M A N, w: N M | positive",
            lambda x, w: (np.average(x, (2, 0), w), np.average(w, weights=w), np.average(w)),
        ),
    ],
    np.cov: [("x: M N+1, y: N+1", lambda x, y: (np.cov(x), np.cov(y, bias=True), np.cov(x.T, y, False, ddof=0)))],
    np.ptp: [(ANY, lambda x, axes, keepdims: np.ptp(x, axes, keepdims=keepdims))],
    np.median: [("x: 2 N", lambda x, axes, keepdims: np.median(x, axes, keepdims=keepdims))],
    np.quantile: [("x: M N+1", lambda x, axes, keepdims: np.quantile(x, [0, 0.3, 1], axes, keepdims=keepdims))],
    np.percentile: [("x: 2 N", lambda x, axis: np.percentile(x, 80, axis))],
    np.cumprod: [("x: A 2*B | -2..2", lambda x, axis: (np.cumprod(x, axis), x[:1].cumprod()))],
    np.ufunc.reduce: [
        (ANY, lambda x: [ufunc.reduce(x) for ufunc in (np.add, np.multiply, np.logaddexp)]),
        (ANY, lambda x, axes, keepdims: [u.reduce(x, axes, keepdims=keepdims) for u in (np.maximum, np.minimum)]),
    ],
    np.ufunc.accumulate: [
        ("x: A B+1", lambda x, axis: [u.accumulate(x, axis) for u in (np.add, np.multiply, np.maximum, np.logaddexp)])
    ],
    np.ufunc.outer: [("x: A B | broadcast, y: C", np.subtract.outer)],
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
        ("x: A N | nonzero", lambda x: [np.linalg.norm(x, p, -1) for p in (0, 0.5, -1)]),
        (
            "x: M N | -1..1",
            lambda x, keepdims: [np.linalg.norm(spaced(x), p, None, keepdims) for p in (2, -2, "nuc")],
        ),
        ("x: A+1 B C+1", lambda x, keepdims: [np.linalg.norm(x, p, (-1, 0), keepdims) for p in ("fro", 1, -1, np.inf)]),
    ],
    np.linalg.vector_norm: [(CUBE, lambda x, axes, keepdims: np.linalg.vector_norm(x, axis=axes, keepdims=keepdims))],
    np.linalg.matrix_norm: [("x: ... M N", lambda x: (np.linalg.matrix_norm(x), np.linalg.matrix_norm(x, ord=1)))],
    np.linalg.solve: [
        (f"{SQUARE}, b: N", lambda x, b: np.linalg.solve(spaced(x), b)),
        ("x: A 1 N N | -1..1, b: B N K", lambda x, b: np.linalg.solve(spaced(x), b)),
    ],
    np.linalg.inv: invertible(np.linalg.inv),
    np.linalg.det: invertible(np.linalg.det),
    np.linalg.slogdet: [(SQUARE, lambda x: np.multiply(*np.linalg.slogdet(-spaced(x))))],
    np.linalg.cholesky: [(SQUARE, lambda x: [np.linalg.cholesky(spaced(x), upper=upper) for upper in (False, True)])],
    np.linalg.matrix_power: [(SQUARE, lambda x: [np.linalg.matrix_power(spaced(x) / 9, n) for n in (1, 2, 5, -2)])],
    np.linalg.eigh: [(SQUARE, lambda x: eigh(x, "L")), (SQUARE, lambda x: eigh(x, "U"))],
    np.linalg.eigvalsh: [(SQUARE, lambda x: np.linalg.eigvalsh(spaced(x)))],
    np.linalg.svd: [
        *[(f"x: {shape} | -1..1", svd) for shape in ("... N N", "N+2 N+1", "2 N+1 N+2")],
        ("x: M N | -1..1", lambda x: (np.linalg.svd(spaced(x)).S, np.linalg.svd(spaced(x), compute_uv=False))),
    ],
    np.linalg.svdvals: [("x: ... M N | -1..1", lambda x: np.linalg.svdvals(spaced(x)))],
    np.linalg.qr: [
        ("x: ... M N | 0.1..1", lambda x: np.linalg.qr(spaced(x))),
        ("x: N+1 N | 0.1..1", lambda x: np.linalg.qr(spaced(x), "r")),
    ],
    np.linalg.pinv: [("x: ... M N | -1..1", lambda x: [np.linalg.pinv(y) for y in (spaced(x), spaced(x).mT)])],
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
    **{op: [("x: A B", op)] for op in (np.flipud, np.fliplr)},
    **{op: [(SOME, op)] for op in (np.matrix_transpose, np.linalg.matrix_transpose)},
    **{op: [(CUBE, op), (PAIR, op)] for op in (np.atleast_1d, np.atleast_2d, np.atleast_3d)},
    np.rollaxis: [(SOME, lambda x, axis: np.rollaxis(x, axis, 1))],
    np.rot90: [(SOME, lambda x, offset: np.rot90(x, offset, (-1, 0)))],
    np.roll: [
        (CUBE, lambda x, offset: np.roll(x, offset)),
        (SOME, lambda x, axis, offset: np.roll(x, (offset, 1), (axis, 0))),
    ],
    np.broadcast_arrays: [(PAIR, np.broadcast_arrays)],
    np.meshgrid: [("x: A, y: B", lambda x, y: (np.meshgrid(x, y), np.meshgrid(x, y, x, indexing="ij", sparse=True)))],
    np.full_like: [("x: A B, y: B | broadcast", np.full_like)],
    np.dstack: [("x: A B, y: A B C", lambda *xs: np.dstack(xs))],
    np.column_stack: [("x: A, y: A B", lambda *xs: np.column_stack(xs))],
    np.append: [(PAIR, np.append), ("x: A B, y: A C", lambda x, y: np.append(x, y, axis=1))],
    np.block: [("x: A B, y: A C, z: B+C", lambda x, y, z: (np.block([[x, y], [z]]), np.block([z, z])))],
    np.array_split: [(ANY, lambda x, axis: np.array_split(x, 2, axis) + np.array_split(x, 4))],
    np.hsplit: [("x: A 2*B", lambda x: np.hsplit(x, 2)), ("x: A", lambda x: np.hsplit(x, [1]))],
    np.vsplit: [("x: 2*A B", lambda x: np.vsplit(x, 2))],
    np.dsplit: [("x: A B C", lambda x: np.dsplit(x, [1]))],
    **if_numpy_has("unstack", ("x: M N", lambda x, axis: np.unstack(x, axis=axis))),
    np.delete: [("x: A N+2", lambda x: [np.delete(x, which, 1) for which in (0, 1, [0, -1], slice(None, None, 2))])],
    np.insert: [
        ("x: M N, y: M", lambda x, y: (np.insert(x, 1, y, 1), np.insert(x, [0, 1], 0.5), np.insert(x, [1], y[0], 0)))
    ],
    np.take: [
        ("x: A V, i: B C | <V", lambda x, i: (np.take(x, i, axis=-1), np.take(x, 0, 1))),
        ("x: M N, i: B | <9", lambda x, i: [x.take(i - 3, mode=mode) for mode in ("wrap", "clip")]),
    ],
    sliding_window_view: [
        ("x: M+1 N+2", lambda x: (sliding_window_view(x, (2, 3)), sliding_window_view(x, (2, 2), (1, -1))))
    ],
    np.diagonal: [(SOME, lambda x, offset: (np.diagonal(x, offset), x.diagonal(offset, -1, 0)))],
    np.trace: [(SOME, lambda x, offset: (np.trace(x, offset), x.trace(offset, -1, 0)))],
    **{op: [(SOME, lambda x, offset, op=op: op(x, offset=offset))] for op in (np.linalg.diagonal, np.linalg.trace)},
    **{
        op: [(shapes, lambda x, offset, op=op: op(x, k=offset)) for shapes in ("x: A B", "x: A")]
        for op in (np.diag, np.diagflat, np.tril, np.triu)
    },
    np.diff: [(ANY, lambda x, axis: (np.diff(x, axis=axis), np.diff(x, 2, axis, x.sum(), x)))],
    np.gradient: [
        ("x: M+1 N+1", lambda x, axis: (np.gradient(x), np.gradient(x, 0.5, 2), np.gradient(x, 3, axis=axis)))
    ],
    np.trapezoid: [
        ("y: A B, x: B", lambda y, x: (np.trapezoid(y, x), np.trapezoid(y, y, axis=0), np.trapezoid(y, dx=2)))
    ],
    **{
        op: [
            (shapes, lambda a, v, op=op: [op(a, v, mode) for mode in ("full", "same", "valid")])
            for shapes in ("a: M+N, v: N+1", "a: N+1, v: M+N")
        ]
        for op in (np.convolve, np.correlate)
    },
    np.interp: [
        ("x: A B | -2..5, xp: N | 0..0.5, fp: N", lambda x, xp, fp: np.interp(x + 0.013, xp + np.arange(len(xp)), fp))
    ],
    np.polyval: [("p: N, x: A B | broadcast", np.polyval)],
    np.linspace: [
        ("x: A | broadcast, y: A", lambda x, y: (np.linspace(x, y, 4), np.linspace(0, y, 3, False, axis=-1)))
    ],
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
        ("x: V A V, i: B | <V", lambda x, i: (x[i, :, -1 - i], x[i, None, ..., 0], x[[0, -1]])),
        *needs_numbers(
            ("x: A B, keep: A B | bool", lambda x, keep: (x[keep], x[keep.any(1)], x[:, keep.any(0)], x[True]))
        ),
    ],
    setitem: [
        (CUBE, lambda x, basic: after(setitem, x[None], (0, *np.index_exp[basic]), np.sin(x[basic]))),
        (
            ANY,
            lambda x, fancy: after(setitem, x, fancy, x[fancy] * np.arange(np.size(x[fancy])).reshape(x[fancy].shape)),
        ),
        ("x: V D, i: A B | <V, v: A B D", lambda x, i, v: after(setitem, x + v.sum(), i, v * (1 + i.sum()))),
        ("x: A B, keep: A | bool, v: B", lambda x, keep, v: after(setitem, x * v * (1 + keep.sum()), keep, v)),
    ],
    np.ufunc.at: [("x: V D, i: A | <V, v: A D", lambda x, i, v: after(np.add.at, x * v.sum() + i.sum(), i, v))],
    np.copyto: [("x: A B, v: B", lambda x, v: after(np.copyto, x * v, v, "same_kind", np.arange(len(v)) % 2 == 0))],
    np.put: [("x: V V, v: D", lambda x, v: after(np.put, x * v[0], [0, -1, 0], v))],
    np.putmask: [("x: A B, v: D", lambda x, v: after(np.putmask, x * v[0], np.eye(*x.shape, dtype=bool), v))],
    np.place: [("x: V V, v: D", lambda x, v: after(np.place, x * v[0], np.eye(*x.shape, dtype=bool), v))],
    np.put_along_axis: [
        ("x: A V, i: A B | <V", lambda x, i: after(np.put_along_axis, x + i.sum(), i, x[:, :1] * 2, 1))
    ],
    np.fill_diagonal: [("x: V D, v: D", lambda x, v: after(np.fill_diagonal, x * v, v))],
    np.take_along_axis: [
        ("x: A V, i: A B | <V", lambda x, i: np.take_along_axis(x, indices=i, axis=-1)),
        ("x: V 1, i: B A | <V", lambda x, i: (np.take_along_axis(x, i, 0), np.take_along_axis(x, i.ravel(), None))),
    ],
    np.sort: [(ANY, lambda x, axis: np.sort(x, axis=axis, kind="stable")), (CUBE, lambda x: np.sort(x, axis=None))],
    np.partition: [("x: M+1 N+1", lambda x, axis: np.partition(x, 1, axis))],
    np.matmul: [
        ("a: A K, b: K B", np.matmul),
        ("a: ... K, b: K", lambda a, b: a @ b),
        ("a: K, b: ... K B", lambda a, b: a @ b),
        ("a: ... A K, b: K B", lambda a, b: a @ b),
        ("a: C 1 A K, b: 2 K B", lambda a, b: a @ b),
    ],
    np.dot: [("a: ... K, b: K", np.dot), ("a: ... K, b: A K B", np.dot), ("a: (), b: ... A", lambda a, b: b.dot(a))],
    np.inner: [("a: ... K, b: A K", np.inner), ("a: (), b: A", np.inner)],
    np.vdot: [("a: A B, b: B A", np.vdot)],
    **{
        op: [("a: A K, b: K", op), ("a: K A, b: K 1", lambda a, b, op=op: op(a, b, axis=0))]
        for op in (np.vecdot, np.linalg.vecdot)
    },
    **if_numpy_has("matvec", ("a: ... A K, b: K", lambda a, b: np.matvec(a, b))),
    **if_numpy_has("vecmat", ("a: ... K, b: K B", lambda a, b: np.vecmat(a, b))),
    np.linalg.multi_dot: [("a: M, b: M N, c: N P", lambda *xs: np.linalg.multi_dot(xs))],
    np.kron: [("a: A B | broadcast, b: C 2", np.kron)],
    np.cross: [("a: A 3, b: 3", np.cross), ("a: 3 A, b: 3 A", lambda a, b: np.cross(a, b, axis=0))],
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
        einsum("ijii->ji", "a: A B A A"),
        ("a: A B, b: B C", lambda a, b: (np.einsum(a, [30, 1], b, [1, 0]), np.einsum(a, [..., 1], [1, ...]))),
    ],
    mg.dropout: needs_numbers((CUBE, lambda x: mg.dropout(x, 0.4, rng=3))),  # each example gets a mask of its own,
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
    **{op: [(PAIR, op)] for op in (*COMPARISONS, np.logical_and, np.logical_or, np.logical_xor, np.array_equal)},
    **{op: [(PAIR, op), (PAIR, lambda x, y, op=op: op(x, b=y, atol=0.5))] for op in (np.isclose, np.allclose)},
    **{op: [(MASKS, op)] for op in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)},
    np.left_shift: [(MASKS, np.left_shift), ("x: A B", lambda x: (9 * x).astype(int) << 2)],
    np.right_shift: [(MASKS, np.right_shift), ("x: A B", lambda x: -99 >> (9 * x).astype(int))],
    np.invert: [("x: A | bool", np.invert)],
    **{op: [(CUBE, op)] for op in (np.logical_not, np.isnan, np.isinf, np.isfinite, np.sign, np.shape, np.ndim)},
    **{op: [(CUBE, op)] for op in (np.size, np.zeros_like, np.ones_like, np.signbit, np.imag, np.iscomplexobj)},
    **{
        op: [(ANY, lambda x, axis, op=op: op(x, axis=axis))]
        for op in (np.argmax, np.argmin, np.count_nonzero, np.any, np.all)
    },
    np.argsort: [(ANY, lambda x, axis: np.argsort(x, axis, stable=True))],
    np.argpartition: [("x: M N", lambda x, axis: np.argpartition(x, 0, axis))],
    np.searchsorted: [(ANY, lambda x: np.searchsorted([-1, 0, 1], x, side="right"))],
    **{op: needs_numbers((ANY, op)) for op in (np.nonzero, np.flatnonzero, np.argwhere)},
    np.result_type: [(CUBE, lambda x: np.result_type(x, 1.0).itemsize)],
    np.empty_like: [(CUBE, lambda x: np.empty_like(x).shape)],
}

ROWS = rows_of(DIFFERENTIABLE, differentiable=True) + rows_of(QUESTIONS, differentiable=False)


def _log_softmax(x, axis=-1):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def _cross_entropy(x, t, reduction="mean"):
    losses = -(_log_softmax(x) * (t[..., None] == np.arange(x.shape[-1]))).sum(-1)
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / max(int((t >= 0).sum()), 1)}[reduction]


# What NumPy lacks, straight from the definitions. These stand in for `mg`'s own when the expected value is computed.
DEFINITIONS = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.log(1 + np.exp(x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * special.ndtr(x),
    "erf": special.erf,
    "relu": lambda x: x * (x > 0),
    "softmax": lambda x, axis=-1: np.exp(_log_softmax(x, axis)),
    "log_softmax": _log_softmax,
    "logsumexp": lambda x, axis, keepdims: np.log(np.exp(x).sum(axis, keepdims=keepdims)),
    "embed": lambda E, i: E[i],
    "linear": lambda h, W, b: h @ W + b,
    "cross_entropy": _cross_entropy,
    "linear_cross_entropy": lambda h, W, b, t: _cross_entropy(h @ W + b, t),
}
