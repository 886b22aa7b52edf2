"""Half types convert with integer ops, as LLVM's conversions need a library that may be absent."""

from __future__ import annotations

from headrace._src.kernel.elementary.floats import Lanes
from headrace._src.kernel.types import Kind

_F32, _I32, _U32, _U16 = Kind("f", 32), Kind("i", 32), Kind("u", 32), Kind("u", 16)


def from_bfloat16(bits: Lanes) -> Lanes:
    return (bits.to(_U32) << 16).bitcast(_F32)


def to_bfloat16(x: Lanes) -> Lanes:
    bits = x.bitcast(_U32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return (x != x).select((bits >> 16) | 0x40, rounded).to(_U16)


def from_float16(bits: Lanes) -> Lanes:
    wide = bits.to(_U32)
    magnitude = (wide & 0x7FFF) << 13
    normal = magnitude + (112 << 23)
    subnormal = (wide & 0x3FF).to(_I32).to(_F32) * 2.0**-24
    finite = (magnitude < (1 << 23)).select(subnormal.bitcast(_U32), normal)
    result = (magnitude >= (31 << 23)).select(magnitude | (255 << 23), finite)
    return (result | ((wide & 0x8000) << 16)).bitcast(_F32)


def to_float16(x: Lanes) -> Lanes:
    bits = x.bitcast(_U32)
    magnitude = bits & 0x7FFFFFFF
    # Adding 0.5 leaves the subnormal's bits, rounded, at the bottom of the mantissa.
    subnormal = (magnitude.bitcast(_F32) + 0.5).bitcast(_U32) - (126 << 23)
    normal = (magnitude - (112 << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13
    finite = (magnitude < (113 << 23)).select(subnormal, normal)
    beyond = (x != x).select(bits.like(0x7E00), 0x7C00)
    result = (magnitude >= (143 << 23)).select(beyond, finite)
    return (result | ((bits >> 16) & 0x8000)).to(_U16)


def from_float8_e5m2(bits: Lanes) -> Lanes:
    return from_float16(bits.to(_U16) << 8)


def from_float8_e4m3fn(bits: Lanes) -> Lanes:
    wide = bits.to(_U32)
    magnitude = wide & 0x7F
    subnormal = (magnitude.to(_I32).to(_F32) * 2.0**-9).bitcast(_U32)
    finite = (magnitude < 8).select(subnormal, (magnitude << 20) + (120 << 23))
    result = (magnitude == 0x7F).select(wide.like(0x7FC00000), finite)
    return (result | ((wide & 0x80) << 24)).bitcast(_F32)


def _to_float8(x: Lanes, fraction_bits: int, bias: int, overflow: int) -> Lanes:
    """As `to_float16`. `overflow` has the bits for what is too large."""
    bits, dropped = x.bitcast(_U32), 23 - fraction_bits
    magnitude, exponent = bits & 0x7FFFFFFF, dropped + 1 - bias
    subnormal = (magnitude.bitcast(_F32) + 2.0**exponent).bitcast(_U32) - ((127 + exponent) << 23)
    half = ((magnitude >> dropped) & 1) + ((1 << (dropped - 1)) - 1)
    normal = (magnitude - ((127 - bias) << 23) + half) >> dropped
    finite = (magnitude < ((128 - bias) << 23)).select(subnormal, normal)
    result = (x != x).select(bits.like(0x7F), (finite < overflow).select(finite, overflow))
    return (result | ((bits >> 24) & 0x80)).to(Kind("u", 8))


def to_float8_e5m2(x: Lanes) -> Lanes:
    return _to_float8(x, 2, 15, overflow=0x7C)


def to_float8_e4m3fn(x: Lanes) -> Lanes:
    return _to_float8(x, 3, 7, overflow=0x7F)  # It has no infinity, so that is NaN.
