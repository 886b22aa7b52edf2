"""Converts between encoded strings and Unicode code points."""

from __future__ import annotations

import codecs
import functools
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.core.sites import public
from headrace._src.ir.types import TensorType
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
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.notes import noted

_REPLACEMENT = 0xFFFD
_FIRST_PRINTABLE = 0x20
_MARKED = ("utf-16", "utf-32")  # They may start with a byte order mark.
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


def _with_byte_order(codec: str, text: bytes) -> str:
    """Unicode says that unmarked text is big-endian, where Python takes the machine's order."""
    marks = tuple("\ufeff".encode(f"{codec}-{order}") for order in ("be", "le") if codec in _MARKED)
    return f"{codec}-be" if marks and not text.startswith(marks) else codec


def _starts(codec: str, skips_invalid: bool, texts: np.ndarray) -> list[np.ndarray]:
    """The byte at which each character starts, for one string after another."""
    found: list[int] = []
    for text in texts.flat:
        decoder = codecs.getincrementaldecoder(_with_byte_order(codec, text))("headrace.invalid")
        start = 0
        for end in range(1, len(text) + 1):
            characters = decoder.decode(text[end - 1 : end], final=end == len(text))
            used = end - len(decoder.getstate()[0])
            for character in characters:
                if not (skips_invalid and character == _INVALID):
                    found.append(start)
                # Bad input shows only with the character after it, which ends at `used`.
                is_late = character == _INVALID and characters[-1] != _INVALID
                start = used - _width(characters[-1], codec) * is_late
    return [np.array(found, np.int64)]


def _width(character: str, codec: str) -> int:
    return len(character.encode(_with_byte_order(codec, b""), "replace"))


@noted("transcode")
def _transcoded(x: Tensor, change: Any, source: str, target: str) -> Tensor:
    return map_on_host(change, x)


def _as_utf8(x: Any, encoding: str) -> Rows:
    codec = _codec(encoding)
    if codec == "utf-8":
        return as_strings(x)

    def transcode(text: bytes) -> bytes:
        decoded = text.decode(_with_byte_order(codec, text), "headrace.invalid")
        return decoded.encode(errors="surrogateescape")

    return map_flat(lambda flat: _transcoded(flat, transcode, encoding, "UTF-8"), as_strings(x))


def _from_utf8(x: Rows, encoding: str) -> Rows:
    if one_of("output_encoding", encoding, *_OUTPUT_ENCODINGS) == "UTF-8":
        return x

    def transcode(text: bytes) -> bytes:
        return text.decode(errors="replace").encode(encoding)

    return map_flat(lambda flat: _transcoded(flat, transcode, "UTF-8", encoding), x)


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


def _encode_each(codes: Rows, encoding: str) -> Rows:
    def encode(flat: Tensor) -> Tensor:
        runs = shaping.iota(splits.length(flat)), convert(1, dtypes.int64)
        return bind(strings.EncodeUtf8, *runs, flat, convert(_REPLACEMENT))

    return _from_utf8(map_flat(encode, codes), "UTF-8" if _codec(encoding) == "utf-8" else encoding)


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
    """The code points of each string, and the byte at which each starts."""
    codec, x = _codec(input_encoding), _as_utf8(input, input_encoding)
    codes, starts = _decode(x, errors, replacement_char, replace_control_characters)
    if codec == "utf-8":
        return codes, starts
    given = as_strings(input)
    flat = given.flat_values if isinstance(given, RaggedTensor) else given
    find = functools.partial(_starts, codec, errors == "ignore")
    (found,) = host_call(find, [flat], [TensorType(dtypes.int64, (None,))])
    return codes, map_flat(lambda _: found, codes)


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
    return _encode_each(codes, input_encoding)


@public
def unicode_split_with_offsets(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> tuple[Rows, Rows]:
    """The characters of each string, and the byte at which each starts."""
    codes, starts = unicode_decode_with_offsets(input, input_encoding, errors, replacement_char)
    return _encode_each(codes, input_encoding), starts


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
