"""Writes floats as `%f` does: the exact decimal, rounded half to even."""

from __future__ import annotations

from headrace._src.kernel.subset import fill_bytes, inline, kernel, stack
from headrace._src.kernel.types import U8, Bytes, Ptr
from headrace._src.runtime.structs import Context
from headrace._src.runtime.text.numerals import padded
from headrace._src.runtime.text.pieces import DONE, NO_MEMORY, Strings

_LIMB, _LIMB_DIGITS = 10**9, 9
_LIMBS = 96  # A float64 has at most 767 significant digits.
_ROOM = 1200  # And they lie within 1,074 places after the point, or 309 before it.
_ZERO = ord("0")
_NOT_FINITE = 2047


@kernel
def _exact_digits(digits: Bytes, mantissa: int, exponent: int) -> int:
    """Fills in the digits of `mantissa * 2**exponent`, last first, as if it had no point."""
    limbs: Ptr[int] = stack(int, _LIMBS)
    limbs[0] = mantissa % _LIMB
    limbs[1] = mantissa // _LIMB
    used, left = 2, max(exponent, -exponent)
    while left > 0:
        factor = 1
        while left > 0 and factor < _LIMB // 5:
            factor *= 2 if exponent > 0 else 5  # Half is five tenths.
            left -= 1
        carry = 0
        for at in range(used):
            carry += limbs[at] * factor
            limbs[at] = carry % _LIMB
            carry //= _LIMB
        if carry:
            limbs[used] = carry
            used += 1
    for at in range(used):
        rest = limbs[at]
        for place in range(_LIMB_DIGITS):
            digits[at * _LIMB_DIGITS + place] = rest % 10
            rest //= 10
    return used * _LIMB_DIGITS


@inline
def _round_off(digits: Bytes, dropped: int) -> None:
    beyond_half = digits[dropped - 1] > 5 or digits[dropped] % 2 == 1
    for at in range(dropped - 1):
        beyond_half = beyond_half or digits[at] > 0
    if digits[dropped - 1] >= 5 and beyond_half:
        while digits[dropped] == 9:
            digits[dropped] = 0
            dropped += 1
        digits[dropped] = digits[dropped] + 1


@kernel
def _write_finite(text: Bytes, mantissa: int, exponent: int, precision: int) -> int:
    while exponent < 0 and mantissa % 2 == 0:
        mantissa, exponent = mantissa // 2, exponent + 1 if mantissa else 0
    digits: Bytes = stack(U8, _ROOM)
    fill_bytes(digits, 0, _ROOM)
    point = max(-exponent, 0)
    top = max(_exact_digits(digits, mantissa, exponent), point)
    if point > precision:
        _round_off(digits, point - precision)
    while top > point and digits[top] == 0:
        top -= 1
    length = 0
    while top >= point - precision:
        if top == point - 1:
            text[length] = ord(".")
            length += 1
        text[length] = _ZERO
        if top >= 0:
            text[length] = _ZERO + digits[top]
        length, top = length + 1, top - 1
    return length


@kernel
def format_decimals(
    context: Context,
    out: Strings,
    bits: Ptr[int],
    count: int,
    precision: int,
    width: int,
    fill: int,
) -> int:
    """`bits` are those of float64 values, and `fill` is a flag of `printf`."""
    text: Bytes = stack(U8, _ROOM)
    for i in range(count):
        length, flag = 0, fill
        if bits[i] < 0 or fill in (ord("+"), ord(" ")):
            text[0] = ord("-") if bits[i] < 0 else fill
            length = 1
        biased, fraction = (bits[i] >> 52) & _NOT_FINITE, bits[i] & ((1 << 52) - 1)
        if biased == _NOT_FINITE:
            text[length] = ord("n") if fraction else ord("i")
            text[length + 1] = ord("a") if fraction else ord("n")
            text[length + 2] = ord("n") if fraction else ord("f")
            length, flag = length + 3, 0 if fill == _ZERO else fill
        else:
            mantissa = fraction + (1 << 52 if biased else 0)
            length += _write_finite(text + length, mantissa, max(biased, 1) - 1075, precision)
        out[i] = padded(context, text, length, width, flag)
        if not out[i]:
            return NO_MEMORY
    return DONE
