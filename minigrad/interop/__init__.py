"""minigrad with other libraries: our functions as torch layers or as JAX functions, and torch's recurrent weights.

torch and JAX are imported only when one of these functions is called.
"""

from minigrad.interop.with_jax import as_jax
from minigrad.interop.with_torch import as_torch, weights_from_torch, weights_to_torch

__all__ = ["as_jax", "as_torch", "weights_from_torch", "weights_to_torch"]
