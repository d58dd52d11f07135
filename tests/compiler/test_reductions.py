"""The last step of a reduction combines the lanes of a vector. Each lane has to count."""

from itertools import permutations

import numpy as np
import pytest

import minigrad as mg
from tests.transforms.agreement import compiled


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_several_reductions_in_one_loop_each_see_every_lane(dtype):
    rows = np.concatenate([np.eye(16), 1 - np.eye(16)]).astype(dtype)
    for reductions in permutations([np.min, np.max, np.sum], 2):
        f = mg.jit(lambda x: [reduce(x) for reduce in reductions])  # noqa: B023
        with compiled():
            assert [f(row) for row in rows] == [[reduce(row) for reduce in reductions] for row in rows]
