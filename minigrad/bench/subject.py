"""What is measured: a function, a layer or a torch module, with its arguments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import minigrad as mg
from minigrad.testing.adapters.backward_passes import merged
from minigrad.testing.adapters.layers import call_of
from minigrad.testing.adapters.libraries import Jax, PreparedCall, Torch, as_dtype, library_for
from minigrad.testing.arguments import FlatArguments, Function, is_float, paths_of
from minigrad.tree import Nest, leaves, tree_map


class Subject:
    """f as a pure function of `args`. For a layer, those are its inputs and then its weights.

    As in `gradcheck`, every float among them gets a gradient, unless its argument is named in `constant`.
    If f is written in torch, it is its own torch version, and "torch" is its only route.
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
        library = library_for(f, args, None)
        if isinstance(library, Jax):
            raise TypeError("f and its arguments must be NumPy's or torch's. Pass a JAX version of f as jax=")
        self.is_torch_only = isinstance(library, Torch)
        if isinstance(library, Torch):
            if vjp or jax or not (torch is None or torch is f):
                raise TypeError(
                    "vjp=, jax= and torch= go with a NumPy f and NumPy arguments, but these are torch's. "
                    "Leave them out to time f by itself"
                )
            call, self.layer = _torch_call(library, f, args), None
            self.torch = call.f
        else:
            call, self.layer = call_of(f, args, library, vjp)
        self.f = mg.pure(call.f) if self.layer else call.f  # each call works on a new copy of the layer
        held = paths_of(constant, call.names) + call.constant
        self._arguments = FlatArguments(call.args, call.names, held, needs_floats=not self.is_torch_only)
        self.varied = self._arguments.varied  # for each leaf of the arguments
        self.dtypes = [slot.array.dtype for slot in self._arguments.slots]

    @property
    def is_by_hand(self) -> bool:
        """Whether it comes with a backward pass."""
        return self.vjp is not None or self.layer is not None

    def routes(self) -> list[str]:
        """The routes that run unless others are asked for."""
        if self.is_torch_only:
            return ["torch"]
        return ["graph", "jit", *["by hand"] * (self.layer is not None), *self._given_routes()]

    def main_route(self) -> str:
        """The route that runs the code which the caller brought, or "jit" if there is only f."""
        given = self._given_routes()
        if len(given) > 1:
            raise TypeError(f"passes runs one route. Choose it with {' or '.join(f'route={name!r}' for name in given)}")
        return given[0] if given else self.routes()[-1]

    def _given_routes(self) -> list[str]:
        optional = {"by hand": self.vjp is not None, "jax": self.jax, "torch": self.torch is not None}
        return [name for name, is_given in optional.items() if is_given]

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
        if not self._arguments.slots:  # such as an embedding's, which are all integers
            return {}
        flat = self._arguments.flatten(gradients)[0]
        return {slot.name: flat[slot.span].reshape(slot.array.shape) for slot in self._arguments.slots}


def _torch_call(library: Torch, f: Any, args: Sequence[Nest]) -> PreparedCall:
    """A module is timed as it is: its parameters stay inside it, and NumPy's floats take their dtype."""
    torch = library.torch
    is_module = isinstance(f, torch.nn.Module)
    parameters = [*f.parameters()] if is_module else []
    tensors = [x for x in leaves(args) if torch.is_tensor(x)]
    if devices := {x.device.type for x in tensors + parameters} - {"cpu"}:
        raise ValueError(f"only the CPU is timed, but some tensors are on {min(devices)}. Move them with .cpu()")
    if not tensors and (dtype := next((w.dtype for w in parameters if w.is_floating_point()), None)):
        args = tree_map(lambda x: x.astype(as_dtype(dtype)) if isinstance(x, np.ndarray) and is_float(x) else x, args)
    call, _ = call_of(f.forward if is_module else f, args, library, None)
    return replace(call, f=f) if is_module else call
