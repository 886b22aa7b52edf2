"""A ring of `runtime.worker_queue` and the threads that fill it."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
import time
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import FailedPreconditionError
from headrace._src.core.threads import RoomyThread
from headrace._src.data.parallel.element_cost import Trait, Work, total
from headrace._src.data.parallel.thread_plan import Limits, ThreadPlan
from headrace._src.ir import types
from headrace._src.ir.types import INDEX, TensorType, contents_of, object_scalar
from headrace._src.kernel.types import fields_of, size_of
from headrace._src.prims.pipelines import table_of
from headrace._src.runtime import bridge, worker_queue
from headrace._src.runtime.handles import Handle
from headrace._src.runtime.records import record_of
from headrace._src.runtime.structs import HEADER

_INTERRUPT, _ITEMS, _ERRORS = 1, 2, 3
_NUMBERS = (size_of(worker_queue.Ring) - fields_of(worker_queue.Ring)["item_size"][0]) // 8
_PYTHON, _RECORD = TensorType(types.PYTHON), TensorType(types.handle(types.CELLS))
_COLUMNS = [TensorType(dtype, (None,)) for dtype in (_RECORD.dtype, types.PYTHON, dtypes.int64)]
_RING = types.handle(types.CELLS, [_RECORD, _PYTHON, *_COLUMNS, *[INDEX] * _NUMBERS])
_EMPLOYER_AND_RING = types.handle(types.BOX, [_PYTHON, _RECORD])

# In seconds. A thread that takes longer to stop is inside a user's callback.
_PATIENCE_AT_DROP, _PATIENCE_AT_EXIT = 0.02, 0.5
_PATIENCE_AT_FORK = 5.0  # Long enough for a worker to finish compiling.

_feeds: weakref.WeakSet[Feed] = weakref.WeakSet()
_hiring = threading.RLock()
_is_exiting = False
_libc = ctypes.PyDLL(None)


class _Worker(RoomyThread):
    """It keeps its feed alive, and so the code that it runs, but not the consumer's iterator."""


def _plan_for(source: Handle) -> ThreadPlan:
    """That of its table, with the work of the datasets that were not known while tracing."""
    table = table_of(source)
    plan: ThreadPlan = table.plan
    if not plan.reads_unseen:
        return plan
    from headrace._src.data.iterator_state.catalog import Catalog
    from headrace._src.data.iterator_state.writing import dataset_of

    tables = Catalog(dataset_of(source)).tables.values()
    given = total(other.work for other in tables if other is not table)
    # Starting a shuffle again, perhaps for nothing, would change its later orders.
    miscounts = given.has(Trait.COUNTS_PASSES) and total([given, table.work]).has(Trait.RESTARTS)
    if miscounts or given.has(Trait.ORDERED):
        return plan._replace(work=Work(traits=Trait.ORDERED))
    return plan if plan.has_jobs else plan._replace(work=total([plan.work, given]))


class Feed:
    """`source` is an iterator whose table has a plan. `ahead` are items and exceptions."""

    def __init__(self, source: Handle, ahead: Sequence[Any] = ()) -> None:
        self.source = source
        self.plan = _plan_for(source)
        self.item_dtype = contents_of(self.plan.dtype)[1].dtype
        self._threads: set[threading.Thread] = set()
        self._is_torn = self._is_stopped = False
        staffing = self.plan.staffing()
        places = max(staffing.most_workers * staffing.ahead_per_worker, len(ahead), 1)
        items, failures = np.full((2, places), None, object)
        for place, made in enumerate(ahead):
            (failures if isinstance(made, BaseException) else items)[place] = made
        signals = np.zeros(worker_queue.SIGNALS * worker_queue.SIGNAL_BYTES // 8, np.int64)
        columns = [object_scalar(source), object_scalar(None), items, failures, signals]
        self._ring = Handle(_RING, [*columns, *[np.zeros((), np.int64)] * _NUMBERS])
        self._payload = self._ring.address + HEADER
        item = record_of(contents_of(self.item_dtype))
        self._set(item_size=item.size, item_handles=item.handles, has_jobs=self.plan.has_jobs)
        self._set(**staffing._asdict(), tail=len(ahead))
        self._set(score=worker_queue.TOP_SCORE if self.plan.work.is_surely_slow else 0)
        first, stride = self._get("signals"), worker_queue.SIGNAL_BYTES
        self._signals = [ctypes.c_void_p(first + stride * n) for n in range(worker_queue.SIGNALS)]
        self._reset_signals()

    def _get(self, name: str) -> int:
        return bridge.word(self._payload, worker_queue.Ring, name).value

    def _set(self, **numbers: int) -> None:
        for name, number in numbers.items():
            bridge.word(self._payload, worker_queue.Ring, name).value = number

    def _reset_signals(self) -> None:
        mutex, *conditions = self._signals
        _libc.pthread_mutex_init(mutex, None)
        for condition in conditions:
            _libc.pthread_cond_init(condition, None)

    def _wake_workers(self) -> None:
        mutex, room, _ = self._signals
        _libc.pthread_mutex_lock(mutex)  # Its holders never wait for the GIL.
        _libc.pthread_cond_broadcast(room)
        _libc.pthread_mutex_unlock(mutex)

    def handle(self) -> Handle:
        """What a stage keeps in a cell. The threads stop when that goes."""
        fields = [object_scalar(_Employer(self)), object_scalar(self._ring)]
        return Handle(self.plan.dtype, None, Handle(_EMPLOYER_AND_RING, fields).native)

    @staticmethod
    def behind(handle: Handle) -> Feed:
        employer: _Employer = handle.seen_as(_EMPLOYER_AND_RING).load(0).item()
        return employer.feed

    def made_ahead(self) -> list[Any]:
        """The items and exceptions that wait in a settled feed."""
        items, failures = self._ring.load(_ITEMS), self._ring.load(_ERRORS)
        places = (n % len(items) for n in range(self._get("head"), self._get("tail")))
        return [
            failures[place] if items[place] is None else items[place].seen_as(self.item_dtype)
            for place in places
        ]

    def hire(self) -> None:
        """Starts the missing workers. If the system has none, the consumer does the work."""
        self._require_whole()
        work = bridge.builtin(worker_queue.work)
        with _hiring:
            _feeds.add(self)
            if self._is_team_full():
                self._set(workers=len(self._threads), most_workers=0)
            for _ in range(0 if _is_exiting else self._get("workers") - len(self._threads)):
                thread = _Worker(target=self._work, args=[work], name="headrace-data", daemon=True)
                try:
                    self._count(self._threads.add, thread)
                    thread.start()
                except RuntimeError:
                    self._set(workers=len(self._threads) - 1, most_workers=0)
                    return
                finally:
                    if thread.ident is None:
                        self._count(self._threads.discard, thread)

    def _is_team_full(self) -> bool:
        team, limits = self.plan.team, self.plan.limits
        if team is None or limits == Limits():
            return False
        return sum(len(feed._threads) for feed in _feeds if feed.plan.team == team) >= min(limits)

    def _work(self, work: Any) -> None:
        try:
            work(self._ring.native)
        finally:
            self._count(self._threads.discard, threading.current_thread())

    def _count(self, change: Any, thread: threading.Thread) -> None:
        with _hiring:
            change(thread)
            self._set(running=len(self._threads))

    def _require_whole(self) -> None:
        if self._is_torn:
            raise FailedPreconditionError(
                "This iterator was making an element on another thread when the process forked, "
                "so the child cannot go on with it. Make a new one here, with `iter(dataset)`."
            )

    def pause(self) -> None:
        """Each worker leaves after its element. The consumer's next pull brings them back."""
        self._set(is_paused=1)
        self._wake_workers()

    def settle(self) -> None:
        """Waits until no thread is at work."""
        self._require_whole()
        while self._threads:
            self.pause()
            _join([self], 0.1)

    def stop(self) -> None:
        """Ends the workers for good, even in the middle of an element."""
        if not self._is_stopped:
            self._is_stopped = True
            self._ring.store(_INTERRUPT, object_scalar(SystemExit()))
            self._wake_workers()

    def _after_fork(self) -> None:
        self._reset_signals()
        if self._threads:
            # Every pull now asks for workers, and is told why it cannot have them.
            self._is_torn = True
            self._threads.clear()
            self._set(running=0, workers=1, score=worker_queue.TOP_SCORE, has_ended=0)


def start(dataset: np.ndarray, last: Handle | None, keys: Sequence[np.ndarray]) -> Handle:
    """A feed over a new pass of a dataset. `last` is that of the pass before, if it matters."""
    table = table_of(dataset.item())
    source = table.run_start(dataset)[()].seen_as(table.state_dtype)
    for field, key in zip(table.plan.key_fields, keys, strict=True):
        source.store(field, key)
    if last is not None:
        earlier = Feed.behind(last)
        earlier.settle()
        for field in table.plan.kept_fields if table_of(earlier.source) is table else ():
            source.store(field, earlier.source.seen_as(table.state_dtype).load(field))
    feed = Feed(source)
    handle = feed.handle()
    if feed.plan.work.is_surely_slow:
        feed.hire()
    return handle


class _Employer:
    """Compiled code calls it when a feed is short of workers."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed

    def __call__(self, *unused: Any) -> Any:
        self.feed.hire()
        return bridge.pack_record(record_of(()), [])

    def __del__(self) -> None:
        if self.feed._threads and not _is_exiting:
            self.feed.stop()
            _join([self.feed], _PATIENCE_AT_DROP)


def _join(busy: Iterable[Feed], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for thread in [thread for feed in busy for thread in list(feed._threads)]:
        if thread is not threading.current_thread() and thread.is_alive():
            thread.join(max(0.0, deadline - time.monotonic()))


def _busy_feeds() -> list[Feed]:
    with _hiring:
        return [feed for feed in _feeds if feed._threads]


@atexit.register
def _stop_all() -> None:
    global _is_exiting
    _is_exiting = True
    busy = _busy_feeds()
    for feed in busy:
        feed.stop()
    _join(busy, _PATIENCE_AT_EXIT)


def _before_fork() -> None:
    """Threads do not survive a fork, so they finish their elements first."""
    if isinstance(threading.current_thread(), _Worker):
        return
    deadline = time.monotonic() + _PATIENCE_AT_FORK
    while (busy := _busy_feeds()) and time.monotonic() < deadline:
        for feed in busy:
            feed.pause()
        _join(busy, 0.01)


def _after_fork() -> None:
    global _hiring
    _hiring = threading.RLock()
    for feed in _feeds:
        feed._after_fork()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
