"""Strings as the bytes of numbers, and as base64."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError
from headrace._src.core.sites import public
from headrace._src.ir.primitive import AnyPrimitive
from headrace._src.ops.versions import UNARY
from headrace._src.prims import parsing
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.notes import noted
from headrace._src.tensor.shaping import Dim, dim_tensor


def parsed(
    primitive: AnyPrimitive, dtype: Any, length: Dim, label: Any, *operands: Tensor | Dim
) -> Tensor:
    """Applies a primitive of `prims.parsing`."""
    given = [x if isinstance(x, Tensor) else dim_tensor(x) for x in operands]
    result = bind(primitive, dim_tensor(length), convert(label), *given, dtype=dtype)
    return shaping.as_shape(result, (length,)) if type(length) is int else result


@public
@noted("decode_raw")
def decode_raw(
    input_bytes: TensorLike,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: TensorLike | None = None,
    name: str | None = None,
) -> Tensor:
    """The bytes of each string as numbers, along a new last axis.

    The strings are of one length, or are cut or padded with zeros to `fixed_length` bytes.
    """
    strings, dtype = convert(input_bytes, dtypes.string), dtypes.as_dtype(out_type)
    if dtype.is_handle:
        raise DTypeError("`decode_raw` gives numbers or bools, not strings.")
    dims = shaping.dims_of(strings)
    if fixed_length is None:
        measured = parsed(parsing.MeasureRaw, dtypes.int64, 1, dtype.name, strings, dtype.size)
        count = shaping.to_dim(shaping.reshape(measured, []))
    else:
        length = shaping.to_dim(fixed_length)
        text = f"`fixed_length` must be a positive multiple of {dtype.size}, and is {{}}."
        check((length > 0) & (length % dtype.size == 0), text, length)
        count = length // dtype.size
        total = shaping.product(dims)
        check(total <= 2**60 // length, "A `fixed_length` of {} cannot fit in memory.", length)
    flat = parsed(
        parsing.CopyRaw,
        dtypes.uint8 if dtype.is_bool else dtype,
        shaping.product([*dims, count]),
        "",
        strings,
        count * dtype.size,
        1 if little_endian else dtype.real_dtype.size,
    )
    return shaping.reshape(flat != 0 if dtype.is_bool else flat, [*dims, count])


@public(ragged=UNARY)
def encode_base64(input: TensorLike, pad: bool = False, name: str | None = None) -> Tensor:
    """Each string in web-safe base64, with `=` at its end only if `pad`."""
    return bind(parsing.ToBase64, convert(input, dtypes.string), convert(bool(pad)))


@public(ragged=UNARY)
def decode_base64(input: TensorLike, name: str | None = None) -> Tensor:
    """Decodes web-safe base64, padded or not."""
    return bind(parsing.FromBase64, convert(input, dtypes.string))
