"""The scanner of CSV rows, in files and in strings."""

from __future__ import annotations

from headrace._src.kernel.subset import fill_bytes, inline, kernel, stack, view
from headrace._src.kernel.types import F32, U8, Bytes, Ptr, Struct, size_of
from headrace._src.runtime import blocks, numbers, system
from headrace._src.runtime.files import scans
from headrace._src.runtime.files.lines import CR, LF, is_utf8
from headrace._src.runtime.files.scans import Scan
from headrace._src.runtime.structs import Block, Context, length_of, payload
from headrace._src.runtime.text.pieces import NO_MEMORY

# A column is `place << PLACE_SHIFT | REQUIRED | kind`: its place is among the integers, the floats
# or the strings.
UNUSED, INT32, INT64, FLOAT32, FLOAT64, STRING = range(6)
REQUIRED = 8
PLACE_SHIFT = 4
_QUOTE = ord('"')


class Table(Struct):
    """How rows are read, and where their fields go: `stride` apart, from `row` on."""

    integers: Ptr[int]
    floats: Ptr[float]
    strings: Ptr[Block]
    stride: int
    row: int
    default_integers: Ptr[int]
    default_floats: Ptr[float]
    default_strings: Ptr[Block]
    columns: Ptr[int]
    column_count: int
    missing: Block  # The text that stands for no value.
    delimiter: int
    has_quotes: int
    checks_text: int


@inline
def _is_missing(table: Table, data: Bytes, length: int) -> bool:
    if length != length_of(table.missing) or not length:
        return not length
    return system.memcmp(data, payload(table.missing), length) == 0


@inline
def _halve_quotes(text: Block) -> None:
    data, at, kept = payload(text), 0, 0
    while at < text.length:
        data[kept] = data[at]
        at += 2 if data[at] == _QUOTE else 1
        kept += 1
    text.length = kept


@inline
def _convert(
    context: Context, table: Table, column: int, data: Bytes, length: int, is_escaped: bool
) -> int:
    kind, place = column & (REQUIRED - 1), column >> PLACE_SHIFT
    target = place * table.stride + table.row
    if _is_missing(table, data, length):
        if column & REQUIRED:
            return scans.MISSING
        if kind == STRING:
            blocks.replace(context, table.strings + target, table.default_strings[place])
        elif kind >= FLOAT32:
            table.floats[target] = table.default_floats[place]
        else:
            table.integers[target] = table.default_integers[place]
        return scans.FOUND
    if kind == STRING:
        if table.checks_text and not is_utf8(data, length):
            return scans.NOT_UTF8
        text = table.strings[target] = blocks.new_string(context, data, length)
        if text and is_escaped:
            _halve_quotes(text)
        return scans.FOUND if text else NO_MEMORY
    if kind == FLOAT32:
        single: Ptr[F32] = stack(F32, 1)
        is_number = numbers.scan_float32(data, length, single)
        table.floats[target] = single[0]
    elif kind == FLOAT64:
        is_number = numbers.scan_float64(data, length, table.floats + target)
    else:
        largest = 2**31 - 1 if kind == INT32 else 2**63 - 1
        is_number = numbers.scan_integer(data, length, largest, table.integers + target)
    return scans.FOUND if is_number else scans.BAD_NUMBER


class Field(Struct):
    """Where a field's text lies, without its quotes, and where the field stops."""

    start: int
    end: int
    stop: int  # Past `end + 1` only if something follows the closing quote.
    is_escaped: int  # Whether it holds doubled quotes.


@inline
def _find_field(scan: Scan, at: int, delimiter: int, quote: int, field: Field) -> int:
    data, length = scan.data, scan.length
    start, end, is_escaped, status = at, -1, False, scans.FOUND
    if at < length and data[at] == quote:
        at = start = at + 1
        while end < 0 and at < length:
            if data[at] != quote:
                scan.lines += data[at] == LF
            elif at + 1 < length and data[at + 1] == quote:
                at, is_escaped = at + 1, True
            else:
                end = at
            at += 1
        if end < 0:
            status = scans.UNCLOSED
    while at < length and data[at] not in (delimiter, LF, CR):
        if data[at] == quote or end >= 0:
            status = scans.BAD_QUOTE
        at += 1
    field.start, field.end = start, at if end < 0 else end
    field.stop, field.is_escaped = at, is_escaped
    return status


@kernel
def split_row(
    data: Bytes, length: int, at: int, delimiter: int, quote: int, out: Ptr[int], room: int
) -> int:
    """For Python: puts the first `room` Fields of the row at `at` in `out`, and counts them all."""
    scan = view(Scan, stack(U8, size_of(Scan)))
    scan.data, scan.length, scan.lines = data, length, 0
    count = 0
    while True:
        field = view(Field, out + min(count, room - 1) * (size_of(Field) // 8))
        _find_field(scan, at, delimiter, quote, field)
        count, at = count + 1, field.stop + 1
        if at > length or data[at - 1] != delimiter:
            return count


@kernel
def _read_row(context: Context, scan: Scan, table: Table, most_fields: int) -> int:
    """Goes on to the row's end after a fault, whose `detail` is its column, or the row's width.

    `lines` does not count the row's own line break, and `used` stops before it.
    """
    data, length, delimiter = scan.data, scan.length, table.delimiter
    quote = _QUOTE if table.has_quotes else -1
    at, fields, filled, status = 0, 0, 0, scans.FOUND
    field = view(Field, stack(U8, size_of(Field)))
    while True:
        outcome = _find_field(scan, at, delimiter, quote, field)
        at = field.stop
        if at == length and not scan.is_last:
            return scans.MORE
        if outcome == scans.UNCLOSED:
            scan.used, scan.detail = length, fields
            return outcome
        if status == scans.FOUND:
            column = table.columns[fields] if fields < table.column_count else UNUSED
            if column != UNUSED and outcome == scans.FOUND:
                text, size = data + field.start, field.end - field.start
                outcome = _convert(context, table, column, text, size, field.is_escaped != 0)
            status, scan.detail = outcome, fields
        fields, filled = fields + 1, filled + field.end - field.start
        if at == length or data[at] != delimiter or fields == most_fields:
            break
        at += 1
    scan.used = at
    is_misfit = fields != scan.width if scan.width else fields < table.column_count
    if is_misfit and status not in (NO_MEMORY, scans.BAD_QUOTE):
        scan.detail = fields
        return scans.BAD_WIDTH
    if status == scans.FOUND and fields > 1 and not filled:
        scan.detail = scans.SUSPECT
    return status


@kernel
def scan_row(context: Context, scan: Scan, table: Table) -> int:
    """Skips a blank line, except in a table of one column, where it is a missing value."""
    data, length, at = scan.data, scan.length, 0
    if not length:
        return scans.END if scan.is_last else scans.MORE
    while at < length and data[at] in b" \t" and data[at] != table.delimiter:
        at += 1
    status = scans.SKIPPED
    if scan.width == 1 or (at < length and data[at] not in (LF, CR)):
        status = _read_row(context, scan, table, -1)
        at = scan.used
    if status == scans.MORE or (not scan.is_last and _may_go_on(data, at, length)):
        return scans.MORE
    is_pair = at + 1 < length and data[at] == CR and data[at + 1] == LF
    scan.used = min(at + 1 + is_pair, length)
    scan.lines += 1
    return status


@inline
def _may_go_on(data: Bytes, at: int, length: int) -> bool:
    """Whether the line break at `at` is not yet whole."""
    return at == length or (at + 1 == length and data[at] == CR)


@kernel
def decode_rows(
    context: Context, table: Table, records: Ptr[Block], width: int, fault: Ptr[int]
) -> int:
    """Reads `stride` strings. With no `width`, it stops after the last column that is wanted.

    A `fault` is the number of the record and its scan's detail.
    """
    scan = view(Scan, stack(U8, size_of(Scan)))
    for row in range(table.stride):
        fill_bytes(scan, 0, size_of(Scan))
        scan.data, scan.length = payload(records[row]), length_of(records[row])
        scan.is_last, scan.width = True, width
        table.row = fault[0] = row
        status = scans.BAD_WIDTH
        if scan.length:
            status = _read_row(context, scan, table, -1 if width else table.column_count)
        if status == scans.FOUND and scan.used < scan.length and scan.data[scan.used] in (LF, CR):
            status = scans.BAD_QUOTE
        if status != scans.FOUND:
            fault[1] = scan.detail
            return status
    return scans.FOUND
