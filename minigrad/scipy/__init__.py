"""A small part of SciPy, with SciPy's signatures, for arrays and tensors alike.

    from minigrad.scipy import linalg, special, stats

Nearly all of it is made of NumPy calls, from which it gets its derivatives, its batching and its compiled form.
"""

from minigrad.scipy import linalg, special, stats

__all__ = ["linalg", "special", "stats"]
