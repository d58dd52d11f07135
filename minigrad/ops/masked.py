"""Indexing by a mask whose values are not known, as under `jit` and `vmap`.

Nobody knows then how many elements `t[mask]` has, so it cannot be an array. But `t[t < 0] = 0`, `t[t < 0] *= 0.01` and
`y[x > 0] = np.log(x[x > 0])` need no such array: compute every element, and let `where` choose.
"""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from minigrad.engine.arraylike import Array, Shape
from minigrad.engine.levels import Box
from minigrad.engine.memory import contents, current


class Selection(NDArrayOperatorsMixin):
    """`whole[mask]`, where the mask broadcasts with the whole and has its last `trailing` axes at size 1.

    It can meet single numbers and other selections by the same mask, element by element, and then be written back.
    """

    __slots__ = ("mask", "trailing", "whole")

    def __init__(self, whole: Array, mask: Array, trailing: int) -> None:
        self.whole, self.mask, self.trailing = whole, mask, trailing

    @classmethod
    def of(cls, x: Array, parts: Sequence[Array]) -> "Selection | None":
        """`x[parts]` with a view of x as its whole, if one of the parts is such a mask and no other is an array."""
        arrays = [k for k, part in enumerate(parts) if isinstance(part, (Box, np.ndarray))]
        if len(arrays) != 1 or not isinstance(mask := parts[arrays[0]], Box) or mask.dtype != bool:
            return None
        before, after = parts[: arrays[0]], parts[arrays[0] + 1 :]
        dots = [] if any(part is ... for part in parts) else [...]
        whole = x[(*before, *[slice(None)] * mask.ndim, *after, *dots)]
        if any(part is ... for part in before):
            trailing = sum(type(part) is not int for part in after)
        else:
            trailing = whole.ndim - mask.ndim - sum(type(part) is not int for part in before)
        if whole.shape[: whole.ndim - trailing][whole.ndim - trailing - mask.ndim :] != mask.shape:
            raise IndexError(f"a boolean index of shape {mask.shape} does not match an array of shape {x.shape}")
        is_moved = any(type(part) is int for part in parts) and whole.ndim > mask.ndim + trailing
        return None if is_moved else cls(whole, mask, trailing)  # NumPy may then bring the mask's axis to the front

    @property
    def rest(self) -> Shape:
        """The sizes of the axes after those of the mask."""
        return self.whole.shape[self.whole.ndim - self.trailing :]

    def spread(self, x: Array) -> Array | None:
        """x as something that broadcasts with the whole, or None if it is not the same for any number of picks."""
        if type(x) is Selection:
            a, b = contents(current(x.mask)), contents(current(self.mask))
            is_plain = isinstance(a, (np.ndarray, np.generic))  # if not, it is a value of a trace
            is_same_mask = type(a) is type(b) and (np.array_equal(a, b) if is_plain else a.equals(b))
            is_alike = (x.whole.shape, x.mask.shape, x.trailing) == (self.whole.shape, self.mask.shape, self.trailing)
            return x.whole if is_same_mask and is_alike else None
        if isinstance(x, (list, tuple)) or np.ndim(x) > self.trailing:
            return None
        return x

    def chosen(self, value: Array) -> Array:
        """The whole, with this value at the selected elements."""
        return np.where(self.mask.reshape(self.mask.shape + (1,) * self.trailing), value, self.whole)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Array, **options: Array) -> Array:
        out, operands = options.pop("out", None), [*map(self.spread, args)]
        is_elementwise = method == "__call__" and ufunc.signature is None and ufunc.nout == 1 and not options
        if not is_elementwise or any(x is None for x in operands) or (out and out[0] is not self):
            self.refuse()
        with np.errstate(all="ignore"):  # of the elements that are not selected
            whole = ufunc(*operands)
        if whole.shape != self.whole.shape or (out and not np.can_cast(whole.dtype, self.whole.dtype, "same_kind")):
            self.refuse()
        if not out:
            return Selection(whole, self.mask, self.trailing)
        self.whole = whole.astype(self.whole.dtype)
        return self

    def refuse(self, *args: object, **options: object) -> NoReturn:
        np.asarray(self.mask)  # its level says why this cannot be
        raise AssertionError("a mask whose values are not known gave them")

    __array__ = __array_function__ = __len__ = __iter__ = __getitem__ = __setitem__ = __bool__ = __float__ = refuse

    def __getattr__(self, name: str) -> NoReturn:
        if hasattr(np.ndarray, name) and not name.startswith("_"):
            self.refuse()
        raise AttributeError(name)
