"""The table of ops, one file for each family. Importing this package teaches tensors their NumPy functions."""

from minigrad.ops import elementwise, indexing, nondifferentiable, products, rearranging, reductions, shapes, sorting

__all__ = ["elementwise", "indexing", "nondifferentiable", "products", "rearranging", "reductions", "shapes", "sorting"]
