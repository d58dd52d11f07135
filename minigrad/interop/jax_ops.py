"""The JAX form of each op, by the op's name. It takes the op's operands and options.

Derivatives are JAX's own. Most of NumPy's functions are no ops, and reach this table as the ops that they are made of.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

from minigrad.engine.arraylike import NUMPY, Array, Function, Shape
from minigrad.engine.op import Op
from minigrad.ops.indexing import Index


def _place(*pieces: Array, indices: Sequence[Index], shape: Shape) -> Array:
    whole = jnp.zeros(shape, pieces[0].dtype)
    for values, index in zip(pieces, indices):
        whole = whole.at[tuple(index)].add(values)
    return whole


def _symmetric(a: Array) -> Array:
    """NumPy reads the lower triangle, and JAX's derivatives are for a symmetric matrix."""
    return jnp.tril(a) + jnp.tril(a, -1).mT


def _svd(a: Array, part: int | None = None) -> Array:
    if part is not None:
        return jnp.linalg.svd(a)[part]
    u, _, vh = jnp.linalg.svd(a, full_matrices=False)
    return jnp.concatenate([u, vh.mT], -2)


def _replaced(old: Array, values: Array, *ids: Array) -> Array:
    """JAX does not say which of some repeated ids wins, so they are all given the last one's value."""
    rows = tuple(i.ravel() for i in jnp.broadcast_arrays(*ids))
    numbers = jnp.arange(rows[0].size)
    last = jnp.zeros(old.shape[: len(ids)], int).at[rows].max(numbers)[rows]
    return old.at[rows].set(values.reshape(len(numbers), *old.shape[len(ids) :])[last])


def _recurrence(a: Array, b: Array) -> Array:
    """s[i] = a[i] * s[i - 1] + b[i], along the last axis. Two such steps in a row are again one."""

    def both(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
        return first[0] * second[0], second[0] * first[1] + second[1]

    return jax.lax.associative_scan(both, (a, b), axis=a.ndim - 1)[1]


def _reduction(function: Function) -> Function:
    return lambda x, axes, keepdims: function(x, axes, keepdims=keepdims)


_UFUNCS = [op.name for op in NUMPY.values() if isinstance(op, Op) and isinstance(op.forward, np.ufunc)]
_NAMED_ALIKE = "where broadcast_to reshape transpose cumsum argmax argmin sort searchsorted".split()

OPS: dict[str, Function] = {
    **{name: getattr(jnp, name) for name in _UFUNCS + _NAMED_ALIKE},
    **{name: getattr(special, name) for name in "erf erfc erfinv gamma gammaln beta betaln logit ndtri".split()},
    # Other elementwise ops
    "astype": lambda x, dtype: x,  # every result is cast to its value's dtype
    "stop_gradient": jax.lax.stop_gradient,
    "power": lambda x, exponent: jnp.power(x, exponent),
    "sigmoid": jax.nn.sigmoid,
    "softplus": jax.nn.softplus,
    "psi": special.digamma,
    "polygamma": lambda x, n: special.polygamma(n, x),
    "erfcinv": lambda x: -special.ndtri(x / 2) / math.sqrt(2),
    "checked_ids": lambda ids, count, what: ids,  # `FAILS` has the check
    "fragile": lambda x, is_arbitrary: x,
    # Reductions and products
    "sum": _reduction(jnp.sum),
    "max": _reduction(jnp.max),
    "min": _reduction(jnp.min),
    "prod": lambda x: jnp.prod(x, -1),
    "cumprod": lambda x: jnp.cumprod(x, -1),
    "recurrence": _recurrence,
    "matmul": lambda x, y, left, right, result: jnp.einsum(f"{left},{right}->{result}", x, y),
    # Moving elements
    "getitem": lambda x, index: x[tuple(index)],
    "place": _place,
    "gather": lambda x, *ids: x[ids],
    "scatter": lambda values, *ids, shape: jnp.zeros(shape, values.dtype).at[ids].add(values),
    "updated": lambda old, value, index: old.at[tuple(index)].set(value),
    "replaced": _replaced,
    "concatenate": lambda *parts, axis, cuts: jnp.concatenate(parts, axis),
    # Sorting. A sorted array is also partitioned.
    "argsort": lambda x, kind, stable: jnp.argsort(x),
    "partition": lambda x, kth: jnp.sort(x),
    "argpartition": lambda x, kth: jnp.argsort(x),
    # Matrices
    "solve": jnp.linalg.solve,
    "det": jnp.linalg.det,
    "cofactors": jax.grad(lambda a: jnp.linalg.det(a).sum()),
    "slogdet_sign": lambda a: jnp.linalg.slogdet(a)[0],
    "slogdet_log": lambda a: jnp.linalg.slogdet(a)[1],
    "cholesky": lambda a: jnp.linalg.cholesky(_symmetric(a)),
    "eigh": lambda a, upper: jnp.linalg.eigh(_symmetric(a))[1],
    "eigvalsh": lambda a, vectors: jnp.linalg.eigvalsh(_symmetric(a)),
    "svd": _svd,
    "svdvals": lambda a, vectors: jnp.linalg.svdvals(a),
    "qr": lambda a: jnp.linalg.qr(a)[0],
    "pinv": lambda a, rcond: jnp.linalg.pinv(a, 1e-15 if rcond is None else rcond),  # that is NumPy's default
}


def _is_outside(ids: Sequence[Array], shape: Shape) -> Array:
    return jnp.any(jnp.stack([jnp.any((i < -n) | (i >= n)) for i, n in zip(ids, shape)]))


# Whether NumPy would raise an IndexError. JAX never does: it takes the nearest id that is in range.
FAILS: dict[str, Function] = {
    "checked_ids": lambda ids, count, what: jnp.any((ids < 0) | (ids >= count)),
    "gather": lambda x, *ids: _is_outside(ids, x.shape),
    "scatter": lambda values, *ids, shape: _is_outside(ids, shape),
    "replaced": lambda old, values, *ids: _is_outside(ids, old.shape),
}
