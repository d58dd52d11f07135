import copy
import gc
import math
import pickle
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import minigrad as mg
from minigrad import buffers


def weight(*values, dtype=float):
    return mg.tensor(values, requires_grad=True, dtype=dtype)


def test_grad_adds_up_until_it_is_reset_and_a_graph_can_run_again():
    x = weight(1, 2)
    y = np.sum(x * x)
    y.backward()
    first = x.grad
    y.backward(2.0)
    assert type(x.grad) is np.ndarray
    assert_array_equal([first, x.grad], [[2, 4], [6, 12]])
    x.grad = None
    y.backward()
    assert_array_equal(x.grad, [2, 4])


def test_gradients_share_no_memory_with_each_other_or_the_seed():
    x, y, g = weight(1, 2), weight(3, 4), np.ones(2)
    (x + y + x).backward(g)
    x.grad *= 5
    y.grad *= 3
    assert_array_equal([x.grad, y.grad, g], [[10, 10], [3, 3], [1, 1]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_gradient_has_its_inputs_dtype(dtype):
    x = weight(1, 2, dtype=dtype)
    assert (np.tanh(x * 2.5 + 1) ** 2).mean().dtype == dtype
    (x * np.ones((3, 2)) + x[0] + x.astype(np.float32)).sum().backward()
    assert_array_equal(x.grad, np.array([12, 6], dtype), strict=True)


def test_changing_an_array_after_it_entered_the_graph_has_no_effect():
    data, base, index, condition = (
        np.array([1.0, 2.0]),
        np.array([3.0, 4.0, 5.0]),
        np.array([0, 0]),
        np.array([True, False]),
    )
    listed, stop, axes = [7.0, 8.0], np.array(1), [0]
    x = mg.tensor(data, requires_grad=True)
    y = (
        np.sum(x * x * base[:2])
        + x[index].sum()
        + np.where(condition, x, 0).sum()
        + (x * listed).sum()
        + x[:stop].sum()
        + x[axes].sum()
    )
    data[:], base[:], index[:], condition[:], listed[0], stop[...], axes[0] = 0, 0, 1, False, 0, 2, 1
    y.backward()
    assert_array_equal(x.grad, [6 + 2 + 1 + 7 + 1 + 1, 16 + 8])
    assert all(array.flags.writeable for array in (data, base, index, condition))


def test_assign_leaves_existing_graphs_their_old_value():
    x, new = weight(3), np.array([10.0])
    old = x * x
    second = mg.vjp(lambda y: y * x * x, np.ones(1))[1]
    x.assign(new)
    new[0] = 0
    old.backward()
    assert (x.grad, x.item()) == (6, 10)
    x.grad = None
    second(np.ones(1))[0].backward()
    assert x.grad == 6


def test_in_place_updates_of_a_weight():
    x = same = weight(1, 2)
    with mg.no_grad():
        x -= 1
    assert x is same and x.data.tolist() == [0, 1]
    y = x * 1
    y += x
    y.sum().backward()
    assert_array_equal(x.grad, [2, 2])


def test_a_forgotten_reset_is_pointed_out():
    x = weight(1)
    (x * x).backward()
    x.assign(x.data - 0.1 * x.grad)
    with pytest.warns(UserWarning, match=r"w\.grad = None"):
        (x * x).backward()
    x.assign([1.0])
    x.grad[...] = 0
    (x * x).backward()


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("np.asarray(x)", r"\.item\(\) or \.detach\(\)"),
        ("np.array([x, x])", "detach"),
        ("float(x[0])", "item"),
        ("math.exp(x[0])", "item"),
        ("x.tolist()", "detach"),
        ("np.array([x[0], x[1]])", "minigrad.numpy"),
        ("array.dot(x)", "array @ t"),
        ("np.linalg.lstsq(np.eye(2), x)", "pinv"),
        ("np.copyto(array, x)", "minigrad.numpy"),
        ("mg.tensor(x)", "detach"),
        ("array[:] = x", "detach"),
        ("array += x", "array = array"),
        ("np.tanh(x, out=array)", "out="),
        ("np.sum(x, out=array)", "out="),
        ("np.nextafter(x, 1)", "numpy.nextafter"),
        ("np.fft.fft(x)", "numpy.fft.fft"),
        ("np.add.reduceat(x, [0])", "numpy.add.reduceat"),
        ("np.add(x, x, where=True)", "where="),
        ("x[0] = 1", "assign"),
        ("x.data -= 1", "assign"),
        ("x.data[0] = 1", "assign"),
        ("x.data = array", "assign"),
        ("np.copyto(x.data, 1)", "read-only"),
        ("np.asarray(x.detach())[0] = 5", "read-only"),
        ("x -= 1", "assign"),
        ("x.assign([1.0])", r"shape \(2,\)"),
        ("(x * 2).assign(array)", "multiply"),
        ("x.backward()", "Sum it first"),
        ("x.backward(np.ones(3))", r"shape \(2,\)"),
        ("x.detach().sum().backward()", "requires_grad"),
        ("mg.tensor([1, 2], requires_grad=True)", "astype"),
        ("x * 1j", "complex"),
        ("x * np.complex64(1j)", "complex"),
        ("x.detach() * 1j", "complex"),
        ("x @ (array * 1j)", "complex"),
        ("x **= 2", "assign"),
        ("np.concatenate([x, np.ma.masked_array(array)])", "masked"),
        ("x * np.ma.masked_array(array)", "masked"),
    ],
)
def test_whatever_would_drop_or_corrupt_the_graph_raises_with_advice(code, advice):
    x = weight(1, 2)
    with pytest.raises((TypeError, ValueError, AttributeError), match=advice):
        exec(code, {"np": np, "mg": mg, "math": math, "copy": copy, "x": x, "array": np.zeros(2)})
    assert x.data.tolist() == [1, 2]


def test_filling_an_array_element_by_element_says_how_to_make_it():
    with pytest.raises(ValueError) as caught:  # NumPy raises its own error, with ours as the cause
        np.zeros(2)[0] = weight(1, 2)[0]
    assert "import minigrad.numpy as np" in str(caught.value.__cause__)


def test_printing_and_plain_results():
    x = weight(1, 2)
    assert f"{x.sum():.2f} {x} {x * 2}" == "3.00 tensor([1., 2.], requires_grad=True) tensor([2., 4.], op=multiply)"
    assert type(x > 1) is type(x.data * 2) is np.ndarray
    assert float(x[1].detach()) == 2


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_weight_is_another_weight(clone):
    x = weight(3)
    y = clone(x)
    (x * 2 + y * 5).backward()
    assert (x.grad, y.grad) == (2, 5)


def test_a_long_chain_runs_backward_and_is_freed_without_the_cycle_collector():
    x = weight(1)
    y = x + 0.0
    first = weakref.ref(y.node)
    gc.disable()
    try:
        for _ in range(20_000):
            y = y + 1.0
        y.backward()
        del y
        assert x.grad == 1 and first() is None
    finally:
        gc.enable()


def test_a_loop_over_slices_places_its_gradient_once(monkeypatch):
    made = []
    monkeypatch.setattr(buffers, "zeros", lambda shape, dtype: made.append(shape) or np.zeros(shape, dtype))
    x = mg.tensor(np.ones((50, 3)), requires_grad=True)
    sum(x[t] * t for t in range(50)).sum().backward()
    assert made == [(50, 3)]
    assert_array_equal(x.grad[:, 0], range(50))


def test_no_grad_holds_for_this_thread_only_and_ends_on_an_error():
    x = weight(1)
    with pytest.raises(KeyError), mg.no_grad(), ThreadPoolExecutor(1) as pool:
        assert not (x * 2).requires_grad and (x * 2).node is None
        assert pool.submit(lambda: x * 2).result().requires_grad
        assert mg.grad(lambda y: y * y * x[0])(3.0) == 6
        raise KeyError
    assert (x * 2).requires_grad


def test_a_seed_takes_the_outputs_dtype():
    x = weight(1, 2, dtype=np.float32)
    x.backward([1, 2])
    assert_array_equal(x.grad, np.float32([1, 2]), strict=True)


def test_adding_up_gradients_never_writes_into_the_seed():
    x, g = weight(1, 2), np.ones(2)
    first, second = x + 0.0, x + 0.0
    (first + second + x[::-1]).backward(g)
    assert_array_equal([x.grad, g], [[3, 3], [1, 1]])


@pytest.mark.parametrize("index", [[100, 100], np.int8([100, 100]), ([100, 100], slice(None))])
def test_repeated_rows_add_up_whatever_the_index_is_made_of(index):
    x = mg.tensor(np.ones((101, 3)), requires_grad=True)
    x[index].sum().backward()
    assert x.grad[100].tolist() == [2, 2, 2] and not x.grad[:100].any()


@pytest.mark.parametrize("position", range(3))
def test_each_bound_of_a_slice_is_copied(position):
    x, bounds = weight(1, 2, 3, 4), [1, 3, 1]
    bounds[position] = np.array(bounds[position])
    y = x[slice(*bounds)].sum()
    bounds[position] += 1
    y.backward()
    assert_array_equal(x.grad, [0, 1, 1, 0])


def peak_bytes(f):
    tracemalloc.start()
    try:
        f()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("step", "kept"), [(lambda x: x + 1.0, 0), (lambda x: -x * 0.5, 0), (lambda x: np.tanh(x * 2 + 1), 100)]
)
def test_the_graph_keeps_only_the_arrays_that_its_rules_read(step, kept):
    def chain(x):
        for _ in range(100):
            x = step(x)
        return x.sum()

    x = np.ones(20_000)
    assert kept <= peak_bytes(lambda: mg.grad(chain)(x)) / x.nbytes < kept + 8


def test_a_list_of_tensors_is_an_operand():
    x = weight(1, 2)
    np.sum(np.append(x * [x[1], 3.0], [[x[0]]])).backward()
    assert_array_equal(x.grad, [3, 4])


def test_an_integer_tensor_is_an_index():
    k = mg.tensor(1)
    assert ("ab"[k], np.arange(5, 8)[k], weight(3, 4)[k].item(), weight(3, 4)[k:].shape) == ("b", 6, 4, (1,))
    with pytest.raises(TypeError):
        "ab"[mg.tensor(1.0)]


def test_a_result_with_no_axes_is_a_tensor_like_any_other():
    x = weight(1, 2)
    y = x[0] * x.sum()
    assert (y.data.shape, y[None].shape, y[()].item(), y.T.sum().item(), round(y / 7, 2).item()) == (
        (),
        (1,),
        3,
        3,
        0.43,
    )
    y.backward()
    assert_array_equal(x.grad, [4, 1])
