"""The description of a ragged tensor."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.shapes import TensorShape
from headrace._src.core.specs import MakeTensor, TensorSpec, TypeSpec
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.tensor import RaggedTensor, Rows
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check


class RaggedTensorSpec(TypeSpec):
    """Describes a RaggedTensor, or with `ragged_rank=0` a dense tensor that is a row of one."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
        flat_values_spec: TensorSpec | None = None,
    ) -> None:
        self.shape = TensorShape(shape)
        self.dtype = dtypes.as_dtype(dtype)
        self.row_splits_dtype = dtypes.as_dtype(row_splits_dtype)
        rank = self.shape.rank
        if ragged_rank is None and rank is None:
            raise ValueError("A RaggedTensorSpec needs `ragged_rank`, or a shape of known rank.")
        self.ragged_rank: int = len(self.shape) - 1 if ragged_rank is None else ragged_rank
        if rank is not None and not 0 <= self.ragged_rank < rank:
            raise ValueError(f"`ragged_rank` must be less than the rank, {rank}.")
        if flat_values_spec is not None:
            self._describe_values(flat_values_spec)

    def _describe_values(self, values: TensorSpec) -> None:
        if not isinstance(values, TensorSpec) or values.dtype is not self.dtype:
            raise ValueError(f"`flat_values_spec` must be a TensorSpec of {self.dtype.name}.")
        outer = TensorShape([None] * (self.ragged_rank + 1))
        self.shape = self.shape.merge_with(outer.concatenate(values.shape[1:]))

    @classmethod
    def from_value(cls, value: Rows) -> RaggedTensorSpec:
        """The spec that describes `value`."""
        is_ragged = isinstance(value, RaggedTensor)
        return value._type_spec if is_ragged else cls(value.shape, value.dtype, 0)

    @property
    def value_type(self) -> type:
        return RaggedTensor if self.ragged_rank else Tensor

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        if isinstance(spec_or_value, Tensor):
            spec_or_value = self.from_value(spec_or_value)
        return super().is_compatible_with(spec_or_value)

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.ragged_rank, self.row_splits_dtype

    def _to_value(self, make_tensor: MakeTensor) -> Rows:
        dims = [None] * (self.ragged_rank + 1) if self.shape.rank is None else list(self.shape)

        def make(rows: int | None, depth: int) -> Rows:
            if depth > self.ragged_rank:
                return make_tensor(self.dtype, (rows, *dims[depth:]))
            values = make(None, depth + 1)
            bounds = make_tensor(dtypes.int64, (None if rows is None else rows + 1,))
            return RaggedTensor(values, bounds, dims[depth], self.row_splits_dtype)

        return make(dims[0], 1)

    def _conform(self, value: Rows) -> tuple[Rows, TypeSpec]:
        shape = self.shape.with_rank(len(value.shape))
        wanted = RaggedTensorSpec(shape, *self._serialize()[1:])
        return _fitted(value, list(shape)), wanted


def _fitted(x: Rows, dims: list[int | None]) -> Rows:
    """`x` with exactly the uniform axes that `dims` gives a length."""
    if not isinstance(x, RaggedTensor):
        return shaping.fit(x, x._type.with_shape(dims))
    rows, width, *rest = dims
    if width is not None and x._static_length is None:
        check(splits.lengths(x._splits) == width, "Every row must have length {}.", width)
    bounds = _fitted(x._splits, [None if rows is None else rows + 1])
    return RaggedTensor(_fitted(x._values, [None, *rest]), bounds, width, x._index_dtype)
