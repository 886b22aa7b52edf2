"""The structs that all of the runtime shares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.kernel.subset import inline, intrinsic, view
from headrace._src.kernel.types import Bytes, Ptr, Struct, pointer_to
from headrace._src.runtime.cpython import NumpyArray, Object

HEADER = 64
# Added to the count of a block that wraps a Python object, so it never looks unique.
FOREIGN = 1 << 48
SIZE_CLASSES = 256


class Block(Struct):
    """The header of a counted allocation. Its payload follows, aligned for any vector."""

    references: int
    length: int  # Bytes of payload in use: a string's length.
    handles: int  # How many blocks at the start of the payload it owns.
    size_class: int
    lock: int  # The thread that holds it, or 0. Negative while a device has borrowed it.
    pins: int  # While positive, the holder keeps the lock even as it waits.
    wanted: int  # Another thread waits for the lock.
    extra: Bytes  # A foreign block's Python object; else null, or a finaliser `(context, block)`.


class Context(Struct):
    """What one call from Python carries. It stands in for thread-local storage."""

    thread: int
    saved_state: Bytes  # Not null while the GIL is released.
    error: Block  # The exception being raised. Null at a failure means that memory ran out.
    fuel: int  # Work left before the next safepoint.
    last_poll: int
    last_pause: int  # When a safepoint last did more than read the clock.
    stack_floor: int
    held: Ptr[Block]
    held_count: int
    held_room: int
    pools: Ptr[Block]  # Free blocks, by size class. After them come the `blocks._owed` counts.
    pooled_bytes: int
    large_pooled_bytes: int
    next: Context
    older: Context  # The one made before it, whether in use or not.
    has_locks: int  # It has not let go of what it holds.
    is_stopping: int  # Ctrl-C came during a long op, whose threads give up.
    interrupt: Ptr[Block]  # Null but on a worker: where the exception that stops it will appear.
    float_mode: int  # The caller's, which is put back whenever Python runs.
    queued: int  # Nanoseconds for which a worker has waited for the GIL or a CPU.
    compiling: int  # Nanoseconds for which it has waited for the code of pipelines.


class Linkage(Struct):
    """The start of the Python object that machine code calls back, up to its one slot."""

    references: int
    type: Object
    has_run: NumpyArray  # A byte for each op, kept by those that call Python only once.


class World(Struct):
    """The one global. `bridge` fills in the Python objects."""

    contexts: Context  # Those not in use. The GIL guards the list.
    newest_context: Context
    forking: int  # The thread that is about to fork, or 0.
    stack_key: int  # Under which each thread keeps its `stacks.floor`.
    scratch_key: int  # Likewise, for `scratch.of_this_thread`.
    graveyard: int  # A list of foreign blocks that wait for the GIL.
    main_thread: int
    memory_limit: int
    threads: int
    pool: int
    computing: int  # How many workers of pipelines are using a CPU.
    numpy_api: Ptr[Bytes]
    ndarray: Object
    none: Object
    not_implemented: Object
    make_handle: Object
    out_of_memory: Object
    type_error: Object
    recursion_error: Object
    keyboard_interrupt: Object
    get_interrupt_handler: Object
    default_interrupt_handler: Object
    native_name: Object
    value_name: Object
    dtype_name: Object


WORLD_SYMBOL = "headrace_world"
world: Callable[[], World] = intrinsic(
    lambda code: code.external_data(WORLD_SYMBOL, pointer_to(World))
)


@inline
def payload(block: Block) -> Bytes:
    return view(Bytes, block) + HEADER


@inline
def handles_in(block: Block) -> Ptr[Block]:
    return view(Ptr[Block], payload(block))


@inline
def length_of(string: Block) -> int:
    """A null string is the empty one."""
    return string.length if string else 0


@inline
def as_object(pointer: Any) -> Object:
    return view(Object, pointer)
