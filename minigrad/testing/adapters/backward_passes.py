"""Where the gradient under test comes from: a library's automatic differentiation, or a hand-written function."""

import inspect
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minigrad.testing.adapters.libraries import Library, Pullback
from minigrad.testing.arguments import Function, Path, path_name, positional_parameters
from minigrad.testing.verdicts import GradientMismatch
from minigrad.tree import leaves, paths, refill, tree_map

# Runs the forward pass on the arguments. Gives the output, and the function from an upstream gradient to the gradients.
Linearize = Callable[..., tuple[Any, Pullback]]


def merged(args: Any, varied: Sequence[bool], floats: Sequence[Any], others: Sequence[Any]) -> Any:
    """A nest like `args` whose leaves are `others`, but for those that are `varied`, which are the `floats` in turn."""
    source = iter(floats)
    return refill(args, [next(source) if is_varied else x for is_varied, x in zip(varied, others)])


def by_library(f: Function, library: Library, varied: Sequence[bool]) -> Linearize:
    """The library's own gradient of f. `varied` says, for each leaf of the arguments, whether it gets one."""

    def linearize(*args: Any) -> tuple[Any, Pullback]:
        given = leaves(args)
        out, pullback = library.vjp(lambda *floats: f(*merged(args, varied, floats, given)), *compress(given, varied))
        return out, lambda g: merged(args, varied, pullback(g), [None] * len(given))

    return linearize


def by_hand(f: Function, rule: Function, on_copies: bool = True) -> Linearize:
    """`rule(g, *args)`, or `rule(g1, g2, *args)` if it needs an argument for each of f's outputs.

    f gets copies of the arguments by default, since it may work in place.
    """
    required = sum(p.default is inspect.Parameter.empty for p in positional_parameters(rule))

    def linearize(*args: Any) -> tuple[Any, Pullback]:
        out = f(*(copies(args) if on_copies else args))  # first, because `rule` may read what f saved
        is_spread = isinstance(out, (tuple, list)) and len(out) > 1 and required == len(out) + len(args)
        return out, lambda g: rule(*g, *args) if is_spread else rule(g, *args)

    return linearize


def on_numpy(f: Function, library: Library) -> Function:
    """A function of the library's arrays, made to take and give NumPy arrays."""

    def call(*args: Any) -> Any:
        with library.mode(args):
            return tree_map(library.to_numpy, f(*tree_map(library.from_numpy, args)))

    return f if type(library) is Library else call


def linearize_on_numpy(linearize: Linearize, library: Library) -> Linearize:
    """The same for a function together with its backward pass."""

    def converted(*args: Any) -> tuple[Any, Pullback]:
        def backward(g: Any) -> Any:
            with library.mode(args):
                return tree_map(library.to_numpy, pullback(tree_map(library.from_numpy, g)))

        with library.mode(args):
            out, pullback = linearize(*tree_map(library.from_numpy, args))
        return tree_map(library.to_numpy, out), backward

    return linearize if type(library) is Library else converted


def first_changed(now: Sequence[Any], before: Sequence[Any]) -> Path | None:
    """The path of the first array in these inputs that is not as it was."""
    for path, new, old in zip(paths(now), leaves(now), leaves(before)):
        if isinstance(old, np.ndarray) and (new.shape != old.shape or new.tobytes() != old.tobytes()):
            return path
    return None


def require_unchanged(names: Sequence[str], now: Sequence[Any], before: Sequence[Any]) -> None:
    """Require that a backward pass has left the arrays in these inputs as they were."""
    if path := first_changed(now, before):
        name = path_name(names[path[0]], now[path[0]], path[1:])
        raise GradientMismatch(
            f"The backward pass changed its input, {name}, in place. Others still need it: work on a copy.", name
        )


def copies(tree: Any) -> Any:
    """The same nest with new arrays, which lie in memory as the old ones do."""
    return tree_map(lambda x: _copy(x) if isinstance(x, np.ndarray) else x, tree)


def _copy(x: np.ndarray) -> np.ndarray:
    if x.flags.forc or min(x.strides) < 0:
        return x.copy("K")
    last = sum((n - 1) * stride for n, stride in zip(x.shape, x.strides)) // x.itemsize
    copy = as_strided(np.zeros(max(last + 1, x.size), x.dtype), x.shape, x.strides)
    copy[...] = x
    return copy
