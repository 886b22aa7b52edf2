"""Numbering values by the bucket that they fall in, and slices by their contents."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops import sorting
from headrace._src.ops.elementwise import select
from headrace._src.ops.text.numerals import as_string
from headrace._src.ops.text.tokens import reduce_join
from headrace._src.prims.indexing import Gather
from headrace._src.prims.sorting import Distinct
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import dims_of, flatten, reshape


@public
def bucketize(input: TensorLike, boundaries: Sequence[float], name: str | None = None) -> Tensor:
    """For each value, the int32 number of the sorted float32 `boundaries` that are not above it."""
    x, edges = convert(input), np.array(boundaries, np.float32)
    x._type.require("iuf", "Bucketize")
    if edges.ndim != 1 or (edges[1:] < edges[:-1]).any():
        raise InvalidArgumentError("Expected a list of sorted boundaries.")
    values = flatten(x if x.dtype is dtypes.float64 else cast(x, dtypes.float32))
    places = sorting.searchsorted(convert(edges, values.dtype), values, side="right")
    return reshape(select(values != values, len(edges), places), dims_of(x))


@public
def unique_slices(
    x: TensorLike, axis: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None
) -> sorting.Unique:
    """As `unique`, for the slices along `axis`: a list of one axis, or of none for a vector."""
    x = convert(x)
    axes = shaping.to_axes(axis, shaping.rank_of(x))
    if len(axes) > 1:
        raise ShapeError(f"`axis` may name only one axis, and names {len(axes)}.")
    if not axes or shaping.rank_of(x) == 1:
        return sorting.unique(x, out_idx)
    slices = shaping.move_axis(x, axes[0], 0)
    count, *rest = dims_of(slices)
    # The numbers of a slice's elements, written out, are a key that equal slices share.
    numbers = reshape(bind(Distinct, flatten(slices))[1], [count, shaping.product(rest)])
    firsts, places = bind(Distinct, reduce_join(as_string(numbers), axis=1, separator=" "))
    distinct = bind(Gather, x, firsts, axis=axes[0])
    return sorting.Unique(distinct, cast(places, dtypes.as_dtype(out_idx)))


@public
def unique_slices_with_counts(
    x: TensorLike, axis: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None
) -> sorting.UniqueWithCounts:
    """Returns what `unique_slices` does, and how often each slice occurs."""
    slices, places = unique_slices(x, axis, out_idx)
    return sorting.UniqueWithCounts(slices, places, sorting.unique_with_counts(places, out_idx)[2])
