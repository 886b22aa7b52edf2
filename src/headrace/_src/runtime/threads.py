"""Contexts, the GIL, locks and safepoints.

A call starts with the GIL, and releases it when its work turns out to be long. It holds the locks
of the Variables and iterators that it uses, but lets go of them whenever it waits or runs Python.
Since it never waits while holding one, there is no order in which they must be taken.
"""

from __future__ import annotations

from headrace._src.kernel.subset import (
    atomic_load,
    atomic_store,
    compare_and_swap,
    field,
    inline,
    kernel,
    null,
    stack,
    view,
)
from headrace._src.kernel.types import Bytes, Ptr, size_of
from headrace._src.runtime import blocks, cpython, float_mode, stacks, system
from headrace._src.runtime.cpython import Object
from headrace._src.runtime.structs import SIZE_CLASSES, Block, Context, as_object, world

FUEL = 1 << 17  # Roughly nanoseconds of work between safepoints.
_PAUSE_NANOSECONDS = 1_000_000  # Sooner than this after the last, a safepoint does nothing.
POLL_NANOSECONDS = 100_000_000
# An interrupt inside `next` loses the element being made, so there it waits longer for the end.
PINNED_POLL_NANOSECONDS = 400_000_000
_LONGEST_NAP = 200_000


@kernel
def enter() -> Context:
    """A context for this thread, which holds the GIL. Null if memory ran out."""
    context = world().contexts
    if context:
        world().contexts = context.next
    else:
        context = view(Context, system.calloc(1, size_of(Context) + 16 * SIZE_CLASSES))
        if not context:
            return view(Context, cpython.PyErr_NoMemory())
        context.older, world().newest_context = world().newest_context, context
        context.pools = view(Ptr[Block], view(Bytes, context) + size_of(Context))
    context.thread = cpython.PyThread_get_thread_ident()
    context.fuel = FUEL
    context.last_poll = 0
    context.last_pause = 0
    context.stack_floor = stacks.floor()
    context.float_mode = float_mode.flush()
    return context


@inline
def drop_held(context: Context) -> None:
    if context.held_count:
        let_go(context)
        blocks.release_all(context, context.held, context.held_count)
        context.held_count = 0


@kernel
def leave(context: Context) -> None:
    """Lets go of everything, and takes the GIL back."""
    float_mode.restore(context.float_mode)
    drop_held(context)
    attach(context)
    blocks.bury(context)
    blocks.free_stale(context)
    context.next = world().contexts
    world().contexts = context


@kernel
def detach(context: Context) -> None:
    """Releases the GIL, ahead of long work or a wait."""
    if not context.saved_state:
        context.saved_state = cpython.PyEval_SaveThread()


@kernel
def attach(context: Context) -> None:
    if context.saved_state:
        began = system.now() if context.interrupt else 0
        cpython.PyEval_RestoreThread(context.saved_state)
        if began:
            context.queued += system.now() - began
        context.saved_state = null(Bytes)


@kernel
def catch(context: Context) -> None:
    """Moves Python's pending exception into the context."""
    parts: Ptr[Object] = stack(Object, 3)
    cpython.PyErr_Fetch(parts, parts + 1, parts + 2)
    if not parts[0]:
        return
    cpython.PyErr_NormalizeException(parts, parts + 1, parts + 2)
    if parts[2]:
        cpython.PyException_SetTraceback(parts[1], parts[2])
    blocks.release(context, context.error)
    context.error = blocks.wrap_object(context, parts[1])
    for place in range(3):
        cpython.Py_DecRef(parts[place])


@kernel
def take_error(context: Context) -> Block:
    """After a failure, its exception. The caller owns it."""
    if not context.error:
        attach(context)
        if context.is_stopping:
            cpython.PyErr_SetNone(world().keyboard_interrupt)
        else:
            cpython.PyErr_SetString(world().out_of_memory, b"A tensor does not fit in memory.")
        catch(context)
    context.is_stopping = 0
    error = context.error
    context.error = null(Block)
    return error


@kernel
def refuse_for_stack(context: Context) -> None:
    attach(context)
    cpython.PyErr_SetString(
        world().recursion_error,
        b"This thread's stack has no room left for a compiled function or a dataset. "
        b"Nest them less deeply, or give the thread more with `threading.stack_size`.",
    )
    catch(context)


@kernel
def leave_raising(context: Context) -> Object:
    """Leaves after a failure, with its exception pending in Python. Returns null."""
    error = take_error(context)
    attach(context)
    value = as_object(error.extra) if error else world().none
    kind = value.type if error else world().out_of_memory
    cpython.Py_IncRef(value)
    cpython.Py_IncRef(kind)
    traceback = cpython.PyException_GetTraceback(value) if error else null(Object)
    blocks.release(context, error)
    leave(context)
    cpython.PyErr_Restore(kind, value, traceback)
    return null(Object)


@inline
def _try_lock(context: Context, block: Block) -> bool:
    lock = field(block, "lock")
    return atomic_load(lock) == context.thread or compare_and_swap(lock, 0, context.thread)


@kernel
def let_go(context: Context) -> None:
    """Unlocks all that is not pinned, before a wait. `take_back` undoes it."""
    for place in range(context.held_count):
        block = context.held[place]
        if atomic_load(field(block, "lock")) == context.thread and not block.pins:
            atomic_store(field(block, "lock"), 0)
    context.has_locks = 0


@kernel
def watch_for_ctrl_c(context: Context) -> None:
    """Sets `is_stopping`. Any thread that works on one of the context's long ops may call it.

    No Python can run in the middle of an op, so a handler of the user's waits for the op's end.
    """
    if context.thread != world().main_thread or stacks.pthread_self() != context.thread:
        return
    moment = system.now()
    if not context.last_poll:
        context.last_poll = moment
    if moment - context.last_poll < PINNED_POLL_NANOSECONDS + POLL_NANOSECONDS:
        return
    context.last_poll = moment - PINNED_POLL_NANOSECONDS
    attach(context)
    handler = cpython.PyObject_Vectorcall(
        world().get_interrupt_handler, null(Ptr[Object]), 0, null(Object)
    )
    if handler == world().default_interrupt_handler and cpython.PyOS_InterruptOccurred():
        atomic_store(field(context, "is_stopping"), 1)
    cpython.Py_DecRef(handler)
    detach(context)


@kernel
def poll(context: Context, interval: int) -> bool:
    """Now and then, lets Python handle signals. Call it with the locks let go, as in any wait."""
    if context.interrupt and context.interrupt[0]:
        blocks.replace(context, field(context, "error"), context.interrupt[0])
        return False
    moment = system.now()
    if not context.last_poll:
        context.last_poll = moment
    if moment - context.last_poll < interval or context.thread != world().main_thread:
        return True
    context.last_poll = moment
    attach(context)
    float_mode.restore(context.float_mode)
    blocks.bury(context)
    calm = cpython.PyErr_CheckSignals() == 0
    float_mode.flush()
    if not calm:
        catch(context)
    detach(context)
    return calm


@kernel
def _ask_borrower(context: Context, block: Block) -> bool:
    """Calls the device that has a Variable's cell, to give it back. See `device_ownership`."""
    attach(context)
    mark, done = atomic_load(field(block, "lock")), True
    if mark < 0:
        borrower = as_object(view(Block, -mark).extra)
        cpython.Py_IncRef(borrower)
        float_mode.restore(context.float_mode)
        reply = cpython.PyObject_Vectorcall(borrower, null(Ptr[Object]), 0, null(Object))
        float_mode.flush()
        done = bool(reply)
        if not done:
            catch(context)
        cpython.Py_DecRef(reply)
        cpython.Py_DecRef(borrower)
    detach(context)
    return done


@kernel
def _wait_for(context: Context, block: Block) -> bool:
    let_go(context)
    detach(context)
    nap = 1000
    while not _try_lock(context, block):
        if atomic_load(field(block, "lock")) < 0:
            if not _ask_borrower(context, block):
                return False
            continue
        atomic_store(field(block, "wanted"), 1)
        system.sleep(nap)
        nap = min(2 * nap, _LONGEST_NAP)
        if not poll(context, POLL_NANOSECONDS):
            return False
    atomic_store(field(block, "wanted"), 0)
    return True


@inline
def _awaits_fork(context: Context) -> bool:
    """See `forks`."""
    forking = atomic_load(field(world(), "forking"))
    return forking != 0 and forking != context.thread


@kernel
def take_back(context: Context) -> bool:
    """Takes all of the context's locks. False if interrupted."""
    place = 0
    while place < context.held_count:
        context.has_locks = 1
        if _awaits_fork(context):
            let_go(context)
            detach(context)
            system.sleep(_LONGEST_NAP)
            place = 0
        elif _try_lock(context, context.held[place]):
            place += 1
        elif _wait_for(context, context.held[place]):
            place = 0
        else:
            return False
    return True


@kernel
def hold(context: Context, block: Block) -> bool:
    """Holds a block's lock until the call ends. It may let go of the others meanwhile."""
    if atomic_load(field(block, "lock")) == context.thread and not block.pins:
        return True
    for place in range(context.held_count if block.pins else 0):
        if context.held[place] == block:
            return take_back(context)
    if context.held_count == context.held_room:
        room = 2 * context.held_room + 16
        grown = system.realloc(view(Bytes, context.held), 8 * room)
        if not grown:
            return False
        context.held, context.held_room = view(Ptr[Block], grown), room
    blocks.retain(block)
    context.held[context.held_count] = block
    context.held_count += 1
    context.has_locks = 1
    return (not _awaits_fork(context) and _try_lock(context, block)) or take_back(context)


@kernel
def pin(context: Context, block: Block) -> int:
    """Locks a block until `unpin`, through any wait. Gives what to pass there, or else -1."""
    was_held = atomic_load(field(block, "lock")) == context.thread
    if _try_lock(context, block):
        block.pins += 1
        return was_held
    if not _wait_for(context, block):
        return -1
    block.pins += 1
    for place in range(context.held_count):
        was_held |= context.held[place] == block
    if take_back(context):
        return was_held
    unpin(block, was_held)
    return -1


@kernel
def unpin(block: Block, was_held: int) -> None:
    block.pins -= 1
    if not was_held:
        atomic_store(field(block, "lock"), 0)


@kernel
def safepoint(context: Context) -> bool:
    """Lets waiting threads and signal handlers run. Loops call it when their fuel is spent."""
    context.fuel = FUEL
    moment = system.now()
    if not context.last_pause:
        context.last_pause = moment
    if moment - context.last_pause < _PAUSE_NANOSECONDS:
        return True
    context.last_pause = moment
    detach(context)
    interval = POLL_NANOSECONDS
    wanted = null(Block)
    for place in range(context.held_count):
        block = context.held[place]
        if block.pins:
            interval = PINNED_POLL_NANOSECONDS
        elif atomic_load(field(block, "wanted")):
            wanted = block
    if not wanted and moment - context.last_poll < interval and not _awaits_fork(context):
        return True
    let_go(context)
    if wanted:
        for _ in range(20):
            if not atomic_load(field(wanted, "wanted")):
                break
            system.sleep(_LONGEST_NAP // 4)
        atomic_store(field(wanted, "wanted"), 0)
    calm = poll(context, interval) and take_back(context)
    context.last_pause = system.now()  # However long that took, the call gets a turn of its own.
    return calm
