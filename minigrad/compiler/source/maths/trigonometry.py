"""The trigonometric functions and their inverses."""

import math

from minigrad.compiler.source.builder import F32, F64, Vector, select
from minigrad.compiler.source.maths.coefficients import ARCTAN, COS, SIN
from minigrad.compiler.source.maths.floats import (
    bits,
    by_width,
    copysign,
    fabs,
    nearest_whole,
    odd_series,
    polynomial,
    signbit,
    sqrt,
)
from minigrad.compiler.source.maths.library import call_library

# These add up to π/2. All but the last have 33 bits, so that their multiples are exact.
HALF_PI_PARTS = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32)


def _quarter_turns(x: Vector) -> tuple[Vector, Vector, Vector]:
    """With |x| = n π/2 + r: an integer with the low bits of n, sin(r) and cos(r)."""
    size = fabs(x)
    n, turns = nearest_whole(size, 2 / math.pi)
    if x.dtype == F32:
        r, n = size.convert("fpext", F64), n.convert("fpext", F64)
        r = (r - n * HALF_PI_PARTS[0] - n * sum(HALF_PI_PARTS[1:])).convert("fptrunc", F32)
    else:
        r = size
        for part in HALF_PI_PARTS:
            r = r - n * part
    square = r * r
    return turns, odd_series(r, SIN), square * polynomial(square, COS) + 1


def _sine_after(turns: Vector, sine: Vector, cosine: Vector) -> Vector:
    """The sine of an angle that is so many quarter turns further on."""
    return _negated_by((turns << 8 * turns.dtype.itemsize - 2).view(sine.dtype), select(turns & 1 == 0, sine, cosine))


def _negated_by(sign: Vector, x: Vector) -> Vector:
    """x, or -x where `sign` has its sign bit set."""
    return (bits(x) ^ (bits(sign) & 1 << 8 * x.dtype.itemsize - 1)).view(x.dtype)


def _unless_huge(name: str, x: Vector, result: Vector) -> Vector:
    """Reducing a huge angle takes hundreds of digits of π, so that is left to the C library."""
    return call_library(name, x, unless=(~(fabs(x) > by_width(x, 1e5, 1e6)), result))


def sin(x: Vector) -> Vector:
    return _unless_huge("sin", x, _negated_by(x, _sine_after(*_quarter_turns(x))))


def cos(x: Vector) -> Vector:
    turns, sine, cosine = _quarter_turns(x)
    return _unless_huge("cos", x, _sine_after(turns + 1, sine, cosine))


def tan(x: Vector) -> Vector:
    turns, sine, cosine = _quarter_turns(x)
    is_even = turns & 1 == 0
    return _unless_huge("tan", x, _negated_by(x, select(is_even, sine, -cosine) / select(is_even, cosine, sine)))


def _first_quadrant(y: Vector, x: Vector) -> Vector:
    """The angle of a point with no negative coordinate. It is NaN if both are 0, or both infinite."""
    is_steep = y > x
    angle = odd_series(select(is_steep, x, y) / select(is_steep, y, x), ARCTAN)
    return select(is_steep, math.pi / 2 - angle, angle)


def arctan(x: Vector) -> Vector:
    return copysign(_first_quadrant(fabs(x), x.like(1)), x)


def arctan2(y: Vector, x: Vector) -> Vector:
    height, width = fabs(y), fabs(x)
    angle = select(height == width, select(y == 0, 0, math.pi / 4, like=x), _first_quadrant(height, width))
    return copysign(select(signbit(x), math.pi - angle, angle), y)


def _other_side(x: Vector) -> Vector:
    """sqrt(1 - x²)."""
    return sqrt((1 - x) * (1 + x))


def arcsin(x: Vector) -> Vector:
    return copysign(_first_quadrant(fabs(x), _other_side(x)), x)


def arccos(x: Vector) -> Vector:
    return arctan2(_other_side(x), x)
