"""Counted blocks: allocation, from a pool for each context, and release."""

from __future__ import annotations

from headrace._src.kernel.cache import CHECKS_MEMORY
from headrace._src.kernel.subset import (
    address,
    atomic_add,
    atomic_load,
    atomic_swap,
    call_pointer,
    compare_and_swap,
    copy_bytes,
    field,
    fill_bytes,
    inline,
    kernel,
    leading_zeros,
    null,
    unsigned,
    view,
)
from headrace._src.kernel.types import Bytes, Ptr
from headrace._src.runtime import checked_memory, system
from headrace._src.runtime.cpython import Object, Py_DecRef, Py_IncRef
from headrace._src.runtime.structs import (
    FOREIGN,
    HEADER,
    SIZE_CLASSES,
    Block,
    Context,
    handles_in,
    length_of,
    payload,
    world,
)

POOL_BYTES = 64 << 20
# Reusing a large block saves the page faults of a fresh one. So a context keeps more of those, up
# to a share of the memory, but only while it goes on using them.
_LARGE, _SHARE_OF_MEMORY, _STALE_NANOSECONDS = 256 << 10, 4, 3_000_000_000


@inline
def _class_of(size: int) -> int:
    """Classes count lines of 64 bytes: exactly up to 8, then four to each doubling."""
    last_line = (size + HEADER - 1) >> 6
    shift = 61 - leading_zeros(last_line | 4)
    return 4 * shift + (last_line >> shift)


@inline
def _size_of(size_class: int) -> int:
    shift = max((size_class >> 2) - 1, 0)
    return (size_class - 4 * shift + 1) << (shift + 6)


@inline
def _owed(context: Context) -> Ptr[int]:
    """By size class, how many more blocks the context has allocated than it has pooled.

    It pools no more than that, or one that frees what another allocates would hoard them.
    """
    return view(Ptr[int], context.pools) + SIZE_CLASSES


@inline
def forget_debts(context: Context) -> None:
    """For a context whose blocks went to other threads. Its next user may be the one that frees."""
    fill_bytes(_owed(context), 0, 8 * SIZE_CLASSES)


@kernel
def _free_older(context: Context, oldest: int) -> None:
    """A large block in a pool has the time when it came there as its `wanted`."""
    for size_class in range(_class_of(_LARGE), _class_of(world().memory_limit) + 1):
        link = context.pools + size_class
        while link[0]:
            block = link[0]
            if block.wanted < oldest:
                link[0] = view(Block, block.length)
                context.large_pooled_bytes -= _size_of(size_class)
                system.free(view(Bytes, block))
            else:
                link = view(Ptr[Block], field(block, "length"))


@inline
def free_stale(context: Context) -> None:
    if context.large_pooled_bytes > POOL_BYTES:
        _free_older(context, system.now() - _STALE_NANOSECONDS)


@inline
def _pooled_bytes(context: Context, size_class: int) -> Ptr[int]:
    is_large = size_class >= _class_of(_LARGE)
    return field(context, "large_pooled_bytes") if is_large else field(context, "pooled_bytes")


@inline
def _from_pool(context: Context, size: int) -> Block:
    """A block with a cleared header. Null if memory ran out."""
    size_class = _class_of(size)
    block = context.pools[size_class]
    if block:
        context.pools[size_class] = view(Block, block.length)
        _pooled_bytes(context, size_class)[0] -= _size_of(size_class)
    else:
        if size >= _LARGE:
            free_stale(context)
        # Aligning a short string would double the memory that it takes.
        alignment = HEADER if size_class > 1 else 16
        block = view(Block, system.fresh_memory(alignment, _size_of(size_class), size))
        if not block:
            return block
    fill_bytes(block, 0, HEADER)
    block.size_class = size_class
    _owed(context)[size_class] += 1
    return block


@kernel
def allocate(context: Context, size: int, handles: int) -> Block:
    """A block of `size` bytes that starts with `handles` null handles. Null if it cannot be had."""
    if unsigned(size) > world().memory_limit:
        return null(Block)
    block = checked_memory.allocate(size) if CHECKS_MEMORY else _from_pool(context, size)
    if not block:
        return block
    block.references = 1
    block.length = size
    if handles:
        block.handles = handles
        fill_bytes(payload(block), 0, 8 * handles)
    return block


@kernel
def recycle(context: Context, block: Block) -> None:
    size = _size_of(block.size_class)
    pooled, most = _pooled_bytes(context, block.size_class), POOL_BYTES
    if not CHECKS_MEMORY and block.size_class >= _class_of(_LARGE):
        most, block.wanted = max(world().memory_limit // _SHARE_OF_MEMORY, most), system.now()
    if CHECKS_MEMORY:
        checked_memory.free(block)
    elif pooled[0] + size > most or not _owed(context)[block.size_class]:
        system.free(view(Bytes, block))
    else:
        pooled[0] += size
        _owed(context)[block.size_class] -= 1
        block.length = address(context.pools[block.size_class])
        context.pools[block.size_class] = block


@inline
def retain(block: Block) -> None:
    if block:
        atomic_add(field(block, "references"), 1)


@kernel
def retain_apart(block: Block) -> None:
    """For long runs of them, over whose branches LLVM would take cubic time."""
    retain(block)


@inline
def is_unique(block: Block) -> bool:
    """Whether its one holder may change it."""
    return atomic_load(field(block, "references")) == 1


@kernel
def release(context: Context, block: Block) -> None:
    if not block or (CHECKS_MEMORY and not checked_memory.may_release(block)):
        return
    count = atomic_load(field(block, "references"))
    if count & (FOREIGN - 1) != 1:
        count = atomic_add(field(block, "references"), -1)
    if count == 1:
        if block.extra:
            call_pointer(block.extra, None, context, block)
        if block.handles:
            _dismantle(context, block)
        else:
            recycle(context, block)
    elif count == FOREIGN + 1:
        # Freeing a Python object runs any code at all, so it waits for a safe moment.
        graveyard = field(world(), "graveyard")
        block.length = atomic_load(graveyard)
        while not compare_and_swap(graveyard, block.length, address(block)):
            block.length = atomic_load(graveyard)


@kernel
def _dismantle(context: Context, block: Block) -> None:
    """Frees a dead block and what only it holds. Chains can be longer than any stack is deep."""
    block.wanted = 0  # Now the link of a list of dead blocks.
    while block:
        following = view(Block, block.wanted)
        for place in range(block.handles):
            part = handles_in(block)[place]
            if not part:
                continue
            if part.handles and not part.extra and is_unique(part):
                part.wanted, following = address(following), part
            else:
                release(context, part)
        recycle(context, block)
        block = following


@kernel
def release_all(context: Context, blocks: Ptr[Block], count: int) -> None:
    """Leaves nulls behind."""
    for place in range(count):
        block = blocks[place]
        if block:
            blocks[place] = null(Block)
            release(context, block)


@inline
def replace(context: Context, place: Ptr[Block], block: Block) -> None:
    """Stores a new reference to `block` over the one at `place`."""
    retain(block)
    old = place[0]
    place[0] = block
    if old:
        release(context, old)


@kernel
def wrap_object(context: Context, item: Object) -> Block:
    """A foreign block with a new reference to `item`. Needs the GIL."""
    block = allocate(context, 0, 0)
    if block:
        Py_IncRef(item)
        block.references = FOREIGN + 1
        block.extra = view(Bytes, item)
    return block


@kernel
def bury(context: Context) -> None:
    """Drops the Python objects of dead foreign blocks. Needs the GIL, and no locks held."""
    while atomic_load(field(world(), "graveyard")):
        block = view(Block, atomic_swap(field(world(), "graveyard"), 0))
        while block:
            item, following = view(Object, block.extra), view(Block, block.length)
            recycle(context, block)
            Py_DecRef(item)
            block = following


@kernel
def new_string(context: Context, data: Bytes, length: int) -> Block:
    """A copy of some bytes, even of none. Null if memory ran out."""
    block = allocate(context, length, 0)
    if block:
        copy_bytes(payload(block), data, length)
    return block


@kernel
def strings_equal(a: Block, b: Block) -> bool:
    length = length_of(a)
    if length != length_of(b):
        return False
    return length == 0 or system.memcmp(payload(a), payload(b), length) == 0
