"""The functions of the C library that the runtime calls."""

from __future__ import annotations

import mmap
import os
import time

from headrace._src.kernel.subset import extern, inline, null, stack
from headrace._src.kernel.types import I32, Bytes, Ptr

if os.name != "posix":
    raise ImportError("Headrace's machine code needs Linux or macOS. On Windows, use WSL.")

_MONOTONIC = int(time.CLOCK_MONOTONIC)
_WANTS_HUGE_PAGES = getattr(mmap, "MADV_HUGEPAGE", 0)
_HUGE_PAGE = 2 << 20


@extern
def aligned_alloc(alignment: int, size: int) -> Bytes: ...
@extern
def calloc(count: int, size: int) -> Bytes: ...
@extern
def realloc(memory: Bytes, size: int) -> Bytes: ...
@extern
def free(memory: Bytes) -> None: ...
@extern
def madvise(memory: Bytes, size: int, advice: I32) -> I32: ...
@extern
def memcmp(a: Bytes, b: Bytes, count: int) -> I32: ...
@extern
def memchr(memory: Bytes, byte: I32, count: int) -> Bytes: ...
@extern
def clock_gettime(clock: I32, result: Ptr[int]) -> I32: ...
@extern
def nanosleep(wanted: Ptr[int], left: Ptr[int]) -> I32: ...
@extern
def sched_yield() -> I32: ...


@inline
def fresh_memory(alignment: int, size: int, used: int) -> Bytes:
    """Null if there is none. Huge pages save large tensors most of their faults and TLB misses.

    Only those that `used` bytes nearly fill are asked for, since each is resident as a whole.
    """
    huge = (used + _HUGE_PAGE // 8) & -_HUGE_PAGE
    if not _WANTS_HUGE_PAGES or huge == 0:
        return aligned_alloc(alignment, size)
    memory = aligned_alloc(_HUGE_PAGE, (size + _HUGE_PAGE - 1) & -_HUGE_PAGE)
    if memory:
        madvise(memory, huge, _WANTS_HUGE_PAGES)
    return memory


@inline
def now() -> int:
    """Nanoseconds on a clock that never goes back."""
    moment: Ptr[int] = stack(int, 2)
    clock_gettime(_MONOTONIC, moment)
    return moment[0] * 1_000_000_000 + moment[1]


@inline
def sleep(nanoseconds: int) -> None:
    """For less than a second."""
    span: Ptr[int] = stack(int, 2)
    span[0] = 0
    span[1] = nanoseconds
    nanosleep(span, null(Ptr[int]))
