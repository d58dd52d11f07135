"""Finding the weights in a layer object, and where its backward pass leaves their gradients."""

import inspect
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.testing.arguments import Path, is_float, plain
from minigrad.tree import leaves

GRADIENT_NAMES = ("d{}", "grad{}", "{}grad", "grads{}", "gradsd{}", "gradients{}", "gradientsd{}", "{}gradient")


class Attribute(str):
    """A step in a path that is taken with a dot. The other steps are keys."""


@dataclass
class LayerWeight:
    """An array or a number in a layer, and the places that hold its gradient. A tied weight has several."""

    path: Path
    value: Any
    gradients: list[Path]

    @property
    def name(self) -> str:
        return _spelled(self.path)


def _spelled(path: Path) -> str:
    return "".join(f".{key}" if isinstance(key, Attribute) else f"[{key!r}]" for key in path).removeprefix(".")


def get(layer: Any, path: Path) -> Any:
    for key in path:
        layer = getattr(layer, key) if isinstance(key, Attribute) else layer[key]
    return layer


def put(layer: Any, path: Path, value: Any) -> None:
    owner, key = get(layer, path[:-1]), path[-1]
    if isinstance(key, Attribute):
        setattr(owner, key, value)
    else:
        owner[key] = value


def floats_in(x: Any, path: Path = (), above: frozenset[int] = frozenset()) -> Iterator[tuple[Path, Any]]:
    """Every float array and number in an object, its containers and its sublayers, with the path to it."""
    parts: dict[Any, Any] = {}
    if is_float(x):
        yield path, x
    elif isinstance(x, dict):
        parts = x
    elif isinstance(x, (list, tuple)):
        parts = dict(enumerate(x))
    elif not (
        isinstance(x, (np.ndarray, int, str)) or inspect.isroutine(x) or inspect.isclass(x) or inspect.ismodule(x)
    ):
        slots = [name for name, member in inspect.getmembers(type(x)) if inspect.ismemberdescriptor(member)]
        names = [*getattr(x, "__dict__", ()), *[name for name in slots if not name.startswith("__")]]
        parts = {Attribute(name): getattr(x, name, None) for name in names}
    if id(x) not in above:
        for key, part in parts.items():
            yield from floats_in(part, (*path, key), above | {id(x)})


def declared(layer: Any, finished: Any) -> list[LayerWeight]:
    """The weights in `params`, if `finished`, a copy that has run both passes, has `grads` for them."""
    params, grads = getattr(layer, "params", None), getattr(finished, "grads", None)
    if not isinstance(params, (list, tuple, dict)) or not isinstance(grads, (list, tuple, dict)):
        return []
    if not _keys(params) <= _keys(grads):
        return []
    weights: dict[int, LayerWeight] = {}
    for path, value in floats_in(params):
        weight = weights.setdefault(id(value), LayerWeight((Attribute("params"), *path), value, []))
        weight.gradients.append((Attribute("grads"), *path))
    return list(weights.values())


def _keys(container: list[Any] | tuple[Any, ...] | dict[Any, Any]) -> set[Any]:
    return set(container if isinstance(container, dict) else range(len(container)))


def discovered(layer: Any, forward: Callable[[Any], Any], finished: Any, known: list[LayerWeight]) -> list[LayerWeight]:
    """The other weights: what the forward pass reads and does not replace. Some may have no gradient in sight."""
    midway = deepcopy(layer)
    fresh = dict(floats_in(midway))
    out = forward(midway)
    kept, left = dict(floats_in(midway)), dict(floats_in(finished))
    written = {path for path, x in left.items() if path not in kept or not np.array_equal(x, kept[path])}
    weights: dict[int, LayerWeight] = {}
    everything = dict(floats_in(layer))
    for path, value in everything.items():
        is_array = isinstance(value, np.ndarray)
        if kept.get(path) is not fresh[path] or not np.array_equal(value, kept[path]):
            continue  # a cache or a running statistic
        if is_array and any(np.may_share_memory(value, weight.value) for weight in known):
            continue
        named = [other for other in (left if is_array else written) if _names_gradient(other, path)]
        if is_array and value.base is not None and not named and any(value.base is x for x in everything.values()):
            continue  # a view of another weight, such as a tied W.T
        if (is_array or named) and _is_read(layer, path, forward, out):
            weights.setdefault(id(value) if is_array else id(path), LayerWeight(path, value, [])).gradients += named[:1]
    found = list(weights.values())
    for weight in found:
        if not weight.gradients:
            weight.gradients = _by_shape(weight, found, {path: left[path] for path in written})
    return found


def _split(path: Path) -> tuple[Path, str]:
    """The path to the object that holds a value, and the value's name within it, in lower-case letters and digits."""
    start = max(i for i, key in enumerate(path) if isinstance(key, Attribute))
    return path[:start], re.sub(r"[\W_]", "", _spelled(path[start:]).lower())


def _names_gradient(candidate: Path, weight: Path) -> bool:
    (owner, name), (other_owner, other_name) = _split(weight), _split(candidate)
    return owner == other_owner and other_name in [form.format(name.removeprefix("params")) for form in GRADIENT_NAMES]


def _by_shape(weight: LayerWeight, weights: list[LayerWeight], written: dict[Path, Any]) -> list[Path]:
    """Pairs such as `bias` and `db`: the only weight of its shape, and the only gradient of that shape left over."""

    def is_alike(path: Path, value: Any) -> bool:
        return _split(path)[0] == _split(weight.path)[0] and np.shape(value) == np.shape(weight.value)

    def is_named_alike(path: Path) -> bool:
        initial = _split(weight.path)[1][:1]
        return bool(re.fullmatch(f"(d|grad){initial}.*|{initial}.*grad|grad", _split(path)[1]))

    taken = [path for other in weights for path in other.gradients]
    rivals = [other for other in weights if not other.gradients and is_alike(other.path, other.value)]
    spare = [path for path, x in written.items() if path not in taken and is_alike(path, x) and is_named_alike(path)]
    return spare if len(spare) == len(rivals) == 1 else []


def _is_read(layer: Any, path: Path, forward: Callable[[Any], Any], out: Any) -> bool:
    """Whether the output changes when this value does."""
    copy = deepcopy(layer)
    value = get(copy, path)
    step = np.random.default_rng(0).uniform(0.1, 1, np.shape(value))
    try:
        if isinstance(value, np.ndarray):
            value += step
        else:
            put(copy, path, value + float(step))
        return not all(np.array_equal(plain(a), plain(b)) for a, b in zip(leaves(forward(copy)), leaves(out)))
    except Exception:  # it was read, and found wanting
        return True
