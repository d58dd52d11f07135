"""NumPy, for functions that fill arrays or put tensors in lists. Write `import minigrad.numpy as np`.

On plain arrays, outside a transform, each name gives just what NumPy's gives. Inside one, the arrays that it makes can
have tensors written into them. And wherever NumPy takes an array, a nested list that holds tensors will do.

>>> import minigrad.numpy as np
>>> def f(x):
...     y = np.zeros(3)
...     y[1:] = np.array([x * x, 1.0])
...     return y.sum()
>>> mg.grad(f)(3.0)
array(6.)
"""

from typing import Any

import numpy

from minigrad.engine import mode as _mode
from minigrad.numpy import _wrapping, linalg, random  # noqa: F401
from minigrad.numpy._making import OURS
from minigrad.numpy._making import ndarray as _ndarray

__all__ = [*numpy.__all__]


def __getattr__(name: str) -> Any:
    if name == "ndarray":
        return _ndarray if _mode.in_transform() else numpy.ndarray
    globals()[name] = found = _wrapping.wrapped(numpy, name, OURS.get(name))
    return found


def __dir__() -> list[str]:
    return dir(numpy)
