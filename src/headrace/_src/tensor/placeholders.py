"""What stands in for a value that does not exist: an unset name, the element after the last."""

from __future__ import annotations

from headrace._src.core import shapes
from headrace._src.ir.types import TensorType
from headrace._src.prims.layout import Room
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.shaping import zeros

_MOST_CLEARED = 64


def blank(type_: TensorType) -> Tensor:
    """A cheap value that `type_` accepts: zeros, with each unknown dimension 0."""
    return zeros([dim or 0 for dim in type_.shape or ()], type_.dtype)


def unread(type_: TensorType) -> Tensor:
    """Like `blank`, for a value that nothing looks into: a large one is not even cleared."""
    if (shapes.static_size(type_.shape) or 0) <= _MOST_CLEARED or type_.dtype.is_handle:
        return blank(type_)
    return bind(Room, shape=type_.shape, dtype=type_.dtype)
