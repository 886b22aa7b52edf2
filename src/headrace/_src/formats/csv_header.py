"""The first rows of a CSV file, read in Python: its header, and what its columns hold."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.formats.streams import SMALLEST_READ, Stream
from headrace._src.ops.parsing.csv import CsvError, Dialect, shown

_LINE = re.compile(rb"[^\r\n]*")
_INTEGER = re.compile(rb"\s*[-+]?\d{1,19}\s*")
_FLOAT = re.compile(rb"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
_NO_VALUE = re.compile(r"\s*(n/?a|nan|null|none|nil|#[a-z/0]+[!?]?|[-.?\u2013\u2014]*)\s*", re.I)
_FORMATTED = {
    r"[-+]?\d{1,3}([,.'\s]\d{3})+([.,]\d+)?(?<!\.\d{3}\.\d{3})": "has a separator of thousands",
    r"[-+]?\d+,\d+": "has a decimal comma",
    r"[\u2212\u2013]\d[\d.,]*": "has a typographic minus sign",
    r"[-+(]?([$€£¥]\s?-?\d[\d.,]*|\d[\d.,]*\s?[$€£¥%])\)?": "has a unit",
    r"\(\d[\d.,]*\)": "has brackets for its sign",
}
TITLE_ADVICE = " If a title stands above the header, pass `skip_lines`."


class Row(NamedTuple):
    line: int  # Counted from 1.
    offset: int
    text: bytes
    fields: list[bytes]

    @property
    def is_blank(self) -> bool:
        return len(self.fields) == 1 and not self.text.strip(b" \t")


def rows_of(stream: Stream, dialect: Dialect, skip_lines: int) -> Iterator[Row]:
    """Every row, blank ones too, and then one with no fields at the file's end."""
    base, at, line = stream.text_start(), 0, 1
    data, is_last = b"", False
    while True:
        fields, end = dialect.split(data, at)
        if line <= skip_lines:
            end = _LINE.match(data, at).end()  # type: ignore[union-attr]
        if not is_last and data[end : end + 2] in (b"", b"\r"):
            base, known, at = base + at, len(data) - at, 0
            data, is_last = stream.read(base, known, SMALLEST_READ)
            continue
        if at == len(data):
            yield Row(line, base + at, b"", [])
            return
        if line > skip_lines:
            yield Row(line, base + at, data[at:end], fields)
        line += 1 + data.count(b"\n", at, end)
        at = min(end + 1 + data.startswith(b"\r\n", end), len(data))


def next_filled(rows: Iterator[Row]) -> Row:
    """The next row that is not blank."""
    return next(row for row in rows if not row.is_blank)


def fault_at(path: str, row: Row, cause: str) -> CsvError:
    return CsvError(f"{path}, line {row.line}: {cause}")


def not_utf8(text: bytes) -> str:
    return (
        f"The text is not valid UTF-8: {shown(text)}. Say what its encoding is, as in "
        '`encoding="latin-1"` or `"cp1252"`, or pass `encoding="raw"` for the bytes as they are.'
    )


def require_header(path: str, dialect: Dialect, header: Row, first: Row, least: int) -> None:
    """Refuses a header that is plainly a title, or has another delimiter.

    `first` is the row after it, and the caller wants `least` columns.
    """
    if not header.fields:
        raise fault_at(path, header, "Can't read the header, as the file has no rows.")
    count, text = len(header.fields), shown(header.text)
    advice = dialect.other_delimiter(header.text)
    if count == 1 and advice and (not first.fields or dialect.other_delimiter(first.text)):
        raise fault_at(path, header, f"The header is one field: {text}.{advice}")
    is_padded = not any(header.fields[1:]) and (count > 2 or (count == 2 and any(first.fields[1:])))
    if is_padded or (count < len(first.fields) and count < least):
        raise fault_at(
            path,
            header,
            f"The header, {text}, names fewer columns than the table has.{advice}{TITLE_ADVICE}",
        )


def omits_row_names(header: Row, first: Row) -> bool:
    """R, and pandas if asked, name every column but the first. A title rarely looks like that."""
    count = len(header.fields)
    if count != len(first.fields) - 1 or not all(x and x == x.strip() for x in header.fields):
        return False
    return any(map(is_number, first.fields)) or header.text[:1] == first.text[:1] == b'"'


def require_distinct(path: str, header: Row) -> None:
    for name, count in collections.Counter(header.fields).items():
        if count > 1:
            cause = f"The header has a duplicate column name, {shown(name)}. Pass `column_names`."
            raise fault_at(path, header, cause + TITLE_ADVICE)


def is_number(text: bytes) -> bool:
    return _FLOAT.fullmatch(text) is not None


def why_not_a_number(text: bytes) -> tuple[str, str] | None:
    """The cause and the fix, if a cell looks as if it was meant for a column of numbers."""
    cell = text.decode(errors="replace")
    if _NO_VALUE.fullmatch(cell):
        return "stands for no value", f"Pass `na_value={cell!r}`."
    if re.fullmatch(r"\s*[-+]?inf(inity)?\s*", cell, re.IGNORECASE) or is_number(text):
        return "is not finite", "Pass `column_defaults`, with a float for this column."
    for pattern, cause in _FORMATTED.items():
        if re.fullmatch(pattern, cell.strip()):
            return cause, "Save the table with plain numbers, such as -1250.5."
    return None


def inferred_dtype(texts: Sequence[bytes]) -> DType:
    """The narrowest dtype that holds all of a column's values."""
    if texts and all(map(_INTEGER.fullmatch, texts)):
        numbers = [*map(int, texts)]
        for dtype in (dtypes.int32, dtypes.int64):
            if dtype.min <= min(numbers) and max(numbers) <= dtype.max:
                return dtype
    if not texts or not all(map(is_number, texts)):
        return dtypes.string
    largest = max(abs(float(text)) for text in texts)
    if largest <= float(np.finfo(np.float32).max):
        return dtypes.float32
    return dtypes.float64 if np.isfinite(largest) else dtypes.string
