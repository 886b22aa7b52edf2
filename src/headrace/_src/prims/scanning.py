"""Primitives that take one record from a window on a file, and the one that decodes CSV strings.

A scan takes a `WINDOW`, which may be null, and an offset in the file. Its results are the status,
`used`, `lines` and `detail` of `runtime.files.scans`, and then the record.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.ir.primitive import Primitive, primitive, register
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.kernel.types import BYTE, INT, kind_of, size_of
from headrace._src.prims.interfaces import Array, Lowering
from headrace._src.runtime import structs
from headrace._src.runtime.files import scans
from headrace._src.runtime.text.pieces import NO_MEMORY

# The dtypes in which CSV fields are handed on. Narrower ones are cast from them, which is exact.
FIELD_DTYPES = (dtypes.int64, dtypes.float64, dtypes.string)
_SCAN_COST = 256  # In the units of `Lowering.spend`.


def _on_stack(k: Lowering, struct: type, **values: Any) -> Any:
    memory = k.code.stack(BYTE, size_of(struct))
    k.code.fill_bytes(memory, 0, size_of(struct))
    pointer = memory.to(kind_of(struct))
    for name, value in values.items():
        pointer.field(name)[0] = value
    return pointer


def _scan(k: Lowering, window: Array, offset: Array, run: Callable[[Any], Any]) -> list[Array]:
    scan = _on_stack(k, scans.Scan)
    status = k.code.variable((offset.value == scans.ABANDONED).select(scans.END, scans.MORE))
    with k.code.when(window.value != 0, likely=True):
        contents = k.call(structs.payload, window.value)
        with k.code.when(k.call(scans.aim, scan, contents, offset.value), likely=True):
            status.value = run(scan)
    k.require(status.value != NO_MEMORY)
    k.spend(_SCAN_COST)
    found = [status.value, *(scan.field(name)[0] for name in ("used", "lines", "detail"))]
    return [k.scalar(value, dtypes.int64) for value in found]


class ScanString(Primitive):
    """The record is a string. `kernel` is a path in `runtime.files`; it gets any other operands."""

    multiple_results = True

    def __init__(self, kernel: str) -> None:
        self.module, _, name = kernel.rpartition(".")
        register(self, name)

    def result_type(self, *operands: TensorType) -> list[TensorType]:
        return [*[INDEX] * 4, TensorType(dtypes.string)]

    def lower(self, k: Lowering, window: Array, offset: Array, *options: Array) -> list[Array]:
        module = importlib.import_module(f"headrace._src.runtime.files.{self.module}")
        kernel, values = getattr(module, self.name), [x.value for x in options]
        out = k.code.stack(kind_of(structs.Block))
        out[0] = 0
        found = _scan(k, window, offset, lambda s: k.call(kernel, k.context, s, out, *values))
        return [*found, k.own(out[0], dtypes.string)]


ScanLine = ScanString("lines.scan_line")
ScanTFRecord = ScanString("binary.scan_tfrecord")
ScanFixed = ScanString("binary.scan_fixed")


def _csv_table(k: Lowering, rows: Sequence[Any], layout: Sequence[Array]) -> tuple[Any, list[Any]]:
    """`layout` is the defaults of each of FIELD_DTYPES, the columns, and four scalars."""
    from headrace._src.runtime.files.csv import Table

    *defaults, columns = (k.dense(x) for x in layout[:4])
    results = [k.allocate([x.size, *rows], x.dtype) for x in defaults]
    values = {"stride": rows[0] if rows else 1, "columns": columns.data}
    for name, result, default in zip(
        ("integers", "floats", "strings"), results, defaults, strict=True
    ):
        values |= {name: result.data, f"default_{name}": default.data}
    scalars = zip(("missing", "delimiter", "has_quotes", "checks_text"), layout[4:], strict=True)
    values |= {name: x.value for name, x in scalars}
    return _on_stack(k, Table, column_count=columns.size, **values), results


@primitive
class ScanRow(Primitive):
    """The record is a vector of fields for each of FIELD_DTYPES."""

    multiple_results = True

    def result_type(self, window: TensorType, offset: TensorType, *layout: TensorType) -> Any:
        return [*[INDEX] * 4, *layout[:3]]

    def lower(self, k: Lowering, window: Array, offset: Array, *layout: Array) -> list[Array]:
        from headrace._src.runtime.files.csv import scan_row

        table, fields = _csv_table(k, [], layout)
        return [*_scan(k, window, offset, lambda s: k.call(scan_row, k.context, s, table)), *fields]


@primitive
class DecodeRows(Primitive):
    """Gives a status, the record and the detail of a fault, and fields as `[column, record]`."""

    multiple_results = True

    def result_type(self, records: TensorType, width: TensorType, *layout: TensorType) -> Any:
        return [*[INDEX] * 3, *(x.with_shape([*x.dims, *records.dims]) for x in layout[:3])]

    def lower(self, k: Lowering, records: Array, width: Array, *layout: Array) -> list[Array]:
        from headrace._src.runtime.files.csv import decode_rows

        table, fields = _csv_table(k, records.dims, layout)
        fault = k.code.stack(INT, 2)
        fault[0] = fault[1] = 0
        k.spend(records.size * _SCAN_COST)
        status = k.call(decode_rows, k.context, table, k.dense(records).data, width.value, fault)
        k.require(status != NO_MEMORY)
        return [*(k.scalar(x, dtypes.int64) for x in (status, fault[0], fault[1])), *fields]
