"""Features of any length, and lists of features. Each is counted first, and then written."""

from __future__ import annotations

from headrace._src.kernel.subset import inline, kernel, null, stack
from headrace._src.kernel.types import Bytes, Ptr
from headrace._src.runtime.files.examples import (
    ABSENT,
    MALFORMED,
    MISSING,
    SPAN,
    read_values,
    value_size,
)
from headrace._src.runtime.files.wire import BROKEN, read_field, tag_of
from headrace._src.runtime.structs import Context, payload
from headrace._src.runtime.text.pieces import DONE, Strings


@kernel
def split_values(
    context: Context,
    splits: Ptr[int],
    fault: Ptr[int],
    records: Strings,
    record_count: int,
    spans: Ptr[int],
    span_words: int,
    kind: int,
) -> int:
    """The row splits of the values, with a row for each span."""
    splits[0] = 0
    for row in range(span_words // SPAN):
        span = spans + SPAN * row
        found = read_values(context, kind, records[span[0]], span[1], span[2], null(Bytes), 0)
        if found < 0 and found != MISSING:
            fault[0] = span[0]
            return found
        splits[row + 1] = splits[row] + max(found, 0)
    return DONE


@kernel
def decode_values(
    context: Context,
    out: Bytes,
    fault: Ptr[int],
    records: Strings,
    record_count: int,
    spans: Ptr[int],
    span_words: int,
    kind: int,
    splits: Ptr[int],
    split_count: int,
) -> int:
    for row in range(split_count - 1):
        span, room = spans + SPAN * row, splits[row + 1] - splits[row]
        target = out + splits[row] * value_size(kind)
        found = read_values(context, kind, records[span[0]], span[1], span[2], target, room)
        if found < 0 and found != MISSING:
            return found
    return DONE


@inline
def _read_steps(records: Strings, span: Ptr[int], steps: Ptr[int]) -> int:
    """How many Features a FeatureList has. Writes their spans, unless `steps` is null."""
    step: Ptr[int] = stack(int, 2)
    data, at, count = payload(records[span[0]]), span[1], 0
    while at < span[2]:
        tag = read_field(data, at, span[2], step)
        if tag == BROKEN:
            return MALFORMED
        at = step[1]
        if tag == tag_of(1):
            if steps:
                found = steps + SPAN * count
                found[0], found[1], found[2] = span[0], step[0], at
            count += 1
    return count


@kernel
def split_steps(
    context: Context,
    splits: Ptr[int],
    fault: Ptr[int],
    records: Strings,
    record_count: int,
    spans: Ptr[int],
    span_words: int,
    is_required: bool,
) -> int:
    """The row splits of a feature list's steps, with a row for each record."""
    splits[0] = 0
    for row in range(record_count):
        fault[0] = row
        if is_required and spans[SPAN * row + 1] == ABSENT:
            return MISSING
        count = _read_steps(records, spans + SPAN * row, null(Ptr[int]))
        if count < 0:
            return count
        splits[row + 1] = splits[row] + count
    return DONE


@kernel
def locate_steps(
    context: Context,
    steps: Ptr[int],
    fault: Ptr[int],
    records: Strings,
    record_count: int,
    spans: Ptr[int],
    span_words: int,
) -> int:
    """The spans of the steps that `split_steps` counted."""
    for row in range(record_count):
        steps += SPAN * _read_steps(records, spans + SPAN * row, steps)
    return DONE
