"""Runs a schedule: a table of launches of kernels, whose tensors all lie in one block, its frame.

The frame owns the tensors, so releasing it cleans up after a failure. In its middle is a record of
the schedule's operands and results, and at its end a borrowed copy of the function's arguments.
"""

from __future__ import annotations

from headrace._src.kernel.subset import (
    address,
    atomic_load,
    call_pointer,
    copy_bytes,
    field,
    inline,
    kernel,
    null,
    view,
)
from headrace._src.kernel.types import Bytes, Ptr, Struct, size_of
from headrace._src.runtime import blocks, stacks, threads
from headrace._src.runtime.cpython import Object
from headrace._src.runtime.structs import Block, Context, payload

TABLES_SYMBOL = "headrace_schedules"  # The addresses of a program's tables.
HELD, NOT_HELD, MISSING = range(3)


class KernelEntry(Struct):
    code: int  # `(context, linkage, frame, row) -> bool`. Better code may replace it at any time.
    stack_bytes: int


class LaunchRow(Struct):
    """After it come offsets in the frame: of the owner and the content of each operand and each
    result, and then of the owners that die."""

    entry: KernelEntry
    first_site: int
    length: int
    place: int
    tensors: int
    dying: int


class LaunchTable(Struct):
    """After it come the offsets of its Variables among the arguments, and then its rows."""

    variables: int
    rows: int
    frame_bytes: int
    handles: int
    record: int
    arguments: int
    reach: Bytes  # In a profile, `(context, place)` is called ahead of each launch.


@inline
def record_in(table: LaunchTable, frame: Block) -> Bytes:
    return payload(frame) + table.record


@kernel
def new_frame(context: Context, table: LaunchTable, arguments: Bytes) -> Block:
    frame = blocks.allocate(context, table.frame_bytes, table.handles)
    if frame:
        copy_bytes(payload(frame) + table.arguments, arguments, table.frame_bytes - table.arguments)
    return frame


@kernel
def run(context: Context, linkage: Object, table: LaunchTable, frame: Block) -> bool:
    row = view(LaunchRow, address(table) + size_of(LaunchTable) + 8 * table.variables)
    for _ in range(table.rows):
        if not stacks.has_room(context, row.entry.stack_bytes):
            threads.refuse_for_stack(context)
            return False
        if table.reach:
            call_pointer(table.reach, None, context, row.place)
        code = view(Bytes, atomic_load(field(row.entry, "code")))
        done: bool = call_pointer(code, bool, context, linkage, payload(frame), row)
        if not done:
            return False
        dying = view(Ptr[int], address(row) + size_of(LaunchRow)) + 2 * row.tensors
        for number in range(row.dying):
            owner = view(Ptr[Block], payload(frame) + dying[number])
            blocks.release(context, owner[0])
            owner[0] = null(Block)
        row = view(LaunchRow, dying + row.dying)
    return True


@kernel
def hold_all(context: Context, table: LaunchTable, arguments: Bytes) -> int:
    """Takes the locks of the schedule's Variables, at its function's start."""
    offsets = view(Ptr[int], address(table) + size_of(LaunchTable))
    for number in range(table.variables):
        variable = view(Ptr[Block], arguments + offsets[number])[0]
        if not variable:
            return MISSING
        if not threads.hold(context, variable):
            return NOT_HELD
    return HELD
