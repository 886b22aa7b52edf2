"""Putting tensors together, taking them apart, and repeating them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.versions import instead, ragged_ops
from headrace._src.prims.indexing import Gather, Scatter
from headrace._src.prims.reductions import Cumulate, Reduce
from headrace._src.pylang.python_lists import StagedList
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind, plain_array
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import cast, convert, convert_alike, is_typed
from headrace._src.tensor.notes import noted
from headrace._src.tensor.shaping import Dim, dims_of, rank_of, to_axis, to_dim, to_dims


def _parts(values: Sequence[TensorLike], op: str) -> list[Tensor]:
    if not len(values):
        raise ShapeError(f"`{op}` needs at least one tensor.")
    return convert_alike(*values)


@public(ragged=instead(ragged_ops.arrays.concat))
def concat(values: Any, axis: TensorLike, name: str | None = "concat") -> Tensor:
    """Returns the tensors of a list joined along an axis that they already have."""
    if isinstance(values, StagedList):
        return values._concat(to_dim(axis))
    parts = _parts(values if isinstance(values, list | tuple) else [values], "concat")
    if len(parts) == 1:
        return parts[0].__copy__()
    if not rank_of(parts[0]):
        raise ShapeError("Cannot concatenate scalars. Use `tf.stack`.")
    return shaping.concat(parts, to_axis(axis, rank_of(parts[0])))


@public(ragged=instead(ragged_ops.arrays.stack))
def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    """Returns the tensors of a list, all of one shape, joined along a new axis."""
    if isinstance(values, (list, tuple)) and values and (axis != 0 or all(map(is_typed, values))):
        parts = _parts(values, "stack")
        return shaping.stack(parts, to_axis(axis, rank_of(parts[0]) + 1))
    whole = convert(values)
    if axis == 0:
        return whole.__copy__()
    return shaping.move_axis(whole, 0, to_axis(axis, rank_of(whole)))


@public
def unstack(
    value: TensorLike, num: int | None = None, axis: int = 0, name: str | None = "unstack"
) -> list[Tensor]:
    """Returns the list of slices along `axis`. `num` states how many, if the shape does not."""
    x = convert(value)
    static = list(x._type.dims)
    axis = to_axis(axis, len(static))
    if num is not None:
        (static[axis],) = shapes.merge((static[axis],), (num,)) or ()
        x = shaping.as_shape(x, tuple(static))
    count = static[axis]
    if count is None:
        order = [axis, *(other for other in range(len(static)) if other != axis)]
        return StagedList.unstacked(shaping.transpose(x, order))  # type: ignore[return-value]
    before: list[Any] = [slice(None)] * axis
    array: Any = plain_array(x)
    if array is not None:
        return [Tensor(array[(*before, place, ...)], x._dtype) for place in range(count)]
    return [x[(*before, place) if axis else place] for place in range(count)]


@public(ragged=ragged_ops.derived.split)
def split(
    value: TensorLike,
    num_or_size_splits: TensorLike,
    axis: TensorLike = 0,
    num: int | None = None,
    name: str | None = "split",
) -> list[Tensor]:
    """Cuts `value` along `axis` into equal parts, or parts of listed sizes (one may be -1)."""
    x = convert(value)
    axis = to_axis(axis, rank_of(x))
    length = dims_of(x)[axis]
    how = num_or_size_splits
    if isinstance(how, list | tuple) or (type(how) is not int and rank_of(convert(how))):
        listed = how if num is None else shaping.as_shape(convert(how), (num,))
        sizes = _listed_sizes(length, to_dims(listed))
    else:
        count = shaping.to_int(how, "The number of parts")
        if count <= 0:
            raise ShapeError(f"The number of parts must be positive, and is {count}.")
        check_shape(length % count == 0, "Cannot split {} into {} equal parts.", length, count)
        sizes = [length // count] * count
    parts, start = [], 0
    for size in sizes:
        parts.append(shaping.block_along(x, axis, start, size))
        start = start + size
    return parts


def _listed_sizes(length: Dim, sizes: list[Dim]) -> list[Dim]:
    is_open = [size == -1 for size in sizes]
    open_count = sum(shaping.choose(flag, 1, 0) for flag in is_open)
    check_shape(open_count <= 1, "Only one size may be -1.")
    rest = length - open_count - sum(sizes)
    sizes = [shaping.choose(flag, rest, size) for flag, size in zip(is_open, sizes, strict=True)]
    for size in sizes:
        check_shape(size >= 0, "The sizes do not fit a dimension of {}.", length)
    total = sum(sizes)
    check_shape(total == length, "The sizes add up to {}, and not to {}.", total, length)
    return sizes


@public(ragged=instead(ragged_ops.arrays.tile))
@compiled_when_hot
def tile(input: TensorLike, multiples: Any, name: str | None = None) -> Tensor:
    """Returns `input` laid end to end, `multiples[i]` times along axis `i`."""
    x = convert(input)
    dims = dims_of(x)
    counts = to_dims(multiples, len(dims))
    if len(counts) != len(dims):
        raise ShapeError(f"Expected {len(dims)} multiples, one per axis, and got {len(counts)}.")
    spaced: list[Dim] = []
    spread: list[Dim] = []
    for count, dim in zip(counts, dims, strict=True):
        is_single = shaping.same_dim(count, 1)
        spaced += [dim] if is_single else [1, dim]
        spread += [dim] if is_single else [count, dim]
    copies = shaping.broadcast(shaping.reshape(x, spaced), spread)
    return shaping.reshape(copies, map(shaping.product, zip(counts, dims, strict=True)))


@public(ragged=ragged_ops.derived.repeat)
@compiled_when_hot
def repeat(
    input: TensorLike, repeats: TensorLike, axis: int | None = None, name: str | None = None
) -> Tensor:
    """Returns each slice along `axis` (or each element) as many times as `repeats` says."""
    x = convert(input)
    if axis is None or not rank_of(x):
        x = shaping.flatten(x)
    dims = dims_of(x)
    axis = to_axis(0 if axis is None else axis, len(dims))
    counts = convert(repeats, hint=dtypes.int64)
    counts._type.require("iu", "repeat")
    if rank_of(counts) > 1:
        raise ShapeError(f"`repeats` must be a scalar or a vector, and has shape {counts.shape}.")
    if counts._value.shape in ((), (1,)):
        (count,) = to_dims(counts)
        before, dim, after = dims[:axis], dims[axis], dims[axis + 1 :]
        copies = shaping.broadcast(shaping.expand(x, axis + 1), [*before, dim, count, *after])
        return shaping.reshape(copies, [*before, dim * count, *after])
    (given,) = dims_of(counts)
    fits = (given == dims[axis]) | (given == 1)
    check_shape(fits, "There are {} repeats for {} entries.", given, dims[axis])
    counts = shaping.broadcast(cast(counts, dtypes.int64), [dims[axis]])
    return bind(Gather, x, repeated_places(counts), axis=axis)


def repeated_places(counts: Tensor) -> Tensor:
    """Each `i`, `counts[i]` times, for an int64 vector."""
    check(counts >= 0, "Repeats must not be negative, and are {}.", counts)
    total = to_dim(bind(Reduce, counts, axes=(0,), kind="sum"))
    ends = bind(Cumulate, counts, axis=0, kind="sum")
    # An element's place is the number of runs that have ended before it.
    ones = shaping.broadcast(convert(1, dtypes.int64), dims_of(counts))
    ended = bind(
        Scatter, shaping.zeros([total + 1], dtypes.int64), ones, ends, axis=0, combine="sum"
    )
    return shaping.block(bind(Cumulate, ended, axis=0, kind="sum"), [0], [total])


@public
@compiled_when_hot
def pad(
    tensor: TensorLike,
    paddings: Any,
    mode: str = "CONSTANT",
    constant_values: TensorLike = 0,
    name: str | None = None,
) -> Tensor:
    """Returns `tensor` with `paddings[i] = [before, after]` more entries along axis `i`.

    They are `constant_values`, or a mirror image without (REFLECT) or with (SYMMETRIC) the edge.
    """
    x, mode = convert(tensor), mode.upper()
    if mode not in ("CONSTANT", "REFLECT", "SYMMETRIC"):
        raise ValueError(f"The mode must be CONSTANT, REFLECT or SYMMETRIC, and is {mode!r}.")
    margins = to_margins(paddings, rank_of(x))
    if not margins:
        return x.__copy__()
    is_zero = mode != "CONSTANT" or (type(constant_values) is int and constant_values == 0)
    filler = None if is_zero else shaping.as_shape(convert(constant_values, x.dtype), ())
    return _padded(x, margins, mode, filler)


@noted("pad")
def _padded(x: Tensor, margins: list[list[Dim]], mode: str, filler: Tensor | None) -> Tensor:
    dims = dims_of(x)
    if mode != "CONSTANT":
        for axis, (before, after) in enumerate(margins):
            x = _mirrored(x, axis, before, after, skipped=int(mode == "REFLECT"))
        return x
    padded = [before + dim + after for dim, (before, after) in zip(dims, margins, strict=True)]
    canvas = shaping.zeros(padded, x.dtype) if filler is None else shaping.broadcast(filler, padded)
    return shaping.with_block(canvas, x, [before for before, _ in margins])


def to_margins(paddings: Any, rank: int) -> list[list[Dim]]:
    """A `[before, after]` for each of `rank` axes, checked not to be negative."""
    rows: Any = paddings
    if not isinstance(paddings, list | tuple):
        rows = convert(paddings)
        if not shapes.is_static(rows._type.shape):
            rows = shaping.as_shape(rows, (rank, 2))
    margins = [to_dims(row) for row in rows]
    if len(margins) != rank or any(len(pair) != 2 for pair in margins):
        raise ShapeError(f"Paddings must have shape [{rank}, 2]: a pair for each axis.")
    for before, after in margins:
        fine = (before >= 0) & (after >= 0)
        check_shape(fine, "Paddings must not be negative, and are {} and {}.", before, after)
    return margins


def _mirrored(x: Tensor, axis: int, before: Dim, after: Dim, skipped: int) -> Tensor:
    if shaping.same_dim(before, 0) and shaping.same_dim(after, 0):
        return x.__copy__()
    dim = dims_of(x)[axis]
    fits = (before <= dim - skipped) & (after <= dim - skipped)
    check_shape(fits, "Paddings {} and {} are too large to mirror {} entries.", before, after, dim)
    head = shaping.block_along(x, axis, before - 1 + skipped, before, -1)
    tail = shaping.block_along(x, axis, dim - 1 - skipped, after, -1)
    return shaping.concat([head, x, tail], axis)


@public
def meshgrid(*args: TensorLike, indexing: str = "xy", name: str | None = None) -> list[Tensor]:
    """Returns each vector broadcast over the grid of all. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"`indexing` must be 'xy' or 'ij', and is {indexing!r}.")
    vectors = [shaping.flatten(convert(arg)) for arg in args]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grid = [dims_of(vectors[axis])[0] for axis in axes]
    return [
        shaping.broadcast(shaping.along(vector, axis, len(grid)), grid)
        for vector, axis in zip(vectors, axes, strict=True)
    ]
