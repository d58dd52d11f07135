"""A layer, which is an object with `forward` and `backward`, as a pure function with a backward pass."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from minigrad.testing.adapters import layer_weights
from minigrad.testing.adapters.backward_passes import copies, require_unchanged
from minigrad.testing.adapters.layer_weights import Attribute, LayerWeight
from minigrad.testing.adapters.libraries import Library, PreparedCall, Pullback
from minigrad.testing.arguments import Function, as_numpy, is_float, names_of, positional_parameters
from minigrad.tree import tree_map


def is_layer(f: Any) -> bool:
    return not isinstance(f, type) and hasattr(f, "forward") and hasattr(f, "backward")


def call_of(
    f: Any, args: Sequence[Any], library: Library, vjp: Function | None
) -> tuple[PreparedCall, "PureLayer | None"]:
    """A function, a layer or a module as a function of arrays: `args`, and then any weights. And the layer, if any."""
    if vjp is None and is_layer(f):
        if type(library) is not Library:
            raise TypeError("a layer with its own `backward` is checked on NumPy arrays: pass functions f and vjp=")
        return (layer := PureLayer(f, args)).call, layer
    if not callable(f):
        raise TypeError(f"this needs a function or a layer first, not {type(f).__name__}")
    return library.prepare(f, args), None


class PureLayer:
    """A function of the layer's inputs, its weights, and the state that it reports a gradient for.

    Every call works on a new copy of the layer, so carried state stays where it is, and the layer is left untouched.
    `unchecked` names the weights for which no gradient was found.
    """

    def __init__(self, layer: Any, inputs: Sequence[Any]) -> None:
        self.layer, self.count = layer, len(inputs)
        self._backward_parameters = positional_parameters(layer.backward)
        inputs = list(map(as_numpy, inputs))

        def forward(copy: Any) -> Any:
            return copy.forward(*copies(inputs))

        finished, returned = deepcopy(layer), None
        out = forward(finished)
        with suppress(Exception):  # the check itself reports a backward pass that raises
            returned = self.call_backward(finished, out, tree_map(lambda y: np.ones_like(y)[()], out))

        listed = layer_weights.declared(layer, finished)
        others = layer_weights.discovered(layer, forward, finished, listed)
        if not listed and not others:  # it may make its weights in its first forward pass
            forward(started := deepcopy(layer))
            if made := [w for w in layer_weights.discovered(started, forward, finished, []) if w.gradients]:
                self.layer, layer, others = started, started, made
        self.weights = listed + [weight for weight in others if weight.gradients] + _carried(layer)
        # An author who lists the weights has said that the other arrays are constants.
        self.unchecked = () if listed else tuple(weight.name for weight in others if not weight.gradients)
        self._views = _views(layer, self.weights)

        names = names_of(layer.forward, self.count) + [weight.name for weight in self.weights]
        self.call = PreparedCall(lambda *args: self._forward(args)[1], inputs + [w.value for w in self.weights], names)
        if is_float(out) and np.ndim(out) == 0 and not isinstance(returned, (tuple, list)):
            self.call.constant = [(i,) for i in range(1, self.count)]  # a loss, with no gradient for its targets

    def _forward(self, args: Sequence[Any]) -> tuple[Any, Any]:
        values = args[self.count :]
        memo = {id(weight.value): x for weight, x in zip(self.weights, values) if isinstance(weight.value, np.ndarray)}
        memo |= {id(view): values[k].ravel()[index] for view, k, index in self._views}
        copy = deepcopy(self.layer, memo)  # which puts the new arrays wherever the old ones are referred to
        for weight, x in zip(self.weights, values):
            if layer_weights.get(copy, weight.path) is not x:
                layer_weights.put(copy, weight.path, x)
        return copy, copy.forward(*args[: self.count])

    def call_backward(self, copy: Any, out: Any, g: Any) -> Any:
        """Call `backward` with g, with one argument for each output if it has that many, or with none."""
        if self._is_unit_loss(out):
            return copy.backward()
        takers = [p for p in self._backward_parameters if not isinstance(p.default, (bool, str))]
        is_spread = isinstance(out, (tuple, list)) and len(takers) >= len(out) > 1
        return copy.backward(*g) if is_spread else copy.backward(g)

    def _is_unit_loss(self, out: Any) -> bool:
        """A loss whose `backward` takes no upstream gradient, and so works with 1."""
        return is_float(out) and np.ndim(out) == 0 and not inspect.signature(self.layer.backward).parameters

    def linearize(self, *originals: Any) -> tuple[Any, Pullback]:
        copy, out = self._forward(args := copies(originals))
        after_forward = copies(args)  # forward may work in place, but backward may not

        def backward(g: Any) -> tuple[Any, ...]:
            returned = self.call_backward(copy, out, g)
            require_unchanged(self.call.names, args, after_forward)
            grads = self.gradients(copy, args, returned)
            return tree_map(lambda grad: g * grad, grads) if self._is_unit_loss(out) else grads

        return out, backward

    def gradients(self, copy: Any, args: Sequence[Any], returned: Any) -> tuple[Any, ...]:
        """One for each of `args`: those that the copy's `backward` returned, and those that it left for the weights."""
        given = iter(returned if isinstance(returned, (tuple, list)) else [returned])
        every = isinstance(returned, (tuple, list)) and len(returned) == self.count
        grads = [next(given, None) if every or is_float(x) else None for x in args[: self.count]]
        for weight in self.weights:
            first, *others = (layer_weights.get(copy, path) for path in weight.gradients)
            grads.append(sum(others, first))
        return tuple(grads)


def _carried(layer: Any) -> list[LayerWeight]:
    """The state that a stateful layer starts from, if it has a place for its gradient."""
    names = [s for s in "hc" if getattr(layer, "stateful", False) and hasattr(layer, f"d{s}")]
    states = {s: getattr(layer, s) for s in names if is_float(getattr(layer, s, None))}
    return [LayerWeight((Attribute(s),), np.copy(state), [(Attribute(f"d{s}"),)]) for s, state in states.items()]


def _views(layer: Any, weights: list[LayerWeight]) -> list[tuple[np.ndarray, int, np.ndarray]]:
    """The layer's views of its weights, such as a tied `W.T`: each, with its weight's number and its index there."""
    arrays = {k: weight.value for k, weight in enumerate(weights) if isinstance(weight.value, np.ndarray)}
    found = []
    for _, view in layer_weights.floats_in(layer):
        if isinstance(view, np.ndarray) and view.base is not None and not any(view is w for w in arrays.values()):
            for k, w in arrays.items():
                if w.flags.c_contiguous and view.dtype == w.dtype and np.shares_memory(view, w):
                    steps: Any = np.indices(view.shape, sparse=True)
                    offset = view.ctypes.data - w.ctypes.data + sum(i * s for i, s in zip(steps, view.strides))
                    found.append((view, k, np.asarray(offset) // w.itemsize))
    return found
