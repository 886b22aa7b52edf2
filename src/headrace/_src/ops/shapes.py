"""Measuring tensors, and seeing their elements in another shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import ShapeError
from headrace._src.core.shapes import TensorShape
from headrace._src.core.sites import public
from headrace._src.ops.versions import instead, ragged_ops, sparse_ops
from headrace._src.prims.arithmetic import Select
from headrace._src.prims.conversion import Cast, ComplexPart, MakeComplex
from headrace._src.prims.layout import ShapeOf, SizeOf
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert, convert_alike, optional_dtype
from headrace._src.tensor.shaping import Dim, dims_of, to_dims


def _measured(value: TensorLike) -> list[Dim]:
    """The dimensions of a value. A Variable of fixed shape is not read for them."""
    if isinstance(value, Operand) and shapes.is_static(value._type.shape):
        return list(value._type.dims)
    return dims_of(convert(value))


def _index_dtype(out_type: Any) -> DType:
    return optional_dtype(out_type) or dtypes.int32


@public(ragged=ragged_ops.shape.of, sparse=sparse_ops.derived.shape)
def shape(input: TensorLike, out_type: Any = None, name: str | None = None) -> Tensor:
    """Returns the shape as a vector. Dimensions that are known while tracing stay known."""
    dtype = _index_dtype(out_type)
    if isinstance(input, Operand) and input._type.shape is None:
        return bind(Cast, bind(ShapeOf, convert(input)), dtype=dtype, is_size=dtype is dtypes.int32)
    dims = _measured(input)
    if all(type(dim) is int and dim < 2**31 for dim in dims):
        return shaping.dims_tensor(dims, dtype)
    return shaping.stack([shaping.size_tensor(dim, dtype) for dim in dims])


@public
def shape_n(
    input: Sequence[TensorLike], out_type: Any = dtypes.int32, name: str | None = None
) -> list[Tensor]:
    """Returns the `shape` of each tensor of a list."""
    return [shape(item, out_type) for item in input]


@public(ragged=instead(ragged_ops.arrays.size), sparse=sparse_ops.derived.size)
def size(input: TensorLike, out_type: Any = None, name: str | None = None) -> Tensor:
    """Returns the number of elements."""
    count = shaping.product(_measured(input))
    return shaping.size_tensor(count, _index_dtype(out_type))


@public(ragged=instead(ragged_ops.arrays.rank), sparse=sparse_ops.derived.rank)
def rank(input: TensorLike, name: str | None = None) -> Tensor:
    """Returns the number of dimensions."""
    return convert(len(_measured(input)), dtypes.int32)


@public(ragged=ragged_ops.shape.reshape)
def reshape(tensor: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """Returns the same elements in `shape`, in which one -1 stands for whatever is left."""
    x, dims = convert(tensor), to_dims(shape)
    open_axes = [axis for axis, dim in enumerate(dims) if type(dim) is int and dim == -1]
    if len(open_axes) > 1:
        raise ShapeError(f"Only one dimension may be -1, and the shape is {shapes.describe(dims)}.")
    for axis, dim in enumerate(dims):
        if type(dim) is int and dim < -1:
            raise ShapeError(f"Size {axis} must be non-negative, not {dim}, or else -1.")
    if open_axes:
        (axis,) = open_axes
        dims[axis] = _left_over(x, dims[:axis] + dims[axis + 1 :])
    else:
        given = list(dims)
        for axis, dim in enumerate(given):
            if type(dim) is not int and not shaping.is_measured(dim):
                others = given[:axis] + given[axis + 1 :]
                dims[axis] = shaping.choose(dim == -1, _left_over(x, others, must_fit=False), dim)
    return shaping.reshape(x, dims)


def _left_over(x: Tensor, others: list[Dim], must_fit: bool = True) -> Dim:
    """What -1 stands for beside the `others`."""
    if x._value.shape is None:
        have = [shaping.to_dim(bind(SizeOf, x))]
    else:
        have = dims_of(x)
    # Cancelling equal dimensions keeps `reshape(x, [shape(x)[0], -1])` static in its last.
    wanted = []
    for dim in others:
        twins = [place for place, own in enumerate(have) if shaping.same_dim(dim, own)]
        if twins:
            del have[twins[0]]
        else:
            wanted.append(dim)
    count, divisor = shaping.product(have), shaping.product(wanted)

    def without_zeros() -> Dim:
        """As in TensorFlow, a zero among the others sets the zeros on both sides aside."""
        old, new = (shaping.product(shaping.at_least(x, 1) for x in xs) for xs in (have, wanted))
        return old // new

    if type(divisor) is not int:
        return shaping.choose(divisor == 0, without_zeros(), count // shaping.at_least(divisor, 1))
    known = shaping.product(dim for dim in have if type(dim) is int)
    if divisor > 0 and known % divisor == 0:  # So an unknown batch is still known for the same.
        unknown = [dim for dim in have if type(dim) is not int]
        return shaping.product([known // divisor, *unknown])
    if divisor == 0:
        return without_zeros()
    if must_fit and type(count) is int and count % divisor:
        raise ShapeError(
            f"Cannot reshape a tensor of shape {x.shape}: its elements are not a multiple of "
            f"{shapes.describe(others)}."
        )
    return count if divisor == 1 else count // divisor


@public(ragged=instead(ragged_ops.arrays.expand_dims))
def expand_dims(input: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """Returns `input` with a dimension of 1 inserted at `axis`."""
    x = convert(input)
    rank = shaping.rank_of(x) + 1
    axes = [shaping.to_axis(axis, rank)] if type(axis) is int else shaping.to_axes(axis, rank)
    if len(axes) != 1:
        raise ShapeError(f"`expand_dims` takes one axis, and got {len(axes)}.")
    return shaping.expand(x, axes[0])


@public(ragged=instead(ragged_ops.arrays.squeeze))
def squeeze(input: TensorLike, axis: Any = None, name: str | None = None) -> Tensor:
    """Returns `input` without its dimensions of 1, or only without those in `axis`."""
    x = convert(input)
    static = x._type.dims
    axes = [] if axis is None else shaping.to_axes(axis, len(static))
    if not axes:
        if None in static:  # Which axes go, and so the rank, depends on the run.
            return squeeze(shaping.as_shape(x, None))
        axes = [place for place, dim in enumerate(static) if dim == 1]
    dims = dims_of(x)
    for place in axes:
        if static[place] not in (1, None):
            raise ShapeError(f"Cannot squeeze axis {place} of shape {x.shape}: it is not 1.")
        check(dims[place] == 1, "Cannot squeeze axis {}, as its size is {}.", place, dims[place])
    return shaping.reshape(x, [dim for place, dim in enumerate(dims) if place not in axes])


@public
def transpose(
    a: TensorLike, perm: Any = None, conjugate: bool = False, name: str | None = "transpose"
) -> Tensor:
    """Returns `a` with its axes in the order `perm`, by default reversed."""
    x = convert(a)
    rank = shaping.rank_of(x)
    x = shaping.transpose(x, range(rank)[::-1] if perm is None else shaping.to_axes(perm, rank))
    if conjugate and x.dtype.is_complex:
        real, imag = (bind(ComplexPart, x, part=part) for part in ("real", "imag"))
        return bind(MakeComplex, real, -imag)
    return x


@public(ragged=ragged_ops.shape.broadcast_to)
def broadcast_to(input: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """Returns `input` repeated along its missing dimensions and those of 1, to fill `shape`."""
    return shaping.broadcast(convert(input), to_dims(shape))


@public
def ensure_shape(x: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """Returns `x`, checked against `shape`, which becomes part of its static shape."""
    x = convert(x)
    return shaping.as_shape(x, shapes.merge(x._value.shape, shapes.as_shape(shape))).__copy__()


@public
def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """Returns the TensorShape that two TensorShapes broadcast to."""
    x, y = shapes.as_shape(shape_x), shapes.as_shape(shape_y)
    return TensorShape.of(None if x is None or y is None else shapes.broadcast(x, y))


@public(ragged=ragged_ops.shape.broadcast_shapes)
def broadcast_dynamic_shape(shape_x: TensorLike, shape_y: TensorLike) -> Tensor:
    """Returns the shape vector that two shape vectors broadcast to."""
    x, y = convert_alike(shape_x, shape_y, hint=dtypes.int32)
    x, y = (shaping.fit(v, v._type.with_shape((None,))) for v in (x, y))
    (a,), (b,) = dims_of(x), dims_of(y)
    rank, one = shaping.choose(a < b, b, a), convert(1, x.dtype)
    x, y = (shaping.concat([shaping.broadcast(one, [rank - n]), v]) for v, n in ((x, a), (y, b)))
    check((x == y) | (x == 1) | (y == 1), "Incompatible shapes: {} vs. {}", x, y)
    return bind(Select, x == 1, y, x)
