"""Warns where a CSV file is read as TensorFlow reads it, and probably not as its author meant."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.sites import user_site
from headrace._src.formats.csv_header import Row, is_number, why_not_a_number
from headrace._src.ops.parsing.csv import shown, warn

Sample = Sequence[tuple[str, Row]]  # Rows, each with its file.

_PADDED = re.compile(r"^[\s\u200b\ufeff]|[\s\u200b\ufeff]$")
_TOTAL = re.compile(rb"\s*((grand |sub-?)?totals?|sum):?\s*", re.IGNORECASE)


class _Cell(NamedTuple):
    place: str
    text: bytes


def _place(path: str, row: Row) -> str:
    return f"{path}, line {row.line}"


def check_header(path: str, header: Row, first: Row) -> None:
    names = header.fields
    if padded := [name for name in names if _PADDED.search(name.decode(errors="replace"))]:
        cause = f"The column name {shown(padded[0])} keeps the spaces around it."
        fix = "Pass `column_names`."
    elif not names[-1] and not any(first.fields[-1:]):
        cause = "The line ends in a separator, which makes a column with no name."
        fix = "Leave it out with `select_columns`."
    elif all(map(is_number, names)) and not _count_up(names):
        cause = f"The header, {shown(header.text)}, has only numbers, so it looks like data."
        fix = "If it is, pass `header=False` and `column_names`."
    else:
        return
    warn(user_site(), _place(path, header), cause, fix)


def _count_up(names: Sequence[bytes]) -> bool:
    """As years do, and the names that pandas makes up."""
    steps = {float(b) - float(a) for a, b in itertools.pairwise(names)}
    return all(map(bytes.isdigit, names)) and len(steps) <= 1 and min(steps, default=1) > 0


def check_rows(
    sample: Sample, names: list[str], found: Mapping[int, DType], missing: bytes, is_whole: bool
) -> None:
    """`found` has the inferred dtypes by column. The sample `is_whole` if no row follows it."""
    told = set()
    for number, dtype in found.items():
        cells = [_Cell(_place(path, row), row.fields[number]) for path, row in sample]
        filled = [cell for cell in cells if cell.text not in (b"", missing)]
        doubt = None
        if cells and not filled and not is_whole:
            cause = f"The column {names[number]!r} is empty up to here, so it is read as strings."
            doubt = cells[-1].place, cause, "Raise `num_rows_for_inference`."
        elif dtype is dtypes.string:
            doubt = _odd_cell(filled, names[number])
        elif dtype is dtypes.float32:
            doubt = _lost_digits(filled, names[number])
        if doubt:
            told.add(doubt[0])
            warn(user_site(), *doubt)
    header = [name.encode() for name in names]
    for path, group in itertools.groupby(sample, lambda entry: entry[0]):
        rows = [row for _, row in group]
        suspects = [(row, "repeats the header") for row in rows if row.fields == header]
        if _is_total(rows[-1], rows[:-1]):
            suspects.append((rows[-1], "looks like a total"))
        for row, cause in suspects[:1]:
            if _place(path, row) not in told:
                cause = f"{shown(row.text)} {cause}, and is read as a row of data."
                fix = "Remove it, or if it is data, pass `column_defaults`."
                warn(user_site(), _place(path, row), cause, fix)


def _odd_cell(cells: Sequence[_Cell], name: str) -> tuple[str, str, str] | None:
    """The place, cause and fix, if a column of strings seems to have been meant as numbers."""
    odd = [x for x in cells if not (is_number(x.text) and math.isfinite(float(x.text)))]
    words = [x.text for x in odd if not why_not_a_number(x.text)]
    distinct = set(words)
    numerals = sum(bool(re.search(rb"\d", x.text)) for x in cells if x.text not in distinct)
    # One word, however often it comes, is likely to stand for no value.
    if not (odd and numerals and (numerals >= len(words) or len(distinct) == 1)):
        return None
    place, text = odd[0]
    cause, fix = why_not_a_number(text) or ("is not a number", "Mend that row.")
    return (
        place,
        f"{shown(text)} {cause}, so the column {name!r} is read as strings.",
        f"{fix} If it does hold strings, say so with `column_defaults`.",
    )


def _lost_digits(cells: Sequence[_Cell], name: str) -> tuple[str, str, str] | None:
    """As `_odd_cell`, for ids or times that are so large that float32 cannot tell them apart."""
    seen: dict[float, bytes] = {}
    for place, text in cells:
        earlier = seen.setdefault(float(np.float32(float(text))), text)
        if abs(float(text)) >= 2**24 and Decimal(earlier.decode()) != Decimal(text.decode()):
            cause = f"{shown(text)} equals {shown(earlier)} in float32, the dtype of {name!r}."
            return place, cause, "Choose another with `column_defaults`."
    return None


def _is_total(last: Row, above: Sequence[Row]) -> bool:
    """It is labelled so, or else has no label, and only the sums of the rows above."""
    label, *cells = last.fields
    if len(above) < 2 or any(row.fields[0] == label for row in above):
        return False
    if label:
        return bool(_TOTAL.fullmatch(label)) and any(map(is_number, cells))
    columns = zip(*(row.fields[1:] for row in above), strict=True)
    sums = [
        is_number(cell) and math.isclose(float(cell), sum(map(float, filter(is_number, column))))
        for cell, column in zip(cells, columns, strict=True)
        if cell
    ]
    return bool(sums) and all(sums)
