"""Under `vmap`, the ids of a look-up broadcast against each other as one example's would."""

from itertools import product

import numpy as np
import pytest

import minigrad as mg
from tests.transforms.agreement import assert_same, normal


@pytest.mark.parametrize("axes", [axes for axes in product([0, None], repeat=3) if 0 in axes], ids=str)
def test_ids_with_different_numbers_of_axes(axes):
    """There are as many examples as columns, so that a batch axis in the wrong place gives no error."""

    def f(table, row, columns):
        picked, pull_back = mg.vjp(lambda table: table[row, columns], table)
        return picked, pull_back(picked)

    batches = normal(3, 4, 5), np.array([0, 3, 1]), np.array([[4, 0, 2], [1, 1, 3], [2, 4, 0]])
    looped = [f(*[x[0 if axis is None else n] for x, axis in zip(batches, axes)]) for n in range(3)]
    got = mg.vmap(f, axes)(*[x[0] if axis is None else x for x, axis in zip(batches, axes)])
    assert_same(got, mg.tree_map(lambda *ys: np.stack(ys), *looped))
