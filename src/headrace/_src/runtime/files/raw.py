"""Strings as the bytes of numbers. These kernels are called as `prims.parsing` describes."""

from __future__ import annotations

from headrace._src.kernel.subset import copy_bytes, fill_bytes, kernel
from headrace._src.kernel.types import Bytes, Ptr
from headrace._src.runtime.structs import Context, length_of, payload
from headrace._src.runtime.text.pieces import DONE, Strings

UNEQUAL, INDIVISIBLE = -3, -4


@kernel
def measure_raw(
    context: Context, out: Ptr[int], fault: Ptr[int], strings: Strings, count: int, item_size: int
) -> int:
    """How many items each of the strings holds."""
    length = fault[0] = length_of(strings[0]) if count else 0
    for i in range(count):
        fault[1] = length_of(strings[i])
        if fault[1] != length:
            return UNEQUAL
    out[0] = length // item_size
    return INDIVISIBLE if length % item_size else DONE


@kernel
def copy_raw(
    context: Context,
    out: Bytes,
    fault: Ptr[int],
    strings: Strings,
    count: int,
    length: int,
    reversed_size: int,
) -> int:
    """Cuts each string to `length`, or pads it with zeros. Reverses each `reversed_size` bytes."""
    for i in range(count):
        kept = min(length_of(strings[i]), length)
        copy_bytes(out + i * length, payload(strings[i]), kept)
        fill_bytes(out + (i * length + kept), 0, length - kept)
    for start in range(0, count * length if reversed_size > 1 else 0, reversed_size):
        for step in range(reversed_size >> 1):
            low, high = start + step, start + reversed_size - 1 - step
            out[low], out[high] = out[high], out[low]
    return DONE
