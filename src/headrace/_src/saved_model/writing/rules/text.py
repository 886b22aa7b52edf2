"""Rules for strings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.formats import tensor_protos
from headrace._src.prims import filling, parsing, strings
from headrace._src.runtime.text import utf8
from headrace._src.saved_model.writing.graph import CannotExportError, Graph, Output
from headrace._src.saved_model.writing.rules import rule, same
from headrace._src.saved_model.writing.rules.indexing import lengths_of, rows_of
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import suspended

_HASHES = {
    strings.HashFast: "StringToHashBucketFast",
    strings.HashStrong: "StringToHashBucketStrong",
    strings.HashMurmur: "StringToHashBucket",
}
_ERRORS = {utf8.IGNORE: "ignore", utf8.STRICT: "strict"}

same(
    {
        strings.CountBytes: "StringLength",
        strings.Strip: "StringStrip",
        strings.AppendStrings: "Add",
        parsing.FromBase64: "DecodeBase64",
    }
)
rule(strings.CountCharacters)(lambda g, x: g("StringLength", x, unit="UTF8_CHAR"))
rule(parsing.ToBase64)(lambda g, x, pad: g("EncodeBase64", x, pad=pad.known))
rule("to_number")(lambda g, x, dtype: g("StringToNumber", x, out_type=dtype))
rule(tensor_protos.SerializeTensor)(lambda g, x, *, dtype: g("SerializeTensor", x))
rule(tensor_protos.IsPlainTensor)(lambda g, x, *, dtype: g.constant(True))
rule(tensor_protos.ParseTensor, tensor_protos.UnpackTensor)(
    lambda g, x, *, dtype, rank=None: g("ParseTensor", x, out_type=dtype)
)


def _case(g: Graph, x: Output, first: int, encoding: str) -> Output:
    return g("StringLower" if first == ord("A") else "StringUpper", x, encoding=encoding)


rule(strings.FlipCase)(lambda g, x, first: _case(g, x, first.known, ""))
rule("change_unicode_case")(lambda g, x, first: _case(g, x, ord(first), "utf-8"))


@rule(strings.Substring)
def _substring(g: Graph, x: Output, starts: Output, sizes: Output, in_characters: Output) -> Output:
    operands = (
        [x, starts, sizes] if starts.shape == sizes.shape == () else g.broadcast(x, starts, sizes)
    )
    return g("Substr", *operands, unit="UTF8_CHAR" if in_characters.known else "BYTE")


@rule("join_axes")
def _join_axes(g: Graph, x: Output, axes: Sequence[int], separator: Output) -> Output:
    return g("ReduceJoin", x, g.vector(reversed(axes)), separator=separator.known) if axes else x


def _runs(g: Graph, starts: Output, sizes: Output, items: Output) -> tuple[Output, Output, Output]:
    """The items of all runs, their row splits, and the shape in which the runs are arranged."""
    starts, sizes = g.broadcast(starts, sizes)
    firsts = g.reshape(starts, [-1])
    splits, places = g("RaggedRange", firsts, firsts + g.reshape(sizes, [-1]), 1)
    return g("GatherV2", items, places, 0), splits, g("Shape", starts)


@rule(strings.JoinRuns)
def _join(g: Graph, starts: Output, sizes: Output, parts: Output, separator: Output) -> Output:
    items, splits, shape = _runs(g, starts, sizes, parts)
    count = g("Size", splits) - 1
    joined = g("UnsortedSegmentJoin", items, rows_of(g, splits), count, separator=separator.known)
    return g("Reshape", joined, shape)


def _split(g: Graph, x: Output, separator: Output, most: Output) -> list[Output]:
    return g("StringSplitV2", g.reshape(x, [-1]), separator, maxsplit=most.known)


@rule(strings.CountTokens)
def _count_tokens(g: Graph, x: Output, *how: Output) -> Output:
    rows = g("GatherV2", _split(g, x, *how)[0], 0, 1)
    return g(
        "Reshape", g("UnsortedSegmentSum", g("OnesLike", rows), rows, g("Size", x)), g("Shape", x)
    )


rule(strings.CutTokens)(lambda g, total, x, *how: _split(g, x, *how)[1])
rule(strings.CutBytes)(
    lambda g, total, x: g("StringSplit", g.reshape(x, [-1]), "", skip_empty=False)[1]
)


@rule("ngrams")
def _ngrams(
    g: Graph, rows: Any, texts: Sequence[Output], widths: list[int], padding: int, keeps_short: bool
) -> list[Output]:
    separator, left, right = (text.known for text in texts)
    grams, splits = g(
        "StringNGrams", rows._values, rows._splits, separator=separator, ngram_widths=widths,
        left_pad=left, right_pad=right, pad_width=-1 if padding >= max(widths) else padding,
        preserve_short_sequences=keeps_short,
    )  # fmt: skip
    # Only the total of each row is used, so that is given as the count for the first width.
    counts = g.reshape(lengths_of(g, splits), [-1, 1])
    return [grams, g("Pad", counts, [(0, 0), (0, len(widths) - 1)])]


@rule(strings.HashFast)
def _fingerprint(g: Graph, x: Output) -> Output:
    digest = g("Fingerprint", g.reshape(x, [-1]), "farmhash64")
    return g("Reshape", g("Bitcast", digest, type=dtypes.uint64), g("Shape", x))


@rule(filling.FingerprintRows)
def _fingerprint_rows(g: Graph, hashes: Output, data: Output, rows: Output, *_: Output) -> Any:
    return [g("Bitcast", g("Fingerprint", data, "farmhash64"), type=dtypes.uint64)]


rule("serialize_sparse")(lambda g, *parts: g("SerializeManySparse", *parts))
rule("deserialize_sparse")(lambda g, x, dtype, rank: g("DeserializeManySparse", x, dtype=dtype))


@rule("transcode")
def _transcode(g: Graph, x: Output, change: Any, source: str, target: str) -> Output:
    return g("UnicodeTranscode", x, input_encoding=source, output_encoding=target)


@rule("hash_bucket")
def _hash(g: Graph, x: Output, hasher: Any, count: int, key: Sequence[Any]) -> Output:
    keyed = {"key": [int(np.int64(np.uint64(half))) for half in key]} if key else {}
    return g(_HASHES[hasher], x, num_buckets=count, **keyed)


@rule("regex")
def _regex(g: Graph, x: Output, texts: Sequence[Output], everywhere: bool = True) -> Output:
    if len(texts) == 1:
        (pattern,) = texts
        if pattern.value is None:
            return g("RegexFullMatch", x, pattern)
        return g("StaticRegexFullMatch", x, pattern=pattern.known)
    if any(text.value is None for text in texts):
        return g("RegexReplace", x, *texts, replace_global=everywhere)
    pattern, rewrite = (text.known for text in texts)
    return g("StaticRegexReplace", x, pattern=pattern, rewrite=rewrite, replace_global=everywhere)


@rule("as_string")
def _as_string(g: Graph, x: Output, precision: int, style: str, width: int, fill: str) -> Output:
    notation = {"scientific": style == "e", "shortest": style == "g"}
    return g("AsString", x, precision=precision, width=width or -1, fill=fill, **notation)


@rule("format")
def _format(
    g: Graph,
    template: str,
    inputs: Any,
    placeholder: str = "{}",
    summarize: int = 3,
    name: Any = None,
) -> Output:
    values = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if any(hasattr(value, "_decompose") for value in values):
        raise CannotExportError("it formats a ragged or sparse tensor")
    return g(
        "StringFormat", values, template=template, placeholder=placeholder, summarize=summarize
    )


def _on_errors(replacement: Output) -> dict[str, Any]:
    code = replacement.known
    return {"errors": _ERRORS[code]} if code in _ERRORS else {"replacement_char": code}


def _decoded(g: Graph, x: Output, replacement: Output, lowest: Output) -> list[Output]:
    return g(
        "UnicodeDecodeWithOffsets", g.reshape(x, [-1]), input_encoding="UTF-8",
        replace_control_characters=bool(lowest.known), **_on_errors(replacement),
    )  # fmt: skip


@rule(strings.CountDecoded)
def _count_decoded(g: Graph, x: Output, *how: Output) -> Output:
    return g("Reshape", lengths_of(g, _decoded(g, x, *how)[0]), g("Shape", x))


rule(strings.DecodeUtf8)(lambda g, total, x, *how: _decoded(g, x, *how)[1:])


@rule(strings.EncodeUtf8)
def _encode(g: Graph, starts: Output, sizes: Output, codes: Output, replacement: Output) -> Output:
    items, splits, shape = _runs(g, starts, sizes, codes)
    found = g("UnicodeEncode", items, splits, output_encoding="UTF-8", **_on_errors(replacement))
    return g("Reshape", found, shape)


@rule("decode_raw")
def _decode_raw(
    g: Graph, input_bytes: Any, out_type: Any, little_endian: bool = True, fixed_length: Any = None,
    name: Any = None,
) -> Output:  # fmt: skip
    how = {"out_type": dtypes.as_dtype(out_type), "little_endian": bool(little_endian)}
    if fixed_length is None:
        return g("DecodeRaw", input_bytes, **how)
    return g("DecodePaddedRaw", input_bytes, g.cast(fixed_length, dtypes.int32), **how)


@rule("decode_csv")
def _decode_csv(
    g: Graph, records: Any, record_defaults: Any, field_delim: str = ",",
    use_quote_delim: bool = True, na_value: str = "", select_cols: Any = None, name: Any = None,
) -> list[Output]:  # fmt: skip
    def default(given: Any) -> Output:
        if isinstance(given, DType):
            return g.constant([], given)
        if hasattr(given, "graph"):
            return given
        with suspended():
            tensor = convert(given)
        return g.constant(tensor._value, tensor.dtype)

    return g(
        "DecodeCSV", records, list(map(default, record_defaults)), field_delim=field_delim,
        use_quote_delim=use_quote_delim, na_value=na_value, select_cols=list(select_cols or ()),
    )  # fmt: skip


rule("edit_distance")(lambda g, parts, scales: g("EditDistance", *parts, normalize=bool(scales)))


@rule("sort_keys")
def _ranks(g: Graph, texts: Output) -> Output:
    """The ops on sets are the only ones of TensorFlow's that sort strings."""
    row = g.reshape(texts, [1, -1])
    ordered = g("DenseToDenseSetOperation", row, row, set_operation="union")[1]
    numbers = g("Unique", g("ConcatV2", [ordered, texts], 0), out_idx=dtypes.int64)[1]
    return g("Slice", numbers, g("Shape", ordered), [-1])
