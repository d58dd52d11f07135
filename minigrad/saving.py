"""A nest of arrays as one `.npz` file.

Each array is stored under the keys that lead to it, such as `lstm/0`, so `np.load` can read the file too. One more
entry, `__nest__`, is JSON that says how the arrays are nested. Nothing is pickled, so loading a file never runs code.
"""

import json
import os
import re
import zlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias
from zipfile import BadZipFile, ZipFile

import numpy as np

from minigrad.engine.arraylike import as_array
from minigrad.engine.tensor import value_of
from minigrad.errors import InputError
from minigrad.tree import Nest

LAYOUT = "__nest__"
Layout: TypeAlias = Any  # as JSON: null, or [kind, contents]


def save(path: str | os.PathLike[str], nest: Nest) -> None:
    """Write `nest` to the `.npz` file at `path`: arrays, tensors, numbers and strings, in lists, tuples and dicts.

    A dict's keys must be strings or integers. The file is replaced in one step, so a save that fails or is interrupted
    leaves the old one as it was.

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


def load(path: str | os.PathLike[str]) -> Nest:
    """The nest that `save` wrote to `path`. Tensors come back as arrays, and named tuples as plain ones.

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
            return _nest(json.loads(arrays[LAYOUT].item()), arrays) if LAYOUT in arrays else arrays
        except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError, OSError) as error:
            raise InputError(f"{path} is not an .npz file of plain arrays, or it is damaged: {error}") from error


def _layout(nest: Nest, keys: list[str | int], arrays: dict[str, np.ndarray]) -> Layout:
    """How `nest` is built. Its leaves are added to `arrays`."""
    place = "nest" + "".join(f"[{key!r}]" for key in keys)
    if nest is None:
        return None
    if isinstance(nest, dict):
        for key in nest:
            if not isinstance(key, str | int):
                raise TypeError(f"cannot save {place}: its keys must be strings or integers, got {key!r}")
        return ["dict", [[key, _layout(part, [*keys, key], arrays)] for key, part in nest.items()]]
    if isinstance(nest, list | tuple):
        parts = [_layout(part, [*keys, k], arrays) for k, part in enumerate(nest)]
        return ["list" if isinstance(nest, list) else "tuple", parts]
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
        case ["list" | "tuple" as kind, parts]:
            return (list if kind == "list" else tuple)(_nest(part, arrays) for part in parts)
        case ["value", value]:
            return value
        case ["array", name]:
            return arrays[name]
    raise ValueError(f"its layout has an unknown part, {layout!r:.60}")
