"""Nested arguments as one flat vector, and back."""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import minigrad as mg
from minigrad.testing.verdicts import GradientMismatch, Inconclusive
from minigrad.tree import is_nest, leaves, parts, paths, refill, step_to, tree_map

Function = Callable[..., Any]
Path = tuple[Any, ...]  # the keys that lead to one leaf of a nest


@dataclass(frozen=True, eq=False)
class ArraySlot:
    """One floating-point array among the arguments, and its place in the flat vector."""

    name: str
    path: Path  # from the tuple of arguments
    array: np.ndarray
    span: slice

    def index(self, i: int) -> tuple[int, ...]:
        """The index in this array of element i of the flat vector."""
        return tuple(map(int, np.unravel_index(i - self.span.start, self.array.shape)))

    def element(self, i: int) -> str:
        return f"{self.name}{list(self.index(i)) or ''}"


def is_float(x: Any) -> bool:
    """Whether x is a floating-point number or NumPy array: something that can have a gradient."""
    return isinstance(x, float) or (isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind == "f")


def plain(x: Any) -> np.ndarray:
    """The numbers in a tensor, an array or a Python number, as an array."""
    return np.asarray(x.data if isinstance(x, mg.Tensor) else x)


def positional_parameters(f: Function) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(f).parameters.values()
    except (TypeError, ValueError):  # functions written in C may have no signature
        return []
    return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def names_of(f: Function, count: int) -> list[str]:
    """What f calls its first `count` arguments."""
    if isinstance(f, np.ufunc) and count == f.nin:  # older NumPy gives these no signature
        return ["x"] if count == 1 else [f"x{i + 1}" for i in range(count)]
    names = [p.name for p in positional_parameters(f)]
    return names[:count] + [f"arg{i}" for i in range(len(names), count)]


def path_name(root: str, nest: Any, path: Path) -> str:
    """How Python reaches a part of a nest that is called `root`."""
    for key in path:
        root, nest = root + step_to(nest, key), parts(nest)[key]
    return root


def named_leaves(root: str, nest: Any) -> dict[str, Any]:
    return {path_name(root, nest, path): x for path, x in zip(paths(nest), leaves(nest))}


def paths_of(keys: Sequence[int | str], names: list[str], keyword: str = "constant") -> list[Path]:
    """The paths of the arguments that a keyword gives by name or by position."""
    found = []
    for key in [keys] if isinstance(keys, (int, str)) else keys:
        if key not in names and key not in range(len(names)):
            raise ValueError(f"{keyword}= takes names or positions of the arguments ({', '.join(names)}), not {key!r}")
        found.append((names.index(key) if isinstance(key, str) else key,))
    return found


def as_numpy(argument: Any) -> Any:
    """Tensors, and lists of numbers such as [1.0, 2.0], become arrays."""
    found = leaves(argument)
    numbers = all(isinstance(x, (int, float)) for x in found) and any(isinstance(x, float) for x in found)
    if isinstance(argument, list) and numbers and np.array(argument, object).size == len(found):
        return np.array(argument)
    return tree_map(lambda x: plain(x) if isinstance(x, mg.Tensor) or hasattr(x, "__array__") else x, argument)


class FlatArguments:
    """The arguments of a function. The floating-point ones make up the vector `x`, unless their paths are `constant`.

    An infinite element, such as one in a mask, cannot be moved. x holds 0 for it, and f always gets it as it was.
    A `symmetric` matrix is built from the symmetric part of its elements in x, so it moves in pairs of elements.
    `arrange` may give the arguments another layout in memory, each time that they are built.
    """

    def __init__(
        self,
        args: Sequence[Any],
        names: Sequence[str],
        constant: Collection[Path] = (),
        symmetric: Collection[Path] = (),
        arrange: Callable[[list[Any]], list[Any]] = list,
        needs_floats: bool = True,
    ) -> None:
        self.names, self.tree, self.constant, self._arrange = names, tuple(args), constant, arrange
        self.symmetric = symmetric
        self._leaves, self._paths = leaves(self.tree), list(paths(self.tree))
        self.slots: list[ArraySlot] = []
        end = 0
        for path, leaf in zip(self._paths, self._leaves):
            if any(path[: len(start)] == start for start in constant):
                continue
            if isinstance(leaf, (np.ndarray, complex)) and np.iscomplexobj(leaf):
                raise Inconclusive(f"{self.name(path)} is complex. Pass its real and imaginary parts separately.")
            if is_float(leaf):
                array = np.asarray(leaf)
                if path in symmetric and not _is_symmetric(array):
                    raise ValueError(f"symmetric= names {self.name(path)}, which is not a symmetric matrix")
                self.slots.append(ArraySlot(self.name(path), path, array, slice(end, end := end + array.size)))
        if needs_floats and not self.slots:
            raise Inconclusive(
                "No argument holds floats that may vary, so there is no gradient to check. Write 1.0 for 1."
            )
        parts = [slot.array.ravel() for slot in self.slots]
        self._given = np.concatenate(parts or [np.empty(0)], dtype=np.float64, casting="same_kind")
        self._infinite = np.flatnonzero(np.isinf(self._given))
        self.x = np.where(np.isinf(self._given), 0.0, self._given)
        self._slot_at = {slot.path: slot for slot in self.slots}
        self.varied = [path in self._slot_at for path in self._paths]  # for each leaf

    def name(self, path: Path) -> str:
        return path_name(self.names[path[0]], self.tree[path[0]], path[1:])

    def _restored(self, x: np.ndarray) -> np.ndarray:
        """x with the infinite elements put back."""
        if self._infinite.size:
            x = x.copy()
            x[self._infinite] = self._given[self._infinite]
        return x

    def place(self, i: int, x: np.ndarray) -> str:
        """Element i of x for a message, such as "W[0, 1] = 0.5"."""
        return f"{self.slot_of(i).element(i)} = {self._restored(x)[i]:.6g}"

    def constants(self) -> list[np.ndarray]:
        """The arrays that are not part of x, such as indices."""
        return [
            a for path, a in zip(self._paths, self._leaves) if isinstance(a, np.ndarray) and path not in self._slot_at
        ]

    def slot_of(self, i: int) -> ArraySlot:
        return next(slot for slot in self.slots if i < slot.span.stop)

    def rounded(self, x: np.ndarray) -> np.ndarray:
        """The nearest vector that the arguments' dtypes can hold."""
        return np.concatenate([x[s.span].astype(s.array.dtype).astype(np.float64) for s in self.slots])

    def build(self, x: np.ndarray, dtype: Any = None) -> tuple[Any, ...]:
        """New arguments that hold x, laid out in memory as the originals were, and with their dtypes by default."""
        built, x = [], self._restored(x)
        for path, leaf in zip(self._paths, self._leaves):
            if slot := self._slot_at.get(path):
                array = np.empty_like(slot.array, dtype)
                array[...] = self._kept_part(slot, x[slot.span].reshape(array.shape))
                built.append(array if isinstance(leaf, np.ndarray) else array[()])
            elif isinstance(leaf, np.ndarray):
                built.append(np.array(leaf, dtype if is_float(leaf) else None))
            else:
                built.append(leaf)
        return tuple(self._arrange(list(refill(self.tree, built))))

    def flatten(self, grads: Any) -> tuple[np.ndarray, float]:
        """A backward pass's result as a vector like x, and the rounding unit of its dtypes. None counts as zeros."""
        grads, flat, eps = self._per_argument(grads), np.zeros_like(self.x), 0.0
        for slot in self.slots:
            grad = grads
            try:
                for key in slot.path:
                    grad = None if grad is None else (parts(grad) if is_nest(grad) else grad)[key]
                grad = np.zeros(slot.array.shape) if grad is None else plain(grad)
            except (LookupError, TypeError, ValueError) as error:
                message = (
                    f"The backward pass gave no array for {slot.name}. Its result must be nested as the arguments are."
                )
                raise GradientMismatch(message, slot.name) from error
            if grad.shape != slot.array.shape or grad.dtype.kind not in "fiub":
                raise GradientMismatch(_misshapen(slot, grad), slot.name)
            flat[slot.span] = self._kept_part(slot, grad).ravel()
            eps = max(eps, rounding_unit(grad.dtype))
        return flat, eps

    def _kept_part(self, slot: ArraySlot, array: np.ndarray) -> np.ndarray:
        return array / 2 + array.mT / 2 if slot.path in self.symmetric else array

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


def _is_symmetric(x: np.ndarray) -> bool:
    return x.ndim >= 2 and x.shape == x.mT.shape and np.allclose(x, x.mT)


def rounding_unit(*dtypes: Any) -> float:
    """The machine epsilon of the coarsest of these dtypes, and at least that of float64."""
    return max([2.0**-52] + [float(np.finfo(dtype).eps) for dtype in dtypes if dtype.kind == "f"])


def _misshapen(slot: ArraySlot, grad: np.ndarray) -> str:
    shape = slot.array.shape
    if grad.shape == shape:
        return f"The gradient of {slot.name} must hold real numbers, not {grad.dtype}."
    hint = ""
    if grad.size == slot.array.size:
        hint = " It may be transposed." if grad.shape == shape[::-1] else " Reshape it."
    elif grad.ndim >= len(shape) and all(n in (1, m) for n, m in zip(shape[::-1], grad.shape[::-1])):
        hint = f" If {slot.name} was broadcast, sum its gradient over the axes that it was stretched along."
    return f"The gradient of {slot.name} has shape {grad.shape}, but {slot.name} has shape {shape}.{hint}"
