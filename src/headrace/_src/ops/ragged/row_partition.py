"""How a sequence of values is cut into rows, apart from the values."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.sites import public
from headrace._src.core.trees import Composite
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.ops.reductions import reduce_sum
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert, optional_dtype, static_value


def _indices(value: TensorLike, dtype: Any, dtype_hint: Any) -> Tensor:
    return convert(value, optional_dtype(dtype), optional_dtype(dtype_hint) or dtypes.int64)


def _blanks(count: TensorLike) -> Tensor:
    """Values that take no memory."""
    return shaping.zeros([shaping.to_dim(count), 0], dtypes.bool_)


class RowPartition(Composite):
    """The rows of a ragged tensor, without its values. Make one with a `from_` method.

    Those methods, and the accessors, are as `RaggedTensor`'s of the same names.
    """

    _rows: RaggedTensor

    def __init__(
        self,
        row_splits: TensorLike,
        row_lengths: TensorLike = None,
        value_rowids: TensorLike = None,
        nrows: TensorLike = None,
        uniform_row_length: TensorLike = None,
        nvals: TensorLike = None,
        internal: bool = False,
    ) -> None:
        raise ValueError("Make a RowPartition with a method, such as `from_row_splits`.")

    @classmethod
    def _of(cls, rows: RaggedTensor) -> RowPartition:
        partition = object.__new__(cls)
        partition._rows = rows
        return partition

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return None, (self._rows,)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> RowPartition:
        return cls._of(*parts)

    @classmethod
    @public
    def from_row_splits(
        cls,
        row_splits: TensorLike,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        """Row `i` spans `row_splits[i]:row_splits[i + 1]`."""
        bounds = _indices(row_splits, dtype, dtype_hint)
        values = _blanks(reduce_sum(bounds[-1:]))
        return cls._of(RaggedTensor.from_row_splits(values, bounds, validate=validate))

    @classmethod
    @public
    def from_row_lengths(
        cls,
        row_lengths: TensorLike,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        """Each row takes the next `row_lengths[i]` values."""
        counts = _indices(row_lengths, dtype, dtype_hint)
        values = _blanks(reduce_sum(counts))
        return cls._of(RaggedTensor.from_row_lengths(values, counts, validate=validate))

    @classmethod
    @public
    def from_row_limits(
        cls,
        row_limits: TensorLike,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        """Each row starts at the limit of the one before."""
        ends = _indices(row_limits, dtype, dtype_hint)
        values = _blanks(reduce_sum(ends[-1:]))
        return cls._of(RaggedTensor.from_row_limits(values, ends, validate=validate))

    @classmethod
    @public
    def from_row_starts(
        cls,
        row_starts: TensorLike,
        nvals: TensorLike,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        """Each row runs up to the start of the next, and the last to `nvals`."""
        firsts = _indices(row_starts, dtype, dtype_hint)
        return cls._of(RaggedTensor.from_row_starts(_blanks(nvals), firsts, validate=validate))

    @classmethod
    @public
    def from_value_rowids(
        cls,
        value_rowids: TensorLike,
        nrows: TensorLike = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        """Value `j` is in row `value_rowids[j]`, and those ids are sorted."""
        ids = _indices(value_rowids, dtype, dtype_hint)
        values = _blanks(shaping.product(shaping.dims_of(ids)))
        return cls._of(RaggedTensor.from_value_rowids(values, ids, nrows, validate=validate))

    @classmethod
    @public
    def from_uniform_row_length(
        cls,
        uniform_row_length: TensorLike,
        nvals: TensorLike = None,
        nrows: TensorLike = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        """Rows of one length. It needs the number of values, or that of rows."""
        if nvals is None and nrows is None:
            raise ValueError("Either `nvals` or `nrows` must be given.")
        width = _indices(uniform_row_length, dtype, dtype_hint)
        values = _blanks(shaping.to_dim(nrows) * shaping.to_dim(width) if nvals is None else nvals)
        rows = RaggedTensor.from_uniform_row_length(values, width, nrows, validate)
        return cls._of(rows).with_dtype(width.dtype)

    @property
    def dtype(self) -> DType:
        """The dtype of the indices: int32 or int64."""
        return self._rows._index_dtype

    def with_dtype(self, dtype: Any) -> RowPartition:
        """The same rows, with indices of another dtype."""
        return self._of(self._rows.with_row_splits_dtype(dtype))

    def row_splits(self) -> Tensor:
        """Where each row starts, and then where the last one ends."""
        return self._rows.row_splits

    def row_starts(self) -> Tensor:
        """Where each row starts."""
        return self._rows.row_starts()

    def row_limits(self) -> Tensor:
        """Where each row ends."""
        return self._rows.row_limits()

    def row_lengths(self) -> Tensor:
        """How many values each row has."""
        return self._rows.row_lengths()

    def value_rowids(self) -> Tensor:
        """The row of each value."""
        return self._rows.value_rowids()

    def offsets_in_rows(self) -> Tensor:
        """The place of each value in its row."""
        return self._rows._index(splits.coordinates(self._rows._splits)[1])

    def nrows(self) -> Tensor:
        """The number of rows."""
        return self._rows.nrows()

    def nvals(self) -> Tensor:
        """The number of values."""
        return self._rows._index(splits.length(self._rows._values))

    def uniform_row_length(self) -> Tensor | None:
        """The length that all rows were declared to have, or None."""
        return self._rows.uniform_row_length

    def is_uniform(self) -> bool:
        """Whether all rows were declared to have one length."""
        return self._rows._uniform is not None

    @property
    def static_nrows(self) -> int | None:
        """`nrows()`, if it is known while tracing."""
        return self._rows.shape[0]

    @property
    def static_nvals(self) -> int | None:
        """`nvals()`, if it is known while tracing."""
        return self._rows._values.shape[0]

    @property
    def static_uniform_row_length(self) -> int | None:
        """`uniform_row_length()`, if it is known while tracing."""
        return self._rows._static_length

    def __repr__(self) -> str:
        known = static_value(self.row_splits())
        return f"tf.RowPartition(row_splits={self.row_splits() if known is None else known})"
