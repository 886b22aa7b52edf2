"""A ring of `runtime.feeds` and the threads that fill it."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import threading
import time
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace.core import dtypes
from headrace.core.dtypes import DType
from headrace.core.errors import FailedPreconditionError
from headrace.ir import types
from headrace.ir.types import INDEX, TensorType, contents_of, object_scalar
from headrace.runtime.handles import Handle
from headrace.runtime.records import record_of

FEED = "feed"
_SOURCE, _INTERRUPT, _ITEMS, _ERRORS = range(4)
_NUMBERS = 16  # The fields of a `Ring` from `item_size` on.
_PYTHON = TensorType(types.PYTHON)

# In seconds. A thread that takes longer to stop is inside a user's callback.
_PATIENCE_AT_DROP, _PATIENCE_AT_FORK, _PATIENCE_AT_EXIT = 0.02, 1.0, 1.0


class Plan(NamedTuple):
    """`source_dtype` is an iterator of items, or, if `has_jobs`, of iterators of one item."""

    source_dtype: DType
    item_dtype: DType
    has_jobs: bool
    capacity: int
    workers: int
    chunk: int
    worthwhile: int
    starts_threaded: bool

    @property
    def ring_dtype(self) -> DType:
        columns = [TensorType(dtype, (None,)) for dtype in (self.item_dtype, types.PYTHON, dtypes.int64)]
        contents = [TensorType(self.source_dtype), _PYTHON, *columns, *[INDEX] * _NUMBERS]
        return types.handle(types.CELLS, contents)

    @property
    def dtype(self) -> DType:
        return types.handle(FEED, [_PYTHON, TensorType(self.ring_dtype)])


# By the table of the source, so that a restored feed follows the restoring pipeline's plan.
plans: weakref.WeakKeyDictionary[Any, Plan] = weakref.WeakKeyDictionary()
_feeds: weakref.WeakSet[Feed] = weakref.WeakSet()
_hiring = threading.RLock()
_is_exiting = False


@functools.cache
def _libc() -> ctypes.PyDLL:
    return ctypes.PyDLL(None)


class _Worker(threading.Thread):
    """It keeps its feed alive, and so the code that it runs, but not the consumer's iterator."""


class Feed:
    def __init__(self, plan: Plan, source: Handle, ahead: Sequence[Any] = ()) -> None:
        from headrace.runtime import bridge, feeds

        self.plan, self.source = plan, source
        self._threads: set[threading.Thread] = set()
        self._is_torn = False
        items, failures = np.full((2, max(plan.capacity, len(ahead))), None, object)
        for place, made in enumerate(ahead):
            (failures if isinstance(made, BaseException) else items)[place] = made
        signals = np.zeros(feeds.SIGNALS * feeds.SIGNAL_BYTES // 8, np.int64)
        columns = [object_scalar(source), object_scalar(None), items, failures, signals]
        self._ring = Handle(plan.ring_dtype, [*columns, *[np.zeros((), np.int64)] * _NUMBERS])
        self._word = functools.partial(bridge.word, bridge.payload_of(self._ring.native), feeds.Ring)
        item = record_of(contents_of(plan.item_dtype))
        self._set(item_size=item.size, item_handles=item.handles, has_jobs=plan.has_jobs)
        self._set(capacity=plan.capacity, workers=plan.workers, chunk=plan.chunk, tail=len(ahead))
        self._set(worthwhile=plan.worthwhile, score=feeds.TOP_SCORE if plan.starts_threaded else 0)
        first, stride = self._word("signals").value, feeds.SIGNAL_BYTES
        self._signals = [ctypes.c_void_p(first + stride * n) for n in range(feeds.SIGNALS)]
        self._reset_signals()

    def _set(self, **numbers: int) -> None:
        for name, number in numbers.items():
            self._word(name).value = number

    def _reset_signals(self) -> None:
        mutex, *conditions = self._signals
        _libc().pthread_mutex_init(mutex, None)
        for condition in conditions:
            _libc().pthread_cond_init(condition, None)

    def _wake_workers(self) -> None:
        _libc().pthread_cond_broadcast(self._signals[1])

    def handle(self) -> Handle:
        """What a stage keeps in a cell. The threads stop when that goes."""
        return Handle(self.plan.dtype, [object_scalar(_Employer(self)), object_scalar(self._ring)])

    @staticmethod
    def behind(handle: Handle) -> Feed:
        employer: _Employer = handle.load(0)[()]
        return employer.feed

    @staticmethod
    def source_dtype(feed_dtype: DType) -> DType:
        return contents_of(contents_of(feed_dtype)[1].dtype)[_SOURCE].dtype

    def made_ahead(self) -> list[Any]:
        """The items and exceptions that wait in a settled feed."""
        items, failures = self._ring.load(_ITEMS), self._ring.load(_ERRORS)
        places = (n % len(items) for n in range(self._word("head").value, self._word("tail").value))
        return [failures[place] if items[place] is None else items[place] for place in places]

    def hire(self) -> None:
        """Starts the missing workers. If the system has none to give, the consumer does the work."""
        from headrace.runtime import bridge, feeds

        self._require_whole()
        work = bridge.builtin(feeds.work)
        with _hiring:
            _feeds.add(self)
            for _ in range(0 if _is_exiting else self._word("workers").value - len(self._threads)):
                thread = _Worker(target=self._work, args=[work], name="headrace-data", daemon=True)
                try:
                    self._count(self._threads.add, thread)
                    thread.start()
                except RuntimeError:
                    self._set(workers=len(self._threads) - 1)
                    return
                finally:
                    if thread.ident is None:
                        self._count(self._threads.discard, thread)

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
        if self._threads:
            self._ring.store(_INTERRUPT, object_scalar(SystemExit()))
            self._wake_workers()

    def _after_fork(self) -> None:
        self._reset_signals()
        if self._threads:
            from headrace.runtime.feeds import TOP_SCORE

            # Every pull now asks for workers, and is told why it cannot have them.
            self._is_torn = True
            self._threads.clear()
            self._set(running=0, workers=1, score=TOP_SCORE, has_ended=0)


class _Employer:
    """Compiled code calls it when a feed is short of workers."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed

    def __call__(self, *unused: Any) -> Any:
        from headrace.runtime import bridge

        self.feed.hire()
        return bridge.pack_record(record_of(()), [])

    def __del__(self) -> None:
        if self.feed._threads and not _is_exiting:
            self.feed.stop()
            _join([self.feed], _PATIENCE_AT_DROP)


def _join(feeds: Iterable[Feed], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for thread in [thread for feed in feeds for thread in list(feed._threads)]:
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
