"""Each thread's room for the blocks that products pack, which is too large for some stacks."""

from __future__ import annotations

from headrace._src.kernel.subset import address, inline, view
from headrace._src.kernel.types import Bytes
from headrace._src.runtime import stacks, system
from headrace._src.runtime.structs import world

BYTES = 2 << 20  # One huge page, in which a block cannot evict parts of itself from the cache.


@inline
def of_this_thread() -> Bytes:
    """Null if memory ran out. It is freed when the thread ends."""
    room = view(Bytes, stacks.pthread_getspecific(world().scratch_key))
    if not room:
        room = system.fresh_memory(64, BYTES, BYTES)
        stacks.pthread_setspecific(world().scratch_key, address(room))
    return room
