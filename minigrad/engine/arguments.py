"""The arguments that `grad` and `vmap` hand to a function f.

f gets copies of those that they wrap. If f writes into one, it would see the change by another way too if that argument
shares memory with something else. A copy cannot do that, so such a write is refused.
"""

import dis
import gc
import sys
from collections.abc import Iterator
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.copies import check_kind, own_array
from minigrad.engine.levels import Box
from minigrad.engine.memory import Memory, memory_of, probe_of, root_of
from minigrad.engine.refusals import Unsupported
from minigrad.engine.tensor import outside
from minigrad.engine.writable import Writable, holds_box
from minigrad.hiding import is_array_like, not_a_nest
from minigrad.tree import Nest, leaves, tree_map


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

    def shortened(self, result: Nest) -> Nest:
        """f's result. A level that has seen all the ops may know a better way to it, as `jit` does for a loop."""
        if (level := mode.current().enclosing) is None or not self.wrapped:
            return result
        old = [outside(y) for y in leaves(result) if holds_box(y)]
        new = level.shortened([box.bare() for box, _ in self.wrapped], old)
        ys = iter(new)
        return result if new is old else tree_map(lambda y: next(ys) if holds_box(y) else y, result)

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


def _arrays_in(objects: tuple[object, ...]) -> Iterator[Array]:
    """The arrays and boxes that these objects hold, and that the functions among them name."""
    waiting, seen = [*objects], set[int]()
    for x in waiting:  # the list grows
        if id(x) in seen or isinstance(x, (type, ModuleType)):
            continue
        seen.add(id(x))
        if isinstance(x, (np.ndarray, Box)):
            yield x
        elif type(x) is FunctionType:
            waiting += _named_by(x)
        elif type(x).__module__.startswith("minigrad.") and hasattr(x, "__wrapped__"):  # but not all that `jit` keeps
            waiting.append(x.__wrapped__)
        else:
            waiting += gc.get_referents(x)


def _named_by(f: FunctionType) -> list[object]:
    """The values of the outer variables that a function names. Our own wrappers lead only to what they wrap."""
    enclosed = gc.get_referents(*f.__closure__ or ())
    if f.__globals__.get("__name__", "").partition(".")[0] in ("minigrad", "numpy"):
        return [*filter(callable, enclosed)]
    named = [f.__globals__[name] for name in _global_names(f.__code__) if name in f.__globals__]
    return [*enclosed, *named, f.__defaults__, f.__kwdefaults__]


@lru_cache(1024)
def _global_names(code: CodeType) -> set[str]:
    own = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    return own.union(*[_global_names(inner) for inner in code.co_consts if type(inner) is CodeType])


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
            waiting += _named_by(x)
        elif type(x) is MethodType or type(x) is partial:
            waiting.append(x.__func__ if type(x) is MethodType else x.func)
    return False
