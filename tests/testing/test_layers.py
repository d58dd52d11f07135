"""`gradcheck` on layer objects."""

from contextlib import nullcontext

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


class Dense:
    """A layer with no `params`, whose attributes have the given names."""

    def __init__(self, names=("W", "b", "dW", "db"), slip=1):
        self.names, self.slip = names, slip
        vars(self).update(zip(names, (w44.copy(), x34[0].copy())))

    def forward(self, x):
        self.x = x
        return x @ getattr(self, self.names[0]) + getattr(self, self.names[1])

    def backward(self, g):
        vars(self).update(zip(self.names[2:], (self.slip * self.x.T @ g, g.sum(0))))
        return g @ getattr(self, self.names[0]).T


class Chain:
    def __init__(self, *layers):
        self.layers = layers

    def forward(self, x):
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(self, g):
        for layer in reversed(self.layers):
            g = layer.backward(g)
        return g


@pytest.mark.parametrize("names", ["W b dW db", "W b grad_W grad_b", "w b w_grad b_grad", "weights bias dW db"])
def test_weights_are_found_without_params(names):
    layer = Dense(names := names.split())
    layer.backward(layer.forward(x34))  # what this leaves behind is no weight
    report = gradcheck(layer, x34)
    assert list(report.uncertainty) == ["x", *names[:2]] and not report.unchecked
    with pytest.raises(GradientMismatch, match=f"gradient of {names[0]} is wrong"):
        gradcheck(Dense(names, slip=-1), x34)


def test_weights_in_slots_that_the_first_forward_pass_makes():
    class Late:
        __slots__ = ("W", "dW", "x")

        def forward(self, x):
            self.x, self.W = x, self.W if hasattr(self, "W") else w44.copy()
            return x @ self.W

        def backward(self, g):
            self.dW = -self.x.T @ g
            return g @ self.W.T

    with pytest.raises(GradientMismatch, match="gradient of W is wrong"):
        gradcheck(Late(), x34)


def test_weights_are_found_in_sublayers():
    report = gradcheck(Chain(Dense(), Tied(w44.copy())), x34)
    assert list(report.uncertainty) == ["x", "layers[0].W", "layers[0].b", "layers[1].params[0]"]
    with pytest.raises(GradientMismatch, match=r"gradient of layers\[1\]\.W is wrong"):
        gradcheck(Chain(Dense(), Dense(slip=2)), x34)


def test_a_weight_with_no_gradient_in_sight_is_not_called_right():
    report = gradcheck(Dense(("W", "b", "scratch", "db"), slip=-1), x34)
    assert report.unchecked == ("W",) and str(report).startswith("Not checked: W.")


@pytest.mark.parametrize("slip", [1, 2])
def test_params_in_a_dict_and_a_weight_that_is_a_number(slip):
    class Scaled:
        def __init__(self):
            self.params, self.alpha, self.t, self.dt = {"W": w44}, 0.5, 2.0, 0.1

        def forward(self, x):
            self.x = x
            return self.t * self.alpha * x @ self.params["W"]

        def backward(self, g):
            g, W = self.t * g, self.params["W"]
            self.grads, self.dalpha = {"W": self.alpha * self.x.T @ g}, slip * np.sum(g * (self.x @ W))
            return self.alpha * g @ W.T

    with nullcontext() if slip == 1 else pytest.raises(GradientMismatch, match="gradient of alpha"):
        assert list(gradcheck(Scaled(), x34).uncertainty) == ["x", "params['W']", "alpha"]


@pytest.mark.parametrize("sign", [-1, 1])
def test_backward_with_one_argument_for_each_output(sign):
    class Both:
        def forward(self, x):
            self.x = x
            return np.sin(x), np.cos(x)

        def backward(self, dsin, dcos=0):
            return dsin * np.cos(self.x) + sign * dcos * np.sin(self.x)

    with nullcontext() if sign == -1 else pytest.raises(GradientMismatch, match=r"came through +output\[1\]\n"):
        gradcheck(Both(), x34)


def test_a_loss_may_scale_its_scalar_upstream_gradient_in_place_or_take_none():
    class InPlace(SquaredError):
        def backward(self, dout=1):
            dout *= 2
            return dout * self.difference

    class TakesNone(SquaredError):
        def backward(self):
            return 2 * self.difference

    for layer in (InPlace(), TakesNone()):
        assert list(gradcheck(layer, x34, -x34).uncertainty) == ["y"]
