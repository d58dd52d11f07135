"""Giving arrays the types that JAX wants of them."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from minigrad.engine.arraylike import Array
from minigrad.tree import Nest


def in_jax(x: Array, dtype: np.dtype) -> Array:
    """x in this dtype, except that JAX has 32 bits for NumPy's 64 unless its option `jax_enable_x64` is on."""
    return jnp.asarray(x).astype(jax.dtypes.canonicalize_dtype(dtype))


def is_float(x: Array) -> bool:
    return x.dtype.kind == "f"


def varying_like(operands: Sequence[Array]) -> Callable[[Nest], Nest]:
    """A function that changes no numbers, but lets arrays differ between devices wherever one of the operands does.

    Under `jax.shard_map` that is a part of an array's type, and a loop's state must keep its type from step to step.
    """
    never = jnp.any(jnp.array([jnp.any(x.ravel()[:0]) for x in operands], bool))
    return partial(jax.tree.map, lambda x: jnp.where(never, jnp.zeros_like(x), x))
