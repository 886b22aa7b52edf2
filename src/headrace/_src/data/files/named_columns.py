"""`make_csv_dataset`: batches of named columns, whose dtypes can be inferred."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.core.errors import OpError
from headrace._src.core.sites import public
from headrace._src.data.dataset import Dataset
from headrace._src.data.files import csv_suspects
from headrace._src.data.files.csv_suspects import Sample
from headrace._src.data.files.datasets import CsvDataset
from headrace._src.data.files.listing import no_files
from headrace._src.data.methods.recipe import AUTOTUNE
from headrace._src.formats import csv_header, encodings, gfile
from headrace._src.formats.csv_header import Row, fault_at
from headrace._src.formats.file_ops import as_names
from headrace._src.formats.files import op_errors
from headrace._src.formats.streams import SMALLEST_READ, Stream, placed
from headrace._src.ops.parsing.csv import CsvError, Dialect, known_bytes, shown
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import suspended


class _Files(NamedTuple):
    paths: list[str]
    compression: str
    encoding: str
    dialect: Dialect
    skip_lines: int

    def rows(self, path: str) -> Iterator[Row]:
        line = 0
        try:
            with op_errors(path):
                stream = Stream(path, self.compression, SMALLEST_READ, self.encoding)
                for row in csv_header.rows_of(stream, self.dialect, self.skip_lines):
                    line = row.line
                    yield row
        except OpError as error:
            raise placed(error, f"{path}, line {line + 1}") from None

    def column_names(self) -> list[str]:
        headers = [self._header(path) for path in self.paths]
        for path, names in zip(self.paths, headers, strict=True):
            if names != headers[0]:
                raise CsvError(
                    f"All files must have the same header. {self.paths[0]} has {headers[0]}, and "
                    f"{path} has {names}."
                )
        return headers[0]

    def _header(self, path: str) -> list[str]:
        rows = self.rows(path)
        header = csv_header.next_filled(rows)
        first = csv_header.next_filled(rows) if header.fields else header
        csv_header.require_header(path, self.dialect, header, first, 2 * (len(header.fields) == 1))
        csv_header.require_distinct(path, header)
        if path == self.paths[0]:
            csv_suspects.check_header(path, header, first)
        try:
            errors = "backslashreplace" if self.encoding == encodings.RAW else "strict"
            return [name.decode(errors=errors) for name in header.fields]
        except UnicodeDecodeError:
            raise fault_at(path, header, csv_header.not_utf8(header.text)) from None

    def sample(self, has_header: bool, width: int, forgives: bool) -> Iterator[tuple[str, Row]]:
        for path in self.paths:
            filled = (row for row in self.rows(path) if row.fields and not row.is_blank)
            for row in itertools.islice(filled, has_header, None):
                if len(row.fields) == width:
                    yield path, row
                elif not forgives:
                    cause = f"Expect {width} fields but have {len(row.fields)}: {shown(row.text)}."
                    advice = self.dialect.other_delimiter(row.text) or csv_header.TITLE_ADVICE
                    raise fault_at(path, row, cause + advice)


def _inferred_defaults(
    sample: Sample, selected: Sequence[int], names: list[str], missing: bytes, is_whole: bool
) -> list[Any]:
    def dtypes_from(first: int) -> list[dtypes.DType]:
        columns = ([row.fields[number] for _, row in sample[first:]] for number in selected)
        return [
            csv_header.inferred_dtype([x for x in c if x not in (b"", missing)]) for c in columns
        ]

    found = dtypes_from(0)
    if len(sample) > 2 and len(selected) > 1 and set(found) == {dtypes.string}:
        path, row = sample[0]
        if set(dtypes_from(1)) != {dtypes.string} and not any(
            map(csv_header.is_number, row.fields)
        ):
            raise fault_at(
                path,
                row,
                f"{shown(row.text)} has only words, where later rows have numbers, so it looks "
                f"like a header.{csv_header.TITLE_ADVICE} If it is data, pass `column_defaults`.",
            )
    csv_suspects.check_rows(
        sample, names, dict(zip(selected, found, strict=True)), missing, is_whole
    )
    return [convert("" if dtype is dtypes.string else 0, dtype) for dtype in found]


def _selected(select_columns: Any, names: list[str]) -> list[int]:
    if select_columns is None:
        return list(range(len(names)))
    numbers, places = [], {name: number for number, name in enumerate(names)}
    for column in select_columns:
        if column not in (places if isinstance(column, str) else range(len(names))):
            raise CsvError(f"`select_columns` has {column!r}, which is not among {names}.")
        numbers.append(places[column] if isinstance(column, str) else int(column))
    if len(set(numbers)) != len(numbers):
        raise CsvError(f"`select_columns` has duplicate columns: {select_columns}.")
    return sorted(numbers)


def _paths(file_pattern: Any) -> list[str]:
    with suspended():
        patterns = as_names(file_pattern, "file_pattern").numpy()
    paths = gfile.glob(patterns)
    if not paths:
        raise CsvError(str(no_files(patterns)))
    return paths


@public
def make_csv_dataset(
    file_pattern: Any,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Any = None,
    label_name: str | None = None,
    select_columns: Any = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
    *,
    skip_lines: int = 0,
) -> Dataset:
    """Batches of CSV rows, each a dict by column name, or `(dict, labels)` with a `label_name`.

    Without `column_defaults`, dtypes come from the first rows, and a missing value is 0 or "".
    By default it shuffles, and repeats for ever.
    """
    compression = known_bytes(compression_type or "", "compression_type").decode()
    dialect = Dialect.of(field_delim, use_quote_delim, na_value)
    paths = _paths(file_pattern)
    files = _Files(paths, compression, encodings.encoding_of(encoding), dialect, skip_lines)
    if column_names is None and not header:
        raise CsvError("Without a header, the columns need `column_names`.")
    names = files.column_names() if column_names is None else list(column_names)
    if len(set(names)) != len(names):
        raise CsvError(f"`column_names` has duplicate column names: {names}.")
    selected = _selected(select_columns, names)
    keys = [names[number] for number in selected]
    if label_name is not None and label_name not in keys:
        raise CsvError(f"`label_name` must be one of the columns {keys}, not {label_name!r}.")
    if column_defaults is None:
        rows = files.sample(header, len(names), ignore_errors)
        sample = list(itertools.islice(rows, num_rows_for_inference))
        is_whole = len(sample) != num_rows_for_inference
        column_defaults = _inferred_defaults(sample, selected, names, dialect.missing, is_whole)
    if len(column_defaults) != len(keys):
        raise CsvError(f"`column_defaults` must have one entry for each of the columns {keys}.")

    def read(filenames: Any) -> Dataset:
        table = CsvDataset(
            filenames,
            column_defaults,
            compression,
            header=header,
            field_delim=field_delim,
            use_quote_delim=use_quote_delim,
            na_value=na_value,
            exclude_cols=sorted(set(range(len(names))) - set(selected)),
            encoding=encoding,
            skip_lines=skip_lines,
        )
        return table.ignore_errors() if ignore_errors else table

    def named(*columns: Any) -> Any:
        features = collections.OrderedDict(zip(keys, columns, strict=True))
        return features if label_name is None else (features, features.pop(label_name))

    filenames = Dataset.from_tensor_slices(as_names(paths, "file_pattern"))
    if shuffle:
        filenames = filenames.shuffle(len(paths), shuffle_seed)
    if len(paths) == 1 or num_parallel_reads in (None, 1, AUTOTUNE):
        dataset = read(filenames if shuffle and len(paths) > 1 else paths)
    else:
        dataset = filenames.interleave(read, num_parallel_reads, 1, num_parallel_reads)
    if shuffle:
        dataset = dataset.shuffle(shuffle_buffer_size, shuffle_seed)
    if num_epochs != 1:
        dataset = dataset.repeat(num_epochs)
    batches = dataset.batch(batch_size, drop_remainder=num_epochs is None).map(named)
    return batches.prefetch(AUTOTUNE if prefetch_buffer_size is None else prefetch_buffer_size)
