"""The table of derivatives, one file per family. Importing this package teaches tensors their NumPy functions."""

from minigrad.ops import elementwise, indexing, products, questions, reductions, shapes

__all__ = ["elementwise", "indexing", "products", "questions", "reductions", "shapes"]
