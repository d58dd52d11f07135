"""The table of ops, one file for each family. Importing this package teaches tensors their NumPy functions."""

from minigrad.ops import (  # noqa: F401
    activations,
    elementwise,
    indexing,
    linear_systems,
    nondifferentiable,
    products,
    rearranging,
    reductions,
    rounding,
    shapes,
    sorting,
    transcendental,
)
