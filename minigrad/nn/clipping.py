"""Keeping gradients from growing too large."""

from collections.abc import Sequence

import numpy as np

from minigrad.engine.arraylike import Array, as_array
from minigrad.engine.levels import Box
from minigrad.engine.tensor import Tensor
from minigrad.nn import weights
from minigrad.nn.compiling import jit_if_large, size_of_first
from minigrad.ops.define import as_float, cast
from minigrad.tree import Nest, map_weights, refill, weights_in


def clipped(grads: Nest, max_norm: float) -> tuple[Nest, Array]:
    """`(grads, norm)`: the gradients scaled so that their joint norm is at most `max_norm`, and that norm before.

    `grads` is a nest of arrays of any shapes, and their joint norm is the root of the sum of all their squares. Nothing
    is changed, so `jit` can take it. Gradients whose norm is not finite come back as they are.

    >>> mg.clipped([np.array([3.0, 4.0])], 2.5)
    ([array([1.5, 2. ])], np.float64(5.0))
    """
    arrays = [*map(as_float, weights_in(grads))]
    norm = _norm(arrays)
    factor = _factor(norm, max_norm)
    return refill(grads, [_scaled(g, factor) for g in arrays], map_weights), norm


def clip_by_norm(grads: Nest, max_norm: float) -> float:
    """Scale `grads` in place, so that their joint norm is at most `max_norm`. Returns the norm before.

    `grads` is a nest of floating-point arrays of any shapes. `clipped` does the same without changing them.

    >>> g = np.array([3.0, 4.0])
    >>> mg.clip_by_norm([g], 2.5), g
    (5.0, array([1.5, 2. ]))
    """
    arrays = _writable(grads, "clip_by_norm", "`grads, norm = mg.clipped(grads, max_norm)`")
    norm = _norm([*arrays.values()])
    if (factor := _factor(norm, max_norm)) != 1:
        for key in arrays.keys() - weights.ties_among(arrays, "grads").keys():  # one listed twice is scaled once
            arrays[key] *= _as_factor_of(arrays[key], factor)
    return float(norm)


def clip_by_value(grads: Nest, limit: float) -> None:
    """Clip each element of `grads`, a nest of floating-point arrays, in place, to the range from `-limit` to `limit`.

    >>> g = np.array([-9.0, 0.5])
    >>> mg.clip_by_value([g], 1)
    >>> g
    array([-1. ,  0.5])
    """
    arrays = _writable(grads, "clip_by_value", "`mg.tree_map(lambda g: np.clip(g, -limit, limit), grads)`")
    if not limit >= 0:
        raise ValueError(f"the limit must not be negative, got {limit}")
    for g in arrays.values():
        np.maximum(np.minimum(g, limit, out=g), -limit, out=g)


def _writable(grads: Nest, call: str, pure_form: str) -> weights.Keyed:
    arrays = weights.keyed(grads, grads, "grads")
    weights.refuse_if_transformed(arrays.values(), call, pure_form)
    weights.check_writable(arrays, "grads")
    for key, g in arrays.items():
        if isinstance(g, Tensor):
            raise TypeError(
                f"clipping works in place, on floating-point arrays; grads{key} is a tensor. Pass its .grad"
            )
    return arrays


def _norm(arrays: Sequence[Array]) -> Array:
    with np.errstate(over="ignore"):
        return np.sqrt(sum(map(_sum_of_squares, arrays)))


@jit_if_large(size_of_first)
def _sum_of_squares(g: Array) -> Array:
    """In float64, because the squares of float32 gradients can leave its range."""
    return np.square(g.astype(np.float64)).sum()


def _factor(norm: Array, max_norm: Array) -> Array:
    if not isinstance(max_norm, Box) and not max_norm > 0:
        raise ValueError(f"max_norm must be positive, got {max_norm}")
    is_too_long = (norm > max_norm) & (norm < np.inf)
    factor = np.where(is_too_long, max_norm / np.where(is_too_long, norm, 1), 1)
    return np.where(max_norm > 0, factor, np.nan)  # a traced max_norm escaped the check, and must not flip the signs


def _as_factor_of(g: Array, factor: Array) -> Array:
    return factor.astype(np.promote_types(g.dtype, np.float32))  # in float16, a small factor would be 0


@jit_if_large(size_of_first)
def _scaled(g: Array, factor: Array) -> Array:
    return as_array(cast(g * _as_factor_of(g, factor), g.dtype))
