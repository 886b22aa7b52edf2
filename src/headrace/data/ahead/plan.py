"""How a stage would use threads."""

from __future__ import annotations

from typing import NamedTuple

from headrace.core.dtypes import DType
from headrace.data.ahead.work import Trait, Work
from headrace.runtime import cpus

_MOST_WORKERS, _MOST_AUTOTUNED_WAITERS = 256, 16
_MOST_AHEAD, _AUTOTUNED_AHEAD = 4096, 4
# Nanoseconds from which an element pays for its hand-over. With Python, so must the GIL's.
_WORTHWHILE, _WORTHWHILE_IN_PYTHON = 30_000, 150_000


class Staffing(NamedTuple):
    """The numbers of a `runtime.feeds.Ring` that depend on the machine."""

    workers: int
    most_workers: int
    ahead_per_worker: int
    worthwhile: int
    needs_cpu: bool


class Plan(NamedTuple):
    """`size` is the user's number of calls or of elements ahead, or None for AUTOTUNE.

    `key_fields` are the source's random keys, which its consumer gives their first values.
    """

    dtype: DType
    work: Work
    has_jobs: bool
    size: int | None
    key_fields: tuple[int, ...]

    @property
    def starts_threaded(self) -> bool:
        """Otherwise, workers come once some elements have proved slow."""
        return self.work.is_surely_slow or self.work.has(Trait.RUNS_USER_CODE)

    def staffing(self) -> Staffing:
        cores, waits = cpus.available(), self.work.has(Trait.WAITS)
        worthwhile = _WORTHWHILE_IN_PYTHON if waits else _WORTHWHILE
        if not self.has_jobs:
            workers = int(waits or cores > 1)
            ahead = min(self.size or _AUTOTUNED_AHEAD, _MOST_AHEAD)
            return Staffing(workers, workers, ahead, worthwhile, False)
        if not waits:
            workers = min(self.size or cores, cores) if cores > 1 else 0
            # A job that waits for another feed must not keep a CPU from that feed's jobs.
            return Staffing(workers, workers, 4, worthwhile, not self.work.has(Trait.NESTS))
        if self.size:
            workers = min(self.size, _MOST_WORKERS)
            return Staffing(workers, workers, 2, worthwhile, False)
        return Staffing(cores, max(cores, _MOST_AUTOTUNED_WAITERS), 2, worthwhile, False)
