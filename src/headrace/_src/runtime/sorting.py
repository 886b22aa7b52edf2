"""Sorting and numbering by keys: integers that stand for elements of any dtype."""

from __future__ import annotations

from headrace._src.kernel.subset import (
    copy_bytes,
    fill_bytes,
    inline,
    kernel,
    lane_bits,
    load_lanes,
    store_lanes,
    trailing_zeros,
    unsigned,
)
from headrace._src.kernel.types import Ptr
from headrace._src.runtime import blocks
from headrace._src.runtime.structs import Block

_LANES = 8
_RUN = 16  # Runs of this length are sorted by insertion, and then merged.
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64


@inline
def _insertion_sort(keys: Ptr[int], places: Ptr[int], start: int, end: int) -> None:
    for unsorted in range(start + 1, end):
        key, place, hole = keys[unsorted], places[unsorted], unsorted
        while hole > start and keys[hole - 1] > key:
            keys[hole], places[hole] = keys[hole - 1], places[hole - 1]
            hole -= 1
        keys[hole], places[hole] = key, place


@kernel
def _merge(keys: Ptr[int], places: Ptr[int], middle: int, end: int, spare: Ptr[int]) -> None:
    """Merges two neighbouring runs. The first is moved aside to `spare`."""
    if keys[middle - 1] <= keys[middle]:
        return
    spare_places = spare + middle
    copy_bytes(spare, keys, 8 * middle)
    copy_bytes(spare_places, places, 8 * middle)
    left, right, done = 0, middle, 0
    while left < middle and right < end:
        # Arithmetic instead of a branch, which random data would mispredict half of the time.
        from_right = int(keys[right] < spare[left])
        place = spare_places[left] + from_right * (places[right] - spare_places[left])
        keys[done], places[done] = min(spare[left], keys[right]), place
        left, right, done = left + 1 - from_right, right + from_right, done + 1
    copy_bytes(keys + done, spare + left, 8 * (middle - left))
    copy_bytes(places + done, spare_places + left, 8 * (middle - left))


@kernel
def _sort(keys: Ptr[int], places: Ptr[int], length: int, spare: Ptr[int]) -> None:
    for start in range(0, length, _RUN):
        _insertion_sort(keys, places, start, min(start + _RUN, length))
    width = _RUN
    while width < length:
        first = 0
        while first + width < length:
            _merge(keys + first, places + first, width, min(2 * width, length - first), spare)
            first += 2 * width
        width *= 2


@kernel
def _select(keys: Ptr[int], places: Ptr[int], length: int, count: int, spare: Ptr[int]) -> None:
    """Sorts the `count` smallest keys to the front, with their places.

    Whenever there are twice as many candidates as wanted, the worse half goes, and the bar rises.
    """
    room = min(2 * count, length)
    _sort(keys, places, room, spare)
    held, bar = count, keys[count - 1]
    for place in range(room, length):
        if keys[place] < bar:
            keys[held], places[held] = keys[place], places[place]
            held += 1
            if held == room:
                _sort(keys, places, held, spare)
                held, bar = count, keys[count - 1]
    if held > count:
        _sort(keys, places, held, spare)


@inline
def _keep_likely(keys: Ptr[int], places: Ptr[int], length: int, count: int, spare: Ptr[int]) -> int:
    """Moves a few keys, among them the `count` smallest, to the front. Returns how many.

    The smallest keys of `count` separate columns are a bar that the wanted keys cannot exceed.
    """
    columns = (count + _LANES - 1) & -_LANES
    whole = length - length % columns
    for column in range(0, columns, _LANES):
        least = load_lanes(keys + column, _LANES)
        for start in range(column + columns, whole, columns):
            least = min(least, load_lanes(keys + start, _LANES))
        store_lanes(spare + column, least)
    _select(spare, places, columns, count, spare + columns)
    bar = spare[count - 1]
    edge, held = bar, 0
    for first in range(0, length, _LANES):
        # The last vector reaches into `places`.
        likely = lane_bits(load_lanes(keys + first, _LANES) <= edge)
        likely &= (1 << min(length - first, _LANES)) - 1
        while likely:
            place = first + trailing_zeros(likely)
            keys[held], places[held] = keys[place], place
            held, likely = held + 1, likely & (likely - 1)
            if held == count:  # Later keys that tie with the bar have lost.
                edge = min(bar - 1, bar)
    return held


@kernel
def order(keys: Ptr[int], length: int, count: int, result: Ptr[int]) -> None:
    """Writes the places of the `count` smallest keys in order, earlier ones first among equals.

    `keys` has room for `4 * length` integers, and is overwritten.
    """
    if count == 0:
        return
    places, spare, held = keys + length, keys + 2 * length, length
    if length >= 8 * (count + _LANES):
        held = _keep_likely(keys, places, length, count, spare)
    else:
        for place in range(length):
            places[place] = place
    _select(keys, places, held, count, spare)
    copy_bytes(result, places, 8 * count)


@kernel
def number_distinct(
    keys: Ptr[int], length: int, strings: Ptr[Block], firsts: Ptr[int], numbers: Ptr[int]
) -> int:
    """Numbers distinct keys as they first appear, notes those places, and returns their count.

    `keys` has room for `5 * length + 2` integers: the rest holds a hash table. If `strings` is not
    null, the keys are their hashes.
    """
    bits = 1
    while 1 << bits < 2 * length:
        bits += 1
    table, count = keys + length, 0
    fill_bytes(table, 255, 8 << bits)
    for place in range(length):
        key = keys[place]
        slot = int(unsigned((key ^ (key >> 32)) * _GOLDEN_RATIO) >> (64 - bits))
        first = table[slot]
        while first >= 0:
            if keys[first] == key:
                if not strings or blocks.strings_equal(strings[first], strings[place]):
                    break
            slot = (slot + 1) & ((1 << bits) - 1)
            first = table[slot]
        if first >= 0:
            numbers[place] = numbers[first]
        else:
            table[slot], firsts[count], numbers[place] = place, place, count
            count += 1
    return count
