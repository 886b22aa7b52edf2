"""Converts between encoded strings and Unicode code points."""

from __future__ import annotations

import codecs
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.core.sites import public
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.elementwise import map_flat
from headrace._src.ops.ragged.tensor import RaggedTensor, Rows, convert_rows
from headrace._src.ops.text.arguments import as_strings, one_of
from headrace._src.ops.text.editing import map_on_host
from headrace._src.ops.text.tokens import map_last_axis, pieces
from headrace._src.prims import strings
from headrace._src.runtime.text import utf8
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert

_REPLACEMENT = 0xFFFD
_FIRST_PRINTABLE = 0x20
_OUTPUT_ENCODINGS = ("UTF-8", "UTF-16-BE", "UTF-32-BE")
# Stands for bad input on its way through UTF-8, where it is bad input too.
_INVALID = "\udcff"
codecs.register_error("headrace.invalid", lambda error: (_INVALID, error.end))


def _replacement(errors: str, replacement_char: int) -> Tensor:
    one_of("errors", errors, "replace", "ignore", "strict")
    if not 0 <= replacement_char <= 0x10FFFF:
        raise InvalidArgumentError(f"`replacement_char`, {replacement_char}, is no code point.")
    return convert({"ignore": utf8.IGNORE, "strict": utf8.STRICT}.get(errors, replacement_char))


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
        return codecs.lookup(encoding).name
    except LookupError:
        raise InvalidArgumentError(f"There is no text encoding {encoding!r}.") from None


def _as_utf8(x: Any, encoding: str) -> Rows:
    codec = _codec(encoding)
    if codec == "utf-8":
        return as_strings(x)

    def transcode(text: bytes) -> bytes:
        return text.decode(codec, "headrace.invalid").encode(errors="surrogateescape")

    return map_flat(lambda flat: map_on_host(transcode, flat), as_strings(x))


def _from_utf8(x: Rows, encoding: str) -> Rows:
    if one_of("output_encoding", encoding, *_OUTPUT_ENCODINGS) == "UTF-8":
        return x

    def transcode(text: bytes) -> bytes:
        return text.decode(errors="replace").encode(encoding)

    return map_flat(lambda flat: map_on_host(transcode, flat), x)


def _decode(x: Rows, errors: str, replacement_char: int, replaces_controls: bool) -> list[Rows]:
    """The codes in UTF-8 strings, and the byte at which each starts."""
    how = _replacement(errors, replacement_char), convert(_FIRST_PRINTABLE * replaces_controls)
    offsets = []

    def cut(total: Tensor, flat: Tensor) -> Tensor:
        codes, starts = bind(strings.DecodeUtf8, total, flat, *how)
        offsets.append(starts)
        return codes

    codes = pieces(x, lambda flat: bind(strings.CountDecoded, flat, *how), cut)
    return [codes, map_flat(lambda _: offsets[0], codes)]


def _encode_each(codes: Rows) -> Rows:
    def encode(flat: Tensor) -> Tensor:
        runs = shaping.iota(splits.length(flat)), convert(1, dtypes.int64)
        return bind(strings.EncodeUtf8, *runs, flat, convert(_REPLACEMENT))

    return map_flat(encode, codes)


@public
def unicode_decode(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Rows:
    """The int32 code points of each string, along a new ragged axis."""
    x = _as_utf8(input, input_encoding)
    return _decode(x, errors, replacement_char, replace_control_characters)[0]


@public
def unicode_decode_with_offsets(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> tuple[Rows, Rows]:
    """The code points of UTF-8 strings, and the byte at which each starts."""
    one_of("input_encoding", _codec(input_encoding), "utf-8")
    codes, starts = _decode(input, errors, replacement_char, replace_control_characters)
    return codes, starts


@public
def unicode_encode(
    input: TensorLike,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> Rows:
    """Makes a string of the int32 code points along the last axis."""
    replacement = _replacement(errors, replacement_char)

    def of_rows(rows: RaggedTensor) -> Tensor:
        runs = splits.starts(rows._splits), splits.lengths(rows._splits)
        return bind(strings.EncodeUtf8, *runs, rows._values, replacement)

    return _from_utf8(map_last_axis(of_rows, convert_rows(input, dtypes.int32)), output_encoding)


@public
def unicode_split(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> Rows:
    """The characters of each string, along a new ragged axis."""
    codes = unicode_decode(input, input_encoding, errors, replacement_char)
    is_utf8 = _codec(input_encoding) == "utf-8"
    return _from_utf8(_encode_each(codes), "UTF-8" if is_utf8 else input_encoding)


@public
def unicode_split_with_offsets(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> tuple[Rows, Rows]:
    """The characters of UTF-8 strings, and the byte at which each starts."""
    codes, starts = unicode_decode_with_offsets(input, input_encoding, errors, replacement_char)
    return _encode_each(codes), starts


@public
def unicode_transcode(
    input: TensorLike,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Rows:
    """The same characters in another encoding."""
    codes = unicode_decode(
        input, input_encoding, errors, replacement_char, replace_control_characters
    )
    return unicode_encode(codes, output_encoding)
