"""The index of a hash table, over an array of keys that are all int64 or all strings.

An index is an int64 vector: the number of live entries, then a power of two of slots that are
probed in turn. A slot holds `EMPTY`, `REMOVED`, or an entry's place in the keys plus one. The
owner keeps some slots empty. These kernels are called as those of `runtime.text` are.
"""

from __future__ import annotations

from headrace._src.kernel.subset import inline, kernel, null, unsigned, view
from headrace._src.kernel.types import Ptr
from headrace._src.runtime import blocks
from headrace._src.runtime.structs import Block, Context, length_of, payload
from headrace._src.runtime.text.hashing import fingerprint
from headrace._src.runtime.text.pieces import DONE

EMPTY = 0
REMOVED = -1
_SPREAD = 0x9E3779B97F4A7C15


@inline
def _is_same(a: int, b: int, is_text: bool) -> bool:
    return a == b or (is_text and blocks.strings_equal(view(Block, a), view(Block, b)))


@inline
def _slot_of(
    key: int, index: Ptr[int], size: int, keys: Ptr[int], key_count: int, is_text: bool
) -> Ptr[int]:
    """The slot that names `key`, or else the empty one that would.

    Null only in an index that is not valid, as one from a damaged saved state may be.
    """
    if is_text:
        mixed = fingerprint(payload(view(Block, key)), length_of(view(Block, key)))
    else:
        mixed = unsigned(key) * _SPREAD
        mixed = (mixed ^ mixed >> 32) * _SPREAD
    probe = int(mixed ^ mixed >> 32)
    for _ in range(size - 1):
        slot = index + (1 + (probe & (size - 2)))
        is_entry = 0 < slot[0] <= key_count
        if slot[0] == EMPTY or (is_entry and _is_same(keys[slot[0] - 1], key, is_text)):
            return slot
        probe += 1
    return null(Ptr[int])


@kernel
def find_keys(
    context: Context,
    out: Ptr[int],
    wanted: Ptr[int],
    count: int,
    index: Ptr[int],
    size: int,
    keys: Ptr[int],
    key_count: int,
    is_text: bool,
) -> int:
    """The place in `keys` of each wanted key, or -1."""
    for i in range(count):
        slot = _slot_of(wanted[i], index, size, keys, key_count, is_text)
        out[i] = slot[0] - 1 if slot else -1
    return DONE


@kernel
def enter_keys(
    context: Context,
    index: Ptr[int],
    size: int,
    keys: Ptr[int],
    key_count: int,
    start: int,
    end: int,
    is_text: bool,
) -> int:
    """Enters `keys[start:end]`. Each hides any earlier entry with its key."""
    for place in range(max(start, 0), min(end, key_count)):
        slot = _slot_of(keys[place], index, size, keys, key_count, is_text)
        if slot:
            index[0] += slot[0] == EMPTY
            slot[0] = place + 1
    return DONE


@kernel
def remove_keys(
    context: Context,
    index: Ptr[int],
    size: int,
    keys: Ptr[int],
    key_count: int,
    unwanted: Ptr[int],
    count: int,
    is_text: bool,
) -> int:
    for i in range(count):
        slot = _slot_of(unwanted[i], index, size, keys, key_count, is_text)
        if slot and slot[0] != EMPTY:
            slot[0] = REMOVED
            index[0] -= 1
    return DONE
