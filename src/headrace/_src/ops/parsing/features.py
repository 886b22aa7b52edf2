"""The descriptions of what `parse_example` and its kin should find."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._src.core import dtypes


class FixedLenFeature(NamedTuple):
    """A dense tensor of one shape. Without a `default_value`, every record must have it."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of steps of one shape. A batch is padded with the scalar `default_value`."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a SparseTensor."""

    dtype: Any


class SparseFeature(NamedTuple):
    """A SparseTensor of `size`, from a feature of indices for each axis and one of values."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


class RowSplits(NamedTuple):
    key: str


class RowLengths(NamedTuple):
    key: str


class RowStarts(NamedTuple):
    key: str


class RowLimits(NamedTuple):
    key: str


class ValueRowIds(NamedTuple):
    key: str


class UniformRowLength(NamedTuple):
    length: int


_PARTITIONS = (RowSplits, RowLengths, RowStarts, RowLimits, ValueRowIds, UniformRowLength)


class _RaggedFields(NamedTuple):
    dtype: Any
    value_key: str | None
    partitions: Any
    row_splits_dtype: Any
    validate: bool


class RaggedFeature(_RaggedFields):
    """Any number of values, as a RaggedTensor.

    `partitions`, outermost first, name the features that cut each record's values into rows. They
    are always validated.
    """

    RowSplits, RowLengths, RowStarts, RowLimits, ValueRowIds, UniformRowLength = _PARTITIONS

    def __new__(
        cls,
        dtype: Any,
        value_key: str | None = None,
        partitions: Any = (),
        row_splits_dtype: Any = dtypes.int32,
        validate: bool = False,
    ) -> RaggedFeature:
        dtype, row_splits_dtype = dtypes.as_dtype(dtype), dtypes.as_dtype(row_splits_dtype)
        if value_key is not None and not (isinstance(value_key, str) and value_key):
            raise ValueError(f"`value_key` must be a string that is not empty, not {value_key!r}.")
        if dtype not in (dtypes.int64, dtypes.float32, dtypes.string):
            raise ValueError(f"A feature is int64, float32 or string, not {dtype.name}.")
        if row_splits_dtype not in (dtypes.int32, dtypes.int64):
            raise ValueError(f"Row splits are int32 or int64, not {row_splits_dtype.name}.")
        is_list = type(partitions) in (list, tuple)
        if not is_list or not all(isinstance(each, _PARTITIONS) for each in partitions):
            raise TypeError(
                f"`partitions` must be a list of `RaggedFeature.RowSplits` and the like, and is "
                f"{partitions!r}."
            )
        return super().__new__(cls, dtype, value_key, partitions, row_splits_dtype, validate)
