"""NumPy's elementwise functions on vectors, under NumPy's names.

They have no branches, are accurate to a few units in the last place, and treat NaN and infinity as NumPy does.
"""

import math
from collections.abc import Sequence
from typing import Any

from numpy.polynomial import Chebyshev, Polynomial

from minigrad.compiler.kernels.vectors import V, select, vectorised

LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469058277e-4  # the first is short, so its multiples are exact
INF = math.inf


def _format(x: V) -> tuple[int, int]:
    """The bits in the fraction, and the bias of the exponent."""
    return (23, 127) if x.single else (52, 1023)


def _clamp(x: V, low: float, high: float) -> V:
    """NaN fails both tests, and passes through. Written this way, each line is one instruction on x86."""
    x = select(x.like(high) < x, high, x)
    return select(x.like(low) > x, low, x)


def _polynomial(x: V, coefficients: Sequence[float]) -> V:
    """Horner's scheme. The coefficients begin with the constant term."""
    total = x.like(coefficients[-1])
    for c in reversed(coefficients[:-1]):
        total = total * x + c
    return total


def _exp_series(single: bool) -> Any:
    """(exp(r) - 1 - r) / r**2 for |r| up to log(2) / 2: the Taylor series, less its smallest Chebyshev terms."""
    reach = [-math.log(2) / 2, math.log(2) / 2]
    taylor = Polynomial([1 / math.factorial(k) for k in range(2, 20)])
    return taylor.convert(reach, Chebyshev).truncate(5 if single else 11).convert(kind=Polynomial).coef.tolist()


def _reduced(x: V) -> tuple[V, V]:
    """n and a small r with exp(x) = 2**n * exp(r). n comes in the low bits of an integer, with the bias added."""
    fraction, bias = _format(x)
    rounder = x.like(1.5 * 2**fraction + bias)  # adding it leaves the nearest integer in the low bits
    shifted = x.llvm("fmuladd", 1 / math.log(2), rounder)
    n = shifted - rounder
    return shifted.bits(), x - n * LN2_HIGH - n * LN2_LOW


def _two_to(n: V, like: V) -> V:
    return like.from_bits(n << _format(like)[0])


def _small_exp(r: V) -> V:
    return _polynomial(r, [1, 1, *_exp_series(r.single)])


def _small_expm1(x: V) -> V:
    """For x at most 80."""
    n, r = _reduced(x)
    scale = _two_to(n, x)
    return scale * (r + r * r * _polynomial(r, _exp_series(r.single))) + (scale - 1)


@vectorised
def exp(x: V) -> V:
    n, r = _reduced(_clamp(x, -105, 90) if x.single else _clamp(x, -750, 711))
    n = n + _format(x)[1]
    half = n >> 1  # in two steps, to reach infinity and the denormals
    return _small_exp(r) * _two_to(half, x) * _two_to(n - half, x)


@vectorised
def expm1(x: V) -> V:
    return select(x > 40, exp(x), _small_expm1(_clamp(x, -40, 40)))


@vectorised
def tanh(x: V) -> V:
    size = abs(x)
    e = _small_expm1(select(x.like(20) < size, 20, size) * 2)
    return (e / (e + 2)).llvm("copysign", x)


@vectorised
def sigmoid(x: V) -> V:
    n, r = _reduced(_clamp(x, -88 if x.single else -709, 40))  # at the bottom, 2**n comes out as 0
    scale, rest = _two_to(n, x), _small_exp(r)
    return scale * rest / scale.llvm("fmuladd", rest, 1)


@vectorised
def log(x: V) -> V:
    fraction, bias = _format(x)
    tiny = x < 2.0 ** (1 - bias)
    bits = select(tiny, x * 2.0**fraction, x).bits()
    e = (bits - x.like(math.sqrt(0.5)).bits()) >> fraction
    m = x.from_bits(bits - (e << fraction))  # x = 2**e * m, with m within a factor sqrt(2) of 1
    rounder = x.like(1.5 * 2**fraction)
    n = x.from_bits(e + rounder.bits()) - rounder - select(tiny, fraction, 0, x)
    s = (m - 1) / (m + 1)
    series = _polynomial(s * s, [2 / k for k in range(3, 11 if x.single else 23, 2)])
    result = n * LN2_HIGH + (s * 2 + (s * s * s * series + n * LN2_LOW))
    return select((x > 0) & (x < INF), result, select(x == 0, -INF, select(x < 0, math.nan, x)))


@vectorised
def log1p(x: V) -> V:
    u = x + 1
    return select((u == 1) | (u == INF), x, log(u) * (x / (u - 1)))  # the ratio corrects the rounding of u


@vectorised
def maximum(x: V, y: V) -> V:
    return select((x > y) | (x != x), x, y)


@vectorised
def minimum(x: V, y: V) -> V:
    return select((x < y) | (x != x), x, y)


@vectorised
def logaddexp(x: V, y: V) -> V:
    return maximum(x, y) + log1p(exp(select(x == y, 0, -abs(x - y))))


absolute = vectorised(lambda x: abs(x))
sqrt = vectorised(lambda x: x.llvm("sqrt"))
sin = vectorised(lambda x: x.llvm("sin"))  # these three call the C library for each lane
cos = vectorised(lambda x: x.llvm("cos"))
power = vectorised(lambda x, y: x.llvm("pow", y))
sign = vectorised(lambda x: select(x > 0, 1, select(x < 0, -1, x)))
where = vectorised(lambda condition, x, y: select(condition != 0, x, y))
less = vectorised(lambda x, y: x < y)
less_equal = vectorised(lambda x, y: x <= y)
greater = vectorised(lambda x, y: x > y)
greater_equal = vectorised(lambda x, y: x >= y)
equal = vectorised(lambda x, y: x == y)
not_equal = vectorised(lambda x, y: x != y)
logical_and = vectorised(lambda x, y: (x != 0) & (y != 0))
logical_or = vectorised(lambda x, y: (x != 0) | (y != 0))
logical_not = vectorised(lambda x: x == 0)
isnan = vectorised(lambda x: x != x)
isinf = vectorised(lambda x: abs(x) == INF)
isfinite = vectorised(lambda x: abs(x) < INF)
