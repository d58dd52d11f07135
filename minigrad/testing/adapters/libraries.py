"""NumPy, torch and JAX behind one interface. The checker itself works on NumPy arrays only."""

import re
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NoReturn

import numpy as np

import minigrad as mg
from minigrad.testing.arguments import Function, Path, as_numpy, is_float, names_of
from minigrad.testing.verdicts import Inconclusive
from minigrad.tree import leaves, pairs, paths, refill, tree_map

Pullback = Callable[[Any], Any]


@dataclass
class PreparedCall:
    """A function, its arguments as NumPy arrays, their names, and the paths of those that need no gradient."""

    f: Function
    args: list[Any]
    names: list[str]
    constant: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class Untouched:
    """An argument, such as a Python float, that the library does not differentiate. It reaches f as it was given."""

    value: Any
    dtype = None  # a field of a dataclass is a leaf only if it has a dtype, or is a number


class Library:
    """NumPy arrays, differentiated by minigrad's engine. The other libraries override each method."""

    has_layouts = True  # whether the code under test can see how an array lies in memory

    def prepare(self, f: Function, args: Sequence[Any]) -> PreparedCall:
        return PreparedCall(f, list(map(as_numpy, args)), names_of(f, len(args)))

    def from_numpy(self, x: Any) -> Any:
        return x

    def to_numpy(self, x: Any) -> Any:
        return x

    def mode(self, args: Sequence[Any]) -> AbstractContextManager[Any]:
        """The setting in which the library computes faithfully with these NumPy arguments."""
        return nullcontext()

    def vjp(self, f: Function, *floats: Any) -> tuple[Any, Pullback]:
        """f's output, and the function from an upstream gradient to one gradient per argument. It may be nested."""
        out, pullback = mg.vjp(f, *floats)
        return out, pullback

    def outputs_without_gradient(self, forward: Callable[[], Any]) -> list[Path]:
        """The floats in what `forward` returns that f has marked as having no gradient, beside some that have one."""
        return []


class Torch(Library):
    def __init__(self) -> None:
        self.torch = import_module("torch")
        self.device = "cpu"

    def prepare(self, f: Function, args: Sequence[Any]) -> PreparedCall:
        tensors = {path: x for path, x in zip(paths(args), leaves(args)) if self.torch.is_tensor(x)}
        self.device = next((x.device for x in tensors.values()), self.device)
        arrays = self.torch.Tensor if tensors else np.ndarray
        given = tree_map(lambda x: self.to_numpy(x) if isinstance(x, arrays) else Untouched(x), list(args))
        call = PreparedCall(f, given, names_of(f, len(args)))
        if any(x.requires_grad for x in tensors.values()):  # the caller has said which ones, as torch's users do
            call.constant = [path for path, x in tensors.items() if not x.requires_grad]
        if is_torch_op(f):
            owner: Any = getattr(f, "__self__", f)
            names = [name for name in names_of(owner.forward, len(args) + 1) if name != "ctx"]
            call.f, call.names = owner.apply, names[: len(args)]
        return self._with_parameters(f, call) if isinstance(f, self.torch.nn.Module) else call

    def _with_parameters(self, module: Any, call: PreparedCall) -> PreparedCall:
        """A module as a function of its inputs and its parameters, which leaves the module as it is."""
        parameters, count = dict(module.named_parameters()), len(call.args)

        def f(*args: Any) -> Any:
            floats = [x for x in leaves(args) if self.torch.is_tensor(x) and x.is_floating_point()]
            state = {name: x.clone() for name, x in module.named_buffers()} | dict(zip(parameters, args[count:]))
            state = {name: x.to(floats[0].dtype) if x.is_floating_point() else x for name, x in state.items()}
            return self.torch.func.functional_call(module, state, args[:count])

        inputs = [x.dtype for x in leaves(call.args) if is_float(x)]
        weights = [w.astype(np.result_type(w, *inputs)) for w in map(self.to_numpy, parameters.values())]
        frozen = [(i,) for i, p in enumerate(parameters.values(), count) if not p.requires_grad]
        return PreparedCall(
            f, call.args + weights, [*names_of(module.forward, count), *parameters], call.constant + frozen
        )

    def from_numpy(self, x: Any) -> Any:
        if isinstance(x, Untouched):
            return x.value
        return self.torch.from_numpy(x).to(self.device)  # on a CPU it shares x's memory, so changes to it are seen

    def to_numpy(self, x: Any) -> Any:
        if not self.torch.is_tensor(x):
            return x
        if x.is_floating_point() and x.dtype not in (self.torch.float16, self.torch.float32, self.torch.float64):
            _refuse_dtype(x.dtype)
        return x.to_dense().numpy(force=True)

    def mode(self, args: Sequence[Any]) -> AbstractContextManager[Any]:
        return self.torch.enable_grad()

    def vjp(self, f: Function, *floats: Any) -> tuple[Any, Pullback]:
        is_nested = any(x.requires_grad for x in floats)
        inputs = [x.view_as(x) if x.requires_grad else x.detach().requires_grad_() for x in floats]
        out = f(*inputs)
        return out, lambda g: self.pull_back(out, inputs, g, retain_graph=True, create_graph=is_nested)

    def pull_back(self, out: Any, inputs: Sequence[Any], g: Any, **options: bool) -> Any:
        """The gradient of each input. g is nested as the output is, and has None for an output that is not used."""
        live = [(y, dy) for y, dy in pairs(out, g) if dy is not None and self.torch.is_tensor(y) and y.requires_grad]
        if not live:
            return [self.torch.zeros_like(x) for x in inputs]
        ys, dys = zip(*live)
        return self.torch.autograd.grad(ys, inputs, dys, materialize_grads=True, **options)

    def outputs_without_gradient(self, forward: Callable[[], Any]) -> list[Path]:
        with self.torch.enable_grad():
            out = forward()
        floats = {p: y for p, y in zip(paths(out), leaves(out)) if self.torch.is_tensor(y) and y.is_floating_point()}
        marked = [path for path, y in floats.items() if not y.requires_grad]
        return marked if len(marked) < len(floats) else []

    def has_own_jvp(self, out: Any) -> bool:
        """Whether this output came through a `torch.autograd.Function` that defines `jvp`."""
        plain = self.torch.autograd.Function
        return any(getattr(node, "_forward_cls", plain).jvp is not plain.jvp for node in _nodes_behind(out))

    def parameters_behind(self, out: Any) -> list[Any]:
        """Each `nn.Parameter` to which a backward pass from this output sends a gradient."""
        ends = (getattr(node, "variable", None) for node in _nodes_behind(out))
        return [x for x in ends if isinstance(x, self.torch.nn.Parameter)]

    def push_forward(self, f: Function, args: Sequence[Any], directions: Sequence[np.ndarray | None]) -> list[Any]:
        """Forward mode: how fast each of f's outputs moves when the leaves of `args` move in these directions."""
        forward_ad = self.torch.autograd.forward_ad

        def dual(x: Any, v: np.ndarray | None) -> Any:
            return x if v is None else forward_ad.make_dual(x, self.from_numpy(v))

        def rate(y: Any) -> np.ndarray:
            tangent = forward_ad.unpack_dual(y).tangent if self.torch.is_tensor(y) else None
            return np.zeros(np.shape(y)) if tangent is None else self.to_numpy(tangent)

        with forward_ad.dual_level():
            with warnings.catch_warnings(action="ignore"):  # at first use, torch warns about its own imports
                duals = [*map(dual, map(self.from_numpy, leaves(args)), directions)]
            return [*map(rate, leaves(f(*refill(args, duals))))]


def _nodes_behind(out: Any) -> list[Any]:
    """The nodes of torch's graph that lead to this output."""
    nodes, seen = [getattr(y, "grad_fn", None) for y in leaves(out)], dict[Any, None]()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen[node] = None
            nodes += [parent for parent, _ in node.next_functions]
    return list(seen)


class Jax(Library):
    has_layouts = False

    def __init__(self) -> None:
        self.jax = import_module("jax")

    def _is_array(self, x: Any) -> bool:
        """A random key is a JAX array too, but has no NumPy form."""
        is_array = isinstance(x, (self.jax.Array, np.ndarray))
        return is_array and not self.jax.dtypes.issubdtype(x.dtype, self.jax.dtypes.prng_key)

    def prepare(self, f: Function, args: Sequence[Any]) -> PreparedCall:
        given = tree_map(lambda x: self.to_numpy(x) if self._is_array(x) else Untouched(x), list(args))
        return PreparedCall(f, given, names_of(f, len(args)))

    def from_numpy(self, x: Any) -> Any:
        return x.value if isinstance(x, Untouched) else self.jax.numpy.array(x)

    def to_numpy(self, x: Any) -> Any:
        if not self._is_array(x):
            return x
        if self._is_float(x) and x.dtype.type not in (np.float16, np.float32, np.float64):
            _refuse_dtype(x.dtype)
        return np.asarray(x)

    def _is_float(self, x: Any) -> bool:
        return self.jax.numpy.issubdtype(self.jax.numpy.result_type(x), np.floating)

    def mode(self, args: Sequence[Any]) -> AbstractContextManager[Any]:
        is_double = any(is_float(x) and np.result_type(x) == np.float64 for x in leaves(args))
        return self.jax.enable_x64(True) if is_double else nullcontext()  # or JAX would round them to float32

    def vjp(self, f: Function, *floats: Any) -> tuple[Any, Pullback]:
        nests = []

        def flat(*floats: Any) -> list[Any]:  # JAX would sort the keys of a dict
            nests.append(f(*floats))
            return leaves(nests[0])

        ys, pullback = self.jax.vjp(flat, *floats)
        return refill(nests[0], ys), lambda g: pullback(list(map(self.seed, ys, leaves(g))))

    def seed(self, y: Any, dy: Any) -> Any:
        """dy in the form that JAX requires of the gradient of y."""
        if self._is_float(y):
            return self.jax.numpy.asarray(dy, self.jax.numpy.result_type(y))
        return np.zeros(np.shape(y), self.jax.dtypes.float0)


def as_dtype(dtype: Any) -> np.dtype:
    """NumPy's form of a dtype, which may be torch's or JAX's."""
    return np.dtype(str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype)


def _refuse_dtype(dtype: object) -> NoReturn:
    raise Inconclusive(f"{dtype} is too coarse for finite differences. Check the same code in float32 or float64.")


LIBRARIES: dict[str, type[Library]] = {"numpy": Library, "torch": Torch, "jax": Jax}
ARRAY_CLASSES = {"torch": "Tensor", "jax": "Array"}
SIGNS = {"torch": r"\btorch[./\\]|must be Tensor", "jax": r"\b(jax|jnp)[./\\]"}  # in a traceback


def library_behind(error: Exception) -> str | None:
    """The library whose function refused its arguments, if the error or the code that raised it names one."""
    if not isinstance(error, (TypeError, AttributeError)):
        return None
    text = "".join(traceback.format_exception(error))
    return next((name for name, sign in SIGNS.items() if name in sys.modules and re.search(sign, text)), None)


def is_torch_op(f: Any) -> bool:
    """Whether f is a `torch.autograd.Function`, or the `apply` of one."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.autograd.Function in getattr(getattr(f, "__self__", f), "__mro__", ())


def library_for(f: Any, args: Sequence[Any], name: str | None) -> Library:
    """The library of that name, or else the one that f or the arrays among `args` belong to. No other is imported."""
    if name is not None and name not in LIBRARIES:
        raise ValueError(f"library must be one of {', '.join(map(repr, LIBRARIES))}, not {name!r}")
    found = {name} - {None}
    if is_torch_op(f) or ("torch" in sys.modules and isinstance(f, sys.modules["torch"].nn.Module)):
        found.add("torch")
    for library, array_class in ARRAY_CLASSES.items():
        module = sys.modules.get(library)
        if module and any(isinstance(x, getattr(module, array_class)) for x in leaves(args)):
            found.add(library)
    if len(found) > 1:
        raise TypeError(f"One check uses one library, but this one mixes {' and '.join(sorted(map(str, found)))}.")
    return LIBRARIES[next(iter(found), None) or "numpy"]()
