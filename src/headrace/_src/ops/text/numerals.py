"""Converts between strings and numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, InvalidArgumentError
from headrace._src.core.sites import public
from headrace._src.ir.types import TensorType, object_scalar
from headrace._src.ops import printing
from headrace._src.ops.casting import bitcast
from headrace._src.ops.ragged.elementwise import map_flat
from headrace._src.ops.ragged.splits import select
from headrace._src.ops.ragged.tensor import convert_rows
from headrace._src.ops.text.arguments import as_strings, one_of
from headrace._src.ops.text.editing import map_on_host
from headrace._src.prims import strings
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.notes import noted

_MOST_PRECISION = 100  # For which the kernel has room.
_PLAIN_NAN = float("nan")  # The sign of a computed one may differ between modes.
_PARSERS = {
    dtypes.float32: strings.ParseFloat32,
    dtypes.float64: strings.ParseFloat64,
    **dict.fromkeys((dtypes.int32, dtypes.int64), strings.ParseSigned),
    **dict.fromkeys((dtypes.uint32, dtypes.uint64), strings.ParseUnsigned),
}


@noted("to_number")
def _parse(x: Tensor, dtype: DType) -> Tensor:
    limit = [convert(np.uint64(dtype.max))] if dtype.is_integer else []
    return cast(bind(_PARSERS[dtype], x, *limit), dtype)


@public
def to_number(input: TensorLike, out_type: Any = dtypes.float32, name: str | None = None) -> Any:
    """The number that each string spells, correctly rounded."""
    dtype = dtypes.as_dtype(out_type)
    if dtype not in _PARSERS:
        raise DTypeError(f"`out_type` must be one of {list(_PARSERS)}, not {dtype!r}.")
    return map_flat(lambda flat: _parse(flat, dtype), as_strings(input))


def _printf(specifier: str, dtype: DType) -> Callable[[Any], bytes]:
    def real(number: Any) -> str:
        # C pads infinity and NaN with spaces, even when asked for zeros.
        return (specifier if np.isfinite(number) else specifier.replace("%0", "%")) % number

    if dtype.is_complex:
        return lambda number: f"({real(number.real)},{real(number.imag)})".encode()
    return lambda number: real(number).encode()


@noted("as_string")
def _spell(x: Tensor, precision: int, style: str, width: int, fill: str) -> Tensor:
    dtype = x.dtype
    if dtype.is_floating and style == "f" and fill != "#" and precision <= _MOST_PRECISION:
        bits = bitcast(select(x != x, _PLAIN_NAN, cast(x, dtypes.float64)), dtypes.int64)
        options = 6 if precision < 0 else precision, width, ord(fill or "\0")
        return bind(strings.FormatDecimals, bits, *map(convert, options))
    if dtype.is_floating or dtype.is_complex:
        digits = f".{precision}" if precision >= 0 else ""
        return map_on_host(_printf(f"%{fill}{width or ''}{digits}{style}", dtype), x)
    if precision >= 0 or style != "f":
        raise InvalidArgumentError(f"Precision and notation do not apply to {dtype.name}.")
    if dtype.is_integer:
        facts = not dtype.is_unsigned, width, ord(fill or "\0")
        return bind(strings.FormatIntegers, cast(x, dtypes.int64), *map(convert, facts))
    if dtype.is_bool:
        return select(x, "true", "false")
    pad = bytes.ljust if fill == "-" else bytes.rjust
    return map_on_host(lambda text: pad(text, width), as_strings(x)) if width else x.__copy__()


@public
def as_string(
    input: TensorLike,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Any:
    """Each element as `printf` writes it. `fill` is that function's flag, such as "0"."""
    if scientific and shortest:
        raise InvalidArgumentError("Choose `scientific` or `shortest`, not both.")
    one_of("fill", fill, "", " ", "+", "-", "0", "#")
    style = "e" if scientific else "g" if shortest else "f"
    spell = functools.partial(
        _spell, precision=precision, style=style, width=max(width, 0), fill=fill
    )
    return map_flat(spell, convert_rows(input))


@public
@noted("format")
def format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """`template` with a tensor, as `tf.print` shows it, in the place of each `placeholder`."""
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    first, *pieces = template.split(placeholder)
    if len(pieces) != len(values):
        raise ValueError(f"The template has {len(pieces)} placeholders for {len(values)} inputs.")
    if all(type(x) is Tensor and x.dtype.is_integer and x.shape.rank == 0 for x in values):
        texts = zip(map(as_string, values), pieces, strict=True)
        return sum((text + piece for text, piece in texts), convert(first))
    shown = [printing.printable_parts(convert_rows(value), summarize) for value in values]
    parts = [part for part in shown if part is not None]

    def fill_in(*arrays: np.ndarray) -> list[np.ndarray]:
        remaining, text = iter(arrays), first
        for (tensors, show), piece in zip(parts, pieces, strict=True):
            text += show(*(next(remaining) for _ in tensors)) + piece
        return [object_scalar(text.encode())]

    operands = [tensor for tensors, _ in parts for tensor in tensors]
    return host_call(fill_in, operands, [TensorType(dtypes.string)])[0]
