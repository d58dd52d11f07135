"""A torch module or function is measured by itself, with the gradients of its parameters."""

import re
from pathlib import Path

import numpy as np
import pytest

from minigrad import bench

torch = pytest.importorskip("torch")
x = np.random.default_rng(0).standard_normal((4, 3)).astype(np.float32)


class Loss(torch.nn.Linear):
    def forward(self, x, power=2):
        return (super().forward(x) ** power).sum()


CALLS = {
    "tensor": lambda module: bench.passes(module, torch.tensor(x)),
    "float64 array": lambda module: bench.passes(module, x.astype(float)),
    "Python number": lambda module: bench.passes(module, torch.tensor(x), 2),
    "as torch=": lambda module: bench.passes(np.sum, x, torch=module),
    "inside a function": lambda module: bench.passes(lambda x: module(x), torch.tensor(x)),
}


@pytest.mark.parametrize("call", CALLS)
def test_the_inputs_and_the_parameters_get_their_gradients(call):
    module, given = Loss(3, 2), torch.tensor(x, requires_grad=True)
    module.bias.requires_grad_(False)
    expected = torch.autograd.grad(module(given), [given, module.weight])
    forward, backward = CALLS[call](module)
    for _ in range(2):
        torch.testing.assert_close(forward(), module(given))
        torch.testing.assert_close([g for g in backward() if g is not None], list(expected))
    assert module.weight.grad is None


def test_compare_times_the_parameters_gradients_and_leaves_the_buffers_alone():
    module, arrived = torch.nn.BatchNorm1d(3), []
    module.weight.register_hook(arrived.append)
    result = bench.compare(module, torch.tensor(x), seconds=0)
    assert list(result) == ["torch"] and result["torch"].peak_bytes >= x.nbytes and len(arrived) > 1
    assert not module.running_mean.any() and module.num_batches_tracked == 0


def test_a_module_whose_inputs_are_integers():
    module, ids = torch.nn.Embedding(5, 2), torch.tensor([0, 3, 3])
    dids, dE = bench.passes(module, ids)[1]()
    assert dids is None and dE.any(1).tolist() == [True, False, False, True, False]
    assert list(bench.compare(module, ids, seconds=0)) == ["torch"]


def test_an_autograd_function_runs_its_own_backward():
    class Tripled(torch.autograd.Function):
        forward, backward = staticmethod(lambda ctx, x: 2 * x), staticmethod(lambda ctx, g: 3 * g)

    assert bench.passes(Tripled, np.array(1.0))[1]() == (3,)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: bench.passes(Loss(3, 2), x, route="jit"), "only route is 'torch'"),
        (lambda: bench.passes(Loss(3, 2), x, torch=torch.tanh), "go with a NumPy f"),
        (lambda: bench.passes(Loss(3, 2, device="meta"), x), "on meta"),
        (lambda: bench.passes(Loss(3, 2).requires_grad_(False), x, constant=[0]), "no backward pass"),
    ],
)
def test_bad_input_is_explained(call, text):
    with pytest.raises((TypeError, ValueError), match=text):
        call()


def test_the_regression_test_in_the_docs_runs():
    page = (Path(__file__).parents[2] / "docs" / "measuring.md").read_text(encoding="utf-8")
    (block,) = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    exec(block + "test_norm_backward_time(lambda run: run())", {})
