"""The allocator of `HEADRACE_CHECK_MEMORY=1`, which finds misuse of blocks.

Each block lies between two guards, and is poisoned when it is handed out and when it comes back.
It then waits in quarantine, where a late write or a second release is seen for what it is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from headrace._src.kernel.subset import (
    address,
    atomic_add,
    atomic_swap,
    extern,
    field,
    fill_bytes,
    inline,
    intrinsic,
    kernel,
    null,
    view,
)
from headrace._src.kernel.types import I32, Bytes, Ptr, Struct, pointer_to
from headrace._src.runtime import system
from headrace._src.runtime.structs import HEADER, Block, payload

_GUARD_BYTES = 64
_GUARD, _UNWRITTEN, _FREED = 0xFD, 0xCD, 0xDD
_LIVE = 0x6C697665  # In place of a size class.
_QUARANTINE = 256  # Blocks.
_LARGEST_QUARANTINED = 4 << 20
_STDERR = 2
_OVERRUN = b"headrace: compiled code wrote outside a block.\n"
_DOUBLE_FREE = b"headrace: compiled code released a block twice.\n"
_LATE_WRITE = b"headrace: compiled code changed a block after releasing it.\n"


class Ledger(Struct):
    """The quarantine's slots follow it."""

    live_blocks: int
    live_bytes: int
    overruns: int
    double_frees: int
    writes_after_free: int
    frees: int


class Report(NamedTuple):
    live_blocks: int
    live_bytes: int
    overruns: int
    double_frees: int
    writes_after_free: int


LEDGER_SYMBOL = "headrace_ledger"
ledger_words = np.zeros(len(Ledger.__annotations__) + _QUARANTINE, np.int64)
_ledger: Callable[[], Ledger] = intrinsic(
    lambda code: code.external_data(LEDGER_SYMBOL, pointer_to(Ledger))
)


def report() -> Report:
    """The counts so far, which are all zero unless memory is checked."""
    return Report(*ledger_words[: len(Report._fields)].tolist())


@extern
def write(descriptor: I32, data: Bytes, count: int) -> int: ...


@kernel
def _complain(counter: Ptr[int], text: Bytes, length: int) -> None:
    atomic_add(counter, 1)
    write(_STDERR, text, length)


@kernel
def _is_filled(data: Bytes, byte: int, count: int) -> bool:
    return data[0] == byte and system.memcmp(data, data + 1, count - 1) == 0


@inline
def _start(block: Block) -> Bytes:
    """The front guard. Its first word is the size, as a block's `length` may change."""
    return view(Bytes, block) - _GUARD_BYTES


@inline
def _size(block: Block) -> int:
    return view(Ptr[int], _start(block))[0]


@kernel
def allocate(size: int) -> Block:
    """A block with a cleared header. Null if memory ran out."""
    whole = (size + HEADER + 2 * _GUARD_BYTES + HEADER - 1) & -HEADER
    start = system.aligned_alloc(HEADER, whole)
    if not start:
        return null(Block)
    block = view(Block, start + _GUARD_BYTES)
    fill_bytes(start, _GUARD, _GUARD_BYTES)
    view(Ptr[int], start)[0] = size
    fill_bytes(block, 0, HEADER)
    block.size_class = _LIVE
    fill_bytes(payload(block), _UNWRITTEN, size)
    fill_bytes(payload(block) + size, _GUARD, _GUARD_BYTES)
    atomic_add(field(_ledger(), "live_blocks"), 1)
    atomic_add(field(_ledger(), "live_bytes"), size)
    return block


@kernel
def may_release(block: Block) -> bool:
    if block.size_class != _LIVE:
        _complain(field(_ledger(), "double_frees"), view(Bytes, _DOUBLE_FREE), len(_DOUBLE_FREE))
    return block.size_class == _LIVE


@kernel
def free(block: Block) -> None:
    size = _size(block)
    front = _is_filled(_start(block) + 8, _GUARD, _GUARD_BYTES - 8)
    if not front or not _is_filled(payload(block) + size, _GUARD, _GUARD_BYTES):
        _complain(field(_ledger(), "overruns"), view(Bytes, _OVERRUN), len(_OVERRUN))
    atomic_add(field(_ledger(), "live_blocks"), -1)
    atomic_add(field(_ledger(), "live_bytes"), -size)
    fill_bytes(block, _FREED, HEADER + size)
    if size <= _LARGEST_QUARANTINED:
        turn = atomic_add(field(_ledger(), "frees"), 1) % _QUARANTINE
        block = view(Block, atomic_swap(field(_ledger(), "frees") + 1 + turn, address(block)))
    if block:
        if not _is_filled(view(Bytes, block), _FREED, HEADER + _size(block)):
            counter = field(_ledger(), "writes_after_free")
            _complain(counter, view(Bytes, _LATE_WRITE), len(_LATE_WRITE))
        system.free(_start(block))
