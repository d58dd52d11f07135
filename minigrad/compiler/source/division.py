"""Division with a remainder, with NumPy's results for every sign, for 0 and for infinity."""

from minigrad.compiler.source.builder import Vector, select
from minigrad.compiler.source.maths.floats import copysign
from minigrad.compiler.source.maths.library import call_library


def _truncating(x: Vector, y: Vector) -> tuple[Vector, Vector]:
    """The quotient of integers, rounded towards 0, and the remainder. Both are 0 where y is."""
    signed = x.dtype.kind == "i"
    would_trap = (y == 0) | (y == -1) if signed else y == 0  # the lowest integer over -1 overflows
    divisor = select(would_trap, 1, y)
    quotient = x.builder.vector(f"{'sdiv' if signed else 'udiv'} {x}, {divisor.name}", x.dtype)
    return select(would_trap, x * y, quotient), x - quotient * divisor


def fmod(x: Vector, y: Vector) -> Vector:
    """The remainder that has the sign of x."""
    return call_library("fmod", x, y) if x.dtype.kind == "f" else _truncating(x, y)[1]


def _has_other_sign(rest: Vector, y: Vector) -> Vector:
    return (rest != 0) & ((rest < 0) ^ (y < 0))


def remainder(x: Vector, y: Vector) -> Vector:
    """The remainder that has the sign of y."""
    rest = fmod(x, y)
    rest = select(_has_other_sign(rest, y), rest + y, rest)
    return copysign(rest, y) if x.dtype.kind == "f" else rest


def floor_divide(x: Vector, y: Vector) -> Vector:
    if x.dtype.kind != "f":
        quotient, rest = _truncating(x, y)
        return select(_has_other_sign(rest, y), quotient - 1, quotient)
    rest, ratio = fmod(x, y), x / y
    quotient = (x - rest) / y  # a whole number, but for rounding
    quotient = select(_has_other_sign(rest, y), quotient - 1, quotient)
    whole = quotient.intrinsic("floor")
    return select(y == 0, ratio, copysign(select(quotient - whole > 0.5, whole + 1, whole), ratio))
