"""Entries for ops on strings."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from headrace._src.core.dtypes import DType
from headrace._src.formats import file_ops, tensor_protos
from headrace._src.ops.parsing import csv, raw
from headrace._src.ops.ragged import arrays
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.ops.text import editing, numerals, regex, scripts, tokens, unicode
from headrace._src.raw_ops.sparse import parts_of
from headrace._src.raw_ops.table import direct, entry
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast, static_value

direct(
    StringLength=editing.length, StringLower=editing.lower, StringUpper=editing.upper,
    StringStrip=editing.strip, Substr=editing.substr, StringJoin=tokens.join,
    StringToHashBucket=editing.to_hash_bucket, StringToHashBucketFast=editing.to_hash_bucket_fast,
    StringToHashBucketStrong=editing.to_hash_bucket_strong,
    AsString=numerals.as_string, StringToNumber=numerals.to_number,
    RegexFullMatch=regex.regex_full_match, StaticRegexFullMatch=regex.regex_full_match,
    RegexReplace=regex.regex_replace, StaticRegexReplace=regex.regex_replace,
    UnsortedSegmentJoin=tokens.unsorted_segment_join, UnicodeTranscode=unicode.unicode_transcode,
    EncodeBase64=raw.encode_base64, DecodeBase64=raw.decode_base64, DecodeRaw=raw.decode_raw,
    SerializeTensor=tensor_protos.serialize_tensor, ParseTensor=tensor_protos.parse_tensor,
    DecodeCompressed=file_ops.decode_compressed, UnicodeScript=scripts.unicode_script,
)  # fmt: skip


@entry("StringFormat")
def _format(inputs: Sequence[Tensor], *, template: str, placeholder: str, summarize: int) -> Tensor:
    return numerals.format(template, list(inputs), placeholder, summarize)


@entry("ReduceJoin")
def _reduce_join(x: Tensor, axes: Tensor, *, keep_dims: bool, separator: str) -> Tensor:
    return tokens.reduce_join(x, axes, keep_dims, separator)


@entry("StringSplitV2")
def _split(x: Tensor, separator: Tensor, *, maxsplit: int) -> Any:
    return parts_of(tokens.split(shaping.as_shape(x, (None,)), separator, maxsplit).to_sparse())


@entry("StringSplit")
def _split_at_any(x: Tensor, delimiters: Tensor, *, skip_empty: bool) -> Any:
    """Each byte of `delimiters` separates. With none, each byte of `x` is a token."""
    known, x = static_value(delimiters), shaping.as_shape(x, (None,))
    if known is not None and not known.item():
        return parts_of(tokens.bytes_split(x).to_sparse())
    if known is not None and len(known.item()) > 1:
        first, others = known.item()[:1], re.escape(known.item()[1:])
        x = regex.regex_replace(x, b"[" + others + b"]", first.replace(b"\\", b"\\\\"))
        delimiters = first
    rows: Any = tokens.split(x, delimiters)
    is_empty = rows == "" if skip_empty else (rows == "") & (x == "")[:, None]
    return parts_of(arrays.boolean_mask(rows, ~is_empty).to_sparse())


@entry("StringNGrams")
def _ngrams(
    data: Tensor, splits: Tensor,
    *, separator: str, ngram_widths: Sequence[int], left_pad: str, right_pad: str, pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    padding = (left_pad, right_pad) if pad_width else None, pad_width if pad_width > 0 else None
    rows = RaggedTensor.from_row_splits(data, splits)
    found: Any = tokens.ngrams(rows, ngram_widths, separator, *padding, preserve_short_sequences)
    return found.values, cast(found.row_splits, splits.dtype)


@entry("UnicodeDecode")
def _decode(
    x: Tensor, *, input_encoding: str, errors: str, replacement_char: int,
    replace_control_characters: bool, Tsplits: DType,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    how = input_encoding, errors, replacement_char, replace_control_characters
    codes: Any = unicode.unicode_decode(shaping.flatten(x), *how)
    return cast(codes.row_splits, Tsplits), codes.values


@entry("UnicodeDecodeWithOffsets")
def _decode_with_offsets(
    x: Tensor, *, input_encoding: str, errors: str, replacement_char: int,
    replace_control_characters: bool, Tsplits: DType,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    how = input_encoding, errors, replacement_char, replace_control_characters
    found: Any = unicode.unicode_decode_with_offsets(shaping.flatten(x), *how)
    return cast(found[0].row_splits, Tsplits), found[0].values, found[1].values


@entry("UnicodeEncode")
def _encode(
    codes: Tensor, splits: Tensor, *, errors: str, output_encoding: str, replacement_char: int
) -> Any:
    rows = RaggedTensor.from_row_splits(codes, splits)
    return unicode.unicode_encode(rows, output_encoding, errors, replacement_char)


@entry("DecodePaddedRaw")
def _decode_padded(x: Tensor, length: Tensor, *, out_type: DType, little_endian: bool) -> Tensor:
    return raw.decode_raw(x, out_type, little_endian, length)


@entry("DecodeCSV")
def _decode_csv(
    records: Tensor, defaults: Sequence[Tensor],
    *, field_delim: str, use_quote_delim: bool, na_value: str, select_cols: Sequence[int],
) -> list[Tensor]:  # fmt: skip
    return csv.decode_csv(
        records, defaults, field_delim, use_quote_delim, na_value, select_cols or None
    )
