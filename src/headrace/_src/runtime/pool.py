"""The one pool of threads that large loops and matrix products are split over.

It runs one job at a time, and a caller that finds it busy works alone, so it never oversubscribes.
The caller always takes part: a job ends even if no other thread turns up. Its threads never touch
Python, so they need no stopping; a forked child starts a pool of its own.

Each thread starts on the same share of every job, whose data may still be in its core's cache from
the job before. It then helps with the shares of the others.
"""

from __future__ import annotations

from typing import Any

from headrace._src.core.threads import STACK_BYTES
from headrace._src.kernel.subset import (
    atomic_add,
    atomic_load,
    atomic_store,
    atomic_swap,
    call_pointer,
    compare_and_swap,
    extern,
    field,
    inline,
    intrinsic,
    kernel,
    null,
    stack,
    view,
)
from headrace._src.kernel.types import I32, Bytes, Ptr, Struct
from headrace._src.runtime import float_mode, stacks, system, threads
from headrace._src.runtime.structs import Context, world

_SPIN_NANOSECONDS = 300_000
_LOOKS_PER_YIELD = 128
_PIECES_PER_THREAD = 4
_LEAST_PIECES_PER_LOOK = 8  # Between looks for Ctrl-C.
_OPAQUE_BYTES = 256  # More than any system's mutex or condition variable.


class Share(Struct):
    """The items of a job that one thread starts on, and that nobody has claimed yet."""

    begin: int
    end: int


class Pool(Struct):
    busy: int
    job: int  # Odd while a job is open.
    helping: int
    sleeping: int
    task: Bytes  # `(environment, begin, end)`
    environment: Bytes
    shares: int
    started: int  # Threads, which take their numbers from this.
    piece: int  # Items in one claim, at most.
    least: int
    watcher: Context  # Null unless Ctrl-C may stop the job.


@extern
def pthread_create(thread: Ptr[int], options: Bytes, run: Bytes, argument: Pool) -> I32: ...
@extern
def pthread_attr_init(options: Bytes) -> I32: ...
@extern
def pthread_attr_setstacksize(options: Bytes, size: int) -> I32: ...
@extern
def pthread_mutex_init(mutex: Bytes, options: Bytes) -> I32: ...
@extern
def pthread_mutex_lock(mutex: Bytes) -> I32: ...
@extern
def pthread_mutex_unlock(mutex: Bytes) -> I32: ...
@extern
def pthread_cond_init(condition: Bytes, options: Bytes) -> I32: ...
@extern
def pthread_cond_wait(condition: Bytes, mutex: Bytes) -> I32: ...
@extern
def pthread_cond_broadcast(condition: Bytes) -> I32: ...


@inline
def _mutex(pool: Pool) -> Bytes:
    return view(Bytes, pool) + _OPAQUE_BYTES


@inline
def _alarm(pool: Pool) -> Bytes:
    return view(Bytes, pool) + 2 * _OPAQUE_BYTES


@inline
def _share(pool: Pool, number: int) -> Share:
    """Far enough apart to have no cache line in common."""
    return view(Share, view(Bytes, pool) + (3 + number) * _OPAQUE_BYTES)


@intrinsic
def _pause(code: Any) -> None:
    if code.target.triple.startswith("x86"):
        code.call_symbol("llvm.x86.sse2.pause", None, [])


@kernel
def _wait_briefly(word: Ptr[int], value: int) -> None:
    """For it to change. Yielding takes longer than most waits between the kernels of a step."""
    for _ in range(_LOOKS_PER_YIELD):
        if atomic_load(word) != value:
            return
        _pause()
    system.sched_yield()


@kernel
def _run(
    watcher: Context, task: Bytes, environment: Bytes, begin: int, end: int, least: int
) -> None:
    step = end - begin
    if watcher:  # With a `least` of 1, nothing tells how long an item takes.
        step = _LEAST_PIECES_PER_LOOK * least if least > 1 else 1
    while begin < end and not (bool(watcher) and atomic_load(field(watcher, "is_stopping")) != 0):
        call_pointer(task, None, environment, begin, min(begin + step, end))
        begin += step
        if watcher:
            threads.watch_for_ctrl_c(watcher)


@kernel
def _work(pool: Pool, thread: int) -> None:
    for turn in range(pool.shares):
        share = _share(pool, (thread + turn) % pool.shares)
        begin = atomic_load(field(share, "begin"))
        while begin < share.end:
            # Pieces shrink towards the end, so that the threads finish together.
            size = max(pool.least, min(pool.piece, share.end - begin >> 1))
            end = min(begin + size, share.end)
            if compare_and_swap(field(share, "begin"), begin, end):
                _run(pool.watcher, pool.task, pool.environment, begin, end, pool.least)
            begin = atomic_load(field(share, "begin"))


@kernel
def _serve(pool: Pool) -> Bytes:
    float_mode.flush()
    thread = atomic_add(field(pool, "started"), 1) + 1
    seen, idle_since = 0, system.now()
    while True:
        job = atomic_load(field(pool, "job"))
        if job != seen:
            seen = job
            atomic_add(field(pool, "helping"), 1)
            if job & 1 and atomic_load(field(pool, "job")) == job:
                _work(pool, thread)
            atomic_add(field(pool, "helping"), -1)
            idle_since = system.now()
        elif system.now() - idle_since < _SPIN_NANOSECONDS:
            _wait_briefly(field(pool, "job"), seen)
        else:
            pthread_mutex_lock(_mutex(pool))
            atomic_add(field(pool, "sleeping"), 1)
            if atomic_load(field(pool, "job")) == seen:
                pthread_cond_wait(_alarm(pool), _mutex(pool))
            atomic_add(field(pool, "sleeping"), -1)
            pthread_mutex_unlock(_mutex(pool))


@kernel
def _the_pool() -> Pool:
    """Null if there is none to be had."""
    found = atomic_load(field(world(), "pool"))
    if found or world().threads < 2:
        return view(Pool, found)
    pool = view(Pool, system.calloc(3 + world().threads, _OPAQUE_BYTES))
    if pool:
        pthread_mutex_init(_mutex(pool), null(Bytes))
        pthread_cond_init(_alarm(pool), null(Bytes))
    if not pool or not compare_and_swap(field(world(), "pool"), 0, pool):
        system.free(view(Bytes, pool))
        return null(Pool)
    options = view(Bytes, stack(int, stacks.ATTRIBUTE_WORDS))
    pthread_attr_init(options)
    pthread_attr_setstacksize(options, STACK_BYTES)
    for _ in range(world().threads - 1):
        pthread_create(stack(int, 1), options, view(Bytes, _serve), pool)
    stacks.pthread_attr_destroy(options)
    return pool


@kernel
def split(
    context: Context, task: Bytes, environment: Bytes, count: int, least: int, may_stop: bool
) -> None:
    """Runs `task` over `[0, count)`, in pieces of at least `least`.

    If it `may_stop`, Ctrl-C leaves the rest undone and sets the context's `is_stopping`.
    """
    if count < 2 * least:
        call_pointer(task, None, environment, 0, count)
        return
    watcher = context if may_stop and context.thread == world().main_thread else null(Context)
    has_free_cpus = world().computing < world().threads  # Workers of pipelines may use them all.
    pool = _the_pool() if has_free_cpus else null(Pool)
    if not pool or not compare_and_swap(field(pool, "busy"), 0, 1):
        _run(watcher, task, environment, 0, count, least)
        return
    threads.detach(context)
    pool.watcher, pool.least = watcher, least
    pool.task, pool.environment = task, environment
    pool.shares = min(world().threads, count // least)
    pool.piece = count // (_PIECES_PER_THREAD * pool.shares)
    each, extra, end = count // pool.shares, count % pool.shares, 0
    for number in range(pool.shares):
        share = _share(pool, number)
        share.begin, share.end = end, end + each + int(number < extra)
        end = share.end
    atomic_add(field(pool, "job"), 1)
    if atomic_load(field(pool, "sleeping")):
        pthread_mutex_lock(_mutex(pool))
        pthread_cond_broadcast(_alarm(pool))
        pthread_mutex_unlock(_mutex(pool))
    _work(pool, 0)
    atomic_swap(field(pool, "job"), pool.job + 1)
    while atomic_load(field(pool, "helping")):
        _wait_briefly(field(pool, "helping"), max(atomic_load(field(pool, "helping")), 1))
        if watcher:
            threads.watch_for_ctrl_c(watcher)
    atomic_store(field(pool, "busy"), 0)
