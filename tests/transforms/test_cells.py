"""Cells that the compiler has no code for."""

import numpy as np
import pytest

import minigrad as mg
from tests.transforms.agreement import (
    assert_same,
    assert_scan_equals_unroll,
    compiled,
    compiled_grad,
    compiled_scan,
    executions,
    lstm_arguments,
    normal,
    trace_counter,
)


def peephole(state, x, Wx, Wh, b, p):
    h, c = state
    f, g, i, o = np.split(x @ Wx + h @ Wh + b, 4, axis=-1)
    c = mg.sigmoid(f + p[0] * c) * c + mg.sigmoid(i + p[1] * c) * np.tanh(g)
    h = mg.sigmoid(o + p[2] * c) * np.tanh(c)
    return (h, c), h


def layer_norm(h, x, Wx, Wh, gain):
    a = x @ Wx + h @ Wh
    h = np.tanh((a - a.mean(-1, keepdims=True)) / np.sqrt(a.var(-1, keepdims=True) + 1e-2) * gain)
    return h, h


def two_products(h, x, W, U, V):
    z = mg.sigmoid(np.concatenate([x, h], 1) @ W)
    h = (1 - z) * h + z * np.tanh((z * h) @ U.T)
    return h, mg.log_softmax(h @ V)


def arguments(cell, N, T, D, H):
    if cell is peephole:
        return *lstm_arguments(N, T, D, H), normal(3, H)
    shapes = [(D, H), (H, H), (H,)] if cell is layer_norm else [(D + H, H), (H, H), (H, 7)]
    return normal(N, H), normal(N, T, D), *[normal(*shape, seed=i + 1) for i, shape in enumerate(shapes)]


@pytest.mark.parametrize("cell", [peephole, layer_norm, two_products])
def test_equals_unroll_at_any_size(cell):
    assert_scan_equals_unroll(cell, *arguments(cell, 70, 9, 33, 70))
    for sizes in [(1, 1, 1, 2), (3, 5, 3, 3), (2, 201, 7, 17), (101, 2, 5, 65)]:
        assert_scan_equals_unroll(cell, *arguments(cell, *sizes))


def rearranging(h, x, W):
    a = (x @ W).reshape(len(x), 2, -1)
    b = np.swapaxes(a, 1, 2).reshape(len(x), -1)[:, ::2] * a[:, 1] + np.flip(h, 1)[:, [0, 0, 3, 2, 0]]
    h = np.tanh(np.cumsum(b, axis=1) + np.pad(h[:, 1:], ((0, 0), (0, 1))) + h[:, :3].sum(1)[:, None])
    return h, (np.stack([h, b], axis=2), np.prod(h, axis=1), h > 0)


def test_columns_can_be_reordered_and_y_can_be_a_tuple():
    assert_scan_equals_unroll(rearranging, normal(3, 5), normal(3, 4, 2), normal(2, 10))


def test_an_output_that_reads_the_old_state_after_a_product_that_the_state_does_not_need():
    def cell(h, x, W):
        new = np.tanh(h + x)
        return new, new @ W + h

    assert_scan_equals_unroll(cell, normal(3, 4), normal(3, 6, 4), normal(4, 4))


@pytest.mark.parametrize(
    "update",
    [
        lambda a, b, u: (b, a),
        lambda a, b, u: (u, u),
        lambda a, b, u: (a, u * b),
        lambda a, b, u: (u, a * 0 + 2.0),
        lambda a, b, u: (u, np.ones_like(b)),
        lambda a, b, u: (np.exp(np.tanh(u * b)), mg.sigmoid(np.log1p(np.exp(u).sum(1, keepdims=True))) * b),
    ],
)
@pytest.mark.parametrize("sizes", [(3, 1), (3, 4), (101, 9)])
def test_old_and_new_states_that_the_backward_pass_reads(update, sizes):
    def cell(state, x, W, V):
        a, b = update(*state, np.tanh(x + state[0] @ W))
        return (a, b), (a @ V) * (b @ V) * state[1]

    N, T = sizes
    state = normal(N, 5), normal(N, 5, seed=1)
    assert_scan_equals_unroll(cell, state, normal(N, T, 5), normal(5, 5), normal(5, 5, seed=1))


def test_a_slice_whose_bound_changes_is_seen_at_the_next_call():
    xs, start = normal(2, 3, 6), np.array(0)
    for bound in 1, start, 2, start:
        start += 1
        _, ys = compiled_scan(lambda h, x: (h, x[:, bound:] * 1.0), (), xs)  # noqa: B023 (it is called at once)
        np.testing.assert_array_equal(ys, xs[:, :, bound:])


def test_a_scan_inside_a_cell():
    def cell(h, x, W):
        h, _ = mg.scan(lambda s, u, h: (np.tanh(s @ W + u * h), None), np.zeros((2, 3)), np.ones((2, 2, 3)), h + x)
        return h, h

    assert_scan_equals_unroll(cell, normal(2, 3), normal(2, 4, 3), normal(3, 3))


def test_weights_may_be_scalars_columns_or_one_row_per_sequence():
    def cell(h, x, scalar, column, rows):
        h = np.tanh(h * scalar + x[:, None] * column + rows)
        return h, np.max(h, axis=1)

    for N in 1, 5, 131:
        assert_scan_equals_unroll(cell, normal(N, 5), normal(N, 3), np.array(0.7), normal(N, 1), normal(N, 5, seed=1))


def test_parts_of_the_state_may_swap_or_be_ignored():
    def cell(state, x):
        return {"a": state["b"], "b": state["a"] * x, "c": x, "d": np.ones_like(x)}, None

    assert_scan_equals_unroll(cell, {k: normal(2, 3, seed=ord(k)) for k in "abcd"}, normal(2, 5, 3))


def with_tokens(h, ids, E, W):
    h = np.tanh(E[ids] + h @ W)
    return h, h


def test_token_ids_index_a_weight():
    ids, mask = np.array([[0, 4, 0], [2, 2, 99]]), np.array([[1, 1, 1], [1, 1, 0]])
    args = normal(2, 3), ids, normal(5, 3), normal(3, 3)
    assert_scan_equals_unroll(with_tokens, *args, mask=mask)
    h, _ = compiled_scan(with_tokens, *args, mask=mask)
    assert type(h) is np.ndarray
    with pytest.raises(IndexError, match="99"):
        compiled_scan(with_tokens, *args)
    assert_scan_equals_unroll(with_tokens, args[0], -ids[:, :2], *args[2:])
    many = np.random.default_rng(0).integers(7, size=(211, 9))
    assert_scan_equals_unroll(with_tokens, normal(211, 40), many, normal(7, 40), normal(40, 40))


@pytest.mark.parametrize("wanted", [0, 1])
def test_gradients_that_nobody_wants_are_left_out_harmlessly(wanted):
    def loss(E, W, loop):
        return loop(with_tokens, normal(2, 3), np.array([[9999, 0], [5000, 9999]]), E, W)[1].sum()

    args = normal(10000, 3), normal(3, 3)
    got, expected = compiled_grad(loss, wanted, *args, mg.scan), mg.grad(loss, wanted)(*args, mg.unroll)
    assert_same([got], [expected])


def test_a_cell_is_traced_only_for_new_shapes():
    note, calls = trace_counter()

    def cell(state, x, W, activation):
        note()
        return {"a": activation(state["a"] @ W), "b": x}, state["b"]

    def check(keys, activation, T):
        state, xs, W = {key: normal(2, 3, seed=ord(key)) for key in keys}, normal(2, T, 3), normal(3, 3, seed=T)
        expected = mg.unroll(cell, state, xs, W, activation)
        calls.clear()
        final, ys = compiled_scan(cell, state, xs, W, activation)
        assert_same([final["a"], ys], [expected[0]["a"], expected[1]])
        return bool(calls)

    cases = [("ab", mg.relu, 5), ("ab", mg.relu, 5), ("ba", mg.relu, 5), ("ab", mg.sigmoid, 5)]
    assert [check(*case) for case in cases] == [True, False, True, True]


def sampling(state, u, E, W, V):
    h, ids = state
    h = np.tanh(mg.embed(E, ids) + h @ W)
    ids = np.argmax(np.cumsum(mg.softmax(h @ V), axis=1) > u[:, None], axis=1)
    return (h, ids), ids


def test_a_cell_can_feed_its_own_tokens_back():
    draws = np.random.default_rng(0).random((4, 30))
    state, params = (normal(4, 6), np.array([0, 1, 2, 36])), (normal(37, 6) * 9, normal(6, 6), normal(6, 37))
    ids = compiled_scan(sampling, state, draws, *params)[1]
    np.testing.assert_array_equal(ids, mg.unroll(sampling, state, draws, *params)[1], strict=True)
    assert len(np.unique(ids)) > 20
    with pytest.raises(IndexError, match="37"):
        compiled_scan(sampling, (state[0], state[1] + 1), draws, *params)
    with pytest.raises(IndexError):
        compiled_scan(sampling, (state[0], state[1] * 0), draws, params[0][:5], *params[1:])
    assert_scan_equals_unroll(sampling, state, draws, *params, tolerance=1e-10)


def test_a_users_primitive_compiles_with_its_own_rule_as_it_is_at_each_call():
    factor = [-1.0]
    reverse = mg.primitive(lambda x: x * 1.0, lambda g, out, x: g * factor[0])

    def cell(h, x):
        return np.tanh(h + reverse(x)), h

    for factor[0] in -1.0, 0.0:
        *_, dx = assert_scan_equals_unroll(cell, normal(2, 3), normal(2, 4, 3))
        assert dx.any() == bool(factor[0])


def test_a_wrong_rule_in_a_compiled_cell_is_caught_by_finite_differences():
    from minigrad.testing import GradientMismatch, gradcheck

    wrong = mg.primitive(np.tanh, lambda g, out, x: g * (1 - x * x))
    with pytest.raises(GradientMismatch):
        gradcheck(lambda h, xs: compiled_scan(lambda h, x: (wrong(h + x), h), h, xs)[0], normal(2, 3), normal(2, 4, 3))


def test_source_shows_both_passes_of_the_cell_that_it_is_given():
    forward, backward = mg.scan_source(lambda h, x: (np.sin(h + x), h), normal(2, 3), normal(2, 4, 3)).split(
        "# backward"
    )
    assert "sin" in forward and "cos" not in forward and "cos" in backward
    with pytest.raises(ValueError, match="plain array"):
        mg.scan_source(lambda h, x: (h + len(np.flatnonzero(x)), h), normal(2, 3), normal(2, 4, 3))


def test_a_closed_over_array_takes_traced_ids():
    E, ids = normal(5, 3), np.array([[0, 4, 1], [2, 2, 3]])

    def cell(h, i):
        return np.tanh(h + E[i] + (2 * E).T[0, i, None]), h

    for _ in range(2):
        assert_scan_equals_unroll(cell, normal(2, 3), ids)
        E *= 2


def test_integers_are_not_computed_as_floats():
    start = 1_700_000_000 + 1000 * np.arange(4)
    times = np.stack([start, start + np.array([5, 20, 45, 60])], -1)[None]
    _, gaps = compiled_scan(lambda h, t: (h * 2, (t[:, 1] - t[:, 0]).astype("f4")), np.ones(1, "f4"), times)
    assert gaps.tolist() == [[5, 20, 45, 60]]


def test_float32_inputs_are_compared_in_float32_beside_a_float64_state():
    xs = np.array([[0.7, -999.9, 2.0]], np.float32)
    h, ys = compiled_scan(lambda h, x: (h + np.where(x == -999.9, 0, x), x >= 0.7), np.zeros(1), xs)
    assert ys.tolist() == [[True, False, True]] and h == pytest.approx(2.7)


def test_one_primitive_with_two_keyword_values():
    act = mg.primitive(lambda x, shift: np.tanh(x + shift), lambda g, out, x, shift: g * (1 - out * out))

    def cell(h, x, shift):
        h = act(x + h, shift=shift)
        return h, (h, np.sqrt(x * x))

    def derivatives(loop):
        def f(xs):
            return loop(cell, np.zeros((1, 1)), loop(cell, np.zeros((1, 1)), xs, 0.1)[1][0], 1.5)[1][0].sum()

        xs = np.array([[[0.0], [0.3], [0.2]]])
        return mg.grad(f)(xs), mg.jvp(f, (xs + 1,), (np.ones_like(xs),)), mg.hessian(f)(xs + 1)

    with compiled(times=12):
        got = derivatives(mg.scan)
    assert_same(got, derivatives(mg.unroll))


def test_a_number_that_changes_in_a_rule_needs_no_new_program():
    reverse = mg.primitive(lambda x, rate: x * 1, lambda g, out, x, rate: -rate * g)

    def cell(h, x, rate):
        return reverse(h, rate=rate) + x, h

    with executions() as ran:
        for rate in 0.1, 0.2, 0.3:
            assert_scan_equals_unroll(cell, normal(2, 3), normal(2, 4, 3), rate)
    assert len(set(ran)) == 2


def test_truth_values_powers_and_extremes():
    def cell(h, x):
        powers = sum((abs(x) + 0.5) ** p for p in (-3, -2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 2.7))
        either = (x > 0) + (h > 0)  # for truth values, + is "or"
        extremes = np.max(-abs(x), 1, keepdims=True) + np.min(abs(x), 1, keepdims=True)
        return np.tanh(either * h + extremes), powers

    assert_scan_equals_unroll(cell, normal(3, 5), normal(3, 4, 5))
    assert_scan_equals_unroll(lambda h, x: (h + x.astype(int), h), normal(3, 5), normal(3, 4, 5))


def test_argmax_takes_the_first_of_equals_or_of_nans_and_no_id_leaves_the_table():
    xs = np.array([[[1, 3, 3], [2, np.nan, np.nan], [-np.inf] * 3]])
    assert compiled_scan(lambda h, x: (h, x.argmax(1)), (), xs)[1].tolist() == [[1, 1, 0]]
    with pytest.raises(IndexError):
        compiled_scan(with_tokens, normal(1, 3), np.array([[5]]), normal(5, 3), normal(3, 3))


@pytest.mark.parametrize("cell", [peephole, layer_norm, two_products])
def test_a_first_state_that_needs_no_gradient_changes_no_other(cell):
    state, *rest = arguments(cell, 40, 11, 5, 6)

    def loss(rest, loop):
        return np.sin(loop(cell, state, *rest)[1]).sum()

    assert_same(compiled_grad(loss, 0, rest, mg.scan), mg.grad(loss)(rest, mg.unroll))


@pytest.mark.parametrize(("N", "T"), [(25, 3), (3, 4), (14, 30)])
def test_weights_too_large_for_a_cache(N, T):
    assert_scan_equals_unroll(mg.lstm_cell, *lstm_arguments(N, T, 11, 261))


def test_slices_of_sums_with_numbers_columns_and_looked_up_rows():
    def cell(h, ids, E, W, b):
        a = mg.embed(E, ids) + h @ W + h.sum(1, keepdims=True) - b + 2
        return np.tanh(a[:, :3]) * np.sin(a[:, 2:5]) + a[:, 6:], a

    ids = np.random.default_rng(0).integers(7, size=(4, 3))
    assert_scan_equals_unroll(cell, normal(4, 3) / 9, ids, normal(7, 9) / 9, normal(3, 9) / 9, normal(9))


def test_a_slice_has_the_very_bits_of_the_whole():
    def cell(h, x, b):
        product = x * b
        a = product + x
        return h, (a[:, 2:7], a, np.exp(product))

    part, whole, _ = compiled_scan(cell, (), normal(9, 9, 20), normal(20))[1]
    np.testing.assert_array_equal(part, whole[..., 2:7])
