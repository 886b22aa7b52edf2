"""Polynomials, and taking float32 and float64 apart."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.kernel.types import Kind

Lanes = Any
FRACTION_BITS = {32: 23, 64: 52}
BIAS = {32: 127, 64: 1023}
_ROOT_HALF = {32: 0x3F3504F3, 64: struct.unpack("q", struct.pack("d", math.sqrt(0.5)))[0]}


def fma(a: Lanes, b: Any, c: Any) -> Lanes:
    """`a * b + c`, rounded once where the CPU can. LLVM has no choice, so all tiers agree."""
    target = a.code.target
    if target.triple.startswith("x86") and not target.has("fma"):
        return a * b + c
    return a.intrinsic("fma", b, c)


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """By Horner's rule, which takes the fewest instructions."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = fma(result, x, coefficient)
    return result


def shallow_polynomial(x: Lanes, coefficients: Sequence[Any]) -> Lanes:
    """By Estrin's scheme, whose chain of dependent instructions is the shortest."""
    pairs = [
        fma(x, *reversed(coefficients[place : place + 2]))
        if place + 1 < len(coefficients)
        else coefficients[place]
        for place in range(0, len(coefficients), 2)
    ]
    return pairs[0] if len(pairs) == 1 else shallow_polynomial(x * x, pairs)


def bits_of(x: Lanes) -> Lanes:
    return x.bitcast(Kind("i", x.type.bits))


def from_bits(bits: Lanes) -> Lanes:
    return bits.bitcast(Kind("f", bits.type.bits))


def seldom(condition: Lanes, rare: Callable[[], Lanes], usual: Lanes) -> Lanes:
    """A select. For a scalar it is a branch, so that the usual value need not wait for it."""
    if condition.type.lanes > 1:
        return condition.select(rare(), usual)
    return usual.code.either(condition, rare, lambda: usual, likely=False)


def clamped(x: Lanes, low: float, high: float) -> Lanes:
    """NaN stays NaN."""
    x = seldom(x < low, lambda: x.like(low), x)
    return seldom(x > high, lambda: x.like(high), x)


def nearest(x: Lanes, factor: float) -> tuple[Lanes, Lanes]:
    """The whole number nearest `x * factor`, as a float and as an integer. NaN is harmless."""
    # In a sum with this number, the last place is that of the ones.
    shift = x.like(1.5 * 2.0 ** FRACTION_BITS[x.type.bits])
    shifted = fma(x, factor, shift)
    return shifted - shift, bits_of(shifted) - bits_of(shift)


def power_of_two(exponent: Lanes) -> Lanes:
    """For an exponent whose power is a normal number."""
    width = exponent.type.bits
    return from_bits((exponent + BIAS[width]) << FRACTION_BITS[width])


def split_normal(x: Lanes) -> tuple[Lanes, Lanes]:
    """`r` and the integer `n` of a positive `x = (1 + r) * 2**n`, with 1 + r in [√½, √2)."""
    bits, fraction = bits_of(x), FRACTION_BITS[x.type.bits]
    offset = bits - _ROOT_HALF[x.type.bits]
    mantissa = from_bits((offset & ((1 << fraction) - 1)) + _ROOT_HALF[x.type.bits])
    # Few CPUs convert vectors of int64 to floats.
    return mantissa - 1.0, (offset >> fraction).to(Kind("i", 32))
