"""The RaggedTensor: a tensor whose rows differ in length."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, NotDenseError, ShapeError
from headrace._src.core.protocols import StagedLength
from headrace._src.core.shapes import TensorShape, normalize_axis
from headrace._src.core.sites import public
from headrace._src.core.trees import Composite
from headrace._src.ops.ragged import splits
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.ops.versions import finder_of
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import cast, convert, is_typed
from headrace._src.tensor.shaping import Dim

Rows = Any  # A Tensor or a RaggedTensor.


class RaggedTensor(Composite, StagedLength):
    """Rows of `values`, which are a tensor or another RaggedTensor. Make one with a `from_` method.

    Its operators and indexing are attached by `operators`.
    """

    __slots__ = ("__weakref__", "_index_dtype", "_splits", "_uniform", "_values")
    __array_ufunc__ = None  # So that `array + ragged` is our operator, not NumPy's.
    _has_own_operators = True

    if TYPE_CHECKING:

        def __getitem__(self, key: Any) -> Any: ...
        def __mul__(self, other: Any) -> RaggedTensor: ...

    def __init__(
        self,
        values: Rows,
        row_splits: Tensor,
        uniform: Dim | None = None,
        index_dtype: DType = dtypes.int64,
    ) -> None:
        """Trusts its arguments: int64 splits, and the rows' length if it is the same by design."""
        self._values = values
        self._splits = row_splits
        self._uniform = uniform
        self._index_dtype = index_dtype

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return (self._static_length, self._index_dtype), (self._values, self._splits)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> RaggedTensor:
        return cls(parts[0], parts[1], *static)

    def _open_parts(self) -> tuple[Any, ...]:
        inner = self._values
        return (inner._splits if isinstance(inner, RaggedTensor) else inner,)

    @property
    def _type_spec(self) -> Any:
        from headrace._src.ops.ragged.spec import RaggedTensorSpec

        return RaggedTensorSpec(self.shape, self.dtype, self.ragged_rank, self._index_dtype)

    @property
    def _static_length(self) -> int | None:
        return self._uniform if isinstance(self._uniform, int) else None

    def _as_tensor(self) -> Tensor:
        raise NotDenseError(
            "RaggedTensor", "`.to_tensor()` or `.flat_values`", finder_of(RaggedTensor)
        )

    def _over(self, values: Rows) -> RaggedTensor:
        """The same rows over other values, which are known to be as many."""
        return RaggedTensor(values, self._splits, self._uniform, self._index_dtype)

    def _over_flat(self, flat: Rows) -> RaggedTensor:
        is_nested = isinstance(self._values, RaggedTensor)
        return self._over(self._values._over_flat(flat) if is_nested else flat)

    def _levels(self) -> Iterator[RaggedTensor]:
        level = self
        while isinstance(level, RaggedTensor):
            yield level
            level = level._values

    def _index(self, value: Dim, dtype: Any = None) -> Tensor:
        dtype = dtypes.as_dtype(dtype or self._index_dtype)
        is_scalar = not isinstance(value, Tensor) or not shaping.rank_of(value)
        return (shaping.size_tensor if is_scalar else shaping.dim_tensor)(value, dtype).__copy__()

    @classmethod
    @public
    def from_row_splits(
        cls, values: Rows, row_splits: TensorLike, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""
        values = _as_values(values)
        bounds, dtype = _as_indices(row_splits, "row_splits")
        if bounds.shape[0] == 0:
            raise ShapeError("`row_splits` may not be empty.")
        if validate:
            check(bounds[0] == 0, "The rows of a RaggedTensor must start at 0.")
            check(splits.lengths(bounds) >= 0, "A row of a RaggedTensor has a negative length.")
            _require_count(values, splits.total(bounds))
        return cls(values, bounds, None, dtype)

    @classmethod
    @public
    def from_row_lengths(
        cls, values: Rows, row_lengths: TensorLike, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Each row takes the next `row_lengths[i]` values."""
        counts, dtype = _as_indices(row_lengths, "row_lengths")
        values, bounds = _as_values(values), splits.from_lengths(counts)
        if validate:
            _require_count(values, splits.total(bounds))
        return cls(values, bounds, None, dtype)

    @classmethod
    @public
    def from_row_starts(
        cls, values: Rows, row_starts: TensorLike, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Each row runs up to the start of the next."""
        values, firsts = _as_values(values), convert(row_starts, hint=dtypes.int64)
        end = shaping.expand(shaping.dim_tensor(row_count(values), firsts.dtype), 0)
        return cls.from_row_splits(values, shaping.concat([firsts, end]), name, validate)

    @classmethod
    @public
    def from_row_limits(
        cls, values: Rows, row_limits: TensorLike, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Each row starts at the limit of the one before."""
        ends = convert(row_limits, hint=dtypes.int64)
        bounds = shaping.concat([shaping.zeros([1], ends.dtype), ends])
        return cls.from_row_splits(values, bounds, name, validate)

    @classmethod
    @public
    def from_value_rowids(
        cls,
        values: Rows,
        value_rowids: TensorLike,
        nrows: TensorLike = None,
        name: str | None = None,
        validate: bool = True,
    ) -> RaggedTensor:
        """`values[j]` is in row `value_rowids[j]`, and those ids are sorted."""
        values = _as_values(values)
        ids, dtype = _as_indices(value_rowids, "value_rowids")
        needed = splits.largest(ids + 1)
        rows = needed if nrows is None else shaping.to_dim(nrows)
        check(rows >= needed, _shape_error("`nrows` must exceed every row id."))
        if validate:
            _require_count(values, splits.length(ids))
            check(ids[1:] >= ids[:-1], "`value_rowids` must be sorted.")
        return cls(values, splits.from_row_ids(ids, rows), None, dtype)

    @classmethod
    @public
    def from_uniform_row_length(
        cls,
        values: Rows,
        uniform_row_length: TensorLike,
        nrows: TensorLike = None,
        validate: bool = True,
        name: str | None = None,
    ) -> RaggedTensor:
        """Rows of one length, over values that may be ragged themselves."""
        values, width = _as_values(values), shaping.to_dim(uniform_row_length)
        check(width >= 0, "`uniform_row_length` may not be negative.")
        count = row_count(values)
        rows = count // (width + _as_int(width == 0)) if nrows is None else shaping.to_dim(nrows)
        if validate:
            _require_count(values, rows * width)
        dtype = uniform_row_length.dtype if is_typed(uniform_row_length) else dtypes.int64
        return cls(values, splits.evenly(rows, width), width, dtype)

    @classmethod
    def from_nested_row_splits(
        cls,
        flat_values: Rows,
        nested_row_splits: Any,
        name: str | None = None,
        validate: bool = True,
    ) -> Rows:
        """`from_row_splits` for each ragged axis, the outermost given first."""
        result = _as_values(flat_values)
        for bounds in reversed(nested_row_splits):
            result = cls.from_row_splits(result, bounds, name, validate)
        return result

    @classmethod
    def from_nested_row_lengths(
        cls,
        flat_values: Rows,
        nested_row_lengths: Any,
        name: str | None = None,
        validate: bool = True,
    ) -> Rows:
        """`from_row_lengths` for each ragged axis, the outermost given first."""
        result = _as_values(flat_values)
        for counts in reversed(nested_row_lengths):
            result = cls.from_row_lengths(result, counts, name, validate)
        return result

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Rows,
        nested_value_rowids: Any,
        nested_nrows: Any = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Rows:
        """`from_value_rowids` for each ragged axis, the outermost given first."""
        result = _as_values(flat_values)
        counts = [None] * len(nested_value_rowids) if nested_nrows is None else nested_nrows
        for ids, rows in reversed(list(zip(nested_value_rowids, counts, strict=True))):
            result = cls.from_value_rowids(result, ids, rows, name, validate)
        return result

    @classmethod
    @public
    def from_tensor(
        cls,
        tensor: TensorLike,
        lengths: TensorLike = None,
        padding: TensorLike = None,
        ragged_rank: int = 1,
        name: str | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> RaggedTensor:
        """A dense tensor's rows, cut to `lengths` or rid of trailing `padding`."""
        result = _dense().from_dense(convert(tensor), lengths, padding, ragged_rank)
        return result.with_row_splits_dtype(row_splits_dtype)

    @classmethod
    @public
    def from_sparse(
        cls, st_input: SparseTensor, name: str | None = None, row_splits_dtype: Any = dtypes.int64
    ) -> RaggedTensor:
        """A sparse matrix's rows, each of which must be filled from the left."""
        return _dense().from_sparse(st_input).with_row_splits_dtype(row_splits_dtype)

    @public
    def to_tensor(
        self, default_value: TensorLike = None, name: str | None = None, shape: Any = None
    ) -> Tensor:
        """Pads with `default_value`. Known entries of `shape` pad further, or truncate."""
        return _dense().to_dense(self, default_value, shape)

    @public
    def to_sparse(self, name: str | None = None) -> SparseTensor:
        """The same elements at the same indices, as a SparseTensor."""
        return _dense().to_sparse(self)

    @property
    def dtype(self) -> DType:
        """The dtype of the elements."""
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        """The shape, with None for what is not known while tracing."""
        bounds = self._splits.shape[0]
        rows = None if bounds is None else bounds - 1
        return TensorShape([rows, self._static_length]).concatenate(self._values.shape[1:])

    def get_shape(self) -> TensorShape:
        """The same as `shape`."""
        return self.shape

    @property
    def ragged_rank(self) -> int:
        """How many times `flat_values` is split into rows."""
        return sum(1 for _ in self._levels())

    @property
    def values(self) -> Rows:
        """The rows, joined end to end."""
        return self._values.__copy__()

    @property
    def flat_values(self) -> Tensor:
        """The dense tensor under all the ragged dimensions."""
        *_, innermost = self._levels()
        return innermost.values

    @property
    def row_splits(self) -> Tensor:
        """Where each row starts in `values`, and then where the last one ends."""
        return self._index(self._splits)

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        """The `row_splits` of each ragged dimension, outermost first."""
        return tuple(level.row_splits for level in self._levels())

    @property
    def uniform_row_length(self) -> Tensor | None:
        """The length that all rows were declared to have, or None."""
        return None if self._uniform is None else self._index(self._uniform)

    def nrows(self, out_type: Any = None, name: str | None = None) -> Tensor:
        """The number of rows, as a scalar."""
        return self._index(row_count(self), out_type)

    def row_starts(self, name: str | None = None) -> Tensor:
        """Where each row starts in `values`."""
        return self._index(splits.starts(self._splits))

    def row_limits(self, name: str | None = None) -> Tensor:
        """Where each row ends in `values`."""
        return self._index(splits.limits(self._splits))

    def value_rowids(self, name: str | None = None) -> Tensor:
        """The row of each item of `values`."""
        return self._index(splits.row_ids(self._splits))

    def nested_value_rowids(self, name: str | None = None) -> tuple[Tensor, ...]:
        """The `value_rowids` of each ragged dimension, outermost first."""
        return tuple(level.value_rowids() for level in self._levels())

    def nested_row_lengths(self, name: str | None = None) -> tuple[Tensor, ...]:
        """The `row_lengths` of each ragged dimension, outermost first."""
        return tuple(level.row_lengths() for level in self._levels())

    @public
    def row_lengths(self, axis: int = 1, name: str | None = None) -> Rows:
        """The length of each row along `axis`, in the shape of the axes before it."""
        axis = axis_of(self, axis)
        if axis <= 1:
            return self._index(splits.lengths(self._splits)) if axis else self.nrows()
        if isinstance(self._values, RaggedTensor):
            return self._over(self._values.row_lengths(axis - 1))
        dims = shaping.dims_of(self._values)
        return self._over(shaping.broadcast(self._index(dims[axis - 1]), dims[: axis - 1]))

    @public
    def bounding_shape(
        self, axis: TensorLike = None, name: str | None = None, out_type: Any = None
    ) -> Tensor:
        """The shape of the smallest dense tensor that holds this one."""
        extent = shaping.stack([self._index(dim, out_type) for dim in _dense().bounds(self)])
        if axis is None or isinstance(axis, int):
            return extent if axis is None else extent[axis]
        return splits.take(extent, convert(axis))

    @public
    def with_values(self, new_values: Rows) -> RaggedTensor:
        """The same outer rows, over other values."""
        new_values = _as_values(new_values)
        _require_count(new_values, row_count(self._values))
        return self._over(new_values)

    @public
    def with_flat_values(self, new_values: Rows) -> RaggedTensor:
        """The same rows at every level, over other flat values."""
        new_values = _as_values(new_values)
        _require_count(new_values, row_count(self.flat_values))
        return self._over_flat(new_values)

    def with_row_splits_dtype(self, dtype: Any) -> RaggedTensor:
        """The same tensor, with row splits of int32 or int64."""
        dtype, values = dtypes.as_dtype(dtype), self._values
        if dtype not in (dtypes.int32, dtypes.int64):
            raise ValueError(f"Row splits are int32 or int64, not {dtype.name}.")
        if isinstance(values, RaggedTensor):
            values = values.with_row_splits_dtype(dtype)
        if dtype is dtypes.int32:
            count = row_count(values)
            check_shape(count < 2**31, "Row splits of int32 cannot reach {} values.", count)
        return RaggedTensor(values, self._splits, self._uniform, dtype)

    @public
    def merge_dims(self, outer_axis: int, inner_axis: int) -> Rows:
        """Flattens the axes from `outer_axis` to `inner_axis`, both included, into one."""
        outer, inner = axis_of(self, outer_axis), axis_of(self, inner_axis)
        if outer > inner:
            raise ValueError(f"`outer_axis` ({outer}) may not exceed `inner_axis` ({inner}).")
        result: Rows = self
        for _ in range(inner - outer):
            result = merge_next(result, outer)
        return result.__copy__()

    def to_list(self) -> list[Any]:
        """The rows as nested Python lists."""
        is_nested = isinstance(self._values, RaggedTensor)
        return self._cut(self._values.to_list() if is_nested else self._values.numpy().tolist())

    def numpy(self) -> np.ndarray:
        """An array of the rows: of dtype object, unless they all have one length."""
        values = self._values.numpy()
        rows = self._cut(values)
        if len({len(row) for row in rows}) <= 1:
            return values.reshape(len(rows), len(rows[0]) if rows else 0, *values.shape[1:])
        return np.fromiter(rows, object, len(rows))

    def _cut(self, values: Any) -> list[Any]:
        return [values[a:b] for a, b in itertools.pairwise(self._splits.numpy().tolist())]

    def __copy__(self) -> RaggedTensor:
        return self._over(self._values)

    def _staged_len(self) -> Tensor:
        """Makes a `for` over the rows a staged loop."""
        return self.nrows()

    def __iter__(self) -> Iterator[Rows]:
        return (self[row] for row in range(len(self._splits) - 1))

    def __bool__(self) -> bool:
        raise TypeError("A RaggedTensor may not be used as a bool.")

    def __repr__(self) -> str:
        parts = [self.flat_values, *(level._splits for level in self._levels())]
        if all(isinstance(part.cpu()._value, np.ndarray) for part in parts):
            return f"<tf.RaggedTensor {self.to_list()}>"
        return f"<tf.RaggedTensor: shape={self.shape}, dtype={self.dtype.name}, staged>"


def _dense() -> Any:
    from headrace._src.ops.ragged import dense

    return dense


def _as_values(values: Rows) -> Rows:
    values = convert_rows(values).__copy__()
    if values.shape.rank == 0:
        raise ShapeError("The values of a RaggedTensor must have rank 1 or more.")
    return values


def _as_indices(vector: TensorLike, name: str) -> tuple[Tensor, DType]:
    is_narrow = isinstance(vector, np.ndarray) and vector.dtype == np.int32
    vector = convert(vector, hint=dtypes.int32 if is_narrow else dtypes.int64)
    if vector.dtype not in (dtypes.int32, dtypes.int64):
        raise DTypeError(f"`{name}` must be int32 or int64, not {vector.dtype.name}.")
    if vector.shape.rank != 1:
        raise ShapeError(f"`{name}` must be a vector, and has shape {vector.shape}.")
    return cast(vector, dtypes.int64).__copy__(), vector.dtype


def _as_int(flag: Any) -> Dim:
    return cast(flag, dtypes.int64) if isinstance(flag, Tensor) else int(flag)


def _shape_error(text: str) -> Any:
    return lambda *details: ShapeError(text.format(*details))


def _require_count(values: Rows, wanted: Dim) -> None:
    found = row_count(values)
    error = _shape_error("The rows of this RaggedTensor need {} values, and there are {}.")
    check(found == wanted, error, wanted, found)


def convert_rows(value: Any, dtype: DType | None = None) -> Rows:
    """A RaggedTensor as it is, and anything else as a tensor."""
    if not isinstance(value, RaggedTensor):
        return convert(value, dtype)
    convert(value.flat_values, dtype)
    return value


def rank_of(x: Rows) -> int:
    return 1 + rank_of(x._values) if isinstance(x, RaggedTensor) else shaping.rank_of(x)


def axis_of(x: Rows, axis: Any, added: int = 0) -> int:
    """A non-negative axis of `x`, once it has `added` more."""
    return normalize_axis(shaping.to_int(axis, "An axis"), rank_of(x) + added)


def row_count(x: Rows) -> Dim:
    return splits.length(x._splits) - 1 if isinstance(x, RaggedTensor) else splits.length(x)


def uniform_rows(values: Rows, rows: Dim, width: Dim) -> RaggedTensor:
    return RaggedTensor(values, splits.evenly(rows, width), width)


def as_ragged(x: Rows) -> RaggedTensor:
    """`x`, of rank 2 or more, with its second axis described by row splits."""
    if isinstance(x, RaggedTensor):
        return x
    rows, width, *rest = shaping.dims_of(x)
    return uniform_rows(shaping.reshape(x, [rows * width, *rest]), rows, width)


def unflatten(x: Rows, dims: Sequence[Dim]) -> Rows:
    """Spreads the rows of `x` over the axes `dims`."""
    if not isinstance(x, RaggedTensor):
        return shaping.reshape(x, [*dims, *shaping.dims_of(x)[1:]])
    if not dims:
        return x._values.__copy__()
    for axis in reversed(range(1, len(dims))):
        x = uniform_rows(x, shaping.product(dims[:axis]), dims[axis])
    return x


def merge_next(x: Rows, axis: int) -> Rows:
    """Makes one axis of `axis` and the next."""
    if not isinstance(x, RaggedTensor):
        dims = shaping.dims_of(x)
        return shaping.reshape(x, [*dims[:axis], dims[axis] * dims[axis + 1], *dims[axis + 2 :]])
    if axis != 1:
        return x._over(merge_next(x._values, axis - 1)) if axis else x._values
    inner = as_ragged(x._values)
    uniform = None if x._uniform is None or inner._uniform is None else x._uniform * inner._uniform
    bounds = splits.take(inner._splits, x._splits)
    return RaggedTensor(inner._values, bounds, uniform, x._index_dtype)
