"""The error function and its complement."""

from minigrad.compiler.source.builder import Vector, select
from minigrad.compiler.source.maths.coefficients import ERF, ERFC
from minigrad.compiler.source.maths.exponentials import exp_of_sum
from minigrad.compiler.source.maths.floats import at_most, by_width, copysign, fabs, fraction_bits, leading, polynomial


def _tail(x: Vector) -> Vector:
    """erfc(|x|)."""
    x = at_most(fabs(x), by_width(x, 10.5, 28))
    short = leading(x, (fraction_bits(x) + 1) // 2)  # its square is exact
    inverse = 1 / (x + 2)
    return polynomial((x - 2) * inverse, ERFC) * inverse * exp_of_sum(-short * short, (short - x) * (short + x))


def erfc(x: Vector) -> Vector:
    tail = _tail(x)
    return select(x < 0, 2 - tail, tail)


def erf(x: Vector) -> Vector:
    return select(fabs(x) < 1, x * polynomial(x * x, ERF) + x, copysign(1 - _tail(x), x))
