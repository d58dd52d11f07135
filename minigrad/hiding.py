"""Looking inside objects that are not nests, for values that a transform would otherwise overlook."""

import gc
from collections.abc import Callable, Collection, Iterable
from types import FunctionType, ModuleType

import numpy as np

from minigrad.tree import NESTS, Nest, attributes, leaves, nests_in


def holds(objects: Iterable[object], test: Callable[[object], bool], known: Collection[int] = ()) -> bool:
    """Whether anything that these objects hold passes the test. Those whose ids are `known` are not entered."""
    waiting, seen = list(objects), set(known)
    while waiting:
        x = waiting.pop()
        if id(x) in seen or isinstance(x, (type, ModuleType)):
            continue
        seen.add(id(x))
        if test(x):
            return True
        if type(x) is FunctionType:  # but not its globals, which lead everywhere
            waiting += x.__closure__, x.__defaults__, x.__kwdefaults__
        elif type(x) is np.ndarray:
            waiting += x.flat if x.dtype == object else ()
        else:
            waiting += gc.get_referents(x)
    return False


def hider(tree: Nest, test: Callable[[object], bool]) -> str | None:
    """What holds such a value in a nest's attributes, where `tree_map` does not go, in words; or None."""
    for nest in nests_in(tree):
        for name, x in {} if type(nest) in NESTS else attributes(nest).items():
            if holds([x], test):
                return f"the {type(x).__name__} in {type(nest).__name__}.{name}"
    return None


def check_are_arrays(tree: Nest, use: str, test: Callable[[object], bool]) -> None:
    """Refuse a nest in which something other than an array or a number stands, or hides what passes the test."""
    for x in leaves(tree):
        if not is_array_like(x):
            raise not_a_nest(f"an object of the class {type(x).__name__}", use)
    if where := hider(tree, test):
        raise not_a_nest(where, use)


def is_array_like(x: object) -> bool:
    return hasattr(type(x), "__array__") or isinstance(x, (int, float, complex, str, range))


def not_a_nest(what: str, use: str) -> TypeError:
    return TypeError(
        f"{what} cannot be {use}, because minigrad does not know which arrays it holds. "
        "Keep them in the fields of a dataclass, or in a list, a tuple or a dict"
    )
