"""The contenders. Each is imported only in the process that times it."""

from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

# name: (the package that it needs, its class)
CONTENDERS = {
    "minigrad": ("minigrad", "ours:Minigrad"),
    "unroll": ("minigrad", "ours:Unroll"),
    "handwritten": ("minigrad", "by_hand:Handwritten"),
    "numpy": ("numpy", "by_hand:Numpy"),
    "torch": ("torch", "with_torch:Torch"),
    "torch-unrolled": ("torch", "with_torch:TorchUnrolled"),
    "jax": ("jax", "with_jax:Jax"),
    "autograd": ("autograd", "with_autograd:Autograd"),
    "mygrad": ("mygrad", "with_mygrad:MyGrad"),
}


def installed(name: str) -> bool:
    return find_spec(CONTENDERS[name][0]) is not None


def load(name: str) -> Any:
    contender = resolve_name(f"{__name__}.{CONTENDERS[name][1]}")()
    contender.name = name
    return contender
