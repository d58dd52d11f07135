"""From shapes to examples: the usual small ones, and the few that have one long axis or very large values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from math import prod
from typing import Any

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st
from numpy.typing import DTypeLike

from minigrad.testing.adapters.libraries import as_dtype
from minigrad.testing.fuzzing import values
from minigrad.testing.fuzzing.shapes import Spec, evaluate, parse

Sizes = Mapping[str, int | tuple[int, int]]
Ranges = dict[str, tuple[int, int]]  # the least and the most of each named size
Choose = Callable[[int, int], int]  # gives a whole number between two others, which are included
LARGEST = 6
LAST_SEED = 2**16
PAST_BLOCKS = 65, 9, 17, 33  # the first is just past a multiple of every block, so it is the last to be left out
MOST_ELEMENTS = 50_000  # in an array with a long axis


class DrawnExample(dict[str, Any]):
    """Arguments by name, in the order of the shapes: arrays, None for an optional one, and an int for each axis.

    `sizes` holds the value of each named size, `constant` the names of the arguments that need no gradient, and
    `symmetric` those of the symmetric matrices.
    """

    sizes: Mapping[str, int] = {}
    constant: Sequence[str] = ()
    symmetric: Sequence[str] = ()

    def holding(self, arguments: Mapping[str, Any]) -> "DrawnExample":
        """An example that is described as this one is."""
        vars(example := DrawnExample(arguments)).update(vars(self))
        return example


class _Unfit(Exception):
    """These sizes give no example."""


def float_dtype(dtype: DTypeLike) -> np.dtype:
    with suppress(TypeError):  # NumPy has no bfloat16
        if (found := as_dtype(dtype)).kind == "f":
            return found
    raise ValueError(f"dtype must be a floating-point type (float16, float32 or float64), not {dtype}")


def styles(ties: bool) -> Sequence[str]:
    return values.STYLES if ties else values.STYLES[:-1]


class Examples:
    """All the examples that fit some shapes. A size is *free* unless the caller has given it a range."""

    def __init__(self, shapes: str, sizes: Sizes | None, dtype: DTypeLike, ties: bool) -> None:
        self.specs, self.dtype, self.styles = parse(shapes), float_dtype(dtype), styles(ties)
        self.ranges = _ranges(self.specs, sizes or {})
        self.free = [name for name in self.ranges if name not in (sizes or {})]

    def strategy(self, ranges: Ranges | None = None) -> st.SearchStrategy[DrawnExample]:
        """Hypothesis makes every choice, and so can shrink it. `ranges` replaces some of the usual ones."""

        @st.composite
        def examples(draw: st.DrawFn) -> DrawnExample:
            style = draw(st.sampled_from(self.styles))
            try:
                return self._example(lambda *ends: draw(st.integers(*ends)), self.ranges | (ranges or {}), style)
            except _Unfit:
                reject()

        return examples()

    def with_long_axes(self, most: int) -> Iterator[tuple[str, DrawnExample]]:
        """Examples in which one free size is just past the edge of a block, each with the name of that size."""
        for n, name in sorted([*product(PAST_BLOCKS, self.free)][:most]):
            if example := self._fixed(np.random.default_rng(n), {name: (n, n)}, "small"):
                yield name, example

    def with_large_values(self, most: int) -> Iterator[tuple[str, list[DrawnExample]]]:
        """For each argument and sign, an example with values near 1000 and one near 100, with the argument's name."""
        unbounded = [spec for spec in self.specs if spec.is_float and not (spec.constant or spec.spd)]
        ways = [(spec.name, sign) for spec in unbounded for sign in (1, -1) if sign * np.inf in spec.between]
        for seed, (name, sign) in enumerate(ways[:most]):
            if example := self._fixed(rng := np.random.default_rng(seed), {}, "normal"):
                arrays = [values.with_large_elements(rng, example[name], sign * size) for size in (1000, 100)]
                yield name, [example.holding(example | {name: x}) for x in arrays]

    def _fixed(self, rng: np.random.Generator, ranges: Ranges, style: str) -> DrawnExample | None:
        """An example that is the same in every run. It has every argument, and is small but for `ranges`."""
        for attempt in range(20):
            small = dict.fromkeys(self.free, (2, 2 if attempt < 5 else LARGEST))
            with suppress(_Unfit):
                every = self.ranges | small | ranges
                return self._example(lambda a, b: int(rng.integers(a, b + 1)), every, style, is_fixed=True)
        return None

    def _example(self, choose: Choose, ranges: Ranges, style: str, is_fixed: bool = False) -> DrawnExample:
        specs = self.specs
        example = DrawnExample((spec.name, None) for spec in specs)
        example.constant = [spec.name for spec in specs if spec.constant]
        example.symmetric = [spec.name for spec in specs if spec.spd]
        example.sizes = {name: choose(*ends) for name, ends in ranges.items()}
        has_leading = any("..." in spec.dims for spec in specs)
        leading = [choose(1, 3) for _ in range(choose(0, 1 if is_fixed else 2))] if has_leading else []
        rng = np.random.default_rng(choose(0, LAST_SEED))

        def size(expression: str, least: int = 0) -> int:
            try:
                n = evaluate(expression, example.sizes)
            except ZeroDivisionError:
                raise _Unfit from None
            # T-1 is empty only where empty arrays were asked for, by a literal 0 or by a size that may be 0.
            if n < least or (n == 0 and expression != "0" and all(low for low, _ in ranges.values())):
                raise _Unfit
            return n

        for spec in specs:
            if spec.axis_of is not None or (spec.optional and not is_fixed and choose(0, 2) == 2):
                continue
            shape = [n for dim in spec.dims for n in (leading if dim == "..." else [size(dim)])]
            if spec.broadcast and not is_fixed:
                shape = [1 if choose(0, 1) else n for n in shape[choose(0, len(shape)) :]]
            if is_fixed and prod(shape) > MOST_ELEMENTS:
                raise _Unfit
            if spec.below is not None:
                example[spec.name] = np.asarray(rng.integers(size(spec.below, 1), size=shape))
            elif spec.dtype == "bool":
                example[spec.name] = np.asarray(rng.random(shape) < 0.6)
            else:
                example[spec.name] = values.floats(rng, style, tuple(shape), spec, spec.dtype or self.dtype)
        for spec in specs:
            if spec.axis_of is not None:
                if not (shape := example[spec.axis_of].shape):
                    raise _Unfit
                example[spec.name] = int(np.argmax(shape)) if is_fixed else choose(-len(shape), len(shape) - 1)
        return example


def _ranges(specs: list[Spec], sizes: Sizes) -> Ranges:
    ranges = {name: (1, LARGEST) for spec in specs for name in spec.sizes}
    for name, size in sizes.items():
        if name not in ranges:
            raise ValueError(f"sizes names {name!r}, but the shapes use only {', '.join(ranges) or 'numbers'}")
        low, high = size if isinstance(size, (tuple, list)) and len(size) == 2 else (size, size)
        if not (isinstance(low, int) and isinstance(high, int) and 0 <= low <= high):
            raise ValueError(f"sizes[{name!r}] must be a whole number, or a pair (least, most), not {size!r}")
        ranges[name] = low, high
    return ranges
