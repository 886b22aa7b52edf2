"""The SparseTensor: the cells of a tensor that hold something, and their values."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import NotDenseError, ShapeError
from headrace._src.core.shapes import TensorShape
from headrace._src.core.sites import public
from headrace._src.core.specs import MakeTensor, TypeSpec
from headrace._src.core.trees import Composite
from headrace._src.ops.versions import finder_of
from headrace._src.prims.indexing import Gather
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim

_MARK = dtypes.bool_  # The dtype of the empty tensors that hold dimensions.


class SparseTensor(Composite):
    """A tensor of `dense_shape` in which the cell `indices[i]` holds `values[i]`.

    Each dimension is kept as the shape of an empty tensor, `[0, dim]`. So what is known of it while
    tracing passes through calls, branches and loops as any tensor's shape does.
    """

    __slots__ = ("__weakref__", "_axes", "_indices", "_values")
    _has_own_operators = True

    @public
    def __init__(self, indices: TensorLike, values: TensorLike, dense_shape: TensorLike) -> None:
        self._indices = convert(indices, dtypes.int64).__copy__()
        self._values = convert(values).__copy__()
        if not isinstance(dense_shape, list | tuple):
            dense_shape = convert(dense_shape, dtypes.int64)
        self._axes = tuple(shaping.zeros([0, dim], _MARK) for dim in shaping.to_dims(dense_shape))
        cells, count = self._indices.shape, self._values.shape
        if count.rank != 1 or not cells.is_compatible_with([count[0], len(self._axes)]):
            raise ShapeError(
                "A SparseTensor needs indices [n, rank], values [n] and a dense shape [rank]. "
                f"These have shapes {cells}, {count} and [{len(self._axes)}]."
            )

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> SparseTensor:
        """A SparseTensor with the `indices`, `values` and `dense_shape` of its argument."""
        source = sparse_tensor_value
        return cls(source.indices, source.values, source.dense_shape)

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return None, (self._indices, self._values, self._axes)

    def _open_parts(self) -> tuple[Any, ...]:
        return self._indices, self._values

    @property
    def _type_spec(self) -> SparseTensorSpec:
        return SparseTensorSpec(self.shape, self.dtype)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> SparseTensor:
        result = object.__new__(cls)
        result._indices, result._values, result._axes = parts
        return result

    def _as_tensor(self) -> Tensor:
        raise NotDenseError("SparseTensor", "`tf.sparse.to_dense`", finder_of(SparseTensor))

    @property
    def _dims(self) -> list[Dim]:
        return [shaping.dims_of(axis)[1] for axis in self._axes]

    @property
    def _columns(self) -> list[Tensor]:
        return [self._indices[:, axis] for axis in range(len(self._axes))]

    @property
    def indices(self) -> Tensor:
        """The places of `values`, as int64 of shape `[count, rank]`."""
        return self._indices.__copy__()

    @property
    def values(self) -> Tensor:
        """The stored elements, as a vector."""
        return self._values.__copy__()

    @property
    def dense_shape(self) -> Tensor:
        """The shape of the dense tensor, as an int64 vector."""
        return convert(self._dims, dtypes.int64)

    @property
    def dtype(self) -> DType:
        """The dtype of the elements."""
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        """The shape, with None for what is not known while tracing."""
        return TensorShape([axis.shape[1] for axis in self._axes])

    def get_shape(self) -> TensorShape:
        """The same as `shape`."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """States more of the static shape."""
        pairs = zip(self._axes, self.shape.merge_with(shape), strict=True)
        self._axes = tuple(shaping.as_shape(axis, (0, dim)) for axis, dim in pairs)

    @public
    def with_values(self, new_values: TensorLike) -> SparseTensor:
        """The same places, with other values."""
        return SparseTensor(self._indices, new_values, self._dims)

    def _beside(self, dense: TensorLike) -> Tensor:
        """The elements of a dense tensor, broadcast to this shape, at these cells."""
        dense = convert(dense, self.dtype)
        if not shaping.rank_of(dense):
            return dense
        sizes = shaping.dims_of(dense)
        first = len(self._axes) - len(sizes)
        if first < 0:
            raise ShapeError(f"Cannot broadcast shape {dense.shape} to {self.shape}.")
        places = []  # The broadcast itself might not fit in memory.
        for size, dim, column in zip(sizes, self._dims[first:], self._columns[first:], strict=True):
            text = "Cannot broadcast a dimension of {} to one of {}."
            check_shape((size == dim) | (size == 1), text, size, dim)
            places.append(column * shaping.choose(size == 1, 0, 1))
        return bind(Gather, dense, *places, axis=0)

    @public
    def __mul__(self, dense: TensorLike) -> SparseTensor:
        return self.with_values(self._values * self._beside(dense))

    __rmul__ = __mul__

    @public
    def __truediv__(self, dense: TensorLike) -> SparseTensor:
        return self.with_values(self._values / self._beside(dense))

    def __neg__(self) -> SparseTensor:
        return self.with_values(-self._values)

    def __copy__(self) -> SparseTensor:
        return self._compose(*self._decompose())

    def __repr__(self) -> str:
        parts = f"indices={self._indices}, values={self._values}, dense_shape={self.dense_shape}"
        return f"SparseTensor({parts})"


class SparseTensorSpec(TypeSpec):
    """Describes a SparseTensor."""

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self.shape = TensorShape(shape)
        self.dtype = dtypes.as_dtype(dtype)

    @classmethod
    def from_value(cls, value: SparseTensor) -> SparseTensorSpec:
        """The spec that describes `value`."""
        return value._type_spec

    @property
    def value_type(self) -> type:
        return SparseTensor

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype

    def _to_value(self, make_tensor: MakeTensor) -> SparseTensor:
        indices = make_tensor(dtypes.int64, (None, len(self.shape)))
        values = make_tensor(self.dtype, (None,))
        axes = tuple(make_tensor(_MARK, (0, dim)) for dim in self.shape)
        return SparseTensor._compose(None, (indices, values, axes))

    def _conform(self, value: SparseTensor) -> tuple[SparseTensor, TypeSpec]:
        spec = SparseTensorSpec(self.shape.with_rank(len(value.shape)), self.dtype)
        value = value.__copy__()
        value.set_shape(spec.shape)
        return value, spec


def from_columns(columns: list[Tensor], values: Tensor, dims: list[Dim]) -> SparseTensor:
    """A sparse tensor from one vector of indices, and one dimension, for each axis."""
    return SparseTensor(shaping.stack(columns, 1), values, dims)


def require_sparse(value: Any) -> SparseTensor:
    if not isinstance(value, SparseTensor):
        raise TypeError(f"Expected a SparseTensor, and got a {type(value).__name__}.")
    return value
