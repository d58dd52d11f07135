"""The table of ops, one file for each family. Importing this package teaches tensors their NumPy functions.

Few functions are ops, with rules of their own: `elementwise.py` shows how those look. Most are written in terms
of others, as `statistics.py` shows, and get their derivatives, batching and compiled form from them.
"""

from minigrad.ops import (  # noqa: F401
    activations,
    assignment,
    cumulative,
    decompositions,
    determinants,
    diagonals,
    einsum,
    elementwise,
    error_function,
    indexing,
    joining,
    linear_systems,
    multiplying,
    nondifferentiable,
    norms,
    products,
    rearranging,
    reductions,
    rounding,
    scipy_special,
    selection,
    shapes,
    signals,
    sorting,
    statistics,
    transcendental,
)
