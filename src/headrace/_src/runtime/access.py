"""The builtins by which Python makes, reads, writes and locks records.

Only `bridge` calls them, so they trust their arguments. A layout comes as its address.
"""

from __future__ import annotations

from headrace._src.kernel.subset import copy_bytes, inline, kernel, null, view
from headrace._src.kernel.types import Ptr
from headrace._src.runtime import blocks, cpython, gate, marshal, threads
from headrace._src.runtime.cpython import Object
from headrace._src.runtime.records import NUMBER, Field, Layout, field_at
from headrace._src.runtime.structs import Block, handles_in, payload, world


@inline
def _field(layout: Object, place: int) -> Field:
    return field_at(view(Layout, cpython.PyLong_AsLongLong(layout)), place)


@kernel
def pack(bound: Object, given: Ptr[Object], count: int) -> Object:
    """`pack(layout, *arrays)` gives the capsule of a new record."""
    layout = view(Layout, cpython.PyLong_AsLongLong(given[0]))
    context = threads.enter()
    if not context:
        return null(Object)
    record = blocks.allocate(context, layout.size, layout.handles)
    done = bool(record)
    for place in range(layout.count):
        done = done and marshal.put(
            context, field_at(layout, place), given[1 + place], payload(record)
        )
    return gate.finish(context, record, marshal.to_capsule(record) if done else null(Object))


@kernel
def load(bound: Object, given: Ptr[Object], count: int) -> Object:
    """`load(layout, capsule, place)` gives one field."""
    context, record = threads.enter(), marshal.block_in(given[1])
    if not context:
        return null(Object)
    was_held, array = threads.pin(context, record), null(Object)
    if was_held >= 0:
        threads.attach(context)
        array = marshal.get(
            _field(given[0], cpython.PyLong_AsLongLong(given[2])), payload(record), False
        )
        threads.unpin(record, was_held)
    return gate.finish(context, null(Block), array)


@kernel
def store(bound: Object, given: Ptr[Object], count: int) -> Object:
    """`store(layout, capsule, place, array)` replaces one field."""
    context, record = threads.enter(), marshal.block_in(given[1])
    if not context:
        return null(Object)
    field = _field(given[0], cpython.PyLong_AsLongLong(given[2]))
    # The new value is made aside, so that a failure leaves the old one.
    spare = blocks.allocate(context, record.length, record.handles)
    done = bool(spare) and marshal.put(context, field, given[3], payload(spare))
    was_held = threads.pin(context, record) if done else -1
    if was_held < 0:
        return gate.finish(context, spare, null(Object))
    size = 8 + 8 * field.rank if field.rank > 0 else 0
    if field.rank == 0 and field.element == NUMBER:
        size = field.item_size
    else:
        old = handles_in(record)[field.owner]
        handles_in(record)[field.owner] = handles_in(spare)[field.owner]
        handles_in(spare)[field.owner] = old
    copy_bytes(payload(record) + field.offset, payload(spare) + field.offset, size)
    threads.unpin(record, was_held)
    threads.attach(context)
    cpython.Py_IncRef(world().none)
    return gate.finish(context, spare, world().none)


@kernel
def locked(bound: Object, given: Ptr[Object], count: int) -> Object:
    """`locked(capsule, action, *arguments)` calls `action` while it holds the record's lock."""
    context, record = threads.enter(), marshal.block_in(given[0])
    if not context:
        return null(Object)
    was_held, result = threads.pin(context, record), null(Object)
    if was_held >= 0:
        threads.attach(context)
        result = cpython.PyObject_Vectorcall(given[1], given + 2, count - 2, null(Object))
        threads.unpin(record, was_held)
    return gate.finish(context, null(Block), result)
