"""The kinds of file that datasets read: where their records start, and how faults are worded."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import DataLossError, InvalidArgumentError, OpError
from headrace._src.core.sites import user_site
from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine.structure import Structure
from headrace._src.data.files.reading import Fault, Format, Start
from headrace._src.formats import csv_header
from headrace._src.formats.compression import GZIP_MAGIC
from headrace._src.formats.streams import Stream
from headrace._src.ops.parsing.csv import Schema, warn
from headrace._src.prims import scanning
from headrace._src.runtime.files import scans
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor

_STRINGS = Structure(TensorSpec([], dtypes.string))
_ZLIB_MAGICS = (b"x\x01", b"x\x9c", b"x\xda")


class RecordSizeError(DataLossError, InvalidArgumentError):
    """TensorFlow raises one class for a compressed file of the wrong size, and one for others."""


def _compression_advice(fault: Fault) -> str:
    name = "GZIP" if fault.data.startswith(GZIP_MAGIC) else "ZLIB"
    if fault.offset or not fault.data.startswith((GZIP_MAGIC, *_ZLIB_MAGICS)):
        return ""
    return f' The file looks compressed: pass `compression_type="{name}"`.'


def _not_utf8(place: str, fault: Fault) -> OpError:
    advice = _compression_advice(fault)
    cause = (
        f"This is not text.{advice}" if advice else csv_header.not_utf8(fault.data.rstrip(b"\r\n"))
    )
    return InvalidArgumentError(f"{place}: {cause}")


class _Binary(Format):
    structure = _STRINGS
    counts_lines = False


class TFRecords(_Binary):
    def scan(self, window: Tensor, offset: Tensor, options: Sequence[Tensor]) -> list[Tensor]:
        return bind(scanning.ScanTFRecord, window, offset)

    def error(self, place: str, fault: Fault, *settings: int) -> OpError:
        cause = {
            scans.TRUNCATED: "truncated record: the file ends inside it.",
            scans.BAD_LENGTH: "corrupted record: its length does not match its checksum.",
            scans.BAD_CHECKSUM: "corrupted record: its data does not match its checksum.",
            scans.TOO_LONG: f"corrupted record: its length, {fault.detail % 2**64:,} bytes, is "
            f"past the limit of {scans.LONGEST_RECORD:,}.",
        }[fault.status]
        if not fault.offset and fault.status == scans.BAD_LENGTH:
            cause += _compression_advice(fault) or " Is it a TFRecord file?"
        return DataLossError(f"{place}: {cause}")


class FixedRecords(_Binary):
    """Its settings are the sizes of a record, the header and the footer."""

    def scan(self, window: Tensor, offset: Tensor, options: Sequence[Tensor]) -> list[Tensor]:
        return bind(scanning.ScanFixed, window, offset, *options)

    def start(self, stream: Stream, *settings: int) -> Start:
        size, header, footer = settings
        if not 0 < size <= scans.LONGEST_RECORD or min(header, footer) < 0:
            raise InvalidArgumentError(
                f"`record_bytes` must be from 1 to {scans.LONGEST_RECORD:,}, and `header_bytes` "
                f"and `footer_bytes` at least 0. They are {size}, {header} and {footer}."
            )
        return Start(header)

    def error(self, place: str, fault: Fault, *settings: int) -> OpError:
        size, header, footer = settings
        return RecordSizeError(
            f"{place}: truncated record: without the header ({header} bytes) and the footer "
            f"({footer}), the file is not an exact multiple of the record length ({size})."
        )


class Lines(Format):
    structure = _STRINGS

    def __init__(self, encoding: str) -> None:
        self.encoding = encoding

    def scan(self, window: Tensor, offset: Tensor, options: Sequence[Tensor]) -> list[Tensor]:
        return bind(scanning.ScanLine, window, offset, *options)

    def start(self, stream: Stream, *settings: int) -> Start:
        return Start(stream.text_start())

    def error(self, place: str, fault: Fault, *settings: int) -> OpError:
        return _not_utf8(place, fault)


class CsvFormat(Format):
    """Its settings are whether there is a header, and how many lines come before the table."""

    has_suspects = True

    def __init__(self, schema: Schema, encoding: str) -> None:
        self._site = user_site()
        self._warned_of: set[bytes] = set()
        self.schema, self.encoding = schema, encoding
        self.structure = Structure(tuple(TensorSpec([], x) for x in schema.types.values()))

    def scan(self, window: Tensor, offset: Tensor, options: Sequence[Tensor]) -> list[Tensor]:
        return bind(scanning.ScanRow, window, offset, *options)

    def blank_record(self, options: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(options[: len(scanning.FIELD_DTYPES)])

    def warn(self, name: np.ndarray, line: np.ndarray) -> list[Any]:
        if name.item() not in self._warned_of:
            self._warned_of.add(name.item())
            warn(
                self._site,
                self.place(name.item().decode(errors="backslashreplace"), 0, int(line)),
                "The row has only separators, so it is read as a row of defaults.",
                "Delete such rows from the file, or `filter` them out. Later ones draw no warning.",
            )
        return []

    def tensors(self, record: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.schema.fields(record)

    def start(self, stream: Stream, *settings: int) -> Start:
        has_header, skip_lines = settings
        dialect, width = self.schema.dialect, self.schema.width
        if not has_header and not skip_lines:
            return Start(stream.text_start(), 0, width)
        rows = csv_header.rows_of(stream, dialect, skip_lines)
        first = csv_header.next_filled(rows) if has_header else next(rows)
        if has_header:
            header, least = first, width or max(self.schema.types) + 1
            # The header tells how wide rows are, so that a stray delimiter cannot shift a column.
            width = width or (len(header.fields) if len(header.fields) >= least else 0)
            if header.fields:
                first = next(rows) if width == 1 else csv_header.next_filled(rows)
            if csv_header.omits_row_names(header, first):
                width = self.schema.width or len(first.fields)
            else:
                csv_header.require_header(stream.path, dialect, header, first, least)
        return Start(first.offset, first.line - 1, width)

    def error(self, place: str, fault: Fault, *settings: int) -> OpError:
        if fault.status == scans.NOT_UTF8:
            return _not_utf8(place, fault)
        row = fault.data.rstrip(b"\r\n")
        cause = self.schema.cause(fault.status, fault.detail, row, fault.width)
        if fault.status in (scans.BAD_WIDTH, scans.BAD_NUMBER) and fault.offset < 256:
            cause += _compression_advice(fault) or _heading_advice(row, settings[0])
        return InvalidArgumentError(f"{place}: {cause}")


def _heading_advice(row: bytes, has_header: int) -> str:
    if re.search(rb"\d", row):
        return ""
    return (
        "" if has_header else " If it is a header, pass `header=True`."
    ) + csv_header.TITLE_ADVICE
