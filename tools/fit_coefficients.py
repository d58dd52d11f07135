"""Find the polynomials that the compiler's maths functions use, by Remez's exchange algorithm. It needs mpmath.

python tools/fit_coefficients.py > minigrad/compiler/source/maths/coefficients.py
"""

import textwrap
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np
from mpmath import atan, atanh, cos, coth, erf, erfc, exp, lu_solve, matrix, mp, mpf, pi, polyval, sin, sinh, sqrt

mp.dps = 100
POINTS = 600
Function = Callable[[mpf], mpf]


class Fit(NamedTuple):
    """A polynomial P to find. Each pair holds a figure for float32 and one for float64."""

    use: str
    target: Function  # what P should equal
    weight: Function  # the relative error in the final result, for each unit of error in P
    low: float
    high: tuple[float, float]
    terms: tuple[int, int]


def odd(f: Function, name: str, reach: float, terms: tuple[int, int]) -> Fit:
    return Fit(
        f"{name} = x + x³ P(x²), for |x| <= {reach}",
        lambda z: (f(sqrt(z)) / sqrt(z) - 1) / z,
        lambda z: z * sqrt(z) / f(sqrt(z)),
        0,
        (reach**2, reach**2),
        terms,
    )


def scaled_erfc(t: mpf) -> mpf:
    x = 2 * (1 + t) / (1 - t)
    return erfc(x) * exp(x * x) * (x + 2)


HALF_LN2 = 0.3467
FITS = {
    "EXP": Fit(
        "exp(x) = 1 + x + x² P(x), for |x| <= log(2) / 2",
        lambda x: (exp(x) - 1 - x) / x**2,
        lambda x: abs(x * x / (exp(x) - 1)),
        -HALF_LN2,
        (HALF_LN2, HALF_LN2),
        (5, 10),
    ),
    "COTH": Fit(
        "x / tanh(x) = 1 + x² P(x²), for |x| <= log(2) / 4",
        lambda z: (sqrt(z) * coth(sqrt(z)) - 1) / z,
        lambda z: z,
        0,
        (HALF_LN2**2 / 4, HALF_LN2**2 / 4),
        (2, 5),
    ),
    "SINH": odd(sinh, "sinh(x)", 1, (3, 7)),
    "LOG": odd(lambda x: 2 * atanh(x / 2), "log((2 + x) / (2 - x))", 0.3432, (3, 7)),
    "WIDE_LOG": odd(lambda x: 2 * atanh(x / 2), "log((2 + x) / (2 - x))", 0.6667, (4, 10)),
    "PRECISE_LOG": Fit(
        "log((2 + x) / (2 - x)) = x + x³ / 12 + x⁵ P(x²), for |x| <= 0.3432",
        lambda z: (2 * atanh(sqrt(z) / 2) / sqrt(z) - 1 - z / 12) / z**2,
        lambda z: z * z,
        0,
        (0.3432**2, 0.3432**2),
        (0, 8),
    ),
    "SIN": odd(sin, "sin(x)", 0.795, (3, 6)),
    "COS": Fit(
        "cos(x) = 1 + x² P(x²), for |x| <= 0.795",
        lambda z: (cos(sqrt(z)) - 1) / z,
        lambda z: z / cos(sqrt(z)),
        0,
        (0.795**2, 0.795**2),
        (4, 7),
    ),
    "ARCTAN": odd(atan, "arctan(x)", 1, (8, 20)),
    "ERF": Fit(
        "erf(x) = x + x P(x²), for |x| <= 1",
        lambda z: erf(sqrt(z)) / sqrt(z) - 1,
        lambda z: sqrt(z) / erf(sqrt(z)),
        0,
        (1, 1),
        (7, 12),
    ),
    "ERFC": Fit(
        "erfc(x) = exp(-x²) P((x - 2) / (x + 2)) / (x + 2), from 0 to where it underflows",
        scaled_erfc,
        lambda t: 1 / scaled_erfc(t),
        -1,
        (0.68, 0.87),
        (11, 25),
    ),
}


def remez(fit: Fit, high: float, terms: int) -> tuple[list[mpf], mpf]:
    """The coefficients whose largest weighted error is least, and that error."""
    xs = [fit.low + (high - fit.low) * (1 - cos(pi * (k + 0.5) / POINTS)) / 2 for k in range(POINTS)]
    points = [(x, fit.target(x), fit.weight(x)) for x in xs]
    chosen = [(2 * k + 1) * POINTS // (2 * terms + 2) + 1 for k in range(terms + 1)]
    for _ in range(8):
        # Make the error equal in size, and alternating in sign, at the chosen points. Then move them to its peaks.
        rows = [[xs[i] ** p for p in range(terms)] + [(-1) ** k / points[i][2]] for k, i in enumerate(chosen)]
        *coefficients, _ = lu_solve(matrix(rows), matrix([points[i][1] for i in chosen]))
        errors = [(polyval(coefficients[::-1], x) - y) * weight for x, y, weight in points]
        sizes = [abs(error) for error in errors]
        chosen = [
            max(run, key=sizes.__getitem__) for _, run in groupby(range(POINTS), [e > 0 for e in errors].__getitem__)
        ]
        while len(chosen) > terms + 1:
            chosen.pop(0 if sizes[chosen[0]] < sizes[chosen[-1]] else -1)
    return coefficients, max(sizes)


def main() -> None:
    print('"""Polynomials by bytes in a float, constant term first. tools/fit_coefficients.py writes this."""')
    print("\n# fmt: off")
    for name, fit in FITS.items():
        print(f"\n# {fit.use}\n{name} = {{")
        for dtype, high, terms in zip((np.float32, np.float64), fit.high, fit.terms):
            if terms:
                coefficients, error = remez(fit, high, terms)
                print(f"    {dtype().itemsize}: (  # relative error {float(error):.1e}")
                print(textwrap.indent(textwrap.fill(" ".join(f"{dtype(c)!s}," for c in coefficients), 110), " " * 8))
                print("    ),")
        print("}")


if __name__ == "__main__":
    main()
