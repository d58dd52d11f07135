"""Each row of the op table that compiles, held to the eager engine over shapes, strides and dtypes."""

import random
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import minigrad as mg
from minigrad.tree import leaves
from tests.compiler import thresholds
from tests.compiler.rounding import assert_agrees, with_gradients
from tests.ops.table import ROWS
from tests.transforms.agreement import compiled

LAYOUTS = [
    lambda x: x,
    lambda x: np.array(x, order="F"),
    lambda x: np.flip(np.array(np.flip(x))) if x.ndim else x,
    lambda x: np.stack([x, x], -1)[..., 0],
]
# Inside a program, each of these gives its argument's numbers back as a view with other strides.
VIEWS = [
    (lambda x: x, lambda x: x),
    (lambda x: np.array(x.T, order="C"), lambda x: x.T),
    (lambda x: np.array(np.flip(x)), np.flip),
    (lambda x: np.stack([x * 0, x], -1).astype(x.dtype), lambda x: x[..., 1]),
]


def check(row, f, args, dtype, rng):
    """False, if NumPy itself refuses the example."""
    views = [rng.choice(VIEWS) for _ in args]
    args = [x.astype(dtype) if x.dtype.kind == "f" else x for x in args]
    args = [rng.choice(LAYOUTS)(np.asarray(stored(x))) for x, (stored, _) in zip(args, views)]
    wanted = [k for k, x in enumerate(args) if x.dtype.kind == "f" and row.differentiable]

    def viewing(*args):
        return leaves(f(*[view(x) for x, (_, view) in zip(args, views)]))

    def eager(args):
        with warnings.catch_warnings(action="ignore"):  # NumPy warns about the mean of nothing
            return with_gradients(viewing, wanted, *args)

    try:
        eager(args)
    except (ValueError, TypeError):  # NumPy refuses, as with the maximum of nothing or an inverse in float16
        return False
    with thresholds.lowered(*thresholds.draw(rng)), np.errstate(all="ignore"), compiled(times=row.differentiable):
        got = mg.jit(partial(with_gradients, viewing, wanted))(*args)
    assert_agrees(got, eager, args, dtype)
    return True


def draw(row, rng, count):
    """A function, its arguments, and a dtype. It is the last of so many examples, since the first are mostly zeros."""
    sizes = {name: rng.choice([0] * (name in "ABCK") + [1, 1, 2, 2, 3, 3, 4, 5, 9]) for name in row.size_names}
    examples = []
    keep = given(row.examples(sizes))(lambda example: examples.append(example))
    settings(max_examples=count, phases=[Phase.generate])(keep)()
    return *examples[-1], rng.choice(["f8", "f8", "f8", "f4", "f4", "f2"])


@pytest.mark.parametrize("row", [row for row in ROWS if row.compiles], ids=lambda row: row.id)
def test_row(row, pytestconfig):
    """One example of each row, and more with `--random-cases`."""
    for k in range(-(-(pytestconfig.getoption("random_cases") or 1) // 200)):
        rng = random.Random(f"{row.id} {k}")
        is_checked = any(check(row, *draw(row, rng, 3 + k % 3 + n), rng) for n in range(20))
        assert is_checked, "NumPy refused every example, so nothing was compiled"
