"""Nested arguments as one flat vector, and back."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.engine.tensor import value_of
from minigrad.testing.verdicts import GradientMismatch, Inconclusive
from minigrad.tree import leaves, refill, tree_map


@dataclass(frozen=True, eq=False)
class Slot:
    """One floating-point array among the arguments, and its place in the flat vector."""

    name: str
    path: tuple[Any, ...]  # the keys that lead to it, from the tuple of arguments
    array: np.ndarray
    span: slice

    def index(self, i: int) -> tuple[int, ...]:
        """The index in this array of element i of the flat vector."""
        return tuple(map(int, np.unravel_index(i - self.span.start, self.array.shape)))

    def element(self, i: int) -> str:
        return f"{self.name}{list(self.index(i)) or ''}"


def names_of(f: Callable[..., Any], count: int) -> list[str]:
    """What f calls its first `count` arguments."""
    if isinstance(f, np.ufunc) and count == f.nin:  # older NumPy gives these no signature
        return ["x"] if count == 1 else [f"x{i + 1}" for i in range(count)]
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] + [f"arg{i}" for i in range(len(names), count)]


def _paths(tree: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    if isinstance(tree, (tuple, list, dict)):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield from _paths(tree[key], (*path, key))
    elif tree is not None:
        yield path


def _as_numpy(argument: Any) -> Any:
    """Tensors, and lists of numbers such as [1.0, 2.0], become arrays."""
    parts = leaves(argument)
    numbers = all(isinstance(x, (int, float)) for x in parts) and any(isinstance(x, float) for x in parts)
    if isinstance(argument, list) and numbers and np.array(argument, object).size == len(parts):
        return np.array(argument)
    return tree_map(lambda x: np.asarray(value_of(x)) if hasattr(x, "__array__") else x, argument)


class Arguments:
    """The arguments of a function. The floating-point ones make up the vector `x`; the others are constants."""

    def __init__(self, args: Sequence[Any], names: Sequence[str], constant: Sequence[int] = ()) -> None:
        self.names, self.tree = names, tuple(map(_as_numpy, args))
        self._leaves, self._paths = leaves(self.tree), list(_paths(self.tree))
        self.slots: list[Slot] = []
        end = 0
        for path, leaf in zip(self._paths, self._leaves):
            kind = np.asarray(leaf).dtype.kind if isinstance(leaf, (np.ndarray, float, complex)) else ""
            if kind == "c":
                raise Inconclusive(f"{self._name(path)} is complex. Pass its real and imaginary parts separately.")
            if kind == "f" and path[0] not in constant:
                array = np.asarray(leaf)
                self.slots.append(Slot(self._name(path), path, array, slice(end, end := end + array.size)))
        if not self.slots:
            raise Inconclusive("No argument holds floats, so there is no gradient to check. Write 1.0 for 1.")
        self.x = np.concatenate([slot.array.ravel() for slot in self.slots], dtype=np.float64, casting="same_kind")
        self._slot_at = {slot.path: slot for slot in self.slots}

    def _name(self, path: tuple[Any, ...]) -> str:
        return self.names[path[0]] + "".join(f"[{key!r}]" for key in path[1:])

    def constants(self) -> list[np.ndarray]:
        """The arrays that are not part of x, such as indices."""
        return [
            a for path, a in zip(self._paths, self._leaves) if isinstance(a, np.ndarray) and path not in self._slot_at
        ]

    def slot_of(self, i: int) -> Slot:
        return next(slot for slot in self.slots if i < slot.span.stop)

    def rounded(self, x: np.ndarray) -> np.ndarray:
        """The nearest vector that the arguments' dtypes can hold."""
        return np.concatenate([x[s.span].astype(s.array.dtype).astype(np.float64) for s in self.slots])

    def build(self, x: np.ndarray, dtype: Any = None) -> tuple[Any, ...]:
        """New arguments that hold x, laid out in memory as the originals were, and with their dtypes by default."""
        built = []
        for path, leaf in zip(self._paths, self._leaves):
            if slot := self._slot_at.get(path):
                array = np.empty_like(slot.array, dtype)
                array[...] = x[slot.span].reshape(array.shape)
                built.append(array if isinstance(leaf, np.ndarray) else array[()])
            else:
                built.append(leaf.copy() if isinstance(leaf, np.ndarray) else leaf)
        return refill(self.tree, built)

    def changed(self, args: Sequence[Any], x: np.ndarray) -> str | None:
        """The name of an array in `args` that no longer holds what `build(x)` put there."""
        for path, before, after in zip(self._paths, self._leaves, leaves(args)):
            if isinstance(before, np.ndarray):
                slot = self._slot_at.get(path)
                same = np.array_equal(after.ravel(), x[slot.span]) if slot else after.tobytes() == before.tobytes()
                if not same or after.shape != before.shape:
                    return self._name(path)
        return None

    def flatten(self, grads: Any) -> tuple[np.ndarray, float]:
        """A backward pass's result as a vector like x, and the rounding unit of its dtypes. None counts as zeros."""
        grads, flat, eps = self._per_argument(grads), np.zeros_like(self.x), 0.0
        for slot in self.slots:
            grad = grads
            try:
                for key in slot.path:
                    grad = None if grad is None else grad[key]
                grad = np.zeros(slot.array.shape) if grad is None else np.asarray(value_of(grad))
            except (LookupError, TypeError, ValueError) as error:
                message = (
                    f"The backward pass gave no array for {slot.name}. Its result must be nested as the arguments are."
                )
                raise GradientMismatch(message, slot.name) from error
            if grad.shape != slot.array.shape or grad.dtype.kind not in "fiub":
                raise GradientMismatch(_misshapen(slot, grad), slot.name)
            flat[slot.span] = grad.ravel()
            eps = max(eps, rounding_unit(grad.dtype))
        return flat, eps

    def _per_argument(self, grads: Any) -> Any:
        """Constants may be left out of the tuple, and a lone gradient needs no tuple."""
        floats = list(dict.fromkeys(slot.path[0] for slot in self.slots))
        if not isinstance(grads, (tuple, list)):
            grads = (grads,)
        if len(grads) == len(floats):
            return dict(zip(floats, grads))
        if not floats[-1] < len(grads) <= len(self.tree):
            raise GradientMismatch(
                f"The backward pass must return a tuple with one gradient for each of ({', '.join(self.names)}), "
                f"but it returned {len(grads)}."
            )
        return grads


def rounding_unit(*dtypes: Any) -> float:
    """The machine epsilon of the coarsest of these dtypes, and at least that of float64."""
    return max([2.0**-52] + [float(np.finfo(dtype).eps) for dtype in dtypes if dtype.kind == "f"])


def _misshapen(slot: Slot, grad: np.ndarray) -> str:
    shape = slot.array.shape
    if grad.shape == shape:
        return f"The gradient of {slot.name} must hold real numbers, not {grad.dtype}."
    hint = ""
    if grad.size == slot.array.size:
        hint = " It may be transposed." if grad.shape == shape[::-1] else " Reshape it."
    elif grad.ndim >= len(shape) and all(n in (1, m) for n, m in zip(shape[::-1], grad.shape[::-1])):
        hint = f" If {slot.name} was broadcast, sum its gradient over the axes that it was stretched along."
    return f"The gradient of {slot.name} has shape {grad.shape}, but {slot.name} has shape {shape}.{hint}"
