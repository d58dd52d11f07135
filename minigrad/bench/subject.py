"""What is measured: a function or a layer, with its arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import minigrad as mg
from minigrad.testing.adapters.backward_passes import merged
from minigrad.testing.adapters.layers import call_of
from minigrad.testing.adapters.libraries import Library, library_for
from minigrad.testing.arguments import FlatArguments, Function, paths_of
from minigrad.tree import Nest


class Subject:
    """f as a pure function of `args`. For a layer, those are its inputs and then its weights.

    As in `gradcheck`, every float among them gets a gradient, unless its argument is named in `constant`.
    """

    def __init__(
        self,
        f: Any,
        args: Sequence[Nest],
        vjp: Function | None = None,
        jax: bool | Function = False,
        torch: Function | None = None,
        constant: Sequence[int | str] = (),
    ) -> None:
        self.vjp, self.jax, self.torch = vjp, jax, torch
        for name, given in {"vjp": vjp, "torch": torch}.items():
            if not (given is None or callable(given)):
                raise TypeError(f"{name}= takes a function that you have written, not {given!r:.40}")
        if type(library_for(f, args, None)) is not Library:
            raise TypeError("f and its arguments must be NumPy's. To time a torch version of f too, pass it as torch=")
        call, self.layer = call_of(f, args, Library(), vjp)
        self.f = mg.pure(call.f) if self.layer else call.f  # each call works on a new copy of the layer
        self._arguments = FlatArguments(call.args, call.names, paths_of(constant, call.names) + call.constant)
        self.varied = self._arguments.varied  # for each leaf of the arguments
        self.dtypes = [slot.array.dtype for slot in self._arguments.slots]

    @property
    def is_by_hand(self) -> bool:
        """Whether it comes with a backward pass."""
        return self.vjp is not None or self.layer is not None

    def routes(self) -> list[str]:
        """The routes that run unless others are asked for."""
        optional = {"by hand": self.is_by_hand, "jax": self.jax, "torch": self.torch is not None}
        return ["graph", "jit", *(name for name, is_given in optional.items() if is_given)]

    def args(self) -> tuple[Nest, ...]:
        """New copies, so that nothing that runs can change the caller's."""
        return self._arguments.build(self._arguments.x)

    def merged(self, floats: Sequence[Any], others: Sequence[Any]) -> tuple[Nest, ...]:
        """Arguments whose leaves are `others`, but for those that get a gradient."""
        return merged(self._arguments.tree, self.varied, floats, others)

    def as_gradients(self, floats: Sequence[Any]) -> tuple[Nest, ...]:
        """One gradient for each of `floats`, nested as a hand-written backward pass would give them."""
        return self.merged(floats, [None] * len(self.varied))

    def named(self, gradients: Nest) -> dict[str, np.ndarray]:
        """What a backward pass gave, by the name of each array."""
        flat = self._arguments.flatten(gradients)[0]
        return {slot.name: flat[slot.span].reshape(slot.array.shape) for slot in self._arguments.slots}
