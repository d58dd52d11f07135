"""Each elementwise op as instructions, by the op's name.

Compiled code cannot raise an error. Where NumPy would, the op adds a condition to the builder's alarms. Whatever a lane
holds, no op traps or leaves its result undefined.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache
from inspect import Parameter, signature

import numpy as np

from minigrad.compiler.source import division
from minigrad.compiler.source.builder import BOOL, F16, F32, I64, Builder, Vector, select
from minigrad.compiler.source.conversions import convert
from minigrad.compiler.source.maths import error_function, exponentials, floats, logarithms, powers, trigonometry
from minigrad.compiler.source.maths.library import call_library

Table = dict[str, Callable[..., Vector]]


def _same(x: Vector) -> Vector:
    return x


def _alarm_if(x: Vector, condition: Vector) -> Vector:
    x.builder.alarms.append(condition)
    return x


def _checked_ids(ids: Vector, count: Vector) -> Vector:
    """The code runs on after an alarm, so an id that is out of range becomes 0."""
    wide = convert(ids, I64)
    is_outside = (wide < 0) | (wide >= convert(count, I64))
    return _alarm_if(select(is_outside, 0, ids), is_outside)


def _integer_power(x: Vector, y: Vector) -> Vector:
    """By repeated squaring, for each bit of y."""
    result = _alarm_if(x.like(1), y < 0)
    for bit in range(8 * y.dtype.itemsize):
        result, x = select((y >> bit) & 1 == 0, result, result * x), x * x
    return result


def _integer_reciprocal(x: Vector) -> Vector:
    """What NumPy gives for 0 depends on the processor, so that case is left to NumPy."""
    return _alarm_if(select(ON_WHOLE["absolute"](x) == 1, x, 0), x == 0)


def _shift(shift: Callable[[Vector, Vector], Vector]) -> Callable[[Vector, Vector], Vector]:
    """In NumPy, a count that is negative or too large shifts every bit out. In LLVM, its result is undefined."""

    def shifted(x: Vector, count: Vector) -> Vector:
        most = x.like(8 * x.dtype.itemsize - 1)
        is_outside = (count < 0) | (count > most)
        return shift(shift(x, select(is_outside, most, count)), convert(is_outside, x.dtype))

    return shifted


def _sign(x: Vector) -> Vector:
    return select(x > 0, 1, select(x < 0, -1, select(x == 0, 0, x)))


def _rounded(opcode: str) -> Callable[[Vector, Vector], Vector]:
    """The instruction on its own. Joined with its neighbour, `a * a - a * a` would not be 0, as it is in NumPy."""
    return lambda x, y: x.builder.vector(f"{opcode} {x}, {y.name}", x.dtype)


def _logical(combine: Callable[[Vector, Vector], Vector]) -> Callable[[Vector, Vector], Vector]:
    return lambda x, y: combine(convert(x, BOOL), convert(y, BOOL))


# These only pass elements on, so they take any mixture of dtypes, and float16 as it is.
PASSING: Table = {
    "astype": _same,
    "stop_gradient": _same,
    "where": lambda condition, x, y: select(condition, x, y),
    "alarm_if": _alarm_if,
    "checked_ids": _checked_ids,
}
ON_ALL: Table = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
    "logical_not": lambda x: x == 0,
    "isnan": lambda x: x != x,
    # The test for NaN is on y, where it folds away for a constant and does not hold up a running maximum.
    "maximum": lambda x, y: select(y != y, y, floats.at_least(x, y)),
    "minimum": lambda x, y: select(y != y, y, floats.at_most(x, y)),
}
# For the terms of a matrix product or a reduction, whose rounding NumPy does not fix either. The two may be joined.
IN_SUMS: Table = {"product": operator.mul, "plus": operator.add}
ON_NUMBERS: Table = ON_ALL | {
    **IN_SUMS,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": _same,
    "square": lambda x: x * x,
    "sign": _sign,
    "floor_divide": division.floor_divide,
    "remainder": division.remainder,
    "fmod": division.fmod,
}
ON_WHOLE: Table = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "absolute": lambda x: select(x < 0, -x, x),
    "isinf": lambda x: x != x,
    "isfinite": lambda x: x == x,
    **dict.fromkeys(["floor", "ceil", "trunc"], _same),
}
ON_BOOLEANS: Table = ON_ALL | ON_WHOLE
ON_BOOLEANS |= dict.fromkeys(["add", "plus"], operator.or_) | dict.fromkeys(["multiply", "product"], operator.and_)
ON_INTEGERS: Table = ON_NUMBERS | ON_WHOLE | {"power": _integer_power, "reciprocal": _integer_reciprocal}
ON_INTEGERS |= {"left_shift": _shift(operator.lshift), "right_shift": _shift(operator.rshift)}
ON_FLOATS: Table = ON_NUMBERS | {
    "add": _rounded("fadd"),
    "subtract": _rounded("fsub"),
    "multiply": _rounded("fmul"),
    "square": lambda x: _rounded("fmul")(x, x),
    "divide": operator.truediv,
    "reciprocal": lambda x: 1 / x,
    "absolute": floats.fabs,
    "fabs": floats.fabs,
    "sqrt": floats.sqrt,
    "copysign": floats.copysign,
    "signbit": floats.signbit,
    "isinf": lambda x: floats.fabs(x) == math.inf,
    "isfinite": lambda x: floats.fabs(x) < math.inf,
    "heaviside": lambda x, y: select(x == 0, y, select(x > 0, 1, select(x < 0, 0, x))),
    "floor": lambda x: x.intrinsic("floor"),
    "ceil": lambda x: x.intrinsic("ceil"),
    "trunc": lambda x: x.intrinsic("trunc"),
    "rint": lambda x: x.intrinsic("rint"),
    "exp": exponentials.exp,
    "exp2": exponentials.exp2,
    "expm1": exponentials.expm1,
    "sinh": exponentials.sinh,
    "cosh": exponentials.cosh,
    "tanh": exponentials.tanh,
    "sigmoid": exponentials.sigmoid,
    "log": logarithms.log,
    "log2": logarithms.log2,
    "log10": logarithms.log10,
    "log1p": logarithms.log1p,
    "arctanh": logarithms.arctanh,
    "softplus": logarithms.softplus,
    "logaddexp": logarithms.logaddexp,
    "power": powers.power,
    "hypot": powers.hypot,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "tan": trigonometry.tan,
    "arcsin": trigonometry.arcsin,
    "arccos": trigonometry.arccos,
    "arctan": trigonometry.arctan,
    "arctan2": trigonometry.arctan2,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
    "cbrt": lambda x: call_library("cbrt", x),
    "arcsinh": lambda x: call_library("asinh", x),
    "arccosh": lambda x: call_library("acosh", x),
}
BY_KIND = {"b": ON_BOOLEANS, "i": ON_INTEGERS, "u": ON_INTEGERS, "f": ON_FLOATS}
OPS = set(PASSING).union(*BY_KIND.values()) - set(IN_SUMS)
CALLING_THE_LIBRARY = {"cbrt", "arcsinh", "arccosh", "fmod", "remainder", "floor_divide"}


@cache
def can_compute(name: str, dtypes: tuple[np.dtype, ...]) -> bool:
    """Whether `compute` can do this op on arguments of these dtypes."""
    if not all(dtype.kind in BY_KIND and dtype.itemsize <= 8 and dtype.isnative for dtype in dtypes):
        return False
    return name in PASSING or (len(set(dtypes)) == 1 and name in BY_KIND[dtypes[0].kind])


def compute(name: str, args: Sequence[Vector], dtype: np.dtype) -> Vector:
    """The op's result, of this dtype. The arguments already have the dtypes in which NumPy would compute it."""
    if name in PASSING:
        return convert(PASSING[name](*args), dtype)
    args = [convert(x, F32) if x.dtype == F16 else x for x in args]  # as in NumPy, each result is then rounded
    return convert(BY_KIND[args[0].dtype.kind][name](*args), dtype)


@cache
def cost(name: str) -> int:
    """Roughly how many instructions the op takes, on float32."""
    if name in CALLING_THE_LIBRARY:
        return 200
    if name not in ON_FLOATS:
        return 1
    builder, function = Builder(1), ON_FLOATS[name]
    needed = [p for p in signature(function).parameters.values() if p.default is Parameter.empty]
    function(*[Vector(builder, "%x", F32) for _ in needed])
    return max(1, sum("bitcast" not in line for line in builder.lines))


def can_alarm(name: str, dtype: np.dtype) -> bool:
    """If one is missing here, a branch that is not taken may send a call to NumPy, which is slow but right."""
    return name in ("alarm_if", "checked_ids") or (name in ("power", "reciprocal") and dtype.kind != "f")
