"""What cannot work, and what to write instead."""

import sys
import warnings
from collections.abc import Callable

import numpy as np

INSTEAD = {
    "numpy.apply_along_axis": "Use mg.vmap",
    "numpy.linalg.eig": "Use np.linalg.eigh if the matrix is symmetric",
    "numpy.linalg.eigvals": "Use np.linalg.eigvalsh if the matrix is symmetric",
    "numpy.linalg.lstsq": "Use np.linalg.pinv(a) @ b",
}

_MAKE_IT_WRITABLE = (
    "make the array inside the function, after `import minigrad.numpy as np`; for a copy of a global, write "
    "np.array(start) and not start.copy(). Outside grad, vmap and jit, as for backward() and to_dot, make it as "
    "mg.tensor(np.zeros(...))"
)

# NumPy and SciPy ask a tensor for a plain array or number without saying who wants it, so these cover the usual askers.
AS_PLAIN_ARRAY = (
    "converting this tensor to a plain array would drop its graph. For np.array([a, b]) and any other list that stands "
    f"for an array, use minigrad.numpy. For out[i] = t, {_MAKE_IT_WRITABLE}. Write array @ t for array.dot(t). "
    "Use .item() or .detach() only if no gradient is needed"
)
AS_PLAIN_NUMBER = (
    "converting this tensor to a plain number would drop its graph. Write np.exp(t) for math.exp(t). For "
    f"np.array([a, b]), use minigrad.numpy. For out[i] = t, {_MAKE_IT_WRITABLE}. "
    "Use .item() or .detach() only if no gradient is needed"
)


class IntoPlainArray(TypeError):
    """A write that cannot be followed, because its target is no box."""

    def __str__(self) -> str:
        return (
            "writing this tensor into a plain array, as `array += tensor`, out= and np.full do, would drop its graph. "
            f"Write `array = array + tensor`, or {_MAKE_IT_WRITABLE}"
        )


class Unsupported(TypeError):
    """A call that has no entry in the table of ops, or an option that its entry lacks."""

    def __init__(self, call: str, instead: str = "") -> None:
        instead = instead or INSTEAD.get(call, "Use mg.primitive to add it, or .data if no gradient is needed")
        super().__init__(f"minigrad does not support {call}. {instead}")
        self.call, self.instead = call, instead

    def __reduce__(self) -> tuple[type, tuple[str, str]]:  # so that it can come back from another process
        return type(self), (self.call, self.instead)


def refuse_shuffling(kind: type) -> None:
    """A generator's `shuffle` swaps the rows of what is no ndarray by way of views, and so loses some.

    It asks the object nothing, and only warns. So that warning becomes an error.
    """
    warnings.filterwarnings("error", f"you are shuffling a '{kind.__name__}' object", UserWarning)


def name_of(function: Callable[..., object]) -> str:
    """A function's name as its user knows it. A ufunc does not know its module, so we look in the two likely ones."""
    name = function.__name__
    if not isinstance(function, np.ufunc):
        return f"{function.__module__}.{name}"
    for module in ("numpy", "scipy.special"):
        if getattr(sys.modules.get(module), name, None) is function:
            return f"{module}.{name}"
    return f"the ufunc {name}"
