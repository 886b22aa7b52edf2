"""Converts the arguments of string ops."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError, InvalidArgumentError, ShapeError
from headrace._src.ops.ragged.tensor import RaggedTensor, Rows
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert


def as_strings(x: Any) -> Rows:
    """A dense or ragged tensor of strings."""
    x = x if isinstance(x, RaggedTensor) else convert(x, hint=dtypes.string)
    if x.dtype is not dtypes.string:
        raise DTypeError(f"Expected strings, and got {x.dtype.name}. Use `tf.strings.as_string`.")
    return x


def one_string(value: TensorLike, name: str) -> Tensor:
    text = convert(value, dtypes.string)
    if text.shape.rank:
        raise ShapeError(f"`{name}` must be a scalar, and has shape {text.shape}.")
    return shaping.as_shape(text, ())


def as_int64(value: TensorLike) -> Tensor:
    numbers = convert(value, hint=dtypes.int64)
    numbers._type.require("iu", "a position or a length")
    return cast(numbers, dtypes.int64)


def one_of(name: str, value: Any, *allowed: Any) -> Any:
    if value not in allowed:
        raise InvalidArgumentError(f"`{name}` must be one of {allowed}, not {value!r}.")
    return value
