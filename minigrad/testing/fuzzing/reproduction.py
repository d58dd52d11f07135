"""A failing example as lines of Python that repeat the failure."""

import ast
import inspect
import linecache
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from types import FrameType
from typing import Any

import numpy as np
from hypothesis.vendor.pretty import pretty

import minigrad
from minigrad.testing.arguments import Function
from minigrad.tree import NESTS


class ByName:
    """f as a function of `names` by position. It gets the first `count` of them so, and the others by name."""

    def __init__(self, f: Function, names: list[str], count: int) -> None:
        self.f, self.names, self.count = f, names, count

    def __call__(self, *args: Any) -> Any:
        return self.f(*args[: self.count], **dict(zip(self.names[self.count :], args[self.count :])))


class Caller:
    """The code that called `fuzz`: its variables, and the text of its call."""

    def __init__(self, frame: FrameType) -> None:
        self.scope = ChainMap(dict(frame.f_locals), frame.f_globals)
        self._place = inspect.getframeinfo(frame, context=0)

    def written(self) -> dict[str, str]:
        """The source of each argument, such as `{"f": "Norm(4)"}`, as far as it can be read."""
        with suppress(SyntaxError):
            for node in ast.walk(ast.parse("".join(linecache.getlines(self._place.filename)))):
                if isinstance(node, ast.Call) and self._is_the_call(node):
                    given = takewhile(lambda arg: not isinstance(arg, ast.Starred), node.args)
                    named = {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
                    return {
                        key: ast.unparse(x) for key, x in (dict(zip(("f", "shapes", "vjp"), given)) | named).items()
                    }
        return {}

    def _is_the_call(self, node: ast.Call) -> bool:
        at = self._place.positions
        is_here = at is not None and (node.end_lineno, node.end_col_offset) == (at.end_lineno, at.end_col_offset)
        return is_here and ast.unparse(node.func).split(".")[-1] == "fuzz"  # a partial of it has other arguments


def spelling(f: Any, scope: Mapping[str, Any], fallback: str) -> str:
    """How a caller with the variables `scope` would write f."""
    if isinstance(f, ByName):
        args = [name if k < f.count else f"{name}={name}" for k, name in enumerate(f.names)]
        inner = spelling(f.f, scope, fallback)
        return f"lambda {', '.join(f.names)}: {f'({inner})' if ' ' in inner else inner}({', '.join(args)})"
    modules = {"np.": vars(np), "np.linalg.": vars(np.linalg), "mg.": vars(minigrad)}
    imported = {f"{name}.": vars(module) for name, module in scope.items() if inspect.ismodule(module)}
    for prefix, names in {**modules, "": scope, **imported}.items():
        if found := [name for name, value in names.items() if value is f and name.isidentifier()]:
            return prefix + (f.__name__ if getattr(f, "__name__", None) in found else found[0])
    if inspect.ismethod(f) and (owner := spelling(f.__self__, scope, "")):  # such as a torch Function's `apply`
        return f"{owner}.{f.__name__}"
    source = pretty(f) if inspect.isfunction(f) else ""
    return source if source.startswith("lambda") and "<unknown>" not in source else fallback


def reproduction(example: Mapping[str, Any], f: Any, options: Mapping[str, Any], caller: Caller) -> str:
    """The lines that call `gradcheck` on this example, as the caller would write them."""
    written, functions = caller.written(), {"f": f} | {key: x for key, x in options.items() if callable(x)}
    spelt = {key: spelling(x, caller.scope, written.get(key, key)) for key, x in functions.items()}
    unknown = [
        key for key, x in functions.items() if key not in written and spelling(x, caller.scope, "") != spelt[key]
    ]
    call, sources = spelt["f"], {key: spelt.get(key) or _literal(x) for key, x in options.items()}
    taken = {"np", "mg"}.union(*map(_variables_in, spelt.values()))
    names = [f"{name}_" if name in taken else name for name in example]
    rows = [
        "import numpy as np",
        *["import minigrad as mg"] * ("mg." in call),
        "from minigrad.testing import gradcheck",
        *(f"# First set {key} to the {key} that you gave to fuzz." for key in unknown),
    ]
    for name, x in zip(names, example.values()):
        rows.append(f"{name} = {_literal(x)}" + (f"  # shape {x.shape}" if isinstance(x, np.ndarray) else ""))
    keywords = [f"{keyword}={source}" for keyword, source in sources.items()]
    return "\n".join([*rows, f"gradcheck({', '.join([call, *names, *keywords])})"])


def _variables_in(source: str) -> set[str]:
    """The names that an expression reads from outside itself."""
    nodes = list(ast.walk(ast.parse(source)))
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    return {node.id for node in nodes if isinstance(node, ast.Name)} - parameters


def _literal(x: Any) -> str:
    """Source that gives x again, if it is made of arrays, numbers, strings, lists, tuples and dicts."""
    if type(x) is dict:
        return "{" + ", ".join(f"{key!r}: {_literal(part)}" for key, part in x.items()) + "}"
    if type(x) in NESTS:
        inside = ", ".join(map(_literal, x))
        return f"[{inside}]" if type(x) is list else f"({inside}{',' * (len(x) == 1)})"
    if isinstance(x, np.ndarray):
        if not x.size:
            return f"np.zeros({x.shape}, np.{x.dtype})"
        numbers = x.astype(str).astype(float) if x.dtype.kind == "f" else x  # 0.1, not 0.10000000149
        return f"np.array({_literal(numbers.tolist())}{f', np.{x.dtype}' * (x.dtype not in (float, int, bool))})"
    return f"float('{x}')" if isinstance(x, float) and not np.isfinite(x) else repr(x)
