"""`axis`, `reverse`, `length`, `mask`, and states of Python numbers. `unroll` is held to loops that are written out."""

import numpy as np
import pytest

import minigrad as mg
from tests.transforms.agreement import assert_same, assert_scan_equals_unroll, compiled, compiled_scan, normal

both = pytest.mark.parametrize("loop", [mg.unroll, compiled_scan])


def decay(h, x):
    h = np.tanh(h / 2 + x)
    return h, 2 * h


@both
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("axis", "mask_axes"), [(0, 0), (0, 1), (0, 2), (1, 0), (1, 2), (1, 3), (2, 3), (-1, 0), (-2, 2)]
)
def test_any_axis_direction_and_mask(loop, axis, mask_axes, reverse):
    xs = normal(3, 4, 5)
    mask = normal(*xs.shape[:mask_axes], seed=3) > -0.1 if mask_axes else None
    keep = np.ones(xs.shape, bool) if mask is None else mask.reshape(mask.shape + (1,) * (3 - mask_axes))
    first = h = np.take(xs, 0, axis) + 1
    ys = np.zeros_like(xs)
    for t in range(xs.shape[axis])[:: -1 if reverse else 1]:
        new, y = decay(h, np.take(xs, t, axis))
        h = np.where(np.take(keep, t, axis), new, h)
        np.moveaxis(ys, axis, 0)[t] = np.where(np.take(keep, t, axis), y, 0)
    options = {"axis": axis, "reverse": reverse, "mask": mask}
    assert_same(loop(decay, first, np.where(keep, xs, np.nan), **options), (h, ys))
    assert_scan_equals_unroll(decay, first, xs, **options)


@both
def test_with_no_inputs_there_are_length_steps(loop):
    def double(h, x):
        assert x is None
        return 2 * h, h

    assert_same(loop(double, np.ones(1), None, length=3), (np.array([8.0]), np.array([[1.0, 2, 4]])))
    assert_same(loop(double, 1.0, None, length=3, axis=0, reverse=True), (8.0, np.array([4.0, 2, 1])))
    assert_same(loop(double, 1.0, None, length=3, axis=0, mask=[1, 0, 1]), (4.0, np.array([1.0, 0, 2])))


@pytest.mark.parametrize("loop", [mg.unroll, mg.scan])
def test_no_steps(loop):
    assert_same(loop(decay, np.ones(2), np.ones((0, 2)), axis=0), (np.ones(2), np.ones((0, 2))))


@both
@pytest.mark.parametrize("promise", [mg.pure, lambda cell: cell])
def test_python_numbers_stay_python_numbers_and_keep_float32_as_it_is(loop, promise):
    @promise
    def cell(state, x):
        t, rate = state
        return (t + 1, rate * 0.5), x * rate + t

    (t, rate), ys = loop(cell, (0, 1.0), np.ones(3, "f4"), axis=0)
    assert (type(t), t, type(rate), rate) == (int, 3, float, 0.125)
    assert_same(ys, np.array([1, 1.5, 2.25], "f4"))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("T", [1, 2, 7])
@pytest.mark.parametrize(
    ("cell", "state", "dtype"),
    [
        (lambda h, x: (h + x[0], h), 0, "f8"),
        (lambda h, x: (h + x, h * x), 0.1, "f4"),
        (lambda h, x: (h + x[0], h * x), 0.1, "f4"),
        (lambda h, x: (h + x[0].astype(float), h * x), 0.1, "f4"),  # y is float32 at the first step alone
        (lambda h, x: ((h[0] + x[0], h[0] * 2, h[1] * 2), h[2]), (0.1, 0.2, 0.3), "f8"),
        (lambda h, x: ((x, h[0], h[1]), h[2] / 3), (np.ones(2, "f4"),) * 3, "f8"),
        (lambda h, x: (0.1, h * x), np.array(0.3), "f4"),
        (lambda h, x: ([h[1] + x[0], h[0]], h[0]), [0.5, 1.5], "f8"),
        (lambda h, x: (x if h is None else h + x, x), None, "f8"),
        (lambda h, x: ({"b": h["a"], "a": h["b"] + x}, h["a"]), {"a": np.ones(2), "b": np.zeros(2)}, "f8"),
    ],
)
def test_a_state_whose_type_changes_in_the_first_steps(cell, state, dtype, T, reverse):
    xs, options = normal(T, 2, dtype=dtype), {"axis": 0, "reverse": reverse}
    with compiled(times=T == 7):
        got = mg.scan(cell, state, xs, **options)
    expected = mg.unroll(cell, state, xs, **options)
    assert mg.tree_map(type, got) == mg.tree_map(type, expected)
    assert_same(got, expected, tolerance=1e-15 if dtype == "f8" else 1e-7)
    assert_scan_equals_unroll(cell, state, xs, compiles=T == 7, tolerance=1e-6, **options)


@both
@pytest.mark.parametrize("mask", [None, np.ones((1, 4), bool)])
def test_a_cell_may_add_to_its_arguments_in_place(loop, mask):
    def cell(h, x):
        x *= 2
        h += x
        return h, h

    first, xs = np.zeros((1, 1)), np.ones((1, 4, 1))
    assert loop(cell, first, xs, mask=mask)[1].ravel().tolist() == [2, 4, 6, 8]
    assert not first.any() and (xs == 1).all()


@both
@pytest.mark.parametrize("promise", [mg.pure, lambda cell: cell])
def test_outputs_are_tensors_if_an_operand_is(loop, promise):
    cell = promise(lambda h, x, w: (h * w + x, h * w))
    for w, kind in (np.ones(2), np.ndarray), (mg.tensor(np.ones(2)), mg.Tensor):
        assert [*map(type, loop(cell, np.ones((3, 2)), np.ones((3, 4, 2)), w))] == [kind, kind]


def test_a_mask_may_differ_from_example_to_example_or_from_call_to_call():
    def run(loop, xs, mask):
        return loop(decay, np.zeros(2), xs, mask=mask, axis=0)

    xs, masks = normal(3, 5, 2), np.array([[1, 0, 1, 1, 0], [0] * 5, [0, 0, 1, 1, 1]], bool)
    expected = mg.tree_map(lambda *y: np.stack(y), *[run(mg.unroll, *example) for example in zip(xs, masks)])
    with compiled(times=2):
        assert_same(mg.vmap(run, (None, 0, 0))(mg.scan, xs, masks), expected)
        assert_same(mg.jit(mg.vmap(run, (None, 0, 0)))(mg.scan, xs, masks), expected)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("T", [64, 67])
@pytest.mark.parametrize("masked", [False, True])
def test_a_large_state_is_computed_again_and_not_kept(T, reverse, masked):
    def cell(M, x, rate):
        M = M * mg.sigmoid(rate) + x[:, :, None] * np.tanh(M.sum(2) / 9)[:, None, :]
        return M, M[:, 0]

    mask = normal(4, T) > -0.3 if masked else None
    args = normal(4, 64, 64), normal(4, T, 64), normal(64)
    assert_scan_equals_unroll(cell, *args, reverse=reverse, mask=mask, tolerance=1e-9)
