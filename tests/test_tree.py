import pytest

from minigrad.tree import refill


def test_refill_takes_just_the_values_that_it_needs_and_refuses_too_few():
    values = iter([1, 2, 3])
    assert refill((0, [0, None]), values) == (1, [2, None])
    with pytest.raises(ValueError, match="fewer values"):
        refill((0, 0), values)
