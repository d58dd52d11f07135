"""Rounding, remainders and other step functions. They are flat between their steps, and count as flat at them too."""

import numpy as np

from minigrad.engine.arraylike import NUMPY, Array
from minigrad.engine.refusals import Unsupported
from minigrad.ops.define import elementwise, implements


def _flat(g: Array) -> Array:
    return np.zeros(g.shape, g.dtype)


elementwise(np.floor, _flat)
elementwise(np.ceil, _flat)
elementwise(np.trunc, _flat)
elementwise(np.rint, _flat)
elementwise(np.floor_divide, _flat, _flat)
elementwise(np.remainder, lambda g: g, lambda g, x, y: -g * (x // y))
elementwise(np.fmod, lambda g: g, lambda g, x, y, out: -g * np.rint((x - out) / y))
elementwise(np.heaviside, _flat, lambda g, x: np.where(x == 0, g, 0))
elementwise(np.copysign, lambda g, x, out: g * np.sign(x) * np.sign(out), _flat)

NUMPY[np.divmod] = lambda x, y: (x // y, x % y)
NUMPY[np.fix] = lambda x: np.trunc(x)


@implements(np.round, np.around)
def rounded(a: Array, decimals: int = 0) -> Array:
    if a.dtype.kind != "f":
        if decimals < 0:
            raise Unsupported("rounding integers to tens", "Use .astype(float) first")
        return a
    if decimals == 0:
        return np.rint(a)
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
