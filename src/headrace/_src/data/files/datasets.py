"""The datasets of the records in files."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError
from headrace._src.core.sites import public
from headrace._src.core.specs import TensorSpec
from headrace._src.data.dataset import Dataset
from headrace._src.data.engine.stage import Stage
from headrace._src.data.files import formats
from headrace._src.data.files.reading import Format, Reading
from headrace._src.data.methods.recipe import AUTOTUNE, dataset_of
from headrace._src.formats import encodings
from headrace._src.formats.file_ops import as_names
from headrace._src.ops.parsing.csv import Dialect, Schema
from headrace._src.ops.text.arguments import one_string
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import dim_tensor, to_dim


def _number(value: TensorLike | None) -> Tensor:
    return dim_tensor(0 if value is None else to_dim(value))


def _reading(
    format: Format,
    filenames: Any,
    compression_type: Any,
    buffer_size: TensorLike | None,
    num_parallel_reads: TensorLike | None,
    options: Sequence[Tensor] = (),
    settings: Sequence[Tensor] = (),
) -> Stage:
    compression = one_string("" if compression_type is None else compression_type, "compression")
    size = 0 if buffer_size is None else to_dim(buffer_size)
    check(size >= AUTOTUNE, "`buffer_size` must be at least 0, and is {}.", size)
    stage_of: Callable[[Tensor], Stage] = functools.partial(
        Reading,
        format,
        compression=compression,
        buffer_size=dim_tensor(size),
        options=options,
        settings=settings,
    )
    cycle = 1 if num_parallel_reads is None else to_dim(num_parallel_reads)
    is_in_turn = type(cycle) is int and cycle in (1, AUTOTUNE)
    if not isinstance(filenames, Dataset):
        names = as_names(filenames, "filenames")
        if is_in_turn:
            return stage_of(names)
        filenames = Dataset.from_tensor_slices(names)
    spec = filenames.element_spec
    if not isinstance(spec, TensorSpec) or not spec.is_compatible_with(TensorSpec([], "string")):
        raise DTypeError(f"A dataset of file names must have string scalars, not {spec}.")

    def read(name: Tensor) -> Dataset:
        return dataset_of(stage_of(as_names(name, "filenames")))

    if is_in_turn:
        return filenames.flat_map(read)._stage
    return filenames.interleave(read, cycle, 1, cycle)._stage


class TFRecordDataset(Dataset):
    """The records of TFRecord files, as strings. Every checksum is verified.

    `filenames` is a string or a Path, a list or tensor of them, or a dataset of them. With
    `num_parallel_reads`, that many files take turns to give a record.
    """

    @public
    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: TensorLike | None = None,
        num_parallel_reads: TensorLike | None = None,
        name: str | None = None,
    ) -> None:
        format = formats.TFRecords()
        stage = _reading(format, filenames, compression_type, buffer_size, num_parallel_reads)
        super().__init__(stage)


class TextLineDataset(Dataset):
    """The lines of text files, in UTF-8 and without their line ends.

    UTF-8, UTF-16 and UTF-32 are recognised. For any other text, name its `encoding`; "raw" gives
    the bytes as they are. The other arguments are those of `TFRecordDataset`.
    """

    @public
    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: TensorLike | None = None,
        num_parallel_reads: TensorLike | None = None,
        name: str | None = None,
        *,
        encoding: str | None = None,
    ) -> None:
        format = formats.Lines(encodings.encoding_of(encoding))
        options = [convert(format.encoding != encodings.RAW)]
        super().__init__(
            _reading(format, filenames, compression_type, buffer_size, num_parallel_reads, options)
        )


class FixedLengthRecordDataset(Dataset):
    """Strings of `record_bytes` each, from between the header and the footer of each file.

    The other arguments are those of `TFRecordDataset`.
    """

    @public
    def __init__(
        self,
        filenames: Any,
        record_bytes: TensorLike,
        header_bytes: TensorLike | None = None,
        footer_bytes: TensorLike | None = None,
        buffer_size: TensorLike | None = None,
        compression_type: Any = None,
        num_parallel_reads: TensorLike | None = None,
        name: str | None = None,
    ) -> None:
        size, header, footer = map(_number, (record_bytes, header_bytes, footer_bytes))
        source = (filenames, compression_type, buffer_size, num_parallel_reads)
        format = formats.FixedRecords()
        super().__init__(_reading(format, *source, [size, footer], [size, header, footer]))


class CsvDataset(Dataset):
    """The rows of CSV files, as tuples of scalars. Fields are read as `tf.io.decode_csv` does.

    Quoted fields may hold line breaks, and blank lines are skipped. `skip_lines` drops a title
    above the table, and `encoding` is that of `TextLineDataset`.
    """

    @public
    def __init__(
        self,
        filenames: Any,
        record_defaults: Any,
        compression_type: Any = None,
        buffer_size: TensorLike | None = None,
        header: Any = False,
        field_delim: Any = ",",
        use_quote_delim: Any = True,
        na_value: Any = "",
        select_cols: Any = None,
        exclude_cols: Any = None,
        *,
        encoding: str | None = None,
        skip_lines: TensorLike = 0,
    ) -> None:
        dialect = Dialect.of(field_delim, use_quote_delim, na_value)
        schema, layout = Schema.of(dialect, record_defaults, select_cols, exclude_cols)
        format = formats.CsvFormat(schema, encodings.encoding_of(encoding))
        options = [*layout, *schema.options(format.encoding != encodings.RAW)]
        settings = [cast(convert(header), dtypes.int64), _number(skip_lines)]
        super().__init__(
            _reading(format, filenames, compression_type, buffer_size, None, options, settings)
        )
