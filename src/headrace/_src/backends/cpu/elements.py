"""How each dtype is held in registers and in memory."""

from __future__ import annotations

from typing import Any

from headrace._src.backends.cpu.indices import Coordinate, Lanes, Ramp, is_int
from headrace._src.core.dtypes import DType
from headrace._src.kernel import elementary
from headrace._src.kernel.types import BOOL, Kind, pointer_to
from headrace._src.kernel.values import Val
from headrace._src.runtime.structs import Block

BLOCK = pointer_to(Block)
LONGEST_SHUFFLED_STEP = 4


def lane_type(dtype: DType) -> Kind:
    """Half types compute in float32."""
    if dtype.is_handle or dtype.is_bool:
        return BLOCK if dtype.is_handle else BOOL
    return Kind(dtype.kind, 32 if dtype.is_half else 8 * dtype.size)


def memory_type(dtype: DType) -> Kind:
    return Kind("u", 8 * dtype.size) if dtype.is_half else lane_type(dtype)


def has_vectors(dtype: DType) -> bool:
    return dtype.kind in "biuf"


def from_memory(held: Val, dtype: DType) -> Val:
    if not dtype.is_half:
        return held
    return getattr(elementary, f"from_{dtype.name}")(held)


def to_memory(value: Val, dtype: DType) -> Val:
    value = value.to(lane_type(dtype))
    if not dtype.is_half:
        return value
    return getattr(elementary, f"to_{dtype.name}")(value)


def _access(data: Val, offset: Coordinate, in_a_row: Any, scattered: Any) -> Any:
    if not isinstance(offset, Ramp):
        return scattered(data + offset)
    if is_int(offset.step, 1):
        return in_a_row(data + offset.start)
    if isinstance(offset.step, int):
        return scattered(data + offset.vector())
    return data.code.either(
        offset.step == 1,
        lambda: in_a_row(data + offset.start),
        lambda: scattered(data + offset.vector()),
    )


def _load_in_a_row(address: Val, lanes: Lanes) -> Val:
    if lanes.count is None or lanes.count == lanes.width:
        return address.code.load(address, lanes.width, lanes.mask)
    # Unlike a masked load, this sees a recent store at once, and lets the stack become registers.
    held = address.code.load(address, lanes.count)
    return held.shuffled([min(lane, lanes.count) for lane in range(lanes.width)], held.like(0))


def _load_spaced(address: Val, step: int, lanes: Lanes) -> Val:
    """Loads all between the first and the last element, which is far quicker than a gather."""
    code, picks = address.code, range(0, lanes.width * step, step)
    if lanes.count == lanes.width and not code.target.has("avx512f"):
        return code.load(address, picks[-1] + 1).shuffled(picks)
    span = 1 << picks[-1].bit_length()
    mask = lanes.mask if lanes.mask is not None else code.value(True).splat(lanes.width)
    spread = [place // step if place in picks else lanes.width for place in range(span)]
    return code.load(address, span, mask.shuffled(spread, mask.like(False))).shuffled(picks)


def load(data: Val, offset: Coordinate, lanes: Lanes, dtype: DType) -> Val:
    code, step = data.code, offset.step if isinstance(offset, Ramp) else None
    if isinstance(step, int) and 1 < step <= LONGEST_SHUFFLED_STEP and lanes.width > 4:
        return from_memory(_load_spaced(data + offset.start, step, lanes), dtype)
    held = _access(
        data,
        offset,
        lambda address: _load_in_a_row(address, lanes),
        lambda addresses: code.load(addresses, 1, lanes.mask),
    )
    return from_memory(held, dtype)


def store(data: Val, offset: Coordinate, lanes: Lanes, dtype: DType, value: Val) -> None:
    held = to_memory(value, dtype)

    def in_a_row(address: Val) -> None:
        if lanes.count is None or lanes.count == lanes.width:
            data.code.store(address, held.splat(lanes.width), lanes.mask)
        else:
            data.code.store(address, held.splat(lanes.width).shuffled(range(lanes.count)))

    _access(data, offset, in_a_row, lambda addresses: data.code.store(addresses, held, lanes.mask))
