"""The functions of the C library that the runtime calls."""

from __future__ import annotations

import time

from headrace.kernel.subset import extern, inline, null, stack
from headrace.kernel.types import I32, Bytes, Ptr

_MONOTONIC = int(time.CLOCK_MONOTONIC)


@extern
def aligned_alloc(alignment: int, size: int) -> Bytes: ...
@extern
def calloc(count: int, size: int) -> Bytes: ...
@extern
def realloc(memory: Bytes, size: int) -> Bytes: ...
@extern
def free(memory: Bytes) -> None: ...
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
