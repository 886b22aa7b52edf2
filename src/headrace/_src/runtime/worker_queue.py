"""A ring of elements that workers fill, in order, and that one consumer empties.

A worker takes the next place and pulls from the source, which one thread does at a time. If the
source gives *jobs*, iterators of one element, workers then run those side by side. With no workers
the consumer does the same itself, so threads can come and go as the measured cost says.
"""

from __future__ import annotations

import time

from headrace._src.kernel.subset import (
    atomic_add,
    atomic_load,
    compare_and_swap,
    extern,
    field,
    inline,
    kernel,
    null,
    stack,
    view,
)
from headrace._src.kernel.types import I32, Bytes, Ptr, Struct
from headrace._src.runtime import blocks, cpython, marshal, pipelines, system, threads
from headrace._src.runtime.cpython import Object
from headrace._src.runtime.pool import (
    pthread_cond_broadcast,
    pthread_mutex_lock,
    pthread_mutex_unlock,
)
from headrace._src.runtime.structs import Block, Context, as_object, handles_in, payload, world

# A mutex and two condition variables lie this far apart.
SIGNAL_BYTES, SIGNALS = 64, 3
# Each slow element earns points and each quick one loses one. Workers start at `_HIRING_SCORE`,
# and leave at 0.
_HIRING_SCORE, TOP_SCORE = 24, 64
_MOST_POINTS = 8

_REALTIME, _PROCESS_TIME = int(time.CLOCK_REALTIME), int(time.CLOCK_PROCESS_CPUTIME_ID)
_SECOND = 1_000_000_000
_CONSUMER_NAP, _WORKER_NAP, _CPU_NAP = 5_000_000, 100_000_000, 100_000
_LONGEST_IDLE = 2 * _SECOND
_LONG_STARVATION = 10_000_000


class Ring(Struct):
    """The payload of a record, which `data.ahead.feed` makes with these fields in this order."""

    source: Block
    interrupt: Block  # Null, or the exception that ends the workers for good.
    items_block: Block
    errors_block: Block
    signals_block: Block
    items: Ptr[Block]
    places: int
    errors: Ptr[Block]
    error_places: int
    signals: Bytes
    signal_words: int
    item_size: int
    item_handles: int
    has_jobs: int
    workers: int
    most_workers: int
    ahead_per_worker: int  # A restored ring may start with more.
    worthwhile: int  # The nanoseconds from which an element is slow.
    needs_cpu: int  # Whether a worker waits for a CPU that no other worker is using.
    score: int
    head: int
    tail: int
    running: int  # Python counts the threads.
    is_paused: int
    is_pulling: int
    has_ended: int
    idle: int
    is_awaited: int
    starved: int  # How long the consumer has waited,
    computed: int  # and the CPU time that the process used meanwhile.


@extern
def pthread_cond_signal(condition: Bytes) -> I32: ...
@extern
def pthread_cond_timedwait(condition: Bytes, mutex: Bytes, deadline: Ptr[int]) -> I32: ...


@inline
def _room_signal(ring: Ring) -> Bytes:
    return ring.signals + SIGNAL_BYTES


@inline
def _ready_signal(ring: Ring) -> Bytes:
    return ring.signals + 2 * SIGNAL_BYTES


@kernel
def _time_on(clock: int) -> int:
    moment: Ptr[int] = stack(int, 2)
    system.clock_gettime(clock, moment)
    return moment[0] * _SECOND + moment[1]


@kernel
def _nap(ring: Ring, signal: Bytes, nanoseconds: int) -> None:
    end = _time_on(_REALTIME) + nanoseconds
    deadline: Ptr[int] = stack(int, 2)
    deadline[0], deadline[1] = end // _SECOND, end % _SECOND
    pthread_cond_timedwait(signal, ring.signals, deadline)


@inline
def _is_ready(ring: Ring) -> bool:
    return bool(ring.items[ring.head % ring.places]) or bool(ring.errors[ring.head % ring.places])


@inline
def _is_element(record: Block) -> bool:
    """Reads the flag that `next` gives first."""
    return payload(record)[8 * record.handles] != 0


@inline
def _has_room(ring: Ring) -> bool:
    return ring.tail - ring.head < ring.workers * ring.ahead_per_worker


@kernel
def _advance(context: Context, iterator: Block, size: int, handles: int) -> Block:
    """The record of what `next` gives, or null if it fails."""
    record = blocks.allocate(context, size, handles)
    arguments: Ptr[Block] = stack(Block, 1)
    arguments[0] = iterator
    if record and not pipelines.advance(context, null(Object), arguments, payload(record)):
        blocks.release(context, record)
        return null(Block)
    return record


@kernel
def _next_item(context: Context, ring: Ring, iterator: Block) -> Block:
    computing = field(world(), "computing")
    is_counted = ring.needs_cpu != 0 and bool(context.interrupt)
    if is_counted:
        began = system.now()
        seen = atomic_load(computing)
        while seen >= world().threads or not compare_and_swap(computing, seen, seen + 1):
            if not threads.poll(context, 0):
                return null(Block)
            system.sleep(_CPU_NAP)
            seen = atomic_load(computing)
        context.queued += system.now() - began
    item = _advance(context, iterator, ring.item_size, ring.item_handles)
    if is_counted:
        atomic_add(computing, -1)
    return item


@kernel
def _end_pull(ring: Ring, pulled: Block) -> None:
    ring.is_pulling = 0
    ring.has_ended |= bool(pulled) and not _is_element(pulled)


@kernel
def _make(context: Context, ring: Ring) -> None:
    """Fills the next place. The mutex is held before and after, but not while it works."""
    place = ring.tail % ring.places
    ring.tail += 1
    ring.is_pulling = 1
    pthread_mutex_unlock(ring.signals)
    began = system.now() - context.queued
    item = null(Block)
    if ring.has_jobs:
        pulled = _advance(context, ring.source, 16, 1)
        pthread_mutex_lock(ring.signals)
        _end_pull(ring, pulled)
        if ring.idle and _has_room(ring):
            pthread_cond_signal(_room_signal(ring))
        pthread_mutex_unlock(ring.signals)
        if pulled:
            item = _next_item(context, ring, handles_in(pulled)[0])
            blocks.release(context, pulled)
    else:
        item = _next_item(context, ring, ring.source)
    error = null(Block) if item else threads.take_error(context)
    points = min((system.now() - context.queued - began) // ring.worthwhile, _MOST_POINTS)
    pthread_mutex_lock(ring.signals)
    if not ring.has_jobs:
        _end_pull(ring, item)
    ring.items[place], ring.errors[place] = item, error
    ring.score = max(0, min(ring.score + (points if points else -1), TOP_SCORE))
    if ring.is_awaited and _is_ready(ring):
        pthread_cond_signal(_ready_signal(ring))


@inline
def _wants_workers(ring: Ring, score: int) -> bool:
    return ring.score >= score and not (ring.has_ended or ring.is_paused or bool(ring.interrupt))


@kernel
def work(bound: Object, given: Ptr[Object], count: int) -> Object:
    """`work(capsule)` is the life of a worker."""
    ring = view(Ring, payload(marshal.block_in(given[0])))
    context = threads.enter()
    if not context:
        return null(Object)
    context.interrupt = field(ring, "interrupt")
    threads.detach(context)
    last_busy = system.now()
    pthread_mutex_lock(ring.signals)
    while _wants_workers(ring, 1) and system.now() - last_busy < _LONGEST_IDLE:
        if _has_room(ring) and not ring.is_pulling:
            _make(context, ring)
            pthread_mutex_unlock(ring.signals)
            threads.drop_held(context)
            threads.detach(context)
            last_busy = system.now()
            pthread_mutex_lock(ring.signals)
        else:
            ring.idle += 1
            _nap(ring, _room_signal(ring), _WORKER_NAP)
            ring.idle -= 1
    if not _wants_workers(ring, 1):
        pthread_cond_broadcast(_room_signal(ring))
    pthread_cond_signal(_ready_signal(ring))
    pthread_mutex_unlock(ring.signals)
    context.interrupt = null(Ptr[Block])
    blocks.forget_debts(context)
    threads.leave(context)
    cpython.Py_IncRef(world().none)
    return world().none


@kernel
def _await_head(context: Context, ring: Ring) -> bool:
    """Waits a little for the workers, without the mutex. False if interrupted."""
    threads.let_go(context)
    threads.detach(context)
    may_grow = ring.workers < ring.most_workers
    if may_grow:
        ring.starved -= system.now()
        ring.computed -= _time_on(_PROCESS_TIME)
    pthread_mutex_lock(ring.signals)
    if not _is_ready(ring):
        ring.is_awaited = 1
        _nap(ring, _ready_signal(ring), _CONSUMER_NAP)
        ring.is_awaited = 0
    if may_grow:
        ring.starved += system.now()
        ring.computed += _time_on(_PROCESS_TIME)
    if may_grow and ring.starved > _LONG_STARVATION:
        if 2 * ring.computed < ring.starved:  # The workers are blocked, so more of them would help.
            ring.workers = min(2 * ring.workers, ring.most_workers)
        ring.starved, ring.computed = 0, 0
    pthread_mutex_unlock(ring.signals)
    return threads.poll(context, threads.POLL_NANOSECONDS) and threads.take_back(context)


@kernel
def _pop(context: Context, ring: Ring) -> Block:
    """The first item, or null with its error raised. The end stays, to be given again."""
    place = ring.head % ring.places
    item = ring.items[place]
    if item and not _is_element(item):
        blocks.retain(item)
        return item
    if not item:
        blocks.release(context, context.error)
        context.error = ring.errors[place]
    ring.items[place], ring.errors[place] = null(Block), null(Block)
    ring.head += 1
    if ring.idle:
        pthread_cond_signal(_room_signal(ring))
    return item


@kernel
def _hire(context: Context, ring: Ring, employer: Block) -> bool:
    if ring.running >= ring.workers or not _wants_workers(ring, _HIRING_SCORE):
        return True
    reply = marshal.call_python(context, as_object(employer.extra), 0, null(Block), null(Ptr[int]))
    blocks.release(context, reply)
    return bool(reply)


@kernel
def take(context: Context, feed: Block) -> Block:
    """The next item of a feed, whose handles are the Python object that hires, and the ring."""
    ring = view(Ring, payload(handles_in(feed)[1]))
    ring.is_paused = 0
    while _hire(context, ring, handles_in(feed)[0]):
        pthread_mutex_lock(ring.signals)
        if ring.head == ring.tail and not (ring.running and _wants_workers(ring, 1)):
            _make(context, ring)
        if _is_ready(ring):
            item = _pop(context, ring)
            pthread_mutex_unlock(ring.signals)
            return item
        pthread_mutex_unlock(ring.signals)
        if not _await_head(context, ring):
            break
    return null(Block)
