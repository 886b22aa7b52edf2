"""The types of IR values.

Every value is a tensor. Cells, datasets, iterators and resources are elements of handle
dtypes, so each op that moves numbers (gather, concat, a loop's carried values) moves them too.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, ShapeError, UnknownRankError
from headrace._src.core.shapes import Shape
from headrace._src.core.sites import explained

_KIND_NAMES = {"b": "bool", "i": "signed", "u": "unsigned", "f": "float", "c": "complex"}


class TensorType(NamedTuple):
    dtype: DType
    shape: Shape | None = ()

    @property
    def dims(self) -> Shape:
        """The shape, whose rank must be known."""
        if self.shape is None:
            raise UnknownRankError(
                explained(
                    "This op needs the rank of a tensor, which is unknown until the program runs.",
                    "State it first, as in `x = tf.ensure_shape(x, [None, None])`.",
                )
            )
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    def with_shape(self, shape: Any) -> TensorType:
        if shape is not None and len(shape) > shapes.MAX_RANK:
            raise ShapeError(f"A tensor can have at most {shapes.MAX_RANK} dimensions.")
        return TensorType(self.dtype, None if shape is None else tuple(shape))

    def require(self, kinds: str, op: str) -> TensorType:
        """Returns the type if its dtype is of one of `kinds`."""
        if self.dtype.kind not in kinds:
            allowed = ", ".join(_KIND_NAMES.get(kind, "string") for kind in kinds)
            raise DTypeError(f"`{op}` does not take {self.dtype.name}, only: {allowed}.")
        return self

    def accepts(self, other: TensorType) -> bool:
        """Whether every value of `other` is a value of this type."""
        return self.dtype is other.dtype and shapes.join(self.shape, other.shape) == self.shape

    def __str__(self) -> str:
        if self.shape == ():
            return self.dtype.name
        dims = "*" if self.shape is None else ",".join(str(d) for d in self.shape)
        return f"{self.dtype.name}[{dims.replace('None', '?')}]"


BOOL = TensorType(dtypes.bool_)
INDEX = TensorType(dtypes.int64)


def same_dtype(op: str, first: TensorType, *rest: TensorType) -> DType:
    for other in rest:
        if other.dtype is not first.dtype:
            raise DTypeError(
                f"`{op}` needs operands of one dtype, and got {first.dtype.name} and "
                f"{other.dtype.name}. Convert one with `tf.cast`."
            )
    return first.dtype


class HandleDType(DType):
    """A dtype whose elements refer to something: `role` says what, `contents` what it holds."""

    def __init__(self, role: str, contents: tuple[TensorType, ...]) -> None:
        name = f"{role}<{', '.join(map(str, contents))}>" if contents else role
        super().__init__(name, object, "h")
        self.role = role
        self.contents = contents

    def __reduce__(self) -> Any:
        return handle, (self.role, self.contents)


@functools.cache
def _interned(role: str, contents: tuple[TensorType, ...]) -> HandleDType:
    return HandleDType(role, contents)


def handle(role: str, contents: Any = ()) -> HandleDType:
    """The one dtype of a role and contents. Any role but those below is an opaque resource."""
    return _interned(role, tuple(contents))


VARIABLE = "variable"  # One cell that threads share, behind a lock.
CELLS = "cells"  # Cells with one user at a time: an iterator's state.
BOX = "box"  # Cells that never change: a dataset's captures, a buffered element.
DATASET = "dataset"  # Its contents are the types of an element's tensors.
ITERATOR = "iterator"
PYTHON = handle("python")  # Any Python object: an exception, a generator, a pipeline's table.


def role_of(dtype: DType) -> str | None:
    return dtype.role if isinstance(dtype, HandleDType) else None


def contents_of(dtype: DType) -> tuple[TensorType, ...]:
    assert isinstance(dtype, HandleDType), f"{dtype.name} is not a handle"
    return dtype.contents


def object_scalar(item: Any) -> np.ndarray:
    """An array of rank 0 that holds `item`, whatever it is."""
    array = np.empty((), object)
    array[()] = item
    return array


def blank_array(dtype: DType, shape: Any) -> np.ndarray:
    """Zeros, empty strings or null handles."""
    if dtype.is_handle:
        return np.full(shape, b"" if dtype is dtypes.string else None, object)
    return np.zeros(shape, dtype.numpy)
