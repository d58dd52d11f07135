"""A failing example as lines of Python that repeat the failure."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from hypothesis.vendor.pretty import pretty

import minigrad
from minigrad.testing.strategies import Example


def spelling(f: Any, scope: Mapping[str, Any], fallback: str) -> str:
    """How a caller with the variables `scope` would write f."""
    modules = {"np.": vars(np), "np.linalg.": vars(np.linalg), "mg.": vars(minigrad)}
    imported = {f"{name}.": vars(module) for name, module in scope.items() if inspect.ismodule(module)}
    for prefix, names in {**modules, "": scope, **imported}.items():
        if found := [name for name, value in names.items() if value is f and name.isidentifier()]:
            return prefix + (f.__name__ if getattr(f, "__name__", None) in found else found[0])
    if inspect.ismethod(f) and (owner := spelling(f.__self__, scope, "")):  # such as a torch Function's `apply`
        return f"{owner}.{f.__name__}"
    source = pretty(f) if inspect.isfunction(f) else ""
    return source if source.startswith("lambda") and "<unknown>" not in source else fallback


def reproduction(example: Example, f: str, options: Mapping[str, str]) -> str:
    """The lines that call `gradcheck` on this example. f and the keyword options are given as source."""
    rows = ["import numpy as np", *["import minigrad as mg"] * ("mg." in f), "from minigrad.testing import gradcheck"]
    names = [f"{name}_" if name in (f, *options.values(), "np", "mg") else name for name in example]
    rows += [f"{name} = {_literal(x)}" for name, x in zip(names, example.values())]
    keywords = [f"{keyword}={source}" for keyword, source in options.items()]
    return "\n".join([*rows, f"gradcheck({', '.join([f, *names, *keywords])})"])


def _literal(x: np.ndarray | int) -> str:
    if isinstance(x, int):
        return str(x)
    if not x.size:
        return f"np.zeros({x.shape}, np.{x.dtype})"
    numbers = x.astype(str).astype(float) if x.dtype.kind == "f" else x  # 0.1, not 0.10000000149
    dtype = f", np.{x.dtype}" if x.dtype.kind == "f" and x.dtype != float else ""
    return f"np.array({numbers.tolist()}{dtype})  # shape {x.shape}"
