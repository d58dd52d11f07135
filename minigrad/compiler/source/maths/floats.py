"""What the maths functions share: the bits of a float, and polynomials."""

from collections.abc import Mapping, Sequence

import numpy as np

from minigrad.compiler.source.builder import F32, Vector, select

Coefficients = Mapping[int, Sequence[float]]  # of a polynomial, by the bytes in a float


def by_width(x: Vector, single: float, double: float) -> float:
    """The first number if x is float32, and the second if it is float64."""
    return single if x.dtype == F32 else double


def fraction_bits(x: Vector) -> int:
    return np.finfo(x.dtype).nmant


def bias(x: Vector) -> int:
    """What is added to an exponent when it is stored."""
    return np.finfo(x.dtype).maxexp - 1


def bits(x: Vector) -> Vector:
    return x.view(np.dtype(f"u{x.dtype.itemsize}"))


def bits_of(number: float, like: Vector) -> int:
    return int(np.array(number, like.dtype).view(f"u{like.dtype.itemsize}"))


def fabs(x: Vector) -> Vector:
    return x.intrinsic("fabs")


def sqrt(x: Vector) -> Vector:
    return x.intrinsic("sqrt")


def copysign(x: Vector, sign: Vector) -> Vector:
    return x.intrinsic("copysign", sign)


def signbit(x: Vector) -> Vector:
    return x.view(np.dtype(f"i{x.dtype.itemsize}")) < 0


def at_most(x: Vector, high: Vector | float) -> Vector:
    """A NaN in x fails the test, and so passes through. Written this way, it is one instruction on x86."""
    return select(x.like(high) < x, high, x)


def at_least(x: Vector, low: Vector | float) -> Vector:
    return select(x.like(low) > x, low, x)


def clamp(x: Vector, low: float, high: float) -> Vector:
    return at_least(at_most(x, high), low)


def leading(x: Vector, count: int) -> Vector:
    """x cut to its first `count` binary digits. Products of such short numbers are exact."""
    return (bits(x) & -(1 << fraction_bits(x) + 1 - count)).view(x.dtype)


def nearest_whole(x: Vector, factor: float, offset: int = 0) -> tuple[Vector, Vector]:
    """The whole number n nearest to x * factor, and an integer whose low bits are those of n + offset."""
    rounder = 1.5 * 2 ** fraction_bits(x) + offset  # floats of this size are 1 apart
    shifted = x * factor + rounder
    return shifted - rounder, bits(shifted)


def polynomial(x: Vector, table: Coefficients) -> Vector:
    """One of the polynomials in `coefficients.py`, at x."""
    first, *others = map(x.like, table[x.dtype.itemsize])
    # Estrin's scheme pairs off the terms, so that fewer steps wait for one another. Horner's takes fewer steps in all.
    power = x
    while len(others) > 4:
        pairs = [high * power + low for low, high in zip(others[::2], others[1::2])]
        others, power = pairs + others[2 * len(pairs) :], power * power
    total = others.pop()
    for term in reversed(others):
        total = total * power + term
    return total * x + first


def odd_series(x: Vector, table: Coefficients) -> Vector:
    """x + x³ P(x²)."""
    square = x * x
    return (x * square) * polynomial(square, table) + x
