"""Ops on rows of categorical features, which may be dense, ragged or sparse: counts and crosses."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.counting import number_of_bins
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.ops.sparse import layout
from headrace._src.ops.sparse.arithmetic import coalesced
from headrace._src.ops.sparse.tensor import SparseTensor, from_columns
from headrace._src.ops.text.numerals import as_string
from headrace._src.prims.strings import HashFast
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim

_DEFAULT_HASH_KEY = 0xDECAFCAFFE
_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)  # MurmurHash's.


class Features(NamedTuple):
    """The values of a tensor as a vector, the row of each, and the number of rows."""

    values: Tensor
    row_ids: Tensor
    rows: Dim


def _is_composite(x: Any) -> bool:
    return isinstance(x, SparseTensor | RaggedTensor)


def rank_of(x: Any) -> int:
    return len(x.shape) if _is_composite(x) else shaping.rank_of(convert(x))


def stored_values(x: Any) -> Tensor:
    """All values, as a vector."""
    if isinstance(x, SparseTensor):
        return x._values
    return shaping.flatten(x.flat_values if isinstance(x, RaggedTensor) else convert(x))


def features_of(x: Any) -> Features:
    """Takes a matrix apart."""
    if rank_of(x) != 2:
        raise ShapeError(f"Expected a matrix with a row of features, and got rank {rank_of(x)}.")
    if isinstance(x, SparseTensor):
        return Features(x._values, x._columns[0], x._dims[0])
    if isinstance(x, RaggedTensor):
        return Features(x._values, splits.row_ids(x._splits), splits.length(x._splits) - 1)
    x = convert(x)
    rows, width = shaping.dims_of(x)
    ids = shaping.broadcast(shaping.iota_along(rows, 0, 2), [rows, width])
    return Features(shaping.flatten(x), shaping.flatten(ids), rows)


def weights_of(x: Any, weights: Any) -> Tensor:
    """A vector with the weight of each value of `x`, from a tensor that is laid out like it."""
    if type(x) is not type(weights) and (_is_composite(x) or _is_composite(weights)):
        raise TypeError("The weights must be sparse, ragged or dense, as the values are.")
    amounts = stored_values(weights)
    counts = splits.length(amounts), splits.length(stored_values(x))
    check(counts[0] == counts[1], "There are {} weights for {} values.", *counts)
    if isinstance(x, SparseTensor):
        check(x._indices == weights._indices, "The weights and the values are in different cells.")
    return amounts


def _tallied(
    values: Any, weights: Any, axis: int | None, binary_output: bool, dtype: Any
) -> tuple[list[Tensor], Tensor, list[Dim]]:
    """The indices of a cell for each value, what to add there, and the leading dimensions."""
    if axis not in (None, 0, -1):
        raise ValueError(f"`axis` must be None, 0 or -1, not {axis}.")
    if weights is not None and binary_output:
        raise ValueError("`binary_output` and `weights` cannot be used together.")
    bins = stored_values(values)
    bins._type.require("iu", "bincount")
    check(bins >= 0, "Input values must all be non-negative.")
    if weights is None:
        amounts = shaping.broadcast(convert(1, dtypes.as_dtype(dtype)), shaping.dims_of(bins))
    else:
        amounts = weights_of(values, weights)
    if axis != -1 or rank_of(values) < 2:
        return [cast(bins, dtypes.int64)], amounts, []
    _, row_ids, rows = features_of(values)
    return [row_ids, cast(bins, dtypes.int64)], amounts, [rows]


def _counts(
    columns: list[Tensor], amounts: Tensor, dims: list[Dim], binary_output: bool
) -> SparseTensor:
    inside = layout.retain(from_columns(columns, amounts, dims), columns[-1] < dims[-1])
    return coalesced(inside, "max" if binary_output else "sum")


@public
def bincount(
    values: Any,
    weights: Any = None,
    axis: int | None = 0,
    minlength: int | None = None,
    maxlength: int | None = None,
    binary_output: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """Counts each value, or adds its weights. With `axis=-1`, each row has its own counts.

    There are `maxlength` bins if that is given, and otherwise enough, and at least `minlength`.
    """
    dtype = stored_values(values).dtype
    columns, amounts, leading = _tallied(values, weights, axis, binary_output, dtype)
    if maxlength is None:
        least = 0 if minlength is None else shaping.to_dim(minlength)
        bins = splits.at_least(shaping.dim_tensor(splits.largest(columns[-1]) + 1), least)
        return _counts(columns, amounts, [*leading, shaping.to_dim(bins)], binary_output)
    return _counts(columns, amounts, [*leading, shaping.to_dim(maxlength)], binary_output)


def dense_bincount(
    op: Callable[..., Any],
    arr: Any,
    weights: Any = None,
    minlength: TensorLike = None,
    maxlength: TensorLike = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """The version of `tf.math.bincount` for ragged and sparse tensors."""
    columns, amounts, leading = _tallied(arr, weights, axis, binary_output, dtype)
    dims = [*leading, number_of_bins(columns[-1], minlength, maxlength)]
    return layout.to_dense(_counts(columns, amounts, dims, binary_output), validate_indices=False)


def _crossed(inputs: Sequence[Any], encode: Callable[[Tensor], Tensor]) -> tuple[list[Tensor], Any]:
    """Each input's encoded value in each combination of a row's values, and those rows' splits."""
    if not isinstance(inputs, list | tuple):
        raise TypeError("`inputs` must be a list.")
    if not inputs:
        raise ValueError("`inputs` must hold at least one tensor.")
    columns = [features_of(x) for x in inputs]
    rows = columns[0].rows
    for column in columns:
        check(column.rows == rows, "The inputs have {} and {} rows.", rows, column.rows)
    lengths = [splits.histogram(column.row_ids, rows) for column in columns]
    bounds = splits.from_lengths(shaping.product(lengths))
    row_ids, number = splits.coordinates(bounds)
    parts = []
    # A combination's number within its row has a digit for each input.
    for column, counts in reversed(list(zip(columns, lengths, strict=True))):
        base, start = (
            splits.take(counts, row_ids),
            splits.take(splits.from_lengths(counts), row_ids),
        )
        is_text = column.values.dtype is dtypes.string
        values = column.values if is_text else cast(column.values, dtypes.int64)
        parts.append(splits.take(encode(values), start + number % base))
        number = number // base
    return parts[::-1], bounds


def _joined(inputs: Sequence[Any], separator: TensorLike) -> RaggedTensor:
    parts, bounds = _crossed(inputs, lambda x: x if x.dtype is dtypes.string else as_string(x))
    return RaggedTensor(functools.reduce(lambda a, b: a + separator + b, parts), bounds)


def _fingerprints(x: Tensor) -> Tensor:
    return bind(HashFast, x) if x.dtype is dtypes.string else cast(x, dtypes.uint64)


def _chained(first: Tensor, second: Tensor) -> Tensor:
    """One fingerprint for two, as TensorFlow makes it, so that trained tables carry over."""

    def stirred(x: Tensor) -> Tensor:
        return x ^ (x // 2**47)

    mixed = (first ^ _MULTIPLIER) ^ (stirred(second * _MULTIPLIER) * _MULTIPLIER)
    return stirred(stirred(mixed * _MULTIPLIER) * _MULTIPLIER)


@public
def ragged_cross(inputs: Sequence[Any], name: str | None = None) -> RaggedTensor:
    """For each row, every combination of one value from each input, as text: `a_X_b`."""
    return _joined(inputs, "_X_")


@public
def ragged_cross_hashed(
    inputs: Sequence[Any],
    num_buckets: int = 0,
    hash_key: int | None = None,
    name: str | None = None,
) -> RaggedTensor:
    """As `cross`, with an int64 hash of each combination, under `num_buckets` unless that is 0."""
    if num_buckets < 0:
        raise ValueError(f"`num_buckets` may not be negative, and is {num_buckets}.")
    parts, bounds = _crossed(inputs, _fingerprints)
    key = convert(np.uint64((hash_key or _DEFAULT_HASH_KEY) % 2**64))
    hashes = functools.reduce(_chained, parts, key) % np.uint64(num_buckets or 2**63 - 1)
    return RaggedTensor(cast(hashes, dtypes.int64), bounds)


@public
def cross(
    inputs: Sequence[Any], name: str | None = None, separator: TensorLike = None
) -> SparseTensor:
    """For each row, every combination of one value from each input, as text: `a_X_b`."""
    return _joined(inputs, "_X_" if separator is None else separator).to_sparse()


@public
def cross_hashed(
    inputs: Sequence[Any],
    num_buckets: int = 0,
    hash_key: int | None = None,
    name: str | None = None,
) -> SparseTensor:
    """As `cross`, with an int64 hash of each combination, under `num_buckets` unless that is 0."""
    return ragged_cross_hashed(inputs, num_buckets, hash_key).to_sparse()
