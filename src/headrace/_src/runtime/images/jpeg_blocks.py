"""JPEG's inverse cosine transform, in the two integer forms that TensorFlow's `dct_method` names.

The accurate one is Loeffler, Ligtenberg and Moschytz's, and the fast one Arai, Agui and Nakajima's.
Constants and shifts have the widths that decoders agree on, so the pixels do too.
"""

from __future__ import annotations

import array
import math
from collections.abc import Callable
from typing import Any

from headrace._src.kernel.subset import intrinsic, kernel, table
from headrace._src.kernel.types import I16, I32, U8, U16, Bytes, Ptr
from headrace._src.runtime.images.jpeg_frames import BLOCK, SIDE, ZIGZAG
from headrace._src.runtime.tiles import transposed

_C = [math.sqrt(2) * math.cos(n * math.pi / 16) for n in range(SIDE)]
_ACCURATE_BITS, _FAST_BITS, _SCALE_BITS = 13, 8, 14  # After the point, in constants.
_KEPT_BITS = 2  # After the point, between the two passes.
# The fast transform leaves a factor out of each coefficient, which its quantiser takes in.
_SCALES = array.array(
    "H", [round(a * b * 2**_SCALE_BITS) for a in (1, *_C[1:]) for b in (1, *_C[1:])]
).tobytes()


def _butterflies(even: list[Any], odd: list[Any]) -> list[Any]:
    pairs = list(zip(even, odd, strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in reversed(pairs)]


def _accurate(x: list[Any], dropped: int) -> list[Any]:
    def times(value: Any, factor: float) -> Any:
        return value * round(factor * 2**_ACCURATE_BITS)

    _, c1, c2, c3, _, c5, c6, c7 = _C
    dropped += _ACCURATE_BITS
    turned, half = times(x[2] + x[6], c6), 1 << dropped - 1
    sums = [(each << _ACCURATE_BITS) + half for each in (x[0] + x[4], x[0] - x[4])]
    even = _butterflies(sums, [turned + times(x[2], c2 - c6), turned - times(x[6], c2 + c6)])
    common = times(x[1] + x[3] + x[5] + x[7], c3)
    of_15, of_37 = common - times(x[1] + x[5], c3 - c5), common - times(x[3] + x[7], c3 + c5)
    of_17, of_35 = times(x[1] + x[7], c7 - c3), times(x[3] + x[5], -c1 - c3)
    odd = [
        times(x[1], c1 + c3 - c5 - c7) + of_17 + of_15,
        times(x[3], c1 + c3 + c5 - c7) + of_35 + of_37,
        times(x[5], c1 + c3 - c5 + c7) + of_35 + of_15,
        times(x[7], c3 + c5 - c1 - c7) + of_17 + of_37,
    ]
    return [each >> dropped for each in _butterflies(even, odd)]


def _fast(x: list[Any], dropped: int) -> list[Any]:
    def times(value: Any, factor: float) -> Any:
        return value * round(factor * 2**_FAST_BITS) >> _FAST_BITS

    root, outer = math.sqrt(2), x[2] + x[6]
    even = _butterflies([x[0] + x[4], x[0] - x[4]], [outer, times(x[2] - x[6], root) - outer])
    sums, gaps = (x[1] + x[7], x[5] + x[3]), (x[1] - x[7], x[5] - x[3])
    turned, odd = times(gaps[0] + gaps[1], root * _C[2]), [sums[0] + sums[1]]
    for term in (
        times(gaps[1], -2 * _C[2]) + turned,
        times(sums[0] - sums[1], root),
        turned - times(gaps[0], 2 * _C[6]),
    ):
        odd.append(term - odd[-1])
    return [each >> dropped for each in _butterflies(even, odd)]


def clamped(x: Any) -> Any:
    """For generators: the nearest bytes."""
    return x.intrinsic("smax", 0).intrinsic("smin", 255).to(U8)


@intrinsic
def _transform(
    code: Any, places: Any, stride: Any, one_pass: Callable[..., Any], first: int
) -> None:
    block, factors, target = places
    rows = [
        code.load(block + at, SIDE).to(I32) * code.load(factors + at, SIDE)
        for at in range(0, BLOCK, SIDE)
    ]
    halfway = one_pass(rows, first)
    for row, samples in enumerate(transposed(one_pass(transposed(halfway), _KEPT_BITS + 3))):
        code.store(target + row * stride, clamped(samples + 128))


@kernel
def accurately(block: Ptr[I16], factors: Ptr[I32], target: Bytes, stride: int) -> None:
    _transform((block, factors, target), stride, _accurate, -_KEPT_BITS)


@kernel
def quickly(block: Ptr[I16], factors: Ptr[I32], target: Bytes, stride: int) -> None:
    _transform((block, factors, target), stride, _fast, 0)


@kernel
def set_factors(factors: Ptr[I32], quantiser: Bytes, is_accurate: bool) -> None:
    dropped = _SCALE_BITS - _KEPT_BITS
    for number in range(BLOCK):
        place = table(ZIGZAG, U8)[number]
        scaled = quantiser[number] * table(_SCALES, U16)[place] + (1 << dropped - 1) >> dropped
        factors[place] = quantiser[number] if is_accurate else scaled
