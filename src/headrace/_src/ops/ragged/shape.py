"""The shape of a ragged tensor, as a value."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import NotDenseError, ShapeError
from headrace._src.core.sites import public
from headrace._src.core.trees import Composite
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.elementwise import elementwise, map_flat
from headrace._src.ops.ragged.row_partition import RowPartition
from headrace._src.ops.ragged.rows import require_same_rows
from headrace._src.ops.ragged.tensor import (
    RaggedTensor,
    Rows,
    as_ragged,
    convert_rows,
    rank_of,
    row_count,
)
from headrace._src.ops.versions import finder_of
from headrace._src.prims.arithmetic import Select
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import convert, static_value
from headrace._src.tensor.shaping import Dim


def _empty(dims: Sequence[Dim]) -> Tensor:
    return shaping.zeros([*dims, 0], dtypes.bool_)


class DynamicRaggedShape(Composite):
    """What `tf.shape` gives for a ragged tensor. `zeros`, `ones`, `fill` and `reshape` take it."""

    # A tensor of this shape with a last axis of length 0 added, so that it holds no elements.
    _outline: Rows
    dtype: DType

    def __init__(
        self,
        row_partitions: Sequence[RowPartition],
        inner_shape: TensorLike,
        dtype: Any = None,
        validate: bool = False,
        static_inner_shape: Any = None,
    ) -> None:
        self._outline = _empty(shaping.to_dims(inner_shape))
        for partition in reversed(row_partitions):
            self._outline = partition._rows._over(self._outline)
        self.dtype = dtypes.as_dtype(dtype or dtypes.int64)

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self.dtype, (self._outline,)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> DynamicRaggedShape:
        shape = object.__new__(cls)
        shape.dtype, (shape._outline,) = static, parts
        return shape

    @classmethod
    @public
    def from_tensor(cls, t: Rows, dtype: Any = None) -> DynamicRaggedShape:
        """The shape of a dense or ragged tensor."""
        outline = map_flat(lambda flat: _empty(shaping.dims_of(flat)), convert_rows(t))
        return cls._compose(dtypes.as_dtype(dtype or dtypes.int64), (outline,))

    @classmethod
    @public
    def from_row_partitions(
        cls, row_partitions: Sequence[RowPartition], dtype: Any = None
    ) -> DynamicRaggedShape:
        """The shape whose axes after the first are these partitions."""
        if not row_partitions:
            raise ValueError("`row_partitions` cannot be empty.")
        return cls(row_partitions, [row_partitions[-1].nvals()], dtype)

    @classmethod
    @public
    def from_lengths(
        cls, lengths: Sequence[Any], num_row_partitions: int | None = None, dtype: Any = None
    ) -> DynamicRaggedShape:
        """Each entry is an axis's size, or if it is ragged, a tuple of the lengths of its rows."""
        ragged = [axis for axis, entry in enumerate(lengths) if isinstance(entry, tuple)]
        if ragged[:1] == [0]:  # The number of rows may be left out.
            return cls.from_lengths([len(lengths[0]), *lengths], num_row_partitions, dtype)
        depth = max(ragged, default=0) if num_row_partitions is None else num_row_partitions
        if depth < max(ragged, default=0) or depth >= max(len(lengths), 1):
            raise ValueError(f"These lengths cannot have {depth} row partitions: {lengths}.")
        count, partitions = lengths[:1], []
        for entry in lengths[1 : depth + 1]:
            if not isinstance(entry, tuple):
                partitions.append(RowPartition.from_uniform_row_length(entry, nrows=count[0]))
                count = [count[0] * entry]
            elif len(entry) == count[0]:
                partitions.append(RowPartition.from_row_lengths(convert(entry, dtypes.int64)))
                count = [sum(entry)]
            else:
                raise ValueError(f"{entry} must have a length for each of {count[0]} rows.")
        return cls(partitions, [*count, *lengths[depth + 1 :]], dtype)

    @property
    def _levels(self) -> list[RaggedTensor]:
        return list(self._outline._levels()) if isinstance(self._outline, RaggedTensor) else []

    @property
    def _inner_dims(self) -> list[Dim]:
        outline = self._outline
        return shaping.dims_of(
            outline.flat_values if isinstance(outline, RaggedTensor) else outline
        )[:-1]

    @property
    def _dims(self) -> list[Dim | None]:
        """None for a ragged axis."""
        if not self._levels:
            return [*self._inner_dims]
        widths = (level._uniform for level in self._levels)
        return [row_count(self._outline), *widths, *self._inner_dims[1:]]

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self._levels) + self.inner_rank

    @property
    def inner_rank(self) -> int:
        """The number of axes of the flat values."""
        return len(self._inner_dims)

    @property
    def inner_shape(self) -> Tensor:
        """The shape of the flat values."""
        return self._vector(self._inner_dims)

    @property
    def num_row_partitions(self) -> int:
        """The ragged rank."""
        return len(self._levels)

    @property
    def row_partitions(self) -> tuple[RowPartition, ...]:
        """How each of the axes after the first, up to the ragged rank, divides the next."""
        return tuple(RowPartition._of(level).with_dtype(self.dtype) for level in self._levels)

    def is_uniform(self, axis: int) -> bool:
        """Whether all rows along an axis have one length, by design."""
        return self._dims[shapes.normalize_axis(axis, self.rank)] is not None

    def with_dtype(self, dtype: Any) -> DynamicRaggedShape:
        """The same shape, whose sizes come as another integer type."""
        return self._compose(dtypes.as_dtype(dtype), (self._outline,))

    def static_lengths(self, ragged_lengths: bool = True) -> list[Any]:
        """The entries for `from_lengths`, with None for what is not known while tracing."""
        lengths: list[Any] = [dim if isinstance(dim, int) else None for dim in self._dims]
        for axis, level in enumerate(self._levels, 1):
            if level._uniform is None and ragged_lengths:
                known = static_value(splits.lengths(level._splits))
                lengths[axis] = None if known is None else tuple(known.tolist())
        return lengths

    def _vector(self, dims: Sequence[Any]) -> Tensor:
        sizes = [shaping.size_tensor(dim, self.dtype) for dim in dims]
        return shaping.stack(sizes) if sizes else shaping.zeros([0], self.dtype)

    def _as_tensor(self) -> Tensor:
        if any(dim is None for dim in self._dims):
            raise NotDenseError("RaggedTensor", "its `inner_shape`", finder_of(DynamicRaggedShape))
        return self._vector(self._dims)

    @public
    def __getitem__(self, key: int | slice) -> Any:
        if not isinstance(key, slice):
            if not self.is_uniform(key):
                raise ValueError(f"Axis {key} is ragged. Use `row_lengths` or `bounding_shape`.")
            return shaping.size_tensor(self._dims[key], self.dtype)
        start, stop, step = key.indices(self.rank)
        dims = self._dims[key]
        if step == 1 and all(dim is not None for dim in dims):
            return type(self)([], dims, self.dtype)
        if start or step != 1:
            raise IndexError("A slice of a ragged shape must start at its first axis, in order.")
        levels = self._levels[: stop - 1]
        count = row_count(levels[-1]._values)
        inner = [count, *self._inner_dims[1 : stop - len(levels)]]
        return type(self)(list(map(RowPartition._of, levels)), inner, self.dtype)

    def __repr__(self) -> str:
        lengths, count = self.static_lengths(), self.num_row_partitions
        return f"<DynamicRaggedShape lengths={lengths} num_row_partitions={count}>"


# The ragged versions of dense ops, each of which takes that op first.

Op = Callable[..., Any]


def of(op: Op, input: Rows, out_type: Any = None, name: str | None = None) -> DynamicRaggedShape:
    return DynamicRaggedShape.from_tensor(input, out_type or dtypes.int32)


def filled(op: Op, /, *args: Any, **kwargs: Any) -> Rows:
    """For an op whose first parameter is the shape of its result."""
    shape, *rest = args or [kwargs.pop("shape" if "shape" in kwargs else "dims")]
    found = shape._outline._over_flat(op(shape._inner_dims, *rest, **kwargs))
    return found.with_row_splits_dtype(shape.dtype)


def reshape(op: Op, tensor: Rows, shape: Any, name: str | None = None) -> Rows:
    flat = getattr(tensor, "flat_values", tensor)
    if not isinstance(shape, DynamicRaggedShape):
        return op(flat, shape)
    return map_flat(lambda _: op(flat, shape._inner_dims), shape._outline)


def _outline_of(shape: Any) -> Rows:
    is_ragged = isinstance(shape, DynamicRaggedShape)
    return shape._outline if is_ragged else _empty(shaping.to_dims(shape))


def broadcast_shapes(op: Op, shape_x: Any, shape_y: Any) -> DynamicRaggedShape:
    dtype = next(x.dtype for x in (shape_x, shape_y) if isinstance(x, DynamicRaggedShape))
    outline = elementwise(operator.or_, [_outline_of(shape_x), _outline_of(shape_y)])
    return DynamicRaggedShape._compose(dtype, (outline,))


def broadcast_to(op: Op, input: Rows, shape: Any, name: str | None = None) -> Rows:
    x, outline = convert_rows(input), _outline_of(shape)
    marks = map_flat(lambda flat: shaping.zeros(shaping.dims_of(flat)[:-1], dtypes.bool_), outline)
    if rank_of(x) > rank_of(marks):
        raise ShapeError(f"Cannot broadcast shape {x.shape} to {marks.shape}.")
    found = elementwise(lambda flat, mark: bind(Select, mark, flat, flat), [x, marks])
    _require_same_shape(found, marks)
    is_ragged = isinstance(shape, DynamicRaggedShape) and isinstance(found, RaggedTensor)
    return found.with_row_splits_dtype(shape.dtype) if is_ragged else found


def _require_same_shape(found: Rows, wanted: Rows) -> None:
    """Broadcasting goes both ways, but `broadcast_to` may not stretch its shape."""
    text = "Cannot broadcast a dimension of {} to one of {}."
    while isinstance(found, RaggedTensor):
        level = as_ragged(wanted)
        require_same_rows(found, level)
        found, wanted = found._values, level._values
    for have, want in zip(shaping.dims_of(found), shaping.dims_of(wanted), strict=True):
        check_shape(have == want, text, have, want)
