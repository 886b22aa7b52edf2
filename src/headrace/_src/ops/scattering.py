"""Putting elements at indices, and dealing them out to lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.indexing import are_inside, ignores_bad_indices, index_columns, to_indices
from headrace._src.ops.versions import ragged_ops
from headrace._src.prims.indexing import Scatter
from headrace._src.prims.reductions import Reduce
from headrace._src.tensor import shaping, subscripts
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, convert_alike
from headrace._src.tensor.scatters import with_known_depth
from headrace._src.tensor.shaping import dims_of, rank_of


def scattered(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, combine: str, policy: str = ""
) -> Tensor:
    """`tensor` with `updates` combined in, in order, at the tuples along the end of `indices`."""
    x, values = convert_alike(tensor, updates)
    outer, columns = index_columns(with_known_depth(indices, x, values))
    if not columns:  # Empty tuples each name the whole.
        whole = shaping.zeros(outer, dtypes.int64)
        return bind(Scatter, shaping.expand(x, 0), values, whole, axis=0, combine=combine)[0]
    if x.dtype.is_bool and combine == "sum":
        combine = "max"
    if ignores_bad_indices(policy):
        inside = are_inside(columns, dims_of(x))
        values, *columns = (subscripts.masked(part, inside) for part in (values, *columns))
    return bind(Scatter, x, values, *columns, axis=0, combine=combine)


@public
@compiled_when_hot
def tensor_scatter_nd_update(
    tensor: TensorLike, indices: TensorLike, updates: TensorLike, name: str | None = None
) -> Tensor:
    """Returns `tensor` with `updates` at `indices`. Of equal indices, the last wins."""
    return scattered(tensor, indices, updates, "set")


@public
@compiled_when_hot
def tensor_scatter_nd_add(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """Returns `tensor` with `updates` added at `indices`."""
    return scattered(tensor, indices, updates, "sum", bad_indices_policy)


@public
@compiled_when_hot
def tensor_scatter_nd_sub(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """Returns `tensor` with `updates` subtracted at `indices`."""
    x, values = convert_alike(tensor, updates)
    return scattered(x, indices, -values, "sum", bad_indices_policy)


@public
@compiled_when_hot
def tensor_scatter_nd_max(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """Returns `tensor` raised to at least `updates` at `indices`."""
    return scattered(tensor, indices, updates, "max", bad_indices_policy)


@public
@compiled_when_hot
def tensor_scatter_nd_min(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """Returns `tensor` lowered to at most `updates` at `indices`."""
    return scattered(tensor, indices, updates, "min", bad_indices_policy)


@public
@compiled_when_hot
def scatter_nd(
    indices: TensorLike,
    updates: TensorLike,
    shape: Any,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> Tensor:
    """Returns zeros of `shape` with `updates` added at `indices`."""
    values = convert(updates)
    blank = shaping.zeros(shaping.to_dims(shape), values.dtype)
    return scattered(
        blank, indices, values, "set" if values.dtype.is_handle else "sum", bad_indices_policy
    )


@public(ragged=ragged_ops.derived.dynamic_partition)
def dynamic_partition(
    data: TensorLike, partitions: TensorLike, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """Returns for each number below `num_partitions` the slices where `partitions` has it."""
    x, chosen = convert(data), to_indices(partitions)
    count = shaping.to_int(num_partitions, "The number of partitions")
    check((chosen >= 0) & (chosen < count), "Partitions {} are not all in [0, {}).", chosen, count)
    return [subscripts.masked(x, chosen == number) for number in range(count)]


@public
def dynamic_stitch(
    indices: Sequence[TensorLike], data: Sequence[TensorLike], name: str | None = None
) -> Tensor:
    """Returns the tensor whose rows `indices[m]` are `data[m]`. Rows left out are zeros."""
    if len(indices) != len(data) or not len(data):
        raise ShapeError("`indices` and `data` must be lists of one length, which is not 0.")
    places = [cast(to_indices(part), dtypes.int64) for part in indices]
    values = convert_alike(*data)
    every = shaping.concat([convert([-1], dtypes.int64), *map(shaping.flatten, places)])
    rows = shaping.to_dim(bind(Reduce, every, axes=(0,), kind="max")) + 1
    result = shaping.zeros([rows, *dims_of(values[0])[rank_of(places[0]) :]], values[0].dtype)
    for where, part in zip(places, values, strict=True):
        result = bind(Scatter, result, part, where, axis=0, combine="set")
    return result
