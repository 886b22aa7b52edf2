"""Lends a Variable's cell to a device, at no cost to the code that never meets one.

A lent block's lock holds, negated, the address of a foreign block around the borrower. So whoever
wants the cell fails to lock it, and `threads` then asks the borrower for it. Only
`xla.residence` calls these builtins, so they trust their arguments.
"""

from __future__ import annotations

from headrace._src.kernel.subset import address, atomic_store, field, kernel, null, stack, view
from headrace._src.kernel.types import Bytes, Ptr
from headrace._src.runtime import blocks, cpython, gate, marshal, threads
from headrace._src.runtime.cpython import Object
from headrace._src.runtime.structs import Block, Context, world


@kernel
def _forget_borrower(context: Context, cell: Block) -> None:
    if cell.lock < 0:
        blocks.release(context, view(Block, -cell.lock))


@kernel
def lend(bound: Object, given: Ptr[Object], count: int) -> Object:
    """`lend(capsule, borrower, action)` calls `action` under the lock, and then hands that over."""
    context, cell = threads.enter(), marshal.block_in(given[0])
    if not context:
        return null(Object)
    borrower, result = blocks.wrap_object(context, given[1]), null(Object)
    if borrower and threads.pin(context, cell) >= 0:
        threads.attach(context)
        result = cpython.PyObject_Vectorcall(given[2], given, 0, null(Object))
        cell.pins -= 1
        cell.extra = view(Bytes, _forget_borrower)
        atomic_store(field(cell, "lock"), -address(borrower) if result else 0)
    return gate.finish(context, null(Block) if result else borrower, result)


@kernel
def take_home(bound: Object, given: Ptr[Object], count: int) -> Object:
    """`take_home(address, action)` ends a loan, if there is one and `action(capsule)` succeeds."""
    context, cell = threads.enter(), view(Block, cpython.PyLong_AsLongLong(given[0]))
    if not context:
        return null(Object)
    mark = cell.lock
    if mark >= 0:
        cpython.Py_IncRef(world().none)
        return gate.finish(context, null(Block), world().none)
    atomic_store(field(cell, "lock"), context.thread)
    cell.pins += 1
    capsule: Ptr[Object] = stack(Object, 1)
    capsule[0], result = marshal.to_capsule(cell), null(Object)
    if capsule[0]:
        result = cpython.PyObject_Vectorcall(given[1], capsule, 1, null(Object))
        cpython.Py_DecRef(capsule[0])
    cell.pins -= 1
    atomic_store(field(cell, "lock"), 0 if result else mark)
    return gate.finish(context, view(Block, -mark) if result else null(Block), result)
