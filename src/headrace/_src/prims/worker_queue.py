"""Taking what worker threads have made. See `runtime.worker_queue`."""

from __future__ import annotations

from headrace._src.core.errors import FailedPreconditionError
from headrace._src.ir.nodes import Effect
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType, contents_of
from headrace._src.prims.interfaces import Array, Lowering
from headrace._src.runtime.handles import NO_VALUE

FEED = "feed"  # The role of a feed. Its contents are the types of its source and of its items.


@primitive
class TakeItem(Primitive):
    """A box of what the source's `next` gave, or the error that it raised."""

    effects = Effect.ANY
    is_stateful = True

    def result_type(self, feed: TensorType) -> TensorType:
        return contents_of(feed.dtype)[1]

    def lower(self, k: Lowering, feed: Array) -> Array:
        from headrace._src.runtime import worker_queue

        k.check(feed.value != 0, NO_VALUE, error=FailedPreconditionError)
        with k.calls.synchronising() as outcome:
            outcome.append(k.call(worker_queue.take, k.context, feed.value))
        return k.own(outcome[0])
