"""`gradcheck` on layer objects."""

import numpy as np
import pytest

from minigrad.handwritten import TimeDropout, TimeLSTM
from minigrad.testing import GradientMismatch, Inconclusive, gradcheck
from tests.testing.corpus import normal, w44, x34


class Tied:
    """x W Wᵀ, where Wᵀ is a view that `params` does not list."""

    def __init__(self, W):
        self.params, self.grads, self.W, self.back = [W], [np.zeros_like(W)], W, W.T

    def forward(self, x):
        self.x = x
        return x @ self.W @ self.back

    def backward(self, g):
        self.grads[0][...] = self.x.T @ g @ self.W + g.T @ self.x @ self.W
        return g @ self.W @ self.back


class ListedTwice(Tied):
    def backward(self, g):
        self.grads[0][...], self.grads[1][...] = self.x.T @ g @ self.W, g.T @ self.x @ self.W
        return g @ self.W @ self.back


class ForgetsOneUse(Tied):
    def backward(self, g):
        dx = super().backward(g)
        self.grads[0] -= g.T @ self.x @ self.W
        return dx


class Accumulates(Tied):
    def backward(self, g):
        old = self.grads[0].copy()
        dx = super().backward(g)
        self.grads[0] += old
        return dx


class ForgetsToReturn(Tied):
    def backward(self, g):
        super().backward(g)


class StepsInBackward(Tied):
    def backward(self, g):
        dx = super().backward(g)
        self.W -= 0.1 * self.grads[0]
        return dx


class InPlaceForward:
    def forward(self, x):
        self.mask = x < 0
        x[self.mask] = 0
        return x

    def backward(self, g):
        return g * ~self.mask


class SquaredError:
    def forward(self, y, t):
        self.difference = y - t
        return np.sum(self.difference**2)

    def backward(self, dout=1):
        return 2 * dout * self.difference


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_tied_weights(dtype):
    W = w44.astype(dtype)
    assert list(gradcheck(Tied(W), x34.astype(dtype)).uncertainty) == ["x", "params[0]"]
    twice = ListedTwice(W)
    twice.params, twice.grads = [W, W], [np.zeros_like(W), np.zeros_like(W)]
    gradcheck(twice, x34.astype(dtype))


@pytest.mark.parametrize(
    ("Layer", "text"),
    [
        (ForgetsOneUse, r"gradient of params\[0\] is wrong"),
        (Accumulates, "A second backward pass"),
        (ForgetsToReturn, "gradient of x is wrong"),
        (StepsInBackward, "changed its input, params"),
    ],
)
def test_planted_bugs(Layer, text):
    with pytest.raises(GradientMismatch, match=text):
        gradcheck(Layer(w44.copy()), x34)


def test_forward_may_work_in_place():
    assert gradcheck(InPlaceForward(), x34).notes == ()


def test_a_loss_layers_targets_need_no_gradient():
    assert list(gradcheck(SquaredError(), x34, -x34).uncertainty) == ["y"]


def test_the_layer_and_its_state_are_left_untouched():
    layer, xs = TimeLSTM(normal((2, 4)), normal((1, 4)), normal(4), stateful=True), normal((2, 3, 2))
    layer.backward(layer.forward(xs))
    before = [a.copy() for a in (layer.h, layer.c, layer.dh, *layer.params, *layer.grads)]
    assert list(gradcheck(layer, xs).uncertainty) == ["xs", "params[0]", "params[1]", "params[2]", "h", "c"]
    np.testing.assert_equal([layer.h, layer.c, layer.dh, *layer.params, *layer.grads], before)


def test_a_layer_that_draws_from_the_global_generator():
    with pytest.raises(Inconclusive, match="random"):
        gradcheck(TimeDropout(0.5), x34)
