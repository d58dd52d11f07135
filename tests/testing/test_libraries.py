"""`gradcheck` and `fuzz` on torch and JAX functions, with no wrapper."""

import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from minigrad.testing import GradientMismatch, Inconclusive, fuzz, gradcheck
from tests.testing.corpus import softmax, w43, x5, x34


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on arrays this small, other threads only spin
    yield torch
    torch.set_num_threads(threads)


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def product(torch, backward):
    """x * w as a custom op, with `backward(g, x, w)`."""

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            return x * w

        @staticmethod
        def backward(ctx, g):
            return backward(g, *ctx.saved_tensors)

    return Product


def test_neither_library_is_imported_for_numpy_arrays():
    code = (
        "import sys, numpy; from minigrad.testing import fuzz; fuzz(numpy.sin, 'x: N', max_examples=2);"
        "sys.exit('torch' in sys.modules or 'jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_unknown_library():
    with pytest.raises(ValueError, match="'torch', 'jax', not 'pytorch'"):
        fuzz(np.sin, "x: N", library="pytorch")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_right_torch_op(torch, dtype):
    op = product(torch, lambda g, x, w: (g * w, g * x))
    options = {"dtype": dtype, "order": 2, "like": np.multiply, "max_examples": 5}
    assert fuzz(op.apply, "x: N D, w: N D", library="torch", **options).passed == 5


TORCH_BUGS = {
    "constant factor 1.0005": lambda g, x, w: (g * w, 1.0005 * g * x),
    "gradient of w is wrong": lambda g, x, w: (g * w, None),
    "upstream gradient is transposed": lambda g, x, w: (g.view(-1).view_as(x) * w, g * x),
    "x is transposed": lambda g, x, w: (g * w, g * x.as_strided(x.shape, x.contiguous().stride())),
    "changed its input, the upstream gradient": lambda g, x, w: (g * w, g.mul_(x)),
    "second-order": lambda g, x, w: (g * w.detach(), g * x),
}


@pytest.mark.parametrize("text", TORCH_BUGS)
def test_a_planted_bug_in_a_torch_op(torch, text):
    with pytest.raises(GradientMismatch, match=text):
        gradcheck(product(torch, TORCH_BUGS[text]), torch.tensor(x34), torch.tensor(w43.T.copy()), order=2)


def test_the_printed_lines_repeat_a_torch_failure(torch):
    Op = product(torch, lambda g, x, w: (g * x, None))
    with pytest.raises(GradientMismatch) as caught:
        fuzz(Op.apply, "x: N, w: N | constant", library="torch")
    message, _, lines = str(caught.value).split("\n\n")
    with pytest.raises(GradientMismatch) as again:
        exec(lines, {"Op": Op})
    assert str(again.value) == message


def test_a_torch_op_is_recognised_and_takes_torchs_dtype_and_reference(torch):
    op = product(torch, lambda g, x, w: (g * w, g * x))
    assert fuzz(op.apply, "x: N, w: N", dtype=torch.float32, like=torch.mul, max_examples=2).passed == 2
    with pytest.raises(GradientMismatch, match="differs from the reference"):
        gradcheck(op, x5, x5, like=torch.add)
    with pytest.raises(ValueError, match=r"float64\), not torch.bfloat16"):
        fuzz(op.apply, "x: N, w: N", dtype=torch.bfloat16)


def test_a_forgotten_library_is_suggested(torch):
    with pytest.raises(TypeError, match='library="torch"'):
        gradcheck(lambda x: torch.sin(x), x5)
    with pytest.raises(TypeError) as caught:
        gradcheck(lambda x: x + len(1), x5)
    assert not hasattr(caught.value, "__notes__")


def test_requires_grad_says_what_to_check(torch):
    op = product(torch, lambda g, x, w: (g * w, None))
    x, w = torch.tensor(x5, requires_grad=True), torch.tensor(x5)
    with torch.no_grad():
        report = gradcheck(lambda x, w, scale: scale * op.apply(x, w), x, w, 0.5)
    assert list(report.uncertainty) == ["x"] and report.notes == ("Held constant: w, scale.",) and x.grad is None


def test_a_module_has_its_parameters_checked_and_is_left_alone(torch):
    class Scale(torch.nn.Module):
        def __init__(self, backward):
            super().__init__()
            self.norm, self.op = torch.nn.BatchNorm1d(4), product(torch, backward)
            self.weight = torch.nn.Parameter(torch.tensor(w43.T, dtype=torch.float32))

        def forward(self, x):
            return self.op.apply(self.norm(x), self.weight)

    module = Scale(lambda g, x, w: (g * w, g * x))
    assert list(gradcheck(module, torch.tensor(x34)).uncertainty) == ["x", "weight", "norm.weight", "norm.bias"]
    assert not module.norm.running_mean.any() and module.weight.dtype == torch.float32
    with pytest.raises(GradientMismatch, match="gradient of weight is wrong"):
        gradcheck(Scale(lambda g, x, w: (g * w, -g * x)), torch.tensor(x34))


def test_a_forward_pass_may_update_statistics_in_place(torch):
    x, mean, variance = torch.tensor(x34, requires_grad=True), torch.zeros(4).double(), torch.ones(4).double()
    gradcheck(lambda *args: torch.nn.functional.batch_norm(*args, training=True), x, mean, variance)
    assert not mean.any()


def test_an_output_with_no_gradient_is_named_unless_it_is_the_only_one(torch):
    assert gradcheck(lambda x: (x.sin(), x.detach().mean()), torch.tensor(x5)).unchecked == ("output[1]",)
    with pytest.raises(GradientMismatch, match="gives 0"):
        gradcheck(lambda x: x.detach().sin(), torch.tensor(x5))


def test_a_seeded_mask_that_follows_the_layout_is_no_fault(torch):
    def dropout(x):
        torch.manual_seed(0)
        return torch.nn.functional.dropout(x)

    assert "another output when x is transposed" in str(gradcheck(dropout, torch.tensor(x34)))


def test_an_axis_and_a_reference(torch):
    def reference(x, axis):
        return softmax(x.swapaxes(axis, -1)).swapaxes(axis, -1)

    shapes = "x: N D, axis: axis of x"
    assert fuzz(torch.softmax, shapes, library="torch", like=reference, max_examples=10).passed == 10
    with pytest.raises(GradientMismatch, match="differs from the reference"):
        fuzz(lambda x, axis: torch.softmax(x, -1), shapes, library="torch", like=reference)


def test_bfloat16_is_not_taken_for_a_constant(torch):
    with pytest.raises(Inconclusive, match="bfloat16 is too coarse"):
        gradcheck(lambda x, w: x * w, torch.ones(2), torch.ones(2).bfloat16())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_jax_op(jax, dtype):
    def square(slope):
        op = jax.custom_vjp(lambda x: x * x)
        op.defvjp(lambda x: (x * x, x), lambda x, g: (slope * x * g,))
        return op

    options = {"library": "jax", "dtype": dtype, "sizes": {"N": 3}, "max_examples": 3}
    tally = fuzz(square(2), "x: N", like=np.square, **options)
    assert tally.passed == 3 and not jax.config.jax_enable_x64
    with pytest.raises(GradientMismatch, match=r"constant factor 1\.0005"):
        fuzz(jax.jit(square(2.001)), "x: N", **options)


def test_jax_nests_keys_and_integer_outputs(jax):
    def f(p, key):  # in float64 this key would draw another mask
        return {"z": p["x"] ** 3 * jax.random.bernoulli(key, 0.5, (5,)), "a": p["x"].argmax()}

    assert list(gradcheck(f, {"x": jax.numpy.array(x5)}, jax.random.key(0), order=2).uncertainty) == ["p['x']"]


def test_libraries_cannot_be_mixed(torch):
    with pytest.raises(TypeError, match="mixes jax and torch"):
        gradcheck(torch.sin, torch.ones(2), library="jax")


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_the_example_in_the_docs_runs(library):
    """It is fenced as `py`, since the `python` blocks must run without these libraries."""
    pytest.importorskip(library)
    page = (Path(__file__).parents[2] / "docs" / "testing.md").read_text(encoding="utf-8")
    (block,) = [block for block in re.findall(r"```py\n(.*?)```", page, re.DOTALL) if f"import {library}" in block]
    exec(block, {"np": np, "fuzz": fuzz, "gradcheck": gradcheck})


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_the_numbers_in_a_record_reach_f_as_they_were(library, request):
    request.getfixturevalue(library)
    report = gradcheck(lambda p: p.x**p.n * p.rate, SimpleNamespace(x=x5, n=2, rate=0.5), library=library)
    assert list(report.uncertainty) == ["p.x"] and "Held constant: p.rate." in report.notes


def test_a_modules_weights_are_drawn_and_left_as_they_were(torch):
    class Scale(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.op = torch.nn.Parameter(torch.ones(3)), product(torch, lambda g, x, w: (g, g * x))

        def forward(self, x):
            return self.op.apply(x, self.weight)

    module = Scale()
    with pytest.raises(GradientMismatch, match=r"gradcheck\(module, x, weights=\{'weight': ") as caught:
        fuzz(module, "x: 3")
    with pytest.raises(GradientMismatch):
        exec(str(caught.value).split("\n\n")[-1], {"module": Scale()})
    assert module.weight.tolist() == [1, 1, 1] and module.weight.grad is None


def sum_and_product(torch, slip):
    """(x + w, x * w), by an op that looks at what is needed and what is used."""

    class Both(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.set_materialize_grads(False)
            ctx.save_for_backward(x, w)
            return x + w, x * w

        @staticmethod
        def backward(ctx, a, b):
            x, w = ctx.saved_tensors
            if slip == "gives up" and b is None:
                return None, None
            a, b = (0 * x if g is None and slip != "raises" else g for g in (a, b))
            return a + b * w, a + b * x if ctx.needs_input_grad[0 if slip == "index" else 1] else None

    return Both.apply


@pytest.mark.parametrize(
    ("slip", "text"),
    [
        ("raises", r"(?s)raised TypeError.*no use is made of output\[1\]"),
        ("gives up", r"(?s)gradient of x is wrong.*no use is made of output\[1\]"),
        ("index", "(?s)gradient of w is wrong.*no gradient is needed for x"),
    ],
)
def test_unused_outputs_and_frozen_arguments(torch, slip, text):
    gradcheck(sum_and_product(torch, None), x5, x5)
    gradcheck(sum_and_product(torch, slip), x5, x5, subsets=False)
    with pytest.raises(GradientMismatch, match=text):
        gradcheck(sum_and_product(torch, slip), x5, x5)


JVPS = {
    None: lambda x, w, dx, dw: dx * (x >= 0) * w + dw * x.relu(),  # at 0 it takes the other side than backward
    "jvp is wrong. Along a random direction in w": lambda x, w, dx, dw: dx * (x > 0) * w + 1.01 * dw * x.relu(),
    "jvp raised ZeroDivisionError": lambda x, w, dx, dw: 1 / 0,
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("text", JVPS)
def test_a_functions_own_jvp(torch, text, dtype):
    class Gate(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            ctx.save_for_forward(x, w)
            return x.relu() * w

        @staticmethod
        def backward(ctx, g):
            x, w = ctx.saved_tensors
            return g * (x > 0) * w, g * x.relu()

        @staticmethod
        def jvp(ctx, dx, dw):
            return JVPS[text](*ctx.saved_tensors, dx, dw)

    args = torch.tensor(np.array([0, 1.5, -1, 0.3], dtype)), torch.tensor(np.array([1, -2, 3, 0.5], dtype))
    if text:
        with pytest.raises(GradientMismatch, match=text):
            gradcheck(lambda x, w: Gate.apply(x, w).sin(), *args)
    else:
        assert "The jvp agrees" in str(gradcheck(Gate.apply, *args))
        other = product(torch, lambda g, x, w: (g * w, g * x))
        assert "jvp was not checked" in str(gradcheck(lambda x, w: other.apply(Gate.apply(x, w), w), *args))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_zero_slope_of_a_bias_before_a_batch_norm_counts_as_checked(torch, dtype):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
    assert gradcheck(module, torch.tensor(w43.astype(dtype))).unchecked == ()
