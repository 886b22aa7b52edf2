"""`TensorProto` messages in their plain form: a dtype, a shape, then the bytes of the values."""

from __future__ import annotations

from headrace._src.core.shapes import MAX_RANK
from headrace._src.kernel.subset import inline, kernel, stack
from headrace._src.kernel.types import Bytes, Ptr
from headrace._src.runtime.files.wire import BROKEN, VARINT, read_field, read_varint, tag_of
from headrace._src.runtime.structs import Block, length_of, payload

NOT_PLAIN = -1
_DTYPE, _SHAPE, _CONTENT = tag_of(1, VARINT), tag_of(2), tag_of(4)
_DIM, _SIZE = tag_of(2), tag_of(1, VARINT)


@inline
def _read_dim(data: Bytes, at: int, end: int, size: Ptr[int]) -> bool:
    size[0] = 0
    if at < end and data[at] == _SIZE:
        at = read_varint(data, at + 1, end, size)
    return at == end and at != BROKEN and size[0] >= 0


@kernel
def read_shape(message: Block, dtype: int, item_size: int, dims: Ptr[int]) -> int:
    """The rank, or NOT_PLAIN. `dims` has room for MAX_RANK. The values are the last bytes."""
    span: Ptr[int] = stack(int, 2)
    data, end = payload(message), length_of(message)
    if end < 4 or data[0] != _DTYPE or data[1] != dtype or read_field(data, 2, end, span) != _SHAPE:
        return NOT_PLAIN
    at, shape_end, rank = span[0], span[1], 0
    size = float(item_size)  # A float cannot wrap around.
    while at < shape_end:
        if rank == MAX_RANK or read_field(data, at, shape_end, span) != _DIM:
            return NOT_PLAIN
        if not _read_dim(data, span[0], span[1], dims + rank):
            return NOT_PLAIN
        size *= dims[rank]
        at, rank = span[1], rank + 1
    span[0] = span[1] = end
    if at < end and read_field(data, at, end, span) != _CONTENT:
        return NOT_PLAIN
    return rank if span[1] == end and size == span[1] - span[0] else NOT_PLAIN
