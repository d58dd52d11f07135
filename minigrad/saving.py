"""A nest of arrays as one `.npz` file.

Each array is stored under the keys that lead to it, such as `lstm/0`, so `np.load` can read the file too. One more
entry, `__nest__`, is JSON that says how the arrays are nested. Nothing is pickled, so loading a file never runs code.
"""

import json
import os
import re
import zlib
from collections.abc import Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias
from zipfile import BadZipFile, ZipFile

import numpy as np

from minigrad.engine.arraylike import as_array
from minigrad.engine.tensor import Tensor, value_of
from minigrad.errors import InputError
from minigrad.hiding import holds
from minigrad.tree import NESTS, Nest, attributes, is_nest, leaves, matched, parts, rebuilt, step_to

LAYOUT = "__nest__"
Layout: TypeAlias = Any  # as JSON: null, or [kind, contents]


def save(path: str | os.PathLike[str], nest: Nest) -> None:
    """Write `nest` to the `.npz` file at `path`: arrays, tensors, numbers and strings, in any nest.

    A dict's keys must be strings or integers. A dataclass is saved as a dict of its fields, without those that hold
    functions or the like. The file is replaced in one step, so a save that fails or is interrupted leaves the old one
    as it was.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     mg.save(f"{folder}/model.npz", {"w": np.ones(2), "epoch": 3})
    ...     mg.load(f"{folder}/model.npz")
    {'w': array([1., 1.]), 'epoch': 3}
    """
    from minigrad.files import replace_file  # its libraries would slow down `import minigrad`

    arrays: dict[str, np.ndarray] = {LAYOUT: np.array("")}
    arrays[LAYOUT] = np.array(json.dumps(_layout(nest, [], arrays)))
    if not (folder := Path(path).resolve().parent).is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {folder}")
    replace_file(path, partial(_write, arrays))


def _write(arrays: Mapping[str, np.ndarray], file: BinaryIO) -> None:
    with ZipFile(file, "w") as archive:  # `np.savez` would mistake an array called "file" for its own argument
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def load(path: str | os.PathLike[str], like: Nest = None) -> Nest:
    """The nest that `save` wrote to `path`. Tensors come back as arrays.

    The file names no classes, so a dataclass comes back as a dict, and a named tuple as a tuple. With `like`, a nest of
    the form that was saved, they come back in its classes, and with its functions and whatever else was not saved.

    Any other `.npz` file gives a dict of its arrays. A file that is damaged, or needs pickle, raises `InputError`.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/model.npz", w=np.ones(2))
    ...     mg.load(f"{folder}/model.npz")
    {'w': array([1., 1.])}
    """
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                arrays = dict(archive)
            if not all(isinstance(x, np.ndarray) for x in arrays.values()):
                raise ValueError("it holds other things than arrays")
            nest = _nest(json.loads(arrays[LAYOUT].item()), arrays) if LAYOUT in arrays else arrays
        except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError, OSError) as error:
            raise InputError(f"{path} is not an .npz file of plain arrays, or it is damaged: {error}") from error
    return nest if like is None else _in_classes(like, nest, f"{path}: nest")


def _in_classes(like: Nest, saved: Nest, place: str) -> Nest:
    if not is_nest(like):
        if like is not None and is_nest(saved):
            raise InputError(f"{place} is a {type(saved).__name__}, but `like` has a single value there")
        return saved
    try:
        found = matched(like, saved)
    except ValueError as error:
        raise InputError(f"{place} does not have the form of `like`: {error}") from None
    made = rebuilt(like, [_in_classes(x, found[key], place + step_to(like, key)) for key, x in parts(like).items()])
    if not isinstance(like, NESTS):
        for name in [name for name in saved if name not in found]:
            if name not in (known := attributes(like)):
                raise InputError(f"{place} has a field {name}, which the {type(like).__name__} in `like` lacks")
            object.__setattr__(made, name, _in_classes(known[name], saved[name], f"{place}.{name}"))
    return made


def _fields(record: Nest, place: str) -> dict[Hashable, Nest]:
    """What is saved of a record. Whatever is left out must hold no array."""
    fields = parts(record)
    for name, x in attributes(record).items():
        if all(type(leaf) in (str, bool, int, float, np.ndarray, Tensor) for leaf in leaves(x)):
            fields[name] = x
        elif holds([x], lambda y: isinstance(y, np.ndarray)):
            raise TypeError(f"cannot save {place}.{name}: it is a {type(x).__name__} with arrays in it, and not a nest")
    return fields


def _layout(nest: Nest, keys: list[str | int], arrays: dict[str, np.ndarray]) -> Layout:
    """How `nest` is built. Its leaves are added to `arrays`."""
    place = "nest" + "".join(f"[{key!r}]" for key in keys)
    if nest is None:
        return None
    if is_nest(nest) and not isinstance(nest, NESTS):
        nest = _fields(nest, place)
    if isinstance(nest, dict):
        for key in nest:
            if not isinstance(key, (str, int)):
                raise TypeError(f"cannot save {place}: its keys must be strings or integers, got {key!r}")
        return ["dict", [[key, _layout(part, [*keys, key], arrays)] for key, part in nest.items()]]
    if isinstance(nest, (list, tuple)):
        items = [_layout(part, [*keys, k], arrays) for k, part in enumerate(nest)]
        return ["list" if isinstance(nest, list) else "tuple", items]
    if type(nest) in (bool, int, float, str):
        return ["value", nest]
    array = np.asarray(as_array(value_of(nest)))
    if array.dtype.hasobject:
        raise TypeError(f"cannot save {place} without pickle: expected an array of numbers, got {nest!r:.60}")
    name = "/".join(re.sub(r"[^\w-]", "_", str(key)) for key in keys) or "array"
    while name in arrays:
        name += "_"
    arrays[name] = array
    return ["array", name]


def _nest(layout: Layout, arrays: Mapping[str, np.ndarray]) -> Nest:
    match layout:
        case None:
            return None
        case ["dict", items]:
            return {key: _nest(part, arrays) for key, part in items}
        case ["list" | "tuple" as kind, items]:
            return (list if kind == "list" else tuple)(_nest(part, arrays) for part in items)
        case ["value", value]:
            return value
        case ["array", name]:
            return arrays[name]
    raise ValueError(f"its layout has an unknown part, {layout!r:.60}")
