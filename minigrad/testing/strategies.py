"""The Hypothesis strategies behind `fuzz`, for your own `@given` tests."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st
from numpy.typing import DTypeLike

from minigrad.testing.adapters.libraries import as_dtype
from minigrad.testing.fuzzing.shapes import Spec, evaluate, parse

__all__ = ["arguments", "arrays", "ids"]

Sizes = Mapping[str, int | tuple[int, int]]
Shape = tuple[int, ...] | st.SearchStrategy[tuple[int, ...]]
LARGEST = 6
SEEDS = st.integers(0, 2**16)
# Hypothesis's own floats are mostly extremes and repeats, which hide more bugs than they show. So it draws a seed
# and a style: normal numbers, numbers of many magnitudes, or small round ones with ties and zeros.
STYLES = ("normal", "normal", "normal", "normal", "wide", "round")


def _floats(rng: np.random.Generator, style: str, shape: tuple[int, ...], spec: Spec, dtype: DTypeLike) -> np.ndarray:
    low, high = spec.between
    z = rng.integers(-2, 3, shape) / 2 if style == "round" else rng.standard_normal(shape)
    if style == "wide":
        z = z * 10 ** rng.uniform(-2, 1, shape)
    if spec.nonzero or np.isfinite(low):
        z = np.where(z == 0, 0.5, z)
    if np.isfinite(high):
        z = low + (high - low) * (0.5 + 0.49 * np.tanh(z))
    elif np.isfinite(low):
        z = low + np.abs(z) + 0.01
    digits = 3 - np.floor(np.log10(min(high - low, 1)))  # few, so that a failing example is short to paste
    z = np.round(z, int(digits))
    return np.array(np.where(spec.nonzero & (z == 0), 10**-digits, z + 0.0), dtype)


def _float_dtype(dtype: DTypeLike) -> np.dtype:
    with suppress(TypeError):  # NumPy has no bfloat16
        if (found := as_dtype(dtype)).kind == "f":
            return found
    raise ValueError(f"dtype must be a floating-point type (float16, float32 or float64), not {dtype}")


def _styles(ties: bool) -> st.SearchStrategy[str]:
    return st.sampled_from(STYLES if ties else STYLES[:-1])


def arrays(
    shape: Shape, options: str = "", *, dtype: DTypeLike = np.float64, ties: bool = True
) -> st.SearchStrategy[np.ndarray]:
    """A strategy for one float array.

        >>> from hypothesis import find
        >>> find(arrays((2, 3), "0..1"), lambda p: p.max() > 0.5).shape
        (2, 3)

    Args:
        shape: A tuple of sizes, or a strategy that draws one.
        options: The values allowed: "positive", "nonzero", or a range such as "0..1", without its ends.
        dtype: A floating-point dtype.
        ties: Whether some arrays are made of small round numbers, and so have zeros and equal elements.
    """
    (spec,), dtype = parse(f"x: () | {options}"), _float_dtype(dtype)
    shapes = shape if isinstance(shape, st.SearchStrategy) else st.just(shape)
    return st.builds(
        lambda shape, style, seed: _floats(np.random.default_rng(seed), style, shape, spec, spec.dtype or dtype),
        shapes,
        _styles(ties),
        SEEDS,
    )


def ids(shape: Shape, below: int) -> st.SearchStrategy[np.ndarray]:
    """A strategy for one array of integers from 0 to `below - 1`, with repeats.

        >>> from hypothesis import find
        >>> find(ids((2, 5), below=10), lambda tokens: 9 in tokens).shape
        (2, 5)

    Args:
        shape: A tuple of sizes, or a strategy that draws one.
        below: The number of different values, such as the size of a vocabulary.
    """
    shapes = shape if isinstance(shape, st.SearchStrategy) else st.just(shape)
    return st.builds(
        lambda shape, seed: np.asarray(np.random.default_rng(seed).integers(below, size=shape)), shapes, SEEDS
    )


def _ranges(specs: list[Spec], sizes: Sizes) -> dict[str, tuple[int, int]]:
    ranges = {name: (1, LARGEST) for spec in specs for name in spec.sizes}
    for name, size in sizes.items():
        if name not in ranges:
            raise ValueError(f"sizes names {name!r}, but the shapes use only {', '.join(ranges) or 'numbers'}")
        low, high = size if isinstance(size, (tuple, list)) and len(size) == 2 else (size, size)
        if not (isinstance(low, int) and isinstance(high, int) and 0 <= low <= high):
            raise ValueError(f"sizes[{name!r}] must be a whole number, or a pair (least, most), not {size!r}")
        ranges[name] = low, high
    return ranges


class Example(dict[str, Any]):
    """Arguments by name, in the order of the shapes: arrays, and an int for each axis.

    `sizes` holds the value of each named size, and `constant` the names of the arguments that need no gradient.
    """

    sizes: dict[str, int]
    constant: list[str]


def arguments(
    shapes: str, *, sizes: Sizes | None = None, dtype: DTypeLike = np.float64, ties: bool = True
) -> st.SearchStrategy[Example]:
    """A strategy for all the arguments of a function, as a dict by name. Examples shrink to small sizes.

        >>> from hypothesis import find
        >>> example = find(arguments("x: N D, W: D 4*H", sizes={"D": 8}), lambda example: True)
        >>> example["W"].shape, example.sizes
        ((8, 4), {'N': 1, 'D': 8, 'H': 1})

    Args:
        shapes: Each argument's name and sizes, with commas between the arguments. Sizes with the same name are equal,
            `()` is a scalar, `...` is up to two shared leading axes, and `axis of x` is an int that is a valid axis.
            Options follow a bar: `positive`, `nonzero`, a range such as `0..1`, integers below a size (`<V`), a dtype
            such as `float32` or `bool`, `constant` for an argument that needs no gradient, and `broadcast` for one
            whose axes may shrink to 1 or vanish.
        sizes: For any named size, a number or a pair (least, most). The others run from 1 to 6.
        dtype: The dtype of the float arguments that name none.
        ties: Whether some examples are made of small round numbers, and so have zeros and equal elements.
    """
    specs = parse(shapes)
    ranges = _ranges(specs, sizes or {})
    dtype = _float_dtype(dtype)
    has_leading = any("..." in spec.dims for spec in specs)

    @st.composite
    def examples(draw: st.DrawFn) -> Example:
        example = Example((spec.name, None) for spec in specs)
        example.constant = [spec.name for spec in specs if spec.constant]
        example.sizes = {name: draw(st.integers(*bounds)) for name, bounds in ranges.items()}
        leading = draw(st.lists(st.integers(1, 3), max_size=2)) if has_leading else []
        style, rng = draw(_styles(ties)), np.random.default_rng(draw(SEEDS))

        def size(expression: str, least: int = 0) -> int:
            try:
                n = evaluate(expression, example.sizes)
            except ZeroDivisionError:
                reject()
            # T-1 is empty only where empty arrays were asked for, by a literal 0 or by a size that may be 0.
            if n < least or (n == 0 and expression != "0" and all(low for low, _ in ranges.values())):
                reject()
            return n

        for spec in (spec for spec in specs if spec.axis_of is None):
            shape = [n for dim in spec.dims for n in (leading if dim == "..." else [size(dim)])]
            if spec.broadcast:
                shape = [1 if draw(st.booleans()) else n for n in shape[draw(st.integers(0, len(shape))) :]]
            if spec.below is not None:
                example[spec.name] = np.asarray(rng.integers(size(spec.below, 1), size=shape))
            elif spec.dtype == "bool":
                example[spec.name] = np.asarray(rng.random(shape) < 0.6)
            else:
                example[spec.name] = _floats(rng, style, tuple(shape), spec, spec.dtype or dtype)
        for spec in specs:
            if spec.axis_of is not None:
                ndim = example[spec.axis_of].ndim or reject()
                example[spec.name] = draw(st.integers(-ndim, ndim - 1))
        return example

    return examples()
