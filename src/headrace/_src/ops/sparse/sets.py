"""The last axis of a tensor as a set, or as a sequence to be edited."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ir.types import TensorType
from headrace._src.ops.elementwise import select
from headrace._src.ops.filling import filled
from headrace._src.ops.ragged import splits
from headrace._src.ops.sorting import argsort, unique
from headrace._src.ops.sparse import layout
from headrace._src.ops.sparse.tensor import SparseTensor, from_columns, require_sparse
from headrace._src.prims.filling import CountEdits
from headrace._src.prims.indexing import Scatter
from headrace._src.prims.selection import Nonzero
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check, check_shape, host_call
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.notes import noted
from headrace._src.tensor.shaping import Dim, dims_of, iota, zeros


class _Members(NamedTuple):
    values: Tensor
    groups: Tensor  # For each value, the number of its set among those that fill `dims`.
    dims: list[Dim]


def _leading_dims(x: Any) -> list[Dim]:
    dims = x._dims if isinstance(x, SparseTensor) else dims_of(x)
    if len(dims) < 2:
        raise ShapeError(f"Expected a rank of 2 or more, and got shape {x.shape}.")
    return dims[:-1]


def _members(x: Any, validate_indices: bool) -> _Members:
    dims = _leading_dims(x)
    if not (x.dtype.is_integer or x.dtype is dtypes.string):
        raise DTypeError(f"Sets hold integers or strings, not {x.dtype.name}.")
    if not isinstance(x, SparseTensor):
        values = shaping.flatten(x)
        return _Members(
            values, iota(splits.length(values)) // shaping.at_least(dims_of(x)[-1], 1), dims
        )
    if validate_indices:
        for column, dim in zip(x._columns, x._dims, strict=True):
            check((column >= 0) & (column < dim), "A sparse index is not in [0, {}).", dim)
        layout.require_order(x)
    return _Members(x._values, layout.flat_places(x._columns[:-1], dims), dims)


@noted("sort_keys")
def _sort_keys(values: Tensor) -> Tensor:
    if values.dtype is not dtypes.string:
        return values

    def ranks(texts: np.ndarray) -> list[np.ndarray]:
        return [np.unique(texts, return_inverse=True)[1].astype(np.int64)]

    return host_call(ranks, [values], [TensorType(dtypes.int64, values._type.dims)])[0]


def _distinct(members: _Members) -> tuple[Tensor, Tensor]:
    """The order that sorts by set and then by value, and in it whether each member is new."""
    keys = _sort_keys(members.values)
    order = argsort(keys, stable=True)
    order = cast(
        splits.take(order, argsort(splits.take(members.groups, order), stable=True)), dtypes.int64
    )
    places = iota(splits.length(order))
    before = splits.take(order, splits.at_least(places - 1, 0))
    is_new = places == 0
    for column in (keys, members.groups):
        is_new |= splits.take(column, order) != splits.take(column, before)
    return order, is_new


def _combined(
    a: Any, b: Any, validate_indices: bool, keeps: Callable[[Tensor, Tensor], Tensor]
) -> SparseTensor:
    """The members for which `keeps(is in a, is in b)`, sorted."""
    a = a if isinstance(a, SparseTensor) else convert(a, hint=getattr(b, "dtype", None))
    b = b if isinstance(b, SparseTensor) else convert(b, hint=a.dtype)
    left, right = _members(a, validate_indices), _members(b, validate_indices)
    if len(left.dims) != len(right.dims):
        raise ShapeError(f"Sets of shapes {a.shape} and {b.shape} do not pair up.")
    for mine, theirs in zip(left.dims, right.dims, strict=True):
        check_shape(mine == theirs, "Cannot pair {} sets with {}.", mine, theirs)
    values, groups = (shaping.concat(pair) for pair in zip(left[:2], right[:2], strict=True))
    order, is_new = _distinct(_Members(values, groups, left.dims))
    # The sort is stable, so a run of equal members has those of `a` first.
    bounds = bind(Nonzero, shaping.concat([is_new, convert([True])]))
    firsts, lasts = (
        splits.take(order, splits.starts(bounds)),
        splits.take(order, splits.limits(bounds) - 1),
    )
    count = splits.length(left.values)
    kept = splits.take(firsts, bind(Nonzero, keeps(firsts < count, lasts >= count)))
    groups = splits.take(groups, kept)
    sizes = splits.histogram(groups, shaping.product(left.dims))
    columns = [
        *layout.columns_of(groups, left.dims),
        splits.coordinates(splits.from_lengths(sizes))[1],
    ]
    return from_columns(columns, splits.take(values, kept), [*left.dims, splits.largest(sizes)])


@public
def union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The sorted members of either, for each pair of sets along the last axes."""
    return _combined(a, b, validate_indices, lambda in_a, in_b: in_a | in_b)


@public
def intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The sorted members of both, for each pair of sets along the last axes."""
    return _combined(a, b, validate_indices, lambda in_a, in_b: in_a & in_b)


@public
def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    """The sorted members of `a` that are not in `b`, or without `aminusb` the other way round."""
    return _combined(a, b, validate_indices, lambda in_a, in_b: ~in_b if aminusb else ~in_a)


@public
def size(a: SparseTensor, validate_indices: bool = True) -> Tensor:
    """How many distinct members each set along the last axis has, as int32."""
    members = _members(require_sparse(a), validate_indices)
    order, is_new = _distinct(members)
    none, ones = zeros([shaping.product(members.dims)], dtypes.int32), cast(is_new, dtypes.int32)
    sizes = bind(Scatter, none, ones, splits.take(members.groups, order), axis=0, combine="sum")
    return shaping.reshape(sizes, members.dims)


@public
def edit_distance(
    hypothesis: SparseTensor,
    truth: SparseTensor,
    normalize: bool = True,
    name: str | None = "edit_distance",
) -> Tensor:
    """Levenshtein's distance between the sequences along the last axes, as float32.

    With `normalize`, it is divided by the length of the truth.
    """
    first, second = (layout.reorder(require_sparse(x)) for x in (hypothesis, truth))
    parts = [part for x in (first, second) for part in (x.indices, x.values, x.dense_shape)]
    return noted("edit_distance")(lambda *_: _distances(first, second, normalize))(parts, normalize)


def _distances(first: SparseTensor, second: SparseTensor, normalize: bool) -> Tensor:
    if len(first._dims) != len(second._dims):
        raise ShapeError(f"The shapes {first.shape} and {second.shape} must have one rank.")
    pairs = zip(_leading_dims(first), _leading_dims(second), strict=True)
    dims = [shaping.choose(mine > theirs, mine, theirs) for mine, theirs in pairs]
    rows, count = shaping.product(dims), splits.length(first._values)
    mine, theirs = (
        splits.from_row_ids(layout.flat_places(x._columns[:-1], dims), rows)
        for x in (first, second)
    )
    symbols = unique(shaping.concat([first._values, second._values]), dtypes.int64).idx
    lengths = splits.lengths(theirs)
    longest = splits.largest(lengths)
    edits, _ = filled(
        CountEdits,
        *(zeros([length], dtypes.int64) for length in (rows, longest + 1)),
        *(symbols, mine, symbols, theirs + count, rows),
        work=count * longest,
    )
    distances = cast(edits, dtypes.float32)
    if normalize:
        without_truth = select(edits == 0, distances, math.inf)
        distances = select(lengths == 0, without_truth, distances / cast(lengths, dtypes.float32))
    return shaping.reshape(distances, dims)
