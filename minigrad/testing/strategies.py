"""The Hypothesis strategies behind `fuzz`, for your own `@given` tests."""

import numpy as np
from hypothesis import strategies as st
from numpy.typing import DTypeLike

from minigrad.testing.fuzzing.examples import LAST_SEED, DrawnExample, Examples, Sizes, float_dtype, styles
from minigrad.testing.fuzzing.shapes import parse
from minigrad.testing.fuzzing.values import floats

__all__ = ["arguments", "arrays", "ids"]

Shape = tuple[int, ...] | st.SearchStrategy[tuple[int, ...]]
SEEDS = st.integers(0, LAST_SEED)


def arrays(
    shape: Shape, options: str = "", *, dtype: DTypeLike = np.float64, ties: bool = True
) -> st.SearchStrategy[np.ndarray]:
    """A strategy for one float array.

        >>> from hypothesis import find
        >>> find(arrays((2, 3), "0..1"), lambda p: p.max() > 0.5).shape
        (2, 3)

    Args:
        shape: A tuple of sizes, or a strategy that draws one.
        options: The values allowed: "positive", "nonzero", "spd", or a range such as "0..1", without its ends.
        dtype: A floating-point dtype.
        ties: Whether some arrays are made of small round numbers, and so have zeros and equal elements.
    """
    (spec,), dtype = parse(f"x: N N | {options}"), float_dtype(dtype)
    shapes = shape if isinstance(shape, st.SearchStrategy) else st.just(shape)
    return st.builds(
        lambda shape, style, seed: floats(np.random.default_rng(seed), style, shape, spec, spec.dtype or dtype),
        shapes,
        st.sampled_from(styles(ties)),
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


def arguments(
    shapes: str, *, sizes: Sizes | None = None, dtype: DTypeLike = np.float64, ties: bool = True
) -> st.SearchStrategy[DrawnExample]:
    """A strategy for all the arguments of a function, as a dict by name. Examples shrink to small sizes.

        >>> from hypothesis import find
        >>> example = find(arguments("x: N D, W: D 4*H", sizes={"D": 8}), lambda example: True)
        >>> example["W"].shape, example.sizes
        ((8, 4), {'N': 1, 'D': 8, 'H': 1})

    Args:
        shapes: Each argument's name and sizes, with commas between the arguments. Sizes with the same name are equal,
            `()` is a scalar, `...` is up to two shared leading axes, and `axis of x` is an int that is a valid axis.
            Options follow a bar: `positive`, `nonzero`, a range such as `0..1`, integers below a size (`<V`), a dtype
            such as `float32` or `bool`, `constant` for an argument that needs no gradient, `broadcast` for one whose
            axes may shrink to 1 or vanish, `spd` for a symmetric positive definite matrix, and `optional` for an
            argument that is sometimes None.
        sizes: For any named size, a number or a pair (least, most). The others run from 1 to 6.
        dtype: The dtype of the float arguments that name none.
        ties: Whether some examples are made of small round numbers, and so have zeros and equal elements.
    """
    return Examples(shapes, sizes, dtype, ties).strategy()
