"""How many threads may compute at once."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


@functools.cache
def _container_limit() -> float:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((_CGROUP / n).read_text() for n in names).split())
            if quota > 0:
                return quota / period
    return math.inf


def available() -> int:
    """HEADRACE_THREADS, or else the CPUs that this process's affinity and container allow."""
    chosen = os.environ.get("HEADRACE_THREADS")
    if chosen:
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ValueError(f"HEADRACE_THREADS must be a positive integer, not {chosen!r}.")
        return int(chosen)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.ceil(min(allowed or 1, _container_limit())))
