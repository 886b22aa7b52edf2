"""Makes pixels of a JPEG frame's samples: it enlarges the colour planes, and converts to RGB."""

from __future__ import annotations

from typing import Any

from headrace._src.kernel.subset import copy_bytes, intrinsic, kernel, stack, view
from headrace._src.kernel.types import I16, I32, U8, Bytes, Ptr
from headrace._src.runtime.images.jpeg_blocks import clamped
from headrace._src.runtime.images.jpeg_frames import Component, Frame

LANES = 16
_BITS = 16  # After the point.
# JFIF's weights of blue and red, in red, green and blue.
_WEIGHTS = ((0, 1.402), (-0.34414, -0.71414), (1.772, 0))


def _zipped(a: Any, b: Any) -> Any:
    return a.shuffled([n // 2 + n % 2 * LANES for n in range(2 * LANES)], b)


@intrinsic
def _blend(code: Any, sums: Any, near: Any, far: Any, width: Any) -> None:
    with code.loop(width, step=LANES) as at:
        a, b = (code.load(row + at, LANES).to(I16) for row in (near, far))
        code.store(sums + at, 3 * a + b)


@intrinsic
def _quarter(code: Any, target: Any, sums: Any, width: Any, bias: Any) -> None:
    with code.loop(width, step=LANES) as at:
        code.store(target + at, code.load(sums + at, LANES) + code.value(bias, I16) >> 2)


@intrinsic
def _widen(code: Any, target: Any, sums: Any, width: Any, biases: Any) -> None:
    with code.loop(width, step=LANES) as at:
        near = 3 * code.load(sums + at, LANES)
        halves = (
            (near + code.load(sums + (at + side), LANES) + code.value(bias, I16) >> 4).to(U8)
            for side, bias in zip((-1, 1), biases, strict=True)
        )
        code.store(target + 2 * at, _zipped(*halves))


@kernel
def _row_of(frame: Frame, plane: Component, number: int, is_smooth: bool, room: Bytes) -> Bytes:
    """A row at full size. If it `is_smooth`, a doubled sample has a quarter of its neighbour."""
    across, down = frame.across // plane.across, frame.down // plane.down
    near = plane.samples + number // down * plane.stride
    is_smooth = is_smooth and max(across, down) == 2 and (across == 1 or plane.width > 2)
    if not is_smooth:
        if across == 1:
            return near
        for at in range(plane.width):
            for place in range(at * across, (at + 1) * across):
                room[place] = near[at]
        return room
    sums, other = view(Ptr[I16], room + (frame.width + 3 * LANES)), number // down
    if down == 2:
        other = min(max(other + 2 * (number & 1) - 1, 0), plane.height - 1)
    _blend(sums, near, plane.samples + other * plane.stride, plane.width)
    sums[-1], sums[plane.width] = sums[0], sums[plane.width - 1]
    # Neighbours round halves in opposite directions, so that nothing drifts.
    if across == 1:
        _quarter(room, sums, plane.width, 1 + (number & 1))
    else:
        _widen(room, sums, plane.width, (8 if down == 2 else 4, 7 if down == 2 else 8))
    return room


@intrinsic
def _colours(code: Any, target: Any, light: Any, blue: Any, red: Any, is_grey: bool) -> None:
    channels = [code.load(light, LANES)] * 3
    if not is_grey:
        tints = [code.load(row, LANES).to(I32) - 128 for row in (blue, red)]
        for number, weights in enumerate(_WEIGHTS):
            terms = (x * round(w * 2**_BITS) for x, w in zip(tints, weights, strict=True) if w)
            shift: Any = sum(terms, 1 << _BITS - 1) >> _BITS
            channels[number] = clamped(channels[number].to(I16) + shift.to(I16))
    first, second = (channels[n].shuffled(range(2 * LANES), channels[n + 1]) for n in (0, 1))
    order = [n // 3 + (0, 1, 3)[n % 3] * LANES for n in range(3 * LANES)]
    code.store(target, first.shuffled(order, second))


@kernel
def _convert(
    target: Bytes, light: Bytes, blue: Bytes, red: Bytes, width: int, is_grey: bool
) -> None:
    last = view(Bytes, stack(U8, 3 * LANES))
    for at in range(0, width, LANES):
        place = target + 3 * at if at + LANES <= width else last
        if is_grey:
            _colours(place, light + at, blue, red, True)
        else:
            _colours(place, light + at, blue + at, red + at, False)
    copy_bytes(target + 3 * (width & -LANES), last, 3 * (width & LANES - 1))


@kernel
def room_for_a_row(frame: Frame) -> int:
    """In bytes, for each component."""
    return 3 * frame.width + 6 * LANES


@kernel
def write(frame: Frame, pixels: Bytes, channels: int, is_smooth: bool, room: Bytes) -> None:
    planes, each = frame.components, room_for_a_row(frame)
    for number in range(frame.height):
        light = blue = red = _row_of(frame, planes, number, is_smooth, room)
        target = pixels + number * frame.width * channels
        if channels == 1:
            copy_bytes(target, light, frame.width)
            continue
        if frame.count == 3:
            blue = _row_of(frame, planes + 1, number, is_smooth, room + each)
            red = _row_of(frame, planes + 2, number, is_smooth, room + 2 * each)
        _convert(target, light, blue, red, frame.width, frame.count == 1)
