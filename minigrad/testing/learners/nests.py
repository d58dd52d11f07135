"""Finds the arrays within a learner's lists, dicts and objects."""

from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

DEPTH = 5
LONGEST = 64  # a longer list or dict holds data, not weights


def is_floats(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size > 0


def is_data(value: Any) -> bool:
    """Whether a value is an array, or may hold one."""
    is_object = hasattr(value, "__dict__") and not isinstance(value, type | ModuleType | FunctionType)
    return isinstance(value, np.ndarray | list | tuple | dict) or (is_object and "mock" not in type(value).__module__)


def children(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The parts of a value, each with the text that would read it."""
    if isinstance(value, Mapping | list | tuple):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        yield from ((f"{name}[{key!r}]", part) for key, part in items if len(value) <= LONGEST)
    elif is_data(value) and not isinstance(value, np.ndarray):
        yield from ((f"{name}.{key}", part) for key, part in vars(value).items())


def arrays_in(values: Mapping[str, Any], stacks: bool = False) -> dict[str, np.ndarray]:
    """Each float array, once, under its shortest name. With `stacks`, a list of steps also counts as one array."""
    found: dict[str, np.ndarray] = {}
    seen = set()
    level = list(values.items())
    for _ in range(DEPTH):
        deeper: list[tuple[str, Any]] = []
        for name, value in level:
            if id(value) not in seen:
                seen.add(id(value))
                if is_floats(value):
                    found[name] = value
                elif stacks and (whole := stacked(value)) is not None:
                    found[name] = whole
                deeper += children(name, value)
        level = deeper
    return found


def detached(held: Mapping[str, np.ndarray], values: Mapping[str, Any]) -> set[str]:
    """Of the arrays that `arrays_in(values)` once gave, those that no longer show what stands under their names."""
    now = arrays_in(values)
    replaced = (name for name, array in held.items() if array is not now.get(name))
    return {name for name in replaced if not np.array_equal(held[name], now.get(name, []))}


def stacked(value: Any) -> np.ndarray | None:
    """A number, an array, or a list or numbered dict of like ones, as one array. None for anything else."""
    if isinstance(value, dict) and value and all(isinstance(key, int | np.integer) for key in value):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list) and value:
        is_regular = all(isinstance(part, np.ndarray | float | np.floating) for part in value)
        value = np.array(value) if is_regular and len({np.shape(part) for part in value}) == 1 else None
    if isinstance(value, float | np.floating):
        value = np.array(value)
    return np.asarray(value) if is_floats(value) else None
