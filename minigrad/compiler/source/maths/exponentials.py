"""The exponential and its relatives. All begin by writing x as n log(2) + r, so that exp(x) = 2**n exp(r)."""

import math

from minigrad.compiler.source.builder import Vector, select
from minigrad.compiler.source.maths.coefficients import COTH, EXP, SINH
from minigrad.compiler.source.maths.floats import (
    Coefficients,
    at_most,
    bias,
    by_width,
    clamp,
    copysign,
    fabs,
    fraction_bits,
    nearest_whole,
    odd_series,
    polynomial,
)

LN2 = math.log(2)


def ln2_parts(x: Vector) -> tuple[float, float]:
    """Two numbers that add up to log(2). The first is short, so that its multiples are exact."""
    high = by_width(x, 0.693359375, 0.6931471803691238)
    return high, by_width(x, -2.1219444005469057e-4, 1.9082149292705877e-10)


def _remainder(x: Vector, n: Vector) -> Vector:
    high, low = ln2_parts(x)
    return x - n * high - n * low


def _two_to(biased: Vector, like: Vector) -> Vector:
    """The float with this stored exponent. The lowest gives 0, and the highest gives infinity."""
    return (biased << fraction_bits(like)).view(like.dtype)


def _small_exp(r: Vector, table: Coefficients = EXP) -> Vector:
    return (polynomial(r, table) * r + 1) * r + 1


def _scaled_exp(r: Vector, twice_biased: Vector) -> Vector:
    """2**n exp(r). The scaling takes two steps, so as to reach both infinity and the denormal numbers."""
    half = twice_biased >> 1
    return _small_exp(r) * _two_to(half, r) * _two_to(twice_biased - half, r)


def _in_range(x: Vector) -> Vector:
    """At the lower limit 2**n comes out as 0. That spares a masked softmax the slowness of underflow."""
    return clamp(x, by_width(x, -175, -1417), by_width(x, 100, 720))


def exp(x: Vector, doublings: int = 0) -> Vector:
    """exp(x) * 2**doublings."""
    x = _in_range(x)
    n, twice_biased = nearest_whole(x, 1 / LN2, 2 * bias(x) + doublings)
    return _scaled_exp(_remainder(x, n), twice_biased)


def exp_of_sum(high: Vector, low: Vector) -> Vector:
    """exp(high + low), without rounding the sum. `low` is below 1/2 in size."""
    high = _in_range(high)
    n, twice_biased = nearest_whole(high + low, 1 / LN2, 2 * bias(high))
    ln2_high, ln2_low = ln2_parts(high)
    return _scaled_exp((high - n * ln2_high) + (low - n * ln2_low), twice_biased)


def exp2(x: Vector) -> Vector:
    x = clamp(x, -2 * bias(x), 2 * bias(x))
    n, twice_biased = nearest_whole(x, 1, 2 * bias(x))
    return _scaled_exp((x - n) * LN2, twice_biased)


def rough_exp2(x: Vector) -> Vector:
    """For a float64, with the digits and the range that a float32 result needs."""
    x = clamp(x, -200, 200)
    n, biased = nearest_whole(x, 1, bias(x))
    return _small_exp((x - n) * LN2, {8: EXP[4]}) * _two_to(biased, x)


def expm1(x: Vector) -> Vector:
    clamped = clamp(x, -40, by_width(x, 89, 710))
    n, biased = nearest_whole(clamped, 1 / LN2, bias(x) - 1)
    r, scale = _remainder(clamped, n), _two_to(biased, x)  # half of 2**n, which itself may overflow
    half = scale * (r * r * polynomial(r, EXP) + r) + (scale - 0.5)
    return select(fabs(x) < 2.0**-60, x, half + half)


def cosh(x: Vector) -> Vector:
    half = exp(fabs(x), doublings=-1)
    return half + 0.25 / half


def sinh(x: Vector) -> Vector:
    size = fabs(x)
    half = exp(size, doublings=-1)
    return copysign(select(size < 1, odd_series(size, SINH), half - 0.25 / half), x)


# tanh and sigmoid have to divide anyway, so they take exp(2r) as the fraction (q + r) / (q - r), where q = r / tanh(r).
# That needs less than half as many terms as a polynomial for exp.


def tanh(x: Vector) -> Vector:
    size = at_most(fabs(x), 20)
    n, biased = nearest_whole(size, 2 / LN2, bias(x) - 1)
    r = size - n * (LN2 / 2)  # where this loses digits, tanh is too flat to show it
    square = r * r
    q = square * polynomial(square, COTH) + 1
    above = (_two_to(biased, x) - 0.5) * (q + r) + r  # (exp(2x) - 1) (q - r) / 2
    return copysign(above / (above + (q - r)), x)


_DOUBLED_COTH = {width: [2 * c / 4 ** (k + 1) for k, c in enumerate(terms)] for width, terms in COTH.items()}


def sigmoid(x: Vector) -> Vector:
    """A result that would be denormal may come out as 0."""
    x = clamp(x, by_width(x, -88.7, -709.7), 40)  # at the lower limit 2**-n is infinite
    minus_n, biased = nearest_whole(x, -1 / LN2, bias(x))
    r = _remainder(x, -minus_n)
    square = r * r
    q = square * polynomial(square, _DOUBLED_COTH) + 2  # r / tanh(r / 2)
    above = q + r
    return above / (_two_to(biased, x) * (q - r) + above)
