"""How many threads may compute at once, and in how much memory."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from pathlib import Path

from headrace._src.core import settings

_CGROUP = Path("/sys/fs/cgroup")


@functools.cache
def _container_limit() -> float:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((_CGROUP / n).read_text() for n in names).split())
            if quota > 0:
                return quota / period
    return math.inf


def memory() -> int:
    """The bytes of the machine's memory, or of its container's if that has fewer."""
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            size = min(size, int((_CGROUP / name).read_text()))
    return size


def available() -> int:
    """What the program set, or HEADRACE_THREADS, or the CPUs that affinity and container allow."""
    if settings.chosen.intra_op_threads:
        return settings.chosen.intra_op_threads
    chosen = os.environ.get("HEADRACE_THREADS")
    if chosen:
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ValueError(f"HEADRACE_THREADS must be a positive integer, not {chosen!r}.")
        return int(chosen)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.ceil(min(allowed or 1, _container_limit())))
