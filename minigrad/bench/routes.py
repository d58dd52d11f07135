"""The routes: each is one way to run a function's forward pass, and then its backward pass."""

import os
from contextlib import AbstractContextManager
from copy import deepcopy
from functools import partial
from itertools import accumulate, compress
from typing import Any
from unittest.mock import patch

import numpy as np

import minigrad as mg
from minigrad.bench.memory import peak_bytes
from minigrad.bench.subject import Subject
from minigrad.engine import mode
from minigrad.interop import as_jax
from minigrad.testing.adapters.backward_passes import by_hand, first_changed
from minigrad.testing.adapters.libraries import Jax, Library, Pullback, Torch, Untouched
from minigrad.testing.arguments import Function
from minigrad.tree import Nest, leaves, pairs, refill, tree_map


class Route:
    """`forward` and the pullback that it gives are what is timed, so they convert nothing and wait for their work."""

    def __init__(self, subject: Subject, library: Library) -> None:
        self.subject, self.library, self.args = subject, library, subject.args()

    def forward(self) -> tuple[Nest, Pullback]:
        """The output, and the function from `upstream(g)` to the gradients."""
        raise NotImplementedError

    def mode(self) -> AbstractContextManager[Any]:
        """The setting in which all the other methods must be called."""
        return self.library.mode(self.args)

    def upstream(self, out: Nest, g: Nest) -> Any:
        """What the pullback takes, for NumPy arrays g that are nested as the output is."""
        return tree_map(lambda _, part: self.library.from_numpy(part), out, g)

    def gradients(self, given: Any) -> Nest:
        """What the pullback gave, nested as the arguments are."""
        return self.subject.as_gradients(given)

    def all_gradients(self, given: Any) -> Nest:
        """The same, and then those of any weights that are not among the arguments."""
        return self.gradients(given)

    def peak_bytes(self, upstream: Any) -> int:
        return peak_bytes(partial(self.both, upstream))

    def both(self, upstream: Any) -> tuple[Nest, Any]:
        out, pullback = self.forward()
        return out, pullback(upstream)

    def _converted(self) -> tuple[list[Any], list[Any]]:
        """As the library's arrays: the leaves that get a gradient, and all the leaves."""
        given = [np.asarray(x) if is_varied else x for is_varied, x in zip(self.subject.varied, leaves(self.args))]
        every = [self.library.from_numpy(x) if isinstance(x, np.ndarray | Untouched) else x for x in given]
        return [*compress(every, self.subject.varied)], every


class AsWritten(Route):
    """minigrad's gradient of f. Only the `scan` and `jit` that f itself calls are compiled."""

    def __init__(self, subject: Subject, f: Function | None = None) -> None:
        super().__init__(subject, Library())
        self._f, self._leaves, self._floats = f or subject.f, leaves(self.args), self._converted()[0]

    def forward(self) -> tuple[Nest, Pullback]:
        out, pullback = mg.vjp(lambda *floats: self._f(*self.subject.merged(floats, self._leaves)), *self._floats)
        return out, pullback


class Uncompiled(AsWritten):
    """The same with nothing compiled, so that each op is a node of the graph."""

    def mode(self) -> AbstractContextManager[Any]:
        return mode.using(mode.current()._replace(compiles=False))


class Jit(AsWritten):
    def __init__(self, subject: Subject) -> None:
        super().__init__(subject, mg.jit(subject.f))


class ByHand(Route):
    """f on plain arrays, and then its `vjp`."""

    def __init__(self, subject: Subject, vjp: Function) -> None:
        super().__init__(subject, Library())
        subject.f(*(trial := subject.args()))
        self._linearize = by_hand(subject.f, vjp, on_copies=first_changed(trial, self.args) is not None)

    def forward(self) -> tuple[Nest, Pullback]:
        return self._linearize(*self.args)

    def gradients(self, given: Any) -> Nest:
        return given


class OwnBackward(Route):
    """A layer's own `forward` and `backward`, on one copy of it."""

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject, Library())
        assert subject.layer is not None
        self._pure, self._copy = subject.layer, deepcopy(subject.layer.layer)

    def forward(self) -> tuple[Nest, Pullback]:
        out = self._copy.forward(*self.args[: self._pure.count])
        return out, partial(self._pure.call_backward, self._copy, out)

    def gradients(self, given: Any) -> Nest:
        return self._pure.gradients(self._copy, self.args, given)


class WithJax(Route):
    """Each pass under a `jax.jit` of its own."""

    library: Jax

    def __init__(self, subject: Subject, f: Function) -> None:
        super().__init__(subject, Jax())
        self._jax, self._layout = self.library.jax, None

        def of_floats(*floats: Any) -> list[Any]:  # JAX would sort the keys of a dict
            out = f(*subject.merged(floats, others))
            self._layout = tree_map(lambda _: 0, out)
            return leaves(out)

        with self.mode():
            self._floats, others = self._converted()
            self._forward = self._jax.jit(partial(self._jax.vjp, of_floats)).lower(*self._floats).compile()
        self._backward = self._jax.jit(lambda pullback, g: pullback(g))

    def forward(self) -> tuple[Nest, Pullback]:
        wait = self._jax.block_until_ready
        ys, pullback = wait(self._forward(*self._floats))
        return refill(self._layout, ys), lambda g: wait(self._backward(pullback, g))

    def upstream(self, out: Nest, g: Nest) -> Any:
        return [self.library.seed(y, dy) for y, dy in pairs(out, g)]

    def peak_bytes(self, upstream: Any) -> int:
        """XLA plans all its memory when it compiles, and says how much that is."""
        backward = self._backward.lower(self._forward(*self._floats)[1], upstream).compile()
        first, second = self._forward.memory_analysis(), backward.memory_analysis()
        later = second.temp_size_in_bytes + second.output_size_in_bytes
        return first.output_size_in_bytes + max(first.temp_size_in_bytes, later)


class WithTorch(Route):
    """The backward pass reaches the parameters that f uses, as in training, but leaves their `grad` alone.

    With `again`, a pullback can be called many times, and so frees nothing as it goes.
    """

    library: Torch

    def __init__(self, subject: Subject, f: Any, again: bool) -> None:
        super().__init__(subject, Torch())
        is_module = isinstance(f, self.library.torch.nn.Module)
        self._f, self._again = self._with_own_buffers(f) if is_module else f, again
        self._floats, others = self._converted()
        self._tensors = subject.merged([x.requires_grad_() for x in self._floats], others)
        own = [w for w in self._f.parameters() if w.requires_grad] if is_module else []
        with self.mode():
            used = self.library.parameters_behind(self._f(*self._tensors))
        self._sources = [*self._floats, *dict.fromkeys(own + used)]
        if not self._sources:
            raise TypeError("f has no backward pass to time: no argument and no parameter needs a gradient")

    def _with_own_buffers(self, module: Any) -> Any:
        """A module that shares its parameters with this one, and whose running statistics are its own."""
        if not [*module.buffers()]:
            return module
        attributes = [x for part in module.modules() for x in vars(part).values() if self.library.torch.is_tensor(x)]
        return deepcopy(module, {id(x): x for x in [*module.parameters(), *attributes]})

    def forward(self) -> tuple[Nest, Pullback]:
        out = self._f(*self._tensors)
        return out, partial(self.library.pull_back, out, self._sources, retain_graph=self._again)

    def all_gradients(self, given: Any) -> Nest:
        return *self.gradients(given), *given[len(self._floats) :]

    def peak_bytes(self, upstream: Any) -> int:
        """torch's profiler tells of each block of memory that is taken or given back."""
        quiet = patch.dict(os.environ, KINETO_LOG_LEVEL="6")  # or it writes to standard error that it has started
        with quiet, self.library.torch.autograd.profiler.profile(profile_memory=True) as profiler:
            self.both(upstream)
        events = sorted(profiler.kineto_results.events(), key=lambda event: event.start_ns())
        return max(accumulate((event.nbytes() for event in events if event.name() == "[memory]"), initial=0))


def route_named(name: str, subject: Subject, again: bool = False) -> Route:
    """`again` asks for a pullback that can be called many times."""
    if subject.is_torch_only and name != "torch":
        raise ValueError(f"f is torch code, so its only route is 'torch', not {name!r}")
    match name:
        case "graph":
            return Uncompiled(subject)
        case "as written":
            return AsWritten(subject)
        case "jit":
            return Jit(subject)
        case "by hand" if subject.is_by_hand:
            return ByHand(subject, subject.vjp) if subject.vjp else OwnBackward(subject)
        case "jax" if subject.jax:
            return WithJax(subject, subject.jax if callable(subject.jax) else as_jax(subject.f))
        case "torch" if subject.torch is not None:
            return WithTorch(subject, subject.torch, again)
    raise ValueError(
        f"there is no route {name!r} here. There are 'graph', 'jit' and 'as written'; "
        "'by hand' needs vjp= or a layer, 'jax' needs jax=True, and 'torch' needs torch="
    )
