"""Calls of `start` and `next` through a dataset's or an iterator's table."""

from __future__ import annotations

from headrace._src.kernel.subset import (
    call_pointer,
    copy_bytes,
    fill_bytes,
    inline,
    kernel,
    null,
    view,
)
from headrace._src.kernel.types import Bytes, Ptr, Struct
from headrace._src.runtime import blocks, marshal, system, threads
from headrace._src.runtime.cpython import Object
from headrace._src.runtime.structs import Block, Context, as_object, handles_in, payload

START, NEXT, REENTERED = range(3)
# Unoptimised code that has run for this long has earned the time that optimising takes.
_EARNING_NANOSECONDS = 10_000_000
ASK_AGAIN_SOON = _EARNING_NANOSECONDS - 1_000_000  # For `spent`, while LLVM is at work.
_CALL_FUEL = 32
_UNREAD = 2  # Which handle of an iterator is its push-back buffer: see `pushback`.


class Entry(Struct):
    code: Bytes
    linkage: Object
    is_final: int
    spent: int


class Entries(Struct):
    """Python fills in an entry when it is called for, and replaces it when it has been earned."""

    start: Entry
    next: Entry
    table: Object


@inline
def _entries_of(record: Block) -> Entries:
    return view(Entries, handles_in(record)[record.handles])


@inline
def cardinality_of(dataset: Block) -> int:
    return view(Ptr[int], payload(dataset))[dataset.handles + 1]


@kernel
def _ask_table(context: Context, entries: Entries, question: int) -> bool:
    reply = marshal.call_python(context, entries.table, question, null(Block), null(Ptr[int]))
    blocks.release(context, reply)
    return bool(reply)


@inline
def _running_time(context: Context) -> int:
    """A clock that stops while inner pipelines are compiled, which earns the outer one nothing."""
    now: int = system.now()
    return now - context.compiling


@kernel
def _run(context: Context, which: int, arguments: Ptr[Block], results: Bytes) -> bool:
    entries = _entries_of(arguments[0])
    entry = view(Ptr[Entry], entries)[which]
    if not entry or entry.spent > _EARNING_NANOSECONDS:
        asked = system.now()
        if not _ask_table(context, entries, which):
            return False
        context.compiling += system.now() - asked
        entry = view(Ptr[Entry], entries)[which]
    context.fuel -= _CALL_FUEL
    if context.fuel < 0 and not threads.safepoint(context):  # Datasets can nest without a loop.
        return False
    began = 0 if entry.is_final else _running_time(context)
    done: bool = call_pointer(entry.code, bool, context, entry.linkage, arguments, results)
    if began:
        entry.spent += _running_time(context) - began
    return done


@kernel
def _reread(context: Context, arguments: Ptr[Block], results: Bytes) -> bool:
    iterator = arguments[0]
    buffer = handles_in(iterator)[_UNREAD]
    blocks.retain(buffer)
    blocks.retain(iterator)
    reply = marshal.call_python(context, as_object(buffer.extra), 0, iterator, null(Ptr[int]))
    blocks.release(context, buffer)
    if not reply:
        return False
    size = reply.length
    copy_bytes(results, payload(reply), size)
    fill_bytes(payload(reply), 0, 8 * reply.handles)
    blocks.release(context, reply)
    return size > 0 or _run(context, NEXT, arguments, results)


@kernel
def start(context: Context, linkage: Object, arguments: Ptr[Block], results: Bytes) -> bool:
    return _run(context, START, arguments, results)


@kernel
def advance(context: Context, linkage: Object, arguments: Ptr[Block], results: Bytes) -> bool:
    iterator = arguments[0]
    was_held = threads.pin(context, iterator)
    if was_held < 0:
        return False
    if iterator.pins > 1:
        done = _ask_table(context, _entries_of(iterator), REENTERED)
    elif handles_in(iterator)[_UNREAD]:
        done = _reread(context, arguments, results)
    else:
        done = _run(context, NEXT, arguments, results)
    threads.unpin(iterator, was_held)
    return done
