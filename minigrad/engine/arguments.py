"""The arguments that `grad` and `vmap` hand to a function f.

f gets copies of those that they wrap. If f writes into one, it would see the change by another way too if that argument
shares memory with something else. A copy cannot do that, so such a write is refused.
"""

import gc
import sys
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType

import numpy as np

from minigrad.engine.arraylike import Array
from minigrad.engine.copies import check_kind, own_array
from minigrad.engine.levels import Box
from minigrad.engine.memory import Memory, memory_of, probe_of, root_of
from minigrad.engine.refusals import Unsupported
from minigrad.engine.tensor import outside
from minigrad.engine.writable import Writable, holds_box
from minigrad.hiding import holds, is_array_like, not_a_nest
from minigrad.tree import Nest, tree_map


def own_floats(x: Array) -> Array:
    """A copy of an argument, so that the caller's later changes cannot reach the graph."""
    x = outside(x)
    if not isinstance(x, Box):
        if not is_array_like(x):
            raise not_a_nest(f"an object of the class {type(x).__name__}", "differentiated")
        return own_array(x, "f")
    check_kind(x, "f")
    return np.positive(x)  # +x is a copy that the outer levels can follow


class Arguments:
    """The wrapped arguments of one call. `around` is what else f can reach: itself, and its other arguments."""

    def __init__(self, *around: object) -> None:
        self.around = around
        self.wrapped: list[tuple[Array, Array]] = []  # each box, and what it is a copy of
        self.unchecked: dict[int, Array] | None = None

    def add(self, box: Box, original: Array) -> Array:
        is_array = not original.is_scalar() if isinstance(original, Box) else type(original) is np.ndarray
        if is_array and not original.shape:
            box.place = Memory(box)  # so that it is not taken for a number, which `+=` leaves alone
        self.wrapped.append((box, original))
        return box

    def check_write(self, root: Box) -> None:
        if self.unchecked is None:
            self.unchecked = {id(box): original for box, original in self.wrapped}
        if (original := self.unchecked.get(id(root))) is None:
            return
        others = [x for box, x in self.wrapped if box is not root]
        if any(may_overlap(original, x) for x in (*others, *_arrays_in(self.around))):
            raise Unsupported(
                "a write to an argument that shares memory with another argument, or with an array that f uses",
                "Pass a copy of it, or begin f with x = x.copy()",
            )
        if isinstance(original, Box):
            root_of(original).level.check_is_alone(root_of(original))
        del self.unchecked[id(root)]


def may_overlap(a: Array, b: Array) -> bool:
    """Whether a write to one of these arrays or boxes might change the other."""
    a, b = (x.content if isinstance(x, Box) and not holds_box(x) else x for x in (a, b))
    if isinstance(a, Box) and isinstance(b, Box):
        if root_of(a) is not root_of(b) or memory_of(a).writes is not memory_of(b).writes:
            return False
        return memory_of(a) is not memory_of(b) or may_overlap(probe_of(a), probe_of(b))
    are_plain = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return are_plain and np.may_share_memory(a, b, max_work=1000)  # type: ignore[arg-type]


def _arrays_in(objects: tuple[object, ...]) -> list[Array]:
    """The arrays and boxes that these objects hold, and that the functions among them name."""
    arrays: list[Array] = []
    seen: set[int] = set()
    waiting = [*objects]

    def note(x: object) -> bool:
        seen.add(id(x))
        if isinstance(x, np.ndarray | Box):
            arrays.append(x)
        elif type(x) is FunctionType:
            waiting.extend(_globals_of(x))
        return False

    while waiting:
        batch, waiting[:] = waiting[:], []
        holds(batch, note, seen, opaque=Box)
    return arrays


def _globals_of(f: FunctionType) -> Iterator[object]:
    """The values of the global variables that a user's function names."""
    codes = [] if f.__globals__.get("__name__", "").partition(".")[0] in ("minigrad", "numpy") else [f.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if type(inner) is CodeType]
        yield from (f.__globals__[name] for name in code.co_names if name in f.__globals__)


def lent(f: object, others: Nest) -> Nest:
    """The arguments that are not wrapped. An f that uses `minigrad.numpy` gets that module's kind of array.

    So `u = start.copy()` makes an array that tensors can be written into, although `start` needs no gradient.
    """
    module = sys.modules.get("minigrad.numpy")
    if module is None or not any(map(_can_be_lent, others)) or not _names(f, module):
        return others
    return [tree_map(_lend, x) if _can_be_lent(x) else x for x in others]


def _can_be_lent(x: Nest) -> bool:
    """Only an array or a tuple of them is. f may change a list or a dict, and the caller must see that."""
    return type(x) is np.ndarray or (type(x) is tuple and all(map(_can_be_lent, x)))


def _lend(x: np.ndarray) -> Array:
    return Writable(x, is_lent=True) if x.dtype.kind in "fiub" else x


def _names(f: object, module: object) -> bool:
    """Whether f names this module, itself or in a function that it names."""
    waiting, seen = [f], set()
    for x in waiting:
        if x is module:
            return True
        if type(x) is FunctionType and x not in seen:
            seen.add(x)
            waiting += [*_globals_of(x), *[part for cell in x.__closure__ or () for part in gc.get_referents(cell)]]
        elif type(x) is MethodType or type(x) is partial:
            waiting.append(x.__func__ if type(x) is MethodType else x.func)
    return False
