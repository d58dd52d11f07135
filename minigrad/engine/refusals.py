"""What cannot work, and what to write instead."""

import sys
from collections.abc import Callable

import numpy as np

_BUILD_A_NEW_ONE = "Use np.where, np.stack or np.concatenate to build a new array"
INSTEAD = {
    "numpy.copyto": "Use np.broadcast_to(t, shape) in place of np.full(shape, t), or np.where to choose between values",
    "numpy.put": _BUILD_A_NEW_ONE,
    "numpy.place": _BUILD_A_NEW_ONE,
    "numpy.putmask": _BUILD_A_NEW_ONE,
    "numpy.put_along_axis": _BUILD_A_NEW_ONE,
    "numpy.fill_diagonal": "Use np.where(np.eye(n, dtype=bool), value, a)",
    "numpy.add.at": "Use a product with a matrix of 0s and 1s, such as np.eye(n)[:, ids] @ values",
    "numpy.apply_along_axis": "Use mg.vmap",
    "numpy.linalg.eig": "Use np.linalg.eigh if the matrix is symmetric",
    "numpy.linalg.eigvals": "Use np.linalg.eigvalsh if the matrix is symmetric",
    "numpy.linalg.lstsq": "Use np.linalg.pinv(a) @ b",
}

# NumPy and SciPy ask a tensor for a plain array or number without saying who wants it, so these cover the usual askers.
AS_PLAIN_ARRAY = (
    "converting this tensor to a plain array would drop its graph. Write np.stack([a, b]) for np.array([a, b]) "
    "and wherever a list stands for an array, np.block([[a, 0], [0, b]]) for a matrix, array @ t for array.dot(t), and "
    "mg.logsumexp or mg.softmax for SciPy's. In place of out[i] = t, collect the parts in a list and np.stack them. "
    "Use .item() or .detach() only if no gradient is needed"
)
AS_PLAIN_NUMBER = (
    "converting this tensor to a plain number would drop its graph. Write np.exp(t) for math.exp(t), "
    "np.stack([a, b]) for np.array([a, b]), and np.block([[a, 0], [0, b]]) for a matrix. In place of out[i] = t, "
    "collect the parts in a list and np.stack them. Use .item() or .detach() only if no gradient is needed"
)


class Unsupported(TypeError):
    """A call that has no entry in the table of ops, or an option that its entry lacks."""

    def __init__(self, call: str, instead: str = "") -> None:
        instead = instead or INSTEAD.get(call, "Use mg.primitive to add it, or .data if no gradient is needed")
        super().__init__(f"minigrad does not support {call}. {instead}")
        self.call, self.instead = call, instead

    def __reduce__(self) -> tuple[type, tuple[str, str]]:  # so that it can come back from another process
        return type(self), (self.call, self.instead)


def name_of(function: Callable[..., object]) -> str:
    """A function's name as its user knows it. A ufunc does not know its module, so we look in the two likely ones."""
    name = function.__name__
    if not isinstance(function, np.ufunc):
        return f"{function.__module__}.{name}"
    for module in ("numpy", "scipy.special"):
        if getattr(sys.modules.get(module), name, None) is function:
            return f"{module}.{name}"
    return f"the ufunc {name}"
