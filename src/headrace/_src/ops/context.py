"""Questions about values and the program's surroundings."""

from __future__ import annotations

import contextlib
import time
from typing import Any

import numpy as np

from headrace._src.containers.extension_types import ExtensionType
from headrace._src.core import dtypes
from headrace._src.core.shapes import MAX_RANK
from headrace._src.core.sites import public
from headrace._src.ir.types import TensorType
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import static_value
from headrace._src.tensor.notes import noted


def is_tensor(x: Any) -> bool:
    """Whether ops take `x` as it is: a tensor, a Variable, or a ragged or sparse tensor."""
    is_composite = hasattr(x, "_type_spec") and hasattr(x, "values")
    return isinstance(x, Operand) or (is_composite and not isinstance(x, ExtensionType))


is_tensor.asks_for_class = True  # type: ignore[attr-defined]  # See `pylang/callees.py`.


@public
def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """The NumPy value of a tensor if it is known now, and otherwise None.

    With `partial`, an integer vector such as a shape has None for each unknown entry.
    """
    if not isinstance(tensor, Tensor):
        return None if is_tensor(tensor) else tensor
    if static_value(tensor) is not None:
        return tensor.numpy()
    shape = tensor._type.shape
    if not tensor.dtype.is_integer or shape is None or len(shape) != 1 or shape[0] is None:
        return None
    if shape[0] > MAX_RANK:
        return None
    entries = [static_value(entry) for entry in shaping.elements_of(tensor)]
    if all(entry is not None for entry in entries):
        return np.array(entries, tensor.dtype.numpy)
    return np.array([x if x is None else x.item() for x in entries], object) if partial else None


@public
@noted("timestamp")
def timestamp(name: str | None = None) -> Tensor:
    """Seconds since the epoch, as a float64 scalar, at this point of the program."""
    return host_call(lambda: [np.array(time.time())], [], [TensorType(dtypes.float64)])[0]


def control_dependencies(control_inputs: Any) -> contextlib.AbstractContextManager[None]:
    """A block that runs after `control_inputs`. All blocks do, as effects keep program order."""
    for item in control_inputs or ():
        if callable(item):
            item()
    return contextlib.nullcontext()


def no_op(name: str | None = None) -> None:
    """Does nothing."""


def group(*inputs: Any, name: str | None = None) -> None:
    """Waits for `inputs`, which have already happened, as effects keep program order."""


def get_logger() -> Any:
    """The `logging.Logger` named `headrace`."""
    import logging

    return logging.getLogger("headrace")
