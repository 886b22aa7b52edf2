"""Prints the coefficients that `kernel/elementary/` uses for the series below.

Each polynomial interpolates its series at Chebyshev nodes, in exact arithmetic.
"""

import math
from fractions import Fraction

LN2 = Fraction(math.log(2))
TERMS = range(80)
EXPM1 = [Fraction(1, math.factorial(k + 2)) for k in TERMS]  # (e^r - 1 - r) / r^2
EXP2 = [LN2 ** (k + 1) / math.factorial(k + 1) for k in TERMS]  # (2^r - 1) / r
LOG = [Fraction((-1) ** (k + 1), k + 2) for k in TERMS]  # (log(1 + r) - r) / r^2
LOG2 = [Fraction((-1) ** k, k + 1) / LN2 for k in TERMS]  # log2(1 + r) / r
SIN = [Fraction((-1) ** (k + 1), math.factorial(2 * k + 3)) for k in TERMS]  # (sin r - r) / r^3
COS = [Fraction((-1) ** (k + 1), math.factorial(2 * k + 2)) for k in TERMS]  # (cos r - 1) / r^2
MANTISSAS = (math.sqrt(0.5) - 1, math.sqrt(2) - 1)
SQUARED_ANGLES = (0, 0.8**2)  # The two last series are in r^2.

FITS = {
    "expm1, 32": (EXPM1, (-0.35, 0.35), 6),
    "expm1, 64": (EXPM1, (-0.35, 0.35), 11),
    "log, 64": (LOG, MANTISSAS, 21),
    "log2": (LOG2, MANTISSAS, 13),
    "exp2": (EXP2, (-0.5, 0.5), 7),
    "sin, 32": (SIN, SQUARED_ANGLES, 3),
    "sin, 64": (SIN, SQUARED_ANGLES, 6),
    "cos, 32": (COS, SQUARED_ANGLES, 4),
    "cos, 64": (COS, SQUARED_ANGLES, 7),
}


def fit(series, interval, count):
    """The series modulo the polynomial whose roots are the nodes."""
    low, high = interval
    modulus = [Fraction(1)]
    for k in range(count):
        node = Fraction((low + high + (high - low) * math.cos(math.pi * (k + 0.5) / count)) / 2)
        modulus = [a - node * b for a, b in zip([0, *modulus], [*modulus, 0], strict=True)]
    rest = list(series)
    while len(rest) > count:
        top = rest.pop()
        rest[-count:] = [a - top * b for a, b in zip(rest[-count:], modulus, strict=False)]
    return tuple(map(float, rest))


if __name__ == "__main__":
    for name, how in FITS.items():
        print(f"{name}: {fit(*how)}")
