"""The little language of `fuzz`: "x: N T D, Wx: D 4*H, p: N | positive, ids: N T | <V, axis: axis of x"."""

import ast
import difflib
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
DTYPES = ("float16", "float32", "float64", "bool")
FLAGS = ("nonzero", "broadcast", "constant", "spd", "optional")  # each sets the field of its name
OPTIONS = ("positive", *FLAGS, *DTYPES)
TYPE_NAME = r"(u?int|float|complex)\d*|double|str|scalar"
NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?"
EXAMPLE = "'x: N T D, W: D 4*H, p: N | positive, ids: N T | <V'"


@dataclass
class Spec:
    """One argument. Each of `dims` is an expression in named sizes, or "..." for leading axes that all share."""

    name: str
    dims: list[str]
    between: tuple[float, float] = (-np.inf, np.inf)  # open at both ends
    nonzero: bool = False
    below: str | None = None  # for token ids: the expression that they stay below
    dtype: str | None = None
    broadcast: bool = False
    constant: bool = False
    spd: bool = False  # symmetric and positive definite, in its last two axes
    optional: bool = False
    axis_of: str | None = None  # for an axis: the name of its array
    sizes: list[str] = field(default_factory=list)  # the names that it uses

    @property
    def is_float(self) -> bool:
        return self.axis_of is None and self.below is None and self.dtype != "bool"


def evaluate(expression: str, sizes: Mapping[str, int]) -> int:
    def value(node: Any) -> int:
        if isinstance(node, ast.BinOp):
            return OPERATORS[type(node.op)](value(node.left), value(node.right))
        return sizes[node.id] if isinstance(node, ast.Name) else node.value

    return value(ast.parse(expression, mode="eval").body)


def _names_in(expression: str) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(expression, mode="eval").body))
    except SyntaxError:
        hint = re.sub(r"(\d)([A-Za-z(])", r"\1*\2", expression)
        raise ValueError(f"{expression!r} is not a size" + f"; write {hint!r}" * (hint != expression)) from None
    for node in nodes:
        is_whole = isinstance(node, ast.Constant) and type(node.value) is int
        if not (is_whole or isinstance(node, (ast.BinOp, ast.Name, ast.Load, *OPERATORS))):
            raise ValueError(f"{expression!r} is not a size: use names, whole numbers, +, -, * and //")
    names = [node.id for node in nodes if isinstance(node, ast.Name)]
    if name := next((name for name in names if name in OPTIONS), None):
        raise ValueError(f"{name!r} is an option, so it goes after a bar: '| {name}'")
    if name := next((name for name in names if re.fullmatch(TYPE_NAME, name)), None):
        raise ValueError(
            f"{name!r} is a type, but sizes go here. A scalar is '()', as in 'eps: () | positive constant'. "
            "To pass a Python number, fix it in a lambda, or give fuzz a Hypothesis strategy in place of the shapes"
        )
    return names


def _words(text: str) -> list[str]:
    """Split at spaces, except around operators."""
    return re.sub(r"\s*([-+*/])\s*|([(<])\s+|\s+(\))", lambda m: m[m.lastindex or 0], text).split()


def _apply(option: str, spec: Spec) -> None:
    if option.startswith("<"):
        spec.below = option[1:]
    elif bounds := re.fullmatch(f"({NUMBER})\\.\\.({NUMBER})", option):
        spec.between = max(spec.between[0], float(bounds[1])), float(bounds[2])
    elif option == "positive":
        spec.between = max(spec.between[0], 0), spec.between[1]
    elif option in FLAGS:
        setattr(spec, option, True)
    elif option in DTYPES:
        spec.dtype = option
    else:
        close = "".join(f" (did you mean {word!r}?)" for word in difflib.get_close_matches(option, OPTIONS, 1))
        raise ValueError(f"unknown option {option!r}{close}; there are {', '.join(OPTIONS)}, LOW..HIGH and <SIZE")


def _parse_one(entry: str) -> Spec:
    name, colon, rest = (part.strip() for part in entry.partition(":"))
    if not colon:
        raise ValueError("expected a name, a colon and sizes. Commas go between arguments, and spaces between sizes")
    if not name.isidentifier():
        raise ValueError(f"expected one name before the colon, not {name!r}")
    if ":" in rest:
        raise ValueError("there are two colons. Is a comma missing between two arguments?")
    if re.match(r"axis\s+of\b", rest):
        if len(words := rest.split()) != 3:
            raise ValueError(f"an axis reads '{name}: axis of x', and takes no options")
        return Spec(name, [], axis_of=words[2])
    dims, _, options = rest.partition("|")
    if "," in dims:
        raise ValueError(
            "commas go between arguments, and spaces between sizes. Each argument is one array, so give each part "
            "of a tuple its own name, and fuzz a function that packs them: lambda x, h, c: step(x, (h, c))"
        )
    if dims.count("(") > dims.count(")"):
        raise ValueError("a bracket is left open")
    if not dims.strip():
        raise ValueError(f"expected sizes after the colon. A scalar is '{name}: ()'")
    spec = Spec(name, [] if _words(dims) == ["()"] else _words(dims))
    for option in re.sub(r"<\s*(\w+(?:\s*[-+*/]+\s*\w+)*)", lambda m: "<" + "".join(m[1].split()), options).split():
        _apply(option, spec)
    if not spec.between[0] < spec.between[1]:
        raise ValueError("the range of values is empty")
    if spec.below is not None and (spec.dtype or spec.nonzero or np.isfinite(spec.between).any()):
        raise ValueError(f"'<{spec.below}' means integer ids from 0, so it takes no dtype or range")
    if spec.spd and (len(spec.dims) < 2 or spec.dims[-1] != spec.dims[-2]):
        raise ValueError(f"'spd' means square matrices, such as '{name}: N N | spd'")
    if spec.spd and (spec.broadcast or spec.nonzero or np.isfinite(spec.between).any() or not spec.is_float):
        raise ValueError("'spd' chooses the values itself, so it takes no range and cannot be broadcast")
    if "..." in spec.dims[1:]:
        raise ValueError("'...' stands for leading axes, so it must come first")
    for expression in [*spec.dims, *([] if spec.below is None else [spec.below])]:
        spec.sizes += [] if expression == "..." else _names_in(expression)
    return spec


def _entries(shapes: str) -> list[str]:
    """The text of each argument. A comma within brackets ends none."""
    return re.split(r",(?![^:]*\))", shapes.strip().removesuffix(","))


def parse(shapes: str) -> list[Spec]:
    """The arguments that `shapes` describes. Raises ValueError, naming the entry, if it is malformed."""
    if not isinstance(shapes, str):
        raise TypeError(f"shapes must be a strategy, or a string such as {EXAMPLE}, not {type(shapes).__name__}")
    specs: list[Spec] = []
    for entry in _entries(shapes):
        try:
            spec = _parse_one(entry)
            if any(other.name == spec.name for other in specs):
                raise ValueError(f"{spec.name} is named twice")
        except ValueError as error:
            raise ValueError(f"In shapes, at {entry.strip()!r}: {error}. Shapes read like {EXAMPLE}.") from None
        specs.append(spec)
    with_axes = [spec.name for spec in specs if spec.dims and not spec.optional]
    for spec in specs:
        if spec.axis_of is not None and spec.axis_of not in with_axes:
            raise ValueError(
                f"In shapes, {spec.name} is an axis of {spec.axis_of}, which is not among the arguments that always "
                f"have axes ({', '.join(with_axes) or 'there are none'})."
            )
    return specs
