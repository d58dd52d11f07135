"""Each elementwise op as instructions, by the op's name."""

import operator
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from minigrad.compiler.source import maths
from minigrad.compiler.source.builder import BOOL, Vector, select


def convert(x: Vector, dtype: np.dtype) -> Vector:
    """`x.astype(dtype)`."""
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        return x != 0
    if x.dtype.kind == dtype.kind == "f":
        return x.convert("fpext" if dtype.itemsize > x.dtype.itemsize else "fptrunc", dtype)
    if dtype.kind == "f":
        return x.convert("sitofp" if x.dtype.kind == "i" else "uitofp", dtype)
    if x.dtype.kind == "f":
        return x.convert("fptosi", dtype)
    if x.dtype != BOOL and dtype.itemsize <= x.dtype.itemsize:
        return x.convert("trunc" if dtype.itemsize < x.dtype.itemsize else "bitcast", dtype)
    return x.convert("sext" if x.dtype.kind == "i" else "zext", dtype)


def _maximum(x: Vector, y: Vector) -> Vector:
    return select((x > y) | (x != x), x, y)


FUNCTIONS: dict[str, Callable[..., Vector]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "negative": operator.neg, "positive": lambda x: x, "square": lambda x: x * x, "reciprocal": lambda x: 1 / x,
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
    "equal": operator.eq, "not_equal": operator.ne, "where": select,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "invert": operator.invert,
    "maximum": _maximum, "minimum": lambda x, y: select((x < y) | (x != x), x, y),
    "absolute": lambda x: x.intrinsic("fabs"), "sqrt": lambda x: x.intrinsic("sqrt"),
    "sign": lambda x: select(x > 0, 1, select(x < 0, -1, x)),
    "isnan": lambda x: x != x, "isinf": lambda x: x.intrinsic("fabs") == np.inf,
    "isfinite": lambda x: x.intrinsic("fabs") < np.inf,
    "exp": maths.exp, "expm1": maths.expm1, "log": maths.log, "log1p": maths.log1p, "tanh": maths.tanh,
    "sigmoid": maths.sigmoid, "sin": lambda x: x.intrinsic("sin"), "cos": lambda x: x.intrinsic("cos"),
    "power": lambda x, y: x.intrinsic("pow", y),
    "alarm_if": lambda x, condition: x.builder.alarms.append(condition) or x, "bitwise_xor": operator.xor,
}  # fmt: skip


@cache
def can_compute(name: str, dtypes: tuple[np.dtype, ...]) -> bool:
    """Whether `compute` can do this op on arguments of these dtypes."""
    return name == "astype" or name in FUNCTIONS


def compute(name: str, args: Sequence[Vector], dtype: np.dtype) -> Vector:
    """The op's result, of this dtype. The arguments already have the dtypes in which NumPy would compute it."""
    return convert(args[0], dtype) if name == "astype" else FUNCTIONS[name](*args)


def cost(name: str) -> int:
    """Roughly how many instructions the op takes."""
    return 20 if name in ("exp", "expm1", "log", "log1p", "tanh", "sigmoid", "sin", "cos", "power") else 1
