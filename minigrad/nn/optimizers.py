"""Optimizers. Each has a pure form, `init` and `step`, and a form that works in place, `update`."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, TypedDict

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arraylike import Array, Function, Shape, as_array
from minigrad.engine.levels import Box
from minigrad.engine.tensor import value_of
from minigrad.nn import weights
from minigrad.nn.compiling import jit_if_large
from minigrad.nn.weights import Keyed, Ties, keyed
from minigrad.ops.define import cast, is_float
from minigrad.transforms.inputs import Maker
from minigrad.tree import Nest, map_weights, refill


class State(TypedDict):
    """What an optimizer carries from one step to the next. It is a nest, so `jit`, `scan` and `save` take it."""

    iter: Array  # the number of steps taken
    moments: dict[str, Nest]  # running averages by name, each in the form of the params
    ties: Ties


class Optimizer:
    """What all optimizers share. A subclass names its settings and its moments, and gives its formula.

    A *moment* is an array that the optimizer keeps for each weight, such as a running average of its gradients.
    """

    SETTINGS: ClassVar[tuple[str, ...]]
    supplies_settings = True  # so `jit` need not trace again when one changes
    iter = 0
    _keys: tuple[str, ...] = ()  # of the weights that `update` has moments for, in the order of those lists

    def _moment_names(self) -> tuple[str, ...]:
        raise NotImplementedError

    @staticmethod
    def _coefficients(t: Array, *settings: Array) -> Sequence[Array]:
        """The numbers that `_formula` needs at step t, which counts from 1. They are worked out in float64."""
        return settings

    @staticmethod
    def _formula(p: Array, g: Array, moments: Sequence[Array], *coefficients: Array) -> Sequence[Array]:
        """One weight after the step, followed by its moments."""
        raise NotImplementedError

    def init(self, params: Nest) -> State:
        """The state before the first `step`, for `params`, a nest of floating-point arrays of any shapes.

        An array that is listed twice is one weight, and steps by the sum of its two gradients.

        >>> state = mg.Adam().init({"w": np.ones(2)})
        >>> state["moments"]["m"]
        {'w': array([0., 0.])}
        """
        arrays = _checked_params(params)
        moments = {name: map_weights(_zero_moment, params) for name in self._moment_names()}
        return {"iter": np.int64(0), "moments": moments, "ties": weights.ties_among(arrays, "params")}

    def step(self, params: Nest, grads: Nest, state: State) -> tuple[Nest, State]:
        """`(params, state)` after one step. Nothing is changed, so `jit` can take it.

        `grads` has the form and the shapes of `params`. `state` comes from `init`, or from the step before.

        >>> sgd, params = mg.SGD(lr=0.5), {"w": np.ones(2)}
        >>> params, state = sgd.step(params, {"w": np.array([1.0, 2.0])}, sgd.init(params))
        >>> params
        {'w': array([0.5, 0. ])}
        """
        if not isinstance(state, dict) or state.keys() != State.__required_keys__:
            raise TypeError(f"state must come from init(params) or from the last step, got {state!r:.60}")
        arrays, names = _checked_params(params), tuple(sorted(state["moments"]))
        gradients = weights.with_tied_added(_checked_grads(params, grads, arrays), state["ties"])
        moments = [keyed(params, state["moments"][name], f"the state's {name}") for name in names]
        t = as_array(state["iter"]) + 1
        new, *averages = self._advance(arrays, gradients, moments, t, self._settings(names))
        named = {name: refill(params, average, map_weights) for name, average in zip(names, averages)}
        return refill(params, new, map_weights), {"iter": t, "moments": named, "ties": state["ties"]}

    def update(self, params: Nest, grads: Nest) -> None:
        """Take one step in place. `params` is a nest of arrays or weights, and `grads` has its form and shapes.

        The optimizer keeps the state itself, so give it the same nest at each step. The step is taken whole or not at
        all, even if it fails or is interrupted.

        >>> w = np.ones(2)
        >>> mg.SGD(lr=0.5).update([w], [np.array([1.0, 2.0])])
        >>> w
        array([0.5, 0. ])
        """
        targets, names = keyed(params, params, "params"), self._moment_names()
        weights.refuse_if_transformed(
            [*targets.values(), *keyed(params, grads, "grads").values()],
            "update",
            "`params, state = optimizer.step(params, grads, state)`, starting from `state = optimizer.init(params)`",
        )
        weights.check_writable(targets, "params")
        gradients = {key: value_of(g) for key, g in _checked_grads(params, grads, targets).items()}
        gradients = weights.with_tied_added(gradients, weights.ties_among(targets, "params"))
        keys = self._order_of(targets, names)
        arrays = {key: value_of(targets[key]) for key in keys}
        moments = [dict(zip(keys, getattr(self, name) or map(_zero_moment, arrays.values()))) for name in names]
        t = int(self.iter) + 1
        new, *averages = self._advance(arrays, gradients, moments, np.asarray(t), self._settings(names))

        def store() -> None:
            weights.write([targets[key] for key in keys], new)
            vars(self).update(zip(names, averages), iter=t, _keys=keys)

        weights.to_the_end(store)

    def _order_of(self, arrays: Keyed, names: Sequence[str]) -> tuple[str, ...]:
        """The keys in the order of the moments, which a dict need not keep from one step to the next."""
        counts = {len(getattr(self, name)) for name in names} - {0}
        keys = self._keys if counts and self._keys else tuple(arrays)
        if counts - {len(arrays)} or arrays.keys() != set(keys):
            strays = sorted(arrays.keys() ^ set(keys))
            raise self._of_another_model(f"params{strays[0]}" if strays else f"{len(arrays)} weights")
        return keys

    def _of_another_model(self, what: str) -> ValueError:
        return ValueError(
            f"the state of this {type(self).__name__} does not fit {what}: it has been used on weights of other keys, "
            "shapes or dtypes. Make a new one for each model"
        )

    def _settings(self, names: tuple[str, ...]) -> Array:
        """The settings as one array. Under `jit` they are read again at each call, so a new `lr` needs no new trace."""
        values = [getattr(self, name) for name in self.SETTINGS]
        if any(isinstance(x, Box) for x in values):  # such as a learning rate that `vmap` sweeps
            return np.stack([as_array(x).astype(np.float64) for x in values])
        return mode.supply(Maker(partial(_read_settings, names), self, np.dtype(np.float64)), (len(values),))

    def _advance(
        self, params: Keyed, grads: Keyed, moments: Sequence[Keyed], t: Array, settings: Array
    ) -> list[list[Array]]:
        """The new weights, and then each kind of moment, as lists in the order of `params`."""
        for key, p in params.items():
            if any((m[key].shape, m[key].dtype) != (p.shape, _working_dtype(p)) for m in moments):
                raise self._of_another_model(f"params{key}")
        exact = self._coefficients(t.astype(np.float64), *settings)
        dtypes = dict.fromkeys(map(_working_dtype, params.values()))
        coefficients = {dtype: [x.astype(dtype) for x in exact] for dtype in dtypes}
        stepped = [
            _stepped(p, grads[key], [m[key] for m in moments], coefficients[_working_dtype(p)], self._formula)
            for key, p in params.items()
        ]
        return [[row[k] for row in stepped] for k in range(1 + len(moments))]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)}' for name in self.SETTINGS)})"


def _read_settings(names: tuple[str, ...], optimizer: Optimizer, _: Shape) -> np.ndarray:
    if not set(optimizer._moment_names()) <= set(names) <= vars(optimizer).keys():
        raise ValueError(f"this state was made by another optimizer, or before {optimizer!r} had these settings")
    return np.array([getattr(optimizer, name) for name in optimizer.SETTINGS], np.float64)


@jit_if_large(lambda p, g, moments, *_: p.size * (1 + len(moments)))
def _stepped(p: Array, g: Array, moments: list[Array], coefficients: list[Array], formula: Function) -> list[Array]:
    """One weight after the step, in its own dtype, followed by its moments."""
    dtype = _working_dtype(p)
    new, *moments = formula(cast(p, dtype), cast(g, dtype), moments, *coefficients)
    return [as_array(x) for x in (cast(new, p.dtype), *moments)]


def _working_dtype(p: Array) -> np.dtype:
    """float16 cannot hold the square of a small gradient, so its steps and moments are in float32."""
    return np.promote_types(p.dtype, np.float32)


def _zero_moment(p: Array) -> np.ndarray:
    return np.zeros_like(as_array(p), _working_dtype(as_array(p)))


def _checked_params(params: Nest) -> Keyed:
    arrays = keyed(params, params, "params")
    for key, p in arrays.items():
        if not is_float(p):
            raise TypeError(f"params{key} must be a floating-point array, got {getattr(p, 'dtype', type(p).__name__)}")
    return {key: as_array(p) for key, p in arrays.items()}


def _checked_grads(params: Nest, grads: Nest, arrays: Keyed) -> Keyed:
    gradients = {}
    for key, g in keyed(params, grads, "grads").items():
        gradients[key] = array = as_array(g)
        if g is None or array.shape != arrays[key].shape:
            raise ValueError(
                f"grads{key} must have shape {arrays[key].shape}, got {None if g is None else array.shape}"
            )
        if array.dtype.kind not in "fiub":
            raise TypeError(f"grads{key} must hold real numbers, got {array.dtype}")
    return gradients


class SGD(Optimizer):
    """Gradient descent: `p -= lr * g`, for each weight p and its gradient g. `lr` is the learning rate.

    With `momentum`, it steps along `velocity = momentum * velocity + g` instead. `update` takes a step in place, and
    `init` and `step` change nothing. The settings are attributes, and may be changed between steps.

    >>> sgd, w = mg.SGD(lr=0.5, momentum=0.5), np.zeros(1)
    >>> for _ in range(2):
    ...     sgd.update([w], [np.ones(1)])
    >>> w
    array([-1.25])
    """

    SETTINGS = ("lr", "momentum")

    def __init__(self, lr: float = 0.01, momentum: float = 0) -> None:
        self.lr, self.momentum = lr, momentum
        self.velocity: list[np.ndarray] = []

    def _moment_names(self) -> tuple[str, ...]:
        return ("velocity",) if isinstance(self.momentum, Box) or self.momentum or self.velocity else ()

    @staticmethod
    def _formula(p: Array, g: Array, moments: Sequence[Array], *coefficients: Array) -> Sequence[Array]:
        lr, momentum = coefficients
        moments = [momentum * velocity + g for velocity in moments]  # there is one, or none
        return p - lr * (moments[0] if moments else g), *moments


class Adam(Optimizer):
    """Adam (Kingma and Ba): each element steps by about `lr`, the learning rate, whatever the size of its gradient.

    The step is `lr * m / (sqrt(v) + eps)`, where m and v are running averages of the gradient and of its square,
    corrected for their start at 0. `beta1` and `beta2` say how much of each is kept at a step. Each step also shrinks
    the weights by the fraction `lr * weight_decay`, directly and not by way of the gradient.

    `init` and `step` change nothing. `update` takes a step in place, and keeps its state in `iter`, the number of
    steps, and in the lists `m` and `v`, with an array per weight. The settings are attributes, and may be changed
    between steps.

    >>> w = np.ones(2)
    >>> mg.Adam(lr=0.1).update([w], [np.array([1000.0, -0.5])])
    >>> w.round(3)
    array([0.9, 1.1])
    """

    SETTINGS = ("lr", "beta1", "beta2", "eps", "weight_decay")

    def __init__(
        self, lr: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8, weight_decay: float = 0.0
    ) -> None:
        self.lr, self.beta1, self.beta2, self.eps, self.weight_decay = lr, beta1, beta2, eps, weight_decay
        self.m: list[np.ndarray] = []
        self.v: list[np.ndarray] = []

    def _moment_names(self) -> tuple[str, ...]:
        return "m", "v"

    @staticmethod
    def _coefficients(t: Array, *settings: Array) -> Sequence[Array]:
        lr, beta1, beta2, eps, weight_decay = settings
        root = np.sqrt(1 - beta2**t)  # this and `1 - beta1**t` undo the averages' bias towards their start at 0
        return 1 - beta1, 1 - beta2, 1 - lr * weight_decay, lr * root / (1 - beta1**t), eps * root

    @staticmethod
    def _formula(p: Array, g: Array, moments: Sequence[Array], *coefficients: Array) -> Sequence[Array]:
        (m, v), (rate1, rate2, decay, step, eps) = moments, coefficients
        m = m + rate1 * (g - m)
        v = v + rate2 * (g * g - v)
        return p * decay - step * m / (np.sqrt(v) + eps), m, v
