"""Splits strings into tokens, and joins tokens into strings."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops import sorting
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.ragged import reductions, splits
from headrace._src.ops.ragged.elementwise import elementwise, map_flat
from headrace._src.ops.ragged.tensor import (
    RaggedTensor,
    Rows,
    as_ragged,
    axis_of,
    rank_of,
    unflatten,
)
from headrace._src.ops.text.arguments import as_int64, as_strings, one_string
from headrace._src.prims import strings
from headrace._src.prims.reductions import Reduce
from headrace._src.pylang.python_lists import StagedList
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.notes import noted
from headrace._src.tensor.shaping import Dim

_WIDEST_NGRAM = 2**31 - 1


def _sum(counts: Tensor) -> Tensor:
    return bind(Reduce, counts, axes=tuple(range(shaping.rank_of(counts))), kind="sum")


def rows_of(values: Tensor, counts: Tensor) -> Rows:
    """`values` in rows of these lengths, arranged in the shape of `counts`."""
    dims = shaping.dims_of(counts)
    if not dims:
        return values
    return unflatten(RaggedTensor(values, splits.from_lengths(shaping.flatten(counts))), dims)


def pieces(x: Any, count: Callable[[Tensor], Tensor], cut: Callable[..., Tensor]) -> Rows:
    """Adds a ragged axis. `count(strings)` gives its lengths, `cut(total, strings)` its values."""

    def on_flat(flat: Tensor) -> Rows:
        counts = count(flat)
        return rows_of(cut(_sum(counts), flat), counts)

    return map_flat(on_flat, as_strings(x))


@public
def split(
    input: TensorLike, sep: TensorLike = None, maxsplit: int = -1, name: str | None = None
) -> Rows:
    """Splits at `sep`, by default at runs of white space. A scalar gives a vector."""
    how = one_string("" if sep is None else sep, "sep"), convert(operator.index(maxsplit))
    return pieces(
        input,
        lambda flat: bind(strings.CountTokens, flat, *how),
        lambda total, flat: bind(strings.CutTokens, total, flat, *how),
    )


@public
def bytes_split(input: TensorLike, name: str | None = None) -> Rows:
    """Splits each string into its bytes."""
    return pieces(
        input,
        lambda flat: cast(bind(strings.CountBytes, flat), dtypes.int64),
        lambda total, flat: bind(strings.CutBytes, total, flat),
    )


@noted("join_axes")
def _join_axes(x: Tensor, axes: Sequence[int], separator: Tensor) -> Tensor:
    """Joins along `axes`, of which the last varies fastest."""
    dims = shaping.dims_of(x)
    kept = [axis for axis in range(len(dims)) if axis not in axes]
    shape, width = [dims[axis] for axis in kept], shaping.product(dims[axis] for axis in axes)
    starts = shaping.reshape(shaping.iota(shaping.product(shape)) * width, shape)
    parts = shaping.flatten(shaping.transpose(x, [*kept, *axes]))
    return bind(strings.JoinRuns, starts, shaping.dim_tensor(width), parts, separator)


def _join_segments(x: Tensor, ids: Tensor, count: Dim, separator: Tensor) -> Tensor:
    rows, *cell = shaping.dims_of(x)
    sizes = splits.histogram(ids, count)
    in_order = splits.take(x, sorting.argsort(ids, stable=True))
    columns = shaping.transpose(shaping.reshape(in_order, [rows, shaping.product(cell)]), (1, 0))
    firsts = splits.starts(splits.from_lengths(sizes))[:, None]
    starts = firsts + shaping.iota(shaping.product(cell)) * rows
    joined = bind(strings.JoinRuns, starts, sizes[:, None], shaping.flatten(columns), separator)
    return shaping.reshape(joined, [count, *cell])


@public
@compiled_when_hot
def join(inputs: Sequence[TensorLike], separator: str = "", name: str | None = None) -> Any:
    """Joins tensors of one shape, and scalars, element by element."""
    if isinstance(inputs, StagedList):
        return reduce_join(inputs._as_tensor(), 0, separator=separator)
    between = one_string(separator, "separator")

    def join_dense(*parts: Tensor) -> Tensor:
        dims = next((shaping.dims_of(part) for part in parts if part.shape.rank), [])
        alike = [part if part.shape.rank else shaping.broadcast(part, dims) for part in parts]
        return _join_axes(shaping.stack(alike, len(dims)), [len(dims)], between)

    parts = [as_strings(part) for part in inputs]
    return elementwise(join_dense, parts) if parts else convert("")


@public
def reduce_join(
    inputs: TensorLike,
    axis: Any = None,
    keepdims: bool = False,
    separator: str = "",
    name: str | None = None,
) -> Any:
    """Joins along each of `axis` in turn; by default, everything in row-major order."""
    x, between = as_strings(inputs), one_string(separator, "separator")
    if isinstance(x, RaggedTensor):
        reducer = reductions.Reducer(
            lambda dense, axes: _join_axes(dense, axes, between),
            lambda dense, ids, count: _join_segments(dense, ids, count, between),
        )
        return reductions.reduce(reducer, x, axis, keepdims)
    axes = list(range(rank_of(x)))
    if axis is not None:
        axes = [axis_of(x, one) for one in reversed(shaping.to_dims(axis))]
    if len(set(axes)) < len(axes):
        raise ShapeError(f"An axis to join is named twice, in {axes[::-1]}.")
    joined = _join_axes(x, axes, between)
    for one in sorted(axes) if keepdims else ():
        joined = shaping.expand(joined, one)
    return joined


@public
def unsorted_segment_join(
    inputs: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike,
    separator: str = "",
    name: str | None = None,
) -> Tensor:
    """Joins the strings that have one id, in their order."""
    x, ids = convert(as_strings(inputs)), as_int64(segment_ids)
    flat_ids, cell = shaping.flatten(ids), shaping.dims_of(x)[rank_of(ids) :]
    rows = shaping.reshape(x, [splits.length(flat_ids), *cell])
    between = one_string(separator, "separator")
    return _join_segments(rows, flat_ids, shaping.to_dim(num_segments), between)


def map_last_axis(function: Callable[[RaggedTensor], Rows], x: Rows) -> Rows:
    """Applies a function of a ragged matrix to the last axis of a tensor of any rank."""
    if isinstance(x, RaggedTensor):
        return function(x) if rank_of(x) == 2 else x._over(map_last_axis(function, x._values))
    if not rank_of(x):
        raise ShapeError("Expected a tensor of rank 1 or more, and got a scalar.")
    *outer, width = shaping.dims_of(x)
    result = function(as_ragged(shaping.reshape(x, [shaping.product(outer), width])))
    if isinstance(result, RaggedTensor):
        result = shaping.reshape(result._values, [shaping.product(outer), result._uniform])
    return unflatten(result, outer)


@public
def ngrams(
    data: TensorLike,
    ngram_width: int | Sequence[int],
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Rows:
    """Joins each window of neighbours along the last axis, for each width in turn."""
    widths = list(ngram_width) if isinstance(ngram_width, Sequence) else [ngram_width]
    if not widths or not all(0 < operator.index(width) <= _WIDEST_NGRAM for width in widths):
        raise ValueError(f"Every `ngram_width` must be positive, and they are {widths}.")
    if padding_width is not None and (padding_width < 1 or pad_values is None):
        raise ValueError("`padding_width` must be positive, and needs `pad_values`.")
    ends = pad_values if isinstance(pad_values, list | tuple) else [pad_values or ""] * 2
    left, right = (one_string(end, "pad_values") for end in ends)
    most_padding = 0 if pad_values is None else padding_width or _WIDEST_NGRAM
    between = one_string(separator, "separator")

    def windows(sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For rows of these sizes and each width: the width, the padding, and how many fit."""
        wide = convert(widths, dtypes.int64)
        pads = splits.at_most(wide - 1, most_padding)
        if preserve_short_sequences:
            # A row with no window of the narrowest width gets one of its own width instead.
            is_narrowest = shaping.iota(len(widths)) == widths.index(min(widths))
            shortened = splits.at_most(sizes + 2 * pads, wide)
            wide = splits.select(is_narrowest & (sizes > 0), shortened, wide)
        return wide, pads, splits.at_least(sizes + 2 * pads - wide + 1, 0)

    @noted("ngrams")
    def joined(rows: RaggedTensor, texts: Sequence[Tensor], *options: Any) -> list[Tensor]:
        """The n-grams, and for each row and width how many. `options` are for the note."""
        sizes = splits.lengths(rows._splits)[:, None]
        wide, pads, counts = windows(sizes)
        runs = splits.starts(rows._splits)[:, None], sizes, wide, pads
        return [bind(strings.JoinWindows, _sum(counts), *runs, rows._values, *texts), counts]

    def of_rows(rows: RaggedTensor) -> RaggedTensor:
        options = widths, most_padding, preserve_short_sequences
        grams, counts = joined(rows, (between, left, right), *options)
        uniform = None
        if rows._uniform is not None:
            uniform = shaping.to_dim(_sum(windows(shaping.dim_tensor(rows._uniform))[2]))
        per_row = bind(Reduce, counts, axes=(1,), kind="sum")
        return RaggedTensor(grams, splits.from_lengths(per_row), uniform)

    return map_last_axis(of_rows, as_strings(data))
