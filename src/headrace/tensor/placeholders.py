"""What stands in for a value that does not exist: an unset name, the element after the last."""

from __future__ import annotations

from headrace.ir.types import TensorType
from headrace.tensor.box import Tensor
from headrace.tensor.shaping import zeros


def blank(type_: TensorType) -> Tensor:
    """A cheap value that `type_` accepts: zeros, with each unknown dimension 0."""
    return zeros([dim or 0 for dim in type_.shape or ()], type_.dtype)
