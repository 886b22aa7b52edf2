"""Where a static table's keys and values come from."""

from __future__ import annotations

import io
import itertools
import os
from typing import Any

import numpy as np

from headrace._src.core import dtypes, services
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.ragged import splits
from headrace._src.ops.text.numerals import to_number
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import suspended


class KeyValueTensorInitializer:
    """A vector of keys, and one of their values."""

    @public
    def __init__(
        self,
        keys: TensorLike,
        values: TensorLike,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        self._keys = convert(keys, key_dtype and dtypes.as_dtype(key_dtype)).__copy__()
        self._values = convert(values, value_dtype and dtypes.as_dtype(value_dtype)).__copy__()
        self.key_dtype, self.value_dtype = self._keys.dtype, self._values.dtype

    def _entries(self) -> tuple[Tensor, Tensor]:
        if "_keys" not in vars(self):  # A subclass gives only dtypes, as one of Keras's does.
            key, value = map(dtypes.as_dtype, (self.key_dtype, self.value_dtype))
            return convert([], key), convert([], value)
        keys, values = self._keys, self._values
        if keys.shape.rank != 1 or values.shape.rank != 1:
            raise ShapeError(f"Keys and values must be vectors, not {keys.shape}, {values.shape}.")
        sizes = splits.length(keys), splits.length(values)
        check(sizes[0] == sizes[1], "There are {} keys for {} values.", *sizes)
        return keys, values


class TextFileIndex:
    """What a key or a value may be, other than the column with some number."""

    WHOLE_LINE = -2
    LINE_NUMBER = -1


class TextFileInitializer:
    """An entry for each line of a file, or for the first `vocab_size`."""

    @public
    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        self.key_dtype, self.value_dtype = dtypes.as_dtype(key_dtype), dtypes.as_dtype(value_dtype)
        self._columns = (key_index, self.key_dtype), (value_index, self.value_dtype)
        for index, dtype in self._columns:
            if index < TextFileIndex.WHOLE_LINE:
                raise ValueError(f"{index} is neither a column nor a `TextFileIndex`.")
            if index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
                raise ValueError(f"Line numbers are int64, not {dtype.name}.")
            if index == TextFileIndex.WHOLE_LINE and dtype.kind not in "hi":
                raise ValueError(f"A whole line is a string or an integer, not {dtype.name}.")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"`vocab_size` must be positive, and is {vocab_size}.")
        if len(delimiter.encode()) != 1:
            raise InvalidArgumentError(f"The delimiter must be one byte, not {delimiter!r}.")
        self._path = os.fsdecode(filename.numpy() if isinstance(filename, Tensor) else filename)
        self._size, self._delimiter = vocab_size, delimiter.encode()
        self._offset = value_index_offset

    def _lines(self) -> list[bytes]:
        content = services.read_file()(self._path)
        file = io.BytesIO(content if b"\n" in content else content.replace(b"\r", b"\n"))
        lines = [line.rstrip(b"\r\n") for line in itertools.islice(file, self._size)]
        if not all(lines):
            raise InvalidArgumentError(f"Line {lines.index(b'') + 1} of {self._path} is empty.")
        if len(lines) < (self._size or 0):
            raise InvalidArgumentError(f"{self._path} has {len(lines)} lines, not {self._size}.")
        return lines

    def _column(self, lines: list[bytes], index: int, dtype: DType) -> Tensor:
        if index == TextFileIndex.LINE_NUMBER:
            return convert(np.arange(len(lines)) + self._offset, dtype)
        if index != TextFileIndex.WHOLE_LINE:
            rows = [line.split(self._delimiter) for line in lines]
            for number, row in enumerate(rows, 1):
                if len(row) <= index:
                    raise InvalidArgumentError(
                        f"Line {number} of {self._path} has no column {index}."
                    )
            lines = [row[index] for row in rows]
        texts = convert(lines, dtypes.string)
        return texts if dtype is dtypes.string else to_number(texts, dtype)

    def _entries(self) -> tuple[Tensor, Tensor]:
        lines = self._lines()
        with suspended():
            keys, values = (self._column(lines, *column) for column in self._columns)
        return keys, values
