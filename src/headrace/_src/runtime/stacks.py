"""How much of this thread's stack is left. Every compiled function asks before it takes a frame."""

from __future__ import annotations

import sys

from headrace._src.kernel.subset import address, extern, inline, kernel, stack, unsigned, view
from headrace._src.kernel.types import I32, Bytes, Ptr
from headrace._src.runtime.structs import Context, world

# Left for kernels, and for the Python that raises an error.
RESERVE = 48 << 10
# Without a bound, endless recursion on an unlimited stack would take all memory.
_MOST_USED = 256 << 20
_ASSUMED = 256 << 10  # Where the system does not tell.
_IS_MACOS = sys.platform == "darwin"
ATTRIBUTE_WORDS = 16  # More than any system's `pthread_attr_t`.


@extern
def pthread_self() -> int: ...
@extern
def pthread_getspecific(key: int) -> int: ...
@extern
def pthread_setspecific(key: int, value: int) -> I32: ...
@extern
def pthread_getattr_np(thread: int, attributes: Bytes) -> I32: ...
@extern
def pthread_attr_getstack(attributes: Bytes, lowest: Ptr[int], size: Ptr[int]) -> I32: ...
@extern
def pthread_attr_destroy(attributes: Bytes) -> I32: ...
@extern
def pthread_get_stackaddr_np(thread: int) -> int: ...
@extern
def pthread_get_stacksize_np(thread: int) -> int: ...


@kernel
def _find_floor() -> int:
    bounds: Ptr[int] = stack(int, 2)
    bounds[0] = address(bounds) - _ASSUMED
    if _IS_MACOS:
        thread = pthread_self()
        bounds[0] = pthread_get_stackaddr_np(thread) - pthread_get_stacksize_np(thread)
    else:
        attributes = view(Bytes, stack(int, ATTRIBUTE_WORDS))
        if pthread_getattr_np(pthread_self(), attributes) == 0:
            pthread_attr_getstack(attributes, bounds, bounds + 1)
            pthread_attr_destroy(attributes)
    lowest = max(bounds[0], address(bounds) - _MOST_USED)
    pthread_setspecific(world().stack_key, lowest)
    return lowest


@inline
def floor() -> int:
    """The lowest address that this thread's stack may reach."""
    known = pthread_getspecific(world().stack_key)
    return known if known else _find_floor()


@inline
def has_room(context: Context, size: int) -> bool:
    """Also true on a stack that is not the thread's own, of which nothing is known."""
    return unsigned(address(stack(int, 1)) - context.stack_floor) > unsigned(size + RESERVE)
