"""The contenders: each library, in each form that is tried. One is imported only in the process that times it."""

from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name

from benchmarks.problems import Contender

# name: (the package that it needs, its class, the class's options)
CONTENDERS: dict[str, tuple[str, str, dict[str, object]]] = {
    "minigrad": ("minigrad", "ours:Minigrad", {}),
    "minigrad-jit": ("minigrad", "ours:Jit", {}),
    "minigrad-unroll": ("minigrad", "ours:Unroll", {}),
    "torch": ("torch", "with_torch:Torch", {}),
    "torch-loop": ("torch", "with_torch:TorchLoop", {}),
    "torch-plain-loop": ("torch", "with_torch:TorchLoop", {"hoist": False}),
    "mamba-minigrad": ("torch", "mamba:WithMinigrad", {}),
    "mamba-loop": ("torch", "mamba:Plain", {}),
    "mamba-compiled": ("torch", "mamba:Compiled", {}),
    "jax": ("jax", "with_jax:Jax", {"hoist": False}),
    "jax-hoisted": ("jax", "with_jax:Jax", {}),
    "jax-unrolled": ("jax", "with_jax:Jax", {"unroll": 4}),
    "jax-checkpoint": ("jax", "with_jax:Jax", {"checkpoint": True}),
    "autograd": ("autograd", "with_autograd:Autograd", {"hoist": False}),
    "mygrad": ("mygrad", "with_mygrad:MyGrad", {"hoist": False}),
}


def package(name: str) -> str:
    return CONTENDERS[name][0]


def installed(name: str) -> bool:
    return find_spec(package(name)) is not None


@cache
def load(name: str) -> Contender:
    _, path, options = CONTENDERS[name]
    contender = resolve_name(f"{__name__}.{path}")(**options)
    contender.name = name
    return contender
