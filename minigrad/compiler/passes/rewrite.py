"""Ops that have no loop form of their own, written with simpler ops."""

import numpy as np

from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.passes import factorisations
from minigrad.engine.arraylike import Array, Function

# Each multiplication rounds, so only these powers stay within a few units in the last place.
LOWEST_EXPONENT, HIGHEST_EXPONENT = -4, 8


def expand(value: Value, *args: Array) -> Array | None:
    """What the value's op gives for `args`, computed by simpler ops. None if the op is as simple as it gets."""
    if value.op.name == "power" and "exponent" in value.options:
        return _fixed_power(*args, **value.options)
    expansion = EXPANSIONS.get(value.op.name)
    return None if expansion is None else expansion(*args, **value.options)


def _fixed_power(x: Array, exponent: float) -> Array:
    if exponent == 0:
        return np.ones(x.shape, x.dtype)
    if x.dtype.kind != "f" and exponent > 0:
        return _multiplied(x, int(exponent))
    if x.dtype == np.float16:  # NumPy rounds to float16 only once
        return _fixed_power(x.astype(np.float32), float(np.float16(exponent))).astype(x.dtype)
    if x.dtype.kind != "f" or not LOWEST_EXPONENT <= exponent <= HIGHEST_EXPONENT or exponent % 0.5:
        return np.power(x, np.array(exponent, x.dtype))
    if exponent == 0.5:
        return np.sqrt(x)
    whole = int(abs(exponent))
    if exponent % 1 == 0:
        return _multiplied(x if exponent > 0 else 1 / x, whole)
    root = np.where(x == -np.inf, np.inf, abs(np.sqrt(x)))  # unlike sqrt, a power ignores the sign of -0 and -inf
    if exponent > 0:
        return _multiplied(abs(x), whole) * root
    return (_multiplied(1 / abs(x), whole) if whole else 1) / root


def _multiplied(x: Array, times: int) -> Array:
    """x ** times, for times >= 1, by repeated squaring."""
    if times == 1:
        return x
    half = _multiplied(x, times // 2)
    return half * half * x if times % 2 else half * half


def _position_of(extreme: Function) -> Function:
    def position(x: Array, axis: int) -> Array:
        hits = x == extreme(x, axis, keepdims=True)
        if x.dtype.kind == "f":
            hits = hits | np.isnan(x)  # if there is a NaN then the extreme is NaN, which equals nothing
        n = x.shape[axis]
        places = np.arange(n).reshape(n, *[1] * (x.ndim - 1 - axis))
        return np.min(np.where(hits, places, n - 1), axis)

    return position


EXPANSIONS: dict[str, Function] = {
    "argmax": _position_of(np.max),
    "argmin": _position_of(np.min),
    "solve": factorisations.solve,
    "det": factorisations.det,
    "cofactors": factorisations.cofactors,
    "slogdet_sign": factorisations.slogdet_sign,
    "slogdet_log": factorisations.slogdet_log,
    "cholesky": factorisations.cholesky,
}
