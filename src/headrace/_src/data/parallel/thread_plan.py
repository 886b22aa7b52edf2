"""How a stage would use threads."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._src.core.dtypes import DType
from headrace._src.data.parallel.element_cost import Trait, Work
from headrace._src.runtime import cpus

_MOST_WORKERS, _MOST_AUTOTUNED_WAITERS = 256, 16
_MOST_AHEAD, _AUTOTUNED_AHEAD = 4096, 4
# Nanoseconds from which an element pays for its hand-over. With Python, so must the GIL's.
_WORTHWHILE, _WORTHWHILE_IN_PYTHON = 30_000, 150_000


class Staffing(NamedTuple):
    """The numbers of a `runtime.worker_queue.Ring` that depend on the machine."""

    workers: int
    most_workers: int
    ahead_per_worker: int
    worthwhile: int
    needs_cpu: bool


class Limits(NamedTuple):
    """What `tf.data.Options` allow a stage: workers in any case, and workers under AUTOTUNE."""

    workers: int = _MOST_WORKERS
    autotuned: int = _MOST_WORKERS

    @staticmethod
    def of(options: Any) -> Limits:
        autotune = options.autotune
        budget = autotune.cpu_budget or (cpus.available() if autotune.enabled is False else 0)
        numbers = options.threading.private_threadpool_size or 0, budget
        return Limits(*(number if number > 0 else _MOST_WORKERS for number in numbers))

    def most(self, size: int | None) -> int:
        return self.workers if size else min(self)


class ThreadPlan(NamedTuple):
    """`size` is the user's number of calls or of elements ahead, or None for AUTOTUNE.

    Of the source's cells, its consumer sets the `key_fields`, and a source that is started again
    takes over the `kept_fields` from the last. The feeds of one `team` share the limits.
    """

    dtype: DType
    work: Work
    has_jobs: bool
    size: int | None
    key_fields: tuple[int, ...]
    kept_fields: tuple[int, ...]
    limits: Limits
    team: int | None
    reads_unseen: bool

    def staffing(self) -> Staffing:
        cores, waits = cpus.available(), self.work.has(Trait.WAITS)
        # Work that waits for other workers must not keep a CPU from them.
        needs_cpu = not self.work.has(Trait.WAITS | Trait.HAS_WORKERS)
        worthwhile = _WORTHWHILE_IN_PYTHON if waits else _WORTHWHILE
        if self.work.has(Trait.STARTS_WORKERS):
            worthwhile = 1
        if self.work.has(Trait.ORDERED):
            workers, most, ahead = 0, 0, 1
        elif not self.has_jobs:
            workers = most = int(waits or cores > 1)
            ahead = min(self.size or _AUTOTUNED_AHEAD, _MOST_AHEAD)
        elif not waits:
            workers = most = min(self.size or cores, cores) if cores > 1 else 0
            ahead = 4
        else:
            most = self.size or max(cores, _MOST_AUTOTUNED_WAITERS)
            # More than the CPUs come once they prove to be blocked, or if Python was given them.
            is_asked = self.size and self.work.has(Trait.RUNS_USER_CODE)
            workers = most if is_asked else min(most, cores)
            ahead = 2
        limit = min(self.limits.most(self.size), _MOST_WORKERS)
        return Staffing(min(workers, limit), min(most, limit), ahead, worthwhile, needs_cpu)
