"""The profiler's clock. Each thread stores where it is in its *lane*, and one thread looks.

A store costs the program about a cycle, where reading a clock would cost more than most stages do.
"""

from __future__ import annotations

from collections.abc import Callable

from headrace._src.kernel.subset import (
    address,
    atomic_load,
    atomic_store,
    call_pointer,
    compare_and_swap,
    field,
    inline,
    intrinsic,
    kernel,
    null,
    stack,
    view,
)
from headrace._src.kernel.types import I32, Bytes, Ptr, Struct, pointer_to
from headrace._src.runtime import cpython, system, threads
from headrace._src.runtime.cpython import Object
from headrace._src.runtime.structs import Context, world

BOARD_SYMBOL = "headrace_profile"
LANES, PLACES, MOST_EVENTS = 128, 1 << 15, 1 << 18
IDLE = 0
STOPPED, STARTING, SAMPLING = range(3)
# A lane is a `Lane`, then for each place: how often it was reached, its time, and its CPU time.
LANE_HEAD = 16
LANE_WORDS = LANE_HEAD + 3 * PLACES
_NAP = 100_000


class Board(Struct):
    state: int
    lanes: Ptr[int]
    events: Ptr[int]  # Triples of a moment, a lane, and the place that it had moved to.
    event_count: int
    find_clock: Bytes  # `pthread_getcpuclockid`, where the system has it.


class Lane(Struct):
    thread: int
    place: int
    clock: int  # That of the thread's CPU time, or 0.
    seen_place: int
    seen_clock: int
    seen_cpu: int


board: Callable[[], Board] = intrinsic(
    lambda code: code.external_data(BOARD_SYMBOL, pointer_to(Board))
)


@inline
def _lane(number: int) -> Lane:
    return view(Lane, board().lanes + number * LANE_WORDS)


@inline
def _totals(lane: Lane, place: int) -> Ptr[int]:
    return view(Ptr[int], lane) + (LANE_HEAD + 3 * place)


@kernel
def lane_of(context: Context) -> int:
    """The address of the thread's lane. Threads for which there is no room share the last."""
    number = 0
    while number < LANES - 1:
        owner = field(_lane(number), "thread")
        found = atomic_load(owner)
        if found == context.thread or (not found and compare_and_swap(owner, 0, context.thread)):
            break
        number += 1
    lane = _lane(number)
    if lane.place == IDLE and board().find_clock:  # A new thread may have an old one's number.
        clock: Ptr[I32] = stack(I32, 1)
        failed: int = call_pointer(board().find_clock, I32, context.thread, clock)
        lane.clock = 0 if failed else clock[0]
    return address(lane)


@inline
def place_of(lane: int) -> int:
    return view(Lane, lane).place


@inline
def move(lane: int, place: int) -> None:
    atomic_store(field(view(Lane, lane), "place"), place)


@inline
def count(lane: int, place: int, counts: bool) -> None:
    _totals(view(Lane, lane), place)[0] += 1 if counts else 0


@kernel
def reach(context: Context, place: int) -> None:
    """The probe ahead of each launch of a schedule."""
    lane = lane_of(context)
    move(lane, place)
    count(lane, place, True)


@kernel
def _cpu_spent(lane: Lane, elapsed: int) -> int:
    """Since the last look. Without a clock, the thread is taken never to wait."""
    clock = lane.clock
    reading: Ptr[int] = stack(int, 2)
    if not clock or system.clock_gettime(clock, reading):
        lane.seen_clock = 0
        return elapsed
    cpu = reading[0] * 1_000_000_000 + reading[1]
    spent = cpu - lane.seen_cpu if clock == lane.seen_clock else elapsed
    lane.seen_clock, lane.seen_cpu = clock, cpu
    return spent


@kernel
def _look(number: int, since: int, elapsed: int) -> None:
    lane = _lane(number)
    place = atomic_load(field(lane, "place"))
    totals = _totals(lane, place)
    totals[1] += elapsed
    totals[2] += _cpu_spent(lane, elapsed)
    if place != lane.seen_place and board().event_count < MOST_EVENTS:
        event = board().events + 3 * board().event_count
        event[0], event[1], event[2] = since, number, place
        board().event_count += 1
    lane.seen_place = place


@kernel
def sample(bound: Object, given: Ptr[Object], given_count: int) -> Object:
    """`sample()` looks at every lane, again and again, until the board is STOPPED."""
    context = threads.enter()
    if not context:
        return null(Object)
    threads.detach(context)
    began = system.now()
    last = began
    compare_and_swap(field(board(), "state"), STARTING, SAMPLING)
    while atomic_load(field(board(), "state")) == SAMPLING:
        system.sleep(_NAP)
        moment = system.now()
        for number in range(LANES):
            if not atomic_load(field(_lane(number), "thread")):
                break
            _look(number, last - began, moment - last)
        last = moment
    threads.leave(context)
    cpython.Py_IncRef(world().none)
    return world().none
